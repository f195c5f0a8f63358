"""A run's figures without the luck of its draws. docs/reference/expected.md gives the method."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pdflow.analyses import fallbacks
from pdflow.analyses.comparisons import Comparison
from pdflow.analyses.counting import Tally
from pdflow.analyses.doubt import estimated, figure
from pdflow.analyses.effects import effects
from pdflow.analyses.group import Group, Row
from pdflow.analyses.luck import Chance, Corrected, corrected
from pdflow.analyses.measures import EFFECTS, P_COOPERATE, Measure
from pdflow.analyses.meeting import Meeting, Seat
from pdflow.analyses.moves import ConditionInfo, Moves
from pdflow.games.matrix import OUTCOMES, SEATS
from pdflow.stats.statistics import Estimate, Floats, Strata, holm

_CHANGE = "player", "factor", "baseline", "level", "measure"


def _seat(moves: Moves, side: Any) -> Seat:
    name = moves.players[side["player"]]
    player = moves.conditions[side["condition"]].players[name]
    if player.strategy:
        return Seat(name, player.strategy)
    meant = (moves.intended[slice(*side["moves"])] == ord("C")).astype(float)
    if not player.asking:
        return Seat(name, p_cooperate=meant, known=False)
    scored = moves.answers["p_cooperate"][slice(*side["answers"])]
    unknown = np.isnan(scored)
    # A greedy reply is as certain as it looks.
    known = not (
        unknown & (moves.answers["drawn"][slice(*side["answers"])] | bool(player.draws))
    ).any()
    sees_move = player.asking.told in ("truth", "lie")
    return Seat(name, None, np.where(unknown, meant, scored), known, sees_move)


def _meeting(moves: Moves, first: Any, second: Any) -> Meeting:
    seats = _seat(moves, first), _seat(moves, second)
    # Two strategies are valued from their machines alone.
    rows = slice(0) if all(seat.strategy for seat in seats) else slice(*first["moves"])
    outcomes = 2 * (moves.own[rows] == ord("D")) + (moves.other[rows] == ord("D"))
    lengths = moves.length[slice(*first["games"])].astype(np.intp)
    return Meeting(seats, lengths, outcomes, bool(first["deterministic"]))


def _known_players(moves: Moves, condition: ConditionInfo, sides: Any) -> set[str]:
    """Those with known probabilities, if these would tell more than the played figures."""
    strategies = {name for name, player in condition.players.items() if player.strategy}
    if len(strategies) == len(condition.players):
        by_chance = 0 < condition.end_probability < 1 or not sides["deterministic"].all()
        return strategies if by_chance else set()
    # A fallback's scores are not the model's own probabilities.
    own = ~np.isnan(moves.answers["p_cooperate"]) & (moves.answers["status"] != b"F")
    scored = {
        moves.players[player]
        for player, (start, end) in zip(sides["player"], sides["answers"].tolist(), strict=True)
        if own[start:end].any()
    }
    return scored and scored | strategies


def _values(measure: Measure, condition: ConditionInfo) -> Floats:
    """What a round adds to a measure, by seat and outcome."""
    if measure.value == "points" and condition.matrix:
        return np.array([condition.matrix.payoffs(seat) for seat in SEATS], float)
    rounds = [{"own": own, "other": other} for own, other in map(tuple, OUTCOMES)]
    hits = [all(r[fact] in r.get(to, to) for fact, to in measure.hit.items()) for r in rounds]
    return np.array([hits, hits], float)


@attrs.frozen
class Expected:
    """The corrected games of each condition and player, in the order of its group's games."""

    games: dict[tuple[str, str], list[Corrected]]

    @classmethod
    def of(cls, moves: Moves) -> "Expected":
        games: dict[tuple[str, str], list[Corrected]] = {}
        for index, condition in enumerate(moves.conditions):
            sides = moves.sides[moves.sides["condition"] == index]
            if not condition.rounds or not (known := _known_players(moves, condition, sides)):
                continue
            order = np.lexsort((sides["opponent"][::2], sides["player"][::2]))
            meetings = [_meeting(moves, *pair) for pair in sides.reshape(-1, 2)[order]]
            chance = Chance(condition.rounds, condition.noise, condition.end_probability)
            for each in corrected(meetings, chance):
                for name in known.intersection(seat.name for seat in each.meeting.seats):
                    games.setdefault((condition.name, name), []).append(each)
        return cls(games)

    def __contains__(self, group: Group) -> bool:
        return (group.condition.name, group.name) in self.games

    def tally(self, measure: Measure, group: Group) -> Tally:
        values = _values(measure, group.condition)
        games = self.games[group.condition.name, group.name]
        totals, counts, doubt = figure(group.name, games, values)
        return Tally(totals[:, None], (1,), counts, (values.min(), values.max()), doubt)

    def estimate(self, group: Group, against: Mapping[str, Floats]) -> Estimate:
        """A mean for each round against some opponents, from their values by seat and outcome."""
        every = self.games[group.condition.name, group.name]
        games = [each for each in every if each.meeting.opponent(group.name) in against]
        values = np.array([against[each.meeting.opponent(group.name)] for each in games])
        totals, counts, doubt = figure(group.name, games, values)
        strata = Strata.of(np.repeat(np.arange(len(games)), [len(g.counts) for g in games]))
        found, _ = estimated(totals, counts, strata, (values.min(), values.max()), doubt)
        if not any(each.meeting.guessed for each in games):
            return found.exact()
        fixed = all(each.meeting.deterministic for each in games)
        if fixed and group.condition.end_probability in (0, 1):
            return Estimate(found.value, None)
        return found

    def rows(self, group: Group) -> Iterator[Row]:
        if group not in self:
            return
        row, strategy = group.label | {"games": len(group.games.key)}, group.player.strategy
        for measure in (measure for measure in EFFECTS if measure.applies(group)):
            values = _values(measure, group.condition)
            found = self.estimate(group, dict.fromkeys(group.condition.players, values))
            settled = measure is P_COOPERATE and strategy and len(set(strategy.p_cooperate)) == 1
            row |= (found.exact() if settled else found).named(measure.key)
        yield row | fallbacks.bounds(EFFECTS, group, row)

    def effects(self, comparisons: Sequence[Comparison], played: Sequence[Row]) -> list[Row]:
        """Findings take a change from here or else from `played`, so Holm's family is that."""
        known = (each for each in comparisons if all(group in self for group in each.groups))
        rows = effects(known, self.tally)
        family = [*rows, *(row for row in in_place_of(played, rows) if "expected" not in row)]
        adjusted = holm([row["p_value"] for row in family])
        return [row | {"p_holm": p} for row, p in zip(rows, adjusted, strict=False)]


def in_place_of(played: Sequence[Row], expected: Sequence[Row]) -> list[Row]:
    """Each change as it is expected, and then marked so, or else as it was played."""
    by_change = {tuple(map(row.get, _CHANGE)): row | {"expected": True} for row in expected}
    return [by_change.get(tuple(map(row.get, _CHANGE)), row) for row in played]
