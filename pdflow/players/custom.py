"""A user's own agent as a kind of player: a function of a view and a context."""

import inspect
import json
import math
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import CacheError, DivergenceError, InputError, PlayError
from pdflow.games.draws import mass
from pdflow.games.game import Action, Game, Round
from pdflow.games.matrix import TwoByTwo
from pdflow.games.view import Setting, View
from pdflow.players.agent import Choice, Decision, StepRecord
from pdflow.players.context import Agent, Context
from pdflow.players.decoding import Role
from pdflow.players.model import ModelPlayer
from pdflow.players.player import Entrant, Player, Surroundings
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.rendering import Asked
from pdflow.values import key
from pdflow_cache.request import Entry

Function = Callable[[View, Context], object]
MAX_MEMORY = 100_000
"""The most characters of JSON that are recorded of an agent's memory after one move."""
_SUM_TOLERANCE = 1e-6
_PROMPTED_ONLY = "prompt", "mode", "retries", "on_invalid"
_STAND_IN = Prompt("its own", "{history}")


@attrs.frozen(kw_only=True)
class AgentPlayer(Player):
    """A user's function. A run names it as `module:function`, and never imports it."""

    KEY = "agent"
    GOES_WITH = ("model",)
    is_custom = True
    deliberates = True

    function: str = key(values.line)

    @classmethod
    def enter(cls, table: Mapping[str, Any], around: Surroundings) -> Entrant:
        with values.under("agent"):
            given = table["agent"]
            named = _reference(given)
        if unused := next((name for name in _PROMPTED_ONLY if name in table), None):
            raise InputError(
                f"{unused}: an agent writes its own prompts, chooses its calls and reads their "
                "replies. Remove the key."
            )
        if "function" in table:
            raise InputError("unknown key 'function'. Name the function with `agent`.")
        rest = {name: value for name, value in table.items() if name != "agent"}
        rest = {"name": named.rpartition(":")[2], **rest, "function": named}
        if "model" in table:
            entrant = attrs.evolve(ModelAgentPlayer.enter(rest, around), flips_unasked=False)
        else:
            needs_model = dict.fromkeys(ModelPlayer.KEYS, "Only a player with `model` has it.")
            keys = values.table(rest, values.keys(cls), {**around.misplaced, **needs_model})
            entrant = Entrant(cls(**keys))
        if callable(given):
            return attrs.evolve(entrant, code=as_agent(given))
        return attrs.evolve(entrant, load_code=partial(import_agent, named, around.folder))

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Player | None:
        if "function" not in stored:
            return None
        return (
            ModelAgentPlayer.restore(stored) if "decoding" in stored else values.build(cls, stored)
        )

    @property
    def label(self) -> str:
        return self.function


@attrs.frozen(kw_only=True)
class ModelAgentPlayer(ModelPlayer):
    """A user's function with a model to ask."""

    is_custom = True

    function: str = key(values.line)

    @property
    def agent(self) -> None:
        return None

    @property
    def label(self) -> str:
        return self.function

    def role(self, prompt: Prompt, varied: Mapping[str, Any]) -> Role:
        return Role(_STAND_IN, super().role(prompt, varied).decoding, is_free=True)

    def draws(self, role: Role | None) -> None:
        return None

    @staticmethod
    def preview(role: Role, setting: Setting, history: Sequence[Round]) -> Asked:
        return []

    def could_make(self, decision: Decision, role: Role | None, game: Game) -> bool:
        return Player.could_make(self, decision, role, game)

    def could_ask(self, decision: Decision, role: Role, entries: Mapping[str, Entry]) -> bool:
        return True


def _reference(given: object) -> str:
    """Return `module:function` for a function, or for a text that names one."""
    if callable(given):
        _check_signature(given)
        named = given if hasattr(given, "__name__") else type(given)
        return f"{named.__module__}:{named.__name__}"
    module, _, function = (text := values.line(given)).partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), function)):
        raise InputError(
            f'{text!r:.60} names no function. Write "module:function", such as "agents:careful" '
            "for `def careful` in agents.py."
        )
    return text


def _check_signature(function: Any) -> None:
    try:
        inspect.signature(function).bind("view", "context")
    except (TypeError, ValueError):
        raise InputError(
            "it must be a function of (view, context). One of (own, opponent, draw) goes under "
            "`strategy`."
        ) from None


