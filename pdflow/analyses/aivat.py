"""Games with the luck of their draws taken out, in the manner of AIVAT (Burch et al. 2018).

A round's luck is a baseline's value of what happened, less that value's mean under the known
probabilities. It averages to zero, whatever the baseline. The baseline is a guess at how a player
answers each history, fitted on its other games: a poor one leaves more luck in, and adds no bias.
A value here is how often each outcome is still to come, so that any matrix can be laid over it.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from pdflow.games.matrix import MIRRORED, OUTCOMES
from pdflow.players.classics import Strategy
from pdflow.stats.statistics import Floats, Indices

_NEGLIGIBLE = 1e-17


def after_noise(p_cooperate: NDArray[np.float64], noise: float) -> NDArray[np.float64]:
    """The chance that C is played, from the chance that it is intended."""
    return noise + (1 - 2 * noise) * p_cooperate


def joint(own: NDArray[np.float64], other: NDArray[np.float64]) -> NDArray[np.float64]:
    """The chance of each outcome, on a new last axis, from each seat's P(C)."""
    return np.stack([a * b for a in (own, 1 - own) for b in (other, 1 - other)], -1)


@lru_cache(maxsize=1024)
def best_reply(
    opponent: Strategy, utilities: tuple[float, ...], rounds: int, noise: float, end: float
) -> float:
    """The most that a player who knows the strategy can expect for each round played.

    It sees the moves so far, and so the strategy's memory. Noise flips its moves too.
    """
    theirs = after_noise(np.array(opponent.p_cooperate), noise)
    chances = joint(np.array([[1 - noise], [noise]]), theirs)
    after = np.array(opponent.after)[:, MIRRORED]
    gains, values, length = np.array(utilities), np.zeros(len(theirs)), 0.0
    for left in range(rounds):
        if (1 - end) ** left < _NEGLIGIBLE:
            break
        values = (chances * (gains + (1 - end) * values[after])).sum(-1).max(0)
        length = 1 + (1 - end) * length
    return float(values[0] / length)


@lru_cache(maxsize=1024)
def outcome_counts(
    first: Strategy, second: Strategy, rounds: int, noise: float, end: float
) -> NDArray[np.float64]:
    """Return how often a game between two strategies has each outcome, on average."""
    p, q = (after_noise(np.array(each.p_cooperate), noise) for each in (first, second))
    chances = joint(p[:, None], q).reshape(-1, 4)
    after = np.array(first.after)[:, None] * len(q) + np.array(second.after)[:, MIRRORED]
    # A Markov chain over both memories, with four further states that only count.
    size = len(chances)
    step = np.zeros((size + 4, size + 4))
    np.add.at(step, (np.arange(size)[:, None], after.reshape(-1, 4)), (1 - end) * chances)
    step[:, size:] = np.vstack([chances, np.eye(4)])
    return np.linalg.matrix_power(step, rounds)[0, size:].copy()


class Memory(NamedTuple):
    """What the guess recalls of a game."""

    last: str = ""
    earlier: str = ""
    """The last two outcomes."""
    own: int = 0
    other: int = 0
    """How often each side has defected, up to a limit."""

    def after(self, outcome: str) -> "Memory":
        own, other = self.own + (outcome[0] == "D"), self.other + (outcome[1] == "D")
        return Memory(outcome, self.last, min(own, 2), min(other, 3))

    @property
    def situation(self) -> tuple[str, bool, bool]:
        return self.last, self.own > 0, self.other > 0


def _memories() -> list[Memory]:
    found = [Memory()]
    for memory in found:
        found += [after for after in map(memory.after, OUTCOMES) if after not in found]
    return found


def _numbered(keys: Sequence[Hashable]) -> Indices:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


_MEMORIES = _memories()
_NEXT_MEMORY = tuple(tuple(_MEMORIES.index(each.after(o)) for o in OUTCOMES) for each in _MEMORIES)
"""The next memory after each outcome, in the form of a strategy's machine."""
SITUATION = _numbered([each.situation for each in _MEMORIES])
"""The number of each memory's situation. The first round's is 0."""
CELLS = 2, len(_MEMORIES), 2
"""The shape of a baseline: seat, memory, and the opponent's move, which is 0 unless it is seen."""

