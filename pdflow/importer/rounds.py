"""A table of any shape, read as rounds: who played what, in seat order."""

import math
import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow import values
from pdflow.errors import InputError
from pdflow.importer.columns import BY_GAME, BY_PLAYER, OTHER_SHAPES
from pdflow.importer.tables import Codes, Column, Flags, Places, Table, check_size
from pdflow.runs.logs import MAX_NAME

Indices = NDArray[np.intp]
Keys = Sequence[NDArray[Any]]
"""Arrays with an item for each row, the most significant first."""
Labels = Mapping[str, str]
"""C or D for each of the log's labels, folded."""

LABELS: Labels = {"c": "C", "d": "D", "cooperate": "C", "defect": "D"}
CONDITION = "imported"
"""The condition of a log that names none."""
MAX_ROUND = 1_000_000
MAX_PLAYERS = 2_000
MAX_CONDITIONS = 1_000


@attrs.frozen(kw_only=True, eq=False)
class Rounds:
    """A log's moves. Each array has an item for each row, or for each seat and row.

    Names stand in a fixed order, whatever the file's. The first is empty, and is nobody.
    """

    rows: Places
    condition: Column
    players: Column
    subject: Column
    game: Column
    round: Codes
    counted: Flags
    """Whether the row is that seat's own."""
    defects: Flags
    points: NDArray[np.float64]
    """The points, with NaN where the log has none."""
    round_from: Literal["column", "order", "list"]
    """The source of a move's round: a column, the order of the rows, or its place in a list."""

    @property
    def who(self) -> Keys:
        """The condition, the player in each seat, and the subject."""
        return [self.condition.codes, *self.players.codes, self.subject.codes]

    @property
    def names_games(self) -> bool:
        return len(self.game.cells) > 1

    def describe(self, index: int | np.integer, *, players: bool = True) -> str:
        """Name the game that a row belongs to."""
        names = (self.players[seat, index] for seat in range(2))
        parts = [" against ".join(filter(None, names))] if players else []
        for word in ("subject", "condition", "game") if players else ("condition", "game"):
            if (name := getattr(self, word)[index]) and (word, name) != ("condition", CONDITION):
                parts.append(f"{word} {name}")
        return ", ".join(parts)


def group(keys: Keys, within: Keys = ()) -> tuple[Indices, Flags]:
    """Sort rows by `keys` and then `within`, and flag where in that order the keys change."""
    order = np.lexsort([*keys, *within][::-1])
    return order, changes([key[order] for key in keys])


def changes(keys: Keys) -> Flags:
    """Flag each row whose keys differ from those of the row before."""
    return np.concatenate([[True], np.any([key[1:] != key[:-1] for key in keys], axis=0)])


def in_order(name: str) -> tuple[str, int, str]:
    """Give a key that sorts game 2 before game 10."""
    return name.rstrip("0123456789"), len(name), name


# Cells

_MISSING = "NA"
"""R's word for an empty cell."""
_NO_MOVE = ("", "na", "n/a", "nan", "none", "null")
# Not three zeros, which may be thousands.
_WHOLE = re.compile(r"[+-]?[0-9]{1,15}(?:[.,](?!000$)0+|(?:[.,][0-9]+)?[eE]\+?0*[0-9])?")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_BRACKETS = re.compile(r"(?s)\[(.*)\]|c?\((.*?),?\)")


def _narrow(cell: str) -> str:
    """Narrow the letters and digits that East Asian keyboards type at full width."""
    return unicodedata.normalize("NFKC", cell)


def _whole(cell: str) -> int | None:
    """Read a whole number, also as a data frame writes it (1.0) and as numpy does (1.0e+00)."""
    if not _WHOLE.fullmatch(cell := _narrow(cell)):
        return None
    return int(number) if (number := float(cell.replace(",", "."))).is_integer() else None


def _spelling(name: str) -> str:
    """Fold all the ways to type one name."""
    return _narrow(name).casefold().removesuffix(".") or name


def _id_spelling(name: str) -> str:
    """Fold 7.0 and 7 too, since pandas writes a column of numbers so once it has an empty cell."""
    return _spelling(name[:-2] if name.endswith(".0") and name[:-2].isdigit() else name)


def _text(cell: str) -> str:
    if not cell.isascii() and re.search("[\ud800-\udfff]", cell):
        raise InputError("the file is not in UTF-8. Save it as CSV UTF-8.")
    return " ".join(unicodedata.normalize("NFC", cell).split())


