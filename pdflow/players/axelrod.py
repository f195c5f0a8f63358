"""Strategies of the Axelrod library, played one move at a time."""

import re
from typing import Any

from pdflow.errors import InputError, missing_package, suggest
from pdflow.games.matrix import OUTCOMES
from pdflow.games.rules import Rules
from pdflow.games.view import START, View

try:
    import axelrod
except ImportError:
    raise missing_package("axelrod", "An Axelrod strategy") from None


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


class AxelrodPlayer:
    """One strategy in one game, whose length it is not told."""

    def __init__(self, name: str, seed: int, rules: Rules, seat: int) -> None:
        self._kind, self._seed, self._noise = find(name), seed, rules.noise
        # Its players read a game as symmetric, so they are given this seat's side of it.
        self._game = axelrod.Game(**dict(zip("rstp", rules.payoffs.utilities(seat), strict=True)))
        self._begin()

    def _begin(self) -> None:
        self._player, self._opponent = self._kind(), axelrod.Player()
        # Infinity is what Axelrod's own Match says when a game ends by chance.
        self._player.set_match_attributes(length=float("inf"), game=self._game, noise=self._noise)
        self._player.set_seed(self._seed)
        self._seen, self._move = START, None

    @property
    def draws(self) -> bool:
        return bool(axelrod.Classifiers["stochastic"](self._player))

    def __call__(self, view: View) -> str:
        """Its players change as they are asked, so each is asked once a round, in order."""
        if self._seen is not START and not view.extends(self._seen):
            self._begin()
        self._move = self._move or self._player.strategy(self._opponent)
        for outcome in view.outcomes(self._seen.rounds):
            own, other = map(axelrod.Action.from_char, OUTCOMES[outcome])
            self._player.update_history(own, other)
            self._opponent.update_history(other, own)
            self._move = self._player.strategy(self._opponent)
        self._seen = view
        return str(self._move)
