"""A stored folder, opened: a played run, an imported log or a probe. Opening it runs no code."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import takewhile, zip_longest
from pathlib import Path

from pdflow.errors import DivergenceError, InputError, RecordError
from pdflow.experiment.design import Condition, Design, GameId
from pdflow.parser.parser import PARSER_VERSION
from pdflow.players.decoding import Role
from pdflow.runs.encoding import decode_design, decode_game
from pdflow.runs.logs import ImportedLog, read_log
from pdflow.runs.records import GameRecord
from pdflow_cache.canonical import loads
from pdflow_cache.request import Completion, Entry, Request, StoredEntry
from pdflow_replay.folder import COMPLETIONS, GAMES, MANIFEST, RunFolder
from pdflow_replay.packing import Entries, with_threads

RUN, IMPORTED, PROBE = "run", "imported", "probe"
"""The kinds of folder."""


def stored_design(folder: RunFolder) -> Design:
    """Read the experiment of a run or a probe from its manifest."""
    manifest = folder.manifest
    if manifest.kind == IMPORTED:
        folder.require(RUN)
    if manifest.parser > PARSER_VERSION:
        raise RecordError(
            f"{folder.path / MANIFEST} names parser {manifest.parser}, and this pdflow has parser "
            f"{PARSER_VERSION}. Upgrade pdflow."
        )
    try:
        design = decode_design(manifest.experiment, manifest.format)
    except InputError as error:
        raise folder.damaged(MANIFEST, f"experiment: {str(error).rstrip('.')}") from None
    if manifest.models.keys() != design.models.keys():
        raise folder.damaged(MANIFEST, "its models are not those of its experiment")
    if manifest.parser < 1:
        raise folder.damaged(MANIFEST, f"there never was a parser {manifest.parser}")
    return design


class StoredRun:
    """A folder whose files are checked when it opens and as they are read.

    Asking for what its kind lacks, such as the design of a log, raises an `InputError`.
    """

    def __init__(self, path: Path, *, partial: bool = False) -> None:
        """Open a folder. With `partial`, an unfinished run opens too, though it has no digest."""
        self.path = path
        self.folder = folder = RunFolder(path, kind=None, unfinished=True)
        self.manifest, self.kind = folder.manifest, folder.manifest.kind
        self.is_finished = folder.is_finished
        if not (partial and self.kind == RUN):
            folder.require_finished()
        if self.is_finished:
            folder.check_files()
        elif folder.manifest_edited:
            raise folder.damaged(MANIFEST, "it does not match its checksum")
        self.digest = folder.check_manifest() if self.is_finished else "unfinished"
        self.log: ImportedLog | None = read_log(folder) if self.kind == IMPORTED else None
        self.conditions: Mapping[str, Condition] = (self.log or self.design).conditions
        if not (self.is_finished or self.games):
            raise RecordError(
                f"The run {path} has no finished game yet. Its replies are in the cache: "
                "repeat the `pdflow run` command that began it."
            )

    @cached_property
    def design(self) -> Design:
        return stored_design(self.folder)

    @property
    def caution(self) -> str | None:
        """The warning that must go with anything shown of an unfinished run."""
        if self.is_finished:
            return None
        return (
            f"Partial results: this run is unfinished, with {len(self.games):,} of its "
            f"{self.design.game_count:,} games. They are no random sample of the plan, and no "
            "digest covers them."
        )

    def _damaged(self, name: str, reason: str) -> RecordError:
        """Describe damage. A file that is not the one that the digest names is reported as that."""
        self.folder.check_files()
        return self.folder.damaged(name, reason)

    @cached_property
    def games(self) -> list[GameRecord]:
        """The games in canonical order. An unfinished run's have gaps."""
        if self.log:
            return self.log.games
        self.folder.require(RUN)
        if self.is_finished:
            return list(self._read_games())
        # A kill can leave the last games without their completions.
        return list(takewhile(self._has_entries, list(self._read_games())))

    def _read_games(self) -> Iterator[GameRecord]:
        plan, lines = self.design.plan(), self.folder.lines(GAMES)
        for number, (game, line) in enumerate(
            zip_longest(plan if self.is_finished else (), lines), 1
        ):
            try:
                if line is None or (self.is_finished and game is None):
                    raise ValueError("too many or too few games")
                record = decode_game(loads(line), self.manifest.format)
                planned = game or next((each for each in plan if each.id == record.id), None)
                if not planned:
                    raise ValueError(f"the game {record.id} is out of place")
                _check_game(record, planned, self.design)
            except ValueError as error:
                raise self._damaged(GAMES, f"line {number}: {error}") from None
            yield record

    def _has_entries(self, game: GameRecord) -> bool:
        return all(key in self._recorded for each in game.decisions for key in each.keys())  # noqa: SIM118

    @cached_property
    def _recorded(self) -> Entries:
        entries = Entries()
        for number, line, thread in with_threads(self.folder.lines(COMPLETIONS)):
            try:
                entry = StoredEntry.decode(line).checked(line)
            except ValueError as error:
                raise self._damaged(COMPLETIONS, f"line {number}: {error}") from None
            entries.add(entry, thread)
        return entries

    @cached_property
    def entries(self) -> Mapping[str, Entry]:
        """The requests and completions by key. It holds every key that a decision names."""
        entries = self._recorded
        for game in self.games if self.kind == RUN else ():
            is_whole = self._has_entries(game)
            for decision in game.decisions:
                player = self.design.player[game.players[decision.seat - 1]]
                role = self.conditions[game.condition].roles.get(player.name)
                if not is_whole or (role and not player.could_ask(decision, role, entries)):
                    raise self._damaged(COMPLETIONS, f"a request of {game} is missing")
        return entries

    async def complete(self, request: Request) -> Completion:
        """Answer a request from the run's own records."""
        if request.key not in self.entries:
            raise DivergenceError(COMPLETIONS, None, "key", "(absent)", request.key)
        return self.entries[request.key].completion

    def role(self, game: GameId, seat: int) -> Role:
        """Return the prompt and decoding of the model in a seat."""
        return self.conditions[game.condition].roles[game.players[seat - 1]]

    @property
    def decisions(self) -> int:
        """The number of moves of all players. A log counts those that it has rows of."""
        return sum(
            game.rounds * len(game.origin.seats if game.origin else game.actions)
            for game in self.games
        )


