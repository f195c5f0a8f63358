"""The table of moves that all analysis reads. It knows nothing of where they came from."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.analyses.matrices import rewards_cooperation
from pdflow.games.matrix import SEATS, Matrix
from pdflow.players.classics import Strategy
from pdflow.prompts.prompt import MAX_STEPS, Step

Letters = NDArray[np.uint8]

UNNAMED = "-"
"""Stands for any opponent that a log does not name. No player can be called so."""


@attrs.frozen(kw_only=True)
class Asking:
    """How a model was asked for its moves."""

    scores_only: bool
    """It chose among scored answers, and wrote no reply."""
    predicts: bool
    predicts_first: bool
    on_invalid: str
    max_new_tokens: int
    predicts_apart: bool = False
    """In a step of its own, and not in the move's answer."""
    last_resort: str = attrs.Factory(lambda self: self.on_invalid, takes_self=True)
    """What makes a fallback. It differs from `on_invalid` where that is to ask."""
    own_prompt: str | None = None
    """If it keeps one, whatever the tournament's."""
    thinks: bool = False
    steps: Sequence[Step] = ()
    wording: int = 0
    """The same for prompts that differ only in their names and in what they tell the model."""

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
    """Equal under two conditions if they give the player the same prompt, decoding and rules.
    None where that is not known, as in a log."""


@attrs.frozen(kw_only=True)
class LoggedPoints:
    """What a log tells of one condition's points, where they make no whole matrix."""

    bounds: tuple[float, float]
    """The least and the most that a round paid to anyone."""
    lower_is_better: bool
    rewards_cooperation: bool
    """Whether nothing in them speaks against a social dilemma."""


@attrs.frozen(kw_only=True)
class ConditionInfo:
    """The same of a condition."""

    name: str
    prompt: str
    factors: Mapping[str, str] = attrs.Factory(dict)
    """Each factor's level."""
    matrix: Matrix | None
    """None for a log that has no points, or whose points no matrix tells."""
    logged_points: LoggedPoints | None = None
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
    def cooperation(self) -> bool:
        """Whether C means to cooperate: by the payoffs, or because both seats are told so."""
        if not self.matrix:
            return not self.logged_points or self.logged_points.rewards_cooperation
        if rewards_cooperation(self.matrix):
            return True
        told = [label.casefold() for label in self.labels] == ["cooperate", "defect"]
        return told and self.matrix.is_symmetric

    @property
    def lower_is_better(self) -> bool:
        """Whether the points are penalties."""
        known = self.matrix or self.logged_points
        return bool(known and known.lower_is_better)

    @property
    def label(self) -> dict[str, Any]:
        return {"condition": self.name, "prompt": self.prompt, "factors": dict(self.factors)}


class Answer(NamedTuple):
    """What a model's move came with."""

    said: str
    """Its prediction: C, D, or "-" for none. One that a fallback drew is none."""
    status: str
    """O, P, A or F: ok, partial, asked or fallback."""
    cut_off: bool
    drawn: bool
    """Chance picked the move, as it may pick a greedy model's fallback."""
    valid_mass: float = np.nan
    scores: Sequence[float] = (np.nan,) * 4
    """Of the answers CC, CD, DC and DD, each a move and then a prediction."""
    p_cooperate: float = np.nan
    """With which the move was drawn: at the model's temperature, and before noise."""
    steps: str = ""
    """A letter for each step: U if unread, C if cut off, L for low valid mass, or else "-"."""
    graded: str = ""
    """A letter for each step: R for a right answer, W for a wrong one, or else "-"."""
    first_reply: str = "-"
    """R if it was read, U if it was not, or "-" if the move was scored and never written."""


_TYPES = "S1", "S1", "?", "?", "f8", "4f8", "f8", f"S{MAX_STEPS}", f"S{MAX_STEPS}", "S1"
_ANSWER = np.dtype(list(zip(Answer._fields, _TYPES, strict=True)))


_SIDE = np.dtype(
    [
        *((name, np.intp) for name in ("condition", "player", "opponent", "seat")),
        # Chance picked no move in its stratum, whose games agree for as long as they last.
        ("deterministic", bool),
        # Its rows in the other columns: the first, and the one after the last.
        *((name, np.intp, 2) for name in ("games", "moves", "answers", "points")),
    ]
)


