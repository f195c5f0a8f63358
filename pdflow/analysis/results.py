"""Every figure of a run. docs/report.md lists the keys, which scripts rely on."""

from typing import Any

from pdflow.analysis import cautions, rows
from pdflow.analysis.effects import effects
from pdflow.analysis.feed import moves_of
from pdflow.analysis.group import Row, groups
from pdflow.analysis.methods import methods
from pdflow.analysis.moves import Moves
from pdflow.analysis.study import comparison
from pdflow.review.stored import StoredRun

Results = dict[str, Any]

_PARTS = (
    *("summary", "conditional", "by_round", "head_to_head", "effects", "predictions"),
    *("prediction_use", "resemblance", "replies", "study", "warnings"),
)


def analyse(moves: Moves) -> dict[str, list[Row]]:
    """All that the moves alone can tell."""
    found: dict[str, list[Row]] = {part: [] for part in _PARTS}
    models, longest = [], int(moves.length.max())
    for group in groups(moves):
        found["summary"] += rows.summary(group)
        found["conditional"] += rows.conditional(group)
        found["by_round"] += rows.by_round(group, longest)
        found["head_to_head"] += rows.head_to_head(group, moves.players)
        found["predictions"] += rows.predictions(group)
        found["prediction_use"] += rows.prediction_use(group)
        found["resemblance"] += rows.resemblance(group)
        found["replies"] += rows.replies(group)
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
