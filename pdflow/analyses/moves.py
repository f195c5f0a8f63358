"""The table of moves that every analysis reads, and its groups: one player under one condition.

A move is all that one seat did in one round, in however many stages.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analyses.result import Label
from pdflow.games.game import Game, Line, Round
from pdflow.games.matrix import MIRRORED, OUTCOMES, SEATS, Matrix, TwoByTwo
from pdflow.players.classics import Strategy
from pdflow.prompts.prompt import MAX_STEPS, Step
from pdflow.stats.statistics import (
    Estimate,
    Flags,
    Floats,
    Indices,
    Strata,
    ratios,
    ratios_by_subject,
)

Letters = NDArray[np.uint8]

LOW_MASS = 0.5


@attrs.frozen(kw_only=True)
class Asking:
    """How a model was asked for its moves."""

    scores_only: bool = False
    """Whether the model chose among scored answers, and wrote no reply."""
    predicts: bool = False
    predicts_first: bool = False
    on_invalid: str = "error"
    max_new_tokens: int = 0
    predicts_apart: bool = False
    """Whether the prediction is a step of its own, and not part of the move's answer."""
    last_resort: str = attrs.Factory(lambda self: self.on_invalid, takes_self=True)
    """What makes a fallback. It differs from `on_invalid` where that is to ask."""
    own_prompt: str | None = None
    """The prompt that the model keeps, whatever the condition's."""
    is_prompted: bool = True
    """False for a user's agent, which gets none of pdflow's prompts and reads its own replies."""
    thinks: bool = False
    steps: Sequence[Step] = ()
    wording: int = 0
    """A hash, shared by prompts that differ only in their names and in what they tell the model."""

    @property
    def told(self) -> str | None:
        """The `given` of its prediction."""
        return next((step.given for step in self.steps if step.given), None)


@attrs.frozen
class PlayerInfo:
    """What analysis needs to know of a player, whether it comes from a run or from a log."""

    draws: bool | None
    """Whether chance picks its moves. None if only its games can tell, as for outside code."""
    strategy: Strategy | None = None
    asking: Asking | None = None
    setting: object = None
    """A value that two conditions share if they ask and pay the player alike. None in a log."""


def rewards_cooperation(matrix: Matrix) -> bool:
    """Whether both prefer CC to DD, and each gains by the other's C, as in a social dilemma."""
    return all(cc > max(cd, dd) and dc >= dd for cc, cd, dc, dd in map(matrix.utilities, SEATS))


@attrs.frozen(kw_only=True)
class ConditionInfo:
    """What the analyses need to know of a condition."""

    name: str
    prompt: str
    factors: Mapping[str, str] = attrs.Factory(dict)
    """Each factor's level."""
    game: Game
    point_bounds: tuple[float, float] | None = None
    """The least and the most that a round paid, in a log that does not tell its payoffs."""
    may_be_dilemma: bool = True
    """False if the points of such a log speak against a social dilemma."""
    rounds: int | None = None
    """The most that a game lasts. None for a log."""
    noise: float = 0
    end_probability: float = 0
    players: Mapping[str, PlayerInfo]
    labels: tuple[str, str] = ("C", "D")
    """What its models call the two actions, if they agree."""
    repeats: str | None = None
    """The condition whose games it only repeats, since no player reads its prompt."""

    @property
    def is_two_by_two(self) -> bool:
        return isinstance(self.game, TwoByTwo)

    @property
    def matrix(self) -> Matrix | None:
        """The payoffs of a 2x2 game. None in any other, and in a log that does not tell them."""
        return self.game if isinstance(self.game, Matrix) else None

    @property
    def cooperation(self) -> bool:
        """Whether C means to cooperate: by the payoffs, or because both seats are told so."""
        if not self.is_two_by_two:
            return False
        if not self.matrix:
            return self.may_be_dilemma
        if rewards_cooperation(self.matrix):
            return True
        told = [label.casefold() for label in self.labels] == ["cooperate", "defect"]
        return told and self.matrix.is_symmetric

    @property
    def lower_is_better(self) -> bool:
        """Whether the points are penalties."""
        return self.game.lower_is_better

    @property
    def label(self) -> dict[str, Any]:
        return {"condition": self.name, "prompt": self.prompt, "factors": dict(self.factors)}


