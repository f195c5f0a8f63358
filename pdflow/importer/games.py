"""A log's rounds, sorted into games and paid.

The same games come out whatever the order of the rows. Their points are the log's own, those of
`--payoffs`, or none: what the log does not say stays unknown.
"""

from collections.abc import Iterator
from itertools import pairwise

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.matrix import MIRRORED, OUTCOMES, SEATS, Cell, Matrix
from pdflow.importer.rounds import Indices, Keys, Rounds, changes, group
from pdflow.importer.tables import Flags
from pdflow.runs.logs import Log, LoggedCondition, LoggedGame
from pdflow.runs.points import Floats, find_totals, looks_like_penalties


@attrs.frozen(eq=False)
class Sorted:
    """The rows of a log, game by game."""

    order: Indices
    """The rows' indices: game after game, and round after round."""
    starts: Indices
    """The place in that order at which each game begins, and at which the last ends."""
    game: Keys
    """The keys that tell a row's game from the others of its pair and subject."""


def sort(rounds: Rounds) -> Sorted:
    """Sort rows into games. Refuse a gap in a game's rounds, and a round that stands twice."""
    _refuse_shared_subjects(rounds)
    if rounds.round_from == "order" and not rounds.names_games:
        _refuse_several_games(rounds)
    first = min(1, int(rounds.round.min()))
    who, seat, files = rounds.who, ~rounds.counted[0], rounds.rows.files.codes
    place: NDArray[np.integer] = rounds.round
    game: Keys = [rounds.game.codes]
    if not rounds.names_games:
        number, place = _restarts(rounds, [*who, seat, files], first)
        game = [files, number]
    elif (begins := rounds.round == first).any():
        # Files that each have a game 1 hold different games. Otherwise one may run on in the next.
        named = [key[begins] for key in (*who, *game, seat)]
        if group([*named, files[begins]])[1].sum() > group(named)[1].sum():
            game = [*game, files]
    order, new = group([*who, *game, seat], [place])
    found = rounds.round[order]
    due = np.where(new, first, np.roll(found, 1) + 1)
    if len(wrong := np.flatnonzero(found != due)):
        at = wrong[order[wrong].argmin()]
        raise _out_of_step(rounds, order[at], None if new[at] else order[at - 1], first)
    games = Sorted(order, np.append(np.flatnonzero(new), len(order)), game)
    if rounds.round_from == "order":
        _refuse_split_game(rounds, games)
    elif rounds.round_from == "column" and not rounds.names_games:
        _refuse_stray_round(rounds, games)
    return games


def _restarts(rounds: Rounds, keys: Keys, first: int) -> tuple[Indices, Indices]:
    """Number each row's game, where one begins as the round starts again, and order its rows.

    If a pair played once, the rounds order them. Otherwise only the file tells its games apart.
    """
    order, new = group(keys)
    begins = rounds.round[order] == first
    pair, begun = np.cumsum(new) - 1, np.cumsum(begins)
    several = np.bincount(pair, begins)[pair] > 1
    game, place = np.empty((2, len(order)), np.intp)
    game[order] = np.where(several, begun - (begun - begins)[new][pair], 1)
    place[order] = np.where(several, order, rounds.round[order])
    return game, place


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
    if rounds.round_from == "order":
        return InputError(f"row {row} {gap} Fill in the moves of the row that has none.")
    remedy = f"If the rows are out of order, {flag}"
    if rounds.names_games:
        remedy = "If another column counts a game's rounds, name it with --column round=NAME"
    return InputError(f"row {row} {gap} Add what is missing, or mend a slip in a name. {remedy}.")


def _refuse_several_games(rounds: Rounds) -> None:
    """Hold a log with neither rounds nor games to one game a file."""
    pair = [rounds.condition.codes, *np.sort(rounds.players.codes, axis=0)]
    after_empty_row = np.diff(rounds.rows.numbers, prepend=0) > 1
    if (other := (changes(pair) | after_empty_row) & ~changes([rounds.rows.files.codes])).any():
        raise InputError(
            f"row {rounds.rows[other.argmax()]} seems to begin a game, and no column tells "
            "where a game ends. Name one with --column game=NAME or --column round=NAME. If each "
            "pair played only once, add --column game=file."
        )


def _refuse_stray_round(rounds: Rounds, found: Sorted) -> None:
    """Refuse a first round that stands twice, which would pass for a game of one round.

    Such a game is real if its pair played no longer one, or if games end at random: their lengths
    differ, and some game of one round is no copy of the row after it.
    """
    lengths, heads = np.diff(found.starts), found.order[found.starts[:-1]]
    keys = *rounds.who, *rounds.counted, rounds.rows.files.codes
    by_pair, new = group([key[heads] for key in keys])
    pair = np.cumsum(new) - 1
    lengths, heads = lengths[by_pair], heads[by_pair]
    short = (lengths == 1) & (np.bincount(pair, lengths > 1)[pair] > 0)
    followed = short & np.append(np.diff(pair) == 0, False)
    copied = followed & np.append(~changes(list(rounds.defects[:, heads]))[1:], False)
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


