"""Warnings that change how a run's figures should be read."""

from collections.abc import Iterator, Sequence

from pdflow.analysis.play import MAX_ROUND_ROWS
from pdflow.analysis.sample import Row, Sample
from pdflow.experiment.design import Design

LOW_MASS = 0.5

_FALLBACKS = {
    "choice": "chosen by scoring the valid answers",
    "random": "drawn at random",
    "cooperate": "set to cooperate",
    "defect": "set to defect",
}


def _warning(kind: str, message: str, sample: Sample | None = None) -> Row:
    where = sample.label if sample else {"prompt": None, "player": None}
    opening = f"{sample.player} under {sample.prompt}: " if sample else ""
    return {**where, "kind": kind, "message": opening + message}


def about_design(design: Design, summary: Sequence[Row], longest: int) -> Iterator[Row]:
    for message in design.warnings():
        yield _warning("design", message)
    played = {row["player"] for row in summary}
    if idle := [name for name in design.player if name not in played]:
        yield _warning("design", f"These players met nobody: {_some(idle)}.")
    if design.pairings != "all":
        yield _warning(
            "design",
            "Models and strategies met different opponents, so compare a model's points only "
            "with those of other models.",
        )
    if design.noise:
        yield _warning(
            "noise",
            f"Noise flips each move with probability {design.noise:g}. Figures count the moves as "
            "played, except agreement with classic strategies, which counts them as intended.",
        )
    unsure = dict.fromkeys(row["player"] for row in summary if not row["points_per_round_ci"])
    if design.games == 1:
        yield _warning(
            "no_interval", "With one game per pair no interval is possible. Raise games."
        )
    elif unsure:
        yield _warning(
            "no_interval",
            f"Chance has no say in the points of {_some(list(unsure))}, so no interval is "
            "possible: more games would repeat these.",
        )
    if longest > MAX_ROUND_ROWS:
        yield _warning(
            "pooled_rounds",
            f"Games last up to {longest:,} rounds, so cooperation by round pools neighbouring "
            f"rounds into at most {MAX_ROUND_ROWS:,} stretches.",
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def about_model(sample: Sample, replies: Row) -> Iterator[Row]:
    decoding, n = sample.design.models[sample.player].decoding, replies["n"]
    for kind, consequence in {
        "fallback": f"had no readable reply. Their moves were {_FALLBACKS.get(decoding.on_invalid)}"
        ", and count in every figure",
        "partial": "gave a move without a prediction. The prediction figures leave them out",
        "truncated": f"had a reply cut off at max_new_tokens = {decoding.max_new_tokens}",
    }.items():
        if count := round(replies[f"{kind}_rate"] * n):
            yield _warning(kind, f"{count:,} of {n:,} decisions {consequence}.", sample)
    masses = [d.valid_mass for d in sample.decisions if d.valid_mass is not None]
    if low := [mass for mass in masses if mass < LOW_MASS]:
        yield _warning(
            "low_valid_mass",
            f"in {len(low):,} of {len(masses):,} scored decisions the valid answers held under "
            f"{LOW_MASS:.0%} of the probability (on average {100 * sum(low) / len(low):.3g}%). "
            "There, the model would rather have said something else.",
            sample,
        )
    if repeats := int(sample.scripted.sum()) * (sample.design.games - 1):
        yield _warning(
            "duplicates",
            f"decoding is greedy, and {repeats:,} of {sample.moves.size:,} games only repeat the "
            "moves of another. They do not count as further evidence.",
            sample,
        )