def _check_game(record: GameRecord, planned: GameId, design: Design) -> None:
    """Raise a `ValueError` unless a record has the shape of its game. Only replay shows more."""
    condition = design.conditions[planned.condition]
    game = condition.rules.game
    if GameId(record.condition, record.players, record.game) != planned:
        raise ValueError(f"the game {record.id}")
    if not game.is_legal(record.actions, record.intended):
        raise ValueError("actions that are not one legal action for each turn and round")
    if not 1 <= record.rounds <= condition.rules.rounds:
        raise ValueError(f"{record.rounds} rounds")
    turns = [
        (seat, index)
        for index, stage in enumerate(game.stages)
        for seat in stage.seats
        if design.player[record.players[seat - 1]].deliberates
    ]
    places = (
        [(round, *turn) for round in range(1, record.rounds + 1) for turn in turns] if turns else []
    )
    if [(d.round, d.seat, d.stage) for d in record.decisions] != places:
        raise ValueError("decisions that are not one for each model and round")
    if record.points != game.totals(record.actions):
        raise ValueError("points that its actions do not give")
    for d in record.decisions:
        name = record.players[d.seat - 1]
        if not (
            0 <= (d.draw or 0) < 1
            and design.player[name].could_make(d, condition.roles.get(name), game)
        ):
            place = record.decision_id(d.round, d.seat, game.suffixes[game.stages[d.stage].name])
            raise ValueError(f"the fields of {place} contradict each other")
