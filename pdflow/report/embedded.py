"""The games that the page carries, and for each move what `audit` shows.

Prompts repeat each other, so each pair's details are compressed, and unpacked when first opened.
"""

import base64
import json
import zlib
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import Any

import attrs

from pdflow.analysis.group import Row
from pdflow.experiment.design import Design
from pdflow.experiment.players import StrategyPlayer
from pdflow.game.matrix import SEATS
from pdflow.review.audit import details, moves
from pdflow.review.stored import StoredRun
from pdflow.tournament.records import Decision, GameRecord
from pdflow_replay.splices import splice

MAX_ROUNDS = 120_000
MAX_GAMES = 20_000
MAX_GAME_ROUNDS = 1_000
MAX_DETAIL_BYTES = 40_000_000
_WHOLE_UP_TO = 12_000
"""In characters. zlib looks back too short a way to find what longer details repeat."""


@attrs.frozen
class Embedded:
    data: dict[str, Any]
    omissions: list[str]
    """What the page leaves out, in words."""


def embed(run: StoredRun, players: Sequence[str]) -> Embedded:
    design, shown = run.design, set(players)
    pairs = [
        run.games[start : start + design.schedule.games]
        for start in range(0, len(run.games), design.schedule.games)
        if shown.issuperset(run.games[start].players)
    ]
    rounds = max(1, min(MAX_GAME_ROUNDS, MAX_ROUNDS // max(len(pairs), 1)))
    # Every pair keeps the same first games, so that no cell of the heat map is left empty.
    sizes = (sum(min(game.rounds, rounds) for game in games) for games in zip(*pairs, strict=True))
    fitting = sum(size <= MAX_ROUNDS for size in accumulate(sizes))
    count = max(1, min(fitting, MAX_GAMES // max(len(pairs), 1)))

    packed, spent, bare = [], 0, 0
    for games in (games[:count] for games in pairs):
        blob = None
        if spent < MAX_DETAIL_BYTES:
            blob = _pack([_details(run, game, min(rounds, game.rounds)) for game in games])
            spent += len(blob)
        bare += blob is None
        condition = design.conditions[games[0].condition]
        packed.append(
            {
                "condition": condition.name,
                "prompt": condition.prompt,
                "factors": dict(condition.levels),
                "payoffs": list(map(condition.rules.payoffs.payoffs, SEATS)),
                "verbs": _verbs(design, games[0]),
                "players": games[0].players,
                "games": [_strip(run, game, rounds) for game in games],
                "details": blob,
            }
        )
    limits = [
        (
            len(pairs) * design.schedule.games < len(run.games),
            f"games among {len(shown)} of the players",
        ),
        (
            count < design.schedule.games,
            f"the first {count:,} of each pair's {design.schedule.games:,} games",
        ),
        (
            any(game.rounds > rounds for games in pairs for game in games[:count]),
            f"the first {rounds:,} rounds of a game",
        ),
        (bare > 0, f"the prompts and replies of {len(pairs) - bare:,} of {len(pairs):,} pairs"),
    ]
    omissions = [words for applies, words in limits if applies]
    data = {
        "strategies": [
            [p.name, p.strategy] for p in design.players if isinstance(p, StrategyPlayer)
        ],
        "whole": not any(applies for applies, _ in limits[:3]),
        "pairs": packed,
    }
    return Embedded(data, omissions)


def _verbs(design: Design, game: GameRecord) -> list[list[str]]:
    """For each seat, C and D in words: "cooperated" in a dilemma, and elsewhere its labels."""
    condition = design.conditions[game.condition]
    if condition.rules.payoffs.is_dilemma:
        return [["cooperated", "defected"]] * 2
    prompts = {name: role.prompt for name, role in condition.roles.items() if name in game.players}
    shared = next(iter(prompts.values()), design.prompt[condition.prompt])
    labels = (prompts.get(name, shared).labels for name in game.players)
    # The default labels say nothing of a game that no model was told.
    return [[f"chose {label}" for label in (each if condition.roles else "CD")] for each in labels]


def _pack(value: object) -> str:
    return base64.b64encode(zlib.compress(json.dumps(value).encode(), 4)).decode()


def _strip(run: StoredRun, game: GameRecord, rounds: int) -> Row:
    """For each seat, strings with one letter for each round."""
    strip: Row = {"actions": [each[:rounds] for each in game.actions]}
    if game.intended != game.actions:
        strip["intended"] = [each[:rounds] for each in game.intended]
    if game.decisions:
        seats = [[d for d in game.decisions if d.seat == seat][:rounds] for seat in (1, 2)]
        strip["said"] = ["".join(d.prediction or "-" for d in seat) for seat in seats]
        strip["status"] = ["".join(_status(run, d) for d in seat) for seat in seats]
    return strip


def _status(run: StoredRun, decision: Decision) -> str:
    """The status's first letter, as a capital if a reply was cut off."""
    reasons = (run.entries[a.key].completion.finish_reason for a in decision.attempts)
    return decision.status[0].upper() if "length" in reasons else decision.status[0]


def _details(run: StoredRun, game: GameRecord, rounds: int) -> list[list[Any]]:
    """For each seat and round, a model's details, or a strategy's P(C) and draw.

    The page makes the rest from the strips: each move's own history would grow quadratically.
    """
    by_rule = [isinstance(run.design.player[name], StrategyPlayer) for name in game.players]
    played = list(islice(moves(run, game), rounds)) if any(by_rule) else []
    return [
        [(both[seat - 1].choice.p_cooperate, both[seat - 1].draw) for both in played]
        if by_rule[seat - 1]
        else list(_model_details(run, game, seat, rounds))
        for seat in SEATS
    ]


def _model_details(run: StoredRun, game: GameRecord, seat: int, rounds: int) -> Iterator[object]:
    """Each as JSON text or, once that is long, as pieces of the text before it."""
    before = ""
    for round in range(1, rounds + 1):
        text = json.dumps(details(run, game, round, seat) | {"history": None})
        yield text if len(text) <= _WHOLE_UP_TO else splice(before, text)
        before = text
