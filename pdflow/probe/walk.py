"""The exact walk: a driver that takes every branch where a game would draw one.

It unfolds one seat's policy into a tree, with no opponent. `exact.py` then lets trees meet.
"""

import math
from collections.abc import Callable, Coroutine, Hashable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import attrs

from pdflow.games.matrix import ACTIONS, OUTCOMES, Code
from pdflow.games.view import State, View
from pdflow.players.agent import Choice, Pause
from pdflow.players.classics import Strategy
from pdflow.runner.driver import together

Fork = Callable[[Sequence[float]], int]
"""Stands in for a draw: from the chances of some branches to the one that is taken."""
Unfold = Callable[[View, Fork], Coroutine[Any, Any, Choice | Pause]]
"""A policy's `decide`, with every draw before the move's left to the fork."""
History = tuple[str, ...]
"""A seat's outcomes so far, as in `OUTCOMES`."""


@attrs.frozen
class Exchange:
    """What passed between the seats at one pause."""

    name: str
    """Of the message. Empty where the seat learned its opponent's move."""
    said: str
    heard: str | None
    """None if the seat does not read it."""


@attrs.frozen(eq=False)
class Branch:
    """One way in which a decision can go, up to the draw of its move."""

    chance: float
    """Of the seat's own draws, given what it heard."""
    weight: float
    """The same, where all that it can hear is equally likely."""
    exchanges: tuple[Exchange, ...]
    choice: Choice
    after: dict[tuple[int, Code, str], "Node"] = attrs.Factory(dict)
    """By the answer drawn, the move that the seat takes as its own, and the outcome."""

    @property
    def answers(self) -> list[tuple[Code, float]]:
        return list(zip(self.choice.actions, self.choice.chances or (1.0,), strict=True))

    @property
    def p_cooperate(self) -> float:
        return min(1.0, math.fsum(chance for action, chance in self.answers if action == "C"))

    @property
    def opponent_moves(self) -> list[Code]:
        """Both, unless the seat has learned which it is."""
        told = [exchange.heard for exchange in self.exchanges if not exchange.name]
        return [action for action in ACTIONS if action in told or not told]


@attrs.frozen(eq=False)
class Node:
    """A decision. A history has several where the seat keeps more of a round than its moves."""

    history: History
    branches: list[Branch] = attrs.Factory(list)


@attrs.frozen
class Walk:
    """How one seat is unfolded."""

    unfold: Unfold
    seat: int
    rounds: int
    noisy: bool = False
    """Whether a move may be played otherwise than it was meant."""
    hears: Mapping[str, Sequence[str]] = attrs.Factory(dict)
    """For each message that it reads, all that its opponent may say."""
    memory: Callable[[Any], Hashable] = lambda notes: None
    """What later rounds can show of a round's notes. Branches that agree in it join again."""

    async def nodes(self, at_once: int = 1, tick: Callable[[], None] = lambda: None) -> list[Node]:
        """Round by round, from the first. With `at_once` = 1, they are asked in this very order."""
        level: list[tuple[Node, State]] = [(Node(()), State())]
        nodes: list[Node] = []
        for played in range(self.rounds):
            if played:
                level = [child for place in level for child in self._children(*place)]
            waiting = iter(level)
            await together(*(self._fill(waiting, tick) for _ in range(min(at_once, len(level)))))
            nodes += [node for node, _ in level]
        return nodes

    async def _fill(self, waiting: Iterator[tuple[Node, State]], tick: Callable[[], None]) -> None:
        """A policy cannot be copied at a fork, so each branch is followed from the start."""
        for node, state in waiting:
            paths: list[tuple[int, ...]] = [()]
            while paths:
                path = _Path(paths.pop())
                node.branches.append(await self._follow(View(state, self.seat), path))
                paths += path.turnings
            tick()

    async def _follow(self, view: View, path: "_Path") -> Branch:
        exchanges: list[Exchange] = []
        heard: dict[str, str] = {}
        move: Code | None = None
        step = await self.unfold(view, path.draw)
        while isinstance(step, Pause):
            for name, said in step.said.items():
                if options := self.hears.get(name):
                    heard[name] = options[path.hear(len(options))]
                exchanges.append(Exchange(name, said, heard.get(name)))
            if not step.said:
                move = ACTIONS[path.hear(2)]
                exchanges.append(Exchange("", "", move))
            step = await step.resume(heard, move)
        return Branch(path.chance, path.chance / path.hearings, tuple(exchanges), step)

    def _children(self, node: Node, state: State) -> list[tuple[Node, State]]:
        children: dict[tuple[str, Hashable], tuple[Node, State]] = {}
        for branch in node.branches:
            for answer, taken in product(range(len(branch.choice.actions)), ACTIONS):
                notes = branch.choice.notes and branch.choice.notes(answer, taken)
                memory = notes and self.memory(notes)
                for own, other in product(
                    ACTIONS if self.noisy else [taken], branch.opponent_moves
                ):
                    outcome = own + other
                    if (outcome, memory) not in children:
                        moves = (own, other) if self.seat == 1 else (other, own)
                        child = state.child(*moves, (notes, notes) if notes else None)
                        children[outcome, memory] = Node((*node.history, outcome)), child
                    branch.after[answer, taken, outcome] = children[outcome, memory][0]
        return sorted(children.values(), key=lambda child: child[0].history[-1])


class _Path:
    """Takes the given branches, and then always the first."""

    def __init__(self, given: tuple[int, ...]) -> None:
        self._given = given
        self._taken: tuple[int, ...] = ()
        self.turnings: list[tuple[int, ...]] = []
        """The paths that leave it beyond what was given, with the nearest last."""
        self.chance, self.hearings = 1.0, 1

    def _take(self, count: int) -> int:
        place = len(self._taken)
        if place >= len(self._given):
            self.turnings += [(*self._taken, other) for other in range(count - 1, 0, -1)]
        self._taken += self._given[place : place + 1] or (0,)
        return self._taken[-1]

    def draw(self, chances: Sequence[float]) -> int:
        self.chance *= chances[index := self._take(len(chances))]
        return index

    def hear(self, count: int) -> int:
        self.hearings *= count
        return self._take(count)


def of_strategy(strategy: Strategy) -> Node:
    """Its first decision. It needs no walk: each memory is a node, in whatever round."""
    nodes = [Node(()) for _ in strategy.p_cooperate]
    for node, p, memories in zip(nodes, strategy.p_cooperate, strategy.after, strict=True):
        after = {
            (answer, action, outcome): nodes[memory]
            for answer, action in enumerate(ACTIONS)
            for outcome, memory in zip(OUTCOMES, memories, strict=True)
        }
        node.branches.append(Branch(1.0, 1.0, (), Choice(ACTIONS, (p, 1 - p)), after))
    return nodes[0]
