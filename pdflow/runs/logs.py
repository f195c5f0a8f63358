"""An imported log as it is stored, and its reading as the conditions and games of a run.

Never change the fields of these classes. A new one is `added`.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import product

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.experiment.design import Condition
from pdflow.games.matrix import OUTCOMES, SEATS, Cell, Matrix, TwoByTwo
from pdflow.games.rules import Rules
from pdflow.runs.records import UNNAMED, GameRecord, Origin
from pdflow_cache.canonical import added, from_json, loads
from pdflow_replay.folder import GAMES, MANIFEST, RunFolder

MAX_NAME = 200
"""The most characters of a name in a log."""


@attrs.frozen
class LoggedCondition:
    name: str
    payoffs: tuple[Cell, Cell, Cell, Cell] | None
    """Both seats' points for each outcome, if they are known."""


@attrs.frozen
class Log:
    """The manifest's `experiment`."""

    conditions: tuple[LoggedCondition, ...]
    has_points: bool
    lower_is_better: bool = added(False)


@attrs.frozen(kw_only=True)
class LogSource:
    """The manifest's `source`: the log, and how it was read."""

    digest: str
    rows: int
    columns: dict[str, str]
    labels: dict[str, str]
    payoffs: tuple[float, ...] | None
    lower_is_better: bool | None = added(None)
    """The direction of the points that the user gave, or None if neither flag was given."""
    files: tuple[tuple[str, str], ...] = added(())
    """Each file's name and digest, if there were several or a name was read as a column."""
    sheet: str | None = added(None)
    left_out: int = added(0)
    """The number of rows that held no move. `rows` counts the others."""


@attrs.frozen(kw_only=True)
class LoggedGame:
    """A line of `games.jsonl`. The last four fields are those of an `Origin`."""

    condition: str
    players: tuple[str | None, str | None]
    """The name in each seat, or None for an opponent that the log does not name."""
    game: int
    """The game's number, counted from 1 for each condition and pair."""
    actions: tuple[str, str]
    seats: tuple[int, ...]
    subject: str | None = added(None)
    logged_game: str | None = added(None)
    points: tuple[tuple[float, ...], ...] = added(())


@attrs.frozen
class ImportedLog:
    """The whole content of an imported log's folder."""

    log: Log
    source: LogSource
    conditions: dict[str, Condition]
    games: list[GameRecord]
    """The games by condition, pair and number."""


def read_log(folder: RunFolder) -> ImportedLog:
    """Read a log's folder. It gets the checks of a file, since it may come from anyone."""
    try:
        log = from_json(folder.manifest.experiment, Log)
        source = from_json(folder.manifest.source, LogSource)
        _check_cells([], (cell for each in log.conditions for cell in each.payoffs or ()))
    except ValueError as error:
        raise folder.damaged(MANIFEST, error) from None
    stored = {
        each.name: Matrix(each.payoffs, lower_is_better=log.lower_is_better)
        for each in log.conditions
        if each.payoffs
    }
    games = _games(folder, log, stored)
    known = stored if source.payoffs else _shown(stored, games)
    unknown = TwoByTwo(lower_is_better=log.lower_is_better)
    conditions = {
        each.name: Condition(each.name, "", {}, Rules(game=known.get(each.name, unknown)), {}, {})
        for each in log.conditions
    }
    assumed = {name: matrix for name, matrix in stored.items() if name not in known}
    return ImportedLog(log, source, conditions, [_record(game, assumed) for game in games])


def _shown(stored: Mapping[str, Matrix], games: Iterable[LoggedGame]) -> dict[str, Matrix]:
    """Keep the matrices whose every cell some row shows. Format 2 filled others by symmetry."""
    shown: dict[str, set[object]] = {name: set() for name in stored}
    whole = len(SEATS) * len(OUTCOMES)
    for game in games:
        if game.condition in shown and len(seen := shown[game.condition]) < whole:
            seen.update(product(game.seats, zip(*game.actions, strict=True)))
    return {name: matrix for name, matrix in stored.items() if len(shown[name]) == whole}


def _record(game: LoggedGame, assumed: Mapping[str, Matrix]) -> GameRecord:
    points = game.points
    if matrix := assumed.get(game.condition):
        paid = list(map(matrix.pay, zip(*game.actions, strict=True)))
        points = tuple(tuple(each[seat - 1] for each in paid) for seat in game.seats)
    players = game.players[0] or UNNAMED, game.players[1] or UNNAMED
    origin = Origin(game.seats, game.subject, game.logged_game, points)
    return GameRecord(
        game.condition, players, game.game, game.actions, game.actions, (), (), origin
    )


def _games(folder: RunFolder, log: Log, matrices: Mapping[str, Matrix]) -> list[LoggedGame]:
    games: list[LoggedGame] = []
    pairs: set[object] = set()
    has_subjects: dict[object, bool] = {}
    names = {condition.name for condition in log.conditions}
    for number, line in enumerate(folder.lines(GAMES), 1):
        try:
            game = from_json(loads(line), LoggedGame)
            if game.condition not in names:
                raise ValueError("an unknown condition")
            _check_game(game, has_points=log.has_points and game.condition not in matrices)
            pair = game.condition, game.players
            goes_on = games and pair == (games[-1].condition, games[-1].players)
            if game.game != (games[-1].game + 1 if goes_on else None if pair in pairs else 1):
                raise ValueError("a game out of its place")
            for seat in game.seats:
                owner, known = (game.condition, game.players[seat - 1]), bool(game.subject)
                if has_subjects.setdefault(owner, known) != known:
                    raise ValueError("a player with subjects in only some of its games")
        except ValueError as error:
            raise folder.damaged(GAMES, f"line {number}: {error}") from None
        pairs.add(pair)
        games.append(game)
    if {game.condition for game in games} != names or not games:
        raise folder.damaged(GAMES, "a condition has no games")
    return games


def _check_game(game: LoggedGame, *, has_points: bool) -> None:
    rounds = len(game.actions[0])
    if not (rounds and TwoByTwo().is_legal(game.actions, game.actions)):
        raise ValueError("actions that are not one C or D for each seat and round")
    if game.seats not in ((1,), (2,), SEATS):
        raise ValueError("seats that no log has")
    _check_cells([game.condition, *game.players, game.subject, game.logged_game], game.points)
    if not all(game.players[seat - 1] for seat in game.seats):
        raise ValueError("a player with no name")
    if list(map(len, game.points)) != [rounds for _ in game.seats if has_points]:
        raise ValueError("points that are not one for each move")


def _check_cells(names: Iterable[str | None], points: Iterable[Iterable[float]]) -> None:
    try:
        if not all(map(_is_name, names)):
            raise ValueError("names that no log has")
        for each in {number for numbers in points for number in numbers}:
            values.points(each)
    except InputError:
        raise ValueError("names or points that no log has") from None


@lru_cache(maxsize=4096)
def _is_name(name: str | None) -> bool:
    return name is None or (
        0 < len(name) <= MAX_NAME and name != UNNAMED and values.is_visible(name)
    )
