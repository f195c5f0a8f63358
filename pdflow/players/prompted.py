"""The prompted model as an agent: it goes through its prompt's steps, and then chooses its move."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial

import attrs

from pdflow.errors import PlayError
from pdflow.games.draws import mass, shares
from pdflow.games.game import Action
from pdflow.games.matrix import ACTIONS, OPPOSITE, Code, TwoByTwo
from pdflow.games.view import View
from pdflow.parser.numbers import AmountForm, read_chances
from pdflow.parser.parser import CUT_OFF, EMPTY_REPLY, ONLY_THOUGHT, Form, Reading, Reply
from pdflow.parser.step_replies import bare, read_option, read_prediction, read_text
from pdflow.players.agent import Attempt, Choice, Decision, Status, StepRecord, StepStatus
from pdflow.players.context import FILTERED, Call, Context
from pdflow.players.decoding import ENOUGH_MASS
from pdflow.prompts.placeholders import OPPONENT
from pdflow.prompts.prompt import TRANSCRIPT, Prompt, Step
from pdflow.prompts.rendering import Notes, Rendered, Renderer, Situation, inert, one_line

Read = Callable[[Reply], Reading]
_MOST_LISTED = 20


# Exact arithmetic is slow, and many games meet the same scores.
@lru_cache(maxsize=4096)
def _p_cooperate_and_mass(scores: tuple[float, ...]) -> tuple[float, float]:
    """Sum up a move's scores. In a 2x2 game, the first half of them cooperate."""
    return min(1.0, math.fsum(shares(scores)[: len(scores) // 2])), mass(scores)


@attrs.define
class Question:
    """A step or the move, put to the model until it has an answer."""

    context: Context
    text: Rendered
    step: Step | None = None
    turn: int = 1
    """The number of the message that is asked for, where seats speak in turn."""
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

    async def score(self, answers: tuple[str, ...], *, closed: bool = False) -> tuple[float, ...]:
        """Return the chance of each answer, at the player's temperature."""
        if self.calls and self.calls[0].set_aside:
            call = attrs.evolve(self.calls[0], set_aside=False)
        else:
            call = await self.context.call(
                self.text, "scores", answers, step=self.name, closed=closed
            )
        self.calls.append(call)
        return tuple(shares(call.scores, self.context.model.role.decoding.temperature))

    async def chances(
        self, answers: tuple[str, ...], *, closed: bool = False
    ) -> tuple[float, ...] | None:
        """Return the chances to draw by, or None where the mode has the model write instead."""
        decoding = self.context.model.role.decoding
        if (mode := decoding.mode) == "generate" or (mode == "auto" and decoding.cuts_the_tail):
            return None
        chances = await self.score(answers, closed=closed)
        if mode == "choice" or _p_cooperate_and_mass(self.calls[-1].scores)[1] >= ENOUGH_MASS:
            return chances
        self.calls[-1].set_aside = True
        return None

    async def write(self, read: Read, is_read: Callable[[Reading], bool]) -> Reading | None:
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
        if len(answers) > _MOST_LISTED:
            listed = f"'{answers[0]}' to '{answers[-1]}'"
        request = f"{question}: {listed}? Reply with exactly one of these, and nothing else."
        return await self._reply(
            self.text.followed_by(self.calls[-1].reply, request), read, "ask", 1
        )

    async def _reply(self, text: Rendered, read: Read, use: str, attempt: int) -> Reading:
        model, view = self.context.model, self.context.view
        how = model.role.decoding
        if self.step:
            how = attrs.evolve(how, max_new_tokens=how.reply_tokens(self.step))
        use = f"turn-{self.turn}-{use}" if self.turn > 1 else use
        call = await self.context.call(text, use, how, step=self.name, attempt=attempt)
        self.calls.append(call)
        done = call.entry.completion
        at_limit = done.finish_reason == "length"
        # A server's template may have opened a thought, which a cut reply then never closes.
        cut = at_limit and model.is_served and not model.role.prompt.raw
        before = done.rendered_prompt or text.opening
        reading = read(Reply(call.reply, before, view.round, at_limit, cut))
        if call.is_filtered:
            reading = Reading(None, None, FILTERED, None)
        if model.reread:
            reading = model.reread(reading, view, self.name, call.entry.request.key)
        call.reading = reading
        return reading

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
    predictions: tuple[Action | None, ...] = ()
    """The prediction that goes with each answer, if any does."""

    def prediction(self, answer: int) -> Action | None:
        return self.predictions[answer] if self.predictions else None


async def answer_move(question: Question, *, is_reversed: bool = False) -> _Answers:
    """Ask for the move. `is_reversed` is whether this decision names the labels last to first."""
    model, view = question.context.model, question.context.view
    prompt, decoding, game = model.role.prompt, model.role.decoding, view.setting.rules.game
    form = prompt.form_in(game, view.actions)
    texts = tuple([answer.text for answer in form.answers])

    def scored(status: Status, chances: tuple[float, ...]) -> _Answers:
        actions = tuple([answer.action for answer in form.answers])
        return _Answers(status, actions, chances, tuple([a.prediction for a in form.answers]))

    read: Read = form.read
    if prompt.mixed:
        read = partial(read_chances, spellings=form.spellings)
    elif chances := await question.chances(texts, closed=form.needs_end):
        return scored("ok", chances)
    if reading := await question.write(read, lambda reading: reading.has_move):
        if reading.action is None:
            return _Answers("ok", *zip(*reading.chances, strict=True))
        status: Status = "partial" if form.predicts and not reading.prediction else "ok"
        return _Answers(status, (reading.action,), (), (reading.prediction,))
    remedy = decoding.on_invalid
    if remedy == "ask":
        alone = prompt.form_in(game, view.actions, alone=True)
        labels = alone.labels[::-1] if is_reversed else alone.labels
        reading = await question.follow_up("Which did you choose", labels, alone.read)
        if reading.action is not None:
            return _Answers("asked", (reading.action,))
        remedy = decoding.last_resort(model.is_served)
    match remedy:
        case "choice":
            return scored("fallback", await question.score(texts, closed=form.needs_end))
        case "random":
            legal = tuple(view.actions)
            return _Answers("fallback", legal, (1 / len(legal),) * len(legal))
        case "cooperate" | "defect":
            return _Answers("fallback", (ACTIONS[remedy == "defect"],), (1.0,))
    raise question.unreadable()


async def answer_step(question: Question, step: Step, *, is_reversed: bool = False) -> StepRecord:
    """Ask one step. Nothing ever stands in for an answer that cannot be read."""
    context, view = question.context, question.context.view
    prompt, decoding = context.model.role.prompt, context.model.role.decoding
    answers, form = step.options or (), None
    read: Read = partial(read_option, options=answers) if answers else read_text
    if step.kind == "thought":
        read = _read_thought
    if step.kind == "prediction":
        game = view.setting.rules.game
        form = prompt.form_in(game, game.predictable(view.turn), alone=True)
        answers, read = form.labels, partial(_read_prediction, form=form, seat=view.seat)

    def record(status: StepStatus, answer: str | None, draw: float | None = None) -> StepRecord:
        action = form.actions[answers.index(answer)] if form and answer else None
        attempts, low = question.attempts, question.low_scores
        return StepRecord(step.name, status, answer, action, attempts, draw, low_scores=low)

    def answer_of(reading: Reading) -> str | None:
        if form:
            known = reading.prediction in form.actions
            return answers[form.actions.index(reading.prediction)] if known else None
        said = question.calls[-1].reply[slice(*reading.span or (0, 0))]
        if answers:
            return next((option for option in answers if bare(option) == bare(said)), None)
        return inert(one_line(said) if step.kind == "message" else said) or None

    if answers and (
        chances := await question.chances(answers, closed=bool(form and form.needs_end))
    ):
        index, draw = context.pick(chances, step.name)
        return record("ok", answers[index], draw)
    if reading := await question.write(read, lambda reading: bool(answer_of(reading))):
        return record("ok", answer_of(reading))
    if answers and decoding.on_invalid == "ask":
        asks = "Which did you predict" if form else "Which did you choose"
        listed = answers[::-1] if form and is_reversed else answers
        if answer := answer_of(await question.follow_up(asks, listed, read)):
            return record("asked", answer)
    if decoding.on_invalid == "error" and step.kind != "question":
        raise question.unreadable()
    return record("unread", None)


def _read_thought(reply: Reply) -> Reading:
    """Read a thought, which is kept even where the token limit cut it off."""
    return read_text(attrs.evolve(reply, cut=False))


def _read_prediction(reply: Reply, form: Form, seat: int) -> Reading:
    if not isinstance(form, AmountForm):
        return read_prediction(reply, form, seat)
    reading = form.read(reply)
    return attrs.evolve(reading, action=None, prediction=reading.action)


async def prompted(view: View, context: Context) -> Choice:
    """Play one decision of a prompted model. Its steps come before its first move in a round."""
    prompt, setting = context.model.role.prompt, view.setting
    game = setting.rules.game
    if not (renderer := context.memory.get("renderer")):
        renderer = context.memory["renderer"] = Renderer(prompt, setting.rules, setting.variables)
    is_reversed = prompt.order == "reversed" or (
        prompt.order == "shuffled" and context.happens(0.5, "order")
    )
    situation: Situation = renderer.situation(view, is_reversed)
    if view.turn == game.first_turns[view.seat]:
        steps, notes = await _take_steps(situation, context)
    else:
        steps, notes = (), view.notes(view.round) or Notes()
    question = Question(context, situation.render(notes))
    answers = await answer_move(question, is_reversed=is_reversed)

    def record(answer: int, draw: float | None) -> Decision:
        last = question.calls[-1]
        p_cooperate, valid_mass = (
            _p_cooperate_and_mass(last.scores) if last.scores else (None, None)
        )
        if stated := last.reading.chances if last.reading else ():
            p_cooperate = dict(stated).get("C", 0.0)
        predicted = (step.action for step in steps if step.attempts and step.action is not None)
        return context.decision(
            attempts=question.attempts,
            status=answers.status,
            draw=draw,
            p_cooperate=p_cooperate if isinstance(game, TwoByTwo) else None,
            valid_mass=valid_mass,
            prediction=next(predicted, answers.prediction(answer)),
            steps=steps,
            low_scores=question.low_scores,
            chances=stated,
        )

    def kept(answer: int, action: Action) -> Notes:
        if not prompt.conversation:
            return notes
        form = prompt.form_in(game, view.actions)
        return notes.after(question.text, _move_as_turn(form, question, answers, answer, action))

    has_notes = prompt.steps or prompt.conversation
    return Choice(answers.actions, answers.chances, record, kept if has_notes else None)


async def _take_steps(
    situation: Situation, context: Context
) -> tuple[tuple[StepRecord, ...], Notes]:
    """Go through the steps before the move. Return their records, and what templates may show."""
    notes, steps = Notes(), list[StepRecord]()
    for step in situation.prompt.steps:
        if step.turns:
            done, notes = await _speak_in_turn(step, situation, notes, context)
        elif step.given:
            done = await _told(step, situation.prompt, context)
            notes = notes.noting({step.name: done.answer or ""})
        else:
            done, notes = await _ask(
                Question(context, situation.render(notes, step), step), situation, notes
            )
            if step.kind == "message":
                heard = await context.exchange(step.name, done.answer or "")
                notes = notes.noting({OPPONENT + step.name: _as_heard(heard, context.view)})
        steps.append(done)
    return tuple(steps), notes


async def _ask(question: Question, situation: Situation, notes: Notes) -> tuple[StepRecord, Notes]:
    """Ask a step, and note its answer. A question leaves no note."""
    step = question.step
    assert step
    done = await answer_step(question, step, is_reversed=situation.scene.reversed)
    if step.kind == "question":
        expected = None if step.expect is None else situation.fill(step.expect, notes)
        return attrs.evolve(done, expected=expected), notes
    if situation.prompt.conversation:
        notes = notes.after(question.text, _step_as_turn(question, step, done))
    return done, notes.noting({step.name: done.answer or ""})


def _as_heard(messages: Sequence[str], view: View) -> str:
    """Word the other seats' messages: an opponent's as it is, and a group's each with its seat."""
    others = [seat for seat in view.setting.rules.game.seats if seat != view.seat]
    return _spoken(zip(others, messages, strict=True)) if others[1:] else messages[0]


def _spoken(messages: Iterable[tuple[int, str]]) -> str:
    return "\n".join(f"Player {seat}: {text}" for seat, text in messages if text)


async def _speak_in_turn(
    step: Step, situation: Situation, notes: Notes, context: Context
) -> tuple[StepRecord, Notes]:
    """Take a message step in which the seats speak one after another, several times."""
    view, turns = context.view, list[StepRecord]()
    seats, spoken = view.setting.rules.game.seats, list[tuple[int, str]]()

    def after(notes: Notes, speakers: Sequence[int], messages: Sequence[str]) -> Notes:
        spoken.extend(zip(speakers, messages, strict=True))
        latest = dict(spoken)
        heard = _as_heard([latest.get(seat, "") for seat in seats if seat != view.seat], view)
        texts = {step.name: latest.get(view.seat, ""), OPPONENT + step.name: heard}
        return notes.noting(texts | {step.name + TRANSCRIPT: _spoken(spoken)})

    for turn in range(1, (step.turns or 1) + 1):
        notes = after(notes, seats[: view.seat - 1], await context.listen(step.name))
        question = Question(context, situation.render(notes, step), step, turn)
        done, notes = await _ask(question, situation, notes)
        turns.append(done)
        others = await context.exchange(step.name, own := done.answer or "")
        notes = after(notes, seats[view.seat - 1 :], [own, *others[view.seat - 1 :]])
    shown = next((each for each in turns if each.status == "unread"), turns[-1])
    attempts = tuple(attempt for each in turns for attempt in each.attempts)
    said = tuple(each.answer or "" for each in turns)
    return attrs.evolve(shown, attempts=attempts, said=said), notes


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
    form: Form, question: Question, answers: _Answers, answer: int, action: Action
) -> str:
    """Return a move's turn in a chat: the model's reply if that states the move, or its label."""
    last, label = question.calls[-1], form.labels[form.actions.index(action)]
    if not last.reading:
        stated = action, answers.prediction(answer)
        text = next(a.text for a in form.answers if (a.action, a.prediction) == stated)
        return (question.text.opening + text).strip()
    if answers.status in ("ok", "partial") and answers.actions[answer] == action:
        return question.text.own_turn(last.reply) or label
    return label