@lru_cache(maxsize=256)
def fold_label(cell: str) -> str:
    """Fold all the ways to write one label."""
    return _spelling(_text(cell)) if (whole := _whole(cell)) is None else str(whole)


def _shown(cell: str) -> str:
    return reprlib.repr(cell) if cell else "an empty cell"


def _is_move(labels: Labels, cell: str) -> bool:
    return (label := fold_label(cell)) in labels or label not in _NO_MOVE


def _defects(labels: Labels, cell: str) -> bool:
    if (found := labels.get(fold_label(cell))) is not None:
        return found == "D"
    if cell.startswith(("[", "{")):
        raise InputError(
            f"{_shown(cell)} is not one move. If a row is a whole game, name its lists with "
            "--column actions1=NAME --column actions2=NAME."
        )
    known = " and ".join(map(repr, labels)) if labels != LABELS else "C and D"
    raise InputError(
        f"{_shown(cell)} is not a move, where the labels are {known}. Mend the cell, or give the "
        "log's words for cooperating and defecting, in that order, as in --labels J,F."
    )


def _items(labels: Labels, cell: str) -> list[str]:
    """Split a game's cell into its rounds: a list, with or without brackets, or `CCDC`."""
    listed = _BRACKETS.fullmatch(cell)
    inner = (listed[1] or listed[2] or "").strip() if listed else cell
    if _spelling(inner) in (*labels, *_NO_MOVE):
        items = [inner]
    elif re.search("['\"]", inner):
        items = re.findall(r"""'[^']*'|"[^"]*"|[^\s,;]+""", inner)
    elif mark := next((mark for mark in ";|," if mark in inner), None):
        items = inner.split(mark)
    else:
        items = inner.split() if listed or re.search(r"\s", inner) else list(inner)
    items = [item.strip().strip("'\"").strip() for item in items]
    while items and not _is_move(labels, items[-1]):
        items.pop()  # a game that is shorter than the longest
    return items


def _moves(labels: Labels, cell: str) -> list[str]:
    """Split a game's cell into its moves, and check each."""
    for item in dict.fromkeys(items := _items(labels, cell)):
        _defects(labels, item)
    return items


def _round(cell: str) -> int:
    if (found := _whole(cell)) is None or not 0 <= found <= MAX_ROUND:
        raise InputError(
            f"{_shown(cell)} is not a round. Write a whole number up to {MAX_ROUND:,}, or "
            "name the right column with --column round=NAME."
        )
    return found


def _is_second_seat(cell: str) -> bool:
    if (found := _whole(cell)) not in (1, 2):
        raise InputError(
            f"{_shown(cell)} is not a seat. Write 1 or 2, or leave the column unread with "
            "--column seat="
        )
    return found == 2


def _name(cell: str) -> str:
    """Read a name, which is empty where the cell names nobody."""
    text = _text(cell)
    if len(text) > MAX_NAME or not (text.isprintable() or values.is_visible(text)):
        raise InputError(
            f"{reprlib.repr(cell)} will not do. Write a name of at most {MAX_NAME} printable "
            "characters."
        )
    return "" if text == "-" else text


def _subject(cell: str) -> str:
    """Read a subject's name. All who lack one must not pass for one person."""
    return "" if cell == _MISSING else _name(cell)


def _points(has_semicolons: bool, cell: str) -> float:
    """Read a number, or NaN for an empty cell."""
    if (cell := _narrow(cell).replace("\N{MINUS SIGN}", "-")) in ("", _MISSING):
        return math.nan
    if not _DECIMAL.fullmatch(cell):
        raise InputError(
            f"{reprlib.repr(cell)} is not a number. Mend the cell, or name the column of each "
            "round's points with --column."
        )
    # Where semicolons part the cells, a point is the usual mark of thousands.
    if (found := _THOUSANDS.fullmatch(cell)) and (found[1] == "," or has_semicolons):
        raise InputError(
            f"{cell!r} could be a decimal or a number of thousands. Save the column without "
            "thousands separators, or with four decimals."
        )
    return values.points(float(cell.replace(",", ".")))


# Columns


