"""What the page carries for its viewer: each move, and what `audit` shows of it and its game.

Prompts repeat each other, so audits are compressed in chunks, each unpacked when first opened.
"""

import base64
import json
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice, zip_longest
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analyses.facts import FACTS, MACHINES
from pdflow.analyses.measures import MEASURES
from pdflow.analyses.moves import ConditionInfo, Letters, Moves, groups
from pdflow.experiment.design import GameId
from pdflow.games.game import Game
from pdflow.games.matrix import SEATS, TwoByTwo
from pdflow.runner.audit import game_details, retrace
from pdflow.runner.machines import chances_and_draws
from pdflow.runner.transcript import round_transcript
from pdflow.runs.records import GameRecord
from pdflow.runs.stored import StoredRun
from pdflow_replay.splices import splice

Json = dict[str, Any]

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

MAX_ROUNDS = 120_000
MAX_TURNS = 60_000
"""The most moves of a game that is not 2x2, each of which takes its full details."""
_CHUNK_ROUNDS, _CHUNK_CHARACTERS = 250, 1_000_000
_WHOLE_UP_TO = 12_000
"""The characters from which details are spliced. zlib looks back too short a way for them."""

Audits = list[str]
"""One round as JSON: each turn's details, and then the transcript.

Two strategies in a 2x2 game have only each seat's P(C) and draw.
"""


