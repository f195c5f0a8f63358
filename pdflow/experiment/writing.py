"""Write a stored design back as the text of an experiment file."""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import tomli_w

from pdflow.experiment.design import Design, Schedule
from pdflow.experiment.factors import Factor
from pdflow.games.game import Game
from pdflow.games.matrix import Matrix
from pdflow.models.source import has_stand_ins
from pdflow.players.decoding import Decoding
from pdflow.players.model import SERVED_DECODING, ModelPlayer
from pdflow.players.strategy import PYTHON
from pdflow.prompts.builtin import blank, built_in
from pdflow.prompts.prompt import Prompt
from pdflow_cache.canonical import loads
from pdflow_cache.request import ModelIdentity

Keys = dict[str, Any]


def experiment_file(design: Design, models: Mapping[str, ModelIdentity]) -> str:
    """Write a file that loads as `design`. Comments ask for the folders and servers of models."""
    shared = _shared_decoding(design, all(m.source == "served" for m in models.values()))
    prompts = (*design.prompts, *(m.prompt for m in design.models.values() if m.prompt))
    game = design.rules.game
    schedule = ("games", "groups") if design.schedule.groups else attrs.fields_dict(Schedule)
    keys = {
        **design.rules.table,
        **{name: getattr(design.schedule, name) for name in schedule},
        **({"payoffs": game.name} if isinstance(game, Matrix) and game.name else {}),
        "prompts": list(design.prompt),
        "baseline": design.baseline,
        "across": design.across or None,
        "primary": design.primary,
        "variables": design.variables or None,
        "vary": {factor.name: _levels(factor) for factor in design.factors} or None,
        "decoding": shared or None,
        "prompt": {p.name: _prompt(p, game) for p in prompts if p != built_in(game).get(p.name)}
        or None,
    }
    tables = [_toml(keys)]
    for player in design.players:
        if player.name in models:
            table = _model(design.models[player.name], models[player.name], shared)
        else:
            table = _non_defaults(player)
        if player.is_custom:
            table |= {"agent": player.label, "function": None}
        # Written as a table of `players`, so that the tables within it are named after that.
        tables.append(_toml({"players": table}).replace("[players]", "[[players]]", 1))
    notes = "".join(f"# {note}\n" for note in _notes(design, models))
    return "\n".join(filter(None, [notes, *tables]))


def _toml(keys: Keys) -> str:
    plain = _plain(keys)
    # A multi-line string would lose a carriage return.
    return tomli_w.dumps(plain, multiline_strings="\\r" not in repr(plain))


def _plain(value: Any) -> Any:
    """Turn a value into tables and lists. TOML has no null, so such a key is left out."""
    if attrs.has(type(value)):
        value = _non_defaults(value)
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items() if each is not None}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _non_defaults(value: Any) -> Keys:
    """Return the fields of an attrs instance that are not at their default."""
    now = attrs.asdict(value, recurse=False)
    return {
        field.name: now[field.name]
        for field in attrs.fields(type(value))
        if now[field.name] not in (field.default, {})
    }


def _prompt(prompt: Prompt, game: Game) -> Keys:
    """Return a prompt's keys, without those that a prompt for its game has anyway."""
    usual = attrs.asdict(blank(prompt.name, game), recurse=False)
    keys = {k: v for k, v in attrs.asdict(prompt, recurse=False).items() if v != usual[k]}
    return keys | {"stage_user": dict(prompt.stage_user) or None}


def _levels(factor: Factor) -> Keys:
    levels = {
        level.name: {name: "all" if value is None else value for name, value in level.table.items()}
        for level in factor.levels
    }
    # All are tables or none is: TOML puts tables last, and the first level is the baseline.
    if factor.name != "steps" and all(keys.keys() == {factor.name} for keys in levels.values()):
        return {name: keys[factor.name] for name, keys in levels.items()}
    return levels


def _shared_decoding(design: Design, served: bool) -> Keys:
    """Return `[decoding]`. A varied key must stand there, as a player's own would win."""
    shared = {}
    # A default is left out, or a served model's coin flip would count as chosen, and stop no run.
    for name, usual in attrs.asdict(Decoding(**SERVED_DECODING if served else {})).items():
        given = [
            getattr(m.decoding, name) for m in design.models.values() if name not in m.unvaried
        ]
        if len(set(given)) == 1 and given[0] != usual:
            shared[name] = given[0]
    return shared


def _model(player: ModelPlayer, model: ModelIdentity, shared: Keys) -> Keys:
    is_served = model.source == "served"
    inherited = Decoding(**(SERVED_DECODING if is_served else {}) | shared)
    return {
        "name": player.name,
        "model": model.name or f"./{player.name}",
        "base_url": "http://127.0.0.1:8000/v1" if is_served else None,
        "revision": model.revision,
        "dtype": model.dtype,
        "adapter": f"./{player.name}-adapter" if _has_adapter_folder(model) else model.adapter,
        "omit": model.omit or None,
        "extra_body": model.extra_body and loads(model.extra_body),
        "prompt": player.prompt and player.prompt.name,
        **{
            name: value
            for name, value in attrs.asdict(player.decoding).items()
            if name in player.unvaried or value != getattr(inherited, name)
        },
        "variables": player.variables or None,
    }


def _has_adapter_folder(model: ModelIdentity) -> bool:
    return (model.adapter or "").startswith("sha256:")


def _notes(design: Design, models: Mapping[str, ModelIdentity]) -> Iterator[str]:
    for name, model in models.items():
        if model.source == "folder":
            yield f"{name}: set `model` to its folder. `revision` is the digest of its files."
        if _has_adapter_folder(model):
            yield f"{name}: set `adapter` to its folder. Its files had the digest {model.adapter}."
        if model.source == "served":
            yield f"{name}: set `base_url` and `api_key_env`. At another server, drop `revision`."
        if has_stand_ins(model.extra_body or "{}"):
            yield f"{name}: a run hides the keys and long texts of `extra_body`. Put them back."
    for name, player in design.external.items():
        if player.label == PYTHON:
            yield f"{name} was a Python function, which no file can hold. Replace or remove it."
