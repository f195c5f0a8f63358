"""The shapes of a log, and which of a file's headings is each of their columns.

A column is read only under its own name, or one that the user gave. Where some are missing, the
other headings are guessed at, but only to write the command that the error offers.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property, lru_cache

import attrs

from pdflow.errors import InputError, suggest

Sample = Sequence[Sequence[str]]
"""The first rows below a header."""

FILE = "file"
"""The heading of a column that every row has: the name of its file."""
OTHER_SHAPES = (
    "A log of another shape can be rearranged in Python, and passed to pdflow.import_log as a "
    "data frame."
)


@attrs.frozen
class Shape:
    """One way to lay out a log."""

    words: str
    who: tuple[str, str]
    moves: tuple[str, str]
    points: tuple[str, ...]
    required: tuple[str, ...]
    others: tuple[str, ...]
    lists: tuple[str, ...] = ()
    """The columns whose cells have an item for each round."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.moves + self.who + self.others + self.points


BY_PLAYER = Shape(
    "one row a player and round",
    who=("player", "opponent"),
    moves=("action", "opponent_action"),
    points=("points",),
    required=("player", "action"),
    others=("round", "game", "seat", "subject", "condition"),
)
BY_ROUND = Shape(
    "one row a round",
    who=("player1", "player2"),
    moves=("action1", "action2"),
    points=("points1", "points2"),
    required=("player1", "player2", "action1", "action2"),
    others=("round", "game", "condition"),
)
BY_GAME = Shape(
    "one row a game",
    who=("player1", "player2"),
    moves=("actions1", "actions2"),
    points=("points1", "points2"),
    required=("player1", "player2", "actions1", "actions2"),
    others=("game", "condition"),
    lists=("actions1", "actions2", "points1", "points2"),
)
SHAPES = BY_PLAYER, BY_ROUND, BY_GAME


@attrs.frozen
class Options:
    """The user's options that say where the log is in its files."""

    renames: Mapping[str, str]
    """The log's heading for each of our columns that the user named. An empty one is unread."""
    sheet: str | None = None
    has_labels: bool = False
    command: Sequence[str] = ()
    """The words that were typed, but for `--column`. A call from Python has none."""

    @property
    def shapes(self) -> list[Shape]:
        """The shapes that have all the columns that the user named."""
        named = {ours for ours, theirs in self.renames.items() if theirs}
        return [shape for shape in SHAPES if named <= set(shape.columns)]

    def retry(self, labels: Sequence[str]) -> str:
        """Write the command with these options, or the arguments of the call."""
        if not self.command:
            return f"columns={self.renames!r}" + (f", labels={tuple(labels)!r}" if labels else "")
        words = list(self.command)
        for ours, theirs in self.renames.items():
            words += "--column", f"{ours}={theirs}"
        return shlex.join([*words, "--labels", ",".join(labels)] if labels else words)


@lru_cache(maxsize=4096)
def _plain(heading: str) -> str:
    """Fold a heading, so that `Player 1`, `player_1` and `player1` are one."""
    return re.sub(r"[\W_]+", "", heading).casefold() or heading.strip()


