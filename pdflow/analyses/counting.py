"""A measure, taken of a group's moves."""

from collections.abc import Iterable

import attrs
import numpy as np

from pdflow.analyses.doubt import Doubt
from pdflow.analyses.facts import holds, is_settled
from pdflow.analyses.group import Group, Row
from pdflow.analyses.measures import Measure
from pdflow.stats.statistics import Estimate, Floats


@attrs.frozen(eq=False)
class Tally:
    """What a measure counted in each game."""

    amounts: Floats
    """By game and weight."""
    weights: tuple[float, ...]
    counts: Floats
    """The moves that it was counted among."""
    bounds: tuple[float, float]
    doubt: Doubt | None = None
    """Of games whose luck was taken out."""

    @property
    def totals(self) -> Floats:
        totals: Floats = (self.amounts * self.weights).sum(-1)
        return totals

    @property
    def total(self) -> float:
        """Whole where the weights are, and with no rounding that depends on the games' order."""
        total: float = 0
        for amount, weight in zip(self.amounts.sum(0).tolist(), self.weights, strict=True):
            total += (int(amount) if amount.is_integer() else amount) * weight
        return total


def tally(measure: Measure, group: Group) -> Tally:
    if isinstance(measure.value, str):
        if logged := group.condition.logged_points:
            return Tally(group.by_game(group.points)[:, None], (1,), group.rounds, logged.bounds)
        bounds = min(group.payoffs), max(group.payoffs)
        return Tally(group.payouts, group.payoffs, group.rounds, bounds)
    among = holds(group, measure.among)
    values = measure.value(group) if measure.value else holds(group, measure.hit)
    counts = group.by_game(among) if measure.among else group.rounds
    return Tally(group.by_game(values * among)[:, None], (1,), counts, measure.bounds)


def named(measure: Measure, group: Group, estimate: Estimate) -> Row:
    """The measure's keys in a row."""
    if measure.statistic == "mean":
        return {measure.key: estimate.value}
    exact = is_settled(group, measure.hit, measure.among)
    return (estimate.exact() if exact else estimate).named(measure.key)


def measured(measures: Iterable[Measure], group: Group) -> Row:
    """The keys of those that apply."""
    row: Row = {}
    for measure in (measure for measure in measures if measure.applies(group)):
        found = tally(measure, group)
        if measure.statistic == "sum":
            row[measure.key] = found.total
        else:
            totals, counts = found.totals[:, np.newaxis], found.counts[:, np.newaxis]
            [estimate] = group.estimates(totals, counts, found.bounds)
            row |= named(measure, group, estimate)
    return row
