"""A stored run as a table of moves."""

from collections.abc import Iterator
from itertools import groupby

from pdflow.analysis.moves import Answer, Asking, Condition, Moves, Player, Stratum, tabulate
from pdflow.experiment.design import Design, ModelPlayer
from pdflow.game.classics import CLASSICS, MEMORY_ONE, memory_one
from pdflow.game.matrix import Matrix
from pdflow.review.stored import StoredRun
from pdflow.tournament.records import Decision


def moves_of(run: StoredRun) -> Moves:
    design, payoffs = run.design, run.design.payoffs
    matrix = Matrix.symmetric(
        payoffs.reward, payoffs.sucker, payoffs.temptation, payoffs.punishment
    )
    conditions = [
        Condition(
            name=prompt,
            prompt=prompt,
            matrix=matrix,
            noise=design.noise,
            end_probability=design.end_probability,
            players={name: _player(design, prompt, name) for name in design.player},
        )
        for prompt in design.prompt
    ]
    return tabulate(conditions, _strata(run))


def _player(design: Design, prompt: str, name: str) -> Player:
    player = design.player[name]
    if not isinstance(player, ModelPlayer):
        strategy = CLASSICS.get(player.strategy)
        if player.strategy == MEMORY_ONE and player.probabilities:
            strategy = memory_one(player.probabilities)
        return Player(strategy.draws if strategy else None, strategy)
    decoding = player.decoding
    one_token = decoding.mode == "generate" and (decoding.top_k == 1 or decoding.top_p == 0)
    asking = Asking(
        scores_only=decoding.mode == "choice",
        predicts=design.prompt[prompt].asks_prediction,
        predicts_first=design.prompt[prompt].fields[0] == "prediction",
        on_invalid=decoding.on_invalid,
        max_new_tokens=decoding.max_new_tokens,
    )
    return Player(decoding.temperature > 0 and not one_token, asking=asking)


def _strata(run: StoredRun) -> Iterator[Stratum]:
    for (condition, players), each in groupby(run.games, lambda game: (game.prompt, game.players)):
        games = list(each)
        answers: tuple[list[Answer], list[Answer]] = [], []
        for decision in (decision for game in games for decision in game.decisions):
            answers[decision.seat - 1].append(_answer(run, players[decision.seat - 1], decision))
        yield Stratum(
            condition=condition,
            players=players,
            numbers=[game.game for game in games],
            actions=[game.actions for game in games],
            intended=[game.intended for game in games],
            answers=answers,
        )


def _answer(run: StoredRun, player: str, decision: Decision) -> Answer:
    completions = [run.entries[attempt.key].completion for attempt in decision.attempts]
    scores, mass = completions[-1].scores or (), decision.valid_mass
    took_best = mass is not None and not run.design.models[player].decoding.temperature
    return Answer(
        decision.prediction or "-",
        decision.status[0].upper(),
        any(completion.finish_reason == "length" for completion in completions),
        decision.draw is not None and not took_best,
        float("nan") if mass is None else mass,
        scores if len(scores) == 4 else (float("nan"),) * 4,
    )
