"""What each classic strategy that draws nothing would have played after the same histories."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from pdflow.analyses.group import Group
from pdflow.analyses.moves import Letters
from pdflow.players.classics import CLASSICS

MACHINES = {name: strategy for name, strategy in CLASSICS.items() if not strategy.draws}
_NEW_GAME = 4
"""Stands beside the four outcomes."""


@cache
def _joined() -> tuple[list[list[int]], NDArray[np.uint8]]:
    """All as one machine, so that one pass serves them: its next memories, and each one's move."""
    machines = list(MACHINES.values())
    memories, after = [(0,) * len(machines)], []
    for memory in memories:  # it grows until no new one is reached
        steps = (machine.after[own] for machine, own in zip(machines, memory, strict=True))
        following = list(zip(*steps, strict=True))
        memories += [each for each in dict.fromkeys(following) if each not in memories]
        after.append([*map(memories.index, following), 0])
    moves = [
        [ord("C" if machine.p_cooperate[memory[index]] else "D") for memory in memories]
        for index, machine in enumerate(machines)
    ]
    return after, np.array(moves, np.uint8)


def would_play(name: str, group: Group) -> Letters:
    if name not in group.facts:
        after, moves = _joined()
        events = np.where(group.round > 0, np.roll(group.outcome, 1), np.uint8(_NEW_GAME))
        memory = 0
        memories = np.array([memory := after[memory][event] for event in events.tobytes()], np.intp)
        group.facts.update(zip(MACHINES, moves.take(memories, axis=1), strict=True))
    return group.facts[name]
