"""The finished games of a run that has stopped, or is still going."""

from functools import cached_property
from itertools import takewhile
from pathlib import Path

from pdflow.errors import RecordError
from pdflow.runs import old_games as games
from pdflow.runs.records import GameRecord
from pdflow.runs.stored import Row, StoredRun, checked_game, stored_design
from pdflow_cache.canonical import loads
from pdflow_replay.folder import GAMES, MANIFEST, RunFolder


def open_run(path: Path, *, partial: bool) -> StoredRun:
    """A finished run opens whole and checked, whatever `partial` says."""
    folder = RunFolder(path, unfinished=partial)
    return StoredRun(path) if folder.is_finished else PartialRun(folder)


class PartialRun(StoredRun):
    """No digest covers it yet. Each game and completion is still checked by itself."""

    def __init__(self, folder: RunFolder) -> None:
        self.path, self.folder, self.manifest = folder.path, folder, folder.manifest
        if folder.manifest_edited:
            raise folder.damaged(MANIFEST, "it does not match its checksum")
        self.digest = "unfinished"
        self.design = stored_design(folder)
        if not self.games:
            raise RecordError(
                f"The run {self.path} has no finished game yet. Its replies are in the cache: "
                "repeat the `pdflow run` command that began it."
            )
        self.caution = (
            f"Partial results: this run is unfinished, with {len(self.games):,} of its "
            f"{self.design.game_count:,} games. They are no random sample of the plan, and no "
            "digest covers them."
        )

    @cached_property
    def games(self) -> list[GameRecord]:
        """In canonical order, with gaps. A kill can leave the last without their completions."""
        records, plan = [], self.design.plan()
        for number, line in enumerate(self.folder.lines(GAMES), 1):
            try:
                record = games.decode(loads(line), self.manifest.format)
                if not (game := next((each for each in plan if each.id == record.id), None)):
                    raise ValueError(f"the game {record.id} is out of place")
                records.append(checked_game(record, game, self.design))
            except ValueError as error:
                raise self.folder.damaged(GAMES, f"line {number}: {error}") from None
        return list(takewhile(self._is_whole, records))

    def _is_whole(self, game: GameRecord) -> bool:
        asked = (each for decision in game.decisions for _, each in decision.asked)
        return all(attempt.key in self._recorded for each in asked for attempt in each.attempts)

    def row(self, game: GameRecord, round: int, seat: int) -> Row:
        return super().row(game, round, seat) | {"partial": True}
