"""What `audit` shows of each move that the page carries, for as many as there is room.

Prompts repeat each other, so rounds are compressed in chunks, each unpacked when first opened.
"""

import base64
import json
import zlib
from collections.abc import Iterator
from itertools import chain, islice, repeat

from pdflow.analyses.group import Row
from pdflow.games.matrix import SEATS
from pdflow.report.room import as_json
from pdflow.runner.audit import details, retrace
from pdflow.runner.driver import Move
from pdflow.runs.records import GameRecord
from pdflow.runs.rows import Place
from pdflow.runs.stored import StoredRun
from pdflow_replay.splices import splice

MAX_ROUNDS = 120_000
_CHUNK_ROUNDS, _CHUNK_CHARACTERS = 250, 1_000_000
_WHOLE_UP_TO = 12_000
"""In characters. zlib looks back too short a way to find what longer details repeat."""

Round = list[str]
"""For each seat, JSON: a model's details, or a strategy's P(C) and draw."""


def with_audits(embedded: Row, run: StoredRun, room: int) -> Row:
    """Each pair gains `audits`, of its first rounds. The whole takes at most `room` bytes."""
    records = {(game.condition, game.players, game.game): game for game in run.games}
    pairs, left = [pair | {"audits": []} for pair in embedded["pairs"]], MAX_ROUNDS
    strategies = [[p.name, p.label] for p in run.design.players if p.name not in run.design.models]
    carried = sum(len(game["actions"][0]) for pair in pairs for game in pair["games"])
    data = embedded | {"pairs": pairs, "strategies": strategies, "audited": [MAX_ROUNDS, carried]}
    room -= len(as_json(data))

    def names(pair: Row) -> tuple[str, str]:
        return embedded["players"][pair["players"][0]], embedded["players"][pair["players"][1]]

    # Pairs with fewer models need less, and leave the rest of their share to the others.
    queue = sorted(pairs, key=lambda pair: sum(name in run.design.models for name in names(pair)))
    for done, pair in enumerate(queue):
        condition, waiting = embedded["conditions"][pair["condition"]], len(queue) - done
        rounds = chain.from_iterable(
            islice(
                _rounds(run, records[condition["condition"], names(pair), game["number"]]),
                len(game["actions"][0]),
            )
            for game in pair["games"]
        )
        pair["audits"] = list(_chunks(islice(rounds, left // waiting), room // waiting))
        left -= sum(count for count, _ in pair["audits"])
        room -= sum(map(_size, pair["audits"]))
    return data | {"audited": [MAX_ROUNDS - left, carried]}


def _rounds(run: StoredRun, game: GameRecord) -> Iterator[Round]:
    """The page makes the rest from the letters: each move's own history grows quadratically."""
    rules = run.conditions[game.condition].rules
    models = [name in run.design.models for name in game.players]
    for round, both in enumerate(repeat(()) if all(models) else retrace(run, game), 1):
        yield [
            json.dumps(details(run, Place(game, rules.game, round, seat - 1)) | {"history": None})
            if models[seat - 1]
            else _chance_and_draw(both[seat - 1])
            for seat in SEATS
        ]


def _chance_and_draw(move: Move) -> str:
    """As `json.dumps` would write the pair, in a quarter of its time."""
    return f"[{move.choice.p_cooperate}, {move.draw}]".replace("None", "null")


def _chunks(rounds: Iterator[Round], room: int) -> Iterator[tuple[int, str]]:
    """Each as its number of rounds and their packed texts, until one would not fit."""
    while texts := list(_spliced(islice(rounds, _CHUNK_ROUNDS), min(room, _CHUNK_CHARACTERS))):
        packed = base64.b64encode(zlib.compress(json.dumps(texts).encode(), 4)).decode()
        room -= _size(chunk := (len(texts), packed))
        if room < 0:
            return
        yield chunk


def _spliced(rounds: Iterator[Round], characters: int) -> Iterator[object]:
    """A long text is given as pieces of its seat's text before it."""
    before = ["", ""]
    for texts in rounds:
        shortened: object = texts
        if (length := len(texts[0]) + len(texts[1])) > _WHOLE_UP_TO:
            shortened = [
                text if len(text) <= _WHOLE_UP_TO else splice(earlier, text)
                for earlier, text in zip(before, texts, strict=True)
            ]
            length = len(str(shortened))
        yield shortened
        before, characters = texts, characters - length
        if characters <= 0:
            return


def _size(chunk: tuple[int, str]) -> int:
    return len(json.dumps(chunk))
