"""Format 2, as released: format 1 with further fields. Never change this file.

A field is left out at its default. So what format 1 could hold is written as it was there, and
keeps its digest.
"""

from typing import Any, Literal

import attrs

from pdflow.runs import format_1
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
class Step:
    name: str
    kind: Literal["thought", "message", "prediction", "question"]
    user: str
    system: str | None = added(None)
    max_new_tokens: int | None = added(None)
    options: tuple[str, ...] | None = added(None)
    given: Literal["C", "D", "truth", "lie"] | None = added(None)
    expect: str | None = added(None)


@attrs.frozen(kw_only=True)
class Prompt(format_1.Prompt):
    history_empty: str = added("")
    order: Literal["fixed", "reversed", "shuffled"] = added("fixed")
    aliases: tuple[tuple[str, ...], tuple[str, ...]] = added(((), ()))
    conversation: bool = added(False)
    steps: tuple[Step, ...] = added(())


@attrs.frozen(kw_only=True)
class Decoding(format_1.Decoding):
    on_invalid: Literal["choice", "random", "cooperate", "defect", "error", "ask"]  # type: ignore[assignment]
    thinking: bool | int = added(False)


@attrs.frozen(kw_only=True)
class ModelPlayer(format_1.ModelPlayer):
    decoding: Decoding
    prompt: Prompt | None = added(None)
    variables: dict[str, str] = added({})
    unvaried: tuple[str, ...] = added(())


@attrs.frozen(kw_only=True)
class StrategyPlayer(format_1.StrategyPlayer):
    variables: dict[str, str] = added({})
    says: str = added("")


@attrs.frozen(kw_only=True)
class Level:
    name: str
    keys: dict[str, Any]
    """Each as the experiment, a prompt or a decoding holds it. Any other name is a variable's."""


@attrs.frozen(kw_only=True)
class Factor:
    name: str
    levels: tuple[Level, ...]


@attrs.frozen(kw_only=True)
class Experiment(format_1.Experiment):
    payoffs: format_1.Payoffs | Cells  # type: ignore[assignment]
    prompts: tuple[Prompt, ...]
    players: tuple[ModelPlayer | StrategyPlayer, ...]
    variables: dict[str, str] = added({})
    factors: tuple[Factor, ...] = added(())
    baseline: str | None = added(None)


@attrs.frozen(kw_only=True)
class StepRecord:
    name: str
    status: Literal["ok", "asked", "told", "unread"]
    answer: str | None
    action: Literal["C", "D"] | None = added(None)
    attempts: tuple[format_1.Attempt, ...] = added(())
    draw: float | None = added(None)
    expected: str | None = added(None)


@attrs.frozen(kw_only=True)
class Decision(format_1.Decision):
    status: Literal["ok", "partial", "asked", "fallback"]  # type: ignore[assignment]
    steps: tuple[StepRecord, ...] = added(())


@attrs.frozen(kw_only=True)
class Game(format_1.Game):
    decisions: tuple[Decision, ...]
    condition: str | None = added(None)
    """Where it is more than the prompt's name."""


VARIED = frozenset(
    (
        *("seed", "rounds", "noise", "end_probability", "history_window"),
        *(
            field.name
            for kind in (format_1.Payoffs, Cells, Prompt, Decoding)
            for field in attrs.fields(kind)
        ),
    )
) - {"name"}
"""The keys that a level could set. Any other name in a level is a variable's."""
