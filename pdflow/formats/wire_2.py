"""Format 2: format 1 with further fields. Never change this file once it is released.

A field is left out at its default. So what format 1 could hold is written as it was there, and
keeps its digest.
"""

import attrs

from pdflow.formats import wire_1
from pdflow_cache.canonical import added


@attrs.frozen(kw_only=True)
class Cells:
    """Any matrix that four symmetric numbers cannot give."""

    CC: tuple[float, float]
    CD: tuple[float, float]
    DC: tuple[float, float]
    DD: tuple[float, float]
    lower_is_better: bool


@attrs.frozen(kw_only=True)
class Experiment(wire_1.Experiment):
    payoffs: wire_1.Payoffs | Cells  # type: ignore[assignment]


@attrs.frozen(kw_only=True)
class Game(wire_1.Game):
    condition: str | None = added(None)
    """Where it is more than the prompt's name."""
