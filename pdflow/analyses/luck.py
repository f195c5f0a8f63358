"""Games with the luck of their draws taken out, in the manner of AIVAT (Burch et al. 2018).

A round's luck is a baseline's value of what happened, less that value's mean under the known
probabilities. It averages to zero, whatever the baseline. A value here is how often each outcome
is still to come, so that any matrix can be laid over it afterwards.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from pdflow.analyses import baseline
from pdflow.analyses.meeting import AS_SEEN, Meeting
from pdflow.analyses.strategy_values import after_noise, outcome_counts
from pdflow.stats.statistics import Floats, Indices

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
    """A meeting's games without their luck. Each axis of four is an outcome as seat 1 sees it."""

    meeting: Meeting
    counts: Floats
    """By game. On average they equal those that are played."""
    luck: Floats = attrs.Factory(lambda: np.zeros((4, 4)))
    """The covariance of the luck that was taken out, summed over the games."""
    untried: Floats = attrs.Factory(lambda: np.zeros(4))
    """Of all those counts, the part that the baseline put behind branches that no game took."""
    abrupt: float = 0
    """The share of the moves where other draws would show a greedy player another history."""


def _baselines(meetings: Sequence[Meeting]) -> dict[tuple[Meeting, str], Floats]:
    """For each player without a machine, in each of its meetings: by batch, and by cell."""
    shown: dict[str, dict[Meeting, Floats]] = {}
    for meeting in meetings:
        for seat in meeting.guessed:
            # Both seats of self-play are one game, which its baseline must not see.
            mine = shown.setdefault(meeting.seats[seat].name, {})
            mine[meeting] = mine.get(meeting, 0) + meeting.shown(seat)
    found = {}
    for name, mine in shown.items():
        met = [meeting.opponent(name) for meeting in mine]
        sizes = [meeting.batches for meeting in mine]
        opponents = np.repeat(np.unique(met, return_inverse=True)[1], sizes)
        guesses = baseline.fitted(np.concatenate(list(mine.values())), opponents)
        for meeting, guess in zip(mine, np.split(guesses, np.cumsum(sizes)[:-1]), strict=True):
            found[meeting, name] = guess
    return found


def _chances(first: Floats, second: Floats) -> Floats:
    """Of each outcome, from each seat's P(C) by the other's move. One at most depends on that."""
    rows, columns = np.stack([first, 1 - first], -2), np.stack([second, 1 - second], -1)
    chances: Floats = (rows * columns).reshape(*first.shape[:-1], 4)
    return chances


def _policy(meeting: Meeting, index: int, guesses: dict[tuple[Meeting, str], Floats]) -> Floats:
    """A seat's P(C) by batch, place and the other's move."""
    seat, memories = meeting.seats[index], meeting.machine[0][index]
    if seat.strategy:
        known = np.array(seat.strategy.p_cooperate)[memories, None]
        return np.broadcast_to(known, (meeting.batches, len(memories), 2))
    return guesses[meeting, seat.name][:, index, memories][..., [0, int(seat.sees_move)]]


def _values(chances: Floats, after: Indices, chance: Chance) -> Floats:
    """By rounds left, batch and place."""
    values, going_on = [np.zeros_like(chances)], (1 - chance.end) * chances[..., None, :]
    for _ in range(min(chance.rounds - 1, HORIZON)):
        values.append(chances + (going_on @ values[-1].take(after, 1))[..., 0, :])
    return np.array(values)


def _known(meeting: Meeting, policies: list[Floats], noise: float) -> tuple[Floats, Floats]:
    """By move and outcome: its chance as the round began, and a shift for what a seat then saw.

    The P(C) of a seat that sees the other's move is known only for the move that was made. So the
    other's luck is taken with the baseline's answers to both moves, and the seat's own after it.
    """
    known, shift = [], np.zeros((len(meeting.outcomes), 4))
    for index, (seat, policy) in enumerate(zip(meeting.seats, policies, strict=True)):
        known.append(policy[meeting.batch, meeting.places])
        if seat.sees_move:
            moves, faced = np.arange(len(shift)), meeting.faced(index)
            surprise = after_noise(seat.p_cooperate, noise) - known[-1][moves, faced]
            shift[moves, AS_SEEN[index][faced]] = surprise
            shift[moves, AS_SEEN[index][2 + faced]] = -surprise
        elif not seat.strategy:
            known[-1][:] = after_noise(seat.p_cooperate, noise)[:, None]
    return _chances(*known), shift


