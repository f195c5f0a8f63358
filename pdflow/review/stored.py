"""A finished run, read from its folder."""

from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pdflow.errors import InputError, RecordError
from pdflow.experiment.design import Design, Game
from pdflow.language.parser import PARSER_VERSION
from pdflow.tournament.records import Decision, GameRecord
from pdflow_cache.canonical import from_json, loads
from pdflow_cache.request import Entry, StoredEntry
from pdflow_replay.folder import COMPLETIONS, GAMES, MANIFEST, RunFolder

Row = dict[str, Any]


def stored_design(folder: RunFolder) -> Design:
    manifest = folder.manifest
    if manifest.parser > PARSER_VERSION:
        raise RecordError(
            f"{folder.path / MANIFEST} names parser {manifest.parser}, and this pdflow has parser "
            f"{PARSER_VERSION}. Upgrade pdflow."
        )
    try:
        design = Design.from_json(manifest.experiment)
    except InputError as error:
        raise folder.damaged(MANIFEST, f"experiment: {str(error).rstrip('.')}") from None
    if manifest.models.keys() != design.models.keys():
        raise folder.damaged(MANIFEST, "its models are not those of its experiment")
    if manifest.parser < 1:
        raise folder.damaged(MANIFEST, f"there never was a parser {manifest.parser}")
    return design


def _game_record(stored: object, game: Game, design: Design) -> GameRecord:
    """A line of `games.jsonl` that is shaped like `game`, or else a `ValueError`."""
    record = from_json(stored, GameRecord)
    if record.id != game.id:
        raise ValueError(f"the game {record.id}")
    if any(len(m) != record.rounds or m.strip("CD") for m in (*record.actions, *record.intended)):
        raise ValueError("actions that are not one C or D for each seat and round")
    if not 1 <= record.rounds <= design.rounds:
        raise ValueError(f"{record.rounds} rounds")
    seats = [seat for seat in (1, 2) if game.players[seat - 1] in design.models]
    places = [(round, seat) for seat in seats for round in range(1, record.rounds + 1)]
    if [(d.round, d.seat) for d in record.decisions] != sorted(places):
        raise ValueError("decisions that are not one for each model and round")
    first, second = record.actions
    if record.points != (design.payoffs.total(first, second), design.payoffs.total(second, first)):
        raise ValueError("points that its actions do not give")
    for decision in record.decisions:
        if not _is_possible(decision, design.prompt[game.prompt].asks_prediction):
            place = game.decision_id(decision.round, decision.seat)
            raise ValueError(f"the fields of {place} contradict each other")
    return record


def _is_possible(d: Decision, asks_prediction: bool) -> bool:
    """What audit and the statistics rely on. Only replay shows that a decision is the right one."""
    if not d.attempts or not all(attempt.reading for attempt in d.attempts[:-1]):
        return False
    if (d.prediction and not asks_prediction) or not 0 <= (d.draw or 0) < 1:
        return False
    if d.attempts[-1].reading:
        return d.p_cooperate is None and d.valid_mass is None
    if d.draw is None or d.p_cooperate is None or d.valid_mass is None:
        return False
    predicted = d.prediction is not None
    return 0 <= d.p_cooperate <= 1 and 0 <= d.valid_mass <= 4 and predicted == asks_prediction


class StoredRun:
    """Opening a run checks its digests, so no number is ever taken from an edited file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = RunFolder(path)
        self.manifest = self.folder.manifest
        self.digest = self.folder.check_digests()
        self.design = stored_design(self.folder)

    @cached_property
    def games(self) -> list[GameRecord]:
        """In canonical order."""
        games = []
        lines = zip_longest(self.design.plan(), self.folder.lines(GAMES))
        for number, (game, line) in enumerate(lines, 1):
            try:
                if game is None or line is None:
                    raise ValueError("too many or too few games")
                games.append(_game_record(loads(line), game, self.design))
            except ValueError as error:
                raise self.folder.damaged(GAMES, f"line {number}: {error}") from None
        return games

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """By key. Holds every key that a decision names."""
        entries = {}
        for number, line in enumerate(self.folder.lines(COMPLETIONS), 1):
            try:
                entry = StoredEntry.decode(line).checked()
            except ValueError as error:
                raise self.folder.damaged(COMPLETIONS, f"line {number}: {error}") from None
            entries[entry.request.key] = entry
        for game in self.games:
            answers = len(self.design.prompt[game.prompt].answers)
            for attempt in (a for decision in game.decisions for a in decision.attempts):
                found = entries.get(attempt.key)
                scores = 0 if attempt.reading else answers
                if not found or len(found.completion.scores or ()) != scores:
                    raise self.folder.damaged(COMPLETIONS, f"{attempt.key} of {game} is missing")
        return entries

    @property
    def decisions(self) -> int:
        """Of all players: one for each seat and round."""
        return sum(2 * game.rounds for game in self.games)

    def row(self, game: GameRecord, round: int, seat: int) -> Row:
        """One player's round, as `export` gives it."""
        action, opponent_action = (
            game.actions[seat - 1][round - 1],
            game.actions[2 - seat][round - 1],
        )
        decision = game.decision_at.get((round, seat))
        attempts = decision.attempts if decision else ()
        replies = [self.entries[a.key].completion.text for a in attempts if a.reading]
        return {
            "id": game.decision_id(round, seat),
            "prompt": game.prompt,
            "game": game.game,
            "round": round,
            "seat": seat,
            "player": game.players[seat - 1],
            "opponent": game.players[2 - seat],
            "action": action,
            "opponent_action": opponent_action,
            "intended": game.intended[seat - 1][round - 1],
            "points": self.design.payoffs.points(action, opponent_action),
            "prediction": decision.prediction if decision else None,
            "p_cooperate": decision.p_cooperate if decision else None,
            "valid_mass": decision.valid_mass if decision else None,
            "status": decision.status if decision else "ok",
            "reply": replies[-1] if replies else None,
            "key": attempts[-1].key if attempts else None,
        }

    def rows(self) -> Iterator[Row]:
        for game in self.games:
            for round in range(1, game.rounds + 1):
                yield self.row(game, round, 1)
                yield self.row(game, round, 2)
