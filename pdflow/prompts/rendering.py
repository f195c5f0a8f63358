"""From a seat's view of a game to the messages that a model reads."""

from collections.abc import Mapping

import attrs

from pdflow.games.matrix import OUTCOME_FOR
from pdflow.games.rules import Rules
from pdflow.games.view import View
from pdflow.parser.free_text import as_own_turn
from pdflow.prompts.placeholders import (
    IN_LINES,
    IN_MESSAGES,
    SAME_IN_EVERY_ROUND,
    Placeholders,
    Scene,
)
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.steps import Step
from pdflow.prompts.template import Template, parse
from pdflow_cache.request import Message


@attrs.frozen
class Notes:
    """What a seat keeps of a round beside its moves."""

    answers: Mapping[str, str] = attrs.Factory(dict)
    """By placeholder: those of its own steps, and the opponent's messages."""
    turns: tuple[Message, ...] = ()
    """In a conversation."""
    unanswered: str = ""
    """A step that got no words. Servers refuse an empty turn, so it joins the next question."""

    def noting(self, answers: Mapping[str, str]) -> "Notes":
        return attrs.evolve(self, answers={**self.answers, **answers})

    def after(self, question: "Rendered", reply: str) -> "Notes":
        asked = question.messages[-1]
        if not reply:
            return attrs.evolve(self, unanswered=f"{asked.content}\n\n")
        return Notes(self.answers, (*self.turns, asked, Message("assistant", reply)))


@attrs.frozen
class Rendered:
    messages: tuple[Message, ...]
    opening: str
    tail: str
    """What follows the history."""

    def own_turn(self, reply: str) -> str:
        """The reply to this, as a later turn shows it."""
        asked = self.messages[0].content, self.messages[-1].content, self.opening
        return as_own_turn(self.opening + reply, " ".join(asked))

    def followed_by(self, reply: str, request: str) -> "Rendered":
        """Servers refuse an empty turn, so after an empty reply the request joins the question."""
        *earlier, last = self.messages
        turns = [Message("user", f"{last.content}\n\n{request}")]
        if own := self.own_turn(reply):
            turns = [last, Message("assistant", own), Message("user", request)]
        return Rendered((*earlier, *turns), "", "")


def _fill(
    template: Template, texts: Mapping[str, str], placeholders: Placeholders, scene: Scene
) -> str:
    """In one pass, so that nothing which is put in is read as a template."""
    if not template.names:
        return template.literals[0]
    return template.fill(
        {n: texts[n] if n in texts else placeholders[n](scene) for n in template.names}
    )


@attrs.frozen
class Situation:
    """All that the templates of one decision may say, but for its own steps."""

    prompt: Prompt
    scene: Scene
    texts: Mapping[str, str]
    """The history and the variables."""
    earlier: tuple[Message, ...]
    """The turns of earlier rounds."""
    templates: dict[str, Template]
    """By text, with all filled in that this seat reads in every round of its game."""

    def fill(self, text: str, notes: Notes) -> str:
        if (template := self.templates.get(text)) is None:
            whole = parse(text)
            same = {n: IN_MESSAGES[n](self.scene) for n in SAME_IN_EVERY_ROUND & set(whole.names)}
            template = self.templates[text] = whole.partly_filled(same)
        texts = {**self.texts, **notes.answers} if notes.answers else self.texts
        return _fill(template, texts, IN_MESSAGES, self.scene)

    def render(self, notes: Notes, step: Step | None = None) -> Rendered:
        """A step's messages, or the move's."""
        prompt, user = self.prompt, (step or self.prompt).user
        system = step.system if step and step.system is not None else prompt.system
        return Rendered(
            (
                *([Message("system", self.fill(system, notes))] if system else []),
                *self.earlier,
                *notes.turns,
                Message("user", notes.unanswered + self.fill(user, notes)),
            ),
            "" if step else self.fill(prompt.opening, notes),
            "" if prompt.conversation else self.fill(user.rpartition("{history}")[2], notes),
        )


class Renderer:
    """Serves one seat of one game, and writes each line of its history once."""

    def __init__(self, prompt: Prompt, rules: Rules, variables: Mapping[str, str]) -> None:
        self._prompt, self._rules, self._variables = prompt, rules, variables
        self._counts = [0] * 4
        self._last: int | None = None
        self._lines: list[str] = []
        self._templates: dict[str, Template] = {}

    def _scene(self, seat: int, round: int, last: int | None, reversed: bool = False) -> Scene:
        counts = tuple(self._counts)
        return Scene(self._rules, self._prompt.labels, seat, round, counts, last, reversed)

    def _follow(self, view: View) -> None:
        for round, actions in enumerate(view.past(len(self._lines)), len(self._lines) + 1):
            outcome = self._last = OUTCOME_FOR[view.seat][actions]
            self._counts[outcome] += 1
            notes, scene = view.notes(round), self._scene(view.seat, round, outcome)
            texts = {**self._variables, **notes.answers} if notes else self._variables
            self._lines.append(_fill(parse(self._prompt.history_line), texts, IN_LINES, scene))

    def situation(self, view: View, reversed: bool = False) -> Situation:
        self._follow(view)
        prompt, played = self._prompt, view.round - 1
        hidden = max(0, played - (self._rules.history_window or played))
        scene = self._scene(view.seat, played + 1, self._last, reversed)
        history = prompt.history_separator.join(self._lines[hidden:])
        if not played:
            history = _fill(parse(prompt.history_empty), self._variables, IN_MESSAGES, scene)
        rounds = range(hidden + 1, played + 1) if prompt.conversation else ()
        earlier = tuple(turn for round in rounds for turn in view.notes(round).turns)
        texts = {**self._variables, "history": history}
        return Situation(prompt, scene, texts, earlier, self._templates)
