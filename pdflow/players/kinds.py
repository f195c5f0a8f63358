"""The kinds of player, and telling which one a table holds."""

from collections.abc import Iterable, Mapping
from typing import Any

from pdflow.errors import InputError
from pdflow.players.custom import AgentPlayer
from pdflow.players.model import ModelPlayer
from pdflow.players.player import Entrant, Player, Surroundings
from pdflow.players.strategy import StrategyPlayer

KINDS: list[type[Player]] = [AgentPlayer, ModelPlayer, StrategyPlayer]


def enter(table: Mapping[str, Any], around: Surroundings) -> Entrant:
    """Read one `[[players]]` table of an experiment file."""
    kinds = [kind for kind in KINDS if kind.KEY in table]
    if other := next((k for k in kinds[1:] if k.KEY not in kinds[0].GOES_WITH), None):
        raise InputError(
            f"it has both {kinds[0].KEY} and {other.KEY}. Put [[players]] between them."
        )
    # A table with no such key is read as a strategy's, whose error says what is missing.
    return (kinds[0] if kinds else StrategyPlayer).enter(table, around)


def restore(stored: Mapping[str, Any]) -> Player:
    """Read one player of a run's manifest."""
    for kind in KINDS:
        if player := kind.restore(stored):
            return player
    raise InputError("a player is of no known kind")


def with_models(players: Iterable[Player]) -> dict[str, ModelPlayer]:
    """Return the players that ask a model, by name."""
    return {player.name: player for player in players if isinstance(player, ModelPlayer)}