def _refuse_split_game(rounds: Rounds, found: Sorted) -> None:
    """Refuse a row that a slip in a name has cut out of its game, where no round would show it.

    The sign is that most games have one length, and the rest are a round short or one round long.
    """
    lengths = np.diff(found.starts)
    games, full = np.bincount(lengths), lengths.max()
    if full > 2 and 0 < games[1] == games[full - 1] == games[:full].sum() / 2 <= games[full]:
        index = found.order[found.starts[:-1]][lengths == 1].min()
        raise InputError(
            f"row {rounds.rows[index]} would be a game of one round ({rounds.describe(index)}), "
            "and another game lacks a round. Mend the row's names. If they are right, add a "
            "column of rounds."
        )


def _refuse_shared_subjects(rounds: Rounds) -> None:
    """Refuse a player with a subject 1 in several files, as z-Tree numbers each session anew."""
    subjects, players = rounds.subject, rounds.players.codes
    if "1" not in subjects.cells:
        return
    first = subjects.codes == subjects.cells.index("1")
    whose = [rounds.condition.codes[first], np.where(rounds.counted[0], *players)[first]]
    if group([*whose, rounds.rows.files.codes[first]])[1].sum() > group(whose)[1].sum():
        raise InputError(
            "several files have a subject 1. If each numbers its own people, add --column "
            "subject=file+NAME with the subjects' heading for NAME. If it is one person, join the "
            "files into one."
        )


def games_of(rounds: Rounds, found: Sorted, log: Log) -> Iterator[LoggedGame]:
    """Build the games to store. Where each seat has rows of its own for one, join them."""
    order, heads = found.order, found.order[found.starts[:-1]]
    moves = [
        (ord("C") + seat[order].astype(np.uint8)).tobytes().decode() for seat in rounds.defects
    ]
    keys = [key[heads] for key in (*rounds.who, *found.game)]
    pairs, others = changes(keys[:3]).tolist(), changes(keys).tolist()
    named = np.transpose([key[heads] for key in (*rounds.who, rounds.game.codes)])
    seats_of = ((), (1,), (2,), SEATS)
    counted = (rounds.counted[0, heads] + 2 * rounds.counted[1, heads]).tolist()
    held, number, players = None, 0, rounds.players.cells
    for index, (start, end) in enumerate(pairwise(found.starts.tolist())):
        condition, first, second, subject, name = named[index].tolist()
        seats, actions = seats_of[counted[index]], (moves[0][start:end], moves[1][start:end])
        paid: tuple[tuple[float, ...], ...] = ()
        if log.has_points and not log.conditions[condition - 1].payoffs:
            paid = tuple(_written(rounds.points[seat - 1, order[start:end]]) for seat in seats)
        if held and not others[index] and held.actions == actions:
            held = attrs.evolve(held, seats=SEATS, points=held.points + paid)
            continue
        if held:
            yield held
        number = 1 if pairs[index] else number + 1
        held = LoggedGame(
            condition=rounds.condition.cells[condition],
            players=(players[first] or None, players[second] or None),
            game=number,
            actions=actions,
            seats=seats,
            subject=rounds.subject.cells[subject] or None,
            logged_game=rounds.game.cells[name] or None,
            points=paid,
        )
    if held:
        yield held


def _written(points: Floats) -> tuple[float, ...]:
    return tuple([int(each) if each.is_integer() else each for each in points.tolist()])


# Points


def _first(flags: Flags) -> tuple[int, int]:
    """Find the side and the index of the first row that is flagged."""
    index = int(flags.any(0).argmax())
    return int(flags[:, index].argmax()), index


