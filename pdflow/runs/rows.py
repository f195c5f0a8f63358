"""A run's moves as rows, one for each move: what `export` writes, and `audit` lists."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, NotRequired, TypedDict

from pdflow.games.draws import Draws
from pdflow.games.game import Action, Game
from pdflow.games.matrix import ACTIONS, Matrix, TwoByTwo
from pdflow.players.agent import Decision
from pdflow.runs.records import UNNAMED, GameRecord
from pdflow.runs.stored import StoredRun


class MoveFields(TypedDict):
    """One move. docs/reference/report.md describes each column."""

    id: str
    prompt: str
    game: int
    round: int
    seat: int
    player: str
    opponent: str | None
    action: Action
    opponent_action: Action | None
    intended: Action
    points: float | None
    prediction: Action | None
    p_cooperate: float | None
    valid_mass: float | None
    status: str
    reply: str | None
    key: str | None
    condition: str
    steps: dict[str, str | None]
    factors: dict[str, str]
    reasoning: str | None
    first: Action | None
    stage: NotRequired[str]
    others: NotRequired[list[Action]]
    subject: NotRequired[str | None]
    logged_game: NotRequired[str | None]
    partial: NotRequired[bool]


class MoveRow(MoveFields):
    """A move in the export, which counts the attempts that an audit shows in full."""

    attempts: int | None


class Place(NamedTuple):
    """One move of a stored game."""

    record: GameRecord
    game: Game
    round: int
    turn: int
    """An index into the game's `turns`."""

    @property
    def stage(self) -> str:
        return self.game.turns[self.turn][0]

    @property
    def seat(self) -> int:
        return self.game.turns[self.turn][1]

    @property
    def id(self) -> str:
        return self.record.decision_id(self.round, self.seat, self.game.suffixes[self.stage])

    @property
    def actions(self) -> Sequence[Action]:
        """The actions that were legal."""
        played = tuple(line[self.round - 1] for line in self.record.actions)
        return self.game.legal(self.stage, self.seat, self.game.earlier(played, self.stage))

    @property
    def decision(self) -> Decision | None:
        """The record of how a model came to the move."""
        if not self.record.decisions:
            return None
        return self.record.decision_at.get((self.round, self.seat, self.game.index(self.stage)))


def places(run: StoredRun, record: GameRecord) -> Iterator[Place]:
    """Yield a game's moves in order. An imported game has those that its log has rows of."""
    game = run.conditions[record.condition].rules.game
    turns = [seat - 1 for seat in record.origin.seats] if record.origin else range(len(game.turns))
    for round in range(1, record.rounds + 1):
        for turn in turns:
            yield Place(record, game, round, turn)


def rows(run: StoredRun) -> Iterator[MoveRow]:
    """Return every move's row. A damaged record raises here, and not after the first row."""
    _ = run.games, run.entries
    return (row(run, place) for record in run.games for place in places(run, record))


def row(run: StoredRun, place: Place) -> MoveRow:
    record, game, round, turn = place
    stage, seat = game.turns[turn]
    condition, decision = run.conditions[record.condition], place.decision
    played = tuple([line[round - 1] for line in record.actions])
    others = [played[other] for other in game.facing[turn]]
    opponent = record.players[2 - seat] if len(others) == 1 else UNNAMED
    attempts = decision.attempts if decision else ()
    latest_first = [run.entries[attempt.key].completion for attempt in reversed(attempts)]
    made: MoveRow = {
        "id": record.decision_id(round, seat, game.suffixes[stage]),
        "prompt": condition.prompt,
        "game": record.game,
        "round": round,
        "seat": seat,
        "player": record.players[seat - 1],
        "opponent": None if opponent == UNNAMED else opponent,
        "action": played[turn],
        "opponent_action": others[0] if len(others) == 1 else None,
        "intended": record.intended[turn][round - 1],
        "points": _points(place, played),
        "prediction": decision.prediction if decision else None,
        "p_cooperate": decision.p_cooperate if decision else None,
        "valid_mass": decision.valid_mass if decision else None,
        "status": decision.status if decision else "ok",
        "reply": next((each.text for each in latest_first if each.text is not None), None),
        "key": attempts[-1].key if attempts else None,
        "condition": record.condition,
        "steps": {step.name: step.answer for step in decision.steps} if decision else {},
        "factors": dict(condition.levels),
        "reasoning": next((each.reasoning for each in latest_first if each.reasoning), None),
        "attempts": len(attempts) if decision else None,
        "first": _shown_first(run, place) if attempts else None,
    }
    if type(game) not in (Matrix, TwoByTwo):
        made["stage"], made["others"] = stage, others
    if record.origin:
        made["subject"], made["logged_game"] = record.origin.subject, record.origin.name
    if not run.is_finished:
        made["partial"] = True
    return made


def _shown_first(run: StoredRun, place: Place) -> Action | None:
    """Return the option that a model's question named first, where its prompt tells."""
    record, game, round, _ = place
    if run.design.player[record.players[place.seat - 1]].is_custom:
        return None
    prompt = run.role(record, place.seat).prompt
    if {"first", "second", "options"}.isdisjoint(prompt.placeholders):
        return _written_first(prompt.user, prompt.labels) if isinstance(game, TwoByTwo) else None
    draws = Draws(run.conditions[record.condition].rules.seed, record.players, record.game)
    chance = {"fixed": 0, "shuffled": 0.5, "reversed": 1}[prompt.order]
    is_reversed = draws.happens(chance, round, place.seat, "order" + game.suffixes[place.stage])
    return place.actions[-1 if is_reversed else 0]


@lru_cache(maxsize=256)
def _written_first(template: str, labels: tuple[str, str]) -> Action | None:
    """Return the action that a template names first, by its placeholder or by its label."""
    first, second = (
        re.search(rf"\{{{name}\}}|\b{re.escape(label)}\b", template, re.IGNORECASE)
        for name, label in zip(("cooperate", "defect"), labels, strict=True)
    )
    return ACTIONS[first.start() > second.start()] if first and second else None


def _points(place: Place, played: tuple[Action, ...]) -> float | None:
    """Return a seat's points for the round. They stand in the row of its last move in it."""
    record, game, round, turn = place
    seat = game.turns[turn][1]
    if (origin := record.origin) and origin.points:
        return origin.points[origin.seats.index(seat)][round - 1]
    if turn != game.last_turns[seat]:
        return None
    points = game.pay(played)[seat - 1]
    return None if math.isnan(points) else points
