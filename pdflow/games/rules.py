"""The rules of a repeated game: which game, for how long, and with what noise."""

from collections.abc import Mapping
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.beauty_contest import BeautyContest
from pdflow.games.game import Game
from pdflow.games.matrix import Matrix, payoff_keys
from pdflow.games.normal_form import MatrixGame, RockPaperScissors
from pdflow.games.public_goods import PublicGoods
from pdflow.games.trust import Trust
from pdflow.games.ultimatum import Ultimatum
from pdflow.values import key

GAMES: list[type[Game]] = [
    MatrixGame,
    RockPaperScissors,
    PublicGoods,
    Trust,
    Ultimatum,
    BeautyContest,
]
"""The games that a `[game]` table can name."""


def _named_game(given: Any) -> Game:
    table = {"name": given} if isinstance(given, str) else dict(values.mapping(given))
    known = {kind.NAME: kind for kind in GAMES}
    if "name" not in table:
        raise InputError(f"name: it is missing. Use one of: {', '.join(known)}.")
    with values.under("name"):
        kind = known[values.one_of(*known)(table.pop("name"))]
    return values.build(kind, table)


GAME_KEYS: dict[str, values.Check] = {
    "payoffs": lambda given: Matrix.symmetric().changed(payoff_keys(given)),
    "game": _named_game,
}
"""The two keys of an experiment, either of which chooses its game."""


@attrs.frozen(kw_only=True)
class Rules:
    seed: int = key(values.whole(-(2**63), 2**63 - 1), 0)
    rounds: int = key(values.whole(1, 1_000_000), 10)
    noise: float = key(values.probability, 0.0)
    end_probability: float = key(values.probability, 0.0)
    history_window: int | None = key(values.whole(1, 1_000_000), None)
    game: Game = Matrix.symmetric()

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> "Rules":
        """Return the rules that an experiment's checked keys give."""
        if "game" in keys and "payoffs" in keys:
            raise InputError("game: it stands in place of `payoffs`. Remove one of them.")
        rules = values.make(cls, keys)
        return attrs.evolve(rules, game=keys.get("game") or keys.get("payoffs") or rules.game)

    def changed(self, keys: Mapping[str, Any]) -> "Rules":
        """Return the rules with those of `keys` that are their own or their game's."""
        own = {name: keys[name] for name in values.keys(Rules) if name in keys}
        return attrs.evolve(self, **own, game=self.game.changed(keys))

    @property
    def table(self) -> dict[str, Any]:
        """The keys of an experiment that give these rules."""
        return {name: getattr(self, name) for name in values.keys(Rules)} | self.game.table

    @property
    def payoffs(self) -> Matrix:
        """The game as a 2x2 matrix, for whatever applies to no other game."""
        if not isinstance(self.game, Matrix):
            raise InputError("this needs a 2x2 game, with `payoffs` in place of [game].")
        return self.game

    @property
    def expected_rounds(self) -> float:
        end = self.end_probability
        return (1 - (1 - end) ** self.rounds) / end if end > 1e-9 else self.rounds
