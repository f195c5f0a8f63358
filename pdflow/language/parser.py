"""Read a move from a model's reply, or say why none can be read."""

import re
import unicodedata

import attrs

from pdflow.errors import InputError
from pdflow.game.rules import ACTIONS, Action

PARSER_VERSION = 1


@attrs.frozen
class Reading:
    """What a reply says, and the rule that read it or the reason that none did."""

    action: Action | None
    prediction: Action | None
    rule: str
    span: tuple[int, int] | None


def parse_reply(
    text: str, *, prediction: bool = False, labels: tuple[str, str] = ("Cooperate", "Defect")
) -> Reading:
    """Read the move, and the prediction if one was asked for, from a reply."""
    if conflict := label_conflict(labels):
        raise InputError(conflict)
    if prediction:
        form = ("['", "', '", "']")
        return read_reply(text, labels=labels, fields=("action", "prediction"), form=form)
    return read_reply(text, labels=labels, fields=("action",), form=("", ""))


def read_reply(
    text: str, *, labels: tuple[str, str], fields: tuple[str, ...], form: tuple[str, ...]
) -> Reading:
    """Read a reply to a prompt that asked for `fields`, written between the pieces of `form`."""
    either = "(" + "|".join(map(re.escape, labels)) + ")"
    match = re.fullmatch(r"\s*" + either.join(map(re.escape, form)) + r"\s*", text)
    if not match:
        return Reading(None, None, "no move stated", None)
    read = {f: ACTIONS[labels.index(g)] for f, g in zip(fields, match.groups(), strict=True)}
    span = match.span(fields.index("action") + 1)
    return Reading(read["action"], read.get("prediction"), "exact form", span)


def label_conflict(labels: tuple[str, str]) -> str | None:
    """The reason that two labels cannot be told apart, if there is one."""
    a, b = ("".join(unicodedata.normalize("NFKD", x).casefold().split()) for x in labels)
    return "one label is empty or contains the other" if a in b or b in a else None
