"""How large a study must be: from its design alone, and from a pilot run."""

import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from pdflow.analyses.analysis import Dataset
from pdflow.analyses.comparisons import Comparison, Effect, Units, change, differences, effects
from pdflow.analyses.measures import EFFECTS, Measure, among_keys, bounds_of
from pdflow.analyses.result import Result
from pdflow.errors import InputError
from pdflow.experiment.advice import settings_by_player
from pdflow.experiment.checks import MAX_CONDITIONS, MAX_GAMES
from pdflow.experiment.design import MAX_GAMES_A_PAIR, PROMPT, Design
from pdflow.experiment.factors import MAX_LEVELS
from pdflow.runs.stored import StoredRun
from pdflow.stats.power import Pilot, fewest_games
from pdflow.stats.statistics import ALPHA, FEWEST_LEVELS, Sample

_FEWEST_MEASURES = 2
"""Each change is tested in the moves and in the points."""


def too_few_games(design: Design) -> Iterator[str]:
    """Yield a warning for each reason why no test of a design could pass, whatever is played."""
    if not (contrasts := _contrasts_by_player(design)):
        return
    for factor in design.across:
        if (levels := len(design.levels[factor])) < FEWEST_LEVELS:
            yield (
                f"{factor} has {levels} levels, which are too few for any test across them to "
                f"pass. Give it {FEWEST_LEVELS} or more."
            )
    tests = len(contrasts) if design.primary else _FEWEST_MEASURES * sum(contrasts.values())
    pairs = max(sum(name in group for group in design.groups) for name in contrasts)
    needed = math.ceil(fewest_games(ALPHA / tests) / pairs)
    if design.schedule.games < needed:
        which = "the primary test" if design.primary else f"any of the {tests} tests"
        advice = "" if design.primary else ", or name one comparison in [primary]"
        yield (
            f"games = {design.schedule.games} is too few for {which} to pass on the moves as "
            f"played, even if every game leans the same way. Set games to {needed} or more{advice}."
        )


def _contrasts_by_player(design: Design) -> dict[str, int]:
    """Count the levels that are tested for each player, where they make a difference to it."""
    settings = {
        tuple({PROMPT: each.prompt, **each.levels}.items()): settings_by_player(design, each)
        for each in design.conditions.values()
    }
    studied = {name for group in design.groups for name in group} & {
        *(design.models or design.player)
    }
    primary = design.primary and (design.primary.factor, design.primary.level)
    reached: dict[str, set[tuple[str, str]]] = {}
    for levels, after in settings.items():
        for factor, level in levels:
            if factor in design.across or primary not in (None, (factor, level)):
                continue
            before = settings[tuple((dict(levels) | {factor: design.levels[factor][0]}).items())]
            for name in (name for name in studied if before[name] != after[name]):
                reached.setdefault(name, set()).add((factor, level))
    return {name: len(its) for name, its in reached.items()}


@attrs.frozen(kw_only=True)
class Plan(Result):
    """The size at which a study finds a change. docs/reference/json.md describes each key."""

    player: str
    factor: str
    baseline: str
    level: str
    measure: str
    change: float
    power: float
    tests: int
    pilot_games: int
    games: int
    across: str | None
    pilot_levels: int | None
    levels: int | None
    games_alone: int | None
    levels_alone: int | None
    requests: int
    tokens: int | None


def plan(run: StoredRun, size: float, power: float) -> Plan:
    """Find the smallest study that finds a change of this size, for each player that is tested."""
    if run.design.schedule.games < 2:
        raise InputError(
            "The pilot has one game a pair, so it shows nothing of how games vary. Run it with "
            "games = 2 or more. The games that it has are not paid for again."
        )
    targets, tests = _targets(run.design, Dataset.of(run).comparisons)
    plans = [_plan(run, *target, size, power, tests) for target in targets]
    return max(plans, key=lambda each: each.games * (each.levels or 1))


def _targets(
    design: Design, comparisons: Sequence[Comparison]
) -> tuple[list[tuple[Comparison, Measure]], int]:
    """Return the comparisons to plan for, and the number of tests in their Holm family."""
    if design.primary:
        [measure] = among_keys(EFFECTS, [design.primary.measure])
        chosen = [(each, measure) for each in comparisons if each.primary]
        family = [change(*each) for each in chosen]
    else:
        family = effects(comparisons)
        lead = among_keys(EFFECTS, (each.measure for each in family[:1]))
        chosen = list(zip(comparisons, lead, strict=False))
    if not chosen:
        raise InputError(
            "The pilot compares nothing, so there is no change to plan for. Give it a second "
            "prompt, or a factor in [vary] that is not in `across`."
        )
    return chosen, max(1, sum(each.p_value is not None for each in family))


