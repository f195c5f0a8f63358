"""How a model answers a step, and how it comes to its move."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import attrs

from pdflow.errors import PlayError
from pdflow.game.draws import mass, pick, shares
from pdflow.game.drivers import Move
from pdflow.game.matrix import ACTIONS, Action
from pdflow.game.policy import Choice
from pdflow.language.free_text import bare, inert, one_line
from pdflow.language.parser import Reading
from pdflow.language.prompts import Prompt
from pdflow.language.step_replies import read_option, read_prediction, read_text
from pdflow.language.steps import Step
from pdflow.tournament.calls import Call, Question, Read, attempts, low_scores
from pdflow.tournament.records import Decision, Status, StepRecord, StepStatus

Pick = Callable[[Question, tuple[float, ...]], tuple[int, float]]
"""Which of a step's scored answers is given, and by which draw."""


@attrs.frozen(kw_only=True)
class ModelChoice(Choice):
    """A choice, with the steps and the calls that led to it."""

    calls: tuple[Call, ...]
    """The steps' and then the move's."""
    status: Status
    predictions: tuple[Action | None, ...] = (None, None)
    """Of each answer."""
    steps: tuple[StepRecord, ...] = ()

    def decision(self, round: int, seat: int, move: Move) -> Decision:
        scores = self.calls[-1].entry.completion.scores
        p_cooperate, valid_mass = _summed(tuple(scores)) if scores else (None, None)
        predicted = (step.action for step in self.steps if step.attempts and step.action)
        own = [call for call in self.calls if not call.step]
        return Decision(
            round,
            seat,
            attempts(own),
            self.status,
            move.draw,
            p_cooperate,
            valid_mass,
            next(predicted, self.predictions[move.answer]),
            self.steps,
            low_scores(own),
        )


# Exact arithmetic is slow, and many games meet the same scores.
@lru_cache(maxsize=4096)
def _summed(scores: tuple[float, ...]) -> tuple[float, float]:
    return min(1.0, math.fsum(shares(scores)[: len(scores) // 2])), mass(scores)


def by_draw(question: Question, chances: tuple[float, ...]) -> tuple[int, float]:
    caller = question.caller
    draw = caller.draws.uniform(question.round, caller.seat, question.purpose("answer"))
    return pick(chances, draw), draw


async def choose(question: Question, prompt: Prompt, labels: tuple[str, str]) -> ModelChoice:
    """The move. `labels` are in the order in which this decision names them."""
    caller, form, calls = question.caller, prompt.form, question.calls
    texts = tuple(answer.text for answer in form.answers)

    def scored(chances: tuple[float, ...], status: Status) -> ModelChoice:
        return ModelChoice(
            tuple(answer.action for answer in form.answers),
            chances,
            calls=tuple(calls),
            status=status,
            predictions=tuple(answer.prediction for answer in form.answers),
        )

    if chances := await question.chances(texts):
        return scored(chances, "ok")
    if reading := await question.write(form.read, lambda reading: reading.action):
        return ModelChoice(
            (reading.action or "C",),
            calls=tuple(calls),
            status="partial" if form.predicts and not reading.prediction else "ok",
            predictions=(reading.prediction,),
        )
    remedy = caller.decoding.on_invalid
    if remedy == "ask":
        request = _alone("Which did you choose", labels)
        if action := (await question.follow_up(request, prompt.label_alone.read)).action:
            return ModelChoice((action,), calls=tuple(calls), status="asked")
        remedy = caller.decoding.last_resort(caller.model.source == "served")
    match remedy:
        case "choice":
            return scored(await question.score(texts), "fallback")
        case "random":
            return ModelChoice(ACTIONS, (0.5, 0.5), calls=tuple(calls), status="fallback")
        case "cooperate" | "defect":
            fixed = ACTIONS[remedy == "defect"]
            return ModelChoice((fixed,), (1.0,), calls=tuple(calls), status="fallback")
    raise _unreadable(question)


def _alone(question: str, answers: tuple[str, ...]) -> str:
    """Replay renders this again, so its wording is part of the format."""
    listed = " or ".join(f"'{answer}'" for answer in answers)
    return f"{question}: {listed}? Reply with exactly one of these, and nothing else."


def _unreadable(question: Question) -> PlayError:
    last, to = question.calls[-1], f" to the step {question.name}" * bool(question.step)
    return PlayError(
        f"the reply {last.reply[:200]!r}{to} could not be read "
        f'({last.reading and last.reading.rule}), and on_invalid is "error". Raise retries or '
        "max_new_tokens, or choose another on_invalid."
    )


async def take(
    question: Question, step: Step, prompt: Prompt, labels: tuple[str, str], picked: Pick
) -> StepRecord:
    """A step that the model is asked. Nothing ever stands in for an unreadable answer."""
    decoding, predicts = question.caller.decoding, step.kind == "prediction"
    answers = prompt.labels if predicts else step.options or ()

    def record(status: StepStatus, answer: str | None, draw: float | None = None) -> StepRecord:
        action = ACTIONS[answers.index(answer)] if predicts and answer else None
        tried, low = attempts(question.calls), low_scores(question.calls)
        return StepRecord(step.name, status, answer, action, tried, draw, low_scores=low)

    def answer_of(reading: Reading) -> str | None:
        if predicts:
            return reading.prediction and answers[reading.prediction == "D"]
        said = question.calls[-1].reply[slice(*reading.span or (0, 0))]
        if answers:
            return next((option for option in answers if bare(option) == bare(said)), None)
        return inert(one_line(said) if step.kind == "message" else said) or None

    if answers and (chances := await question.chances(answers)):
        index, draw = picked(question, chances)
        return record("ok", answers[index], draw)
    read: Read = partial(read_option, options=answers) if answers else read_text
    if predicts:
        read = partial(read_prediction, form=prompt.label_alone, seat=question.caller.seat)
    if reading := await question.write(read, answer_of):
        return record("ok", answer_of(reading))
    if answers and decoding.on_invalid == "ask":
        asks = ("Which did you predict", labels) if predicts else ("Which did you choose", answers)
        if answer := answer_of(await question.follow_up(_alone(*asks), read)):
            return record("asked", answer)
    if decoding.on_invalid == "error" and step.kind != "question":
        raise _unreadable(question)
    return record("unread", None)
