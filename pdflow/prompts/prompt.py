"""A prompt: the templates of a round's steps and of its move, and their checks."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.parser.outline import label_conflict
from pdflow.parser.parser import Form
from pdflow.parser.step_replies import bare
from pdflow.prompts.placeholders import (
    IN_LINES,
    IN_MESSAGES,
    MESSAGE_NAMES,
    OF_THE_PAST,
    OPPONENT,
    check_free,
)
from pdflow.template import parse
from pdflow.values import key

MAX_STEPS = 12
_ONLY_FOR = {"options": "message", "given": "prediction", "expect": "question"}


def _given(value: Any) -> str:
    word = values.one_of("c", "d", "truth", "lie")(value)
    return word.upper() if len(word) == 1 else word


def _expected(value: Any) -> str:
    return values.prose(str(value) if type(value) in (int, float) else value)


@attrs.frozen(kw_only=True)
class Step:
    """Something that a model is asked, or told, in each round before its move."""

    name: str = key(lambda value: check_free(values.identifier(value)))
    kind: str = key(values.one_of("thought", "message", "prediction", "question"))
    user: str = key(values.prose, "")
    system: str | None = key(values.prose, None, added=True)
    """A system prompt that replaces the prompt's own for this step."""
    max_new_tokens: int | None = key(values.whole(1, 32_768), None, added=True)
    """A token limit that replaces the player's own for this step."""
    options: tuple[str, ...] | None = key(values.several(values.label, 2, 20), None, added=True)
    given: str | None = key(_given, None, added=True)
    expect: str | None = key(_expected, None, added=True)

    def __attrs_post_init__(self) -> None:
        for name, kind in _ONLY_FOR.items():
            if getattr(self, name) is not None and self.kind != kind:
                raise InputError(
                    f"{name}: only a {kind} has it, and {self.name} is a {self.kind}. Remove it."
                )
        if not self.given and not self.user.strip():
            raise InputError(f"user: write the question that {self.name} asks the model.")
        options = [bare(option) for option in self.options or ()]
        if any(
            a.startswith(b) for i, a in enumerate(options) for b in options[:i] + options[i + 1 :]
        ):
            raise InputError(
                "options: one is the start of another, so its score would hold the other's too. "
                "Let them begin differently, or end differently."
            )

    @property
    def is_free_text(self) -> bool:
        return self.kind != "prediction" and not self.options

    @property
    def needs_the_move(self) -> bool:
        return self.given in ("truth", "lie")


def _steps(given: Any) -> tuple[Step, ...]:
    """Read a prompt's `[[steps]]`."""
    found: list[Step] = []
    for number, table in enumerate(values.several(values.mapping, 0, MAX_STEPS)(given), 1):
        with values.under(f"step {number}"):
            keys = values.table(table, values.keys(Step))
            if missing := next((name for name in ("name", "kind") if name not in keys), None):
                raise InputError(f"{missing}: it is missing. Each step needs a name and a kind.")
            if any(step.name == keys["name"] for step in found):
                raise InputError(f"name: two steps are named {keys['name']!r}. Rename one.")
            found.append(Step(**keys))
    return tuple(found)


