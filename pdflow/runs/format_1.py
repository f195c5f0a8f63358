"""Format 1, as released. Never change this file."""

from typing import Literal

import attrs


@attrs.frozen(kw_only=True)
class Payoffs:
    reward: float
    sucker: float
    temptation: float
    punishment: float


@attrs.frozen(kw_only=True)
class Prompt:
    name: str
    user: str
    system: str
    labels: tuple[str, str]
    answer: str
    opening: str
    history_line: str
    history_separator: str


@attrs.frozen(kw_only=True)
class Decoding:
    mode: Literal["choice", "generate"]
    temperature: float
    max_new_tokens: int
    top_p: float
    top_k: int
    retries: int
    on_invalid: Literal["choice", "random", "cooperate", "defect", "error"]


@attrs.frozen(kw_only=True)
class ModelPlayer:
    name: str
    decoding: Decoding


@attrs.frozen(kw_only=True)
class StrategyPlayer:
    name: str
    strategy: str
    probabilities: tuple[float, ...] | None


@attrs.frozen(kw_only=True)
class Experiment:
    seed: int
    rounds: int
    games: int
    pairings: str
    seats: str
    self_play: bool
    noise: float
    end_probability: float
    history_window: int | None
    payoffs: Payoffs
    prompts: tuple[Prompt, ...]
    players: tuple[ModelPlayer | StrategyPlayer, ...]


@attrs.frozen(kw_only=True)
class Reading:
    action: Literal["C", "D"] | None
    prediction: Literal["C", "D"] | None
    rule: str
    span: tuple[int, int] | None


@attrs.frozen(kw_only=True)
class Attempt:
    key: str
    reading: Reading | None


@attrs.frozen(kw_only=True)
class Decision:
    round: int
    seat: int
    attempts: tuple[Attempt, ...]
    status: Literal["ok", "partial", "fallback"]
    draw: float | None
    p_cooperate: float | None
    valid_mass: float | None
    prediction: Literal["C", "D"] | None


@attrs.frozen(kw_only=True)
class Game:
    prompt: str
    players: tuple[str, str]
    game: int
    intended: tuple[str, str]
    actions: tuple[str, str]
    points: tuple[float, float]
    decisions: tuple[Decision, ...]