def check_renames(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Check pairs of our name for a column and the log's."""
    known = {_plain(name): name for shape in SHAPES for name in shape.columns}
    found: dict[str, str] = {}
    for ours, theirs in pairs:
        if _plain(ours) not in known:
            remedy = suggest(ours, known.values())
            if _plain(theirs) in known:
                remedy = f"pdflow's name comes first: {shlex.quote(f'{theirs}={ours}')}."
            raise InputError(f"pdflow has no column {ours!r}. {remedy}")
        if found.setdefault(known[_plain(ours)], theirs) != theirs:
            raise InputError(f"{ours} is given twice. Keep one.")
    if not Options(found).shapes:
        shapes = " ".join(f"With {each.words}: {', '.join(each.columns)}." for each in SHAPES)
        raise InputError(f"these are columns of two different shapes. {shapes}")
    return found


@attrs.frozen
class Header:
    """A row of cells, taken as the header of one shape."""

    cells: Sequence[str]
    shape: Shape
    options: Options
    place: str
    """The words that lead a message about the header, such as `row 3`."""

    def renamed(self, renames: Mapping[str, str]) -> "Header":
        """Take the row as if the user had named these columns too."""
        options = attrs.evolve(self.options, renames={**self.options.renames, **renames})
        return attrs.evolve(self, options=options)

    def is_numbered(self, ours: str) -> bool:
        """Say whether a column of ours is many of the log's, one for each round."""
        return self.options.renames.get(ours, "").count("*") == 1 and ours in self.shape.lists

    def is_joined(self, ours: str) -> bool:
        """Say whether a name of ours is made of several columns, as in `file+Subject`."""
        theirs = self.options.renames.get(ours, "")
        return ours in ("game", "subject") and "+" in theirs and theirs not in self.cells

    def _numbered(self, ours: str) -> list[tuple[int, int]]:
        """List the number and the place of each heading that a name with `*` matches."""
        pattern = re.escape(self.options.renames[ours]).replace(r"\*", "([0-9]{1,9})")
        matches = (re.fullmatch(pattern, cell, re.IGNORECASE) for cell in self.cells)
        return sorted((int(found[1]), at) for at, found in enumerate(matches) if found)

    def _places(self, ours: str) -> list[int]:
        if self.is_numbered(ours):
            return [at for _, at in self._numbered(ours)]
        renames = self.options.renames
        theirs = renames.get(ours, ours)
        if self.is_joined(ours):
            parts = [self._headed(part.strip()) for part in theirs.split("+")]
            return [at for (at,) in parts] if all(len(part) == 1 for part in parts) else []
        # A heading that was given another part no longer has its own. A subject can be both.
        taken = [_plain(given) for part, given in renames.items() if part != "subject"]
        if not theirs or (ours not in renames and _plain(ours) in taken):
            return []
        return self._headed(theirs)

    def _headed(self, theirs: str) -> list[int]:
        exact = [at for at, cell in enumerate(self.cells) if cell == theirs]
        folded = [at for at, cell in enumerate(self.cells) if _plain(cell) == _plain(theirs)]
        return exact or folded or ([len(self.cells)] if _plain(theirs) == FILE else [])

    @cached_property
    def found(self) -> dict[str, list[int]]:
        """The places of each column that is there. The file's name comes after the last cell."""
        return {ours: at for ours in self.shape.columns if (at := self._places(ours))}

    @property
    def headings(self) -> dict[str, str]:
        """The log's heading for each column that is there."""
        return {
            ours: self.options.renames[ours]
            if self.is_numbered(ours) or self.is_joined(ours)
            else [*self.cells, FILE][at]
            for ours, (at, *_) in self.found.items()
        }

    @property
    def is_complete(self) -> bool:
        return self.found.keys() >= set(self.shape.required)

    @property
    def fit(self) -> tuple[bool, int, int]:
        """A rank among rows: by the log's columns that the row has, or else by its cells."""
        return self.is_complete, len(self.found), sum(map(bool, self.cells))

    @property
    def unread(self) -> list[str]:
        """The headings that are none of the shape's columns."""
        used = {at for places in self.found.values() for at in places}
        return [cell for at, cell in enumerate(self.cells) if cell and at not in used]

    @property
    def missing(self) -> list[str]:
        """The columns without which the log cannot be read, or might be misread."""
        wanted = [*self.shape.required, *filter(self.options.renames.get, self.options.renames)]
        if self.found.keys() & set(self.shape.points):
            wanted += self.shape.points
        if self.shape is BY_PLAYER and not self.found.keys() & {"game", "opponent"}:
            wanted.append("opponent_action")
        return [ours for ours in dict.fromkeys(wanted) if ours not in self.found]

    @property
    def overlooked(self) -> dict[str, str]:
        """Unread headings that seem to hold what would otherwise be worked out from the rows."""
        if self.shape is BY_GAME:
            # With a row for each round, a list of moves is a history, and no game of its own.
            rounds = (cell for cell in self.unread if _plain(cell) in ("round", "period"))
            guesses = {"round": next(rounds, None)}
        else:
            inferred = ["opponent_action"] if self.shape is BY_PLAYER else []
            inferred += [] if "round" in self.found else ["round", "game"]
            guesses = {ours: _guess(ours, self.unread) for ours in inferred}
        settled = {*self.found, *self.options.renames}
        return {ours: cell for ours, cell in guesses.items() if cell and ours not in settled}

    def check(self, sample: Sample) -> None:
        """Refuse a header that lacks a column or has one twice."""
        if self.missing or self.overlooked:
            raise InputError(f"{self.place}: {_advice(self, sample)}\n{OTHER_SHAPES}")
        for ours, at in self.found.items():
            if self.is_numbered(ours):
                numbers = self._numbered(ours)
                for due, (number, place) in enumerate(numbers, min(1, numbers[0][0])):
                    if number != due:
                        raise InputError(
                            f"{self.place}: column {self.cells[place]!r} stands where round {due} "
                            f"of {ours} is due. Give each round one column."
                        )
            elif len(at) > 1 and not self.is_joined(ours):
                raise InputError(
                    f"{self.place}: columns {at[0] + 1} and {at[1] + 1} could both be {ours}. "
                    f"Rename one, or give its exact heading with --column {ours}=HEADING."
                )


# The likely command

_MOVE = r"(action|answer|choice|move|decision|coop\w*|defect\w*|response|play|history)s?"
_PLAYER = r"(player|agent|model|strategy|llm|bot|name|p)(_name|_id)?"
_NUMBER = r"(_(number|num|no|nr|id|index|idx))?"
_USUAL = {
    "action": [_MOVE, rf"\w+_{_MOVE}|{_MOVE}_\w+"],
    "player": [rf"{_PLAYER}|participant_label", "treatment", "subject|participant(_code)?|id"],
    "round": [
        rf"(\w+_)?(round|period|turn|iteration){_NUMBER}",
        "rounds|(time_?)?step|trial|rnd|t",
    ],
    "game": [
        rf"(super_?)?(game|match|episode){_NUMBER}",
        "(group|pair|dyad|run|rep|repetition)(_id|_id_in_subsession)?",
    ],
    "seat": ["seat|id_in_group"],
    "subject": ["(subject|participant)(_id|_code)?|id"],
    "condition": ["condition|treatment"],
    "points": [rf"({_PLAYER}_)?(points?|payoffs?|score|reward|profit)"],
}
"""Patterns for the headings that logs give each column, the likeliest first."""
_SIDES = {
    "1": {"1", "a", "row", "first"},
    "2": {"2", "b", "col", "column", "second"},
    "opponent": {"opponent", "opp", "other", "partner"},
}
_COOPERATING = ("1", "true", "yes", "j", "a")


def _guess(ours: str, headings: Sequence[str]) -> str | None:
    """Find the heading that most likely holds one of our columns."""
    side = ours[-1] if ours[-1] in "12" else "opponent" if ours.startswith("opponent") else ""
    part = {"opponent": "player", "opponent_action": "action", "actions": "action"}.get(
        stem := ours.rstrip("12"), stem
    )
    for pattern in _USUAL[part]:
        for heading in headings:
            # oTree puts a table's name before a dot, and R a dot between two words.
            for text in heading, heading.rpartition(".")[2]:
                words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", text)
                words = [word.lower() for word in words]
                sides = {name for name, marks in _SIDES.items() if marks & set(words)}
                if sides != ({side} if side else set()):
                    break
                rest = "_".join(word for word in words if word not in _SIDES.get(side, ()))
                if re.fullmatch(pattern, rest or "player"):
                    return heading
    return None


def _starred(headings: Sequence[str]) -> list[str]:
    """Write each run of three or more numbered headings as one, with `*` for the number."""
    runs = defaultdict(list)
    for heading in headings:
        runs[re.sub(r"[0-9]+(?=[^0-9]*$)", "*", heading)].append(heading)
    return [each for star, run in runs.items() for each in ([star] if len(run) > 2 else run)]


def _likely(header: Header, sample: Sample) -> Header:
    """Name as many of a shape's columns as the other headings suggest."""
    filled = {name for row in sample for name, cell in zip(header.cells, row, strict=False) if cell}
    for ours in header.shape.columns:
        given = header.options.renames.get(ours)
        if ours in header.found or given == "":
            continue
        spare = _starred(header.unread)
        spare = [each for each in spare if ours in header.shape.lists or "*" not in each]
        if ours in header.shape.who:  # oTree has a column of labels even if nobody has one
            spare = [each for each in spare if each in filled]
        # A heading that the user gave may be a slip.
        near = get_close_matches(given, spare, n=1) if given else [_guess(ours, spare)]
        if near and near[0]:
            header = header.renamed({ours: near[0]})
    return header


def _moves(header: Header, sample: Sample) -> list[str]:
    """List the distinct cells that the first rows have in the columns of moves."""
    places = [at for ours in header.shape.moves for at in header.found.get(ours, ())]
    cells = (row[at].strip() for row in sample for at in places if at < len(row))
    return [cell for cell in dict.fromkeys(cells) if cell]


def _holds_games(header: Header, sample: Sample) -> bool:
    """Say whether the columns of moves seem to hold whole games."""
    return header.is_numbered("actions1") or any(
        cell[0] in "[(" or (len(cell) > 2 >= len(set(cell) - set(",; ")))
        for cell in _moves(header, sample)
    )


def _likely_labels(header: Header, sample: Sample) -> list[str]:
    """Guess the log's two words for the moves, unless they are the usual ones."""
    words = _moves(header, sample)
    if header.shape is BY_GAME and not header.is_numbered("actions1"):
        listed = (re.findall(r"\w+" if re.search(r"\W", cell) else ".", cell) for cell in words)
        words = list(dict.fromkeys(word for each in listed for word in each))
    if len(words) != 2 or {word.lower() for word in words} <= {"c", "d", "cooperate", "defect"}:
        return []
    words.sort(key=lambda word: word.lower() not in _COOPERATING and word[0] not in "cC")
    counts_defections = "defect" in header.headings.get(header.shape.moves[0], "").lower()
    return words[::-1] if counts_defections else words


def _advice(header: Header, sample: Sample) -> str:
    """Say what a header lacks, what it has, and what would most likely read it."""
    likely = max(
        (_likely(attrs.evolve(header, shape=shape), sample) for shape in header.options.shapes),
        key=lambda each: (
            not each.missing,
            _holds_games(each, sample) == (each.shape is BY_GAME),
            each.fit,
        ),
    )
    if header.missing:
        lacking = attrs.evolve(header, shape=likely.shape).missing or header.missing
        names = ", ".join(repr(header.options.renames.get(ours) or ours) for ours in lacking)
        fault = f"the header has no column {names}, for a log with {likely.shape.words}."
    else:
        ours, theirs = next(iter(header.overlooked.items()))
        fault = (
            f"no column {ours!r} would be read, but {theirs!r} seems to be the {ours}. If it is "
            f"something else, add --column {ours}="
        )
    named = [cell for cell in header.cells if cell]
    shown = _starred(named) if len(named) > 30 else named
    headings = ", ".join(repr(cell[:80]) for cell in shown[:60])
    fault += f"\nIts headings are {headings}{', ...' if len(shown) > 60 else ''}."
    if likely.overlooked:
        return fault
    labels = [] if header.options.has_labels else _likely_labels(likely, sample)
    retry = likely.renamed(dict.fromkeys(likely.missing, "NAME")).options.retry(labels)
    lead = "Put a heading for each NAME" if likely.missing else "This would most likely work"
    check = ". Check it first: the label for cooperating must come first" if labels else ""
    return f"{fault}\n{lead}{check}:\n  {retry}"