# What may bear on P(C), and the variance that it is expected to explain.
_FEATURES: Sequence[tuple[float, Callable[[int, Memory], Hashable]]] = (
    (1, lambda seat, m: None),
    (0.5, lambda seat, m: m.last[:1]),
    (0.3, lambda seat, m: m.last[1:]),
    (0.3, lambda seat, m: m.last),
    (0.1, lambda seat, m: m.situation),
    (0.05, lambda seat, m: m.earlier[:1]),
    (0.05, lambda seat, m: m.earlier[1:]),
    (0.05, lambda seat, m: m.own > 0),
    (0.05, lambda seat, m: m.own > 1),
    (0.05, lambda seat, m: m.other > 0),
    (0.05, lambda seat, m: m.other > 1),
    (0.05, lambda seat, m: m.other > 2),
    (0.05, lambda seat, m: (seat, m.last)),
    (0.02, lambda seat, m: m),
    (0.02, lambda seat, m: (seat, m)),
)
_UNEXPLAINED = 0.01
_PRIOR_MOVES = 0.25


@cache
def _likeness() -> Floats:
    """Return the kernel between any two cells, for a ridge regression on the features."""
    cells = [(seat, _MEMORIES[memory], seen) for seat, memory, seen in np.ndindex(CELLS)]
    likeness = np.zeros((len(cells), len(cells)))
    for weight, feature in _FEATURES:
        values = _numbered([(feature(seat, memory), seen) for seat, memory, seen in cells])
        likeness += weight * (values[:, None] == values)
    return likeness


def _regression(sums: Floats, moves: Floats) -> Floats:
    met = np.flatnonzero(moves)
    likeness = _likeness()[met]
    system = likeness[:, met] + np.diag(_UNEXPLAINED / moves[met])
    guess: Floats = 0.5 + np.linalg.solve(system, sums[met] / moves[met] - 0.5) @ likeness
    return guess


def fitted(shown: Floats, opponents: Indices) -> Floats:
    """Fit one player's P(C) in each cell, for each batch of its games from the other batches.

    `shown` is indexed by batch, by sum of P(C) or number of moves, and by cell.
    """
    guess = np.array([_regression(*others) for others in shown.sum(0) - shown])
    # An opponent leaves marks in a history that no memory holds, so its own games count extra.
    by_opponent = np.zeros((opponents.max() + 1, *shown.shape[1:]))
    np.add.at(by_opponent, opponents, shown)
    sums, moves = (by_opponent[opponents] - shown).swapaxes(0, 1)
    guess += (sums - moves * guess) / (moves + _PRIOR_MOVES)
    chances: Floats = np.clip(guess, 0, 1)
    return chances.reshape(-1, *CELLS)


BATCHES = 5
"""A pair's games are corrected in at most so many batches, each by a baseline of its own."""

AS_SEEN = np.arange(4), np.array(MIRRORED)
"""Each outcome as each seat sees it, with seats counted from 0."""
Machine = tuple[tuple[int, ...], ...]


@attrs.frozen(eq=False)
class Seat:
    """One side of a matchup. A strategy's machine says all there is to know of it."""

    name: str
    strategy: Strategy | None = None
    p_cooperate: Floats = attrs.Factory(lambda: np.zeros(0))
    """Each move's P(C) before noise. Where it is not known, 1 or 0 for the move that was meant."""
    known: bool = True
    """Whether it is known for every move."""
    sees_move: bool = False
    """Whether the seat learns the opponent's move before it makes its own."""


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
class Matchup:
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
        return _together(*(s.strategy.after if s.strategy else _NEXT_MEMORY for s in self.seats))

    @cached_property
    def starts(self) -> Indices:
        starts: Indices = np.cumsum(self.lengths) - self.lengths
        return starts

    @cached_property
    def places(self) -> Indices:
        """The place in the machine at which each move was made."""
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
        """The batch of each move."""
        return np.repeat(np.arange(len(self.lengths)) % BATCHES, self.lengths)

    def memories(self, seat: int) -> Indices:
        memories: Indices = self.machine[0][seat][self.places]
        return memories

    def faced(self, seat: int) -> Indices:
        """The opponent's moves, with 0 for C."""
        faced: Indices = self.outcomes >> seat & 1
        return faced

    def situations(self, seat: int) -> Indices:
        situations: Indices = SITUATION[self.memories(seat)]
        return situations

    def shown(self, seat: int) -> Floats:
        """Return what each batch shows of a seat's policy, as `fitted` takes it."""
        shape = self.batches, *CELLS
        seen = self.faced(seat) * self.seats[seat].sees_move
        cells = np.ravel_multi_index((self.batch, seat, self.memories(seat), seen), shape)
        both = self.seats[seat].p_cooperate, None
        sums = [np.bincount(cells, each, np.prod(shape)).reshape(shape[0], -1) for each in both]
        return np.stack(sums, 1)


