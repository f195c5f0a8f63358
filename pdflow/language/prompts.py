"""A prompt: the templates that turn a game so far into messages, and the answers that it allows."""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from itertools import product

import attrs

from pdflow.errors import InputError, suggest
from pdflow.game.rules import ACTIONS, Action, History, Payoffs
from pdflow.language.labels import label_conflict
from pdflow.language.outline import is_thinking
from pdflow.language.parser import Reading, read_reply
from pdflow.language.template import Template, parse
from pdflow_cache.request import Message

_WORD = re.compile(r"\w+|\W")
# Latin, Greek and Cyrillic. Other scripts may join their words.
_WANTS_SPACE = re.compile(r"[0-9A-Za-z\u00c0-\u052f:;,.!?]\Z")


def rule_values(
    payoffs: Payoffs, rounds: int, noise: float, end_probability: float, window: int | None
) -> dict[str, object]:
    """The placeholders that hold for a whole experiment."""
    values: dict[str, object] = {"rounds": rounds, "history_window": window or rounds}
    for name, points in attrs.asdict(payoffs).items():
        values[name] = _plain(points)
        values[f"{name}_points"] = f"{_plain(points)} point{'s' * (points != 1)}"
    for name, probability in ("noise", noise), ("end_probability", end_probability):
        values[name] = _plain(probability)
        values[f"{name}_percent"] = _plain(probability, shift=2)
    return values


def _plain(number: float, shift: int = 0) -> str:
    """No exponent, no trailing zero and no binary rounding: 0.07 is 7 percent."""
    sign, digits, exponent = Decimal(repr(number)).as_tuple()
    text = f"{Decimal((sign, digits, int(exponent) + shift)):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


_MESSAGE_NAMES = (
    *("seat", "opponent_seat", "round", "history", "cooperate", "defect"),
    *rule_values(Payoffs(), 1, 0, 0, None),
)
_PLACEHOLDERS = {
    "system": _MESSAGE_NAMES,
    "user": _MESSAGE_NAMES,
    "opening": _MESSAGE_NAMES,
    "history_line": ("round", "action1", "action2", "action", "opponent_action"),
    "answer": ("action", "prediction"),
}


@attrs.frozen
class Answer:
    text: str
    action: Action
    prediction: Action | None


@attrs.frozen
class Rendered:
    messages: tuple[Message, ...]
    opening: str
    tail: str
    """What follows the history."""


@attrs.frozen
class Prompt:
    name: str
    user: str
    system: str = ""
    labels: tuple[str, str] = ("Cooperate", "Defect")
    answer: str = "{action}"
    opening: str = ""
    history_line: str = "Round {round}: Player 1: {action1}, Player 2: {action2}"
    history_separator: str = "; "

    def check(self) -> None:
        """Raises an `InputError` that begins with the key at fault."""
        for key, known in _PLACEHOLDERS.items():
            for name in parse(getattr(self, key)).names:
                if name not in known:
                    raise InputError(
                        f"{key}: {{{name}}} is not a placeholder here. {suggest(name, known)} "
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
        values = dict.fromkeys(_MESSAGE_NAMES, "1")
        labels = {"cooperate": self.labels[0], "defect": self.labels[1]}
        return parse(self.opening).fill(values | labels)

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

    def _line(self, round: int, seat: int, own: Action, other: Action) -> str:
        action, opponent_action = self.labels[own == "D"], self.labels[other == "D"]
        return parse(self.history_line).fill(
            {
                "round": round,
                "action": action,
                "opponent_action": opponent_action,
                f"action{seat}": action,
                f"action{3 - seat}": opponent_action,
            }
        )

    def render(
        self, rules: Mapping[str, object], seat: int, history: History, window: int | None
    ) -> Rendered:
        played = len(history.own)
        shown = range(max(0, played - (window or played)), played)
        lines = (self._line(i + 1, seat, history.own[i], history.other[i]) for i in shown)
        values = {
            **rules,
            "seat": seat,
            "opponent_seat": 3 - seat,
            "round": played + 1,
            "history": self.history_separator.join(lines),
            "cooperate": self.labels[0],
            "defect": self.labels[1],
        }
        user = parse(self.user).fill(values)
        system = [Message("system", parse(self.system).fill(values))] if self.system else []
        return Rendered(
            (*system, Message("user", user)),
            parse(self.opening).fill(values),
            parse(self.user.rpartition("{history}")[2]).fill(values),
        )

    def history_length(self, rounds: int) -> int:
        """An upper bound on the characters that a history of this many rounds takes up."""
        line = max(len(self._line(rounds, 1, action, action)) for action in ACTIONS)
        return self.history_uses * rounds * (line + len(self.history_separator))
