"""An experiment with every default resolved, and no word of where its models are kept."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product, starmap

import attrs

from pdflow import values
from pdflow.experiment.factors import MAX_FACTORS, Factor, Level, level_name, spelled
from pdflow.games.game import Game
from pdflow.games.rules import Rules
from pdflow.games.view import Setting
from pdflow.players.decoding import Role
from pdflow.players.kinds import with_models
from pdflow.players.model import ModelPlayer
from pdflow.players.player import Player, variables
from pdflow.prompts.placeholders import OPPONENT
from pdflow.prompts.prompt import Prompt
from pdflow.template import parse
from pdflow.values import key
from pdflow_cache.canonical import added

MAX_PLAYERS = 200
MAX_PROMPTS = 50
MAX_GAMES_A_PAIR = 100_000
PROMPT = "prompt"
"""The prompts count as a factor of this name, which no other can have."""


def baseline_prompt(names: Sequence[str], baseline: str | None) -> str:
    """Return the prompt that the others are compared with, where `baseline` may name none."""
    return baseline or next((name for name in ("plain", "tom") if name in names), names[0])


def questions(game: Game, seat: int) -> set[str]:
    """Return the kind of each stage at which a seat moves, or "" if it sees no move before."""
    stages = (stage for stage in game.stages if seat in stage.seats)
    return {stage.kind if game.earlier(game.widest, stage.name) else "" for stage in stages}


@attrs.frozen(kw_only=True)
class Schedule:
    """The players that meet, and how often. All conditions share one schedule."""

    games: int = key(values.whole(1, MAX_GAMES_A_PAIR), 5)
    pairings: str = key(values.one_of("all", "models-vs-classics"), "all")
    seats: str = key(values.one_of("both", "first"), "both")
    self_play: bool = key(values.flag, True)
    groups: tuple[tuple[str, ...], ...] | None = key(
        values.several(values.several(values.name, 1, 1_000), 1, 100_000), None, added=True
    )
    """The names of those who sit together, in seat order. They replace the three keys above."""


@attrs.frozen(kw_only=True)
class Primary:
    """The one comparison that a study is about: a level against its factor's baseline."""

    factor: str
    level: str
    measure: str


def _primary(given: object) -> Primary:
    return values.build(Primary, given, factor=values.identifier, level=_level, measure=values.text)


def _level(given: object) -> str:
    """Name a level as `[vary]` does, so that a number may be written with or without quotes."""
    return level_name(spelled(given))


def _across(given: object) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else given
    return values.several(values.identifier, 0, MAX_FACTORS)(listed)


@attrs.frozen
class GameId:
    """One game of the plan."""

    condition: str
    players: tuple[str, ...]
    game: int

    @cached_property
    def id(self) -> str:
        return f"{self.condition}/{'/'.join(self.players)}/{self.game}"

    def __str__(self) -> str:
        return self.id

    def decision_id(self, round: int, seat: int, stage_suffix: str = "") -> str:
        return f"{self.id}/{round}/{seat}{stage_suffix}"


@attrs.frozen
class Condition:
    """One prompt and one level of each factor, under which the whole tournament is played."""

    name: str
    prompt: str
    levels: Mapping[str, str]
    """For each factor, the name of its level."""
    rules: Rules
    roles: Mapping[str, Role]
    """For each player that has a model, how that is asked."""
    variables: Mapping[str, str]
    """The variables of every player that has no value of its own."""

    def variables_of(self, reader: Player, *others: Player) -> dict[str, str]:
        """Return a player's variables by placeholder, with its opponent's if it has just one."""
        theirs = {**self.variables, **others[0].variables} if len(others) == 1 else {}
        texts = {
            **self.variables,
            **reader.variables,
            **{OPPONENT + n: t for n, t in theirs.items()},
        }
        # One that holds placeholders is written into the prompts, and is given here as it stands.
        return {n: t if parse(t).names else parse(t).literals[0] for n, t in texts.items()}

    def setting(self, players: Sequence[Player], seat: int, game: int = 1) -> Setting:
        """Return what the player in one seat is told."""
        variables = self.variables_of(players[seat - 1], *players[: seat - 1], *players[seat:])
        return Setting(self.rules, seat, game, self.name, self.levels, variables)


