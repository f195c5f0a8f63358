"""Seating a game: the policy of each of its players."""

from collections.abc import Callable, Mapping

import attrs

from pdflow.experiment.design import Design, Game
from pdflow.experiment.players import ModelPlayer
from pdflow.game.draws import Draws
from pdflow.game.drivers import Match
from pdflow.game.policy import Policy, StrategyPolicy
from pdflow.tournament.calls import Reread
from pdflow.tournament.model_policy import ModelPolicy
from pdflow_cache.request import Complete, ModelIdentity

Seat = Callable[[Game, int], Policy]
"""Gives the policy for one seat of a game."""


@attrs.frozen
class Lineup:
    """A design, with the policies that it cannot give by itself."""

    design: Design
    models: Seat
    external: Seat

    def policy(self, game: Game, seat: int) -> Policy:
        player = self.design.player[game.players[seat - 1]]
        if isinstance(player, ModelPlayer):
            return self.models(game, seat)
        machine = player.machine
        return StrategyPolicy(machine) if machine else self.external(game, seat)

    def match(self, game: Game) -> Match:
        rules = self.design.conditions[game.condition].rules
        policies = self.policy(game, 1), self.policy(game, 2)
        return Match(policies, rules, Draws(rules.seed, game.players, game.game))


def asking(
    design: Design,
    identities: Mapping[str, ModelIdentity],
    complete: Complete,
    reread: Reread | None = None,
) -> Seat:
    """Seats models whose every request goes to `complete`."""

    def seat_model(game: Game, seat: int) -> Policy:
        return ModelPolicy(design, game, seat, identities[game.players[seat - 1]], complete, reread)

    return seat_model