def _met(meetings: Sequence[Meeting]) -> dict[str, Indices]:
    """How often each player without a machine met each outcome in each situation."""
    met: dict[str, Indices] = {}
    for meeting in meetings:
        for seat in meeting.guessed:
            none = np.zeros((baseline.SITUATION.max() + 1, 4), np.intp)
            mine = met.setdefault(meeting.seats[seat].name, none)
            np.add.at(mine, (meeting.situations(seat), AS_SEEN[seat][meeting.outcomes]), 1)
    return met


def _untried(meeting: Meeting, chances: Floats, met: dict[str, Indices]) -> Floats:
    """By move and outcome, its chance if the games give no idea of what would follow it.

    That is an outcome that a player never met, or a move that it never made in that situation
    and that is rare or opens the game. Other branches are spread too thin to be wrong together.
    """
    untried = np.zeros(chances.shape, bool)
    for seat in meeting.guessed:
        mine, situations = met[meeting.seats[seat].name], meeting.situations(seat)
        made = mine.reshape(-1, 2, 2).sum(-1)[situations][:, AS_SEEN[seat] // 2]
        untried |= (made == 0) & ((chances < RARE) | (situations == 0)[:, None])
        untried |= mine.sum(0)[AS_SEEN[seat]] == 0
    return chances * untried


def _greed(meetings: Sequence[Meeting]) -> dict[str, float]:
    """For each player without a machine: 1 if its moves are certain, and less if it draws."""
    variances: dict[str, list[Floats]] = {}
    for seat in (meeting.seats[index] for meeting in meetings for index in meeting.guessed):
        variances.setdefault(seat.name, []).append(seat.p_cooperate * (1 - seat.p_cooperate))
    return {
        name: 1 / (1 + np.concatenate(its).mean() / _WAVERING) for name, its in variances.items()
    }


def _straying(meeting: Meeting, chances: Floats) -> float:
    """The share of the moves before which a second game would have parted from the first."""
    if meeting.deterministic:
        return 0
    agree = np.log((chances**2).sum(1))
    before = np.cumsum(agree) - agree
    return float(1 - np.exp(before - np.repeat(before[meeting.starts], meeting.lengths)).mean())


def _correct(
    meeting: Meeting, policies: list[Floats], chance: Chance, met: dict[str, Indices], greed: float
) -> Corrected:
    after, moves = meeting.machine[1], np.arange(len(meeting.outcomes))
    values = _values(_chances(*policies), after, chance)
    round = moves - np.repeat(meeting.starts, meeting.lengths)
    left = np.minimum(chance.rounds - 1 - round, HORIZON)
    # By move, the outcome that it might have had, and the outcome counted.
    later = values[left[:, None], meeting.batch[:, None], after[meeting.places]]
    worth = np.eye(4) + (1 - chance.end) * later
    chances, shift = _known(meeting, policies, chance.noise)

    # What is left of a round without its luck and that of the ending: its mean worth, less the
    # value of the place that the game did go on from.
    went_on = round + 1 < np.repeat(meeting.lengths, meeting.lengths)
    kept = np.einsum("mo,moc->mc", chances + shift, worth)
    kept -= went_on[:, None] * later[moves, meeting.outcomes]
    spread = (worth - np.einsum("mo,moc->mc", chances, worth)[:, None]).reshape(-1, 4)
    return Corrected(
        meeting,
        np.add.reduceat(kept, meeting.starts),
        (chances.reshape(-1, 1) * spread).T @ spread,
        (1 - chance.end) * np.einsum("mo,moc->c", _untried(meeting, chances, met), later),
        greed * max(0, _straying(meeting, chances)),
    )


def corrected(meetings: Sequence[Meeting], chance: Chance) -> list[Corrected]:
    """Takes all the meetings of one condition, and no others.

    Conditions share their draws, so another's games would show a baseline the luck of its own.
    """
    guesses, met, greed = _baselines(meetings), _met(meetings), _greed(meetings)

    def one(meeting: Meeting) -> Corrected:
        first, second = (seat.strategy for seat in meeting.seats)
        if first and second:
            counts = outcome_counts(first, second, chance.rounds, chance.noise, chance.end)
            return Corrected(meeting, np.tile(counts, (len(meeting.lengths), 1)))
        policies = [after_noise(_policy(meeting, i, guesses), chance.noise) for i in (0, 1)]
        most = max(greed[meeting.seats[seat].name] for seat in meeting.guessed)
        return _correct(meeting, policies, chance, met, most)

    return list(map(one, meetings))
