"""The factors of `[vary]`, their levels, and the keys that each level sets."""

import re
from collections.abc import Mapping
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.games.game import Game
from pdflow.games.rules import Rules
from pdflow.players.decoding import Decoding
from pdflow.players.player import variable_text
from pdflow.prompts.placeholders import check_free
from pdflow.prompts.prompt import Prompt

MAX_FACTORS = 10
MAX_LEVELS = 100

_WHO_MEETS = "It decides which games are played, and conditions are compared on the same games."
_FIXED = {
    **dict.fromkeys(("games", "pairings", "seats", "self_play", "groups"), _WHO_MEETS),
    **dict.fromkeys(
        ("prompt", "prompts", "extends"), "Define each as [prompt.NAME], and list it in `prompts`."
    ),
    **dict.fromkeys(
        ("model", "players", "dtype", "revision", "adapter", "base_url", "omit", "extra_body"),
        "Enter a player for each.",
    ),
}
_TABLES = "payoffs", "decoding", "variables", "prompt"


Known = Mapping[str, values.Check]


def level_keys(game: Game) -> Known:
    """Return the keys that a level can set, with their checks. Any other name is a variable's."""
    return {**values.keys(Rules), **game.checks, **values.keys(Decoding), **values.keys(Prompt)}


@attrs.frozen
class Level:
    """One value of a factor: the keys and variables that it sets."""

    name: str
    keys: Mapping[str, Any]
    """The checked keys that the level sets. A game's name or table is held as payoff keys."""
    variables: Mapping[str, str]

    @classmethod
    def of(cls, name: str, table: Any, known: Known) -> "Level":
        """Check what a level sets, and tell its keys from its variables."""
        keys: dict[str, Any] = {}
        variables = {}
        for key, value in values.mapping(table).items():
            _check_can_vary(key)
            if key == "game" and isinstance(value, Mapping):
                raise InputError(
                    "game cannot be varied, but its keys can. Write them without `game`."
                )
            if key == "size" and key in known:
                raise InputError(f"size cannot be varied. {_WHO_MEETS}")
            if key == "history_window" and value in (None, "all"):
                keys[key] = None
            elif key in known:
                keys |= known[key](value) if key == "payoffs" else {key: known[key](value)}
            else:
                try:
                    variables[check_free(values.identifier(key))] = variable_text(value)
                except InputError as error:
                    raise InputError(
                        f"{key} is no key. {nearest_key(key, known)}As a variable: {error}"
                    ) from None
        return cls(name, keys, variables)

    @property
    def table(self) -> dict[str, Any]:
        """The keys and variables together, as a file has them."""
        return {**self.keys, **self.variables}


@attrs.frozen
class Factor:
    """One thing that an experiment varies. Its first level is the baseline."""

    name: str
    levels: tuple[Level, ...]

    def __attrs_post_init__(self) -> None:
        for index, level in enumerate(self.levels):
            for other in self.levels[:index]:
                if values.spelling(level.name) == values.spelling(other.name):
                    raise InputError(f"the level {level.name!r} is repeated. List each once.")
                if level.table == other.table:
                    raise InputError(
                        f"the levels {other.name!r} and {level.name!r} are the same. Remove one."
                    )

    @property
    def keys(self) -> list[str]:
        """The keys that any of its levels sets."""
        return list(dict.fromkeys(name for level in self.levels for name in level.keys))

    @property
    def variables(self) -> list[str]:
        """The variables that any of its levels sets."""
        return list(dict.fromkeys(name for level in self.levels for name in level.variables))


def _check_can_vary(name: str) -> None:
    if name in _FIXED:
        raise InputError(f"{name} cannot be varied. {_FIXED[name]}")


def nearest_key(name: str, known: Known) -> str:
    """Suggest the key that a variable may misspell. The text is empty, or ends in a space."""
    near = suggest(name, known)
    return f"{near} " if near.endswith("?") else ""


def level_name(text: str) -> str:
    """Check that a level's name can be part of a decision id."""
    remedy = (
        "Name the levels, as in { low = ..., high = ... }. A name may have 60 characters, and none "
        "of / , =."
    )
    if not text.strip():
        raise InputError(f"a level is empty, and so has no name. {remedy}")
    if len(text) > 60 or re.search("[/,=]", text) or not values.is_visible(text):
        raise InputError(f"the level {text[:60]!r} cannot be part of a decision id. {remedy}")
    return values.prose(text.strip())


def spelled(value: Any) -> str:
    """Name a listed level after its value, as that was written."""
    if isinstance(value, Mapping):
        raise InputError("a table in a list has no name. Write { first = {...}, second = {...} }.")
    if isinstance(value, list | tuple):
        return ":".join(map(spelled, value))
    return "all" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _factor(name: str, given: Any, known: Known) -> Factor:
    if not isinstance(given, Mapping | list | tuple) or not 1 <= len(given) <= MAX_LEVELS:
        raise InputError(
            f"write 1 to {MAX_LEVELS} levels, as a list or as a table with a name for each. "
            "A single value belongs outside [vary]."
        )
    named = values.mapping(given).items() if isinstance(given, Mapping) else None
    for word, value in named or ():
        if name in _TABLES and isinstance(value, list | tuple):
            raise InputError(f"write {word} = [...] directly under [vary], without {name}.")
    _check_can_vary(name)
    levels = []
    for word, value in named or (("", each) for each in given):
        # A table sets several keys at once, but for the one key whose value is a table.
        several = named and name != "payoffs" and isinstance(value, Mapping)
        level = Level.of("", value if several else {name: value}, known)
        levels.append(attrs.evolve(level, name=level_name(word if named else spelled(value))))
    return Factor(values.identifier(name), tuple(levels))


def factors(given: Any, game: Game) -> tuple[Factor, ...]:
    """Read the `[vary]` table."""
    if len(values.mapping(given)) > MAX_FACTORS:
        raise InputError(f"there may be {MAX_FACTORS} factors. Remove some.")
    found = []
    for name, levels in given.items():
        with values.under(name):
            found.append(_factor(name, levels, level_keys(game)))
    return tuple(found)
