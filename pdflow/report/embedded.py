"""The games that the page carries, as a letter for each move."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analyses.facts import FACTS
from pdflow.analyses.group import Row, groups
from pdflow.analyses.machines import MACHINES
from pdflow.analyses.measures import MEASURES
from pdflow.analyses.moves import ConditionInfo, Letters, Moves
from pdflow.games.matrix import SEATS
from pdflow.report.room import as_json

MAX_MOVES = 2_000_000
MAX_GAMES = 20_000
_WORKED_OUT = {
    "own",
    "other",
    "intended",
    "own_before",
    "other_before",
    "own_earlier",
    "other_earlier",
    "opening_ends",
    *MACHINES,
}
"""The facts that data.js finds for itself. A model's other facts are carried."""


@attrs.frozen
class _Part:
    """So many of the first games of some sides, each up to some round."""

    sides: NDArray[np.bool_]
    games: int
    rounds: int
    omissions: list[str]


def embed(moves: Moves, players: Collection[str], room: int) -> Row:
    """What data.js reads, within `room` bytes. A large run keeps the games among `players`."""
    for halved in range(MAX_GAMES.bit_length()):
        data = _data(moves, _fitting(moves, players, MAX_MOVES >> halved, MAX_GAMES >> halved))
        if len(as_json(data)) <= room:
            break
    return data


def _data(moves: Moves, part: _Part) -> Row:
    pairs: dict[tuple[int, ...], dict[int, Row]] = {}
    for side, facts in _with_facts(moves, part.sides):
        seated = (side["player"], side["opponent"])[:: 1 if side["seat"] == 1 else -1]
        games = pairs.setdefault(tuple(map(int, (side["condition"], *seated))), {})
        _add_games(games, moves, side, facts, part)
    return {
        "conditions": {index: _condition(moves.conditions[index]) for index, _, _ in pairs},
        "players": list(moves.players),
        "pairs": [
            {"condition": key[0], "players": key[1:], "games": [games[n] for n in sorted(games)]}
            for key, games in pairs.items()
        ],
        "omissions": part.omissions,
        "measures": [
            [m.link, {"words": m.words, "among": m.among, "hit": m.hit}]
            for m in MEASURES
            if m.value != "points"
        ],
        "machines": [[name, attrs.asdict(machine)] for name, machine in MACHINES.items()],
    }


def _fitting(moves: Moves, players: Collection[str], most_moves: int, most_games: int) -> _Part:
    sides, omissions, most = moves.sides, [], len(SEATS) * most_games
    limits = {"moves": most_moves, "games": most}
    # The report shows no condition that only repeats another, so nothing links to its games.
    kept = np.array([not each.repeats for each in moves.conditions])[sides["condition"]]
    if any(np.diff(sides[part][kept]).sum() > to for part, to in limits.items()):
        shown = np.array([name in players for name in moves.players])
        # A log may name no opponent, which then has no place among the players.
        shown[np.setdiff1d(sides["opponent"], sides["player"])] = True
        among = shown[sides["player"]] & shown[sides["opponent"]]
        omissions += [f"the games among {len(players)} of the players"] * (not among[kept].all())
        kept &= among
    if kept.sum() > most:
        conditions = max(1, sides["condition"][kept][most])
        kept &= sides["condition"] < conditions
        omissions.append(f"the first {conditions:,} of {len(moves.conditions):,} conditions")

    # Every pair keeps as many games, so that no cell of the heat map is left empty.
    counts, rounds = np.diff(sides["games"])[:, 0], max(1, most_moves // max(int(kept.sum()), 1))
    of_kept = np.repeat(kept, counts)
    place = (np.arange(len(moves.length)) - np.repeat(sides["games"][:, 0], counts))[of_kept]
    length = moves.length[of_kept]
    fits = np.bincount(place, np.minimum(length, rounds)).cumsum() <= most_moves
    games = max(1, int((fits & (np.bincount(place).cumsum() <= most)).sum()))
    omissions += [f"the first {games:,} of each pair's games"] * (games < len(fits))
    omissions += [f"the first {rounds:,} rounds of a game"] * any(length[place < games] > rounds)
    return _Part(kept, games, rounds, omissions)


def _with_facts(moves: Moves, kept: NDArray[np.bool_]) -> Iterator[tuple[Any, dict[str, Letters]]]:
    """Each side, and if a model took it, the facts of its moves."""
    known = {
        (group.condition.name, group.name): {
            name: fact(group) for name, fact in FACTS.items() if name not in _WORKED_OUT
        }
        for group in groups(moves)
        if group.player.asking
    }
    before: Counter[tuple[str, str]] = Counter()
    for side, keep in zip(moves.sides, kept, strict=True):
        group = moves.conditions[side["condition"]].name, moves.players[side["player"]]
        if keep:
            yield side, {name: fact[before[group] :] for name, fact in known.get(group, {}).items()}
        before[group] += side["moves"][1] - side["moves"][0]


def _add_games(
    games: dict[int, Row], moves: Moves, side: Any, facts: dict[str, Letters], part: _Part
) -> None:
    """A game's `seats` hold what is known of each seat that counts. A log may count only one."""
    matrix, seat = moves.conditions[side["condition"]].matrix, int(side["seat"])
    own, other, intended = (
        column[slice(*side["moves"])] for column in (moves.own, moves.other, moves.intended)
    )
    paid, end = moves.points[slice(*side["points"])], 0
    for index in range(*side["games"])[: part.games]:
        number, rounds = int(moves.number[index]), int(moves.length[index])
        start, end = end, end + rounds
        if number not in games:
            actions = [_text(each[start:end]) for each in (own, other)][:: 1 if seat == 1 else -1]
            games[number] = {
                "number": number,
                "rounds": rounds,
                "actions": [each[: part.rounds] for each in actions],
                "points": list(matrix.totals(zip(*actions, strict=True)))
                if matrix
                else [None, None],
                "seats": [None, None],
            }
            if origin := moves.origin[index]:
                games[number]["origin"] = origin
        game = games[number]
        if len(paid):
            game["points"][seat - 1] = float(paid[start:end].sum())
        flipped = (own[start:end] != intended[start:end]).any()
        game["seats"][seat - 1] = {
            name: _shortened(_text(letters[start:end][: part.rounds]))
            for name, letters in (facts | {"intended": intended} if flipped else facts).items()
        }


def _text(letters: Letters) -> str:
    return letters.tobytes().decode()


def _shortened(text: str) -> str:
    """One letter stands for a game in which it never changes."""
    return text if text.strip(text[0]) else text[0]


def _condition(condition: ConditionInfo) -> Row:
    chose = [f"chose {label}" for label in condition.labels]
    return condition.label | {
        "payoffs": condition.matrix and list(map(condition.matrix.payoffs, SEATS)),
        "verbs": ["cooperated", "defected"] if condition.cooperation else chose,
    }
