"""All that one player did under one condition: the moves behind a row of a report."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analyses.moves import ConditionInfo, Letters, Moves, PlayerInfo
from pdflow.stats.statistics import Estimate, Flags, Floats, Indices, Strata, ratios

Row = dict[str, Any]
LABEL = "condition", "prompt", "factors", "player", "fallback_share", "opponent_fallback_share"
"""The keys of `Group.label`."""


@attrs.frozen(kw_only=True, eq=False)
class Games:
    """One item for each game, stratum after stratum. Both seats of self-play are one game."""

    key: Indices
    """The same for the same pair and number under every condition."""
    pair: Indices
    opponent: Indices
    seat: Indices
    subject: NDArray[np.int32]
    """The person or agent who played it. -1 for all games where there are none."""
    deterministic: Flags
    fixed: Flags
    """Chance picked neither the moves nor the length."""


@attrs.frozen(kw_only=True, eq=False)
class Group:
    """Each array has one item for each move, unless it says otherwise."""

    condition: ConditionInfo
    name: str
    games: Games
    game: NDArray[np.int32]
    """An index into `games`."""
    round: NDArray[np.int32]
    """Counted from 0."""
    second_seat: Flags
    own: Letters
    other: Letters
    intended: Letters
    fallback: Flags
    opponent_fallback: Flags
    answers: NDArray[Any]
    """Empty unless the player is a model."""
    points: Floats
    """Empty unless a log gave points that no matrix tells."""
    left_out: Sequence[str] = ()
    """The opponents whose games it does not hold."""
    facts: dict[str, Letters] = attrs.field(factory=dict, init=False)
    """Those that have been worked out so far."""

    @property
    def player(self) -> PlayerInfo:
        return self.condition.players[self.name]

    @property
    def label(self) -> Row:
        """How each of its rows begins. A row of fewer moves gives those moves' own shares."""
        return self.condition.label | {"player": self.name} | self._fallback_shares | self.omission

    @property
    def omission(self) -> Row:
        """The key `left_out`, if there are any such opponents."""
        return {"left_out": list(self.left_out)} if self.left_out else {}

    @cached_property
    def _fallback_shares(self) -> Row:
        return self.fallback_shares(slice(None))

    def fallback_shares(self, moves: Flags | slice) -> Row:
        own, other = self.fallback[moves], self.opponent_fallback[moves]
        return {
            "fallback_share": int(own.sum()) / max(len(own), 1),
            "opponent_fallback_share": int(other.sum()) / max(len(own), 1),
        }

    @property
    def holds_fallbacks(self) -> bool:
        return any(self._fallback_shares.values())

    @property
    def meets_itself(self) -> bool:
        """Then a game holds two first moves."""
        return int((self.round == 0).sum()) > len(self.games.key)

    @property
    def has_points(self) -> bool:
        return bool(self.condition.matrix or len(self.points))

    @property
    def has_subjects(self) -> bool:
        return bool(self.games.subject[0] >= 0)

    @cached_property
    def strata(self) -> Strata:
        return Strata.of(self.games.pair)

    def estimates(
        self, totals: Floats, counts: Floats, bounds: tuple[float, float] = (0, 1)
    ) -> list[Estimate]:
        """`ratios` of figures by game. The unit of their intervals is the subject, or the game."""
        if self.has_subjects:
            return ratios_by_subject(totals, counts, self.games.subject, bounds)
        return ratios(totals, counts, self.strata, self.games.fixed, bounds)

    @cached_property
    def outcome(self) -> NDArray[np.uint8]:
        """An index into `OUTCOMES`."""
        outcome: Letters = 2 * (self.own - ord("C")) + (self.other - ord("C"))
        return outcome

    def by_game(self, values: Flags | Floats | None = None) -> Floats:
        """Each game's sum of the values, or its number of moves."""
        if values is not None and values.dtype != bool:
            return np.bincount(self.game, values).astype(float)
        games = self.game if values is None else self.game[values.view(bool)]
        return np.bincount(games, minlength=len(self.games.key)).astype(float)

    @cached_property
    def rounds(self) -> Floats:
        """By game."""
        return self.by_game()

    @cached_property
    def payoffs(self) -> tuple[float, ...]:
        """Seat 1's for each outcome, and then seat 2's if they differ."""
        if not (matrix := self.condition.matrix):
            return ()
        return matrix.payoffs(1) + (() if matrix.is_symmetric else matrix.payoffs(2))

    @cached_property
    def payouts(self) -> Floats:
        """How often each game paid each of the `payoffs`."""
        size = len(self.payoffs)
        cells = self.game * size + self.outcome
        if size > 4:
            cells += 4 * self.second_seat
        counts = np.bincount(cells, minlength=len(self.games.key) * size)
        return counts.astype(float).reshape(-1, size)


def ratios_by_subject(
    totals: Floats, counts: Floats, subjects: NDArray[np.int32], bounds: tuple[float, float]
) -> list[Estimate]:
    """One person's games are not independent, so they count as one. All people form one stratum."""
    people, unit = np.unique(subjects, return_inverse=True)
    pooled = np.zeros((2, len(people), totals.shape[1]))
    np.add.at(pooled[0], unit, totals)
    np.add.at(pooled[1], unit, counts)
    strata = Strata.of(np.zeros(len(people), np.intp))
    return ratios(pooled[0], pooled[1], strata, np.zeros(len(people), bool), bounds)


def _group(moves: Moves, sides: NDArray[Any]) -> Group:
    def rows(column: NDArray[Any], kind: str) -> NDArray[Any]:
        return np.concatenate([column[start:end] for start, end in sides[kind].tolist()])

    condition, player = moves.conditions[sides["condition"][0]], sides["player"][0]
    seat, opponent, deterministic = (
        np.repeat(sides[name], np.diff(sides["games"])[:, 0])
        for name in ("seat", "opponent", "deterministic")
    )
    count, length = len(moves.players), rows(moves.length, "games")
    pair = np.where(seat == 1, player * count + opponent, opponent * count + player)
    key, first, game = np.unique(
        (pair << 32) + rows(moves.number, "games"), return_index=True, return_inverse=True
    )
    starts = np.cumsum(length, dtype=np.int32) - length
    return Group(
        condition=condition,
        name=moves.players[player],
        games=Games(
            key=key,
            pair=pair[first],
            opponent=opponent[first],
            seat=seat[first],
            subject=rows(moves.subject, "games")[first],
            deterministic=deterministic[first],
            fixed=deterministic[first] & (condition.end_probability in (0, 1)),
        ),
        game=np.repeat(game.astype(np.int32), length),
        round=np.arange(length.sum(), dtype=np.int32) - np.repeat(starts, length),
        second_seat=np.repeat(seat == 2, length),
        own=rows(moves.own, "moves"),
        other=rows(moves.other, "moves"),
        intended=rows(moves.intended, "moves"),
        fallback=rows(moves.fallback, "moves"),
        opponent_fallback=rows(moves.opponent_fallback, "moves"),
        answers=rows(moves.answers, "answers"),
        points=rows(moves.points, "points"),
    )


def groups(moves: Moves, seat: int | None = None) -> Iterator[Group]:
    """By condition and then by player. A player that meets nobody has no group."""
    owner = moves.sides["condition"] * len(moves.players) + moves.sides["player"]
    order = np.argsort(owner, kind="stable")
    for sides in np.split(moves.sides[order], np.flatnonzero(np.diff(owner[order])) + 1):
        if len(sides := sides[sides["seat"] == seat] if seat else sides):
            yield _group(moves, sides)
