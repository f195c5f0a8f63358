"""A log's rounds, sorted into games. The same games come out whatever the order of the rows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.errors import InputError
from pdflow.games.matrix import SEATS, Matrix
from pdflow.importer.rounds import Rounds
from pdflow.runs.logs import LoggedGame

Indices = NDArray[np.intp]


@attrs.frozen(eq=False)
class Sorted:
    order: Indices
    """Of the rows: game after game, and round after round."""
    starts: Indices
    """Where in that order each game begins, and where the last ends."""
    number: NDArray[np.integer]
    """For each row, its game among those of its pair and subject."""


def _changes(keys: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Where a column of `keys` differs from the one before it."""
    return np.concatenate([[True], (keys[:, 1:] != keys[:, :-1]).any(0)])


def _restarts(rounds: Rounds, keys: NDArray[np.integer], first: int) -> tuple[Indices, Indices]:
    """Each row's game, where one begins as the round starts again; and what orders its rows.

    If a pair played once, the rounds do. Otherwise only the file's order tells its games apart.
    """
    order = np.lexsort(keys[::-1])
    new, begins = _changes(keys[:, order]), rounds.round[order] == first
    pair, begun = np.cumsum(new) - 1, np.cumsum(begins)
    several = np.bincount(pair, begins)[pair] > 1
    game, place = np.empty((2, len(order)), np.intp)
    game[order] = np.where(several, begun - (begun - begins)[new][pair], 1)
    place[order] = np.where(several, order, rounds.round[order])
    return game, place


def sort(rounds: Rounds) -> Sorted:
    """Raises at a gap in a game's rounds, and at a round that stands twice."""
    first = min(1, int(rounds.round.min()))
    who, seat = rounds.who, ~rounds.counted[0]
    game: NDArray[np.integer]
    place: NDArray[np.integer]
    if rounds.game:
        game, place = rounds.game.codes[0], rounds.round
    else:
        game, place = _restarts(rounds, np.vstack([who, seat]), first)
    keys = np.vstack([who, game, seat])
    order = np.lexsort([place, *keys[::-1]])
    new = _changes(keys[:, order])
    found = rounds.round[order]
    due = np.where(new, first, np.roll(found, 1) + 1)
    if len(wrong := np.flatnonzero(found != due)):
        at = wrong[order[wrong].argmin()]
        raise _out_of_step(rounds, order[at], None if new[at] else order[at - 1], first)
    games = Sorted(order, np.append(np.flatnonzero(new), len(order)), game)
    if not rounds.game:
        _refuse_stray_round(rounds, games)
    return games


def _out_of_step(rounds: Rounds, index: int, before: int | None, first: int) -> InputError:
    row, round, game = rounds.rows[index], rounds.round[index], rounds.describe(index)
    flag = "name the column that tells the games apart with --column game=NAME"
    if before is not None and rounds.round[before] == round:
        return InputError(
            f"row {row} repeats round {round} of row {rounds.rows[before]} ({game}). Remove one, "
            f"or {flag} (or subject, opponent, seat or condition)."
        )
    if before is None:
        gap = f"begins a game at round {round}, with no round {first} before it ({game})."
        if not first:
            gap += f" Rounds count from 0, since row {rounds.rows[rounds.round.argmin()]} has one."
    else:
        gap = (
            f"has round {round} after round {rounds.round[before]} in row {rounds.rows[before]}, "
            f"where round {rounds.round[before] + 1} is due ({game})."
        )
    if not rounds.game:
        return InputError(
            f"row {row} {gap} Add what is missing. If the rows are out of order, {flag}."
        )
    return InputError(
        f"row {row} {gap} Add what is missing, or name the column that counts the rounds within "
        "a game with --column round=NAME."
    )


def _refuse_stray_round(rounds: Rounds, found: Sorted) -> None:
    """Refuse a first round that stands twice, which would pass for a game of one round.

    Such a game is real if its pair played no longer one, or if games end at random: their lengths
    differ, and some game of one round is no copy of the row after it.
    """
    lengths, heads = np.diff(found.starts), found.order[found.starts[:-1]]
    keys = np.vstack([rounds.who, rounds.counted])[:, heads]
    pair = np.cumsum(_changes(keys[:, by_pair := np.lexsort(keys[::-1])])) - 1
    lengths, heads = lengths[by_pair], heads[by_pair]
    short = (lengths == 1) & (np.bincount(pair, lengths > 1)[pair] > 0)
    followed = short & np.append(np.diff(pair) == 0, False)
    copied = followed & np.append(~_changes(rounds.defects[:, heads].astype(np.intp))[1:], False)
    longer = lengths[lengths > 1]
    if len(np.unique(longer)) == 1:
        stray = followed if len(longer) > 1 else copied
    else:
        stray = copied & (copied == short).all()
    if stray.any():
        at = np.flatnonzero(stray)[heads[stray].argmin()]
        index, again = heads[at], heads[at + 1]
        raise InputError(
            f"row {rounds.rows[again]} repeats round {rounds.round[index]} of row "
            f"{rounds.rows[index]} ({rounds.describe(index)}). Remove one. If row "
            f"{rounds.rows[index]} is a whole game of one round, number the games in a column, "
            "and name it with --column game=NAME."
        )


def games_of(
    rounds: Rounds, found: Sorted, matrices: Sequence[Matrix | None]
) -> Iterator[LoggedGame]:
    """Where each seat has rows of its own for one game, they are joined."""
    order, heads = found.order, found.order[found.starts[:-1]]
    moves = [
        (ord("C") + seat[order].astype(np.uint8)).tobytes().decode() for seat in rounds.defects
    ]
    points, has_points = rounds.points[:, order], not np.isnan(rounds.points).all()
    keys = np.vstack([rounds.who, found.number])[:, heads]
    pairs, others = _changes(keys[:3]).tolist(), _changes(keys).tolist()
    seats_of = ((), (1,), (2,), SEATS)
    counted = (rounds.counted[0, heads] + 2 * rounds.counted[1, heads]).tolist()
    held, number, players = None, 0, rounds.players.names
    for index, (start, end) in enumerate(pairwise(found.starts.tolist())):
        condition, first, second, subject, name = keys[:, index].tolist()
        seats, actions = seats_of[counted[index]], (moves[0][start:end], moves[1][start:end])
        paid: tuple[tuple[float, ...], ...] = ()
        if has_points and not matrices[condition - 1]:
            paid = tuple(_written(points[seat - 1, start:end].tolist()) for seat in seats)
        if held and not others[index] and held.actions == actions:
            held = attrs.evolve(held, seats=SEATS, points=held.points + paid)
            continue
        if held:
            yield held
        number = 1 if pairs[index] else number + 1
        held = LoggedGame(
            condition=rounds.condition.names[condition],
            players=(players[first] or None, players[second] or None),
            game=number,
            actions=actions,
            seats=seats,
            subject=rounds.subject.names[subject] or None,
            logged_game=rounds.game.names[name] if rounds.game else None,
            points=paid,
        )
    if held:
        yield held


def _written(points: list[float]) -> tuple[float, ...]:
    return tuple([int(each) if each.is_integer() else each for each in points])
