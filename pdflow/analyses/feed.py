"""A stored run as a table of moves."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from weakref import WeakKeyDictionary

import attrs

from pdflow.analyses.facts import LOW_MASS
from pdflow.analyses.moves import (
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
from pdflow.games.matrix import ACTIONS, Code
from pdflow.parser.step_replies import is_right
from pdflow.players.agent import Decision, StepRecord
from pdflow.prompts.prompt import Prompt
from pdflow.runs.records import GameRecord
from pdflow.runs.stored import StoredRun

_GRADES = {True: "R", False: "W", None: "-"}
_TABLES: WeakKeyDictionary[StoredRun, Moves] = WeakKeyDictionary()


def moves_of(run: StoredRun) -> Moves:
    """Made once, for the numbers and for the page."""
    if run not in _TABLES:
        _TABLES[run] = _tabulated(run)
    return _TABLES[run]


def _tabulated(run: StoredRun) -> Moves:
    design, conditions = run.design, []
    read = any(not model.prompt for model in design.models.values())
    repeated = not read and _same_under_every_prompt(run)
    firsts: dict[object, str] = {}
    wrote = {
        (game.condition, game.players[decision.seat - 1])
        for game in run.games
        for decision in game.decisions
        if decision.attempts[0].reading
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
                matrix=condition.rules.payoffs,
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
    return tabulate(conditions, _strata(run))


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


def own_prediction(decision: Decision) -> Code | None:
    """A fallback may have drawn one with the move. One from a step is the model's all the same."""
    stepped = any(step.attempts and step.action for step in decision.steps)
    return decision.prediction if stepped or decision.status != "fallback" else None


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
    scores, valid = completions[-1].scores or (), decision.valid_mass
    temperature = run.role(game, decision.seat).decoding.temperature
    first = decision.attempts[0].reading
    took_best = valid is not None and not temperature
    return Answer(
        own_prediction(decision) or "-",
        decision.status[0].upper(),
        any(each.finish_reason == "length" or each.thought_cut for each in completions),
        decision.draw is not None and not took_best,
        float("nan") if valid is None else valid,
        scores if len(scores) == 4 else (float("nan"),) * 4,
        _p_cooperate(scores, temperature) if scores else float("nan"),
        "".join(_mark(run, step) for step in decision.steps),
        "".join(_GRADES[is_right(step.answer, step.expected)] for step in decision.steps),
        ("R" if first.action else "U") if first else "-",
    )


def _p_cooperate(scores: Sequence[float], temperature: float) -> float:
    """As `draws.shares` gives it, but in floats, which are far quicker. C's answers come first."""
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
