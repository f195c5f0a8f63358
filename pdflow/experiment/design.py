"""What an experiment is, with every default resolved and no word of where its models are kept."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import product

import attrs

from pdflow import values
from pdflow.experiment.conditions import Condition, resolve
from pdflow.experiment.factors import Factor
from pdflow.games.rules import Rules
from pdflow.players.player import ModelPlayer, Player, StrategyPlayer, variables
from pdflow.prompts.prompt import Prompt
from pdflow.values import key

MAX_PLAYERS = 200
MAX_PROMPTS = 50


@attrs.frozen(kw_only=True)
class Schedule:
    """Who meets whom, and how often. It is the same in every condition."""

    games: int = key(values.whole(1, 100_000), 5)
    pairings: str = key(values.one_of("all", "models-vs-classics"), "all")
    seats: str = key(values.one_of("both", "first"), "both")
    self_play: bool = key(values.flag, True)


@attrs.frozen
class GameId:
    """One game of the plan."""

    condition: str
    players: tuple[str, str]
    game: int

    @property
    def id(self) -> str:
        return f"{self.condition}/{self.players[0]}/{self.players[1]}/{self.game}"

    def __str__(self) -> str:
        return self.id

    def decision_id(self, round: int, seat: int) -> str:
        return f"{self.id}/{round}/{seat}"


@attrs.frozen(kw_only=True)
class Design:
    rules: Rules
    schedule: Schedule
    prompts: tuple[Prompt, ...]
    players: tuple[Player, ...]
    variables: Mapping[str, str] = key(variables, attrs.Factory(dict))
    factors: tuple[Factor, ...] = ()
    baseline: str | None = key(values.spelling, None)
    """The prompt that the others are compared with."""

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """By name, in canonical order."""
        names, models = [factor.name for factor in self.factors], list(self.models.values())
        conditions = (
            resolve(
                prompt, dict(zip(names, levels, strict=True)), self.rules, models, self.variables
            )
            for prompt in self.prompts
            for levels in product(*(factor.levels for factor in self.factors))
        )
        return {condition.name: condition for condition in conditions}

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
    def external(self) -> dict[str, StrategyPlayer]:
        """The strategies whose code is not pdflow's."""
        return {p.name: p for p in self.players if isinstance(p, StrategyPlayer) and not p.machine}

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        schedule = self.schedule
        return [
            (first, second)
            for i, first in enumerate(self.player)
            for j, second in enumerate(self.player)
            if (schedule.self_play or i != j)
            and (schedule.seats == "both" or i <= j)
            and (schedule.pairings == "all" or (first in self.models) != (second in self.models))
        ]

    @property
    def game_count(self) -> int:
        return len(self.conditions) * len(self.pairs) * self.schedule.games

    @property
    def round_count(self) -> int:
        """At most: with `end_probability`, games can end early."""
        rounds = sum(condition.rules.rounds for condition in self.conditions.values())
        return rounds * len(self.pairs) * self.schedule.games

    @property
    def model_seats(self) -> int:
        """In the games of one condition."""
        seats = sum(name in self.models for pair in self.pairs for name in pair)
        return seats * self.schedule.games

    @property
    def model_decisions(self) -> int:
        """At most."""
        return self.model_seats * sum(each.rules.rounds for each in self.conditions.values())

    @property
    def reads_replies(self) -> bool:
        return any(role.writes for each in self.conditions.values() for role in each.roles.values())

    def plan(self) -> Iterator[GameId]:
        """Every game, in canonical order."""
        for condition in self.conditions:
            for pair in self.pairs:
                for number in range(1, self.schedule.games + 1):
                    yield GameId(condition, pair, number)

    def warnings(self) -> list[str]:
        found = (warning for each in self.conditions.values() for warning in each.warnings())
        return list(dict.fromkeys(found))
