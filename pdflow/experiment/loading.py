"""From the keys that a user writes to a checked experiment."""

import inspect
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.experiment.checks import check, check_comparisons, variable_names
from pdflow.experiment.design import MAX_PLAYERS, MAX_PROMPTS, Design, Schedule
from pdflow.experiment.factors import factors
from pdflow.experiment.files import read_toml, user_path
from pdflow.experiment.served import check_served, unsent, unsent_warnings
from pdflow.games.rules import PAYOFF_KEYS, Rules
from pdflow.models.source import SOURCE_KEYS, Source, locate
from pdflow.players.classics import ALIASES, CLASSICS, MEMORY_ONE
from pdflow.players.player import AXELROD, PYTHON, Decoding, ModelPlayer, Player, StrategyPlayer
from pdflow.prompts.builtin import BUILT_IN, changed
from pdflow.prompts.prompt import Prompt

OwnStrategy = Callable[[str, str, float], str]

DECODING_KEYS = values.keys(Decoding)
PROMPT_KEYS = values.keys(Prompt)
TOP_KEYS: dict[str, values.Check] = {
    **values.keys(Rules),
    **values.keys(Schedule),
    **values.keys(Design),
    "vary": factors,
    "prompts": values.several(values.spelling, 1, MAX_PROMPTS),
    "prompt": values.mapping,
    "decoding": lambda given: values.table(given, DECODING_KEYS, _BELONG_ON_TOP),
    "players": values.several(values.mapping, 1, MAX_PLAYERS),
}
_BELONG_ON_TOP: dict[str, str] = dict.fromkeys(
    TOP_KEYS, "Move it to the top of the file, above every [table]."
)
_BELONG_BELOW = {
    **dict.fromkeys(DECODING_KEYS, "Move it under [decoding], or to a model player."),
    **dict.fromkeys(PAYOFF_KEYS, "Move it under [payoffs]."),
    **dict.fromkeys(PROMPT_KEYS, 'Move it under a [prompt.NAME], with extends = "plain".'),
}
SERVED_DECODING: dict[str, Any] = {"mode": "generate", "on_invalid": "random"}


@attrs.frozen
class Setup:
    """A design, with the models and the code that it takes to play it."""

    design: Design
    sources: dict[str, Source]
    functions: dict[str, OwnStrategy]
    warnings: list[str]
    guessing: tuple[str, ...] = ()
    """The models for which a coin flip replaces an unreadable reply, though nobody chose that."""
    former: Design | None = None
    """What the first release made of the same keys, where that differs."""
    name: str = "experiment"
    origin: str = "Experiment"
    """What error messages call it."""


class Experiment:
    """A checked experiment. Its keyword arguments are the keys of an experiment file."""

    def __init__(self, /, **keys: Any) -> None:
        self._setup = build(keys, Path.cwd())

    @classmethod
    def load(cls, source: str | PathLike[str]) -> "Experiment":
        """Read an experiment file, or a preset by its name."""
        experiment = cls.__new__(cls)
        experiment._setup = load(source)
        return experiment

    def __repr__(self) -> str:
        design = self._setup.design
        return f"<Experiment: {design.game_count} games between {', '.join(design.player)}>"


def load(source: str | PathLike[str], models: tuple[str, ...] = ()) -> Setup:
    """Read a file or preset. `models` take the place of its own model players."""
    keys, path = read_toml(source)
    with values.under(source):
        if models:
            players = values.table(keys, TOP_KEYS, _BELONG_BELOW).get("players", ())
            others = [each for each in players if "model" not in each]
            # Where the first model stood, since with seats = "first" the order gives the seats.
            place = next((i for i, each in enumerate(players) if "model" in each), 0)
            keys["players"] = [*others[:place], *map(_entrant, models), *others[place:]]
            if len({Path(model.strip()).name.casefold() for model in models}) < len(models):
                raise InputError(
                    "--model: two end in the same name, which would be their players'. List "
                    "them in an experiment file, each with a `name`."
                )
        return attrs.evolve(build(keys, path.parent), name=path.stem, origin=str(source))


def _entrant(model: str) -> dict[str, Any]:
    """It was typed at a prompt, so a folder is relative to the working folder, not to the file."""
    with values.under("--model"):
        is_folder = locate({"model": values.line(model)}, Path.cwd()).folder
    return {"model": user_path(model.strip()).absolute() if is_folder else model}


def build(given: Mapping[str, Any], base: Path) -> Setup:
    setup = _build(given, base, relabel=True)
    if any("labels" in table for table in (given.get("prompt") or {}).values()):
        former = _build(given, base, relabel=False).design
        return attrs.evolve(setup, former=former if former != setup.design else None)
    return setup