@attrs.frozen(kw_only=True)
class Design:
    """An experiment as a run stores it."""

    rules: Rules
    schedule: Schedule
    prompts: tuple[Prompt, ...]
    players: tuple[Player, ...]
    variables: Mapping[str, str] = key(variables, attrs.Factory(dict), added=True)
    factors: tuple[Factor, ...] = added(())
    baseline: str | None = key(values.spelling, None, added=True)
    """The prompt that the others are compared with."""
    across: tuple[str, ...] = key(_across, (), added=True)
    """The factors whose levels are a sample of many possible ones, and no treatments."""
    primary: Primary | None = key(_primary, None, added=True)

    @cached_property
    def levels(self) -> dict[str, list[str]]:
        """The names of the prompts and of each factor's levels, with the baseline first."""
        base = baseline_prompt(list(self.prompt), self.baseline)
        return {
            PROMPT: sorted(self.prompt, key=lambda name: name != base),
            **{factor.name: [level.name for level in factor.levels] for factor in self.factors},
        }

    @cached_property
    def conditions(self) -> dict[str, Condition]:
        """The conditions by name, in canonical order."""
        crossed = product(self.prompts, product(*(factor.levels for factor in self.factors)))
        return {each.name: each for each in starmap(self._condition, crossed)}

    def _condition(self, prompt: Prompt, levels: Sequence[Level]) -> Condition:
        names = {f.name: level.name for f, level in zip(self.factors, levels, strict=True)}
        keys = {name: value for level in levels for name, value in level.keys.items()}
        texts = {name: text for level in levels for name, text in level.variables.items()}
        shared = {**self.variables, **texts}
        return Condition(
            ",".join([prompt.name, *map("=".join, names.items())]),
            prompt.name,
            names,
            self.rules.changed(keys),
            {
                each.name: role.with_variables({**shared, **each.variables})
                for each in self.players
                if (role := each.role(prompt, keys))
            },
            shared,
        )

    @cached_property
    def player(self) -> dict[str, Player]:
        return {player.name: player for player in self.players}

    @cached_property
    def prompt(self) -> dict[str, Prompt]:
        return {prompt.name: prompt for prompt in self.prompts}

    @cached_property
    def models(self) -> dict[str, ModelPlayer]:
        """The players that ask a model, by name."""
        return with_models(self.players)

    @cached_property
    def external(self) -> dict[str, Player]:
        """The players whose code is not pdflow's, by name."""
        return {player.name: player for player in self.players if not player.agent}

    @cached_property
    def groups(self) -> list[tuple[str, ...]]:
        """The names of the players who sit together, in seat order.

        Two seats make a round robin. In a larger game, each model takes seat 1 among copies of
        each player in turn. Where no model plays, every player does so.
        """
        schedule, size = self.schedule, len(self.rules.game.seats)
        if schedule.groups:
            return list(schedule.groups)
        leaders = self.player if size == 2 or not self.models else self.models
        return [
            (first, *[second] * (size - 1))
            for i, first in enumerate(self.player)
            for j, second in enumerate(self.player)
            if first in leaders
            and (schedule.self_play or i != j)
            and (schedule.seats == "both" or size > 2 or i <= j)
            and (schedule.pairings == "all" or (first in self.models) != (second in self.models))
        ]

    @cached_property
    def questions(self) -> frozenset[str]:
        """The questions that any model is asked in any condition."""
        seats = {n for g in self.groups for n, name in enumerate(g, 1) if name in self.models}
        games = {condition.rules.game for condition in self.conditions.values()}
        return frozenset(each for game in games for seat in seats for each in questions(game, seat))

    @property
    def game_count(self) -> int:
        return len(self.conditions) * len(self.groups) * self.schedule.games

    @property
    def round_count(self) -> int:
        """The most rounds in all. With `end_probability`, games can end early."""
        rounds = sum(condition.rules.rounds for condition in self.conditions.values())
        return rounds * len(self.groups) * self.schedule.games

    @property
    def decision_count(self) -> int:
        """The most moves of all players."""
        games = len(self.groups) * self.schedule.games
        rules = (condition.rules for condition in self.conditions.values())
        return games * sum(each.rounds * len(each.game.turns) for each in rules)

    def model_moves(self, condition: Condition) -> int:
        """Count the moves that models make in one round of every game of a condition."""
        turns = condition.rules.game.turns
        moves = sum(group[seat - 1] in self.models for group in self.groups for _, seat in turns)
        return moves * self.schedule.games

    @property
    def model_decisions(self) -> int:
        """The most moves that models make in all."""
        return sum(self.model_moves(each) * each.rules.rounds for each in self.conditions.values())

    @property
    def reads_replies(self) -> bool:
        return any(role.writes for each in self.conditions.values() for role in each.roles.values())

    def plan(self) -> Iterator[GameId]:
        """Yield every game, in canonical order."""
        for condition in self.conditions:
            for group in self.groups:
                for number in range(1, self.schedule.games + 1):
                    yield GameId(condition, group, number)
