"""A table of either shape as rounds: who played what, in seat order."""

from functools import partial

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.errors import InputError
from pdflow.importer import cells
from pdflow.importer.columns import BY_ROUND
from pdflow.importer.table import Codes, Table

CONDITION = "imported"
"""That of a log which names none."""
MAX_PLAYERS = 2_000
MAX_CONDITIONS = 1_000


@attrs.frozen(eq=False)
class Names:
    names: list[str]
    """In a fixed order, whatever the file's. The first is empty, and stands for nobody."""
    codes: Codes
    """By column and row."""


@attrs.frozen(kw_only=True, eq=False)
class Rounds:
    """Each array has an item for each row of the table. Some have one for each seat and row."""

    rows: Codes
    condition: Names
    players: Names
    subject: Names
    game: Names | None
    round: Codes
    counted: NDArray[np.bool_]
    """Whether the row is that seat's own."""
    defects: NDArray[np.bool_]
    points: NDArray[np.float64]
    """NaN where the log has none."""

    @property
    def who(self) -> Codes:
        """The condition, the player in each seat, and the subject."""
        return np.vstack([self.condition.codes, self.players.codes, self.subject.codes])

    def describe(self, index: int) -> str:
        """The game that a row belongs to."""
        first, second = (self.players.names[code] for code in self.players.codes[:, index])
        parts = [" against ".join(filter(None, (first, second)))]
        for word in ("subject", "condition", "game"):
            if (found := getattr(self, word)) and (name := found.names[found.codes[0, index]]):
                parts += [f"{word} {name}"] * ((word, name) != ("condition", CONDITION))
        return ", ".join(parts)


def _in_order(name: str) -> tuple[str, int, str]:
    """Game 2 comes before game 10."""
    return name.rstrip("0123456789"), len(name), name


def _names(table: Table, *columns: str, default: str = "") -> Names:
    """Names that are only typed differently are one, under its commonest spelling."""
    absent = [default], np.zeros(len(table.rows), np.int32)
    parse = cells.subject if "subject" in columns else cells.name
    read = [table.read(ours, parse) if ours in table.columns else absent for ours in columns]
    uses = {"": 0}
    for names, codes in read:
        for name, times in zip(names, np.bincount(codes).tolist(), strict=True):
            uses[name] = uses.get(name, 0) + times
    best: dict[str, str] = {}
    spelling = {name: cells.spelling(name) for name in uses}
    for name, times in uses.items():
        rival = best.setdefault(folded := spelling[name], name)
        if rival is not name and (-times, name) < (-uses[rival], rival):
            best[folded] = name
    rank = {folded: index for index, folded in enumerate(sorted(best, key=_in_order))}
    ranks = [np.array([rank[spelling[n]] for n in names], np.int32)[at] for names, at in read]
    return Names([best[folded] for folded in rank], np.array(ranks))


def _require(table: Table, ours: str, missing: NDArray[np.bool_], remedy: str = "") -> None:
    if missing.any():
        remedy = remedy or f"Fill it in, or leave the column unread with --column {ours}="
        raise InputError(
            f"row {table.rows[missing.argmax()]}, column {table.heading(ours)!r}: the cell names "
            f"no {ours.rstrip('1')}. {remedy}"
        )


def rounds_of(table: Table, labels: cells.Labels) -> Rounds:
    by_round, size = table.header.shape is BY_ROUND, len(table.rows)
    who, moves, paid = (
        (("player1", "player2"), ("action1", "action2"), ("points1", "points2"))
        if by_round
        else (("player", "opponent"), ("action", "opponent_action"), ("points", ""))
    )
    round = table.values("round", cells.round).astype(np.int32)
    defects = np.array([table.values(m, partial(cells.action, labels)) == "D" for m in moves])
    points = np.full((2, size), np.nan)
    for side, ours in enumerate(paid):
        if ours in table.columns:
            points[side] = table.values(ours, partial(cells.points, table.separator))
    players = _names(table, *who)
    counted = (players.codes > 0) & np.array([[True], [by_round]])
    _require(table, who[0], ~counted.any(0), "Fill it in.")
    if "seat" in table.columns:
        second = table.values("seat", cells.seat) == 2
        for both in (players.codes, counted, defects, points):
            both[:, second] = both[::-1, second]

    condition = _names(table, "condition", default=CONDITION)
    _require(table, "condition", condition.codes[0] == 0)
    game = _names(table, "game") if "game" in table.columns else None
    if game:
        _require(table, "game", game.codes[0] == 0)
    for found, noun, most, remedy in (
        (players, "players", MAX_PLAYERS, "If they are people, name their column as the subject"),
        (condition, "conditions", MAX_CONDITIONS, "Check which column is the condition"),
    ):
        if (count := len(found.names) - 1) > most:
            raise InputError(f"it has {count:,} {noun}, and may have {most:,}. {remedy}.")

    subject = _names(table, "subject")
    if (known := subject.codes[0] > 0).any():
        # A model may lack subjects where people have them, but one player's games need one unit.
        owner = condition.codes[0] * len(players.names) + (players.codes * counted).sum(0)
        remedy = "An empty cell and NA name nobody. Name one, or add --column subject="
        _require(table, "subject", ~known & np.isin(owner, owner[known]), remedy)
    return Rounds(
        rows=table.rows,
        condition=condition,
        players=players,
        subject=subject,
        game=game,
        round=round,
        counted=counted,
        defects=defects,
        points=np.where(counted, points, np.nan),
    )
