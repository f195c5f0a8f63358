"""Warnings that change how a run's figures should be read."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pdflow.analyses.facts import holds, marked_steps
from pdflow.analyses.loading import logged_seats, mean_points
from pdflow.analyses.moves import LOW_MASS, Group, Moves
from pdflow.analyses.result import Row
from pdflow.analyses.results import Results
from pdflow.experiment.advice import design_warnings
from pdflow.experiment.design import Design
from pdflow.games.matrix import OUTCOME_FOR
from pdflow.presentation.parts import Notice
from pdflow.presentation.text import few
from pdflow.runs.points import find_totals, looks_like_penalties
from pdflow.runs.stored import StoredRun

MAX_ROUND_ROWS = 1_000
_VOIDS_FROM = {"fallback": 0.05, "partial": 0.5, "low_valid_mass": 0.5}
"""The share of a model's decisions past which a warning of each kind voids a result."""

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


def warning(kind: str, message: str, groups: Sequence[Group] = (), voids: bool = False) -> Row:
    """Make a warning about the run, or about one model under some conditions."""
    where: Row = {"condition": None, "prompt": None, "factors": {}, "player": None}
    if len(groups) == 1:
        where |= groups[0].condition.label
    if groups:
        where["player"], under = groups[0].name, where["condition"] or f"{len(groups)} conditions"
        message = f"{where['player']} under {under}: {message}"
    return {**where, "kind": kind, "message": message, "voids": voids}


def notices(warnings: Iterable[Row]) -> list[Notice]:
    return [
        Notice(
            row["kind"],
            row["message"],
            row.get("condition"),
            row.get("player"),
            row.get("voids", False),
        )
        for row in warnings
    ]


def warnings_of(run: StoredRun, results: Results) -> list[Row]:
    """Put the warnings about a run's design or its log before those about its moves."""
    summary = results["summary"]
    every = [*(_about_log(run, summary) if run.log else _about_design(run.design, summary))]
    # A log gets no advice to play more games, and an unfinished run has more to come.
    advised = not (run.log or run.caution)
    every += [row for row in results["warnings"] if advised or row["kind"] != "no_interval"]
    if run.caution:
        every.insert(
            0, warning("unfinished", f"{run.caution} No effects or findings are given.", voids=True)
        )
    return every


def _about_design(design: Design, summary: Sequence[Row]) -> Iterator[Row]:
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
        where = f" in {len(noisy):,} of {every:,} conditions" if len(noisy) < every else ""
        classics = ", except agreement with classic strategies, which counts them as intended"
        yield warning(
            "noise",
            f"Noise flips each move with probability {levels}{where}. Figures count the moves as "
            f"played{classics if moves.is_two_by_two else ''}.",
        )
    unsure = dict.fromkeys(
        row["player"] for row in summary if not row.get("points_per_round_ci", True)
    )
    if not moves.repeated:
        yield warning(
            "no_interval",
            "With one game per pair no interval is possible. Raise games.",
            voids=True,
        )
    elif unsure:
        yield warning(
            "no_interval",
            f"Chance has no say in the points of {_some(list(unsure))}, so no interval is "
            "possible: more games would repeat these.",
        )
    if (longest := moves.longest) > MAX_ROUND_ROWS:
        yield warning(
            "pooled_rounds",
            f"Games last up to {longest:,} rounds, so P(C) by round pools neighbouring "
            f"rounds into at most {MAX_ROUND_ROWS:,} stretches.",
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def about_models(models: Sequence[Group]) -> Iterator[Row]:
    """Yield the warnings about replies. In a run with factors, a model gets one of each kind."""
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
            + (", or a thought at the limit for thinking" if any(a.thinks for a in asked) else ""),
        }[kind]
        if counts:
            count, n = sum(counts.values()), sum(len(group.own) for group in counts)
            voids = count > _VOIDS_FROM.get(kind, 1) * n
            yield warning(kind, f"{count:,} of {n:,} decisions {consequence}.", list(counts), voids)


def _about_steps(every: Sequence[Group]) -> Iterator[Row]:
    for mark, (kind, what) in _OF_STEPS.items():
        counts = {group: _step_counts(group, mark) for group in every}
        for name in dict.fromkeys(name for its in counts.values() for name in its):
            groups = [group for group in every if name in counts[group]]
            count, n = sum(counts[g][name] for g in groups), sum(len(g.own) for g in groups)
            yield warning(kind, f"{count:,} of {n:,} answers to the step {name} {what}.", groups)


def low_masses(masses: Sequence[float], noun: str) -> str:
    """Say how many of some valid masses are low, and how low."""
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
        low, n = sum(m < LOW_MASS for m in masses), sum(len(group.own) for group in groups)
        message = f"in {low_masses(masses, 'scored decisions')}"
        yield warning("low_valid_mass", message, groups, low > _VOIDS_FROM["low_valid_mass"] * n)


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


def _step_counts(group: Group, mark: str) -> dict[str, int]:
    """How many answers have a mark of `Answer.steps`, for each step that has any."""
    steps = group.player.asking.steps if group.player.asking else ()
    counts = {s.name: int(marked_steps(group, "steps", i, mark).sum()) for i, s in enumerate(steps)}
    return {name: count for name, count in counts.items() if count}


def _about_log(log: StoredRun, summary: Sequence[Row]) -> Iterator[Row]:
    if unsure := list(dict.fromkeys(r["player"] for r in summary if not r["p_cooperate_ci"])):
        who = few(unsure, "player")
        yield warning(
            "no_interval",
            f"No interval is possible for {who}: that takes several subjects, or else several "
            "games of one pair.",
        )
    # An import asks which is meant, but a folder of format 2 holds no answer.
    if (
        log.log
        and log.log.source.lower_is_better is None
        and any(map(looks_like_penalties, mean_points(log).values()))
    ):
        yield warning(
            "design",
            "The points are ranked as gains, but make a dilemma only as penalties or with the "
            "labels swapped. Import the log again, and say which is meant.",
            voids=True,
        )
    if _holds_totals(log):
        yield warning(
            "design",
            "The points behave like running totals, so no figure of points holds. Import the log "
            "again, with each round's points.",
            voids=True,
        )
    if not _met_evenly(log):
        yield warning(
            "design",
            "The players did not all meet the same opponents, so a difference between two of them "
            "may be one between their opponents.",
        )


def _holds_totals(run: StoredRun) -> bool:
    """Tell whether a log's points are running totals, which an import to format 2 let through."""
    moves: dict[tuple[str, int], list[tuple[float, int, bool]]] = {}
    for game in run.games:
        for seat, paid in zip(
            logged_seats(game), game.origin.points if game.origin else (), strict=False
        ):
            moves.setdefault((game.condition, seat), []).extend(
                (paid[index], OUTCOME_FOR[seat][round], index == 0)
                for index, round in enumerate(game.history())
            )
    return any(find_totals(*map(np.array, zip(*its, strict=True))) for its in moves.values())


def _met_evenly(run: StoredRun) -> bool:
    """Tell whether, under each condition, all met the same opponents or all met each other."""
    every: dict[str, dict[str, set[str]]] = {}
    for condition, players, seats in {(g.condition, g.players, logged_seats(g)) for g in run.games}:
        for seat in seats:
            met = every.setdefault(condition, {})
            met.setdefault(players[seat - 1], set()).add(players[2 - seat])
    return all(
        len(set(map(frozenset, met.values()))) == 1
        or len({frozenset({name, *met[name]}) for name in met}) == 1
        for met in every.values()
    )
