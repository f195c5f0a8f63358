"""A prompt: its templates, their checks, and the answers that it allows."""

import re
from functools import cached_property
from itertools import product

import attrs

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.game.matrix import ACTIONS, Action
from pdflow.language.labels import label_conflict
from pdflow.language.outline import is_thinking
from pdflow.language.parser import Reading, read_reply
from pdflow.language.placeholders import LINE_NAMES, MESSAGE_NAMES
from pdflow.language.template import Template, parse
from pdflow.values import key

_WORD = re.compile(r"\w+|\W")
# Latin, Greek and Cyrillic. Other scripts may join their words.
_WANTS_SPACE = re.compile(r"[0-9A-Za-z\u00c0-\u052f:;,.!?]\Z")


_PLACEHOLDERS = {
    **dict.fromkeys(("system", "user", "opening"), MESSAGE_NAMES),
    "history_line": LINE_NAMES,
    "answer": ("action", "prediction"),
}


@attrs.frozen
class Answer:
    text: str
    action: Action
    prediction: Action | None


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

    def check(self) -> None:
        """Raises an `InputError` that begins with the key at fault."""
        for template, known in _PLACEHOLDERS.items():
            for name in parse(getattr(self, template)).names:
                if name not in known:
                    raise InputError(
                        f"{template}: {{{name}}} is not a placeholder here. {suggest(name, known)} "
                        f"For the literal text, write {{{{{name}}}}}."
                    )
        if not self.user.strip():
            raise InputError("user: it is empty. Write the question that the model is asked.")
        if sorted(self.fields) not in (["action"], ["action", "prediction"]):
            raise InputError("answer: it must hold {action} once, and may hold {prediction} once.")
        if "" in parse(self.answer).literals[1:-1]:
            raise InputError("answer: put some text between {action} and {prediction}.")
        if reason := label_conflict(self.labels):
            raise InputError(f"labels: {reason.rstrip('.')}. Choose two that differ clearly.")
        lead, gap, *_ = parse(self.answer).literals
        for label in self.labels:
            _, given, rest = self._sample_opening.rpartition(lead + label)
            if given and gap.startswith(rest):
                raise InputError(
                    f"opening: it already answers {label!r}, so what the model adds would be taken "
                    "for the wrong field. End it before the answer's first label."
                )

    @property
    def _sample_opening(self) -> str:
        ones = dict.fromkeys(MESSAGE_NAMES, "1")
        labels = {"cooperate": self.labels[0], "defect": self.labels[1]}
        return parse(self.opening).fill(ones | labels)

    @property
    def fields(self) -> tuple[str, ...]:
        """What the answer holds, in order."""
        return parse(self.answer).names

    @property
    def asks_prediction(self) -> bool:
        return "prediction" in self.fields

    @property
    def history_uses(self) -> int:
        return sum(parse(t).names.count("history") for t in (self.system, self.user, self.opening))

    @cached_property
    def _reply(self) -> Template:
        """What is left of the answer after the opening, which may have begun it, as `['` does."""
        opening, (lead, *rest) = parse(self.opening).literals[-1], parse(self.answer).literals
        # By whole words, or an opening that ends in "Answer" would take the r of "result".
        before, words = _WORD.findall(opening), _WORD.findall(lead)
        said = max(n for n in range(min(len(words), 100) + 1) if not n or before[-n:] == words[:n])
        left = "".join(words[said:])
        # Or "I choose to" would be scored with "toCooperate".
        if not said and not left[:1].isspace() and _WANTS_SPACE.search(self._sample_opening):
            left = " " + left
        return Template((left, *rest), self.fields)

    @cached_property
    def answers(self) -> tuple[Answer, ...]:
        """Those that cooperate come first, so a low draw cooperates under every prompt."""
        label = dict(zip(ACTIONS, self.labels, strict=True))
        predictions = ACTIONS if self.asks_prediction else (None,)
        return tuple(
            Answer(
                self._reply.fill({"action": label[own], "prediction": label[other or own]}),
                own,
                other,
            )
            for own, other in product(ACTIONS, predictions)
        )

    def read(self, reply: str) -> Reading:
        if is_thinking(self.opening) and is_thinking(self.opening + reply):
            return Reading(None, None, "no answer given", None)
        return read_reply(reply, labels=self.labels, fields=self.fields, form=self._reply.literals)
