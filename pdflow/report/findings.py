"""A result in a sentence. It claims no more than the intervals and tests support."""

from collections.abc import Sequence
from enum import IntEnum

import attrs

from pdflow.analysis.group import Row
from pdflow.report.cells import figure
from pdflow.report.numbers import percentage_points

ALPHA = 0.05


class Importance(IntEnum):
    DETAIL = 1
    """It describes, and compares nothing."""
    NO_CHANGE = 2
    """A comparison found no clear difference."""
    RESULT = 3
    LEAD = 4
    """A comparison that the experiment was made for found a difference."""


@attrs.frozen
class Finding:
    text: str
    importance: Importance
    """Findings are ordered by it, and then as their sections gave them."""
    rests_on: Sequence[Row] = ()
    """The rows that it is read from. The first says whom and which condition it is about."""


def size(row: Row, key: str) -> str:
    """A difference of rates, with its interval."""
    cell = figure(row, key, percentage_points)
    return f"{cell.text} percentage points {cell.interval}".strip()
