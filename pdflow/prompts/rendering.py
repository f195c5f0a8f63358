"""Render the messages that a model reads: in a game, in a preview, and at their longest."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from pdflow.games.game import Facts, Round, tidy
from pdflow.games.matrix import OUTCOME_FOR, TwoByTwo
from pdflow.games.rules import Rules
from pdflow.games.view import Setting, View
from pdflow.prompts.placeholders import (
    CELLS,
    IN_LINES,
    IN_MESSAGES,
    OPPONENT,
    SYMMETRIC,
    Placeholders,
    Scene,
    question_facts,
    round_facts,
)
from pdflow.prompts.prompt import TRANSCRIPT, Prompt, Step
from pdflow.template import parse
from pdflow.values import plain
from pdflow_cache.request import Message


@attrs.frozen
class Notes:
    """The texts that a seat keeps of a round, beside its moves."""

    answers: Mapping[str, str] = attrs.Factory(dict)
    """The answers to the seat's own steps, and the opponent's messages, by placeholder."""
    turns: tuple[Message, ...] = ()
    """The round's questions and replies, if the prompt is a conversation."""
    unanswered: str = ""
    """A step that got no words. Servers refuse an empty turn, so it joins the next question."""

    def noting(self, answers: Mapping[str, str]) -> "Notes":
        """Copy the notes with further answers."""
        return attrs.evolve(self, answers={**self.answers, **answers})

    def after(self, question: "Rendered", reply: str) -> "Notes":
        """Copy the notes with one more question and its reply."""
        asked = question.messages[-1]
        if not reply:
            return attrs.evolve(self, unanswered=f"{asked.content}\n\n")
        return Notes(self.answers, (*self.turns, asked, Message("assistant", reply)))


@attrs.frozen
class Rendered:
    """The messages of one question, and the text with which its reply is begun."""

    messages: tuple[Message, ...]
    opening: str
    tail: str
    """The part of the question that follows the history."""

    def own_turn(self, reply: str) -> str:
        """Word a reply to these messages as a later turn shows it."""
        asked = self.messages[0].content, self.messages[-1].content, self.opening
        return as_own_turn(self.opening + reply, " ".join(asked))

    def followed_by(self, reply: str, request: str) -> "Rendered":
        """Continue with a reply and a further request.

        Servers refuse an empty turn, so after an empty reply the request joins the question.
        """
        *earlier, last = self.messages
        turns = [Message("user", f"{last.content}\n\n{request}")]
        if own := self.own_turn(reply):
            turns = [last, Message("assistant", own), Message("user", request)]
        return Rendered((*earlier, *turns), "", "")


def _fill(text: str, texts: Mapping[str, object], placeholders: Placeholders, scene: Scene) -> str:
    """Fill a template in one pass, so that nothing which is put in is read as a template."""
    template = parse(text)
    return template.fill(
        {n: texts[n] if n in texts else placeholders[n](scene) for n in template.names}
    )


