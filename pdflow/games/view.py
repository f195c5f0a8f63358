"""A game so far, and what one seat sees of it."""

from typing import Any

from pdflow.games.matrix import MIRRORED, OUTCOMES, Matrix

_INDEX = {outcome: index for index, outcome in enumerate(OUTCOMES)}
_INDEXES = bytes(range(4))
_DEFECTS = bytes.maketrans(b"CD", b"\0\1")
_AS_SEEN = None, bytes.maketrans(_INDEXES, bytes(MIRRORED))
_OWN, _OPPONENT = (bytes.maketrans(_INDEXES, letters) for letters in (b"CCDD", b"CDCD"))


class State:
    """Immutable. A line of play shares one growing log, so a step costs the same in any round."""

    __slots__ = ("_log", "_notes", "rounds")

    def __init__(self, log: bytearray | None = None, rounds: int = 0, notes: Any = None) -> None:
        self._log = bytearray() if log is None else log
        self._notes: dict[int, tuple[Any, Any]] = {} if notes is None else notes
        self.rounds = rounds
        """How many have been played."""

    @classmethod
    def after(cls, first: str, second: str) -> "State":
        """From each seat's actions: a C or a D for each round."""
        # As numbers with a byte for each round, all rounds are added at once.
        one, other = (int.from_bytes(each.encode().translate(_DEFECTS)) for each in (first, second))
        return cls(bytearray((2 * one + other).to_bytes(len(first))), len(first))

    def child(self, first: str, second: str, notes: tuple[Any, Any] | None = None) -> "State":
        """`notes` is what each seat keeps of the round beside its moves."""
        log, noted, rounds, outcome = self._log, self._notes, self.rounds, _INDEX[first + second]
        if len(log) > rounds:
            if (log[rounds], noted.get(rounds + 1)) == (outcome, notes):
                return State(log, rounds + 1, noted)
            log, noted = log[:rounds], _up_to(rounds, noted)
        log.append(outcome)
        if notes:
            noted[rounds + 1] = notes
        return State(log, rounds + 1, noted)

    def points(self, payoffs: Matrix) -> tuple[float, float]:
        """Each seat's total."""
        cc, cd, dc, dd = map(self._log[: self.rounds].count, range(4))
        return payoffs.total(1, (cc, cd, dc, dd)), payoffs.total(2, (cc, dc, cd, dd))


def _up_to(round: int, notes: dict[int, tuple[Any, Any]]) -> dict[int, tuple[Any, Any]]:
    return {number: both for number, both in notes.items() if number <= round}


class View:
    """A state from one seat."""

    __slots__ = ("_log", "_notes", "rounds", "seat")

    def __init__(self, state: State, seat: int) -> None:
        self._log, self._notes = state._log, state._notes
        self.rounds = state.rounds
        self.seat = seat

    def outcomes(self, start: int = 0) -> bytearray:
        """Indexes into `OUTCOMES`, one for each round after the first `start`."""
        return self._log[start : self.rounds].translate(_AS_SEEN[self.seat - 1])

    def notes(self, round: int) -> Any:
        """What this seat noted in a past round, counted from 1. The other's are out of reach."""
        both = self._notes.get(round)
        return both and both[self.seat - 1]

    def extends(self, earlier: "View") -> bool:
        """Whether it is known to go on from there, so that what was worked out there holds."""
        return self._log is earlier._log and self.rounds >= earlier.rounds

    def one_after(self, earlier: "View") -> int | None:
        """The last outcome, if that is known to be all that it adds to `earlier`."""
        if self._log is earlier._log and self.rounds == earlier.rounds + 1:
            outcome = self._log[earlier.rounds]
            return outcome if self.seat == 1 else MIRRORED[outcome]
        return None

    @property
    def own(self) -> str:
        return self.outcomes().translate(_OWN).decode()

    @property
    def opponent(self) -> str:
        return self.outcomes().translate(_OPPONENT).decode()

    @property
    def counts(self) -> tuple[int, ...]:
        """Of each outcome."""
        return tuple(map(self.outcomes().count, range(4)))


START = View(State(), 1)
"""No view extends this one, so whoever follows a game can begin with it."""