def _pilot(comparison: Comparison, measure: Measure, effect: Effect, games: int) -> Pilot:
    """Measure a comparison's spread, or refuse a pilot that cannot show it."""
    name, units = effect.label.player, Units.of(comparison.groups)
    if len(effect.by_level) > 1:
        raise InputError("The pilot has several factors in `across`. A plan allows for only one.")
    totals, counts, _ = differences(comparison, measure, units)
    by_game = Sample.of(totals[None], counts[None], units.strata, units.fixed)
    sample = effect.by_level[0].sample if effect.by_level else by_game
    if not effect.by_level and units.deterministic.all():
        raise InputError(
            f"Chance has no part in the moves of {name}, so more games would only repeat the "
            "pilot's. Raise the temperature, add noise, or sample wordings with `across`."
        )
    if effect.p_value is None:
        raise InputError(
            f"Too many moves in the games of {name} were fallbacks for the change to be tested, "
            "and more games would not help. `pdflow report` says why they could not be read."
        )
    least, most = bounds_of(measure, comparison.groups[0])
    if not sample.varies and sample.covariance.max() <= (1e-9 * (most - least)) ** 2:
        raise InputError(
            f"In the pilot, the change in {measure.key} of {name} was the same in all games of "
            "each pair, so it shows no spread to plan from. Raise games, and run it again."
        )
    pairs = len(np.unique(units.keys[~units.fixed] >> 32))
    return Pilot(sample, games, pairs, float(np.abs(totals).sum() / counts.sum()))


def _plan(
    run: StoredRun, comparison: Comparison, measure: Measure, size: float, power: float, tests: int
) -> Plan:
    design, effect, alpha = run.design, change(comparison, measure), ALPHA / tests
    least, most = bounds_of(measure, comparison.groups[0])
    if abs(size) >= most - least:
        hint = " Write a share as a fraction: 0.1 is ten points." if most - least == 1 else ""
        raise InputError(
            f"--change: {measure.key} lies between {least:g} and {most:g}, so give a change "
            f"below {most - least:g}.{hint}"
        )
    pilot = _pilot(comparison, measure, effect, design.schedule.games)

    def growth(games: int, levels: int) -> float:
        return games * levels / (pilot.games * pilot.levels)

    def games_for(levels: int) -> int | None:
        most = min(MAX_GAMES_A_PAIR, int(MAX_GAMES / design.game_count / growth(1, levels)))
        return pilot.games_for(size, power, alpha, levels, most)

    across = effect.by_level[0].factor if effect.by_level else None
    room = min(MAX_LEVELS, MAX_CONDITIONS * pilot.levels // len(design.conditions)) if across else 1
    enough = {n: games for n in range(pilot.levels, room + 1) if (games := games_for(n))}
    if not enough:
        limit = f"{room} levels of {across}" if across else "as many games as a run can hold"
        raise InputError(
            f"A change of {size:g} is too small to find with a power of {power:.0%}, even with "
            f"{limit}. Plan for a larger change."
        )
    levels = min(enough, key=lambda n: n * enough[n])
    requests, tokens = _cost(run)
    more = growth(enough[levels], levels) - 1
    return Plan(
        player=effect.label.player,
        **attrs.asdict(comparison.contrast),
        measure=measure.key,
        change=size,
        power=power,
        tests=tests,
        pilot_games=pilot.games,
        games=enough[levels],
        across=across,
        pilot_levels=pilot.levels if across else None,
        levels=levels if across else None,
        games_alone=enough.get(pilot.levels),
        levels_alone=next((n for n in enough if across and enough[n] == pilot.games), None),
        requests=round(requests * more),
        tokens=None if tokens is None else round(tokens * more),
    )


def _cost(run: StoredRun) -> tuple[int, int | None]:
    """Count a run's distinct requests, and their tokens if its models told them."""
    done = [entry.completion for entry in run.entries.values()]
    tokens = sum((each.prompt_tokens or 0) + (each.reply_tokens or 0) for each in done)
    return len(done), None if any(each.prompt_tokens is None for each in done) else tokens
