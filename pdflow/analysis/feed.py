"""A stored run as a table of moves."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from pdflow.analysis.moves import (
    Answer,
    Asking,
    ConditionInfo,
    Moves,
    PlayerInfo,
    Stratum,
    tabulate,
)
from pdflow.experiment.design import Game
from pdflow.experiment.players import StrategyPlayer
from pdflow.review.stored import StoredRun
from pdflow.tournament.records import Decision, GameRecord


def moves_of(run: StoredRun) -> Moves:
    conditions = [
        ConditionInfo(
            name=name,
            prompt=condition.prompt,
            factors=condition.levels,
            matrix=condition.rules.payoffs,
            noise=condition.rules.noise,
            end_probability=condition.rules.end_probability,
            players={player: _player(run, name, player) for player in run.design.player},
        )
        for name, condition in run.design.conditions.items()
    ]
    return tabulate(conditions, _strata(run))


def _player(run: StoredRun, condition: str, name: str) -> PlayerInfo:
    player, game = run.design.player[name], Game(condition, (name, name), 1)
    draws = run.lineup.policy(game, 1).draws
    if isinstance(player, StrategyPlayer):
        return PlayerInfo(draws, player.machine)
    role = run.role(game, 1)
    asking = Asking(
        scores_only=role.decoding.mode == "choice",
        predicts=role.prompt.asks_prediction,
        predicts_first=role.prompt.form.fields[0] == "prediction",
        on_invalid=role.decoding.on_invalid,
        max_new_tokens=role.decoding.max_new_tokens,
    )
    return PlayerInfo(draws, asking=asking)


def _strata(run: StoredRun) -> Iterator[Stratum]:
    for (condition, players), each in groupby(run.games, attrgetter("condition", "players")):
        games = list(each)
        answers: tuple[list[Answer], list[Answer]] = [], []
        for decision in (decision for game in games for decision in game.decisions):
            answers[decision.seat - 1].append(_answer(run, games[0], decision))
        yield Stratum(
            condition=condition,
            players=players,
            numbers=[game.game for game in games],
            actions=[game.actions for game in games],
            intended=[game.intended for game in games],
            answers=answers,
        )


def _answer(run: StoredRun, game: GameRecord, decision: Decision) -> Answer:
    completions = [run.entries[attempt.key].completion for attempt in decision.attempts]
    scores, mass = completions[-1].scores or (), decision.valid_mass
    took_best = mass is not None and not run.role(game, decision.seat).decoding.temperature
    return Answer(
        decision.prediction or "-",
        decision.status[0].upper(),
        any(completion.finish_reason == "length" for completion in completions),
        decision.draw is not None and not took_best,
        float("nan") if mass is None else mass,
        scores if len(scores) == 4 else (float("nan"),) * 4,
    )
