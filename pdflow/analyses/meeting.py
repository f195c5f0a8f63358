"""The games of one ordered pair, with what is known of both seats' probabilities."""

from functools import cached_property, lru_cache
from itertools import accumulate

import attrs
import numpy as np

from pdflow.analyses import baseline
from pdflow.games.matrix import MIRRORED
from pdflow.players.classics import Strategy
from pdflow.stats.statistics import Floats, Indices

BATCHES = 5
"""A pair's games are corrected in at most so many batches, each by a baseline of its own."""

AS_SEEN = np.arange(4), np.array(MIRRORED)
"""By seat, from 0: each outcome as that seat sees it."""
Machine = tuple[tuple[int, ...], ...]


@attrs.frozen(eq=False)
class Seat:
    """One side of a meeting. A strategy's machine says all there is to know of it."""

    name: str
    strategy: Strategy | None = None
    p_cooperate: Floats = attrs.Factory(lambda: np.zeros(0))
    """For each move, before noise. Where it is not known, 1 or 0 for the move that was meant."""
    known: bool = True
    """Whether it is known for every move."""
    sees_move: bool = False
    """It learns the opponent's move before it makes its own."""


@lru_cache(maxsize=256)
def _together(first: Machine, second: Machine) -> tuple[Indices, Indices]:
    """The pairs of memories that a game can reach, and the next pair after each outcome."""
    places, after = [(0, 0)], []
    for one, other in places:
        nexts = [(first[one][outcome], second[other][MIRRORED[outcome]]) for outcome in range(4)]
        places += [place for place in dict.fromkeys(nexts) if place not in places]
        after.append(list(map(places.index, nexts)))
    return np.array(places).T, np.array(after)


@attrs.frozen(eq=False)
class Meeting:
    """The games of one ordered pair. Moves lie game after game, as seat 1 sees them."""

    seats: tuple[Seat, Seat]
    lengths: Indices
    outcomes: Indices
    deterministic: bool = False

    def opponent(self, name: str) -> str:
        return self.seats[self.seats[0].name == name].name

    @cached_property
    def guessed(self) -> list[int]:
        """The seats, from 0, that need a baseline."""
        return [index for index, seat in enumerate(self.seats) if not seat.strategy]

    @cached_property
    def machine(self) -> tuple[Indices, Indices]:
        return _together(*(s.strategy.after if s.strategy else baseline.AFTER for s in self.seats))

    @cached_property
    def starts(self) -> Indices:
        starts: Indices = np.cumsum(self.lengths) - self.lengths
        return starts

    @cached_property
    def places(self) -> Indices:
        """Where in the machine each move was made."""
        after, outcomes, places = self.machine[1].tolist(), self.outcomes.tolist(), list[int]()
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            game = outcomes[start : start + length - 1]
            places += accumulate(game, lambda place, outcome: after[place][outcome], initial=0)
        return np.array(places)

    @property
    def batches(self) -> int:
        return min(BATCHES, len(self.lengths))

    @cached_property
    def batch(self) -> Indices:
        """Of each move."""
        return np.repeat(np.arange(len(self.lengths)) % BATCHES, self.lengths)

    def memories(self, seat: int) -> Indices:
        memories: Indices = self.machine[0][seat][self.places]
        return memories

    def faced(self, seat: int) -> Indices:
        """The opponent's moves, with 0 for C."""
        faced: Indices = self.outcomes >> seat & 1
        return faced

    def situations(self, seat: int) -> Indices:
        situations: Indices = baseline.SITUATION[self.memories(seat)]
        return situations

    def shown(self, seat: int) -> Floats:
        """What each batch shows of a seat's policy, as `baseline.fitted` takes it."""
        shape = self.batches, *baseline.CELLS
        seen = self.faced(seat) * self.seats[seat].sees_move
        cells = np.ravel_multi_index((self.batch, seat, self.memories(seat), seen), shape)
        both = self.seats[seat].p_cooperate, None
        sums = [np.bincount(cells, each, np.prod(shape)).reshape(shape[0], -1) for each in both]
        return np.stack(sums, 1)