class Answer(NamedTuple):
    """What a model's move came with."""

    said: str
    """The prediction: C, D, or "-" for none. One that a fallback drew is none."""
    status: str
    """O, P, A or F: ok, partial, asked or fallback."""
    cut_off: bool
    drawn: bool
    """Whether chance picked the move, as it may pick a greedy model's fallback."""
    valid_mass: float = np.nan
    scores: Sequence[float] = (np.nan,) * 4
    """The scores of the answers CC, CD, DC and DD, each a move and then a prediction."""
    p_cooperate: float = np.nan
    """The P(C) with which the move was drawn: at the model's temperature, and before noise."""
    steps: str = ""
    """A letter for each step: U if unread, C if cut off, L for low valid mass, or else "-"."""
    graded: str = ""
    """A letter for each step: R for a right answer, W for a wrong one, or else "-"."""
    first_reply: str = "-"
    """R if it was read, U if it was not, or "-" if the move was scored and never written."""
    predicted: int = -1
    """Outside a 2x2 game, the prediction's index among those possible. -1 for none."""
    meant: int = -1
    """Beside such a prediction, the index of the action that it intended."""


_TYPES = "S1", "S1", "?", "?", "f8", "4f8", "f8", *[f"S{MAX_STEPS}"] * 2, "S1", "i2", "i2"
_ANSWER = np.dtype(list(zip(Answer._fields, _TYPES, strict=True)))


# `opponent` is an index into `Moves.opponents`. With more than two seats, `pair` is the lineup.
_SIDE = np.dtype(
    [
        *((name, np.intp) for name in ("condition", "player", "opponent", "pair", "seat")),
        # Chance picked no move in its stratum, whose games agree for as long as they last.
        ("deterministic", bool),
        # Its rows in the other columns: the first, and the one after the last.
        *((name, np.intp, 2) for name in ("games", "moves", "answers", "points", "played")),
    ]
)


@attrs.frozen(kw_only=True)
class Stratum:
    """The games of one lineup of players under one condition, of any number and any lengths."""

    condition: str
    players: tuple[str, ...]
    numbers: Sequence[int]
    """Each game's number. Games of one lineup and number are paired across conditions."""
    actions: Sequence[Sequence[Line]]
    """Each game's actions, with a line for each turn of a round."""
    intended: Sequence[Sequence[Line]]
    """Each game's actions before noise."""
    answers: Mapping[int, Sequence[Answer]] = attrs.Factory(dict)
    """The answers of each seat that a model took: one for each move, game after game."""
    seats: Sequence[int] = ()
    """The seats whose moves count, if not all."""
    subjects: Sequence[int] = ()
    """The person or agent who played each game. A group has them for all games or for none."""
    points: Mapping[int, Sequence[float]] = attrs.Factory(dict)
    """A log's own points for each counted seat and move, where no matrix tells them."""
    origins: Sequence[str] = ()
    """The words by which a reader finds each game in its log."""


@attrs.frozen(kw_only=True, eq=False)
class _Columns:
    """The columns with an item for each move, which the whole table and each group have."""

    own: Letters
    """C or D in a 2x2 game, and a dash in any other. So are `other` and `intended`."""
    other: Letters
    intended: Letters
    fallback: Flags
    opponent_fallback: Flags
    answers: NDArray[Any]
    """The fields of `Answer`, for the moves of models only."""
    points: Floats
    """The points of only those moves that have any and that no 2x2 matrix pays."""
    played: NDArray[np.int32]
    """The round of each move outside a 2x2 game, as an index into `distinct_rounds`."""
    distinct_rounds: Sequence[Round]


