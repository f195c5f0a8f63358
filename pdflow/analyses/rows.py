"""The rows that each part of a report has for one player under one condition."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdflow.analyses import fallbacks, matrices, measures
from pdflow.analyses.counting import Tally, measured, named, tally
from pdflow.analyses.facts import holds
from pdflow.analyses.group import Group, Row, groups, ratios_by_subject
from pdflow.analyses.moves import UNNAMED, Moves
from pdflow.games.matrix import OUTCOMES, SEATS
from pdflow.stats.statistics import Estimate, Indices, Strata, ratios

MAX_ROUND_ROWS = 1_000
_CELLS_AT_ONCE = 50_000


def conditions(moves: Moves) -> Iterator[Row]:
    for condition in moves.conditions:
        matrix, players = condition.matrix, condition.players.items()
        yield condition.label | {
            "player": None,
            "game": matrix and matrices.name(matrix),
            "payoffs": matrix and dict(zip(OUTCOMES, map(list, matrix.cells), strict=True)),
            "lower_is_better": condition.lower_is_better,
            "equilibria": matrix and matrices.equilibria(matrix),
            "cooperation": condition.cooperation,
            "labels": list(condition.labels),
            "own_prompts": {
                n: p.asking.own_prompt for n, p in players if p.asking and p.asking.own_prompt
            },
            "repeats": condition.repeats,
        }


def by_seat(moves: Moves) -> Iterator[Row]:
    """Where the two seats are paid differently, and a mean over both can hide much."""
    uneven = {c.name for c in moves.conditions if c.matrix and not c.matrix.is_symmetric}
    for seat in SEATS if uneven else ():
        for group in groups(moves, seat):
            if group.condition.name in uneven:
                size = {"seat": seat, "games": len(group.games.key), "rounds": len(group.own)}
                yield group.label | size | measured(measures.EFFECTS, group)


def summary(group: Group) -> Iterator[Row]:
    size = {"games": len(group.games.key), "rounds": len(group.own)}
    if group.has_subjects:
        size["subjects"] = len(np.unique(group.games.subject))
    row = group.label | size | measured(measures.SUMMARY, group)
    row["deterministic"] = bool(group.games.fixed.all())
    row["doubtful_share"] = (
        float(fallbacks.in_doubt(group).mean()) if group.holds_fallbacks else 0.0
    )
    yield row | fallbacks.bounds(measures.EFFECTS, group, row)


def _fallbacks(group: Group, row_of_move: NDArray[Any], rows: int) -> list[Row]:
    """For each row, the shares of fallbacks among its own moves."""
    if not group.holds_fallbacks:
        return [{}] * rows
    moves = np.maximum(np.bincount(row_of_move, minlength=rows), 1)
    own, other = (
        (np.bincount(row_of_move[flags], minlength=rows) / moves).tolist()
        for flags in (group.fallback, group.opponent_fallback)
    )
    shares = zip(own, other, strict=True)
    return [{"fallback_share": a, "opponent_fallback_share": b} for a, b in shares]


def conditional(group: Group) -> Iterator[Row]:
    for outcome, measure in measures.AFTER.items():
        if found := measured([measure], group):
            among = holds(group, measure.among)
            size = {"after": outcome, "n": int(among.sum())}
            yield group.label | group.fallback_shares(among) | size | found


def by_round(group: Group, longest: int) -> Iterator[Row]:
    """`longest` is the longest game of all. Past `MAX_ROUND_ROWS`, a row pools several rounds."""
    width, last = math.ceil(longest / MAX_ROUND_ROWS), int(group.round.max()) + 1
    column, columns = group.round // width, math.ceil(last / width)
    games, measure = len(group.games.key), measures.P_COOPERATE
    hits, step = holds(group, measure.hit), max(1, _CELLS_AT_ONCE // games)
    label, shares = group.label, _fallbacks(group, column, columns)
    for start in range(0, columns, step):
        size = min(step, columns - start)
        here = (column >= start) & (column < start + size)
        cells = group.game[here] * size + column[here] - start
        totals, counts = (
            np.bincount(picked, minlength=games * size).astype(float).reshape(games, size)
            for picked in (cells[hits[here]], cells)
        )
        rates = group.estimates(totals, counts)
        sizes = zip(counts.sum(0), np.count_nonzero(counts, axis=0), strict=True)
        for index, (rate, (n, lasted)) in enumerate(zip(rates, sizes, strict=True), start):
            yield label | {
                **shares[index],
                "round": index * width + 1,
                "last_round": min(last, (index + 1) * width),
                "games": int(lasted),
                "n": int(n),
                **named(measure, group, rate),
            }


def _meetings(group: Group, players: int) -> Iterator[tuple[list[int], Strata, Indices]]:
    """Opponents that were met equally often, with their games' indices side by side.

    Intervals are far quicker to find together. A seat that was never taken is filled with -1.
    """
    games, spans = group.games, dict[int, dict[int, range]]()
    _, starts, sizes = np.unique(games.pair, return_index=True, return_counts=True)
    for start, size in zip(starts.tolist(), sizes.tolist(), strict=True):
        seats = spans.setdefault(int(games.opponent[start]), {})
        seats[int(games.seat[start])] = range(start, start + size)
    alike: dict[tuple[int, ...], dict[int, list[int]]] = {}
    for opponent, seats in spans.items():
        unplayed = [-1] * max(map(len, seats.values()))
        first, second = (seats.get(seat, unplayed) for seat in (1, 2))
        alike.setdefault((len(first), len(second)), {})[opponent] = [*first, *second]
    for shape, met in alike.items():
        # numpy adds up a lone column in another order, which would move released last digits.
        opponents = list(met) * (2 if len(met) == 1 < players else 1)
        indices = np.array([met[opponent] for opponent in opponents]).T.copy()
        yield opponents, Strata.of(np.repeat([1, 2], shape)), indices


def _among_subjects(found: Tally, group: Group, games: Indices) -> Estimate:
    totals, counts = found.totals[games, None], found.counts[games, None]
    return ratios_by_subject(totals, counts, group.games.subject[games], found.bounds)[0]


def head_to_head(group: Group, players: Sequence[str]) -> Iterator[Row]:
    """Both seats pooled."""
    tallies = {m: tally(m, group) for m in measures.HEAD_TO_HEAD if m.applies(group)}
    found: dict[int, Row] = {}
    label, shares = group.label, _fallbacks(group, group.games.opponent[group.game], len(players))

    def spread(by_game: NDArray[Any], indices: Indices) -> NDArray[Any]:
        picked: NDArray[Any] = by_game[indices] * (indices >= 0)
        return picked

    for opponents, strata, indices in _meetings(group, len(players)):
        for opponent, rounds in zip(opponents, spread(group.rounds, indices).sum(0), strict=True):
            found[opponent] = (
                label | shares[opponent] | {"opponent": players[opponent], "rounds": int(rounds)}
            )
        for measure, each in tallies.items():
            totals, counts = spread(each.totals, indices), spread(each.counts, indices)
            if group.has_subjects:
                rates = [_among_subjects(each, group, games[games >= 0]) for games in indices.T]
            else:
                rates = ratios(totals, counts, strata, group.games.fixed[indices], each.bounds)
            for opponent, rate in zip(opponents, rates, strict=True):
                found[opponent] |= named(measure, group, rate)
    return (found[opponent] for opponent in sorted(found) if players[opponent] != UNNAMED)


def resemblance(group: Group) -> Iterator[Row]:
    """How often each classic, shown the same history, would have chosen the same move."""
    rows = [
        group.label | {"strategy": name} | found
        for name, measure in measures.AGREEMENT.items()
        if (found := measured([measure], group))
    ]
    for row in rows:
        yield row | {"closest": row["agreement"] == max(each["agreement"] for each in rows)}


def predictions(group: Group) -> Iterator[Row]:
    if found := measured(
        (*measures.PREDICTIONS, *measures.PREDICTED_MOVES, measures.BEST_REPLY), group
    ):
        cells = measured(measures.CONFUSION, group)
        found["confusion"] = {said: {did: cells[said + did] for did in "CD"} for said in "CD"}
        found |= group.fallback_shares(holds(group, {"said": "CD"}))
        found["fallback_share"] = 0.0  # no prediction that counts is a fallback
        yield group.label | found | {key: found.get(key) for key in ("brier", "brier_ci")}


def prediction_use(group: Group) -> Iterator[Row]:
    if found := measured(measures.PREDICTION_USE, group):
        yield group.label | {"n": len(group.own)} | found


def replies(group: Group) -> Iterator[Row]:
    if found := measured(measures.REPLIES, group):
        yield group.label | found
