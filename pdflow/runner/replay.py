"""Playing a stored run again through the live game code, and holding its record against that."""

from collections.abc import AsyncIterator
from pathlib import Path

import attrs

from pdflow.concurrency import Pace
from pdflow.errors import DivergenceError, PlayError
from pdflow.experiment.design import GameId
from pdflow.parser.parser import PARSER_VERSION, Reading
from pdflow.players.agent import RecordedPolicy
from pdflow.players.context import Reread
from pdflow.runner.driver import Lineup, Round, Seat, asking, decision_of, sample, transcribe
from pdflow.runs import old_games as games
from pdflow.runs.records import GameRecord
from pdflow.runs.stored import StoredRun, stored_design
from pdflow_cache.canonical import differences, to_json
from pdflow_replay.folder import GAMES, MANIFEST, RunFolder
from pdflow_replay.verifier import Recording, verify


@attrs.frozen
class Verification:
    """A run that replayed exactly."""

    digest: str
    games: int
    decisions: int
    notices: tuple[str, ...]
    """What was taken as recorded, and not derived again."""


async def replay(path: Path, external: Seat | None = None) -> Verification:
    """`external` is the caller's own code. What a run names is never imported."""
    folder = RunFolder(path)
    manifest, design, pace = folder.manifest, stored_design(folder), Pace()
    notices = [
        f"The moves of {name} ({player.strategy}) were taken as recorded: its code was not run."
        for name, player in design.external.items()
        if not external
    ]
    rounds = 0

    async def play_again(game: GameId, stored: object, recording: Recording) -> object:
        nonlocal rounds
        try:
            record = games.decode(stored, manifest.format)
        except ValueError as error:
            raise DivergenceError(GAMES, game.id, "its form", str(error), "a game") from None
        if record.id != game.id:
            raise DivergenceError(GAMES, game.id, "game", record.id, game.id)
        reread = recorded_readings(record, notices) if manifest.parser != PARSER_VERSION else None
        match = Lineup(
            design,
            asking(design, manifest.models, recording.complete, reread),
            external or (lambda _, seat: RecordedPolicy(record.intended[seat - 1])),
        ).match(game)
        try:
            course = _compared(sample(match), record)
            expected = (await transcribe(game, match.rules.payoffs, course, pace)).record
        except PlayError as error:
            if external:
                raise
            raise DivergenceError(
                GAMES, game.id, "its course", "a whole game", str(error)
            ) from None
        rounds += expected.rounds
        return games.encode(expected, design)

    digest = await verify(folder, design.plan(), play_again)
    return Verification(digest, design.game_count, 2 * rounds, tuple(notices))


async def replayed(path: Path) -> StoredRun:
    """A run that has replayed: the very one, should its folder change meanwhile."""
    verified, run = await replay(path), StoredRun(path)
    if run.digest != verified.digest:
        raise DivergenceError(MANIFEST, None, "digest", run.digest, verified.digest)
    return run


def recorded_readings(record: GameRecord, notices: list[str]) -> Reread:
    """Follow the parser that a run was played with, and note where today's would differ."""

    def reread(now: Reading, round: int, seat: int, step: str, key: str) -> Reading:
        decision = record.decision_at.get((round, seat))
        asked = dict(decision.asked).get(step) if decision else None
        for number, attempt in enumerate(asked.attempts if asked else (), 1):
            if attempt.key == key and (then := attempt.reading):
                if _gist(then, step) != _gist(now, step):
                    notices.append(
                        f"{record.decision_id(round, seat)}: {step and f'step {step}, '}attempt "
                        f"{number} was read as {_gist(then, step)}. This parser would read "
                        f"{_gist(now, step)}."
                    )
                return then
        return now

    return reread


def _gist(reading: Reading, step: str) -> str:
    if step and not reading.prediction:
        return "characters {}-{}".format(*reading.span) if reading.span else "no answer"
    return f"action {reading.action}, prediction {reading.prediction}"


async def _compared(rounds: AsyncIterator[Round], record: GameRecord) -> AsyncIterator[Round]:
    """Stops at the first decision that differs, before its consequences can hide it."""
    async for round in rounds:
        number = round.state.rounds
        for seat, move in enumerate(round.moves, 1):
            decision = decision_of(move, number, seat)
            then = record.decision_at.get((number, seat)) if record.decisions else None
            played = record.actions[seat - 1][number - 1 : number]
            intended = record.intended[seat - 1][number - 1 : number]
            if (then, played, intended) != (decision, move.played, move.intended):
                recorded = (to_json(then) or {}) | {"action": played, "intended": intended}
                moved = {"action": move.played, "intended": move.intended}
                found = next(differences(recorded, (to_json(decision) or {}) | moved))
                where = record.decision_id(number, seat)
                raise DivergenceError(GAMES, where, found.field, found.left, found.right)
        yield round