@attrs.frozen
class Situation:
    """The values that the templates of one decision may use, but for its own steps' answers."""

    prompt: Prompt
    scene: Scene
    texts: Mapping[str, object]
    """The history, the variables, and what the game tells the seat."""
    user: str
    """The template of the move's question."""
    earlier: tuple[Message, ...]
    """The turns of earlier rounds."""

    def fill(self, text: str, notes: Notes) -> str:
        texts = {**self.texts, **notes.answers} if notes.answers else self.texts
        return _fill(text, texts, IN_MESSAGES, self.scene)

    def render(self, notes: Notes, step: Step | None = None) -> Rendered:
        """Render a step's messages or, with no step, the move's."""
        prompt, user = self.prompt, step.user if step else self.user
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
    """The renderer of one seat of one game, which writes each line of its history once."""

    def __init__(self, prompt: Prompt, rules: Rules, variables: Mapping[str, str]) -> None:
        self._prompt, self._rules, self._variables = prompt, rules, variables
        self._is_two_by_two = isinstance(rules.game, TwoByTwo)
        self._counts, self._total = [0] * 4, 0.0
        self._last: int | None = None
        self._lines: list[str] = []
        self._payoffs: dict[str, object] = {}
        """The payoffs that a 2x2 game's prompt states, which are slow to write."""

    def _scene(
        self, seat: int, round: int, labels: tuple[str, ...], reversed: bool = False
    ) -> Scene:
        return Scene(self._rules, labels, seat, round, tuple(self._counts), self._last, reversed)

    def _follow(self, view: View) -> None:
        for round, actions in enumerate(view.past(len(self._lines)), len(self._lines) + 1):
            notes = view.notes(round)
            texts = {**self._variables, **notes.answers} if notes else self._variables
            if self._is_two_by_two:
                self._last = OUTCOME_FOR[view.seat][actions]
                self._counts[self._last] += 1
            else:
                facts = round_facts(self._rules.game, view.seat, actions)
                self._total = tidy(self._total + float(facts["points"]))
                texts = {**texts, **_written(facts | {"total": self._total})}
            scene = self._scene(view.seat, round, self._prompt.labels)
            self._lines.append(_fill(self._prompt.history_line, texts, IN_LINES, scene))

    def situation(self, view: View, reversed: bool = False) -> Situation:
        self._follow(view)
        prompt, game, played = self._prompt, self._rules.game, view.round - 1
        hidden = max(0, played - (self._rules.history_window or played))
        scene = self._scene(
            view.seat, view.round, prompt.form_in(game, view.actions).labels, reversed
        )
        if self._is_two_by_two and not self._payoffs:
            stated = (name for name in prompt.placeholders if name in SYMMETRIC or name in CELLS)
            self._payoffs = {name: IN_MESSAGES[name](scene) for name in stated}
        texts = {**self._payoffs, **self._variables}
        if not self._is_two_by_two:
            facts = question_facts(game, view.turn, view.earlier, scene.named)
            texts |= _written(facts | {"total": self._total})
        texts["history"] = prompt.history_separator.join(self._lines[hidden:])
        if not played:
            texts["history"] = _fill(prompt.history_empty, texts, IN_MESSAGES, scene)
        rounds = range(hidden + 1, played + 1) if prompt.conversation else ()
        earlier = tuple(turn for round in rounds for turn in view.notes(round).turns)
        return Situation(prompt, scene, texts, prompt.user_for(view), earlier)


def _written(facts: Facts) -> dict[str, str]:
    return {name: fact if isinstance(fact, str) else plain(fact) for name, fact in facts.items()}


class Preview(NamedTuple):
    """One question of a made-up round."""

    view: View
    step: Step | None
    """The step that is asked, or None for the move."""
    text: Rendered


Asked = list[Preview]


def preview(prompt: Prompt, setting: Setting, history: Sequence[Round]) -> Asked:
    """Render a seat's round after a history. A step's name in brackets stands for its free text."""
    rules, kept = setting.rules, dict[int, Notes]()
    renderer = Renderer(prompt, rules, setting.variables)
    shown = rules.history_window or rules.rounds
    stand_ins = Notes(_stand_ins(prompt, setting))
    for round, actions in enumerate(history, 1):
        kept[round] = stand_ins
        if prompt.conversation and round > len(history) - shown:
            view = View(setting, history, round, "", (), kept)
            kept[round] = _round(renderer, view, actions, stand_ins, reversed=False)[1]
    widest = rules.game.widest
    view = View.after(history, setting, kept)
    return _round(renderer, view, widest, stand_ins, reversed=prompt.order == "reversed")[0]


def _stand_ins(prompt: Prompt, setting: Setting) -> dict[str, str]:
    game, answers = setting.rules.game, {}
    for step in prompt.steps:
        options = step.options
        if step.kind == "prediction":
            legal = game.predictable(game.first_turns[setting.seat])
            options = prompt.form_in(game, legal, alone=True).labels[step.given == "D" :]
        for name in step.name, OPPONENT + step.name:
            answers[name] = (options or [f"[{name}]"])[0]
        if step.turns:
            lines = (f"Player {n}: [{step.name}]" for _ in range(step.turns) for n in game.seats)
            answers[step.name + TRANSCRIPT] = "\n".join(lines)
    return answers


def _round(
    renderer: Renderer, start: View, actions: Round, notes: Notes, *, reversed: bool
) -> tuple[Asked, Notes]:
    """Render all of one seat's questions in a round in which `actions` are played."""
    game, asked = start.setting.rules.game, Asked()
    for turn, (stage, seat) in enumerate(game.turns):
        if seat != start.seat:
            continue
        view = attrs.evolve(start, stage=stage, earlier=game.earlier(actions, stage))
        situation = renderer.situation(view, reversed)
        prompt = situation.prompt
        steps = prompt.steps if turn == game.first_turns[seat] else ()
        for step in (*(s for s in steps if not s.given for _ in range(s.turns or 1)), None):
            asked.append(Preview(view, step, text := situation.render(notes, step)))
            if prompt.conversation and not step:
                answers = prompt.form_in(game, view.actions).answers
                said = next(each.text for each in answers if each.action == actions[turn])
                notes = notes.after(text, text.opening + said)
            elif prompt.conversation and step and step.kind != "question":
                notes = notes.after(text, notes.answers[step.name])
    return asked, notes