def import_agent(reference: str, folder: Path) -> Agent:
    """Import `module:function`, looking in `folder` and the working folder first."""
    module, _, name = _reference(reference).partition(":")
    # They stay on the path, since the function may import its neighbours when it runs.
    sys.path[:0] = [p for p in dict.fromkeys(map(str, (folder, Path.cwd()))) if p not in sys.path]
    try:
        function = getattr(import_module(module), name, None)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in (module, module.split(".")[0]):
            raise InputError(f"there is no module {module}. Put {module}.py in {folder}.") from None
        raise InputError(f"importing {module} failed.\n{_traceback(error)}") from error
    if function is None:
        raise InputError(f"the module {module} has no function {name}.")
    return as_agent(function)


def as_agent(function: Function) -> Agent:
    """Return the agent that runs a user's function, checks its answer and records its calls."""
    _check_signature(function)

    async def agent(view: View, context: Context) -> Choice:
        try:
            result = await context.run(function)
        except (CacheError, DivergenceError, PlayError):
            raise
        except (Exception, SystemExit) as error:
            raise PlayError(f"its agent raised {error!r}.\n{_traceback(error)}") from error
        chances = _chances(result, view.actions) if isinstance(result, Mapping) else ()
        decision = _decision(context, chances)
        actions = tuple(action for action, _ in chances) or (_legal(result, view.actions),)
        return Choice(
            actions,
            tuple(chance for _, chance in chances),
            lambda _, draw: decision if draw is None else attrs.evolve(decision, draw=draw),
        )

    return agent


def _traceback(error: BaseException) -> str:
    """Return an error's traceback, without pdflow's own frames and those of the import system."""
    shown, own = traceback.TracebackException.from_exception(error), str(Path(__file__).parents[1])
    shown.stack[:] = [f for f in shown.stack if not f.filename.startswith((own, "<frozen"))]
    return "".join(shown.format()).rstrip()


def _legal(given: object, legal: Sequence[Action]) -> Action:
    """Return the legal action that equals what an agent gave, such as 5 for numpy's 5."""
    if isinstance(given, bool) or not isinstance(given, str | Real) or given not in legal:
        some = (
            list(map(repr, legal)) if len(legal) < 8 else [repr(legal[0]), "...", repr(legal[-1])]
        )
        raise PlayError(
            f"its agent gave the action {given!r:.100}, which is not one of {', '.join(some)}. It "
            "must return one of `view.actions`, or a dict of their probabilities."
        )
    return legal[legal.index(given)]


def _chances(given: Mapping[Any, Any], legal: Sequence[Action]) -> tuple[tuple[Action, float], ...]:
    """Check a dict of probabilities. They go in the game's order, so that draws pair up."""
    chances = {_legal(action, legal): chance for action, chance in given.items()}
    are_numbers = all(isinstance(p, Real) and 0 <= float(p) <= 1 for p in chances.values())
    if not (are_numbers and abs(math.fsum(chances.values()) - 1) <= _SUM_TOLERANCE):
        raise PlayError(
            f"its agent gave the probabilities {dict(given)!r:.300}. They must be numbers from 0 "
            "to 1 that sum to 1."
        )
    return tuple((action, float(chances[action])) for action in legal if action in chances)


def _decision(context: Context, chances: tuple[tuple[Action, float], ...]) -> Decision:
    """Record each message as a step with the calls before it, and later calls as the move's."""
    steps, calls = [], context.calls
    for name, text, phase in context.sent:
        attempts = tuple(call.attempt for call in calls if call.phase <= phase)
        steps.append(StepRecord(name, "ok", text, attempts=attempts))
        calls = calls[len(attempts) :]
    scores = calls[-1].scores if calls and chances else ()
    is_two_by_two = chances and isinstance(context.view.setting.rules.game, TwoByTwo)
    return context.decision(
        attempts=tuple(call.attempt for call in calls),
        p_cooperate=dict(chances).get("C", 0.0) if is_two_by_two else None,
        valid_mass=mass(scores) if scores else None,
        steps=tuple(steps),
        chances=chances,
        memory=_as_json(context.memory),
    )


def _as_json(memory: Mapping[str, Any]) -> str | None:
    try:
        text = json.dumps(memory, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        return None
    return text if memory and len(text) <= MAX_MEMORY else None
