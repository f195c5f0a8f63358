"""Who plays: strategies, and models with their way of answering."""

import attrs

from pdflow import values
from pdflow.game.strategies import CLASSICS, MEMORY_ONE, Strategy, memory_one
from pdflow.values import key

AXELROD = "axelrod:"
PYTHON = "python"


@attrs.frozen(kw_only=True)
class Decoding:
    mode: str = key(values.one_of("choice", "generate"), "choice")
    temperature: float = key(values.number(0, 100), 1.0)
    max_new_tokens: int = key(values.whole(1, 32_768), 32)
    top_p: float = key(values.probability, 1.0)
    top_k: int = key(values.whole(0, 1_000_000), 0)
    retries: int = key(values.whole(0, 20), 2)
    on_invalid: str = key(
        values.one_of("choice", "random", "cooperate", "defect", "error"), "choice"
    )


@attrs.frozen(kw_only=True)
class ModelPlayer:
    name: str = key(values.name)
    decoding: Decoding


@attrs.frozen(kw_only=True)
class StrategyPlayer:
    name: str = key(values.name)
    strategy: str = key(values.line)
    probabilities: tuple[float, ...] | None = key(values.several(values.probability, 5, 5), None)

    @property
    def machine(self) -> Strategy | None:
        """None for an external strategy: one of Axelrod's, or a user's function."""
        if self.strategy == MEMORY_ONE and self.probabilities:
            return memory_one(self.probabilities)
        return CLASSICS.get(self.strategy)


Player = ModelPlayer | StrategyPlayer
