"""Strategies of the Axelrod library, played one move at a time."""

import re
from typing import Any

from pdflow.errors import InputError, missing_extra, suggest
from pdflow.game.rules import History, Payoffs

try:
    import axelrod
except ImportError:
    raise missing_extra("axelrod", "An Axelrod strategy") from None


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def find(name: str) -> Any:
    """A strategy's class, by its name."""
    known = {strategy.__name__: strategy for strategy in axelrod.all_strategies}
    found = known.get(name) or {_bare(each): known[each] for each in known}.get(_bare(name))
    if found is None:
        raise InputError(f"Axelrod has no strategy {name!r}. {suggest(name, known)}")
    if not axelrod.Classifiers.obey_axelrod(found()):
        raise InputError(f"{name} tampers with its opponent or with other games. Choose another.")
    return found


class AxelrodSeat:
    """One strategy in one game, whose length it is not told."""

    def __init__(self, name: str, seed: int, payoffs: Payoffs, noise: float) -> None:
        self._player = find(name)()
        self._opponent = axelrod.Player()
        game = axelrod.Game(
            r=payoffs.reward, s=payoffs.sucker, t=payoffs.temptation, p=payoffs.punishment
        )
        # Infinity is what Axelrod's own Match says when a game ends by chance.
        self._player.set_match_attributes(length=float("inf"), game=game, noise=noise)
        self._player.set_seed(seed)

    def __call__(self, history: History) -> str:
        if history.own:
            own, other = map(axelrod.Action.from_char, (history.own[-1], history.other[-1]))
            self._player.update_history(own, other)
            self._opponent.update_history(other, own)
        return str(self._player.strategy(self._opponent))
