"""A model as a policy: it goes through its prompt's steps, and then chooses its move."""

from collections.abc import Callable, Mapping

import attrs

from pdflow.errors import CacheError, DivergenceError, PlayError
from pdflow.experiment.design import Design, Game
from pdflow.experiment.players import StrategyPlayer
from pdflow.game.draws import Draws
from pdflow.game.matrix import OPPOSITE, Action
from pdflow.game.policy import Pause
from pdflow.game.state import View
from pdflow.game.walk import Fork
from pdflow.language.answers import Reply
from pdflow.language.parser import CUT_OFF, EMPTY_REPLY, ONLY_THOUGHT
from pdflow.language.placeholders import OPPONENT
from pdflow.language.rendering import Notes, Rendered, Renderer, Situation
from pdflow.language.step_replies import read_text
from pdflow.language.steps import Step
from pdflow.tournament.answering import ModelChoice, Pick, by_draw, choose, take
from pdflow.tournament.calls import FILTERED, Call, Caller, Question, Reread
from pdflow.tournament.records import StepRecord
from pdflow_cache.request import Complete, ModelIdentity


class ModelPolicy:
    waits = True

    def __init__(
        self,
        design: Design,
        game: Game,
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
    their_move: Action | None = None

    async def resume(self, heard: Mapping[str, str], move: Action | None) -> ModelChoice | Pause:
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
        told: dict[str | None, Action] = {"D": "D", "truth": truth, "lie": OPPOSITE[truth]}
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

    def _kept(self, text: Rendered, choice: ModelChoice, answer: int, action: Action) -> Notes:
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