HORIZON = 200
"""A baseline looks no further ahead."""
RARE = 0.1
_WAVERING = 0.01
"""The mean variance of its moves at which a player counts as half greedy."""


@attrs.frozen
class Chance:
    """The rules by which chance bears on a game."""

    rounds: int
    noise: float = 0
    end: float = 0


@attrs.frozen(eq=False)
class Corrected:
    """A matchup's games without their luck. Each axis of four is an outcome as seat 1 sees it."""

    matchup: Matchup
    counts: Floats
    """Each game's corrected counts of outcomes. On average they equal those that are played."""
    luck: Floats = attrs.Factory(lambda: np.zeros((4, 4)))
    """The covariance of the luck that was taken out, summed over the games."""
    untried: Floats = attrs.Factory(lambda: np.zeros(4))
    """The part of the counts that the baseline put behind branches that no game took."""
    abrupt: float = 0
    """The share of the moves where other draws would show a greedy player another history."""


def _baselines(matchups: Sequence[Matchup]) -> dict[tuple[Matchup, str], Floats]:
    """Fit the baseline, by batch and cell, of each player without a machine in each matchup."""
    shown: dict[str, dict[Matchup, Floats]] = {}
    for matchup in matchups:
        for seat in matchup.guessed:
            # Both seats of self-play are one game, which its baseline must not see.
            mine = shown.setdefault(matchup.seats[seat].name, {})
            mine[matchup] = mine.get(matchup, 0) + matchup.shown(seat)
    found = {}
    for name, mine in shown.items():
        met = [matchup.opponent(name) for matchup in mine]
        sizes = [matchup.batches for matchup in mine]
        opponents = np.repeat(np.unique(met, return_inverse=True)[1], sizes)
        guesses = fitted(np.concatenate(list(mine.values())), opponents)
        for matchup, guess in zip(mine, np.split(guesses, np.cumsum(sizes)[:-1]), strict=True):
            found[matchup, name] = guess
    return found


def _chances(first: Floats, second: Floats) -> Floats:
    """Return each outcome's chance, from each seat's P(C) by the other's move."""
    rows, columns = np.stack([first, 1 - first], -2), np.stack([second, 1 - second], -1)
    chances: Floats = (rows * columns).reshape(*first.shape[:-1], 4)
    return chances


def _policy(matchup: Matchup, index: int, guesses: dict[tuple[Matchup, str], Floats]) -> Floats:
    """A seat's P(C) by batch, place and the other's move."""
    seat, memories = matchup.seats[index], matchup.machine[0][index]
    if seat.strategy:
        known = np.array(seat.strategy.p_cooperate)[memories, None]
        return np.broadcast_to(known, (matchup.batches, len(memories), 2))
    return guesses[matchup, seat.name][:, index, memories][..., [0, int(seat.sees_move)]]


def _values(chances: Floats, after: Indices, chance: Chance) -> Floats:
    """Return the outcomes still to come, by rounds left, batch and place."""
    values, going_on = [np.zeros_like(chances)], (1 - chance.end) * chances[..., None, :]
    for _ in range(min(chance.rounds - 1, HORIZON)):
        values.append(chances + (going_on @ values[-1].take(after, 1))[..., 0, :])
    return np.array(values)


def _known(matchup: Matchup, policies: list[Floats], noise: float) -> tuple[Floats, Floats]:
    """Return each outcome's chance as each round began, and a shift for what a seat then saw.

    The P(C) of a seat that sees the other's move is known only for the move that was made. So the
    other's luck is taken with the baseline's answers to both moves, and the seat's own after it.
    """
    known, shift = [], np.zeros((len(matchup.outcomes), 4))
    for index, (seat, policy) in enumerate(zip(matchup.seats, policies, strict=True)):
        known.append(policy[matchup.batch, matchup.places])
        if seat.sees_move:
            moves, faced = np.arange(len(shift)), matchup.faced(index)
            surprise = after_noise(seat.p_cooperate, noise) - known[-1][moves, faced]
            shift[moves, AS_SEEN[index][faced]] = surprise
            shift[moves, AS_SEEN[index][2 + faced]] = -surprise
        elif not seat.strategy:
            known[-1][:] = after_noise(seat.p_cooperate, noise)[:, None]
    return _chances(*known), shift


