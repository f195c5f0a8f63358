"""The answers that a question allows, and reading a reply to it."""

import re
from functools import cached_property
from itertools import product

import attrs

from pdflow.games.matrix import ACTIONS, Code
from pdflow.parser.parser import Reading, read_reply
from pdflow.prompts.template import Template, parse

_WORD = re.compile(r"\w+|\W")
# Latin, Greek and Cyrillic. Other scripts may join their words.
_WANTS_SPACE = re.compile(r"[0-9A-Za-z\u00c0-\u052f:;,.!?]\Z")


@attrs.frozen
class Reply:
    text: str
    before: str = ""
    """The end of what the model read, which may have opened a thought."""
    round: int | None = None
    at_limit: bool = False
    """Whether the token limit ended it."""
    cut: bool = False
    """A served reply that was cut off at the token limit, and so may be thinking with no tag."""


@attrs.frozen
class Answer:
    text: str
    action: Code
    prediction: Code | None


@attrs.frozen
class Form:
    """How an answer of labels is written."""

    labels: tuple[str, str]
    aliases: tuple[tuple[str, ...], tuple[str, ...]]
    answer: str = "{action}"
    opening: str = ""

    @property
    def fields(self) -> tuple[str, ...]:
        """What the answer holds, in order."""
        return parse(self.answer).names

    @property
    def predicts(self) -> bool:
        return "prediction" in self.fields

    @property
    def sample_opening(self) -> str:
        labels = dict(zip(("cooperate", "defect", "first", "second"), 2 * self.labels, strict=True))
        opening = parse(self.opening)
        return opening.fill(dict.fromkeys(opening.names, "1") | labels)

    @cached_property
    def _reply(self) -> Template:
        """What is left of the answer after the opening, which may have begun it, as `['` does."""
        opening, (lead, *rest) = parse(self.opening).literals[-1], parse(self.answer).literals
        # By whole words, or an opening that ends in "Answer" would take the r of "result".
        before, words = _WORD.findall(opening), _WORD.findall(lead)
        said = max(n for n in range(min(len(words), 100) + 1) if not n or before[-n:] == words[:n])
        left = "".join(words[said:])
        # Or "I choose to" would be scored with "toCooperate".
        if not said and not left[:1].isspace() and _WANTS_SPACE.search(self.sample_opening):
            left = " " + left
        return Template((left, *rest), self.fields)

    @cached_property
    def answers(self) -> tuple[Answer, ...]:
        """Those that cooperate come first, so a low draw cooperates under every prompt."""
        label = dict(zip(ACTIONS, self.labels, strict=True))
        predictions = ACTIONS if self.predicts else (None,)
        return tuple(
            Answer(
                self._reply.fill({"action": label[own], "prediction": label[other or own]}),
                own,
                other,
            )
            for own, other in product(ACTIONS, predictions)
        )

    def read(self, reply: Reply) -> Reading:
        return read_reply(
            reply.text,
            labels=self.labels,
            fields=self.fields,
            form=self._reply.literals,
            aliases=self.aliases,
            before=reply.before,
            round=reply.round,
            at_limit=reply.at_limit,
            cut=reply.cut,
        )
