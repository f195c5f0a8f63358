"""Designs and games to and from JSON. Older formats are read here, and nowhere else.

Today's format is the live classes themselves. Each format so far only adds fields, and leaves
them out at their defaults. So an older run is checked against its own format's classes, and then
reads as a run of today.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.experiment.checks import check_playable
from pdflow.experiment.design import MAX_PLAYERS, MAX_PROMPTS, Design, Schedule
from pdflow.experiment.factors import MAX_FACTORS, MAX_LEVELS, Factor, Level, level_keys, level_name
from pdflow.games.rules import GAME_KEYS, Rules
from pdflow.players.kinds import restore
from pdflow.players.player import Player
from pdflow.prompts.prompt import stored_prompt
from pdflow.runs import format_1, format_2
from pdflow.runs.records import GameRecord
from pdflow.template import escaped
from pdflow_cache.canonical import differences, from_json, to_json

T = TypeVar("T", Design, Player, Level)
_RELEASED_EXPERIMENTS: dict[int, type] = {1: format_1.Experiment, 2: format_2.Experiment}
_RELEASED_GAMES: dict[int, type] = {1: format_1.Game, 2: format_2.Game}


def encode_design(design: Design) -> dict[str, Any]:
    """Return the `experiment` of a manifest."""
    stored: dict[str, Any] = to_json(design)
    del stored["rules"]
    stored["players"] = list(map(to_json, design.players))  # each by its own kind's fields
    for factor, its in zip(design.factors, stored.get("factors", ()), strict=True):
        its["levels"] = [{"name": each.name, "keys": to_json(each.table)} for each in factor.levels]
    return {**to_json(design.rules.table), **stored.pop("schedule"), **stored}


def decode_design(stored: Mapping[str, Any], format: int) -> Design:
    """Read the `experiment` of a manifest, or raise an `InputError`.

    It may come from anyone, so each value is checked, and that it can be played. The advice that
    a new experiment must follow does not bind it.
    """
    try:
        if released := _RELEASED_EXPERIMENTS.get(format):
            from_json(stored, released)
    except ValueError as error:
        raise InputError(str(error)) from None
    own = values.keys(Design) | {
        "prompts": values.several(stored_prompt, 1, MAX_PROMPTS),
        "players": values.several(lambda given: restore(values.mapping(given)), 1, MAX_PLAYERS),
        "factors": values.several(values.mapping, 0, MAX_FACTORS),
    }
    keys = values.table(stored, values.keys(Rules) | GAME_KEYS | values.keys(Schedule) | own)
    rules = Rules.of(keys)
    # A name that has become a key since is still a variable's in the runs from before.
    known = {
        n: c for n, c in level_keys(rules.game).items() if not released or n in format_2.VARIED
    }
    keys["factors"] = tuple(_factor(each, known) for each in keys.get("factors", ()))
    given = {name: keys[name] for name in own if name in keys}
    if missing := {"prompts", "players"} - given.keys():
        raise InputError(f"{min(missing)}: it is missing")
    design = Design(rules=rules, schedule=values.make(Schedule, keys), **given)
    # What a run of today's format leaves out must not take the default of some later release.
    for found in () if released else differences(stored, encode_design(design)):
        raise InputError(f"{found.field}: it is not written as this format writes it")
    return check_playable(_with_literal_variables(design) if released else design)


def _with_literal_variables(design: Design) -> Design:
    """Migrate a design from the formats in which a variable's text held no placeholders."""

    def literal(owner: T) -> T:
        return attrs.evolve(owner, variables={n: escaped(t) for n, t in owner.variables.items()})

    factors = (attrs.evolve(f, levels=tuple(map(literal, f.levels))) for f in design.factors)
    players = tuple(map(literal, design.players))
    return attrs.evolve(literal(design), players=players, factors=tuple(factors))


def _factor(given: Mapping[str, Any], known: Mapping[str, values.Check]) -> Factor:
    def level(stored: object) -> Level:
        table = values.mapping(stored)
        return Level.of(level_name(values.text(table.get("name"))), table.get("keys"), known)

    levels = values.several(level, 1, MAX_LEVELS)
    return values.build(Factor, given, name=values.identifier, levels=levels)


def encode_game(record: GameRecord, design: Design) -> dict[str, Any]:
    """Return a line of `games.jsonl`. It names its prompt, and its condition if that says more."""
    stored: dict[str, Any] = to_json(record)
    stored["prompt"] = design.conditions[record.condition].prompt
    if stored["prompt"] == record.condition:
        del stored["condition"]
    return stored


def decode_game(stored: Any, format: int) -> GameRecord:
    """Read a line of `games.jsonl`. Raise a `ValueError` if that format could not have it."""
    if released := _RELEASED_GAMES.get(format):
        from_json(stored, released)
    if not isinstance(stored, dict) or "origin" in stored:
        raise ValueError("a played game is expected")
    fields = dict(stored)
    fields.setdefault("condition", fields.pop("prompt", None))
    return from_json(fields, GameRecord)
