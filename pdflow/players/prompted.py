"""The prompted model as an agent: it goes through its prompt's steps, and then chooses its move."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import attrs

from pdflow.errors import PlayError
from pdflow.games.draws import mass, shares
from pdflow.games.game import Action
from pdflow.games.matrix import ACTIONS, OPPOSITE, Code
from pdflow.games.view import View
from pdflow.parser.parser import CUT_OFF, EMPTY_REPLY, ONLY_THOUGHT, Reading, Reply
from pdflow.parser.step_replies import bare, read_option, read_prediction, read_text
from pdflow.players.agent import Attempt, Choice, Decision, Status, StepRecord, StepStatus
from pdflow.players.context import FILTERED, Call, Context, Read
from pdflow.players.decoding import ENOUGH_MASS
from pdflow.prompts.placeholders import OPPONENT
from pdflow.prompts.prompt import Prompt, Step
from pdflow.prompts.rendering import Notes, Rendered, Renderer, Situation, inert, one_line


# Exact arithmetic is slow, and many games meet the same scores.
@lru_cache(maxsize=4096)
def _p_cooperate_and_mass(scores: tuple[float, ...]) -> tuple[float, float]:
    """Sum up a move's scores, of which the first half cooperate."""
    return min(1.0, math.fsum(shares(scores)[: len(scores) // 2])), mass(scores)


@attrs.define
class Question:
    """A step or the move, put to the model until it has an answer."""

    context: Context
    text: Rendered
    step: Step | None = None
    calls: list[Call] = attrs.Factory(list)

    @property
    def name(self) -> str:
        return self.step.name if self.step else ""

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        return tuple([call.attempt for call in self.calls if not call.set_aside])

    @property
    def low_scores(self) -> str | None:
        return self.calls[0].entry.request.key if self.calls[0].set_aside else None

    async def score(self, answers: tuple[str, ...]) -> tuple[float, ...]:
        """Return the chance of each answer, at the player's temperature."""
        if self.calls and self.calls[0].set_aside:
            call = attrs.evolve(self.calls[0], set_aside=False)
        else:
            call = await self.context.score_answers(self.text, answers, self.name)
        self.calls.append(call)
        return tuple(shares(call.scores, self.context.model.role.decoding.temperature))

    async def chances(self, answers: tuple[str, ...]) -> tuple[float, ...] | None:
        """Return the chances to draw by, or None where the mode has the model write instead."""
        if (mode := self.context.model.role.decoding.mode) == "generate":
            return None
        chances = await self.score(answers)
        if mode == "choice" or _p_cooperate_and_mass(self.calls[-1].scores)[1] >= ENOUGH_MASS:
            return chances
        self.calls[-1].set_aside = True
        return None

    async def write(self, read: Read, is_read: Callable[[Reading], object]) -> Reading | None:
        """Return the reading of the first reply that has one. A greedy model gets one try."""
        decoding = self.context.model.role.decoding
        for attempt in range(1, decoding.retries + 2 if decoding.temperature else 2):
            if is_read(reading := await self._reply(self.text, read, "reply", attempt)):
                return reading
        return None

    async def follow_up(self, question: str, answers: tuple[str, ...], read: Read) -> Reading:
        """Show the model its last reply, and ask for one of `answers` alone."""
        # Replay renders this again, so its wording is part of the format.
        listed = " or ".join(f"'{answer}'" for answer in answers)
        request = f"{question}: {listed}? Reply with exactly one of these, and nothing else."
        return await self._reply(
            self.text.followed_by(self.calls[-1].reply, request), read, "ask", 1
        )

    async def _reply(self, text: Rendered, read: Read, use: str, attempt: int) -> Reading:
        limit = self.context.model.role.decoding.reply_tokens(self.step)
        call = await self.context.write(text, read, limit, self.name, use, attempt)
        self.calls.append(call)
        assert call.reading
        return call.reading

    def unreadable(self) -> PlayError:
        last, to = self.calls[-1], f" to the step {self.name}" if self.step else ""
        return PlayError(
            f"the reply {last.reply[:200]!r}{to} could not be read "
            f'({last.reading and last.reading.rule}), and on_invalid is "error". Raise retries or '
            "max_new_tokens, or choose another on_invalid."
        )


@attrs.frozen
class _Answers:
    """The answers to the move's question among which the driver draws, and how they came about."""

    status: Status
    actions: tuple[Action, ...]
    chances: tuple[float, ...] = ()
    predictions: tuple[Action | None, ...] = (None, None)


async def answer_move(question: Question, labels: tuple[str, str]) -> _Answers:
    """Ask for the move. `labels` are in the order in which this decision names them."""
    model = question.context.model
    prompt, decoding = model.role.prompt, model.role.decoding
    form = prompt.form
    texts = tuple(answer.text for answer in form.answers)

    def scored(status: Status, chances: tuple[float, ...]) -> _Answers:
        actions = tuple(answer.action for answer in form.answers)
        return _Answers(status, actions, chances, tuple(a.prediction for a in form.answers))

    if chances := await question.chances(texts):
        return scored("ok", chances)
    if reading := await question.write(form.read, lambda reading: reading.action):
        status: Status = "partial" if form.predicts and not reading.prediction else "ok"
        return _Answers(status, (reading.action or "C",), (), (reading.prediction,))
    remedy = decoding.on_invalid
    if remedy == "ask":
        reading = await question.follow_up("Which did you choose", labels, prompt.label_alone.read)
        if reading.action:
            return _Answers("asked", (reading.action,))
        remedy = decoding.last_resort(model.identity.source == "served")
    match remedy:
        case "choice":
            return scored("fallback", await question.score(texts))
        case "random":
            return _Answers("fallback", ACTIONS, (0.5, 0.5))
        case "cooperate" | "defect":
            return _Answers("fallback", (ACTIONS[remedy == "defect"],), (1.0,))
    raise question.unreadable()


async def answer_step(question: Question, step: Step, labels: tuple[str, str]) -> StepRecord:
    """Ask one step. Nothing ever stands in for an answer that cannot be read."""
    context, predicts = question.context, step.kind == "prediction"
    prompt, decoding = context.model.role.prompt, context.model.role.decoding
    answers = prompt.labels if predicts else step.options or ()

    def record(status: StepStatus, answer: str | None, draw: float | None = None) -> StepRecord:
        action = ACTIONS[answers.index(answer)] if predicts and answer else None
        attempts, low = question.attempts, question.low_scores
        return StepRecord(step.name, status, answer, action, attempts, draw, low_scores=low)

    def answer_of(reading: Reading) -> str | None:
        if predicts:
            return reading.prediction and answers[reading.prediction == "D"]
        said = question.calls[-1].reply[slice(*reading.span or (0, 0))]
        if answers:
            return next((option for option in answers if bare(option) == bare(said)), None)
        return inert(one_line(said) if step.kind == "message" else said) or None

    if answers and (chances := await question.chances(answers)):
        index, draw = context.pick(chances, step.name)
        return record("ok", answers[index], draw)
    read: Read = partial(read_option, options=answers) if answers else read_text
    if step.kind == "thought":
        read = _read_thought
    if predicts:
        read = partial(read_prediction, form=prompt.label_alone, seat=context.view.seat)
    if reading := await question.write(read, answer_of):
        return record("ok", answer_of(reading))
    if answers and decoding.on_invalid == "ask":
        asks = ("Which did you predict", labels) if predicts else ("Which did you choose", answers)
        if answer := answer_of(await question.follow_up(*asks, read)):
            return record("asked", answer)
    if decoding.on_invalid == "error" and step.kind != "question":
        raise question.unreadable()
    return record("unread", None)


def _read_thought(reply: Reply) -> Reading:
    """Read a thought, which is kept even where the token limit cut it off."""
    return read_text(attrs.evolve(reply, cut=False))


async def prompted(view: View, context: Context) -> Choice:
    """Play one decision of a prompted model."""
    prompt, setting = context.model.role.prompt, view.setting
    if not (renderer := context.memory.get("renderer")):
        renderer = context.memory["renderer"] = Renderer(prompt, setting.rules, setting.variables)
    is_reversed = prompt.order == "reversed" or (
        prompt.order == "shuffled" and context.happens(0.5, "order")
    )
    situation: Situation = renderer.situation(view, is_reversed)
    steps, notes = await _take_steps(situation, context)
    question = Question(context, situation.render(notes))
    answers = await answer_move(question, situation.scene.named)

    def record(answer: int, draw: float | None) -> Decision:
        scores = question.calls[-1].scores
        p_cooperate, valid_mass = _p_cooperate_and_mass(scores) if scores else (None, None)
        predicted = (step.action for step in steps if step.attempts and step.action is not None)
        return context.decision(
            attempts=question.attempts,
            status=answers.status,
            draw=draw,
            p_cooperate=p_cooperate,
            valid_mass=valid_mass,
            prediction=next(predicted, answers.predictions[answer]),
            steps=steps,
            low_scores=question.low_scores,
        )

    def kept(answer: int, action: Action) -> Notes:
        if not prompt.conversation:
            return notes
        return notes.after(question.text, _move_as_turn(prompt, question, answers, answer, action))

    has_notes = prompt.steps or prompt.conversation
    return Choice(answers.actions, answers.chances, record, kept if has_notes else None)


async def _take_steps(
    situation: Situation, context: Context
) -> tuple[tuple[StepRecord, ...], Notes]:
    """Go through the steps before the move. Return their records, and what templates may show."""
    prompt, notes, steps = situation.prompt, Notes(), list[StepRecord]()
    for step in prompt.steps:
        if step.given:
            done = await _told(step, prompt, context)
        else:
            question = Question(context, situation.render(notes, step), step)
            done = await answer_step(question, step, situation.scene.named)
            if step.expect is not None:
                done = attrs.evolve(done, expected=situation.fill(step.expect, notes))
            if prompt.conversation and step.kind != "question":
                notes = notes.after(question.text, _step_as_turn(question, step, done))
        steps.append(done)
        if step.kind != "question":
            notes = notes.noting({step.name: done.answer or ""})
        if step.kind == "message":
            heard = await context.exchange(step.name, done.answer or "")
            notes = notes.noting({OPPONENT + step.name: "\n".join(heard)})
    return tuple(steps), notes


async def _told(step: Step, prompt: Prompt, context: Context) -> StepRecord:
    """Give the model a prediction: a fixed one, the opponent's real move, or its opposite."""
    told: Code = "D" if step.given == "D" else "C"
    if step.needs_the_move:
        truth: Code = "D" if await context.moves_of_others() == ["D"] else "C"
        told = truth if step.given == "truth" else OPPOSITE[truth]
    return StepRecord(step.name, "told", prompt.labels[told == "D"], told)


def _step_as_turn(question: Question, step: Step, done: StepRecord) -> str:
    """Return a step's turn in a chat: the model's words, unless they were scored or asked for."""
    last = question.calls[-1]
    if done.answer and (step.is_free_text or done.status == "asked" or not last.reading):
        return done.answer
    said = read_text(Reply(last.reply, last.entry.completion.rendered_prompt or ""))
    silent = FILTERED, EMPTY_REPLY, ONLY_THOUGHT, CUT_OFF
    if not said.span or (last.reading and last.reading.rule in silent):
        return ""
    return question.text.own_turn(last.reply)


def _move_as_turn(
    prompt: Prompt, question: Question, answers: _Answers, answer: int, action: Action
) -> str:
    """Return a move's turn in a chat: the model's reply if that states the move, or its label."""
    last, label = question.calls[-1], prompt.labels[action == "D"]
    if not last.reading:
        stated = action, answers.predictions[answer]
        text = next(a.text for a in prompt.form.answers if (a.action, a.prediction) == stated)
        return (question.text.opening + text).strip()
    if answers.status in ("ok", "partial") and answers.actions[answer] == action:
        return question.text.own_turn(last.reply) or label
    return label
