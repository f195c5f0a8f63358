"""What every kind of player is to the rest of pdflow, which never asks for the kind."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.game import Game, Round
from pdflow.games.rules import Rules
from pdflow.games.view import Setting
from pdflow.models.source import Source
from pdflow.players.agent import Decision
from pdflow.players.classics import Strategy
from pdflow.players.context import Agent
from pdflow.players.decoding import Role
from pdflow.prompts.placeholders import check_free
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.rendering import Asked
from pdflow.values import key, plain
from pdflow_cache.request import Entry

MAX_VARIABLES = 100


def variable_text(value: Any) -> str:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return plain(values.number(-(10**15), 10**15)(value)) if is_number else values.prose(value)


def variables(given: Any) -> Mapping[str, str]:
    names = values.mapping(given)
    if len(names) > MAX_VARIABLES:
        raise InputError(f"there may be {MAX_VARIABLES} variables. Remove some.")
    checked = values.table(given, dict.fromkeys(names, variable_text))
    return {check_free(values.identifier(name)): text for name, text in sorted(checked.items())}


@attrs.frozen(kw_only=True)
class Surroundings:
    """What the rest of an experiment file means for one of its `[[players]]` tables."""

    decoding: Mapping[str, Any]
    """The keys under `[decoding]`."""
    prompts: Mapping[str, Prompt]
    varied: Sequence[str]
    """The keys that `[vary]` sets."""
    folder: Path
    """The folder at which relative paths start."""
    misplaced: Mapping[str, str]
    """The advice for each key that belongs elsewhere in the file."""


@attrs.frozen
class Entrant:
    """A player, with what it takes to play it live. A run stores the player alone."""

    player: "Player"
    source: Source | None = None
    """The place of its model."""
    code: Agent | None = None
    """The agent of a player whose code is not pdflow's."""
    load_code: Callable[[], Agent] | None = None
    """Imports that agent, where a file names it. Only a command that plays may call this."""
    warnings: Sequence[str] = ()
    flips_unasked: bool = False
    """Whether a coin flip replaces an unreadable reply, though nobody chose that."""


@attrs.frozen(kw_only=True)
class Player:
    """One `[[players]]` table. A kind of player is a subclass, listed in `kinds.KINDS`.

    Its fields are its keys, and a run stores them. A kind gives at least `KEY` and `agent`.
    """

    KEY: ClassVar[str]
    """The key that marks a table as one of this kind."""
    GOES_WITH: ClassVar[tuple[str, ...]] = ()
    """The keys of other kinds that such a table may have too."""
    deliberates: ClassVar[bool] = False
    """Whether it may ask a model or talk, so that each of its moves has a `Decision`."""
    is_custom: ClassVar[bool] = False
    """Whether it is a user's agent, which sees all factors and variables and may ask anything."""

    name: str = key(values.name)
    variables: Mapping[str, str] = key(variables, attrs.Factory(dict), added=True)

    @classmethod
    def enter(cls, table: Mapping[str, Any], around: Surroundings) -> Entrant:
        """Read a table of an experiment file. Without a `name`, the player is named by its kind."""
        keys = values.table(table, values.keys(cls), around.misplaced)
        return Entrant(cls(**{"name": cls.KEY, **keys}))

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> "Player | None":
        """Read a player as a run stores it. Return None if it is of another kind."""
        return values.build(cls, stored) if cls.KEY in stored else None

    @property
    def agent(self) -> Agent | None:
        """The agent that plays. None if its code is not pdflow's: no run can call that up."""
        return None

    @property
    def label(self) -> str:
        """A few words for how it plays, such as the name of its strategy."""
        return self.KEY

    @property
    def description(self) -> str:
        """The label, with the values that a reader needs to play it again."""
        return self.label

    @property
    def message(self) -> str:
        """The text that others hear in place of a message that it does not write."""
        return ""

    @property
    def machine(self) -> Strategy | None:
        """The state machine that says all there is to know of its play, if it has one."""
        return None

    def role(self, prompt: Prompt, varied: Mapping[str, Any]) -> Role | None:
        """Return how its model is asked under a prompt and some levels. None if it has no model."""
        return None

    def draws(self, role: Role | None) -> bool | None:
        """Tell whether chance has a say in its moves. None if only its games can show that."""
        return None

    def may_draw(self, rules: Rules, seat: int) -> bool:
        """Tell whether its outside code may draw, where no game is played to show that."""
        return True

    def check(self, game: Game) -> None:
        """Raise an `InputError` if it cannot play this game."""

    @staticmethod
    def preview(role: Role, setting: Setting, history: Sequence[Round]) -> Asked:
        """Return what its model would be asked after a history, as far as that can be known."""
        return []

    def could_make(self, decision: Decision, role: Role | None, game: Game) -> bool:
        """Tell whether a stored decision has the shape that audit and the statistics rely on."""
        figures = decision.p_cooperate, *(chance for _, chance in decision.chances)
        asks = any(asked.attempts for _, asked in decision.asked)
        return all(0 <= (each or 0) <= 1 for each in figures) and (bool(role) or not asks)

    def could_ask(self, decision: Decision, role: Role, entries: Mapping[str, Entry]) -> bool:
        """Tell whether the stored requests of a decision are of the sorts that it records."""
        return True
