"""A prompt: the templates of a round's steps and of its move, and their checks."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import attrs

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.parser.answers import Form
from pdflow.parser.labels import label_conflict
from pdflow.prompts.placeholders import IN_LINES, IN_MESSAGES, MESSAGE_NAMES, OF_THE_PAST, OPPONENT
from pdflow.prompts.steps import Step, steps
from pdflow.prompts.template import parse
from pdflow.values import key


@attrs.frozen
class Prompt:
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
    steps: tuple[Step, ...] = key(steps, (), added=True)
    """With the move after them, the protocol of a round."""

    @cached_property
    def form(self) -> Form:
        """Of the move's answer."""
        return Form(self.labels, self.aliases, self.answer, self.opening)

    @cached_property
    def label_alone(self) -> Form:
        return Form(self.labels, self.aliases)

    @cached_property
    def answer_counts(self) -> dict[str, int]:
        """How many answers are scored for each step, and under "" for the move."""
        counts = {s.name: 2 if s.kind == "prediction" else len(s.options or ()) for s in self.steps}
        return counts | {"": len(self.form.answers)}

    @property
    def asks_prediction(self) -> bool:
        """In the move's answer, or in a step. One that the model is told does not count."""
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
        """Each with its key, its own placeholders, and how many steps are done when it is read."""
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
        """Each use of one."""
        return [name for _, text, _, _ in self._templates() for name in parse(text).names]

    @property
    def shows_the_past(self) -> bool:
        return not {"history", *OF_THE_PAST}.isdisjoint(self.placeholders)

    def check(self, variables: Collection[str] = ()) -> None:
        """Raises an `InputError` that begins with the key at fault."""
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
        """Of steps that would seem to have no effect. `others` are the prompts that it may meet."""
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
