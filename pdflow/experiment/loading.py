"""From the keys that a user writes to a checked experiment."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.experiment.advice import check_new, design_warnings
from pdflow.experiment.checks import compared_measures, variable_names
from pdflow.experiment.design import MAX_PLAYERS, MAX_PROMPTS, PROMPT, Design, Primary, Schedule
from pdflow.experiment.factors import factors
from pdflow.experiment.files import read_toml
from pdflow.games.game import Game
from pdflow.games.matrix import PAYOFF_KEYS
from pdflow.games.rules import GAME_KEYS, Rules
from pdflow.models.source import Source, locate
from pdflow.players.context import Agent
from pdflow.players.kinds import enter
from pdflow.players.model import DECODING_KEYS, check_served
from pdflow.players.player import Surroundings
from pdflow.prompts.builtin import BUILT_IN, blank, built_in, changed
from pdflow.prompts.prompt import Prompt
from pdflow.values import user_path

PROMPT_KEYS = values.keys(Prompt)
TOP_KEYS: dict[str, values.Check] = {
    **values.keys(Rules),
    **GAME_KEYS,
    **values.keys(Schedule),
    **values.keys(Design),
    "primary": values.mapping,  # read once the game is known
    "vary": values.mapping,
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


@attrs.frozen
class Setup:
    """A design, with the models and the code that it takes to play it."""

    design: Design
    sources: dict[str, Source]
    code: dict[str, Agent]
    """The agents of the players whose code is not pdflow's."""
    warnings: list[str]
    flipping: tuple[str, ...] = ()
    """The models for which a coin flip replaces an unreadable reply, though nobody chose that."""
    name: str = "experiment"
    origin: str = "Experiment"
    """What error messages call it."""
    load_code: dict[str, Callable[[], Agent]] = attrs.Factory(dict)
    """By player, what imports an agent that the file names."""

    def with_agents(self) -> "Setup":
        """Import the agents that the file names. Loading a file alone runs no code."""
        code = dict(self.code)
        for name, load_agent in self.load_code.items():
            with values.under(f"{self.origin}: player {name}: agent"):
                code[name] = load_agent()
        return attrs.evolve(self, code=code, load_code={})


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
    """Return the table of a `--model`, whose folder is relative to the working folder."""
    with values.under("--model"):
        is_folder = locate({"model": values.line(model)}, Path.cwd()).folder
    return {"model": user_path(model.strip()).absolute() if is_folder else model}


def build(given: Mapping[str, Any], base: Path) -> Setup:
    """Check an experiment's keys. Relative folders start at `base`."""
    keys = values.table(given, TOP_KEYS, _BELONG_BELOW)
    if "players" not in keys:
        raise InputError('players: there are none. Add [[players]] with, say, strategy = "t4t".')
    if "groups" in keys and (other := {"pairings", "seats", "self_play"} & keys.keys()):
        raise InputError(
            f"groups: it says who meets, in place of {min(other)}. Remove one of them."
        )
    rules, own_prompts = Rules.of(keys), keys.get("prompt", {})
    with values.under("vary"):
        crossed = factors(keys.get("vary", {}), rules.game)
    known = _own_prompts(own_prompts, rules.game)
    listed = keys.get(
        "prompts", [name for name in ("plain", "tom") if name in built_in(rules.game)]
    )
    for name in listed:
        if name not in known:
            if name in BUILT_IN:
                raise InputError(
                    f'prompts: {name!r} states a 2x2 game. Use "plain", which states '
                    f"{rules.game.NAME}, or a prompt of your own."
                )
            raise InputError(f"prompts: {name!r} is unknown. {suggest(name, known)}")

    varied = [name for factor in crossed for name in factor.keys]
    around = Surroundings(
        decoding=keys.get("decoding", {}),
        prompts=known,
        varied=varied,
        folder=base,
        misplaced=_BELONG_ON_TOP,
    )
    entrants = []
    for number, table in enumerate(keys["players"], 1):
        with values.under(f"players[{number}]"):
            entrants.append(enter(table, around))
    if "primary" in keys:
        with values.under("primary"):
            keys["primary"] = _primary(keys["primary"], rules.game)
    design = Design(
        rules=rules,
        schedule=values.make(Schedule, keys),
        prompts=tuple(known[name] for name in listed),
        players=tuple(each.player for each in entrants),
        factors=crossed,
        **{name: keys[name] for name in values.keys(Design) if name in keys},
    )
    check_new(design)
    sources = {each.player.name: each.source for each in entrants if each.source}
    for name, source in sources.items():
        for condition in design.conditions.values() if source.base_url else ():
            check_served(name, source, condition.roles[name])
    parents = {values.spelling(table.get("extends") or "-") for table in own_prompts.values()}
    played = {*listed, *(model.prompt.name for model in design.models.values() if model.prompt)}
    idle = [name for name in known if name not in (*built_in(rules.game), *played, *parents)]
    for name in idle:
        with values.under(f"prompt.{name}"):
            known[name].check(rules.game, variable_names(design))
    unused = [f"The prompt {n!r} is defined but not played. List it in `prompts`." for n in idle]
    return Setup(
        design,
        sources,
        {each.player.name: each.code for each in entrants if each.code},
        [*design_warnings(design), *unused, *(text for each in entrants for text in each.warnings)],
        tuple(each.player.name for each in entrants if each.flips_unasked),
        load_code={each.player.name: each.load_code for each in entrants if each.load_code},
    )


def _primary(given: Mapping[str, Any], game: Game) -> Primary:
    """Read `[primary]`. By default it compares prompts, in the game's leading measure."""
    usual = {"factor": PROMPT, "measure": compared_measures(game)[0]}
    primary: Primary = values.keys(Design)["primary"](usual | dict(given))
    if primary.factor == PROMPT:
        return attrs.evolve(primary, level=values.spelling(primary.level))
    return primary


def _own_prompts(tables: Mapping[str, Any], game: Game) -> dict[str, Prompt]:
    """Return the built-in prompts and the file's own."""
    known = dict(built_in(game))
    if len(tables) > MAX_PROMPTS:
        raise InputError(f"prompt: a file may define {MAX_PROMPTS} prompts. Remove some.")
    for written, table in tables.items():
        with values.under(f"prompt.{written}"):
            name = values.name(values.spelling(written))
            # `neutral` is too common a word to refuse as the name of a file's own prompt.
            if name in known and known[name] is not BUILT_IN.get("neutral"):
                raise InputError(f'the name is taken. Choose another, with extends = "{name}".')
            checks = {"extends": values.one_of(*known), **PROMPT_KEYS}
            keys = values.table(table, checks, _BELONG_ON_TOP)
            if "extends" not in keys and "user" not in keys:
                raise InputError('it needs user = "..." or extends = "plain".')
            parent = known[keys.pop("extends")] if "extends" in keys else blank(name, game)
            known[name] = changed(parent, {"name": name, **keys})
    return known
