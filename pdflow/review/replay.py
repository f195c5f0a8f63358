"""Playing a stored run again through the live game code, and holding its record against that."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from pdflow.errors import DivergenceError, PlayError
from pdflow.experiment.design import Design, Game
from pdflow.game.rules import Action
from pdflow.language.parser import PARSER_VERSION, Reading
from pdflow.review.stored import stored_design
from pdflow.tournament.model_seat import Move, Read
from pdflow.tournament.outsiders import Outsider, SeatOutsider
from pdflow.tournament.play import Table, play
from pdflow.tournament.records import GameRecord
from pdflow_cache.canonical import differences, from_json, to_json
from pdflow_replay.folder import GAMES, RunFolder
from pdflow_replay.verifier import Recording, verify


@attrs.frozen
class Verification:
    """A run that replayed exactly."""

    digest: str
    games: int
    decisions: int
    notices: tuple[str, ...]
    """What was taken as recorded, and not derived again."""


async def replay(path: Path, outsiders: SeatOutsider | None = None) -> Verification:
    """`outsiders` is the caller's own code. What a run names is never imported."""
    folder = RunFolder(path)
    design = stored_design(folder)
    notices = [
        f"The moves of {name} ({player.strategy}) were taken as recorded: its code was not run."
        for name, player in design.outsiders.items()
        if not outsiders
    ]
    rounds = 0

    async def play_again(game: Game, stored: object, recording: Recording) -> GameRecord:
        nonlocal rounds
        try:
            record = from_json(stored, GameRecord)
        except ValueError as error:
            raise DivergenceError(GAMES, game.id, "its form", str(error), "a game") from None
        if record.id != game.id:
            raise DivergenceError(GAMES, game.id, "game", record.id, game.id)
        old_parser = folder.manifest.parser != PARSER_VERSION
        table = Table(
            design,
            folder.manifest.models,
            recording.complete,
            outsiders or (lambda game, seat: _as_recorded(record, seat)),
            read=recorded_readings(design, record, notices) if old_parser else None,
            watch=lambda round, moves, actions: _compare(record, round, moves, actions),
            in_turn=True,
        )
        try:
            expected = (await play(table, game)).record
        except PlayError as error:
            if outsiders:
                raise
            raise DivergenceError(
                GAMES, game.id, "its course", "a whole game", str(error)
            ) from None
        rounds += expected.rounds
        return expected

    digest = await verify(folder, design.plan(), play_again)
    return Verification(digest, design.game_count, 2 * rounds, tuple(notices))


def _as_recorded(record: GameRecord, seat: int) -> Outsider:
    def move(played: int) -> str:
        # Any other letter is played as C, and then reported as the difference that it is.
        return "D" if record.intended[seat - 1][played : played + 1] == "D" else "C"

    return lambda history: move(len(history.own))


def recorded_readings(design: Design, record: GameRecord, notices: list[str]) -> Read:
    """Follow the parser that a run was played with, and note where today's would differ."""

    def read(reply: str, round: int, seat: int, attempt: int) -> Reading:
        now = design.prompt[record.prompt].read(reply)
        decision = record.decision_at.get((round, seat))
        recorded = decision.attempts[attempt - 1 : attempt] if decision else ()
        then = (recorded[0].reading if recorded else None) or now
        if (then.action, then.prediction) != (now.action, now.prediction):
            notices.append(
                f"{record.decision_id(round, seat)}: attempt {attempt} was read as action "
                f"{then.action}, prediction {then.prediction}. This parser would read action "
                f"{now.action}, prediction {now.prediction}."
            )
        return then

    return read


def _compare(
    record: GameRecord, round: int, moves: Sequence[Move], actions: Sequence[Action]
) -> None:
    for seat, (move, action) in enumerate(zip(moves, actions, strict=True), 1):
        decision = record.decision_at.get((round, seat))
        played = record.actions[seat - 1][round - 1 : round]
        intended = record.intended[seat - 1][round - 1 : round]
        if (decision, played, intended) != (move.decision, action, move.action):
            recorded = (to_json(decision) or {}) | {"action": played, "intended": intended}
            expected = (to_json(move.decision) or {}) | {"action": action, "intended": move.action}
            found = next(differences(recorded, expected))
            where = record.decision_id(round, seat)
            raise DivergenceError(GAMES, where, found.field, found.left, found.right)
