"""A design as a manifest holds it."""

from collections.abc import Callable
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.experiment.checks import check
from pdflow.experiment.design import MAX_PLAYERS, MAX_PROMPTS, Design, Schedule
from pdflow.experiment.factors import MAX_FACTORS, MAX_LEVELS, Factor, Level, checked, level_name
from pdflow.games.rules import Rules
from pdflow.players.player import AXELROD, PYTHON, Decoding, ModelPlayer, Player, StrategyPlayer
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.steps import MAX_STEPS
from pdflow.runs import format_1 as wire_1
from pdflow.runs import format_2 as wire_2
from pdflow.runs import old_3 as wire_3
from pdflow_cache.canonical import from_json, to_json

_WIRE: dict[int, type] = {1: wire_1.Experiment, 2: wire_2.Experiment, 3: wire_3.Experiment}


def encode(design: Design) -> dict[str, Any]:
    """Through the wire types, which refuse a live field that the format has no place for."""
    keys = {
        **to_json(design.rules),
        **to_json(design.schedule),
        "payoffs": design.rules.payoffs.keys,
        "prompts": to_json(design.prompts),
        "players": to_json(design.players),
        "variables": dict(design.variables),
        "factors": to_json(design.factors),
        "baseline": design.baseline,
    }
    stored: dict[str, Any] = to_json(from_json(keys, wire_3.Experiment))
    _convert_levels_steps(stored, to_json)
    return stored


def _convert_levels_steps(experiment: dict[str, Any], convert: Callable[[Any], Any]) -> None:
    """A level's keys have no wire type, but the steps among them must go through theirs."""
    for factor in experiment.get("factors", ()):
        for keys in (level["keys"] for level in factor["levels"] if "steps" in level["keys"]):
            steps = values.several(values.mapping, 0, MAX_STEPS)(keys["steps"])
            keys["steps"] = [convert(from_json(step, wire_2.Step)) for step in to_json(steps)]


def decode(stored: object, version: int) -> Design:
    """A run's own copy gets the same checks as a file, since it may come from anyone.

    What it leaves out takes the format's default, and never that of today's experiment file.
    """
    try:
        from_json(stored, _WIRE[version])
        given = attrs.asdict(from_json(stored, wire_3.Experiment))
        _convert_levels_steps(given, attrs.asdict)
    except ValueError as error:
        raise InputError(str(error)) from None
    lists = {
        "prompts": values.several(_prompt, 1, MAX_PROMPTS),
        "players": values.several(_player, 1, MAX_PLAYERS),
        "factors": values.several(_factor, 0, MAX_FACTORS),
    }
    own = values.keys(Design) | lists
    keys = values.table(given, values.keys(Rules) | values.keys(Schedule) | own)
    design = Design(
        rules=values.make(Rules, keys),
        schedule=values.make(Schedule, keys),
        **{name: keys[name] for name in own if name in keys},
    )
    return check(design)


def _factor(given: dict[str, Any]) -> Factor:
    levels = values.several(_level, 1, MAX_LEVELS)(given["levels"])
    return Factor(values.identifier(given["name"]), levels)


def _level(given: dict[str, Any]) -> Level:
    return Level(level_name(given["name"]), checked(given["keys"]))


def _prompt(given: object) -> Prompt:
    return Prompt(**values.table(given, {"name": values.name, **values.keys(Prompt)}))


def _decoding(given: object) -> Decoding:
    return Decoding(**values.table(given, values.keys(Decoding)))


def _player(given: dict[str, Any]) -> Player:
    if "decoding" in given:
        checks = values.keys(ModelPlayer) | {"decoding": _decoding, "prompt": _prompt}
        unvaried = values.several(values.one_of(*values.keys(Decoding)), 0, 100)
        return ModelPlayer(**values.table(given, checks | {"unvaried": unvaried}))
    player = StrategyPlayer(**values.table(given, values.keys(StrategyPlayer)))
    if not (player.machine or player.strategy == PYTHON or player.strategy.startswith(AXELROD)):
        raise InputError(f"strategy: {player.strategy!r} is unknown")
    return player
