"""Every figure of a run. docs/report.md lists the keys, which scripts rely on."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from pdflow.analysis import cautions, rows
from pdflow.analysis.effects import effects
from pdflow.analysis.feed import moves_of
from pdflow.analysis.group import Group, Row, groups
from pdflow.analysis.methods import methods
from pdflow.analysis.moves import Moves
from pdflow.analysis.study import comparison
from pdflow.review.stored import StoredRun

Results = dict[str, Any]


def analyse(moves: Moves) -> dict[str, list[Row]]:
    """All that the moves alone can tell."""
    # The parts that have rows for each player and condition.
    parts: dict[str, Callable[[Group], Iterable[Row]]] = {
        "summary": rows.summary,
        "conditional": rows.conditional,
        "by_round": partial(rows.by_round, longest=int(moves.length.max())),
        "head_to_head": partial(rows.head_to_head, players=moves.players),
        "predictions": rows.predictions,
        "prediction_use": rows.prediction_use,
        "resemblance": rows.resemblance,
        "replies": rows.replies,
    }
    found: dict[str, list[Row]] = {part: [] for part in (*parts, "study", "warnings")}
    models = []
    for group in groups(moves):
        for part, rows_of in parts.items():
            found[part] += rows_of(group)
        if asking := group.player.asking:
            models.append(group)
            found["warnings"] += cautions.about_model(group, asking, found["replies"][-1])
    found["warnings"][:0] = cautions.about_moves(moves, found["summary"])
    found["effects"] = effects(models)
    return found


def results(run: StoredRun) -> Results:
    """What `report --json` prints."""
    found = analyse(moves_of(run))
    found["warnings"][:0] = cautions.about_design(run.design, found["summary"])
    found["study"] = list(comparison(run.design, run.manifest.models, found))
    tests = sum(row["p_value"] is not None for row in found["effects"])
    return {"digest": run.digest, **found, "methods": methods(run, tests=tests)}
