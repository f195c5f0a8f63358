"""What an experiment is, with every default resolved and no word of where its models are kept."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.game.rules import Payoffs
from pdflow.game.strategies import CLASSICS, MEMORY_ONE, Strategy, memory_one
from pdflow.language.prompts import Prompt, rule_values
from pdflow_cache.canonical import to_json

MAX_PLAYERS = 200
MAX_PROMPTS = 50
MAX_GAMES = 1_000_000
MAX_ROUNDS = 20_000_000
MAX_MODEL_ROUNDS = 10_000
MAX_HISTORY_CHARACTERS = 1_000_000
AXELROD = "axelrod:"
PYTHON = "python"

RULE_KEYS: dict[str, values.Check] = {
    "seed": values.whole(-(2**63), 2**63 - 1),
    "rounds": values.whole(1, 1_000_000),
    "games": values.whole(1, 100_000),
    "pairings": values.one_of("all", "models-vs-classics"),
    "seats": values.one_of("both", "first"),
    "self_play": values.flag,
    "noise": values.probability,
    "end_probability": values.probability,
    "history_window": values.whole(1, 1_000_000),
    "payoffs": lambda given: Payoffs(
        **values.table(given, dict.fromkeys(attrs.fields_dict(Payoffs), values.points))
    ),
}
DECODING_KEYS: dict[str, values.Check] = {
    "mode": values.one_of("choice", "generate"),
    "temperature": values.number(0, 100),
    "max_new_tokens": values.whole(1, 32_768),
    "top_p": values.probability,
    "top_k": values.whole(0, 1_000_000),
    "retries": values.whole(0, 20),
    "on_invalid": values.one_of("choice", "random", "cooperate", "defect", "error"),
}
PROMPT_KEYS: dict[str, values.Check] = {
    **dict.fromkeys(
        ("system", "user", "answer", "opening", "history_line", "history_separator"), values.prose
    ),
    "labels": values.several(values.label, 2, 2),
}
PROBABILITIES = values.several(values.probability, 5, 5)


@attrs.frozen
class Decoding:
    mode: str = "choice"
    temperature: float = 1.0
    max_new_tokens: int = 32
    top_p: float = 1.0
    top_k: int = 0
    retries: int = 2
    on_invalid: str = "choice"


@attrs.frozen
class ModelPlayer:
    name: str
    decoding: Decoding


@attrs.frozen
class StrategyPlayer:
    name: str
    strategy: str
    probabilities: tuple[float, ...] | None = None

    @property
    def rule(self) -> Strategy | None:
        """None for a strategy whose code is not pdflow's: Axelrod's, or a user's function."""
        if self.strategy == MEMORY_ONE and self.probabilities:
            return memory_one(self.probabilities)
        return CLASSICS.get(self.strategy)


Player = ModelPlayer | StrategyPlayer


@attrs.frozen
class Game:
    """One game of the plan."""

    prompt: str
    players: tuple[str, str]
    game: int

    @property
    def id(self) -> str:
        return f"{self.prompt}/{self.players[0]}/{self.players[1]}/{self.game}"

    def __str__(self) -> str:
        return self.id

    def decision_id(self, round: int, seat: int) -> str:
        return f"{self.id}/{round}/{seat}"