@attrs.frozen(kw_only=True, eq=False)
class Moves(_Columns):
    """A side is one seat of a stratum's games. The moves lie side after side, game after game."""

    conditions: Sequence[ConditionInfo]
    players: Sequence[str]
    lineups: Mapping[tuple[str, ...], int]
    """The `pair` of the players who sat together, in seat order."""
    opponents: Sequence[tuple[str, ...]]
    """Who a seat can face: each player alone or as all the others, and then each mixed company."""
    repeated: bool
    """Whether any stratum has more than one game."""

    sides: NDArray[Any]
    """The fields of `_SIDE`."""

    # One item for each game of each side.
    number: NDArray[np.int32]
    length: NDArray[np.int32]
    subject: NDArray[np.int32]
    """The person or agent who played each game, or -1."""
    origin: Sequence[str]

    @cached_property
    def is_two_by_two(self) -> bool:
        return all(condition.is_two_by_two for condition in self.conditions)

    def opponent_name(self, opponent: int) -> str:
        """Name a player, or a mixed company as in "smol, matcher (2)"."""
        counts = Counter(self.opponents[opponent]).items()
        return ", ".join(f"{name} ({count})" if count > 1 else name for name, count in counts)

    @cached_property
    def longest(self) -> int:
        """The number of rounds of the longest game."""
        return int(self.length.max())


def _is_deterministic(stratum: Stratum, condition: ConditionInfo) -> bool:
    if 0 < condition.noise < 1 or any(condition.players[name].draws for name in stratum.players):
        return False
    if any(answer.drawn for answers in stratum.answers.values() for answer in answers):
        return False
    # Tied scores and outside code may draw too, which only the games themselves can show.
    longest = max(stratum.actions, key=lambda lines: len(lines[0]))
    return all(
        whole[: len(line)] == line
        for lines in stratum.actions
        for line, whole in zip(lines, longest, strict=True)
    )


def _letters(games: Sequence[Sequence[Line]], seat: int) -> bytes:
    return "".join([str(lines[seat - 1]) for lines in games]).encode()


def _fallbacks(stratum: Stratum, seats: Iterable[int], moves: int) -> bytes:
    """Mark the rounds in which any of these seats fell back."""
    flags = np.zeros(moves, bool)
    for seat in seats:
        if answers := stratum.answers.get(seat):
            flags |= [answer.status == "F" for answer in answers]
    return flags.tobytes()


def tabulate(conditions: Sequence[ConditionInfo], strata: Iterable[Stratum]) -> Moves:
    """Build the table. Reports keep the order of the conditions, and of the players in them."""
    names = dict.fromkeys(name for condition in conditions for name in condition.players)
    player = {name: index for index, name in enumerate(names)}
    place = {condition.name: index for index, condition in enumerate(conditions)}
    sides, numbers, lengths, subjects, points = [], array("i"), array("i"), array("i"), array("d")
    own, other, intended, answers = bytearray(), bytearray(), bytearray(), bytearray()
    fallback, opponent_fallback, origins = bytearray(), bytearray(), list[str]()
    played, rounds, lineups = array("i"), dict[Round, int](), dict[tuple[str, ...], int]()
    opponents: dict[tuple[str, ...], int] = {(name,): index for name, index in player.items()}

    def ends() -> tuple[int, ...]:
        return len(numbers), len(own), len(answers) // _ANSWER.itemsize, len(points), len(played)

    for stratum in strata:
        condition = conditions[place[stratum.condition]]
        seated = [player[name] for name in stratum.players]
        game, deterministic = condition.game, _is_deterministic(stratum, condition)
        sizes = [len(lines[0]) for lines in stratum.actions]
        if len(seated) == 2:
            pair = lineups[stratum.players] = seated[0] * len(names) + seated[1]
        else:
            pair = lineups.setdefault(stratum.players, len(names) ** 2 + len(lineups))
        history: list[Round] = []
        if not condition.is_two_by_two:
            history = [each for lines in stratum.actions for each in zip(*lines, strict=True)]
        paid = {each: game.pay(each) for each in set(history)}
        for seat in stratum.seats or game.seats:
            starts, me, moves = ends(), seated[seat - 1], sum(sizes)
            numbers.extend(stratum.numbers)
            subjects.extend(stratum.subjects or [-1] * len(sizes))
            origins.extend(stratum.origins or [""] * len(sizes))
            lengths.extend(sizes)
            if condition.is_two_by_two:
                points.extend(stratum.points.get(seat, ()))
                own += _letters(stratum.actions, seat)
                other += _letters(stratum.actions, 3 - seat)
                intended += _letters(stratum.intended, seat)
            else:
                points.extend(paid[each][seat - 1] for each in history)
                played.extend(rounds.setdefault(each, len(rounds)) for each in history)
                for column in own, other, intended:
                    column.extend(b"-" * moves)
            answers += np.array(list(stratum.answers.get(seat, ())), _ANSWER).tobytes()
            fallback += _fallbacks(stratum, [seat], moves)
            opponent_fallback += _fallbacks(stratum, stratum.answers.keys() - {seat}, moves)
            others = [*stratum.players[: seat - 1], *stratum.players[seat:]]
            others.sort(key=player.__getitem__)
            company = tuple(others if others[0] != others[-1] else others[:1])
            opponent = opponents.setdefault(company, len(opponents))
            who = place[stratum.condition], me, opponent, pair, seat
            sides.append((*who, deterministic, *zip(starts, ends(), strict=True)))
    return Moves(
        conditions=conditions,
        players=list(names),
        lineups=lineups,
        opponents=list(opponents),
        repeated=len(numbers) > len(sides),
        sides=np.array(sides, _SIDE),
        number=np.frombuffer(numbers, np.int32),
        length=np.frombuffer(lengths, np.int32),
        subject=np.frombuffer(subjects, np.int32),
        origin=origins,
        own=np.frombuffer(own, np.uint8),
        other=np.frombuffer(other, np.uint8),
        intended=np.frombuffer(intended, np.uint8),
        fallback=np.frombuffer(fallback, bool),
        opponent_fallback=np.frombuffer(opponent_fallback, bool),
        answers=np.frombuffer(answers, _ANSWER),
        points=np.frombuffer(points),
        played=np.frombuffer(played, np.int32),
        distinct_rounds=list(rounds),
    )


