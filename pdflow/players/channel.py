"""Messages and moves between the seats of one round."""

import asyncio
from collections.abc import Collection, Mapping

import attrs

from pdflow.games.game import Action


@attrs.frozen
class Heard:
    """All that had been said and played when the seats last stopped together."""

    said: Mapping[tuple[int, str], tuple[str, ...]]
    """The messages so far, by seat and name."""
    moves: Mapping[int, Action]
    is_stuck: bool = False
    """Whether nothing happened since the stop before, so that waiting longer is of no use."""


class Channel:
    """The carrier of one round's messages, and of the moves of its current stage.

    The seats of a stage advance in lockstep. No seat hears anything until every seat has either
    stopped to listen or moved, and they then go on in seat order. So what a seat hears never
    depends on whose model answered first.
    """

    def __init__(self, standing: Mapping[int, str]) -> None:
        self._fixed_messages = standing
        self.standing = dict.fromkeys(standing, "")
        """For each seat, what is heard in place of a message that it does not write.

        That is nothing before its first stage, since no other kind of player could speak by then.
        """
        self.seats: Collection[int] = ()
        """The seats that move in the current stage."""
        self._said: dict[tuple[int, str], tuple[str, ...]] = {}
        self._moves: dict[int, Action] = {}
        self._listening: dict[int, asyncio.Future[Heard]] = {}
        self._has_news = False

    def begin_stage(self, seats: Collection[int]) -> None:
        self.seats, self._moves = seats, {}
        self.standing |= {seat: self._fixed_messages[seat] for seat in seats}

    def count(self, seat: int, name: str) -> int:
        """Return how many messages of a name a seat has sent in this round."""
        return len(self._said.get((seat, name), ()))

    def say(self, seat: int, name: str, text: str) -> None:
        self._said[seat, name] = (*self._said.get((seat, name), ()), text)
        self._has_news = True

    def moved(self, seat: int, action: Action) -> None:
        self._moves[seat], self._has_news = action, True
        self._release_if_all_stopped()

    async def listen(self, seat: int) -> Heard:
        """Wait until every other seat of the stage listens too, or has moved."""
        if len(self._moves) >= len(self.seats) - 1:
            return Heard(self._said, self._moves)
        heard: asyncio.Future[Heard] = asyncio.get_running_loop().create_future()
        self._listening[seat] = heard
        self._release_if_all_stopped()
        return await heard

    def _release_if_all_stopped(self) -> None:
        if self._listening and len(self._listening) + len(self._moves) == len(self.seats):
            # Later, or the seat that stopped last would go on first.
            asyncio.get_running_loop().call_soon(self._release)

    def _release(self) -> None:
        heard = Heard(dict(self._said), dict(self._moves), is_stuck=not self._has_news)
        listening, self._listening, self._has_news = self._listening, {}, False
        for _, waiting in sorted(listening.items()):
            if not waiting.done():  # or its game was cancelled
                waiting.set_result(heard)