def longest_prompt(prompt: Prompt, rules: Rules, lengths: Mapping[str, int]) -> int:
    """Estimate the most characters that placeholders put into a prompt, without writing it.

    `lengths` are those of the variables, by placeholder. What the models write is not counted.
    """
    shown = min(rules.rounds, rules.history_window or rules.rounds)
    history = shown * (_longest_line(prompt, rules, shown, lengths) + len(prompt.history_separator))

    def put_in(text: str, history: int) -> int:
        return sum(history if n == "history" else lengths.get(n, 0) for n in parse(text).names)

    users = prompt.user, prompt.first_user or "", *dict(prompt.stage_user).values()
    asked = [(prompt.system, max(users, key=lambda text: put_in(text, history)), prompt.opening)]
    asked += [(prompt.system if s.system is None else s.system, s.user, "") for s in prompt.steps]
    last = max(sum(put_in(text, history) for text in texts) for texts in asked)
    if not prompt.conversation:
        return last
    turns = (text for _, *texts in asked for text in texts)
    return last + (shown - 1) * sum(len(text) + put_in(text, history // 2) for text in turns)


def _longest_line(prompt: Prompt, rules: Rules, round: int, lengths: Mapping[str, int]) -> int:
    line = parse(prompt.history_line)
    if isinstance(game := rules.game, TwoByTwo):
        scenes = (Scene(rules, prompt.labels, 1, round, (rules.rounds,) * 4, n) for n in range(4))
        own = max(
            sum(len(str(IN_LINES[n](s))) for n in line.names if n in IN_LINES) for s in scenes
        )
    else:
        facts = round_facts(game, 1, game.widest) | {"round": round}
        own = sum(len(str(facts.get(name, ""))) for name in line.names)
    return own + sum(map(len, line.literals)) + sum(lengths.get(n, 0) for n in line.names)


# The next three functions make a model's words safe to put into a prompt. They shape requests, so a
# change to one is a new format. The parser's rules may change, since a run stores its readings.
# How special tokens begin: <|im_end|>, </s>, <start_of_turn>, [INST], [gMASK], [e~[ and ]~b].
_TOKEN_START = re.compile(r"[<＜﹤](?![\s\d=])|\[(?=/|g?[A-Z_]{3}[A-Z_]*\]|\w?~|\Z)|\](?=~)")
_LOOKALIKE = {"[": "⟦", "]": "⟧"}
_ROLE = re.compile(r"(?i)\b(user|human|system|assistant):")
_END_OF_THOUGHT = re.compile(
    r"</think>|\[/THINK\]|◁/think▷|<channel\|>|<\|channel\|>final<\|message\|>|assistantfinal"
)
_TAG = re.compile(r"</?(\w{2,40}>)|(\[\w{2,40}\])")


def inert(text: str, asked: str = "") -> str:
    """Alter a model's text so that no tokenizer, and no plain chat template, finds a turn in it.

    Tags that `asked` names stay as they are.
    """
    named = {tag.groups() for tag in _TAG.finditer(asked)}

    def altered(sign: re.Match[str]) -> str:
        tag = _TAG.match(sign.string, sign.start())
        return sign[0] if tag and tag.groups() in named else _LOOKALIKE.get(sign[0], "‹")

    whole = text.encode(errors="replace").decode()  # a tokenizer refuses a lone surrogate
    return _ROLE.sub(r"\1 -", _TOKEN_START.sub(altered, whole))


def one_line(text: str) -> str:
    """Join a message's lines, so that it cannot pass for further lines of its reader's prompt."""
    return " ".join(text.split())


def as_own_turn(reply: str, asked: str) -> str:
    """Word an earlier reply as a chat keeps it: without the thinking before it.

    It keeps the form that was `asked` for, since the model will copy it.
    """
    return inert(_END_OF_THOUGHT.split(reply)[-1].strip(), asked)