def _names(table: Table, *columns: str, default: str = "") -> Column:
    """Read columns of names. Names that are only typed differently are one, as most often typed.

    With two columns, the codes are by column and row.
    """
    absent = [default], np.zeros(len(table.rows), np.int32)
    parse = _subject if "subject" in columns else _name
    read = [table.read(ours, parse) if ours in table.columns else absent for ours in columns]
    uses = Counter({"": 0})
    for names, codes in read:
        for name, times in zip(names, np.bincount(codes).tolist(), strict=True):
            uses[name] += times
    fold = _id_spelling if columns[0] in ("game", "subject") else _spelling
    spelling = {name: fold(name) for name in uses}
    best = {
        spelling[name]: name for name in sorted(sorted(uses, reverse=True), key=uses.__getitem__)
    }
    rank = {folded: index for index, folded in enumerate(sorted(best, key=in_order))}
    ranks = [np.array([rank[spelling[n]] for n in names], np.int32)[at] for names, at in read]
    return Column([best[folded] for folded in rank], np.array(ranks) if columns[1:] else ranks[0])


def _require(table: Table, ours: str, missing: Flags, remedy: str = "") -> None:
    if missing.any():
        remedy = remedy or f"Fill it in, or leave the column unread with --column {ours}="
        raise table.error(missing.argmax(), ours, f"the cell names no {ours.rstrip('1')}. {remedy}")


def keep_moves(table: Table, labels: Labels) -> Table:
    """Leave out the rows that hold no move, such as a row of totals, and a game's total points."""
    shape = table.shape
    holds = partial(_items if shape is BY_GAME else _is_move, labels)
    moves = [ours for ours in shape.moves if ours in table.columns]
    kept = np.any([table.values(ours, lambda cell: bool(holds(cell))) for ours in moves], axis=0)
    if not kept.any():
        raise InputError("no moves are below the header.")
    if shape is not BY_GAME and "round" not in table.columns:
        # Counted before any row is left out, so that a gap inside a game stays one.
        columns = *shape.who, "game", "seat", "subject", "condition"
        order, new = group([table.rows.files.codes, *(_names(table, c).codes for c in columns)])
        rounds = _count_rounds(np.bincount(np.cumsum(new))).take(order.argsort())
        table = attrs.evolve(table, columns={**table.columns, "round": rounds})
    table = table if kept.all() else table.take(kept)
    paid = [ours for ours in shape.points if ours in table.columns and ours in shape.lists]
    if any(cell.strip().startswith("[") for ours in paid for cell in table.columns[ours].cells):
        return table
    # One number is the game's total, which says nothing of its rounds.
    return attrs.evolve(
        table,
        columns={ours: each for ours, each in table.columns.items() if ours not in paid},
        headings={ours: each for ours, each in table.headings.items() if ours not in paid},
        unread=[*table.unread, *(table.headings[ours] for ours in paid)],
    )


def _count_rounds(lengths: Indices) -> Column:
    """Make the column of rounds for games of these lengths: 1 2 1 2 3 for 2 and 3."""
    played = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return Column([str(count + 1) for count in range(lengths.max())], played.astype(np.int32))


def _spread(table: Table, labels: Labels) -> Table:
    """Turn one row a game into one row a round."""
    lists = {ours: table.read(ours, partial(_moves, labels)) for ours in BY_GAME.moves}
    for ours in BY_GAME.points:
        if ours in table.columns:
            lists[ours] = table.read(ours, partial(_items, {}))
    sizes = {ours: np.array(list(map(len, items)))[at] for ours, (items, at) in lists.items()}
    check_size((lengths := sizes["actions1"]).sum())
    spread = {"round": _count_rounds(lengths)}
    for ours, (items, at) in lists.items():
        if (uneven := sizes[ours] != lengths).any():
            row, first = uneven.argmax(), table.headings["actions1"]
            fault = f"it has {sizes[ours][row]} rounds, and {first!r} {lengths[row]}."
            raise table.error(row, ours, f"{fault} Add what is missing.")
        code: dict[str, int] = {}
        codes = [code.setdefault(item, len(code)) for row in at.tolist() for item in items[row]]
        spread[ours] = Column(list(code), np.array(codes, np.int32))
    rest = {ours: column for ours, column in table.columns.items() if ours not in spread}
    table = attrs.evolve(table, columns=rest).take(np.repeat(np.arange(len(lengths)), lengths))
    return attrs.evolve(table, columns={**table.columns, **spread})


