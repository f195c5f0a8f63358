"""A result in a sentence. It claims no more than the intervals and tests support."""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum

import attrs

from pdflow.analyses.group import Row
from pdflow.report import numbers
from pdflow.report.cells import figure
from pdflow.stats.statistics import ALPHA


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
    topic: str = ""
    """Follows "The run cannot tell", should fallbacks put it in doubt."""
    survives: bool | None = None
    """Whether it holds at the worst that fallbacks can have done. None if it has no such bound."""
    stated: bool = True
    """False once `doubt` has put its text in the finding's place."""
    caveats: Mapping[str, str] = attrs.Factory(dict)
    """Each as a clause, with the few words that recall it."""

    def sentence(self, known: Collection[str] = ()) -> str:
        """With its caveats. Those that the reader has met already are only recalled."""
        new = ", and ".join(clause for clause in self.caveats if clause not in known)
        old = " and ".join(name for clause, name in self.caveats.items() if clause in known)
        text = f"{self.text.removesuffix('.')} [{old}, as above]." if old else self.text
        return text + f" Note that {new}." * bool(new)


def size(row: Row, key: str) -> str:
    """A difference of rates, with its interval."""
    cell = figure(row, key, numbers.percentage_points)
    return f"{cell.text} percentage points {cell.interval}".strip()


def is_clear(effect: Row) -> bool:
    """Whether both its test and its interval speak against no change."""
    low, high = effect["change_ci"] or (1, 1)
    return effect["p_holm"] is not None and effect["p_holm"] < ALPHA and not low <= 0 <= high


def outlasts_fallbacks(effect: Row) -> bool:
    """Whether what is said of a change would be said at either of its bounds too."""
    change = effect["change"]
    down, up = (bound - change for bound in effect["change_bounds"])
    low, high = effect["change_ci"] or (change, change)
    if effect["p_holm"] is None:
        low = high = change
    elif not is_clear(effect):
        # They must not be able to hide more than chance can.
        return bool(max(-down, up) <= (high - low) / 2)
    return bool(low + down > 0 or high + up < 0 or down == up)


def tested(p: float | None) -> str:
    if p is None:
        return "no test is possible"
    written = numbers.p_value(p)
    return f"Holm p {written[0]} {written[1:]}" if written[0] in "<>" else f"Holm p = {written}"
