"""How far fallbacks can have moved a figure. docs/reference/statistics.md gives the reasons."""

from collections.abc import Iterator

import attrs
import numpy as np

from pdflow.analyses.counting import tally
from pdflow.analyses.facts import holds
from pdflow.analyses.group import Group, Row, groups
from pdflow.analyses.measures import Measure
from pdflow.analyses.moves import Moves
from pdflow.stats.statistics import Flags

MOST_IN_DOUBT = 0.05
"""The share of a player's rounds under one condition that fallbacks may put in doubt."""


def in_doubt(group: Group) -> Flags:
    """The rounds from a game's first fallback on, in either seat: both players answer to it."""
    return _from_first(group.fallback | group.opponent_fallback, group)


def _from_first(flags: Flags, group: Group) -> Flags:
    so_far, start = np.cumsum(flags), np.arange(len(flags)) - group.round
    later: Flags = so_far > (so_far - flags)[start]
    return later


def other_games(moves: Moves) -> Iterator[Group]:
    """Each readable player that met an unreadable model, with only its games against the rest.

    Whole opponents are left out, under every condition. To leave out single games would select
    games by how they went.
    """
    if not moves.fallback.any():
        return
    unreadable = {
        group.name
        for group in groups(moves)
        if _from_first(group.fallback, group).mean() > MOST_IN_DOUBT
    }
    is_unreadable = np.array([name in unreadable for name in moves.players])
    sides = moves.sides[~is_unreadable[moves.sides["player"]]]
    against = is_unreadable[sides["opponent"]]
    met: dict[str, dict[str, None]] = {}
    for player, opponent in sides[against][["player", "opponent"]].tolist():
        met.setdefault(moves.players[player], {})[moves.players[opponent]] = None
    if against.all():
        return
    for group in groups(attrs.evolve(moves, sides=sides[~against])):
        if group.name in met:
            yield attrs.evolve(group, left_out=tuple(met[group.name]))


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