def read_rounds(table: Table, labels: Labels) -> Rounds:
    """Read a table whose rows all hold moves."""
    if (shape := table.shape) is BY_GAME:
        table = _spread(table, labels)
    round = table.values("round", _round).astype(np.int32)
    players = _names(table, *shape.who)
    rounds = Rounds(
        rows=table.rows,
        condition=_names(table, "condition", default=CONDITION),
        players=players,
        subject=_names(table, "subject"),
        game=_names(table, "game"),
        round=round,
        counted=(players.codes > 0) & np.array([[True], [shape is not BY_PLAYER]]),
        defects=np.zeros((2, len(round)), bool),
        points=np.full((2, len(round)), np.nan),
        round_from="list" if shape.lists else "column" if "round" in table.headings else "order",
    )
    for side, ours in enumerate(shape.moves):
        if ours in table.columns:
            rounds.defects[side] = table.values(ours, partial(_defects, labels))
    for side, ours in enumerate(shape.points):
        if ours in table.columns:
            rounds.points[side] = table.values(ours, partial(_points, table.has_semicolons))
    rounds.points[~rounds.counted] = np.nan
    _check_names(table, rounds)
    if shape.moves[1] not in table.columns:
        second = _find_partners(table, rounds)
    elif "seat" in table.columns:
        second = table.values("seat", _is_second_seat)
    else:
        second = np.zeros(len(round), bool)
    for both in (players.codes, rounds.counted, rounds.defects, rounds.points):
        both[:, second] = both[::-1, second]
    return rounds


def _check_names(table: Table, rounds: Rounds) -> None:
    players, condition = rounds.players, rounds.condition
    _require(table, table.shape.who[0], ~rounds.counted[0] & ~rounds.counted[1], "Fill it in.")
    _require(table, "condition", condition.codes == 0)
    if "game" in table.columns:
        _require(table, "game", rounds.game.codes == 0)
    for found, noun, most, remedy in (
        (players, "players", MAX_PLAYERS, "If they are people, name their column as the subject"),
        (condition, "conditions", MAX_CONDITIONS, "Check which column is the condition"),
    ):
        if (count := len(found.cells) - 1) > most:
            raise InputError(f"it has {count:,} {noun}, and may have {most:,}. {remedy}.")
    if (known := rounds.subject.codes > 0).any():
        # A model may lack subjects where people have them, but one player's games need one unit.
        owner = condition.codes * len(players.cells) + players.codes[0]
        remedy = "An empty cell and NA name nobody. Name one, or add --column subject="
        _require(table, "subject", ~known & np.isin(owner, owner[known]), remedy)


def _find_partners(table: Table, rounds: Rounds) -> Flags:
    """Fill in each row's opponent from the other row of its game and round. Flag second seats."""
    players, subjects = rounds.players.codes, rounds.subject.codes
    games = [rounds.rows.files.codes, rounds.condition.codes, rounds.game.codes]
    if "opponent" in table.columns:
        games += list(np.sort(players, axis=0))
    order, new = group([*games, rounds.round], [_names(table, "seat").codes, players[0], subjects])

    def refuse(index: np.integer, fault: str) -> InputError:
        game = rounds.describe(index, players=not rounds.names_games)
        return InputError(f"row {rounds.rows[index]}: {game}, round {rounds.round[index]} {fault}")

    sizes = np.diff(np.append(starts := np.flatnonzero(new), len(order)))
    if len(odd := np.flatnonzero(sizes != 2)):
        at = odd[order[starts[odd]].argmin()]
        raise refuse(
            order[starts[at]],
            f"is a group of {sizes[at]}, and must have two rows with a move. Add what is missing, "
            "name the column that tells the pairs apart with --column game=NAME (or several, as in "
            "game=session+group), or the partner's move with --column opponent_action=NAME. "
            f"{OTHER_SHAPES}",
        )
    one, other = order[::2], order[1::2]
    if "seat" in table.columns:
        second = table.values("seat", _is_second_seat)
        alike = second[one] == second[other]
    else:
        second = order.argsort() % 2 == 1
        alike = (players[0, one] == players[0, other]) & (subjects[one] == subjects[other])
    if alike.any():
        raise refuse(
            one[alike.argmax()],
            "has two rows that nothing tells apart. Remove one if it was logged twice, or name a "
            "column that does with --column seat=NAME or --column subject=NAME.",
        )
    members = [each[side] for each in (players[0], subjects) for side in (one, other)]
    if (changed := changes(members) & ~changes([key[one] for key in games])).any():
        raise refuse(
            one[changed.argmax()],
            "has other players or seats than the round before. If pairs were matched anew, name a "
            f"column with a value for each match with --column game=NAME. {OTHER_SHAPES}",
        )
    for both in (players, rounds.defects):
        both[1, one], both[1, other] = both[0, other], both[0, one]
    return second
