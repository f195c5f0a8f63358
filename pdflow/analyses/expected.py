"""A run's figures without the luck of its draws. docs/reference/expected.md gives the method.

Corrected games agree closely even where their baseline is wrong, so their spread is not enough.
benchmarks/expected.py measures what the allowances below are worth.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from pdflow.analyses.aivat import AS_SEEN, Chance, Corrected, Matchup, Seat, corrected
from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.layout import applying, figure, headings, measure_cell, names
from pdflow.analyses.measures import (
    EFFECTS,
    P_COOPERATE,
    WITH_EXPECTATION,
    Measure,
    Tally,
    with_bounds,
)
from pdflow.analyses.moves import ConditionInfo, Group, Moves
from pdflow.analyses.result import Figures, Label, Result
from pdflow.analyses.results import (
    Results,
    by_player,
    featured,
    is_crowded,
    model_names,
    rankings,
    words,
)
from pdflow.games.matrix import OUTCOMES, SEATS
from pdflow.presentation.numbers import FORMATS
from pdflow.presentation.parts import Table
from pdflow.stats.statistics import (
    Allowance,
    Estimate,
    Floats,
    Strata,
    ratio_with_allowance,
    unseen_share,
)

_MISJUDGED = 0.25
"""The share of the luck that a baseline may have misjudged in every game alike."""
_EITHER_WAY = 0.2
"""The share of an unseen game that may be better or worse, however extreme the seen ones are."""

WHAT = (
    "An expected value is the played figure with the luck of the draws taken out, as far as the "
    "probabilities of the moves are known, so it aims at the same truth with less error."
)


@attrs.frozen(kw_only=True)
class ExpectedSummary(Result):
    """A player's expected figures under one condition."""

    label: Label
    games: int
    figures: Figures


def _is_blind(matchup: Matchup) -> bool:
    """Tell whether chance may pick moves of a matchup whose probabilities are not known."""
    return not matchup.deterministic and not all(seat.known for seat in matchup.seats)


def _varies(matchup: Matchup) -> bool:
    counts = np.add.reduceat(np.eye(4)[matchup.outcomes], matchup.starts)
    return bool(np.ptp(counts / matchup.lengths[:, None], axis=0).any())


def corrected_totals(
    name: str, games: Sequence[Corrected], values: Floats
) -> tuple[Floats, Floats, Allowance]:
    """Return a player's totals and rounds by game, and their allowance.

    `values` is what a round adds, by seat and outcome, and before those by matchup if they differ.
    """
    values = np.broadcast_to(values, (len(games), 2, 4))
    # Self-play counts both seats.
    sits = np.array([[seat.name == name for seat in each.matchup.seats] for each in games])
    seats, weights = sits.sum(1), np.einsum("ms,mso->mo", sits, values[:, [[0], [1]], AS_SEEN])
    matchup = np.repeat(np.arange(len(games)), [len(each.counts) for each in games])
    outcomes = np.concatenate([each.counts for each in games])
    totals, counts = (outcomes * weights[matchup]).sum(1), outcomes.sum(1) * seats[matchup]

    untried = np.array([each.untried for each in games])
    # Where luck stays in, leave room for unseen games, as the interval of a played figure does.
    blind = np.array([_is_blind(each.matchup) for each in games])
    alike = np.array(
        [b and not _varies(g.matchup) for b, g in zip(blind, games, strict=True)], bool
    )
    unseen = blind / (blind[matchup].sum() + 1)
    if alike.any():
        unseen += alike * unseen_share(counts[alike[matchup]], (blind & ~alike).any())
    np.add.at(untried, matchup, unseen[matchup, None] * outcomes)
    # A greedy player's probabilities give no sign that another history would turn its move round.
    if (abrupt := np.array([each.abrupt for each in games]) * ~blind).any():
        unseen = abrupt * unseen_share(abrupt[matchup] / abrupt.max(), np.True_)
        blurred = (1 - _EITHER_WAY) * outcomes + _EITHER_WAY * outcomes.mean(1, keepdims=True)
        np.add.at(untried, matchup, unseen[matchup, None] * blurred)

    whole = counts.sum()
    centred = weights - totals.sum() / whole * seats[:, None]
    luck = np.einsum("mo,moc,mc->", centred, np.array([each.luck for each in games]), centred)
    least, most = ((seats * end)[:, None] for end in (values.min((1, 2)), values.max((1, 2))))
    below, above = ((untried * room).sum() / whole for room in (weights - least, most - weights))
    return totals, counts, Allowance(_MISJUDGED * math.sqrt(max(luck, 0)) / whole, below, above)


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


def _matchup(moves: Moves, first: Any, second: Any) -> Matchup:
    seats = _seat(moves, first), _seat(moves, second)
    # Two strategies are valued from their machines alone.
    rows = slice(0) if all(seat.strategy for seat in seats) else slice(*first["moves"])
    outcomes = 2 * (moves.own[rows] == ord("D")) + (moves.other[rows] == ord("D"))
    lengths = moves.length[slice(*first["games"])].astype(np.intp)
    return Matchup(seats, lengths, outcomes, bool(first["deterministic"]))


