"""A finished run, read from its folder."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pdflow.errors import DivergenceError, InputError, RecordError
from pdflow.experiment.conditions import Role
from pdflow.experiment.design import Design, GameId
from pdflow.games.matrix import OUTCOMES
from pdflow.games.view import State
from pdflow.parser.parser import PARSER_VERSION
from pdflow.players.agent import RecordedPolicy
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.steps import Step
from pdflow.runner.driver import Lineup, asking
from pdflow.runs import encoding as experiments
from pdflow.runs import old_games as games
from pdflow.runs.records import Decision, GameRecord, StepRecord
from pdflow_cache.canonical import loads
from pdflow_cache.request import Completion, Entry, Request, StoredEntry
from pdflow_replay.entries import Entries
from pdflow_replay.folder import COMPLETIONS, GAMES, MANIFEST, RunFolder
from pdflow_replay.packing import with_threads

Row = dict[str, Any]


def stored_design(folder: RunFolder) -> Design:
    manifest = folder.manifest
    if manifest.parser > PARSER_VERSION:
        raise RecordError(
            f"{folder.path / MANIFEST} names parser {manifest.parser}, and this pdflow has parser "
            f"{PARSER_VERSION}. Upgrade pdflow."
        )
    try:
        design = experiments.decode(manifest.experiment, manifest.format)
    except InputError as error:
        raise folder.damaged(MANIFEST, f"experiment: {str(error).rstrip('.')}") from None
    if manifest.models.keys() != design.models.keys():
        raise folder.damaged(MANIFEST, "its models are not those of its experiment")
    if manifest.parser < 1:
        raise folder.damaged(MANIFEST, f"there never was a parser {manifest.parser}")
    return design


def checked_game(record: GameRecord, game: GameId, design: Design) -> GameRecord:
    """A record that is shaped like `game`, or else a `ValueError`."""
    condition = design.conditions[game.condition]
    if (record.condition, record.players, record.game) != (game.condition, game.players, game.game):
        raise ValueError(f"the game {record.id}")
    if any(len(m) != record.rounds or m.strip("CD") for m in (*record.actions, *record.intended)):
        raise ValueError("actions that are not one C or D for each seat and round")
    if not 1 <= record.rounds <= condition.rules.rounds:
        raise ValueError(f"{record.rounds} rounds")
    seats = [seat for seat in (1, 2) if game.players[seat - 1] in design.models]
    places = [(round, seat) for seat in seats for round in range(1, record.rounds + 1)]
    if [(d.round, d.seat) for d in record.decisions] != sorted(places):
        raise ValueError("decisions that are not one for each model and round")
    if record.points != State.after(*record.actions).points(condition.rules.payoffs):
        raise ValueError("points that its actions do not give")
    for decision in record.decisions:
        prompt = condition.roles[game.players[decision.seat - 1]].prompt
        if not _is_possible(decision, prompt):
            place = game.decision_id(decision.round, decision.seat)
            raise ValueError(f"the fields of {place} contradict each other")
    return record


def _is_possible(d: Decision, prompt: Prompt) -> bool:
    """What audit and the statistics rely on. Only replay shows that a decision is the right one."""
    if not d.attempts or not all(attempt.reading for attempt in d.attempts[:-1]):
        return False
    if (d.prediction and not prompt.asks_prediction) or not 0 <= (d.draw or 0) < 1:
        return False
    if len(d.steps) != len(prompt.steps) or not all(map(_fits, d.steps, prompt.steps)):
        return False
    if d.attempts[-1].reading:
        return d.p_cooperate is None and d.valid_mass is None
    if d.draw is None or d.p_cooperate is None or d.valid_mass is None:
        return False
    predicted = bool(d.prediction) or not prompt.form.predicts
    return 0 <= d.p_cooperate <= 1 and 0 <= d.valid_mass <= 4 and predicted


def _fits(done: StepRecord, step: Step) -> bool:
    told, answered = done.status == "told", done.answer is not None
    return (
        done.name == step.name
        and told == bool(step.given) == (not done.attempts)
        and answered == (done.status != "unread")
        and bool(done.action) == (answered and step.kind == "prediction")
        and (done.expected is None) == (step.expect is None)
    )


class StoredRun:
    """Its files are checked when it opens and as they are read, so an edit gives no number."""

    caution: str | None = None
    """What whoever shows an unfinished run must say of it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = RunFolder(path)
        self.manifest = self.folder.manifest
        self.folder.check_files()
        self.digest = self.folder.check_manifest()
        self.design = stored_design(self.folder)

    def _damaged(self, name: str, reason: str) -> RecordError:
        """A file that is not the one that the digest names is reported as that."""
        self.folder.check_files()
        return self.folder.damaged(name, reason)

    @cached_property
    def games(self) -> list[GameRecord]:
        """In canonical order."""
        records, version = [], self.manifest.format
        lines = zip_longest(self.design.plan(), self.folder.lines(GAMES))
        for number, (game, line) in enumerate(lines, 1):
            try:
                if game is None or line is None:
                    raise ValueError("too many or too few games")
                records.append(checked_game(games.decode(loads(line), version), game, self.design))
            except ValueError as error:
                raise self._damaged(GAMES, f"line {number}: {error}") from None
        return records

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
        """By key. Holds every key that a decision names."""
        entries = self._recorded
        for game in self.games:
            for decision in game.decisions:
                counts = self.role(game, decision.seat).prompt.answer_counts
                for step, asked in decision.asked:
                    for attempt in asked.attempts:
                        found = entries.get(attempt.key)
                        scores = 0 if attempt.reading else counts[step]
                        if not found or len(found.completion.scores or ()) != scores:
                            raise self._damaged(COMPLETIONS, f"{attempt.key} of {game} is missing")
        return entries

    async def complete(self, request: Request) -> Completion:
        """The run's own answer."""
        if request.key not in self.entries:
            raise DivergenceError(COMPLETIONS, None, "key", "(absent)", request.key)
        return self.entries[request.key].completion

    @cached_property
    def lineup(self) -> Lineup:
        """Its models answer from its own records. It has no moves for external strategies."""
        models = asking(self.design, self.manifest.models, self.complete)
        return Lineup(self.design, models, lambda game, seat: RecordedPolicy(""))

    def role(self, game: GameId, seat: int) -> Role:
        """Of the model in that seat."""
        return self.design.conditions[game.condition].roles[game.players[seat - 1]]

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
        condition = self.design.conditions[game.condition]
        outcome = OUTCOMES.index(action + opponent_action)
        decision = game.decision_at.get((round, seat))
        attempts = decision.attempts if decision else ()
        replies = [self.entries[a.key].completion.text for a in attempts if a.reading]
        return {
            "id": game.decision_id(round, seat),
            "prompt": condition.prompt,
            "game": game.game,
            "round": round,
            "seat": seat,
            "player": game.players[seat - 1],
            "opponent": game.players[2 - seat],
            "action": action,
            "opponent_action": opponent_action,
            "intended": game.intended[seat - 1][round - 1],
            "points": condition.rules.payoffs.payoffs(seat)[outcome],
            "prediction": decision.prediction if decision else None,
            "p_cooperate": decision.p_cooperate if decision else None,
            "valid_mass": decision.valid_mass if decision else None,
            "status": decision.status if decision else "ok",
            "reply": replies[-1] if replies else None,
            "key": attempts[-1].key if attempts else None,
            "condition": game.condition,
            "steps": {step.name: step.answer for step in decision.steps} if decision else {},
            "factors": dict(condition.levels),
        }

    def rows(self) -> Iterator[Row]:
        for game in self.games:
            for round in range(1, game.rounds + 1):
                yield self.row(game, round, 1)
                yield self.row(game, round, 2)