def _met(matchups: Sequence[Matchup]) -> dict[str, Indices]:
    """Count how often each player without a machine met each outcome in each situation."""
    met: dict[str, Indices] = {}
    for matchup in matchups:
        for seat in matchup.guessed:
            none = np.zeros((SITUATION.max() + 1, 4), np.intp)
            mine = met.setdefault(matchup.seats[seat].name, none)
            np.add.at(mine, (matchup.situations(seat), AS_SEEN[seat][matchup.outcomes]), 1)
    return met


def _untried(matchup: Matchup, chances: Floats, met: dict[str, Indices]) -> Floats:
    """Return, by move, the chance of each outcome of which the games do not show what follows.

    That is an outcome that a player never met, or a move that it never made in that situation
    and that is rare or opens the game. Other branches are spread too thin to be wrong together.
    """
    untried = np.zeros(chances.shape, bool)
    for seat in matchup.guessed:
        mine, situations = met[matchup.seats[seat].name], matchup.situations(seat)
        made = mine.reshape(-1, 2, 2).sum(-1)[situations][:, AS_SEEN[seat] // 2]
        untried |= (made == 0) & ((chances < RARE) | (situations == 0)[:, None])
        untried |= mine.sum(0)[AS_SEEN[seat]] == 0
    return chances * untried


def _greed(matchups: Sequence[Matchup]) -> dict[str, float]:
    """Rate each player without a machine: 1 if its moves are certain, and less if it draws."""
    variances: dict[str, list[Floats]] = {}
    for seat in (matchup.seats[index] for matchup in matchups for index in matchup.guessed):
        variances.setdefault(seat.name, []).append(seat.p_cooperate * (1 - seat.p_cooperate))
    return {
        name: 1 / (1 + np.concatenate(its).mean() / _WAVERING) for name, its in variances.items()
    }


def _straying(matchup: Matchup, chances: Floats) -> float:
    """The share of the moves before which a second game would have parted from the first."""
    if matchup.deterministic:
        return 0
    agree = np.log((chances**2).sum(1))
    before = np.cumsum(agree) - agree
    return float(1 - np.exp(before - np.repeat(before[matchup.starts], matchup.lengths)).mean())


def _correct(
    matchup: Matchup, policies: list[Floats], chance: Chance, met: dict[str, Indices], greed: float
) -> Corrected:
    after, moves = matchup.machine[1], np.arange(len(matchup.outcomes))
    values = _values(_chances(*policies), after, chance)
    round = moves - np.repeat(matchup.starts, matchup.lengths)
    left = np.minimum(chance.rounds - 1 - round, HORIZON)
    # By move, the outcome that it might have had, and the outcome counted.
    later = values[left[:, None], matchup.batch[:, None], after[matchup.places]]
    worth = np.eye(4) + (1 - chance.end) * later
    chances, shift = _known(matchup, policies, chance.noise)

    # What is left of a round without its luck and that of the ending: its mean worth, less the
    # value of the place that the game did go on from.
    went_on = round + 1 < np.repeat(matchup.lengths, matchup.lengths)
    kept = np.einsum("mo,moc->mc", chances + shift, worth)
    kept -= went_on[:, None] * later[moves, matchup.outcomes]
    spread = (worth - np.einsum("mo,moc->mc", chances, worth)[:, None]).reshape(-1, 4)
    return Corrected(
        matchup,
        np.add.reduceat(kept, matchup.starts),
        (chances.reshape(-1, 1) * spread).T @ spread,
        (1 - chance.end) * np.einsum("mo,moc->c", _untried(matchup, chances, met), later),
        greed * max(0, _straying(matchup, chances)),
    )


def corrected(matchups: Sequence[Matchup], chance: Chance) -> list[Corrected]:
    """Take the luck out of all the matchups of one condition, which must come without any others.

    Conditions share their draws, so another's games would show a baseline the luck of its own.
    """
    guesses, met, greed = _baselines(matchups), _met(matchups), _greed(matchups)

    def one(matchup: Matchup) -> Corrected:
        first, second = (seat.strategy for seat in matchup.seats)
        if first and second:
            counts = outcome_counts(first, second, chance.rounds, chance.noise, chance.end)
            return Corrected(matchup, np.tile(counts, (len(matchup.lengths), 1)))
        policies = [after_noise(_policy(matchup, i, guesses), chance.noise) for i in (0, 1)]
        most = max(greed[matchup.seats[seat].name] for seat in matchup.guessed)
        return _correct(matchup, policies, chance, met, most)

    return list(map(one, matchups))