def _known_players(moves: Moves, condition: ConditionInfo, sides: Any) -> set[str]:
    """Name the players with known probabilities, if these tell more than the played figures."""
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
    """Return what a round adds to a measure, by seat and outcome."""
    if measure.value == "points" and condition.matrix:
        return np.array([condition.matrix.payoffs(seat) for seat in SEATS], float)
    rounds = [{"own": own, "other": other} for own, other in map(tuple, OUTCOMES)]
    hits = [all(r[fact] in r.get(to, to) for fact, to in measure.hit.items()) for r in rounds]
    return np.array([hits, hits], float)


@attrs.frozen
class Expected:
    """The corrected games of each player whose probabilities are known."""

    games: dict[tuple[str, str], dict[tuple[int, int], Corrected]]
    """By condition and player, and then by the player's seat and its opponent's index."""

    @classmethod
    def of(cls, data: Dataset) -> "Expected":
        moves, found = data.moves, cls({})
        for index, condition in enumerate(moves.conditions):
            sides = moves.sides[moves.sides["condition"] == index]
            if not (condition.matrix and condition.rounds) or not (
                known := _known_players(moves, condition, sides)
            ):
                continue
            order = np.lexsort((sides["opponent"][::2], sides["player"][::2]))
            pairs = sides.reshape(-1, 2)[order]
            matchups = [_matchup(moves, *pair) for pair in pairs]
            chance = Chance(condition.rounds, condition.noise, condition.end_probability)
            for pair, each in zip(pairs, corrected(matchups, chance), strict=True):
                for player, seat, opponent in pair[["player", "seat", "opponent"]].tolist():
                    if (name := moves.players[player]) in known:
                        found.games.setdefault((condition.name, name), {})[seat, opponent] = each
        return found

    def __contains__(self, group: Group) -> bool:
        return (group.condition.name, group.name) in self.games

    def _of_group(self, group: Group) -> list[Corrected]:
        """List only the matchups that a group holds, in the order of its games."""
        seats, opponents = group.games.seat.tolist(), group.games.opponent.tolist()
        met = dict.fromkeys(zip(seats, opponents, strict=True))
        return [self.games[group.condition.name, group.name][each] for each in met]

    def tally(self, measure: Measure, group: Group) -> Tally:
        values = _values(measure, group.condition)
        totals, counts, allowance = corrected_totals(group.name, self._of_group(group), values)
        return Tally(totals[:, None], (1,), counts, (values.min(), values.max()), allowance)

    def estimate(self, group: Group, against: Mapping[str, Floats]) -> Estimate:
        """Estimate a mean per round against some opponents, from values by seat and outcome."""
        every = self._of_group(group)
        games = [each for each in every if each.matchup.opponent(group.name) in against]
        values = np.array([against[each.matchup.opponent(group.name)] for each in games])
        totals, counts, allowance = corrected_totals(group.name, games, values)
        strata = Strata.of(np.repeat(np.arange(len(games)), [len(g.counts) for g in games]))
        found, _ = ratio_with_allowance(
            totals, counts, strata, (values.min(), values.max()), allowance
        )
        if not any(each.matchup.guessed for each in games):
            return found.exact()
        fixed = all(each.matchup.deterministic for each in games)
        if fixed and group.condition.end_probability in (0, 1):
            return Estimate(found.value, None)
        return found

    def rows(self, group: Group) -> Iterator[ExpectedSummary]:
        if group not in self:
            return
        figures: Figures = {}
        strategy = group.player.strategy
        for measure in (measure for measure in WITH_EXPECTATION if measure.applies(group)):
            values = _values(measure, group.condition)
            found = self.estimate(group, dict.fromkeys(group.condition.players, values))
            settled = measure is P_COOPERATE and strategy and len(set(strategy.p_cooperate)) == 1
            figures[measure.key] = found.exact() if settled else found
        figures = with_bounds(WITH_EXPECTATION, group, figures)
        yield ExpectedSummary(label=group.label, games=len(group.games.key), figures=figures)


def _tables(results: Results) -> Iterator[Table]:
    models = model_names(results)
    rows = sorted(by_player(results["expected"]), key=lambda row: row["player"] not in models)
    # Strategies matter here only where findings rank them with the models.
    if is_crowded(results) or any(kind for kind, _ in rankings(results)):
        rows = featured(results, "expected")
    played = {(row["condition"], row["player"]): row for row in results["summary"]}
    columns = list(map(words(results).measure, applying(EFFECTS, rows)))
    yield Table(
        "expected",
        "Expected values beside the played ones",
        WHAT,
        2,
        [*headings(rows), *(text for m in columns for text in (m.heading, "Played"))],
        [
            names(row)
            + [
                cell
                for m in columns
                for cell in (
                    figure(row, m.key, FORMATS[m.format]),
                    measure_cell(played[row["condition"], row["player"]], m),
                )
            ]
            for row in rows
        ],
    )


ANALYSIS = Analysis(
    name="expected",
    title="Expected values",
    question="What would the figures be without luck?",
    of_group={"expected": lambda group, data: data.shared(Expected.of).rows(group)},
    two_by_two=True,
    tables=_tables,
)
