"""What a rule is told about a reply, and what it claims to have found there."""

import enum
from collections.abc import Iterator

import attrs

from pdflow.game.matrix import Action
from pdflow.language.labels import Spellings

Weight = enum.IntEnum("Weight", "ADVICE STATEMENT STRUCTURE FINAL")
"""A structure overrules all that is lighter. Prose overrules only what came before it."""


@attrs.frozen
class Claim:
    """That `field` is `action`. One that is not `readable` can only contradict another."""

    field: str
    action: Action
    index: int
    rule: str
    weight: Weight
    readable: bool = True


@attrs.frozen
class Question:
    """What a reply answers, as `read_reply` is told it."""

    spellings: Spellings
    fields: tuple[str, ...]
    form: tuple[str, ...]
    round: int | None
    at_limit: bool
    cut: bool


def assign(
    text: str, places: list[int], fields: tuple[str, ...], field: str | None = None
) -> Iterator[tuple[str, Action, int]]:
    """The field, action and index of each label in a list. Its `field` is the one named before."""
    if len(places) == 1 or len(fields) == len({text[index] for index in places}) == 1:
        fields = (field or fields[0],)
    elif len(places) != len(fields) or field == "prediction" or field not in (None, fields[0]):
        return  # "I choose [x, y]" does not say whether the prediction still comes first
    for name, index in zip(fields, places, strict=False):
        yield name, "C" if text[index] == "C" else "D", index
