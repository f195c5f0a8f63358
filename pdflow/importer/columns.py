"""The two shapes of a log, and which of a header's cells each of their columns is."""

import re
import reprlib
import shlex
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

import attrs

from pdflow.errors import InputError, suggest

Renames = Mapping[str, str]
"""From our name of a column to the log's. An empty one leaves that column unread."""


@attrs.frozen
class Shape:
    words: str
    required: tuple[str, ...]
    optional: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.required + self.optional


BY_PLAYER = Shape(
    "one row a player and round",
    ("player", "round", "action", "opponent_action"),
    ("game", "opponent", "seat", "subject", "condition", "points"),
)
BY_ROUND = Shape(
    "one row a round",
    ("player1", "player2", "round", "action1", "action2"),
    ("game", "condition", "points1", "points2"),
)
SHAPES = BY_PLAYER, BY_ROUND


def plain(heading: str) -> str:
    """`Player 1`, `player_1` and `player1` are one heading."""
    return re.sub(r"[\W_]+", "", heading).casefold() or heading.strip()


def renames(flags: Iterable[str]) -> Renames:
    """From the words of `--column`."""
    known = {plain(name): name for shape in SHAPES for name in shape.columns}
    found: dict[str, str] = {}
    for flag in flags:
        ours, equals, theirs = (part.strip() for part in flag.partition("="))
        if not equals:
            raise InputError(f"{flag!r} will not do. Write OURS=THEIRS, such as action=choice.")
        if plain(ours) not in known:
            remedy = suggest(ours, known.values())
            if plain(theirs) in known:
                remedy = f"pdflow's name comes first: {shlex.quote(f'{theirs}={ours}')}."
            raise InputError(f"pdflow has no column {ours!r}. {remedy}")
        if found.setdefault(known[plain(ours)], theirs) != theirs:
            raise InputError(f"{ours} is given twice. Keep one.")
    if not any(found.keys() <= set(shape.columns) for shape in SHAPES):
        shapes = " ".join(f"With {s.words}: {', '.join(s.columns)}." for s in SHAPES)
        raise InputError(f"these are columns of two different shapes. {shapes}")
    return found


@attrs.frozen
class Header:
    """A row of cells, taken as the header of one shape."""

    cells: Sequence[str]
    shape: Shape
    renames: Renames

    def _places(self, ours: str) -> list[int]:
        theirs = self.renames.get(ours, ours)
        # A heading that was given another part no longer has its own. A subject can be both.
        taken = [plain(given) for part, given in self.renames.items() if part != "subject"]
        if not theirs or (ours not in self.renames and plain(ours) in taken):
            return []
        exact = [i for i, cell in enumerate(self.cells) if cell == theirs]
        return exact or [i for i, cell in enumerate(self.cells) if plain(cell) == plain(theirs)]

    @property
    def fit(self) -> tuple[bool, int]:
        """Whether it has all that its shape needs, and how many of the shape's columns."""
        found = {ours for ours in self.shape.columns if self._places(ours)}
        return found >= set(self.shape.required), len(found)

    def places(self) -> dict[str, int]:
        """Of each column that is read."""
        found = {ours: at for ours in self.shape.columns if (at := self._places(ours))}
        wanted = [*self.shape.required, *(ours for ours, theirs in self.renames.items() if theirs)]
        if found.keys() & {"points1", "points2"}:
            wanted += "points1", "points2"
        if missing := [ours for ours in dict.fromkeys(wanted) if ours not in found]:
            raise self._lacks(missing, {at[0] for at in found.values()})
        for ours, at in found.items():
            if len(at) > 1:
                raise InputError(
                    f"columns {at[0] + 1} and {at[1] + 1} could both be {ours}. Rename one, or "
                    f"give its exact heading with --column {ours}=HEADING."
                )
        return {ours: at[0] for ours, at in found.items()}

    def _lacks(self, missing: Sequence[str], used: set[int]) -> InputError:
        spare = [cell for i, cell in enumerate(self.cells) if cell and i not in used]
        flags = []
        for ours in missing:
            # Only a near miss is offered: a guess at which column holds the moves could mislead.
            near = get_close_matches(self.renames.get(ours) or ours, spare, n=1, cutoff=0.85)
            flags.append(f"--column {shlex.quote(f'{ours}={near[0]}' if near else f'{ours}=NAME')}")
        names = ", ".join(repr(self.renames.get(ours) or ours) for ours in missing)
        others = ", ".join(map(reprlib.repr, spare[:30])) + ", ..." * (len(spare) > 30)
        return InputError(
            f"the header has no column {names}, for a log with {self.shape.words}. Name "
            f"{'them' if missing[1:] else 'it'} with {' '.join(flags)}. "
            + (f"Its other columns are {others}." if spare else "It has no other columns.")
        )


def headers(cells: Sequence[str], renames: Renames) -> list[Header]:
    """The ways to take a row as the header."""
    stripped = [cell.strip() for cell in cells]
    return [Header(stripped, s, renames) for s in SHAPES if renames.keys() <= set(s.columns)]
