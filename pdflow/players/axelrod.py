"""Strategies of the Axelrod library, played one move at a time."""

import re
from typing import Any

from pdflow.errors import InputError, PlayError, missing_package, suggest
from pdflow.games.matrix import OUTCOME_FOR, OUTCOMES
from pdflow.games.rules import Rules
from pdflow.games.view import View
from pdflow.players.context import Context

try:
    import axelrod
except ImportError:
    raise missing_package("axelrod", "An Axelrod strategy") from None


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def find(name: str) -> Any:
    """Return a strategy's class, by its name."""
    known = {strategy.__name__: strategy for strategy in axelrod.all_strategies}
    found = known.get(name) or {_bare(each): known[each] for each in known}.get(_bare(name))
    if found is None:
        raise InputError(f"Axelrod has no strategy {name!r}. {suggest(name, known)}")
    if not axelrod.Classifiers.obey_axelrod(found()):
        raise InputError(f"{name} tampers with its opponent or with other games. Choose another.")
    return found


def _seated(name: str, rules: Rules, seat: int) -> Any:
    """Make the library's player for one game, whose length it is not told."""
    player = find(name)()
    # Its players read a game as symmetric, so they are given this seat's side of it.
    game = axelrod.Game(**dict(zip("rstp", rules.payoffs.utilities(seat), strict=True)))
    # Infinity is what Axelrod's own Match says when a game ends by chance.
    try:
        player.set_match_attributes(length=float("inf"), game=game, noise=rules.noise)
    except Exception as error:
        raise PlayError(
            f"{name} raised {error!r} before its first move. Some strategies work only with "
            "certain payoffs."
        ) from error
    return player


def is_stochastic(name: str, rules: Rules, seat: int) -> bool:
    return bool(axelrod.Classifiers["stochastic"](_seated(name, rules, seat)))


def move(name: str, view: View, context: Context) -> str:
    """Return the strategy's move. Its players change as they are asked: once a round, in order."""
    if not (memory := context.memory):
        player, opponent = _seated(name, view.setting.rules, view.seat), axelrod.Player()
        player.set_seed(context.draws.seed(0, view.seat, "axelrod"))
        memory.update(player=player, opponent=opponent, move=player.strategy(opponent), seen=0)
    player, opponent = memory["player"], memory["opponent"]
    for round in view.past(memory["seen"]):
        own, other = map(axelrod.Action.from_char, OUTCOMES[OUTCOME_FOR[view.seat][round]])
        player.update_history(own, other)
        opponent.update_history(other, own)
        memory["move"] = player.strategy(opponent)
    memory["seen"] = view.round - 1
    return str(memory["move"])
