"""How far fallbacks can have moved a figure. docs/reference/statistics.md gives the reasons."""

import numpy as np

from pdflow.analysis.counting import tally
from pdflow.analysis.facts import holds
from pdflow.analysis.group import Group, Row
from pdflow.analysis.measures import Measure
from pdflow.analysis.statistics import Flags


def in_doubt(group: Group) -> Flags:
    """The rounds from a game's first fallback on, in either seat: both players answer to it."""
    either = group.fallback | group.opponent_fallback
    so_far, start = np.cumsum(either), np.arange(len(either)) - group.round
    doubtful: Flags = so_far > (so_far - either)[start]
    return doubtful


def slack(measure: Measure, group: Group) -> tuple[float, float]:
    """What a mean over all moves would lose and gain, had those in doubt been least or most."""
    if not group.holds_fallbacks:
        return 0, 0
    if measure.value == "points":
        seats = 4 * group.second_seat * (len(group.payoffs) > 4)
        values = np.array(group.payoffs, float)[group.outcome + seats]
    else:
        values = holds(group, measure.hit).astype(float)
    least, most = tally(measure, group).bounds
    doubtful = values[in_doubt(group)]
    down, up = (float((end - doubtful).sum() / len(values)) for end in (least, most))
    return down, up


def bounds(measures: tuple[Measure, ...], group: Group, row: Row) -> Row:
    """`KEY_bounds` for each of those that the row holds."""
    return {
        f"{measure.key}_bounds": [row[measure.key] + shift for shift in slack(measure, group)]
        for measure in measures
        if measure.key in row
    }
