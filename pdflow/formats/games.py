"""A game's record as a line of `games.jsonl` holds it."""

from typing import Any

from pdflow.experiment.design import Design
from pdflow.formats import wire_1, wire_2
from pdflow.language.parser import Reading
from pdflow.tournament.records import Attempt, Decision, GameRecord, StepRecord
from pdflow_cache.canonical import from_json, to_json


def encode(record: GameRecord, design: Design) -> dict[str, Any]:
    prompt = design.conditions[record.condition].prompt
    wire = wire_2.Game(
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


def _wire_decision(d: Decision) -> wire_2.Decision:
    return wire_2.Decision(
        round=d.round,
        seat=d.seat,
        attempts=tuple(map(_wire_attempt, d.attempts)),
        status=d.status,
        draw=d.draw,
        p_cooperate=d.p_cooperate,
        valid_mass=d.valid_mass,
        prediction=d.prediction,
        steps=tuple(map(_wire_step, d.steps)),
    )


def _wire_step(s: StepRecord) -> wire_2.StepRecord:
    return wire_2.StepRecord(
        name=s.name,
        status=s.status,
        answer=s.answer,
        action=s.action,
        attempts=tuple(map(_wire_attempt, s.attempts)),
        draw=s.draw,
        expected=s.expected,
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
    if version == 1:
        from_json(stored, wire_1.Game)
    wire = from_json(stored, wire_2.Game)
    return GameRecord(
        wire.condition or wire.prompt,
        wire.players,
        wire.game,
        wire.intended,
        wire.actions,
        wire.points,
        tuple(map(_decision, wire.decisions)),
    )


def _decision(d: wire_2.Decision) -> Decision:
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
    )


def _step(s: wire_2.StepRecord) -> StepRecord:
    attempts = tuple(map(_attempt, s.attempts))
    return StepRecord(s.name, s.status, s.answer, s.action, attempts, s.draw, s.expected)


def _attempt(wire: wire_1.Attempt) -> Attempt:
    r = wire.reading
    return Attempt(wire.key, Reading(r.action, r.prediction, r.rule, r.span) if r else None)
