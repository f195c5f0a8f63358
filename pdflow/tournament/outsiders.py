"""Strategies whose code is not pdflow's: a user's function, or one of the Axelrod library."""

from collections.abc import Callable

from pdflow.experiment.design import AXELROD, Game
from pdflow.experiment.experiment import Setup
from pdflow.game.draws import Draws
from pdflow.game.rules import History

Outsider = Callable[[History], object]
SeatOutsider = Callable[[Game, int], Outsider]
"""Gives the player for a seat of a game."""


def live_outsiders(setup: Setup) -> SeatOutsider:
    design = setup.design

    def seat_outsider(game: Game, seat: int) -> Outsider:
        name = game.players[seat - 1]
        draws = Draws(design.seed, game.players, game.game)
        if function := setup.functions.get(name):
            return lambda seen: function(
                "".join(seen.own),
                "".join(seen.other),
                draws.uniform(len(seen.own) + 1, seat, "move"),
            )
        # Imported here: it loads the Axelrod library, which takes seconds.
        from pdflow.game.axelrod import AxelrodSeat

        strategy = design.outsiders[name].strategy.removeprefix(AXELROD)
        return AxelrodSeat(strategy, draws.seed(0, seat, "axelrod"), design.payoffs, design.noise)

    return seat_outsider
