"""A stored run as the table of moves, whether it was played here or imported from a log."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import attrgetter
from weakref import WeakKeyDictionary

import attrs
import numpy as np

from pdflow.analyses.moves import (
    LOW_MASS,
    Answer,
    Asking,
    ConditionInfo,
    Moves,
    PlayerInfo,
    Stratum,
    tabulate,
)
from pdflow.experiment.advice import settings_by_player
from pdflow.games.draws import mass
from pdflow.games.game import Action, Game
from pdflow.games.matrix import ACTIONS, OUTCOME_FOR, Matrix, TwoByTwo
from pdflow.parser.step_replies import is_right
from pdflow.players.agent import Decision, StepRecord
from pdflow.prompts.prompt import Prompt
from pdflow.runs.points import cooperation_gains
from pdflow.runs.records import GameRecord, Origin
from pdflow.runs.stored import StoredRun
from pdflow.stats.statistics import Floats

_GRADES = {True: "R", False: "W", None: "-"}
_TABLES: WeakKeyDictionary[StoredRun, Moves] = WeakKeyDictionary()
_NO_SCORES = (math.nan,) * 4


def moves_of(run: StoredRun) -> Moves:
    """Return the run's table, which is made once for the numbers and the page."""
    if run not in _TABLES:
        conditions = _logged_conditions(run) if run.log else _played_conditions(run)
        _TABLES[run] = tabulate(conditions, _strata(run))
    return _TABLES[run]


def _played_conditions(run: StoredRun) -> list[ConditionInfo]:
    design, conditions = run.design, []
    read = any(model.reads_prompts for model in design.models.values())
    repeated = not read and _same_under_every_prompt(run)
    firsts: dict[object, str] = {}
    wrote = {
        (game.condition, game.players[decision.seat - 1])
        for game in run.games
        for decision in game.decisions
        if any(attempt.reading for attempt in decision.attempts[:1])
    }
    for name, condition in design.conditions.items():
        labels = {role.prompt.labels for role in condition.roles.values()}
        first = firsts.setdefault(tuple(condition.levels.items()), name)
        settings = settings_by_player(design, condition)
        conditions.append(
            ConditionInfo(
                name=name,
                prompt=condition.prompt,
                factors=condition.levels,
                game=condition.rules.game,
                rounds=condition.rules.rounds,
                noise=condition.rules.noise,
                end_probability=condition.rules.end_probability,
                players={
                    p: _player(run, name, p, (name, p) in wrote, settings[p]) for p in settings
                },
                labels=labels.pop() if len(labels) == 1 else ACTIONS,
                repeats=first if repeated and first != name else None,
            )
        )
    return conditions


def _same_under_every_prompt(run: StoredRun) -> bool:
    """Whether prompts that nobody reads gave the same games. Outside code may draw by itself."""
    played: dict[object, object] = {}
    for game in run.games if run.design.external else ():
        levels = run.design.conditions[game.condition].levels.values()
        if played.setdefault((*levels, game.players, game.game), game.actions) != game.actions:
            return False
    return True


def _player(run: StoredRun, condition: str, name: str, wrote: bool, setting: object) -> PlayerInfo:
    role = run.conditions[condition].roles.get(name)
    draws = run.design.player[name].draws(role)
    if run.design.player[name].is_custom:
        return PlayerInfo(draws, asking=Asking(is_prompted=False), setting=setting)
    if not role:
        return PlayerInfo(draws, run.design.player[name].machine, setting=setting)
    player = run.design.models[name]
    asking = Asking(
        thinks=bool(role.decoding.thinking),
        scores_only=role.decoding.mode != "generate" and not wrote,
        predicts=role.prompt.asks_prediction,
        predicts_first=role.prompt.form.fields[0] == "prediction",
        predicts_apart=role.prompt.asks_prediction and not role.prompt.form.predicts,
        on_invalid=role.decoding.on_invalid,
        last_resort=role.decoding.last_resort(run.manifest.models[name].source == "served"),
        max_new_tokens=role.decoding.max_new_tokens,
        own_prompt=player.prompt.name if player.prompt else None,
        steps=role.prompt.steps,
        wording=_wording(role.prompt),
    )
    return PlayerInfo(draws, asking=asking, setting=setting)


