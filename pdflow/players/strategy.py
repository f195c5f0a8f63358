"""A strategy whose code is not pdflow's, as a policy: a user's function, or one of Axelrod's."""

from collections.abc import Callable, Mapping

from pdflow.errors import PdflowError, PlayError
from pdflow.experiment.design import Design, GameId
from pdflow.experiment.loading import OwnStrategy
from pdflow.games.draws import Draws
from pdflow.games.view import View
from pdflow.players.agent import BARE, Choice
from pdflow.players.player import AXELROD


class ExternalPolicy:
    draws = None
    waits = False

    def __init__(
        self, design: Design, functions: Mapping[str, OwnStrategy], game: GameId, seat: int
    ) -> None:
        self._game, self._name = game, game.players[seat - 1]
        try:
            self._act = _code(design, functions, game, seat)
        except PdflowError:
            raise
        except Exception as error:
            raise PlayError(
                f"{game.id}: the strategy of {self._name} raised {error!r} before its first move. "
                "Some strategies work only with certain payoffs."
            ) from error

    async def decide(self, view: View) -> Choice:
        try:
            action = self._act(view)
        except Exception as error:
            raise self._failure(view, f"raised {error!r}.") from error
        if not isinstance(action, str) or action not in BARE:
            raise self._failure(view, f'returned {action!r}. It must return "C" or "D".')
        return BARE[action]

    def _failure(self, view: View, what: str) -> PlayError:
        where = self._game.decision_id(view.rounds + 1, view.seat)
        return PlayError(f"{where}: the strategy of {self._name} {what}")


def _code(
    design: Design, functions: Mapping[str, OwnStrategy], game: GameId, seat: int
) -> Callable[[View], object]:
    name, rules = game.players[seat - 1], design.conditions[game.condition].rules
    draws = Draws(rules.seed, game.players, game.game)
    if function := functions.get(name):
        return lambda view: function(
            view.own, view.opponent, draws.uniform(view.rounds + 1, seat, "move")
        )
    # Imported here: it loads the Axelrod library, which takes seconds.
    from pdflow.players.axelrod import AxelrodPlayer

    strategy = design.external[name].strategy.removeprefix(AXELROD)
    return AxelrodPlayer(strategy, draws.seed(0, seat, "axelrod"), rules, seat)
