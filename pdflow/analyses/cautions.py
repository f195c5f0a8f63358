"""Warnings that change how a run's figures should be read."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pdflow.analyses.facts import LOW_MASS, holds
from pdflow.analyses.group import Group, Row
from pdflow.analyses.moves import Moves
from pdflow.analyses.rows import MAX_ROUND_ROWS
from pdflow.analyses.steps import step_counts
from pdflow.experiment.advice import design_warnings
from pdflow.experiment.design import Design

_FALLBACKS = {
    "choice": "chosen by scoring the valid answers",
    "random": "drawn at random",
    "cooperate": "set to cooperate",
    "defect": "set to defect",
}
_OF_STEPS = {
    "U": ("unread_step", "could not be read. Nothing was put in their place"),
    "C": ("truncated_step", "were cut off at a limit on tokens, and were used as they stood"),
    "L": (
        "low_valid_mass_step",
        f"were drawn from labels that held under {LOW_MASS:.0%} of the probability. There, the "
        "model would rather have said something else",
    ),
}


def warning(kind: str, message: str, groups: Sequence[Group] = ()) -> Row:
    """About the run, or about one model under some conditions."""
    where: Row = {"condition": None, "prompt": None, "factors": {}, "player": None}
    if len(groups) == 1:
        where |= groups[0].condition.label
    if groups:
        where["player"], under = groups[0].name, where["condition"] or f"{len(groups)} conditions"
        message = f"{where['player']} under {under}: {message}"
    return {**where, "kind": kind, "message": message}


def about_design(design: Design, summary: Sequence[Row]) -> Iterator[Row]:
    for message in design_warnings(design):
        yield warning("design", message)
    played = {row["player"] for row in summary}
    if idle := [name for name in design.player if name not in played]:
        yield warning("design", f"These players met nobody: {_some(idle)}.")
    if design.schedule.pairings != "all":
        yield warning(
            "design",
            "Models and strategies met different opponents, so compare a model's points only "
            "with those of other models.",
        )


def about_moves(moves: Moves, summary: Sequence[Row]) -> Iterator[Row]:
    shown = [condition for condition in moves.conditions if not condition.repeats]
    if noisy := [condition.noise for condition in shown if condition.noise]:
        levels = " or ".join(f"{noise:g}" for noise in sorted(set(noisy)))
        every = len(shown)
        where = f" in {len(noisy):,} of {every:,} conditions" * (len(noisy) < every)
        yield warning(
            "noise",
            f"Noise flips each move with probability {levels}{where}. Figures count the moves as "
            "played, except agreement with classic strategies, which counts them as intended.",
        )
    unsure = dict.fromkeys(
        row["player"] for row in summary if not row.get("points_per_round_ci", True)
    )
    if not moves.repeated:
        yield warning("no_interval", "With one game per pair no interval is possible. Raise games.")
    elif unsure:
        yield warning(
            "no_interval",
            f"Chance has no say in the points of {_some(list(unsure))}, so no interval is "
            "possible: more games would repeat these.",
        )
    if (longest := moves.length.max()) > MAX_ROUND_ROWS:
        yield warning(
            "pooled_rounds",
            f"Games last up to {longest:,} rounds, so P(C) by round pools neighbouring "
            f"rounds into at most {MAX_ROUND_ROWS:,} stretches.",
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def about_models(models: Sequence[Group]) -> Iterator[Row]:
    """A run with factors has many conditions, so there a model gets one warning of each kind."""
    together: dict[object, list[Group]] = {}
    for group in models:
        key = group.name if group.condition.factors else (group.name, group.condition.name)
        together.setdefault(key, []).append(group)
    for groups in together.values():
        yield from _about_replies(groups)
        yield from _about_steps(groups)
        yield from _about_mass(groups)
        yield from _about_repeats(groups)


def _about_replies(every: Sequence[Group]) -> Iterator[Row]:
    for kind, rule in (
        ("fallback", {"status": "F"}),
        ("partial", {"status": "P"}),
        ("truncated", {"cut_off": "Y"}),
    ):
        counts = {group: n for group in every if (n := int(holds(group, rule).sum()))}
        asked = [asking for group in counts if (asking := group.player.asking)]
        made = " or ".join(dict.fromkeys(_FALLBACKS.get(a.last_resort, "") for a in asked))
        limits = " or ".join(dict.fromkeys(str(asking.max_new_tokens) for asking in asked))
        consequence = {
            "fallback": f"had no readable reply. Their moves were {made}, and are not the "
            "model's. Every figure that holds some is marked with their share",
            "partial": "gave a move without a prediction. The prediction figures leave them out",
            "truncated": f"had a reply cut off at max_new_tokens = {limits}"
            + ", or a thought at the limit for thinking" * any(a.thinks for a in asked),
        }[kind]
        if counts:
            count, n = sum(counts.values()), sum(len(group.own) for group in counts)
            yield warning(kind, f"{count:,} of {n:,} decisions {consequence}.", list(counts))


def _about_steps(every: Sequence[Group]) -> Iterator[Row]:
    for mark, (kind, what) in _OF_STEPS.items():
        counts = {group: step_counts(group, mark) for group in every}
        for name in dict.fromkeys(name for its in counts.values() for name in its):
            groups = [group for group in every if name in counts[group]]
            count, n = sum(counts[g][name] for g in groups), sum(len(g.own) for g in groups)
            yield warning(kind, f"{count:,} of {n:,} answers to the step {name} {what}.", groups)


def low_masses(masses: Sequence[float], noun: str) -> str:
    """Of valid masses of which some are low."""
    low = [mass for mass in masses if mass < LOW_MASS]
    return (
        f"{len(low):,} of {len(masses):,} {noun} the valid answers held under {LOW_MASS:.0%} of "
        f"the probability (on average {100 * sum(low) / len(low):.3g}%). There, the model would "
        "rather have said something else."
    )


def _about_mass(every: Sequence[Group]) -> Iterator[Row]:
    groups = [group for group in every if (group.answers["valid_mass"] < LOW_MASS).any()]
    masses = [m for g in groups for m in g.answers["valid_mass"].tolist() if not math.isnan(m)]
    if groups:
        yield warning("low_valid_mass", f"in {low_masses(masses, 'scored decisions')}", groups)


def _about_repeats(every: Sequence[Group]) -> Iterator[Row]:
    pairs = ((group, group.games.pair[group.games.deterministic]) for group in every)
    if repeats := {group: n for group, met in pairs if (n := len(met) - len(np.unique(met)))}:
        games = sum(len(group.games.key) for group in repeats)
        yield warning(
            "duplicates",
            f"decoding is greedy, and {sum(repeats.values()):,} of {games:,} games only repeat "
            "the moves of another. They do not count as further evidence.",
            list(repeats),
        )
