"""A model as a policy: it goes through its prompt's steps, and then chooses its move."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial

import attrs

from pdflow.errors import CacheError, DivergenceError, PlayError
from pdflow.experiment.design import Design, GameId
from pdflow.games.draws import Draws, mass, pick, shares
from pdflow.games.matrix import ACTIONS, OPPOSITE, Code
from pdflow.games.view import View
from pdflow.parser.answers import Reply
from pdflow.parser.free_text import bare, inert, one_line
from pdflow.parser.parser import CUT_OFF, EMPTY_REPLY, ONLY_THOUGHT, Reading
from pdflow.parser.step_replies import read_option, read_prediction, read_text
from pdflow.players.agent import Choice, Pause
from pdflow.players.context import (
    FILTERED,
    Call,
    Caller,
    Question,
    Read,
    Reread,
    attempts,
    low_scores,
)
from pdflow.players.player import StrategyPlayer
from pdflow.probe.walk import Fork
from pdflow.prompts.placeholders import OPPONENT
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.rendering import Notes, Rendered, Renderer, Situation
from pdflow.prompts.steps import Step
from pdflow.runner.driver import Move
from pdflow.runs.records import Decision, Status, StepRecord, StepStatus
from pdflow_cache.request import Complete, ModelIdentity


class ModelPolicy:
    waits = True

    def __init__(
        self,
        design: Design,
        game: GameId,
        seat: int,
        model: ModelIdentity,
        complete: Complete,
        reread: Reread | None = None,
    ) -> None:
        condition = design.conditions[game.condition]
        player, opponent = (design.player[game.players[i]] for i in (seat - 1, 2 - seat))
        role = condition.roles[player.name]
        draws = Draws(condition.rules.seed, game.players, game.game)
        literal = role.prompt.quotes_models and model.source != "served"
        self._caller = Caller(game, seat, model, role.decoding, draws, complete, reread, literal)
        self._role = role
        self._says = opponent.says if isinstance(opponent, StrategyPlayer) else ""
        variables = condition.variables_of(player, opponent)
        self._renderer = Renderer(role.prompt, condition.rules, variables)

    @property
    def draws(self) -> bool | None:
        """A greedy model may still draw: among tied scores, or in a fallback."""
        d, prompt = self._role.decoding, self._role.prompt
        one_token = d.mode != "choice" and (d.top_k == 1 or d.top_p == 0)
        return True if (d.temperature and not one_token) or prompt.order == "shuffled" else None

    async def decide(self, view: View) -> ModelChoice | Pause:
        caller, round = self._caller, view.rounds + 1
        id = caller.game.decision_id(round, view.seat)
        return await self._begin(
            view, id, by_draw, lambda: caller.draws.happens(0.5, round, view.seat, "order")
        )

    async def unfold(self, view: View, fork: Fork, id: str) -> ModelChoice | Pause:
        """The same decision with no draw, for the exact walk. Errors call it `id`."""
        return await self._begin(
            view, id, lambda _, chances: (fork(chances), 0.0), lambda: fork((0.5, 0.5)) == 1
        )

    async def _begin(
        self, view: View, id: str, picked: Pick, coin: Callable[[], bool]
    ) -> ModelChoice | Pause:
        order = self._role.prompt.order
        reversed = order == "reversed" or (order == "shuffled" and coin())
        situation = self._renderer.situation(view, reversed)
        return await _Turn(id, self._caller, situation, self._says, picked).go()


def _own_turn(question: Question, step: Step, done: StepRecord) -> str:
    """Its own words, unless its answer was scored or had to be asked for. Empty if it said none."""
    last = question.calls[-1]
    if done.answer and (step.is_free_text or done.status == "asked" or not last.reading):
        return done.answer
    said = read_text(Reply(last.reply, last.entry.completion.rendered_prompt or ""))
    silent = FILTERED, EMPTY_REPLY, ONLY_THOUGHT, CUT_OFF
    if not said.span or (last.reading and last.reading.rule in silent):
        return ""
    return question.text.own_turn(last.reply)


@attrs.define
class _Turn:
    """One decision under way. It pauses where it must be heard, or must learn the other's move."""

    id: str
    caller: Caller
    situation: Situation
    says: str
    """What is heard of an opponent that writes no such message."""
    picked: Pick
    notes: Notes = Notes()
    steps: list[StepRecord] = attrs.Factory(list)
    calls: list[Call] = attrs.Factory(list)
    phase: int = 0
    their_move: Code | None = None

    async def resume(self, heard: Mapping[str, str], move: Code | None) -> ModelChoice | Pause:
        sent = (name for name in self.situation.prompt.message_names if name in self.notes.answers)
        self.notes = self.notes.noting({OPPONENT + n: heard.get(n, self.says) for n in sent})
        self.phase, self.their_move = self.phase + 1, move
        return await self.go()

    async def go(self) -> ModelChoice | Pause:
        """Its errors name the decision."""
        try:
            return await self._go()
        except DivergenceError as e:
            raise DivergenceError(e.file, self.id, e.field, e.recorded, e.expected) from None
        except (CacheError, PlayError) as error:
            raise type(error)(f"{self.id}: {error}") from error

    def _question(self, step: Step | None = None) -> Question:
        text = self.situation.render(self.notes, step)
        return Question(self.caller, text, self.situation.scene.round, self.phase, step)

    async def _go(self) -> ModelChoice | Pause:
        prompt, scene = self.situation.prompt, self.situation.scene
        for step in prompt.steps[len(self.steps) :]:
            if step.needs_the_move and not self.their_move:
                return Pause({}, self.resume)
            done = self._told(step) if step.given else await self._asked(step)
            self.steps.append(done)
            if step.kind != "question":
                self.notes = self.notes.noting({step.name: done.answer or ""})
            if step.kind == "message":
                return Pause({step.name: done.answer or ""}, self.resume)
        question = self._question()
        choice = await choose(question, prompt, scene.named)
        if not (prompt.steps or prompt.conversation):
            return choice
        return attrs.evolve(
            choice,
            calls=(*self.calls, *choice.calls),
            steps=tuple(self.steps),
            notes=lambda answer, action: self._kept(question.text, choice, answer, action),
        )

    def _told(self, step: Step) -> StepRecord:
        truth = self.their_move or "C"
        told: dict[str | None, Code] = {"D": "D", "truth": truth, "lie": OPPOSITE[truth]}
        action = told.get(step.given, "C")
        return StepRecord(step.name, "told", self.situation.prompt.labels[action == "D"], action)

    async def _asked(self, step: Step) -> StepRecord:
        question, prompt = self._question(step), self.situation.prompt
        done = await take(question, step, prompt, self.situation.scene.named, self.picked)
        self.calls += question.calls
        if step.expect is not None:
            return attrs.evolve(done, expected=self.situation.fill(step.expect, self.notes))
        if prompt.conversation and step.kind != "question":
            self.notes = self.notes.after(question.text, _own_turn(question, step, done))
        return done

    def _kept(self, text: Rendered, choice: ModelChoice, answer: int, action: Code) -> Notes:
        """Where no reply of its own states the move, its turn in a chat is the move's label."""
        prompt, last = self.situation.prompt, choice.calls[-1]
        if not prompt.conversation:
            return self.notes
        own = prompt.labels[action == "D"]
        if not last.reading:
            same = (each for each in prompt.form.answers if each.action == action)
            stated = (each for each in same if each.prediction == choice.predictions[answer])
            own = (text.opening + next(stated).text).strip()
        elif choice.status in ("ok", "partial") and choice.actions[answer] == action:
            own = text.own_turn(last.reply) or own
        return self.notes.after(text, own)


Pick = Callable[[Question, tuple[float, ...]], tuple[int, float]]
"""Which of a step's scored answers is given, and by which draw."""


@attrs.frozen(kw_only=True)
class ModelChoice(Choice):
    """A choice, with the steps and the calls that led to it."""

    calls: tuple[Call, ...]
    """The steps' and then the move's."""
    status: Status
    predictions: tuple[Code | None, ...] = (None, None)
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