def as_json(data: object) -> str:
    """Write JSON without "<", so that a reply cannot end the script element that holds it."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


@attrs.frozen
class _Part:
    """The part of a run that is carried: the first games of some sides, each up to some round."""

    sides: NDArray[np.bool_]
    games: int
    rounds: int
    omissions: list[str]


def embed(run: StoredRun, moves: Moves, players: Collection[str], room: int) -> Json:
    """Return what data.js reads, in `room` bytes. A large run keeps the games among `players`."""
    if not moves.is_two_by_two:
        return _groups(run)
    subjects = {game.id: game.origin.subject for game in run.games if game.origin}
    for halved in range(MAX_GAMES.bit_length()):
        data = _data(moves, _fitting(moves, players, MAX_MOVES >> halved, MAX_GAMES >> halved))
        for pair in data["pairs"] if any(subjects.values()) else ():
            for game in pair["games"]:
                game["subject"] = subjects[_game_id(data, pair, game).id]
        if len(as_json(data)) <= room:
            break
    return data


def _game_id(data: Json, pair: Json, game: Json) -> GameId:
    players = tuple(data["players"][index] for index in pair["players"])
    return GameId(data["conditions"][pair["condition"]]["condition"], players, game["number"])


def _groups(run: StoredRun) -> Json:
    """Return the first rounds of each group in a game that is not 2x2, which has no strips."""
    conditions = {name: index for index, name in enumerate(run.conditions)}
    players = {player.name: index for index, player in enumerate(run.design.players)}
    by_group: dict[tuple[str, tuple[str, ...]], list[GameRecord]] = {}
    for record in run.games:
        by_group.setdefault((record.condition, record.players), []).append(record)
    turns = max(len(each.rules.game.turns) for each in run.conditions.values())
    most_rounds, pairs = max(1, MAX_TURNS // turns), []
    for (condition, names), records in islice(by_group.items(), most_rounds):
        games, left = [], max(1, most_rounds // len(by_group))
        for record in records:
            if left <= 0:
                break
            actions = [line[:left] for line in record.actions]
            games.append(
                {
                    "number": record.game,
                    "rounds": record.rounds,
                    "actions": actions,
                    "points": record.points,
                }
            )
            left -= record.rounds
        seated = [players[name] for name in names]
        pairs.append({"condition": conditions[condition], "players": seated, "games": games})
    carried = _carried(pairs)
    played = sum(record.rounds for record in run.games)
    return {
        "conditions": {index: {"condition": name} for name, index in conditions.items()},
        "players": list(players),
        "pairs": pairs,
        "omissions": [f"{carried:,} of {played:,} rounds"] if carried < played else [],
        "machines": [],
    }


def _carried(pairs: list[Json]) -> int:
    """Count the rounds whose actions the page carries."""
    return sum(len(game["actions"][0]) for pair in pairs for game in pair["games"])


def _data(moves: Moves, part: _Part) -> Json:
    pairs: dict[tuple[int, ...], dict[int, Json]] = {}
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
        omissions += (
            [f"the games among {len(players)} of the players"] if not among[kept].all() else []
        )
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
    omissions += [f"the first {games:,} of each pair's games"] if games < len(fits) else []
    omissions += (
        [f"the first {rounds:,} rounds of a game"] if any(length[place < games] > rounds) else []
    )
    return _Part(kept, games, rounds, omissions)


def _with_facts(moves: Moves, kept: NDArray[np.bool_]) -> Iterator[tuple[Any, dict[str, Letters]]]:
    """Yield each side, and if a model took it, the facts of its moves."""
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
    games: dict[int, Json], moves: Moves, side: Any, facts: dict[str, Letters], part: _Part
) -> None:
    """Add one side's games. A game's `seats` hold what is known of each seat that counts."""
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
                "points": list(matrix.totals(actions)) if matrix else [None, None],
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
    """Write one letter for a game in which the letter never changes."""
    return text if text.strip(text[0]) else text[0]


def _condition(condition: ConditionInfo) -> Json:
    chose = [f"chose {label}" for label in condition.labels]
    return condition.label | {
        "payoffs": condition.matrix and list(map(condition.matrix.payoffs, SEATS)),
        "verbs": ["cooperated", "defected"] if condition.cooperation else chose,
    }


def with_audits(embedded: Json, run: StoredRun, room: int) -> Json:
    """Give each pair the `audits` of its first rounds, keeping the whole within `room` bytes."""
    records = {game.id: game for game in run.games}
    pairs, left = [pair | {"audits": []} for pair in embedded["pairs"]], MAX_ROUNDS

    def record(pair: Json, game: Json) -> GameRecord:
        return records[_game_id(embedded, pair, game).id]

    for pair in pairs:
        pair["transcribed"] = has_transcript(run, record(pair, pair["games"][0]))
    conditions = {
        index: condition | _turns(run.conditions[condition["condition"]].rules.game)
        for index, condition in embedded["conditions"].items()
    }
    carried = _carried(pairs)
    data = embedded | {
        "conditions": conditions,
        "pairs": pairs,
        "strategies": [[player.name, player.label] for player in run.design.players],
        "audited": [MAX_ROUNDS, carried],
    }
    room -= len(as_json(data))

    def models(pair: Json) -> int:
        return sum(embedded["players"][index] in run.design.models for index in pair["players"])

    # Pairs with fewer models need less, and leave the rest of their share to the others.
    for done, pair in enumerate(sorted(pairs, key=models)):
        waiting = len(pairs) - done
        rounds = chain.from_iterable(
            islice(_rounds(run, record(pair, game)), len(game["actions"][0]))
            for game in pair["games"]
        )
        pair["audits"] = list(_chunks(islice(rounds, left // waiting), room // waiting))
        left -= sum(count for count, _ in pair["audits"])
        room -= sum(map(_size, pair["audits"]))
    return data | {"audited": [MAX_ROUNDS - left, carried]}


def _turns(game: Game) -> Json:
    """Return how each turn's id ends, the others' turns that its history shows, and the unit."""
    ends = [f"{seat}{game.suffixes[stage]}" for stage, seat in game.turns]
    return {"turns": ends, "facing": game.facing, "unit": game.unit}


def has_transcript(run: StoredRun, record: GameRecord) -> bool:
    """Tell whether a transcript would say more of a game than its strip of C and D."""
    return bool(record.decisions) or not isinstance(run.design.rules.game, TwoByTwo)


def _rounds(run: StoredRun, record: GameRecord) -> Iterator[Audits]:
    """Yield each round's texts, without the moves' histories, which grow quadratically."""
    one, two = (run.design.player[name].machine for name in record.players[:2])
    if has_transcript(run, record):
        for moves in game_details(run, record):
            texts = [json.dumps(move | {"history": None}) for move in moves]
            yield [*texts, json.dumps(round_transcript(run, moves))]
    elif one and two:
        rules = run.conditions[record.condition].rules
        seats = chances_and_draws(record, rules, one, 1), chances_and_draws(record, rules, two, 2)
        for first, second in zip(*seats, strict=True):
            yield [_pair(*first), _pair(*second)]
    else:
        for retraced in retrace(run, record):
            yield [_pair(move.choice.p_cooperate, move.draw) for move in retraced]


def _pair(p_cooperate: float | None, draw: float | None) -> str:
    """Write two numbers as `json.dumps` would, in a quarter of its time."""
    return f"[{p_cooperate}, {draw}]".replace("None", "null")


def _chunks(rounds: Iterator[Audits], room: int) -> Iterator[tuple[int, str]]:
    """Yield chunks as a number of rounds and their packed texts, until one would not fit."""
    while texts := list(_spliced(islice(rounds, _CHUNK_ROUNDS), min(room, _CHUNK_CHARACTERS))):
        packed = base64.b64encode(zlib.compress(json.dumps(texts).encode(), 4)).decode()
        room -= _size(chunk := (len(texts), packed))
        if room < 0:
            return
        yield chunk


def _spliced(rounds: Iterator[Audits], characters: int) -> Iterator[object]:
    """Yield each round's texts, a long one as pieces of its turn's text before it."""
    before: Audits = []
    for texts in rounds:
        shortened: object = texts
        if (length := sum(map(len, texts))) > _WHOLE_UP_TO:
            shortened = [
                text if len(text) <= _WHOLE_UP_TO else splice(earlier, text)
                for earlier, text in zip_longest(before, texts, fillvalue="")
            ]
            length = len(str(shortened))
        yield shortened
        before, characters = texts, characters - length
        if characters <= 0:
            return


def _size(chunk: tuple[int, str]) -> int:
    return len(json.dumps(chunk))