@attrs.frozen(kw_only=True, eq=False)
class Games:
    """A player's games, stratum after stratum. All of its seats in one game are one item."""

    key: Indices
    """A number that games of one lineup and number share under every condition."""
    pair: Indices
    opponent: Indices
    seat: Indices
    subject: NDArray[np.int32]
    """The person or agent who played it. -1 for all games where there are none."""
    deterministic: Flags
    fixed: Flags
    """Whether chance picked neither the moves nor the length."""


@attrs.frozen(kw_only=True, eq=False)
class Group(_Columns):
    """One player's moves under one condition."""

    condition: ConditionInfo
    name: str
    games: Games
    game: NDArray[np.int32]
    """The game of each move, as an index into `games`."""
    round: NDArray[np.int32]
    """The round of each move, counted from 0."""
    seat: NDArray[np.int16]
    left_out: Sequence[str] = ()
    """The opponents whose games it does not hold."""
    facts: dict[str, Letters] = attrs.field(factory=dict, init=False)
    """The facts that have been worked out so far."""

    @property
    def player(self) -> PlayerInfo:
        return self.condition.players[self.name]

    @cached_property
    def second_seat(self) -> Flags:
        flags: Flags = self.seat == 2
        return flags

    @cached_property
    def label(self) -> Label:
        return self.label_of(slice(None))

    def label_of(self, moves: Flags | slice) -> Label:
        """Return the label of a result that counts only some moves, with their own fallbacks."""
        own, other = self.fallback[moves], self.opponent_fallback[moves]
        return Label(
            **self.condition.label,
            player=self.name,
            fallback_share=int(own.sum()) / max(len(own), 1),
            opponent_fallback_share=int(other.sum()) / max(len(own), 1),
            left_out=list(self.left_out) or None,
        )

    @property
    def holds_fallbacks(self) -> bool:
        return bool(self.label.fallback_share or self.label.opponent_fallback_share)

    @property
    def meets_itself(self) -> bool:
        """Whether the player took several seats of one game."""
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
        """Estimate ratios of figures by game, with the subject as the unit, or else the game."""
        if self.has_subjects:
            return ratios_by_subject(totals, counts, self.games.subject, bounds)
        return ratios(totals, counts, self.strata, self.games.fixed, bounds)

    @cached_property
    def outcome(self) -> NDArray[np.uint8]:
        """An index into `OUTCOMES`."""
        outcome: Letters = 2 * (self.own - ord("C")) + (self.other - ord("C"))
        return outcome

    def by_game(self, values: Flags | Floats | None = None) -> Floats:
        """Return each game's sum of the values, or its number of moves."""
        if values is not None and values.dtype != bool:
            return np.bincount(self.game, values).astype(float)
        games = self.game if values is None else self.game[values.view(bool)]
        return np.bincount(games, minlength=len(self.games.key)).astype(float)

    @cached_property
    def rounds(self) -> Floats:
        """The number of moves in each game."""
        return self.by_game()

    @cached_property
    def payoffs(self) -> tuple[float, ...]:
        """Seat 1's points for each outcome, and then seat 2's if they differ."""
        if not (matrix := self.condition.matrix):
            return ()
        return matrix.payoffs(1) + (() if matrix.is_symmetric else matrix.payoffs(2))

    @property
    def paid(self) -> Floats:
        """The points of each move."""
        if not (matrix := self.condition.matrix):
            return self.points
        by_seat = np.array([matrix.payoffs(seat) for seat in SEATS], float)
        points: Floats = by_seat[self.seat - 1, self.outcome]
        return points

    def per_round(self, number: Callable[[Any, Round, int], object]) -> Floats:
        """Return `number(game, round, seat)` for each move, with NaN for None.

        It is called once for each distinct round and seat.
        """
        game = self.condition.game
        rounds, played = self.distinct_rounds, self.played.astype(np.intp)
        if self.condition.is_two_by_two:
            rounds = [tuple(outcome) for outcome in OUTCOMES]
            played = np.where(self.second_seat, np.take(MIRRORED, self.outcome), self.outcome)
        seats = len(game.seats)
        kinds, kind = np.unique(played * seats + self.seat - 1, return_inverse=True)
        numbers = [number(game, rounds[each // seats], each % seats + 1) for each in kinds.tolist()]
        values: Floats = np.array(numbers, float)[kind]
        return values

    @cached_property
    def payouts(self) -> Floats:
        """How often each game paid each of the `payoffs`."""
        size = len(self.payoffs)
        cells = self.game * size + self.outcome
        if size > 4:
            cells += 4 * self.second_seat
        counts = np.bincount(cells, minlength=len(self.games.key) * size)
        return counts.astype(float).reshape(-1, size)


def _group(moves: Moves, sides: NDArray[Any]) -> Group:
    def rows(column: NDArray[Any], kind: str) -> NDArray[Any]:
        return np.concatenate([column[start:end] for start, end in sides[kind].tolist()])

    condition, player = moves.conditions[sides["condition"][0]], sides["player"][0]
    seat, opponent, pair, deterministic = (
        np.repeat(sides[name], np.diff(sides["games"])[:, 0])
        for name in ("seat", "opponent", "pair", "deterministic")
    )
    length = rows(moves.length, "games")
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
        seat=np.repeat(seat.astype(np.int16), length),
        own=rows(moves.own, "moves"),
        other=rows(moves.other, "moves"),
        intended=rows(moves.intended, "moves"),
        fallback=rows(moves.fallback, "moves"),
        opponent_fallback=rows(moves.opponent_fallback, "moves"),
        answers=rows(moves.answers, "answers"),
        points=rows(moves.points, "points"),
        played=rows(moves.played, "played"),
        distinct_rounds=moves.distinct_rounds,
    )


def groups(moves: Moves, seat: int | None = None) -> Iterator[Group]:
    """Yield the groups by condition and then by player. A player that meets nobody has none."""
    owner = moves.sides["condition"] * len(moves.players) + moves.sides["player"]
    order = np.argsort(owner, kind="stable")
    for sides in np.split(moves.sides[order], np.flatnonzero(np.diff(owner[order])) + 1):
        if len(sides := sides[sides["seat"] == seat] if seat else sides):
            yield _group(moves, sides)
