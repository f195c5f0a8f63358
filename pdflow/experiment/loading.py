"""Turn an experiment file, a preset or a user's keys into a checked experiment."""

import re
import tomllib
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

MAX_FILE_BYTES = 1_000_000
PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.toml"))}

# What people type that TOML forbids, and the remedy.
_CAUSES = {
    "\r.": "Lines end in a bare CR: save the file with LF or CRLF line ends.",
    "^ *```": "Remove the ``` lines that were copied with the text.",
    "[“”‘’„«»]": 'Replace the curly quotes by straight ones (").',
    r'"[^"]*\\': "A backslash in double quotes is an escape: write a path with / or in 'quotes'.",
    "[\xa0\u200b\u202f]": "The line holds a non-breaking or invisible space: type it again.",
    r"= *(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"= *-?\d+,\d": "Write decimals with a point.",
    r"= *\.\d": "Write a 0 before the decimal point.",
    r"= *(?!true\b|false\b)[^\W\d]": "Put text in quotes.",
    r"^ *\[players\]": "Each player starts with [[players]], in double brackets.",
}
_TWICE = "A key may stand only once in a table. Is a [[players]] line missing above it?"
# tomllib takes quadratic time and memory over a key such as a.a.a.a and so on.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){30}""")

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
    """The name that error messages give it."""
    load_code: dict[str, Callable[[], Agent]] = attrs.Factory(dict)
    """The function that imports each agent that the file names, by player."""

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
    keys, path = _read_toml(source)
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


def _read_toml(source: str | PathLike[str]) -> tuple[dict[str, Any], Path]:
    """Read a file, or else a preset of that name. Return its keys and its path."""
    try:
        path = user_path(source)
        if not path.is_file() and not path.is_fifo():
            word = values.spelling(str(source))
            if word not in PRESETS:
                kind = "a folder, not a file" if path.is_dir() else "neither a file nor a preset"
                raise InputError(f"{source} is {kind}. {suggest(word, PRESETS)}")
            path = PRESETS[word]
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error}.") from None
    with values.under(source):
        return parse_toml(data), path.absolute()


def parse_toml(data: bytes) -> dict[str, Any]:
    """Parse TOML. An error names the likely cause, such as curly quotes or UTF-16."""
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"an experiment file may have {MAX_FILE_BYTES:,} bytes. Is it one?")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not UTF-8, which TOML requires. The file may be UTF-16 or in a "
            "Windows code page: save it as UTF-8."
        ) from None
    if long_key := _LONG_KEY.search(text):
        line = text.count("\n", 0, long_key.start()) + 1
        raise InputError(f"line {line} joins over 30 words by dots, and no key is that long.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        culprit = (
            text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        )
        causes = (remedy for form, remedy in _CAUSES.items() if re.search(form, culprit[:500]))
        remedy = "It looks like UTF-16: save it as UTF-8." if "\0" in text else next(causes, "")
        if "Cannot overwrite" in str(error):
            remedy = _TWICE
        raise InputError(f"it is not valid TOML: {error}. {remedy}".rstrip()) from None
