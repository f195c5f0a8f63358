"""Format 3: format 2 with `mode = "auto"`."""

from typing import Literal

import attrs

from pdflow.runs import format_2 as wire_2
from pdflow_cache.canonical import added


@attrs.frozen(kw_only=True)
class Decoding(wire_2.Decoding):
    mode: Literal["auto", "choice", "generate"]  # type: ignore[assignment]


@attrs.frozen(kw_only=True)
class ModelPlayer(wire_2.ModelPlayer):
    decoding: Decoding


@attrs.frozen(kw_only=True)
class Experiment(wire_2.Experiment):
    players: tuple[ModelPlayer | wire_2.StrategyPlayer, ...]


@attrs.frozen(kw_only=True)
class StepRecord(wire_2.StepRecord):
    low_scores: str | None = added(None)


@attrs.frozen(kw_only=True)
class Decision(wire_2.Decision):
    steps: tuple[StepRecord, ...] = added(())
    low_scores: str | None = added(None)


@attrs.frozen(kw_only=True)
class Game(wire_2.Game):
    decisions: tuple[Decision, ...]