def _build(given: Mapping[str, Any], base: Path, *, relabel: bool) -> Setup:
    keys = values.table(given, TOP_KEYS, _BELONG_BELOW)
    if "players" not in keys:
        raise InputError('players: there are none. Add [[players]] with, say, strategy = "t4t".')
    own_prompts, crossed = keys.get("prompt", {}), keys.get("vary", ())
    known = _own_prompts(own_prompts, relabel=relabel)
    listed = keys.get("prompts", ("plain", "tom"))
    for name in listed:
        if name not in known:
            raise InputError(f"prompts: {name!r} is unknown. {suggest(name, known)}")

    varied = [name for factor in crossed for name in factor.keys]
    players: list[Player] = []
    sources, functions, guessing, omitted = {}, {}, [], list[str]()
    for number, table in enumerate(keys["players"], 1):
        with values.under(f"players[{number}]"):
            if "model" in table and "strategy" in table:
                raise InputError("it has both model and strategy. Put [[players]] between them.")
            if "model" in table:
                model, source = _model_player(table, keys.get("decoding", {}), known, varied, base)
                players.append(model)
                sources[model.name] = source
                chosen = table.get("on_invalid") or "on_invalid" in (
                    *keys.get("decoding", ()),
                    *varied,
                )
                guessing += [model.name] * (model.decoding.on_invalid == "random" and not chosen)
                given_keys = {**keys.get("decoding", {}), **table}
                omitted += unsent_warnings(model.name, source, given_keys, varied)
            else:
                players.append(_strategy_player(table))
                if callable(table["strategy"]):
                    functions[players[-1].name] = table["strategy"]

    design = Design(
        rules=values.make(Rules, keys),
        schedule=values.make(Schedule, keys),
        prompts=tuple(known[name] for name in listed),
        players=tuple(players),
        factors=crossed,
        **{name: keys[name] for name in values.keys(Design) if name in keys},
    )
    check(design)
    if relabel:  # in the first release's wording, two prompts may be alike that now differ
        check_comparisons(design)
    for name, source in sources.items():
        if source.base_url:
            check_served(name, source, design)
    parents = {values.spelling(table.get("extends") or "-") for table in own_prompts.values()}
    played = {*listed, *(model.prompt.name for model in design.models.values() if model.prompt)}
    idle = [name for name in known if name not in (*BUILT_IN, *played, *parents)]
    for name in idle:
        with values.under(f"prompt.{name}"):
            known[name].check(variable_names(design))
    unused = [f"The prompt {n!r} is defined but not played. List it in `prompts`." for n in idle]
    return Setup(design, sources, functions, design.warnings() + unused + omitted, tuple(guessing))


def _own_prompts(tables: Mapping[str, Any], *, relabel: bool) -> dict[str, Prompt]:
    """The built-in prompts and the file's own."""
    known = dict(BUILT_IN)
    if len(tables) > MAX_PROMPTS:
        raise InputError(f"prompt: a file may define {MAX_PROMPTS} prompts. Remove some.")
    for written, table in tables.items():
        with values.under(f"prompt.{written}"):
            name = values.name(values.spelling(written))
            # A built-in prompt that came after the first release yields to a file's own.
            if name in known and known[name] is not BUILT_IN.get("neutral"):
                raise InputError(f'the name is taken. Choose another, with extends = "{name}".')
            checks = {"extends": values.one_of(*known), **PROMPT_KEYS}
            keys = values.table(table, checks, _BELONG_ON_TOP)
            if "extends" not in keys and "user" not in keys:
                raise InputError('it needs user = "..." or extends = "plain".')
            parent = known[keys.pop("extends")] if "extends" in keys else Prompt(name, "")
            known[name] = changed(parent, {"name": name, **keys}, relabel=relabel)
    return known


def _model_player(
    table: Mapping[str, Any],
    shared: dict[str, Any],
    prompts: dict[str, Prompt],
    varied: list[str],
    base: Path,
) -> tuple[ModelPlayer, Source]:
    checks = values.keys(ModelPlayer) | SOURCE_KEYS | DECODING_KEYS
    checks["prompt"] = lambda name: prompts[values.one_of(*prompts)(name)]
    keys = values.table(table, checks, {**_BELONG_ON_TOP, "says": "Only a strategy has it."})
    if "model" not in keys:
        raise InputError("model: give a Hub id or a folder.")
    source = locate({key: keys[key] for key in SOURCE_KEYS if key in keys}, base)
    own = {key: keys[key] for key in DECODING_KEYS if key in keys} | unsent(source)
    served = SERVED_DECODING if source.base_url else {}
    # As written: draws go by name, and must not change with where a link points.
    last_part = Path(source.model).name
    if source.folder and last_part in ("", ".."):
        last_part = source.folder.name
    with values.under("name"):
        name = keys.get("name") or values.name(last_part)
    player = ModelPlayer(
        name=name,
        decoding=Decoding(**served | shared | own),
        prompt=keys.get("prompt"),
        variables=keys.get("variables", {}),
        unvaried=tuple(key for key in DECODING_KEYS if key in own and key in varied),
    )
    return player, source


def _strategy(value: Any) -> str:
    if callable(value):
        try:
            inspect.signature(value).bind("", "", 0.0)
        except (TypeError, ValueError):
            raise InputError(
                'a function must take (own, opponent, draw). For Axelrod\'s, write "axelrod:Name".'
            ) from None
        return PYTHON
    if values.line(value).casefold().startswith(AXELROD):
        # Imported here: it loads the Axelrod library, which takes seconds.
        from pdflow.players.axelrod import find

        return AXELROD + str(find(values.line(value)[len(AXELROD) :]).__name__)
    word = values.one_of(*CLASSICS, MEMORY_ONE, *ALIASES)(value)
    return ALIASES.get(word, word)


def _strategy_player(table: Mapping[str, Any]) -> StrategyPlayer:
    checks = values.keys(StrategyPlayer) | {"strategy": _strategy}
    for_models = dict.fromkeys(
        [*SOURCE_KEYS, *DECODING_KEYS, "prompt"], "Only a player with `model` has it."
    )
    keys = values.table(table, {**checks, "model": values.line}, _BELONG_ON_TOP | for_models)
    if "strategy" not in keys:
        raise InputError('it needs strategy = "..." or model = "...".')
    if (keys["strategy"] == MEMORY_ONE) != ("probabilities" in keys):
        raise InputError(
            'probabilities: they go with strategy = "memory-one", which needs five: P(C) at '
            "first, then after CC, CD, DC and DD."
        )
    if "name" not in keys:
        keys["name"] = values.name(getattr(table["strategy"], "__name__", keys["strategy"]))
    return StrategyPlayer(**keys)