def _wording(prompt: Prompt) -> int:
    steps = tuple(step.name if step.given else step for step in prompt.steps)
    keys = attrs.asdict(prompt, recurse=False) | {"name": None, "steps": steps}
    return hash(tuple(keys.values()))


def _logged_conditions(run: StoredRun) -> list[ConditionInfo]:
    met: dict[str, set[str]] = {name: set() for name in run.conditions}
    paid: dict[str, set[float]] = {name: set() for name in run.conditions}
    for record in run.games:
        met[record.condition].update(record.players)
        paid[record.condition].update(*record.origin.points if record.origin else ())
    conditions = []
    for name, means in mean_points(run).items():
        game = run.conditions[name].rules.game
        # A log cannot show that a player would repeat itself, so each game counts as evidence.
        players = dict.fromkeys(sorted(met[name]), PlayerInfo(draws=True))
        condition = ConditionInfo(name=name, prompt="", game=game, players=players)
        if paid[name]:
            bounds = min(paid[name]), max(paid[name])
            gains = cooperation_gains(-means if game.lower_is_better else means)
            condition = attrs.evolve(condition, point_bounds=bounds, may_be_dilemma=all(gains >= 0))
        conditions.append(condition)
    return conditions


def mean_points(run: StoredRun) -> dict[str, Floats]:
    """Return a log's mean points by condition, seat and outcome, with NaN for the unknown."""
    sums = {name: [[0.0] * 8, [0.0] * 8] for name in run.conditions}
    for record in run.games:
        totals, counts = sums[record.condition]
        for seat, paid in _logged_points(record):
            for round, points in zip(record.history(), paid, strict=True):
                totals[cell := 4 * (seat - 1) + OUTCOME_FOR[seat][round]] += points
                counts[cell] += 1
    return {
        name: np.array([game.payoffs(1), game.payoffs(2)], float)
        if isinstance(game := run.conditions[name].rules.game, Matrix)
        else np.divide(totals, np.where(counts, counts, np.nan)).reshape(2, 4)
        for name, (totals, counts) in sums.items()
    }


def logged_seats(record: GameRecord) -> tuple[int, ...]:
    """Return the seats whose own rows a log has. A played game has none."""
    return record.origin.seats if record.origin else ()


def _logged_points(record: GameRecord) -> Iterable[tuple[int, Sequence[float]]]:
    return zip(record.origin.seats, record.origin.points, strict=False) if record.origin else ()


def _strata(run: StoredRun) -> Iterator[Stratum]:
    subjects: dict[str, int] = {}
    for (condition, players), lineup in groupby(run.games, attrgetter("condition", "players")):
        for seats, each in groupby(sorted(lineup, key=logged_seats), logged_seats):
            games, points = list(each), dict[int, list[float]]()
            origins = [game.origin for game in games if game.origin]
            for seat, paid in chain.from_iterable(map(_logged_points, games)):
                points.setdefault(seat, []).extend(paid)
            yield Stratum(
                condition=condition,
                players=players,
                numbers=[game.game for game in games],
                actions=[game.actions for game in games],
                intended=[game.intended for game in games],
                answers=_answers(run, games),
                seats=seats,
                subjects=[
                    subjects.setdefault(o.subject, len(subjects)) for o in origins if o.subject
                ],
                points=points,
                origins=list(map(_origin, origins)),
            )


def _origin(origin: Origin) -> str:
    names = {"subject": origin.subject, "logged as game": origin.name}
    return ", ".join(f"{words} {name}" for words, name in names.items() if name)


def _answers(run: StoredRun, games: Sequence[GameRecord]) -> dict[int, list[Answer]]:
    """Collect an answer for each round of each model's seat. Its stages count as their worst."""
    answers: dict[int, list[Answer]] = {}
    for game in games:
        last_round: dict[int, int] = {}
        for decision in game.decisions:
            its, answer = answers.setdefault(decision.seat, []), _answer(run, game, decision)
            if last_round.get(decision.seat) == decision.round:
                answer = _merged(its.pop(), answer)
            its.append(answer)
            last_round[decision.seat] = decision.round
    return answers


