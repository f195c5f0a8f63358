"""All that one player did under one prompt, as arrays with one item for each of its moves."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analysis.statistics import Estimate, Flags, Floats, ratios
from pdflow.experiment.design import Design, ModelPlayer, Player
from pdflow.game.strategies import MEMORY_ONE
from pdflow.tournament.records import Decision, GameRecord

Row = dict[str, Any]
Indices = NDArray[np.intp]

PURE = ("cooperate", "defect", "gt", "t4t")
"""The classic strategies that draw nothing."""


def is_pure(player: Player) -> bool:
    """Whether it is a built-in strategy that draws nothing."""
    if isinstance(player, ModelPlayer):
        return False
    if player.strategy == MEMORY_ONE:
        return set(player.probabilities or ()) <= {0, 1}
    return player.strategy in PURE


def _draws(player: Player) -> bool:
    if isinstance(player, ModelPlayer):
        decoding = player.decoding
        one_token = decoding.mode == "generate" and (decoding.top_k == 1 or decoding.top_p == 0)
        return decoding.temperature > 0 and not one_token
    return player.rule is not None and not is_pure(player)


@attrs.frozen
class Pair:
    """The games of one ordered pair under one prompt."""

    games: Sequence[GameRecord]
    scripted: bool
    """Chance chose none of the moves, so the games repeat each other for as long as they last."""

    @property
    def players(self) -> tuple[str, str]:
        return self.games[0].players


def _scripted(design: Design, games: Sequence[GameRecord]) -> bool:
    if 0 < design.noise < 1 or any(_draws(design.player[name]) for name in games[0].players):
        return False
    for decision in (d for game in games for d in game.decisions if d.draw is not None):
        model = design.models[games[0].players[decision.seat - 1]]
        if decision.valid_mass is None or model.decoding.temperature:
            return False  # a fallback, drawn at random or from its scores
    # Tied scores and outside strategies may draw too, which only the games themselves can show.
    first, second = max(games, key=lambda game: game.rounds).actions
    return all(first.startswith(g.actions[0]) and second.startswith(g.actions[1]) for g in games)


@attrs.frozen(eq=False)
class Sample:
    design: Design
    prompt: str
    player: str
    pairs: Sequence[Pair]

    @property
    def label(self) -> Row:
        return {"prompt": self.prompt, "player": self.player}

    def sides(self) -> Iterator[tuple[int, GameRecord, int]]:
        """Each game's index, record and seat. Both seats of self-play share one index."""
        for p, pair in enumerate(self.pairs):
            seats = [seat for seat in (1, 2) if pair.players[seat - 1] == self.player]
            for index, game in enumerate(pair.games, p * self.design.games):
                for seat in seats:
                    yield index, game, seat

    @cached_property
    def lengths(self) -> Indices:
        """Of each side."""
        return np.fromiter((game.rounds for _, game, _ in self.sides()), np.intp)

    @cached_property
    def game(self) -> Indices:
        indices = np.fromiter((index for index, _, _ in self.sides()), np.intp)
        return np.repeat(indices, self.lengths)

    @cached_property
    def round(self) -> Indices:
        """Counted from 0."""
        starts = np.cumsum(self.lengths) - self.lengths
        return np.arange(len(self.game)) - np.repeat(starts, self.lengths)

    @cached_property
    def own(self) -> Flags:
        """True for C, as played."""
        return _cooperates(game.actions[seat - 1] for _, game, seat in self.sides())

    @cached_property
    def other(self) -> Flags:
        return _cooperates(game.actions[2 - seat] for _, game, seat in self.sides())

    @cached_property
    def intended(self) -> Flags:
        return _cooperates(game.intended[seat - 1] for _, game, seat in self.sides())

    @cached_property
    def other_before(self) -> Flags:
        """The opponent's previous move, and C in the first round."""
        before: Flags = np.roll(self.other, 1) | (self.round == 0)
        return before

    @cached_property
    def outcome(self) -> NDArray[np.uint8]:
        """An index into `OUTCOMES`."""
        return (2 * ~self.own + ~self.other).astype(np.uint8)

    @cached_property
    def decisions(self) -> list[Decision]:
        """A model's, one for each move."""
        return [
            game.decision_at[round, seat]
            for _, game, seat in self.sides()
            for round in range(1, game.rounds + 1)
        ]

    @cached_property
    def scripted(self) -> Flags:
        """For each pair."""
        return np.array([pair.scripted for pair in self.pairs])

    @cached_property
    def fixed(self) -> Flags:
        """For each pair: chance chose neither the moves nor the lengths."""
        return self.scripted & (self.design.end_probability in (0, 1))

    def by_game(self, values: Flags | Floats) -> Floats:
        """Sums, indexed by pair and game."""
        sums = np.bincount(self.game, values, len(self.pairs) * self.design.games)
        return sums.astype(float).reshape(len(self.pairs), -1)

    @cached_property
    def moves(self) -> Floats:
        """Their number, by pair and game."""
        return self.by_game(np.ones(len(self.game), bool))

    @cached_property
    def outcomes(self) -> Floats:
        """Their numbers, by pair, game and outcome."""
        return np.stack([self.by_game(self.outcome == outcome) for outcome in range(4)], axis=-1)

    @cached_property
    def points(self) -> Floats:
        """By pair and game."""
        points: Floats = (self.outcomes * attrs.astuple(self.design.payoffs)).sum(-1)
        return points

    @property
    def point_bounds(self) -> tuple[float, float]:
        payoffs = attrs.astuple(self.design.payoffs)
        return min(payoffs), max(payoffs)

    def mean(
        self,
        values: Flags | Floats,
        among: Flags | None = None,
        bounds: tuple[float, float] = (0, 1),
    ) -> Estimate:
        """Of one value for each move, over all moves or some."""
        totals = self.by_game(values if among is None else values * among)
        counts = self.moves if among is None else self.by_game(among)
        return ratios(totals[..., None], counts[..., None], self.fixed, bounds)[0]


def _cooperates(moves: Iterator[str]) -> Flags:
    letters: Flags = np.frombuffer("".join(moves).encode(), np.uint8) == ord("C")
    return letters


def samples(design: Design, games: Sequence[GameRecord]) -> Iterator[Sample]:
    """From games in canonical order. A player that meets nobody has no sample."""
    pairs: dict[tuple[str, str], list[Pair]] = {}
    for start in range(0, len(games), design.games):
        repeats = games[start : start + design.games]
        pair = Pair(repeats, _scripted(design, repeats))
        for name in set(pair.players):
            pairs.setdefault((repeats[0].prompt, name), []).append(pair)
    for prompt in design.prompt:
        for player in design.player:
            if (prompt, player) in pairs:
                yield Sample(design, prompt, player, pairs[prompt, player])
