"""Warnings that change how a run's figures should be read."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pdflow.analysis.group import Group, Row
from pdflow.analysis.moves import Asking, Moves
from pdflow.analysis.rows import MAX_ROUND_ROWS
from pdflow.experiment.design import Design

LOW_MASS = 0.5

_FALLBACKS = {
    "choice": "chosen by scoring the valid answers",
    "random": "drawn at random",
    "cooperate": "set to cooperate",
    "defect": "set to defect",
}


def _warning(kind: str, message: str, group: Group | None = None) -> Row:
    where = group.label if group else dict.fromkeys(("condition", "prompt", "player"))
    opening = f"{group.name} under {group.condition.name}: " if group else ""
    return {**where, "kind": kind, "message": opening + message}


def about_design(design: Design, summary: Sequence[Row]) -> Iterator[Row]:
    for message in design.warnings():
        yield _warning("design", message)
    played = {row["player"] for row in summary}
    if idle := [name for name in design.player if name not in played]:
        yield _warning("design", f"These players met nobody: {_some(idle)}.")
    if design.schedule.pairings != "all":
        yield _warning(
            "design",
            "Models and strategies met different opponents, so compare a model's points only "
            "with those of other models.",
        )


def about_moves(moves: Moves, summary: Sequence[Row]) -> Iterator[Row]:
    for noise in sorted({condition.noise for condition in moves.conditions} - {0}):
        noisy = [condition.name for condition in moves.conditions if condition.noise == noise]
        where = f" under {_some(noisy)}" * (len(noisy) < len(moves.conditions))
        yield _warning(
            "noise",
            f"Noise flips each move with probability {noise:g}{where}. Figures count the moves as "
            "played, except agreement with classic strategies, which counts them as intended.",
        )
    unsure = dict.fromkeys(row["player"] for row in summary if not row["points_per_round_ci"])
    if not moves.repeated:
        yield _warning(
            "no_interval", "With one game per pair no interval is possible. Raise games."
        )
    elif unsure:
        yield _warning(
            "no_interval",
            f"Chance has no say in the points of {_some(list(unsure))}, so no interval is "
            "possible: more games would repeat these.",
        )
    if (longest := moves.length.max()) > MAX_ROUND_ROWS:
        yield _warning(
            "pooled_rounds",
            f"Games last up to {longest:,} rounds, so cooperation by round pools neighbouring "
            f"rounds into at most {MAX_ROUND_ROWS:,} stretches.",
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def about_model(group: Group, asking: Asking, replies: Row) -> Iterator[Row]:
    n = replies["n"]
    for kind, consequence in {
        "fallback": f"had no readable reply. Their moves were {_FALLBACKS.get(asking.on_invalid)}"
        ", and count in every figure",
        "partial": "gave a move without a prediction. The prediction figures leave them out",
        "truncated": f"had a reply cut off at max_new_tokens = {asking.max_new_tokens}",
    }.items():
        if count := round(replies[f"{kind}_rate"] * n):
            yield _warning(kind, f"{count:,} of {n:,} decisions {consequence}.", group)
    masses = [mass for mass in group.answers["valid_mass"].tolist() if not math.isnan(mass)]
    if low := [mass for mass in masses if mass < LOW_MASS]:
        yield _warning(
            "low_valid_mass",
            f"in {len(low):,} of {len(masses):,} scored decisions the valid answers held under "
            f"{LOW_MASS:.0%} of the probability (on average {100 * sum(low) / len(low):.3g}%). "
            "There, the model would rather have said something else.",
            group,
        )
    repeating = group.games.pair[group.games.deterministic]
    if repeats := len(repeating) - len(np.unique(repeating)):
        yield _warning(
            "duplicates",
            f"decoding is greedy, and {repeats:,} of {len(group.games.key):,} games only repeat "
            "the moves of another. They do not count as further evidence.",
            group,
        )