def _merged(first: Answer, later: Answer) -> Answer:
    """Join the answers of two stages. The steps and the prediction belong to the first."""
    return first._replace(
        status=max(first.status, later.status, key="OPAF".index),
        cut_off=first.cut_off or later.cut_off,
        drawn=first.drawn or later.drawn,
        valid_mass=float(np.fmin(first.valid_mass, later.valid_mass)),
        first_reply=max(first.first_reply, later.first_reply, key="-RU".index),
    )


def _own_prediction(decision: Decision) -> Action | None:
    """Return the model's prediction, unless a fallback drew it with the move."""
    stepped = any(step.attempts and step.action is not None for step in decision.steps)
    return decision.prediction if stepped or decision.status != "fallback" else None


def _prediction_indices(game: Game, record: GameRecord, decision: Decision) -> tuple[int, int]:
    """Return `Answer.predicted` and `Answer.meant`."""
    turn, predicted = game.first_turns[decision.seat], _own_prediction(decision)
    if predicted is None or isinstance(game, TwoByTwo) or predicted not in game.predictable(turn):
        return -1, -1
    stage = game.turns[turn][0]
    legal = game.legal(stage, decision.seat, game.earlier(game.widest, stage))
    meant = record.intended[turn][decision.round - 1]
    return game.predictable(turn).index(predicted), legal.index(meant)


def _answer(run: StoredRun, game: GameRecord, decision: Decision) -> Answer:
    stated = decision.p_cooperate if decision.chances else None
    if run.design.player[game.players[decision.seat - 1]].is_custom:
        # No record can show that its code would make the same move again, so chance may have a say.
        return Answer(
            "-", "O", False, True, _or_nan(decision.valid_mass), _NO_SCORES, _or_nan(stated)
        )
    completions = [run.entries[attempt.key].completion for attempt in decision.attempts]
    valid = decision.valid_mass
    # Only a 2x2 game's decision has a P(C), and only there are the scores those of C and D.
    scores = () if decision.p_cooperate is None else (completions[-1].scores or ())
    predicted = _own_prediction(decision)
    temperature = run.role(game, decision.seat).decoding.temperature
    first = decision.attempts[0].reading
    took_best = valid is not None and not temperature
    return Answer(
        next((code for code in ACTIONS if code == predicted), "-"),
        decision.status[0].upper(),
        any(each.finish_reason == "length" or each.thought_cut for each in completions),
        decision.draw is not None and not took_best,
        _or_nan(valid),
        scores if len(scores) == 4 else _NO_SCORES,
        _p_cooperate(scores, temperature) if scores else _or_nan(stated),
        "".join(_mark(run, step) for step in decision.steps),
        "".join(_GRADES[is_right(step.answer, step.expected)] for step in decision.steps),
        ("R" if first.has_move else "U") if first else "-",
        *_prediction_indices(run.conditions[game.condition].rules.game, game, decision),
    )


def _or_nan(number: float | None) -> float:
    return math.nan if number is None else number


def _p_cooperate(scores: Sequence[float], temperature: float) -> float:
    """Compute P(C) as `draws.shares` does, but in quicker floats. C's answers come first."""
    best = max(scores)
    weights = [math.exp((s - best) / temperature) if temperature else s == best for s in scores]
    return sum(weights[: len(weights) // 2]) / sum(weights)


def _mark(run: StoredRun, step: StepRecord) -> str:
    if step.status in ("unread", "told"):
        return "U" if step.status == "unread" else "-"
    last = run.entries[step.attempts[-1].key].completion
    if last.finish_reason == "length" or last.thought_cut:
        return "C"
    # Options may be whole sentences, of which any one is unlikely.
    return "L" if step.action and last.scores and mass(last.scores) < LOW_MASS else "-"
