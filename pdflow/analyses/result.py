"""A frozen result of an analysis, and the row of the report's JSON that is derived from it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs

from pdflow.stats.statistics import Estimate

Row = dict[str, Any]
"""One object of the report's JSON."""
Figures = dict[str, Estimate | float | list[float] | None]
"""The figures of several measures, by their keys."""


def optional() -> Any:
    """Declare a field that a row lacks while it is None."""
    return attrs.field(default=None, metadata={"optional": True})


def hidden(default: Any) -> Any:
    """Declare a field for other analyses to read, which its row never has."""
    return attrs.field(default=default, metadata={"hidden": True})


def suffixed(key: str, suffix: str) -> str:
    """Return the key of a figure's interval or bounds. That of KEY.LABEL is KEY_SUFFIX.LABEL."""
    whole, dot, part = key.partition(".")
    return f"{whole}_{suffix}{dot}{part}"


def nested(row: Row) -> Row:
    """Gather a row's keys KEY.LABEL into one object under KEY, as the report's JSON has them."""
    if "." not in "".join(row):
        return row
    gathered: Row = {}
    for key, value in row.items():
        whole, dot, part = key.partition(".")
        if dot:
            gathered.setdefault(whole, {})[part] = value
        else:
            gathered[key] = value
    return gathered


def as_json(fields: Mapping[str, object]) -> Row:
    """Give each estimate the keys NAME and NAME_ci, and spread inner results and `figures` out."""
    row: Row = {}
    for name, value in fields.items():
        if isinstance(value, Estimate):
            row[name] = value.value
            row[suffixed(name, "ci")] = list(value.interval) if value.interval else None
        elif isinstance(value, Result):
            row |= value.row
        elif name == "figures" and isinstance(value, dict):
            row |= as_json(value)
        else:
            row[name] = value
    return row


@attrs.frozen(kw_only=True)
class Result:
    """One row of an analysis. A subclass declares the keys as its fields."""

    @cached_property
    def row(self) -> Row:
        shown = (field for field in attrs.fields(type(self)) if "hidden" not in field.metadata)
        fields = ((field, getattr(self, field.name)) for field in shown)
        return as_json({f.name: v for f, v in fields if v is not None or not f.metadata})


@attrs.frozen(kw_only=True)
class Label(Result):
    """The keys that say whose moves a result counts."""

    condition: str | None
    """The condition's name, or None for a change that pools several."""
    prompt: str | None
    factors: dict[str, str]
    player: str
    fallback_share: float
    opponent_fallback_share: float
    left_out: Sequence[str] | None = optional()
    """The opponents whose games it does not count."""

    @classmethod
    def of(cls, row: Row) -> "Label":
        """Return the label of another analysis's row."""
        return cls(**{name: row[name] for name in attrs.fields_dict(cls) if name in row})