@attrs.frozen(kw_only=True)
class Stratum:
    """The games of one ordered pair under one condition, of any number and any lengths."""

    condition: str
    players: tuple[str, str]
    numbers: Sequence[int]
    """Games of one pair and number are compared with each other across conditions."""
    actions: Sequence[tuple[str, str]]
    """For each game and seat, a C or a D for each round."""
    intended: Sequence[tuple[str, str]]
    """The same, before noise."""
    answers: tuple[Sequence[Answer], Sequence[Answer]] = (), ()
    """For each seat that a model took, one for each move, game after game."""
    seats: Sequence[int] = SEATS
    """Those whose moves are to be counted."""
    subjects: Sequence[int] = ()
    """For each game, the person or agent who played it. A group has them for all games or none."""
    points: tuple[Sequence[float], Sequence[float]] = (), ()
    """For each counted seat, one for each move. A log's own, where no matrix tells them."""
    origins: Sequence[str] = ()
    """For each game, the words by which a reader finds it in its log."""


@attrs.frozen(kw_only=True, eq=False)
class Moves:
    """A side is one seat of a stratum's games. The moves lie side after side, game after game."""

    conditions: Sequence[ConditionInfo]
    players: Sequence[str]
    repeated: bool
    """Whether any stratum has more than one game."""

    sides: NDArray[Any]
    """The fields of `_SIDE`."""

    # One item for each game of each side.
    number: NDArray[np.int32]
    length: NDArray[np.int32]
    subject: NDArray[np.int32]
    """-1 where there are none."""
    origin: Sequence[str]

    # One item for each move.
    own: Letters
    other: Letters
    intended: Letters
    fallback: NDArray[np.bool_]
    opponent_fallback: NDArray[np.bool_]

    answers: NDArray[Any]
    """The fields of `Answer`, for each move of a model."""
    points: NDArray[np.float64]
    """For each move that came with its own."""


def _is_deterministic(stratum: Stratum, condition: ConditionInfo) -> bool:
    if 0 < condition.noise < 1 or any(condition.players[name].draws for name in stratum.players):
        return False
    if any(answer.drawn for answers in stratum.answers for answer in answers):
        return False
    # Tied scores and outside code may draw too, which only the games themselves can show.
    first, second = max(stratum.actions, key=lambda game: len(game[0]))
    return all(first.startswith(a) and second.startswith(b) for a, b in stratum.actions)


def tabulate(conditions: Sequence[ConditionInfo], strata: Iterable[Stratum]) -> Moves:
    """Reports keep the order of the conditions, and of the players in them."""
    names = dict.fromkeys(name for condition in conditions for name in condition.players)
    player = {name: index for index, name in enumerate(names)}
    place = {condition.name: index for index, condition in enumerate(conditions)}
    sides, numbers, lengths, subjects, points = [], array("i"), array("i"), array("i"), array("d")
    own, other, intended, answers = bytearray(), bytearray(), bytearray(), bytearray()
    fallback, opponent_fallback, origins = bytearray(), bytearray(), list[str]()

    def ends() -> tuple[int, ...]:
        return len(numbers), len(own), len(answers) // _ANSWER.itemsize, len(points)

    for stratum in strata:
        index = place[stratum.condition]
        deterministic = _is_deterministic(stratum, conditions[index])
        for seat in stratum.seats:
            mine, theirs, starts = seat - 1, 2 - seat, ends()
            numbers.extend(stratum.numbers)
            subjects.extend(stratum.subjects or [-1] * len(stratum.numbers))
            origins.extend(stratum.origins or [""] * len(stratum.numbers))
            points.extend(stratum.points[mine])
            lengths.extend([len(game[mine]) for game in stratum.actions])
            own += "".join([game[mine] for game in stratum.actions]).encode()
            other += "".join([game[theirs] for game in stratum.actions]).encode()
            intended += "".join([game[mine] for game in stratum.intended]).encode()
            answers += np.array(list(stratum.answers[mine]), _ANSWER).tobytes()
            for column, its in (fallback, mine), (opponent_fallback, theirs):
                flags = bytes(answer.status == "F" for answer in stratum.answers[its])
                column.extend(flags or bytes(len(own) - len(column)))
            pair = player[stratum.players[mine]], player[stratum.players[theirs]]
            sides.append((index, *pair, seat, deterministic, *zip(starts, ends(), strict=True)))
    return Moves(
        conditions=conditions,
        players=list(names),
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
    )
