"""Theory of Mind beyond accuracy: whether a model acts on a prediction, and plays well."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from pdflow.analyses.comparisons import PROMPT, Comparison, Contrast
from pdflow.analyses.effects import change
from pdflow.analyses.expected import Expected
from pdflow.analyses.group import Group, Row
from pdflow.analyses.measures import P_COOPERATE
from pdflow.analyses.strategy_values import best_reply
from pdflow.games.matrix import SEATS
from pdflow.stats.statistics import Estimate, Floats, Strata, ratios

_TOLD = "value", "baseline_value", "change", "change_ci"


def _told_apart(groups: Sequence[Group]) -> Iterator[Comparison]:
    """Prompts that tell D and that tell C. Where some differ in nothing else, only those."""
    told: dict[str | None, list[tuple[int, Group]]] = {"C": [], "D": []}
    for group in groups:
        if (asking := group.player.asking) and asking.told in told:
            told[asking.told].append((asking.wording, group))
    every = [
        (one == other, d, c)
        for (one, d), (other, c) in product(told["D"], told["C"])
        if (d.name, d.condition.factors) == (c.name, c.condition.factors)
    ]
    for _, d, c in [twins for twins in every if twins[0]] or every:
        yield Comparison(Contrast(PROMPT, d.condition.prompt, c.condition.prompt), [(d, c)])


def told(groups: Sequence[Group], expected: Expected) -> Iterator[Row]:
    """How much more often a model plays C when told C than when told D, paired by game."""
    for comparison in _told_apart(groups):
        played, sure = change(comparison, P_COOPERATE), {}
        if all(group in expected for group in comparison.groups):
            sure = change(comparison, P_COOPERATE, expected.tally)
        [(d, c)] = comparison.pairs
        row = {key: played[key] for key in (*c.label, "games", *_TOLD)}
        row["baseline"] = d.condition.name
        yield row | {f"expected_{key}": sure.get(key) for key in _TOLD}


def _shortfalls(group: Group, opponent: str) -> Floats | None:
    """By seat and outcome: what the best reply expects for a round, less what that one pays."""
    rules, strategy = group.condition, group.condition.players[opponent].strategy
    if not (strategy and rules.matrix and rules.rounds):
        return None
    gains = [rules.matrix.utilities(seat) for seat in SEATS]
    best = [
        best_reply(strategy, g, rules.rounds, rules.noise, rules.end_probability) for g in gains
    ]
    shortfalls: Floats = np.array(best)[:, None] - gains
    if set(strategy.p_cooperate) in ({0}, {1}) and not rules.noise:
        # It has one move only, and what the other would pay must not widen an interval.
        only = int(strategy.p_cooperate[0] == 0)
        shortfalls = shortfalls[:, [only, only, 2 + only, 2 + only]]
    # Or perfect play would show a regret of some 1e-16.
    return np.where(np.abs(shortfalls) > 1e-12 * np.abs(gains).max(), shortfalls, 0)


def _regret(group: Group, against: dict[int, Floats], players: Sequence[str]) -> Row:
    games, values = group.games, np.zeros((len(players), 2, 4))
    values[list(against)] = list(against.values())
    picked = np.isin(games.opponent, list(against))
    moves = values[games.opponent[group.game], group.second_seat.astype(int), group.outcome]
    totals, counts = group.by_game(moves)[picked, None], group.rounds[picked, None]
    known = values[list(against)]
    bounds = known.min(), known.max()
    [found] = ratios(totals, counts, Strata.of(games.pair[picked]), games.fixed[picked], bounds)
    shares = group.fallback_shares(picked[group.game])
    return shares | found.named("per_round")


def _row(group: Group, against: dict[int, Floats], players: Sequence[str], sure: Expected) -> Row:
    nothing = Estimate(None, None)
    played = _regret(group, against, players) if against else nothing.named("per_round")
    named = {players[opponent]: values for opponent, values in against.items()}
    found = sure.estimate(group, named) if against and group in sure else nothing
    return played | found.named("expected_per_round")


def _met(group: Group) -> list[int]:
    return np.unique(group.games.opponent).tolist() if group.player.asking else []


def _known(group: Group, opponents: Sequence[int], players: Sequence[str]) -> dict[int, Floats]:
    return {i: its for i in opponents if (its := _shortfalls(group, players[i])) is not None}


def regret(group: Group, players: Sequence[str], expected: Expected) -> Iterator[Row]:
    """For each opponent of a model. It is None where the best reply cannot be computed."""
    for opponent in _met(group):
        against = _known(group, [opponent], players)
        yield (
            group.label | {"opponent": players[opponent]} | _row(group, against, players, expected)
        )


def mean_regret(group: Group, players: Sequence[str], expected: Expected) -> Iterator[Row]:
    """Over all the opponents whose best reply can be computed."""
    if against := _known(group, _met(group), players):
        yield group.label | {"opponents": len(against)} | _row(group, against, players, expected)
