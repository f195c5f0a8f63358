"""A strategy as a kind of player: one of pdflow's, one of Axelrod's, or a user's function."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self

import attrs

from pdflow import values
from pdflow.errors import InputError, PlayError
from pdflow.games.game import Action, Game
from pdflow.games.matrix import ACTIONS, OUTCOME_FOR, Matrix
from pdflow.games.rules import Rules
from pdflow.games.view import View
from pdflow.players.agent import Choice, just
from pdflow.players.classics import ALIASES, CLASSICS, MEMORY_ONE, Strategy, memory_one
from pdflow.players.context import Agent, Context
from pdflow.players.decoding import Role
from pdflow.players.generic import CONSTANT, GENERIC, check_constant, constant, spelled
from pdflow.players.model import ModelPlayer
from pdflow.players.player import Entrant, Player, Surroundings
from pdflow.values import key

AXELROD = "axelrod:"
PYTHON = "python"
"""What a run stores in place of a user's function."""
_FOR_MODELS = dict.fromkeys(ModelPlayer.KEYS, "Only a player with `model` has it.")


def _strategy(value: Any) -> str:
    if callable(value):
        try:
            inspect.signature(value).bind("", "", 0.0)
        except (TypeError, ValueError):
            raise InputError(
                "a function must take (own, opponent, draw). One of (view, context) goes under "
                '`agent`. For Axelrod\'s, write "axelrod:Name".'
            ) from None
        return PYTHON
    if values.line(value).casefold().startswith(AXELROD):
        # Imported here and below: it loads the Axelrod library, which takes seconds.
        from pdflow.players.axelrod import find

        return AXELROD + str(find(values.line(value)[len(AXELROD) :]).__name__)
    word = values.one_of(*CLASSICS, MEMORY_ONE, *ALIASES, CONSTANT, *GENERIC)(value)
    return ALIASES.get(word, word)


def _action(given: Any) -> Action | dict[str, Action]:
    def single(value: Any) -> Action:
        return values.label(value) if isinstance(value, str) else values.whole(0, 10**9)(value)

    if isinstance(given, Mapping):
        return {stage: single(value) for stage, value in values.mapping(given).items()}
    return single(given)


@attrs.frozen(kw_only=True)
class StrategyPlayer(Player):
    """A rule that asks no model."""

    KEY = "strategy"

    strategy: str = key(values.line)
    probabilities: tuple[float, ...] | None = key(values.several(values.probability, 5, 5), None)
    says: str = key(values.prose, "", added=True)
    """The answer that it gives to every step that is a message."""
    action: Any = key(_action, None, added=True)
    """The action of `constant`, or a table with one for each kind of stage."""

    @classmethod
    def enter(cls, table: Mapping[str, Any], around: Surroundings) -> Entrant:
        checks = values.keys(cls) | {"strategy": _strategy, "model": values.line}
        keys = values.table(table, checks, {**around.misplaced, **_FOR_MODELS})
        if "strategy" not in keys:
            raise InputError('it needs strategy = "...", model = "..." or agent = "...".')
        strategy, written = keys["strategy"], table["strategy"]
        if (strategy == MEMORY_ONE) != ("probabilities" in keys):
            raise InputError(
                'probabilities: they go with strategy = "memory-one", which needs five: P(C) at '
                "first, then after CC, CD, DC and DD."
            )
        if (strategy == CONSTANT) != ("action" in keys):
            raise InputError('action: it goes with strategy = "constant", which needs one.')
        if "name" not in keys:
            keys["name"] = values.name(getattr(written, "__name__", strategy))
        player, code = cls(**keys), None
        if strategy == PYTHON:
            code = _outside(
                player.name, lambda v, context: written(v.own, v.opponent, context.uniform("move"))
            )
        elif strategy.startswith(AXELROD):
            from pdflow.players.axelrod import move

            code = _outside(player.name, partial(move, strategy.removeprefix(AXELROD)))
        return Entrant(player, code=code)

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self | None:
        player = values.build(cls, stored) if cls.KEY in stored else None
        if player and not (player.agent or player.strategy.startswith((PYTHON, AXELROD))):
            raise InputError(f"strategy: {player.strategy!r} is unknown")
        return player

    @cached_property
    def machine(self) -> Strategy | None:
        if self.strategy == MEMORY_ONE and self.probabilities:
            return memory_one(self.probabilities)
        return CLASSICS.get(self.strategy)

    @cached_property
    def agent(self) -> Agent | None:
        if self.strategy == CONSTANT and self.action is not None:
            return constant(self.action)
        return machine_agent(self.machine) if self.machine else GENERIC.get(self.strategy)

    @property
    def label(self) -> str:
        return self.strategy

    @property
    def description(self) -> str:
        if self.strategy == MEMORY_ONE and self.machine:
            return f"{self.label} with {', '.join(map(str, self.machine.p_cooperate))}"
        if isinstance(self.action, Mapping):
            by_stage = (f"{action} in the stage {stage}" for stage, action in self.action.items())
            return f"{self.label} with {', '.join(by_stage)}"
        return self.label if self.action is None else f"{self.label} with {self.action}"

    @property
    def message(self) -> str:
        return self.says

    def draws(self, role: Role | None) -> bool | None:
        if self.machine:
            return self.machine.draws
        return self.strategy == "uniform" if self.agent else None

    def may_draw(self, rules: Rules, seat: int) -> bool:
        if not self.strategy.startswith(AXELROD):
            return True
        from pdflow.players.axelrod import is_stochastic

        return is_stochastic(self.strategy.removeprefix(AXELROD), rules, seat)

    def check(self, game: Game) -> None:
        if self.strategy == CONSTANT:
            check_constant(self.action, game)
        elif self.strategy == PYTHON:
            if len(game.seats) > 2:
                raise InputError(
                    "a function of (own, opponent, draw) plays games of two seats. For a group, "
                    "write an `agent`."
                )
        elif self.strategy not in GENERIC and not isinstance(game, Matrix):
            raise InputError(
                f"the strategy {self.strategy} plays 2x2 games, and not {game.NAME}. Use one of: "
                f"{', '.join([CONSTANT, *GENERIC])}."
            )


def machine_agent(strategy: Strategy) -> Agent:
    """Return the agent that runs a state machine."""
    after = strategy.after
    choices = [
        Choice(ACTIONS, (p, 1 - p)) if 0 < p < 1 else Choice((ACTIONS[p == 0],), (1.0,))
        for p in strategy.p_cooperate
    ]

    async def agent(view: View, context: Context) -> Choice:
        kept: tuple[int, int] = context.memory.get("machine", (0, 0))
        seen, state = kept
        outcome = OUTCOME_FOR[view.setting.seat]
        for round in view.past(seen):
            state = after[state][outcome[round]]
        context.memory["machine"] = view.round - 1, state
        return choices[state]

    return agent


def _outside(name: str, act: Callable[[View, Context], object]) -> Agent:
    """Return an agent around code that is not pdflow's, and may fail or return anything."""

    async def agent(view: View, context: Context) -> Choice:
        try:
            action = act(view, context)
        except PlayError:
            raise
        except Exception as error:
            raise PlayError(f"the strategy of {name} raised {error!r}.") from error
        is_action = isinstance(action, str | Integral) and not isinstance(action, bool)
        if not (is_action and action in view.actions):
            legal = spelled(view.actions)
            raise PlayError(f"the strategy of {name} returned {action!r}. It must return {legal}.")
        return just(view.actions[view.actions.index(action)])

    return agent