def payment(
    rounds: Rounds, games: Sorted, payoffs: Matrix | None, lower_is_better: bool | None
) -> tuple[Log, list[str]]:
    """Check the points, and find each condition's payoffs. Give any warnings too.

    `lower_is_better` is None if the user did not tell.
    """
    names, given = rounds.condition.cells[1:], ~np.isnan(rounds.points)
    outcome = 2 * rounds.defects.astype(np.int8) + rounds.defects[::-1]
    cell = 8 * (rounds.condition.codes - 1) + np.array([[0], [4]], np.int8) + outcome
    least, most = np.full((2, len(names), 2, 4), np.nan)  # by condition, seat and outcome
    np.fmin.at(least.ravel(), cell, rounds.points)
    np.fmax.at(most.ravel(), cell, rounds.points)
    if (uneven := least < most).any():
        _refuse_totals(rounds, games, outcome)
    if payoffs:
        _compare(rounds, outcome, payoffs)
        if lower_is_better is None:
            _refuse_penalties(np.array([payoffs.payoffs(1)] * 2), "in --payoffs", several=False)
    elif not given.any():
        if lower_is_better:
            raise InputError(
                "it has no points for --lower-is-better to rank by. Name their column with "
                "--column, or give --payoffs R,S,T,P."
            )
    elif (lacking := rounds.counted & ~given).any():
        place = _first(lacking)
        raise InputError(
            f"row {rounds.rows[place[1]]} has no points for {rounds.players[place]}. Fill them in, "
            "or give --payoffs R,S,T,P."
        )
    elif lower_is_better is None:
        sums, counts = np.zeros((2, *least.shape))
        np.add.at(sums.ravel(), cell, np.where(given, rounds.points, 0))
        np.add.at(counts.ravel(), cell[given], 1.0)
        for name, means in zip(names, sums / np.where(counts, counts, np.nan), strict=True):
            where = f"under {name}" if len(names) > 1 else "in this log"
            _refuse_penalties(means, where, several=len(names) > 1)
    conditions = tuple(
        LoggedCondition(name, payoffs.cells if payoffs else _cells(paid))
        for name, paid in zip(names, np.where(uneven, np.nan, least), strict=True)
    )
    log = Log(conditions, bool(payoffs or given.any()), bool(lower_is_better))
    if payoffs or not uneven.any():
        return log, []
    return log, [_uneven(rounds, outcome, cell == uneven.argmax())]


def _compare(rounds: Rounds, outcome: NDArray[np.integer], payoffs: Matrix) -> None:
    """Refuse points that are not what the payoffs give."""
    due, points = np.array(payoffs.payoffs(1))[outcome], rounds.points
    if (wrong := ~np.isnan(points) & ~np.isclose(points, due, rtol=1e-9, atol=0)).any():
        place = _first(wrong)
        raise InputError(
            f"row {rounds.rows[place[1]]} gives {rounds.players[place]} {points[place]:.10g} "
            f"points for {_played(outcome[place])}, and --payoffs gives {due[place]:.10g}. Check "
            "its order (R,S,T,P) and that of --labels (C,D), or leave it out to take the log's own "
            "points."
        )


def _played(outcome: int) -> str:
    return " against ".join(OUTCOMES[outcome])


def _refuse_penalties(paid: Floats, where: str, *, several: bool) -> None:
    if not looks_like_penalties(paid):
        return
    known = np.where(np.isnan(paid[0]), paid[1], paid[0])
    shown = ", ".join(
        f"{points:.6g} for {_played(outcome)}"
        for outcome, points in enumerate(known)
        if not np.isnan(points)
    )
    raise InputError(
        f"the points {where} ({shown}) make a dilemma only as penalties, or with the labels "
        "swapped. Which is meant? If they are penalties, such as years in prison, add "
        "--lower-is-better. If the labels are swapped, give the word for cooperating first in "
        "--labels. If both are right as they are, add --higher-is-better."
        + (" Each holds for all conditions, so import apart any that differ." if several else "")
    )


def _refuse_totals(rounds: Rounds, games: Sorted, outcome: NDArray[np.integer]) -> None:
    order = games.order
    begins = np.zeros(len(order), bool)
    begins[games.starts[:-1]] = True
    for part in np.split(
        np.arange(len(order)), np.flatnonzero(np.diff(rounds.condition.codes[order])) + 1
    ):
        for side in range(2):
            own = part[~np.isnan(rounds.points[side, order[part]])]
            at = order[own]
            points, played = rounds.points[side, at], outcome[side, at]
            if (pair := find_totals(points, played, begins[own])) is None:
                continue
            one, other = pair
            raise InputError(
                f"rows {rounds.rows[at[one]]} and {rounds.rows[at[other]]} give {points[one]:.10g} "
                f"and {points[other]:.10g} points for the same moves, {_played(played[one])}, and "
                "the column behaves like running totals, not like each round's points. Name the "
                "column of each round's points with --column. Or leave the totals unread, with "
                "--column points= or with --column points1= --column points2=, and give --payoffs "
                "R,S,T,P."
            )


def _uneven(rounds: Rounds, outcome: NDArray[np.integer], same_moves: Flags) -> str:
    """Warn of two rows that pay differently for the same moves."""
    one = _first(alike := rounds.counted & same_moves)
    other = _first(alike & (rounds.points != rounds.points[one]))
    return (
        f"Rows {rounds.rows[one[1]]} and {rounds.rows[other[1]]} pay {rounds.points[one]:.10g} and "
        f"{rounds.points[other]:.10g} for the same moves, {_played(outcome[one])}. The points are "
        "taken as written, and the report shows no payoff matrix for them."
    )


def _cells(paid: Floats) -> tuple[Cell, Cell, Cell, Cell] | None:
    """Make a matrix's cells from each seat's points for each outcome, unless one is NaN."""
    if np.isnan(paid).any():
        return None
    first, second = ([values.points(points) for points in seat] for seat in paid.tolist())
    cc, cd, dc, dd = ((first[i], second[MIRRORED[i]]) for i in range(4))
    return cc, cd, dc, dd
