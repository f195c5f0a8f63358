"""The exact walk: a driver that takes every branch where a game would draw one.

It unfolds one seat's policy into a tree, with no opponent. `exact.py` then lets trees meet.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import attrs

from pdflow.concurrency import together
from pdflow.errors import PdflowError
from pdflow.games.draws import Draws
from pdflow.games.game import Action, Round
from pdflow.games.matrix import ACTIONS, OUTCOMES, Code
from pdflow.games.view import Setting, View
from pdflow.players.agent import Choice
from pdflow.players.classics import Strategy
from pdflow.players.context import Agent, Call, Context, Model, at_decision

History = tuple[str, ...]
"""A seat's outcomes so far, as in `OUTCOMES`."""
_Notes = Mapping[tuple[int, str], object]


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
    calls: Sequence[Call] = ()
    """The calls of the model, in the order in which a replay makes them."""
    after: dict[tuple[int, Code, str], "Node"] = attrs.Factory(dict)
    """By the answer drawn, the move that the seat takes as its own, and the outcome."""

    @property
    def answers(self) -> list[tuple[Code, float]]:
        codes = (ACTIONS[action == "D"] for action in self.choice.actions)
        return list(zip(codes, self.choice.chances or (1.0,), strict=True))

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

    agent: Agent
    setting: Setting
    decision_id: Callable[[History], str]
    model: Model | None = None
    hears: Mapping[str, Sequence[str]] = attrs.Factory(dict)
    """For each message that it reads, all that its opponent may say."""
    memory: Callable[[Any], Hashable] = lambda notes: None
    """What later rounds can show of a round's notes. Branches that agree in it join again."""

    async def nodes(self, at_once: int = 1, tick: Callable[[], None] = lambda: None) -> list[Node]:
        """Round by round, from the first. With `at_once` = 1, they are asked in this very order."""
        level: list[tuple[Node, _Notes]] = [(Node(()), {})]
        nodes: list[Node] = []
        for played in range(self.setting.rules.rounds):
            if played:
                level = [child for place in level for child in self._children(*place)]
            waiting = iter(level)
            await together(*(self._fill(waiting, tick) for _ in range(min(at_once, len(level)))))
            nodes += [node for node, _ in level]
        return nodes

    async def _fill(self, waiting: Iterator[tuple[Node, _Notes]], tick: Callable[[], None]) -> None:
        """Find each node's branches. An agent cannot be copied at a fork, so each starts afresh."""
        step = 1 if self.setting.seat == 1 else -1
        for node, notes in waiting:
            history: list[Round] = [tuple(outcome[::step]) for outcome in node.history]
            view, memory = View.after(history, self.setting, notes), dict[str, Any]()
            paths: list[tuple[int, ...]] = [()]
            while paths:
                context = _Forking(view, self, memory, path := _Path(paths.pop()))
                try:
                    choice = await self.agent(view, context)
                except PdflowError as error:
                    raise at_decision(error, self.decision_id(node.history)) from error.__cause__
                weight, exchanges = path.chance / path.hearings, tuple(context.exchanges)
                node.branches.append(Branch(path.chance, weight, exchanges, choice, context.calls))
                paths += path.turnings
            tick()

    def _children(self, node: Node, earlier: _Notes) -> list[tuple[Node, _Notes]]:
        rules = self.setting.rules
        place = len(node.history) + 1, rules.game.stages[0].name
        children: dict[tuple[str, Hashable], tuple[Node, _Notes]] = {}
        for branch in node.branches:
            for answer, taken in product(range(len(branch.choice.actions)), ACTIONS):
                notes = branch.choice.notes and branch.choice.notes(answer, taken)
                memory = notes and self.memory(notes)
                for own, other in product(
                    ACTIONS if rules.noise else [taken], branch.opponent_moves
                ):
                    outcome = own + other
                    if (outcome, memory) not in children:
                        child = Node((*node.history, outcome))
                        children[outcome, memory] = child, {**earlier, place: notes}
                    branch.after[answer, taken, outcome] = children[outcome, memory][0]
        return sorted(children.values(), key=lambda child: child[0].history[-1])


class _Forking(Context):
    """A context that follows a path wherever a game would draw, or would hear from an opponent."""

    def __init__(self, view: View, walk: Walk, memory: dict[str, Any], path: "_Path") -> None:
        super().__init__(Draws(0, (), 1), view, walk.model, memory)
        self._hears, self._path = walk.hears, path
        self.exchanges: list[Exchange] = []

    def happens(self, probability: float, use: str) -> bool:
        return self._path.draw((1 - probability, probability)) == 1

    def pick(self, chances: tuple[float, ...], step: str) -> tuple[int, float]:
        return self._path.draw(chances), 0.0

    async def exchange(self, name: str, text: str) -> list[str]:
        options = self._hears.get(name)
        heard = options[self._path.hear(len(options))] if options else None
        self.exchanges.append(Exchange(name, text, heard))
        return [heard or ""]

    async def moves_of_others(self) -> list[Action]:
        move = ACTIONS[self._path.hear(2)]
        self.exchanges.append(Exchange("", "", move))
        return [move]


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
        node.branches.append(Branch(1.0, 1.0, (), Choice(ACTIONS, (p, 1 - p)), (), after))
    return nodes[0]
