"""An imported log as it is stored. Never change these types' fields; a new one is `added`."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.matrix import OUTCOMES, SEATS, Matrix
from pdflow.importer import cells
from pdflow_cache.canonical import added, from_json, loads
from pdflow_replay.folder import GAMES, MANIFEST, RunFolder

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


Row = dict[str, Any]

UNNAMED = "-"
"""In an id, an opponent that the log does not name. No player can be called so."""


@lru_cache(maxsize=4096)
def _is_name(name: str | None) -> bool:
    return name is None or (bool(name) and cells.name(name) == name)


def _check_cells(names: Iterable[str | None], points: Iterable[Iterable[float]]) -> None:
    """A folder gets the checks of a file, since it may come from anyone."""
    try:
        if not all(map(_is_name, names)):
            raise ValueError("names that no log has")
        for each in {number for numbers in points for number in numbers}:
            values.points(each)
    except InputError:
        raise ValueError("names or points that no log has") from None


class StoredLog:
    """Its files are checked when it opens and as they are read, so an edit gives no number."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = RunFolder(path, kind=KIND)
        self.manifest = self.folder.manifest
        self.folder.check_files()
        self.digest = self.folder.check_manifest()
        try:
            self.log = from_json(self.manifest.experiment, Log)
            self.source = from_json(self.manifest.source, Source)
            _check_cells([], (cell for each in self.log.conditions for cell in each.payoffs or ()))
        except ValueError as error:
            raise self.folder.damaged(MANIFEST, error) from None
        self._stored = {
            each.name: Matrix(each.payoffs, self.log.lower_is_better) if each.payoffs else None
            for each in self.log.conditions
        }

    @cached_property
    def matrices(self) -> dict[str, Matrix | None]:
        """Each condition's matrix, if `--payoffs` gave it or the log's own rows show all of it.

        Format 2 filled the cells that no row shows from an assumed symmetry.
        """
        if self.source.payoffs:
            return self._stored
        shown: dict[str, set[tuple[int, tuple[str, str]]]] = {name: set() for name in self._stored}
        whole = len(SEATS) * len(OUTCOMES)
        for game in self._games:
            if self._stored[game.condition] and len(seen := shown[game.condition]) < whole:
                seen.update(product(game.seats, zip(*game.actions, strict=True)))
        return {name: m if len(shown[name]) == whole else None for name, m in self._stored.items()}

    @cached_property
    def games(self) -> list[LoggedGame]:
        """The games by condition, pair and number, with their own points where no matrix tells."""
        return [
            attrs.evolve(game, points=tuple(game.points_of(seat, stored) for seat in game.seats))
            if (stored := self._stored[game.condition]) and not self.matrices[game.condition]
            else game
            for game in self._games
        ]

    @cached_property
    def _games(self) -> list[LoggedGame]:
        games: list[LoggedGame] = []
        pairs: set[object] = set()
        units: dict[object, bool] = {}
        for number, line in enumerate(self.folder.lines(GAMES), 1):
            try:
                game = self._checked(from_json(loads(line), LoggedGame))
                pair = game.condition, game.players
                same = games and pair == (games[-1].condition, games[-1].players)
                if game.game != (games[-1].game + 1 if same else int(pair not in pairs) or None):
                    raise ValueError("a game out of its place")
                for seat in game.seats:
                    owner, known = (game.condition, game.players[seat - 1]), bool(game.subject)
                    if units.setdefault(owner, known) != known:
                        raise ValueError("a player with subjects in only some of its games")
            except ValueError as error:
                raise self.folder.damaged(GAMES, f"line {number}: {error}") from None
            pairs.add(pair)
            games.append(game)
        if {game.condition for game in games} != self._stored.keys() or not games:
            raise self.folder.damaged(GAMES, "a condition has no games")
        return games

    def _checked(self, game: LoggedGame) -> LoggedGame:
        if game.condition not in self._stored:
            raise ValueError("an unknown condition")
        if not game.rounds or any(len(m) != game.rounds or m.strip("CD") for m in game.actions):
            raise ValueError("actions that are not one C or D for each seat and round")
        if game.seats not in ((1,), (2,), SEATS):
            raise ValueError("seats that no log has")
        _check_cells([game.condition, *game.players, game.subject, game.logged_game], game.points)
        if not all(game.players[seat - 1] for seat in game.seats):
            raise ValueError("a player with no name")
        matrix = self._stored[game.condition]
        own = len(game.seats) * (self.log.has_points and not matrix)
        if list(map(len, game.points)) != [game.rounds] * own:
            raise ValueError("points that are not one for each move")
        return game

    @property
    def decisions(self) -> int:
        """Those that the log has rows of."""
        return sum(len(game.seats) * game.rounds for game in self.games)

    def rows(self) -> Iterator[Row]:
        """As a run's, with nothing where a log knows nothing."""
        for game in self.games:
            id = "/".join([game.condition, *(name or UNNAMED for name in game.players)])
            points = {s: game.points_of(s, self.matrices[game.condition]) for s in game.seats}
            for index in range(game.rounds):
                for seat in game.seats:
                    yield {
                        "id": f"{id}/{game.game}/{index + 1}/{seat}",
                        "prompt": "",
                        "game": game.game,
                        "round": index + 1,
                        "seat": seat,
                        "player": game.players[seat - 1],
                        "opponent": game.players[2 - seat],
                        "action": game.actions[seat - 1][index],
                        "opponent_action": game.actions[2 - seat][index],
                        "intended": game.actions[seat - 1][index],
                        "points": points[seat][index] if points[seat] else None,
                        **dict.fromkeys(("prediction", "p_cooperate", "valid_mass")),
                        "status": "ok",
                        **dict.fromkeys(("reply", "key")),
                        "condition": game.condition,
                        "steps": {},
                        "factors": {},
                        "subject": game.subject,
                        "logged_game": game.logged_game,
                    }
