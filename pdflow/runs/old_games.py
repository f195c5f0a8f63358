"""A game's record as a line of `games.jsonl` holds it."""

from typing import Any

from pdflow.experiment.design import Design
from pdflow.parser.parser import Reading
from pdflow.runs import format_1 as wire_1
from pdflow.runs import format_2 as wire_2
from pdflow.runs import old_3 as wire_3
from pdflow.runs.records import Attempt, Decision, GameRecord, StepRecord
from pdflow_cache.canonical import from_json, to_json

_EARLIER: dict[int, type] = {1: wire_1.Game, 2: wire_2.Game}


def encode(record: GameRecord, design: Design) -> dict[str, Any]:
    prompt = design.conditions[record.condition].prompt
    wire = wire_3.Game(
        prompt=prompt,
        condition=None if record.condition == prompt else record.condition,
        players=record.players,
        game=record.game,
        intended=record.intended,
        actions=record.actions,
        points=record.points,
        decisions=tuple(map(_wire_decision, record.decisions)),
    )
    stored: dict[str, Any] = to_json(wire)
    return stored


def _wire_decision(d: Decision) -> wire_3.Decision:
    return wire_3.Decision(
        round=d.round,
        seat=d.seat,
        attempts=tuple(map(_wire_attempt, d.attempts)),
        status=d.status,
        draw=d.draw,
        p_cooperate=d.p_cooperate,
        valid_mass=d.valid_mass,
        prediction=d.prediction,
        steps=tuple(map(_wire_step, d.steps)),
        low_scores=d.low_scores,
    )


def _wire_step(s: StepRecord) -> wire_3.StepRecord:
    return wire_3.StepRecord(
        name=s.name,
        status=s.status,
        answer=s.answer,
        action=s.action,
        attempts=tuple(map(_wire_attempt, s.attempts)),
        draw=s.draw,
        expected=s.expected,
        low_scores=s.low_scores,
    )


def _wire_attempt(attempt: Attempt) -> wire_1.Attempt:
    r = attempt.reading
    wire = (
        wire_1.Reading(action=r.action, prediction=r.prediction, rule=r.rule, span=r.span)
        if r
        else None
    )
    return wire_1.Attempt(key=attempt.key, reading=wire)


def decode(stored: object, version: int) -> GameRecord:
    """Raises a `ValueError` for what that version could not have written."""
    if version in _EARLIER:
        from_json(stored, _EARLIER[version])
    wire = from_json(stored, wire_3.Game)
    return GameRecord(
        wire.condition or wire.prompt,
        wire.players,
        wire.game,
        wire.intended,
        wire.actions,
        wire.points,
        tuple(map(_decision, wire.decisions)),
    )


def _decision(d: wire_3.Decision) -> Decision:
    attempts, steps = tuple(map(_attempt, d.attempts)), tuple(map(_step, d.steps))
    return Decision(
        d.round,
        d.seat,
        attempts,
        d.status,
        d.draw,
        d.p_cooperate,
        d.valid_mass,
        d.prediction,
        steps,
        d.low_scores,
    )


def _step(s: wire_3.StepRecord) -> StepRecord:
    attempts = tuple(map(_attempt, s.attempts))
    return StepRecord(
        s.name, s.status, s.answer, s.action, attempts, s.draw, s.expected, s.low_scores
    )


def _attempt(wire: wire_1.Attempt) -> Attempt:
    r = wire.reading
    return Attempt(wire.key, Reading(r.action, r.prediction, r.rule, r.span) if r else None)