@attrs.frozen
class Prompt:
    """The templates and labels with which a model is asked for its move."""

    name: str
    user: str = key(values.prose)
    system: str = key(values.prose, "")
    labels: tuple[str, str] = key(values.several(values.label, 2, 2), ("Cooperate", "Defect"))
    answer: str = key(values.prose, "{action}")
    opening: str = key(values.prose, "")
    history_line: str = key(values.prose, "Round {round}: Player 1: {action1}, Player 2: {action2}")
    history_separator: str = key(values.prose, "; ")
    history_empty: str = key(values.prose, "", added=True)
    order: str = key(values.one_of("fixed", "reversed", "shuffled"), "fixed", added=True)
    aliases: tuple[tuple[str, ...], tuple[str, ...]] = key(
        values.several(values.several(values.label, 0, 20), 2, 2), ((), ()), added=True
    )
    conversation: bool = key(values.flag, False, added=True)
    steps: tuple[Step, ...] = key(_steps, (), added=True)
    """The steps of each round, which come before the move."""

    @cached_property
    def form(self) -> Form:
        """The form of the move's answer."""
        return Form(self.labels, self.aliases, self.answer, self.opening)

    @cached_property
    def label_alone(self) -> Form:
        """The form of an answer that is one label and nothing else."""
        return Form(self.labels, self.aliases)

    @cached_property
    def answer_counts(self) -> dict[str, int]:
        """The number of answers scored for each step, and under "" for the move."""
        counts = {s.name: 2 if s.kind == "prediction" else len(s.options or ()) for s in self.steps}
        return counts | {"": len(self.form.answers)}

    @property
    def asks_prediction(self) -> bool:
        """Whether the answer or a step asks for a prediction. A given one does not count."""
        return self.form.predicts or bool(self._predictions(told=False))

    def _predictions(self, *, told: bool) -> list[Step]:
        return [s for s in self.steps if s.kind == "prediction" and bool(s.given) == told]

    @property
    def quotes_models(self) -> bool:
        """Whether a template may be filled with what some model wrote."""
        return any(step.kind in ("thought", "message") for step in self.steps)

    @property
    def message_names(self) -> list[str]:
        return [step.name for step in self.steps if step.kind == "message"]

    def _templates(self) -> Iterator[tuple[str, str, Sequence[str], int]]:
        """List the templates: key, text, own placeholders, and the steps done when it is read."""
        done = len(self.steps)
        asked = [(n, step) for n, step in enumerate(self.steps) if not step.given]
        first_use = next((n for n, step in asked if step.system is None), done)
        yield "system", self.system, MESSAGE_NAMES, first_use
        yield "user", self.user, MESSAGE_NAMES, done
        yield "opening", self.opening, MESSAGE_NAMES, done
        yield "history_line", self.history_line, list(IN_LINES), done
        yield "history_empty", self.history_empty, list(IN_MESSAGES), 0
        for n, step in asked:
            for name in "system", "user", "expect":
                yield f"step {step.name}: {name}", getattr(step, name) or "", MESSAGE_NAMES, n

    @cached_property
    def placeholders(self) -> list[str]:
        """The name at each use of a placeholder, in all the templates."""
        return [name for _, text, _, _ in self._templates() for name in parse(text).names]

    @property
    def shows_the_past(self) -> bool:
        return not {"history", *OF_THE_PAST}.isdisjoint(self.placeholders)

    def check(self, variables: Collection[str] = ()) -> None:
        """Check the templates and the answer. An `InputError` begins with the key at fault."""
        if both := next((step.name for step in self.steps if step.name in variables), None):
            raise InputError(f"steps: {both!r} is a variable too. Rename one of them.")
        for place, text, own, done in self._templates():
            known = [*own, *variables, *(OPPONENT + name for name in variables)]
            known += [s.name for s in self.steps[:done] if s.kind != "question"]
            known += [OPPONENT + s.name for s in self.steps[:done] if s.kind == "message"]
            if unknown := next((name for name in parse(text).names if name not in known), None):
                raise InputError(f"{place}: {self._why_unknown(unknown, known)}")
        if not self.user.strip():
            raise InputError("user: it is empty. Write the question that the model is asked.")
        if self.order != "fixed" and {"first", "second"}.isdisjoint(self.placeholders):
            raise InputError("order: it moves {first} and {second}, and no template holds those.")
        asked = len(self._predictions(told=False)) + self.form.predicts
        if asked > 1 or len(self._predictions(told=True)) > 1:
            raise InputError(
                "steps: a decision has one prediction. Ask for it once, in a step or in `answer`, "
                "and give at most one."
            )
        for step in self._predictions(told=True):
            if step.name not in self.placeholders:
                raise InputError(
                    f"given: no template holds {{{step.name}}}, so the model would be told "
                    "nothing. Write it into `user`."
                )
        self._check_answer()

    def warnings(self, others: Collection["Prompt"]) -> Iterator[str]:
        """Warn of steps that would have no effect. `others` are the prompts that it may meet."""
        for step in self.steps:
            name = OPPONENT + step.name if step.kind == "message" else step.name
            if step.kind == "message" and not any(name in each.placeholders for each in others):
                yield f"The prompt {self.name!r} has no {{{name}}}, so no model reads that message."
            if step.kind == "thought" and not (self.conversation or name in self.placeholders):
                yield f"The prompt {self.name!r} has no {{{name}}}, so no move sees that thought."

    def _why_unknown(self, name: str, known: list[str]) -> str:
        step = next((s for s in self.steps if s.name == name.removeprefix(OPPONENT)), None)
        if step is None:
            return (
                f"{{{name}}} is not a placeholder here. {suggest(name, known)} Or define it under "
                f"[variables]. For the literal text, write {{{{{name}}}}}."
            )
        if step.kind == "question":
            return f"{{{name}}} is a question, which no template sees. Make it a thought."
        if step.name != name and step.kind != "message":
            return f"{{{name}}} is the opponent's private {step.kind}. Only a message reaches it."
        return (
            f"{{{name}}} is used before the step {step.name} is done. Use it in a later template."
        )

    def _check_answer(self) -> None:
        known = "action", "prediction"
        if unknown := next((name for name in self.form.fields if name not in known), None):
            raise InputError(
                f"answer: {{{unknown}}} is not a placeholder here. {suggest(unknown, known)} "
                f"For the literal text, write {{{{{unknown}}}}}."
            )
        if sorted(self.form.fields) not in (["action"], ["action", "prediction"]):
            raise InputError("answer: it must hold {action} once, and may hold {prediction} once.")
        if "" in parse(self.answer).literals[1:-1]:
            raise InputError("answer: put some text between {action} and {prediction}.")
        for name, aliases in ("labels", ((), ())), ("aliases", self.aliases):
            if reason := label_conflict(self.labels, aliases):
                raise InputError(f"{name}: {reason.rstrip('.')}. Choose words that differ clearly.")
        lead, gap, *_ = parse(self.answer).literals
        for label in self.labels:
            _, given, rest = self.form.sample_opening.rpartition(lead + label)
            if given and gap.startswith(rest):
                raise InputError(
                    f"opening: it already answers {label!r}, so what the model adds would be taken "
                    "for the wrong field. End it before the answer's first label."
                )


def stored_prompt(given: object) -> Prompt:
    """Read a prompt as a run's manifest holds it."""
    return values.build(Prompt, given, name=values.name)