@attrs.frozen(kw_only=True)
class Design:
    seed: int = 0
    rounds: int = 10
    games: int = 5
    pairings: str = "all"
    seats: str = "both"
    self_play: bool = True
    noise: float = 0.0
    end_probability: float = 0.0
    history_window: int | None = None
    payoffs: Payoffs = Payoffs()
    prompts: tuple[Prompt, ...]
    players: tuple[Player, ...]

    def __attrs_post_init__(self) -> None:
        for key, named in ("players", self.players), ("prompts", self.prompts):
            names = [each.name.casefold() for each in named]
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise InputError(f"{key}: two are named {twice!r}. Give each a name of its own.")
        if not self.pairs:
            raise InputError(
                "players: no two of them meet. Add a player, or change pairings or self_play."
            )
        if self.game_count > MAX_GAMES or self.game_count * self.rounds > MAX_ROUNDS:
            raise InputError(
                f"games: {self.game_count:,} games of {self.rounds:,} rounds pass the limit of "
                f"{MAX_GAMES:,} games and {MAX_ROUNDS:,} rounds in a run. Lower games or rounds."
            )
        shown = min(self.rounds, self.history_window or self.rounds)
        if self.models and (
            self.rounds > MAX_MODEL_ROUNDS
            or max(prompt.history_length(shown) for prompt in self.prompts) > MAX_HISTORY_CHARACTERS
        ):
            raise InputError(
                f"rounds: a model's game may have {MAX_MODEL_ROUNDS:,} rounds, and its history "
                f"{MAX_HISTORY_CHARACTERS:,} characters. Lower rounds, or set history_window."
            )

    @cached_property
    def player(self) -> dict[str, Player]:
        return {player.name: player for player in self.players}

    @cached_property
    def prompt(self) -> dict[str, Prompt]:
        return {prompt.name: prompt for prompt in self.prompts}

    @cached_property
    def models(self) -> dict[str, ModelPlayer]:
        return {p.name: p for p in self.players if isinstance(p, ModelPlayer)}

    @cached_property
    def outsiders(self) -> dict[str, StrategyPlayer]:
        """The players whose code is not pdflow's."""
        return {p.name: p for p in self.players if isinstance(p, StrategyPlayer) and not p.rule}

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        return [
            (first, second)
            for i, first in enumerate(self.player)
            for j, second in enumerate(self.player)
            if (self.self_play or i != j)
            and (self.seats == "both" or i <= j)
            and (self.pairings == "all" or (first in self.models) != (second in self.models))
        ]

    @property
    def game_count(self) -> int:
        return len(self.prompts) * len(self.pairs) * self.games

    @property
    def model_decisions(self) -> int:
        """At most: with `end_probability`, games can end early."""
        seats = sum(name in self.models for pair in self.pairs for name in pair)
        return len(self.prompts) * seats * self.games * self.rounds

    def plan(self) -> Iterator[Game]:
        """Every game, in canonical order."""
        for prompt in self.prompt:
            for pair in self.pairs:
                for number in range(1, self.games + 1):
                    yield Game(prompt, pair, number)

    @cached_property
    def rule_values(self) -> dict[str, object]:
        return rule_values(
            self.payoffs, self.rounds, self.noise, self.end_probability, self.history_window
        )

    def warnings(self) -> list[str]:
        found = [
            f"{name} is in choice mode, where top_p and top_k have no effect."
            for name, model in self.models.items()
            if model.decoding.mode == "choice"
            and (model.decoding.top_p < 1 or model.decoding.top_k)
        ]
        found += [
            f"The prompt {prompt.name!r} has no {{history}}, so models see no earlier round."
            for prompt in self.prompts
            if not prompt.history_uses
        ]
        if not self.payoffs.is_dilemma:
            found.append(
                "These payoffs make no prisoner's dilemma, which needs temptation > reward > "
                "punishment > sucker and 2 x reward > temptation + sucker."
            )
        return found

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = to_json(self)
        return stored

    @classmethod
    def from_json(cls, stored: object) -> "Design":
        """A run's own copy gets the same checks as a file, since it may come from anyone."""
        lists = {
            "prompts": values.several(_stored_prompt, 1, MAX_PROMPTS),
            "players": values.several(_stored_player, 1, MAX_PLAYERS),
        }
        return cls(**_needing(values.table(stored, RULE_KEYS | lists), "prompts", "players"))


def _needing(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        if key not in table:
            raise InputError(f"{key}: it is missing")
    return table


def _stored_prompt(stored: object) -> Prompt:
    keys = values.table(stored, {"name": values.name, **PROMPT_KEYS})
    prompt = Prompt(**_needing(keys, "name", "user"))
    prompt.check()
    return prompt


def _stored_player(stored: object) -> Player:
    if "decoding" in values.mapping(stored):
        checks: dict[str, values.Check] = {
            "name": values.name,
            "decoding": lambda given: Decoding(**values.table(given, DECODING_KEYS)),
        }
        return ModelPlayer(**_needing(values.table(stored, checks), "name", "decoding"))
    checks = {"name": values.name, "strategy": values.line, "probabilities": PROBABILITIES}
    player = StrategyPlayer(**_needing(values.table(stored, checks), "name", "strategy"))
    if not (player.rule or player.strategy == PYTHON or player.strategy.startswith(AXELROD)):
        raise InputError(f"strategy: {player.strategy!r} is unknown")
    return player
