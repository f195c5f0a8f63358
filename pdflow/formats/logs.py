"""An imported log as it is stored. Never change these types' fields; a new one is `added`."""

import attrs

from pdflow.game.matrix import OUTCOMES, Matrix
from pdflow_cache.canonical import added

KIND = "imported"

Cell = tuple[float, float]


@attrs.frozen
class LoggedCondition:
    name: str
    payoffs: tuple[Cell, Cell, Cell, Cell] | None
    """Both seats' points for each outcome, if known. `StoredLog.matrices` checks them."""


@attrs.frozen
class Log:
    """The manifest's `experiment`."""

    conditions: tuple[LoggedCondition, ...]
    has_points: bool
    lower_is_better: bool = added(False)


@attrs.frozen(kw_only=True)
class Source:
    """The manifest's `source`: the file, and how it was read."""

    digest: str
    rows: int
    columns: dict[str, str]
    labels: dict[str, str]
    payoffs: tuple[float, ...] | None
    lower_is_better: bool | None = added(None)
    """None if neither flag was given."""


@attrs.frozen(kw_only=True)
class LoggedGame:
    condition: str
    players: tuple[str | None, str | None]
    """None for an opponent that the log does not name."""
    game: int
    """Counted from 1 for each condition and pair."""
    actions: tuple[str, str]
    seats: tuple[int, ...]
    """Those whose rows the log has. The other seat's moves are only what they played against."""
    subject: str | None = added(None)
    logged_game: str | None = added(None)
    """What the log calls it."""
    points: tuple[tuple[float, ...], ...] = added(())
    """For each of `seats` and each round, where the condition has no payoffs to tell them."""

    @property
    def rounds(self) -> int:
        return len(self.actions[0])

    def points_of(self, seat: int, matrix: Matrix | None) -> tuple[float, ...]:
        """For each round. Empty if the log has none."""
        if not matrix:
            return self.points[self.seats.index(seat)] if self.points else ()
        paid = dict(zip(OUTCOMES, matrix.payoffs(seat), strict=True))
        own, other = self.actions[seat - 1], self.actions[2 - seat]
        return tuple([paid[a + b] for a, b in zip(own, other, strict=True)])
