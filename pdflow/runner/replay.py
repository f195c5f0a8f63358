"""Replay: play a stored run again through the live game code, and compare its record."""

from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import attrs

from pdflow.concurrency import Pace
from pdflow.errors import DivergenceError, InputError, PlayError, suggest
from pdflow.experiment.design import Design, GameId
from pdflow.games.game import Game
from pdflow.games.view import View
from pdflow.parser.parser import PARSER_VERSION, Reading
from pdflow.players.context import Agent, Reread
from pdflow.runner.driver import Lineup, Move, play, transcribe
from pdflow.runner.machines import play_machines
from pdflow.runs.encoding import decode_game, encode_game
from pdflow.runs.records import GameRecord
from pdflow.runs.rows import Place
from pdflow.runs.stored import IMPORTED, StoredRun, stored_design
from pdflow_cache.canonical import differences, to_json
from pdflow_cache.request import Complete, Completion, ModelIdentity, Request
from pdflow_replay.folder import COMPLETIONS, GAMES, MANIFEST, RunFolder
from pdflow_replay.verifier import Recording, verify


@attrs.frozen
class Verification:
    """A run that replayed exactly."""

    digest: str
    games: int
    decisions: int
    notices: tuple[str, ...]
    """The notices of what was taken as recorded, and not derived again."""


async def replay(path: Path, code: Mapping[str, Agent] | None = None) -> Verification:
    """Verify a run or a log, or raise a `DivergenceError` at the first thing that differs.

    `code` is the caller's own, by player. What a run names is never imported.
    """
    folder = RunFolder(path, kind=None)
    if folder.manifest.kind == IMPORTED:
        return _check_log(StoredRun(path))
    folder.require("run")
    manifest, design, pace, code = folder.manifest, stored_design(folder), Pace(), code or {}
    notices = [
        f"The {'calls, messages and choices' if player.deliberates else 'moves'} of {name} "
        f"({player.label}) were taken as recorded: its code was not run."
        for name, player in design.external.items()
        if name not in code
    ]
    moves = 0

    async def play_again(game: GameId, stored: object, recording: Recording) -> object:
        nonlocal moves
        try:
            record = decode_game(stored, manifest.format)
        except ValueError as error:
            raise DivergenceError(GAMES, game.id, "its form", str(error), "a game") from None
        if record.id != game.id:
            raise DivergenceError(GAMES, game.id, "game", record.id, game.id)
        moves += sum(map(len, record.actions))
        # If the short cut gives another game, the driver names the first move that differs.
        if (again := await play_machines(design, game, pace)) and again == record:
            return encode_game(again, design)
        reread = recorded_readings(record, notices) if manifest.parser != PARSER_VERSION else None
        complete: Complete = recording.complete
        if any(design.player[name].is_custom for name in game.players):
            complete = _read_ahead(recording, record, manifest.models)
        match = Lineup(design, manifest.models, complete, code).match(game, record, reread)
        try:
            course = compared(play(match), record, match.rules.game)
            with suspecting(code.keys() & set(game.players)):
                expected = (await transcribe(match, course, pace)).record
        except PlayError as error:
            if code:
                raise
            found = "its course", "a whole game", str(error)
            raise DivergenceError(GAMES, game.id, *found) from None
        return encode_game(expected, design)

    digest = await verify(folder, design.plan(), play_again)
    return Verification(digest, design.game_count, moves, tuple(notices))


@contextmanager
def suspecting(players: Collection[str]) -> Iterator[None]:
    """Point a divergence at the outside code of some players, since no run records code."""
    try:
        yield
    except DivergenceError as error:
        if players:
            error.advice = (
                f"The code given for {' or '.join(sorted(players))} may not be the code that "
                "played, or may depend on more than its game. If the run replays without that "
                "code, the run itself is whole."
            )
        raise


def check_agents(design: Design, names: Iterable[str]) -> None:
    """Refuse code that is given for a player which is no user's agent."""
    known = [player.name for player in design.players if player.is_custom]
    for name in (name for name in names if name not in known):
        remedy = suggest(str(name), known) if known else "It has none."
        raise InputError(f"the run has no agent {name!r}. {remedy}")


def _read_ahead(
    recording: Recording, record: GameRecord, models: Mapping[str, ModelIdentity]
) -> Complete:
    """Take a game's completions before it is played, since agents may ask in any order."""
    seats = {key: each.seat for each in record.decisions for key in each.keys()}  # noqa: SIM118
    for entry in recording.read_ahead(seats):
        asked = dict(enumerate(record.players, 1)).get(seats.get(entry.request.key, 0), "")
        if entry.request.key in seats and entry.request.model != models.get(asked):
            found = str(entry.request.model), str(models.get(asked))
            raise DivergenceError(COMPLETIONS, record.id, "request.model", *found)

    async def complete(request: Request) -> Completion:
        if request.key not in seats:
            said = request.messages[-1].content
            raise DivergenceError(COMPLETIONS, None, "a call", "(no such call)", said)
        return await recording.complete(request)

    return complete


def _check_log(run: StoredRun) -> Verification:
    assert run.log
    notices = (
        "This is an imported log. Its games are whole, and are those that the digest names. "
        "No move was played again or verified: a log has no prompts, replies or draws.",
        f"Its source had the digest {run.log.source.digest}. To verify that the games came from "
        "that file, import it again and compare the two folders' digests.",
    )
    return Verification(run.digest, len(run.games), run.decisions, notices)


def opened_as_verified(path: Path, digest: str) -> StoredRun:
    """Open the very run that was verified, should its folder have changed meanwhile."""
    if (run := StoredRun(path)).digest != digest:
        raise DivergenceError(MANIFEST, None, "digest", run.digest, digest)
    return run


def recorded_readings(record: GameRecord, notices: list[str]) -> Reread:
    """Follow the parser that a run was played with, and note where today's would differ."""

    def reread(now: Reading, view: View, step: str, key: str) -> Reading:
        place = Place(record, view.setting.rules.game, view.round, view.turn)
        asked = dict(place.decision.asked).get(step) if place.decision else None
        for number, attempt in enumerate(asked.attempts if asked else (), 1):
            if attempt.key == key and (then := attempt.reading):
                if _gist(then, step) != _gist(now, step):
                    notices.append(
                        f"{place.id}: {step and f'step {step}, '}attempt {number} was read as "
                        f"{_gist(then, step)}. This parser would read {_gist(now, step)}."
                    )
                return then
        return now

    return reread


def _gist(reading: Reading, step: str) -> str:
    if step and reading.prediction is None:
        return "characters {}-{}".format(*reading.span) if reading.span else "no answer"
    return f"action {reading.action}, prediction {reading.prediction}"


async def compared(
    rounds: AsyncIterator[list[Move]], record: GameRecord, game: Game
) -> AsyncIterator[list[Move]]:
    """Stop at the first decision that differs, before its consequences can hide it."""
    round = 0
    async for moves in rounds:
        round += 1
        for turn, move in enumerate(moves):
            then = Place(record, game, round, turn).decision if record.decisions else None
            played = record.at(record.actions, round, turn)
            intended = record.at(record.intended, round, turn)
            if (then, played, intended) != (move.decision, move.played, move.intended):
                recorded = (to_json(then) or {}) | {"action": played, "intended": intended}
                moved = {"action": move.played, "intended": move.intended}
                found = next(differences(recorded, (to_json(move.decision) or {}) | moved))
                where = Place(record, game, round, turn).id
                raise DivergenceError(GAMES, where, found.field, found.left, found.right)
        yield moves
