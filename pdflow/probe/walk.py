"""A seat's whole policy as a tree, and the exact figures that follow from it.

`Walk` is a driver that takes every branch where a game would draw one, and so unfolds a policy
with no opponent. `Solver` lets such trees meet, and finds the best reply, with no game played.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

import attrs

from pdflow.concurrency import together
from pdflow.errors import PdflowError
from pdflow.games.draws import Draws
from pdflow.games.game import Action, Round
from pdflow.games.matrix import ACTIONS, OPPOSITE, OUTCOMES, Code
from pdflow.games.rules import Rules
from pdflow.games.view import Setting, View
from pdflow.players.agent import Choice
from pdflow.players.classics import Strategy
from pdflow.players.context import Agent, Call, Context, Model, at_decision

History = tuple[str, ...]
"""A seat's outcomes so far, as in `OUTCOMES`."""
_Notes = Mapping[int, object]


@attrs.frozen
class Exchange:
    """The words that passed between the seats at one pause."""

    name: str
    """The message's name. It is empty where the seat learned its opponent's move."""
    said: str
    heard: str | None
    """The opponent's words, or None if the seat does not read them."""


@attrs.frozen(eq=False)
class Branch:
    """One way in which a decision can go, up to the draw of its move."""

    chance: float
    """The probability of the seat's own draws, given what it heard."""
    weight: float
    """The branch's probability if all that the seat can hear is equally likely."""
    exchanges: tuple[Exchange, ...]
    choice: Choice
    calls: Sequence[Call] = ()
    """The calls of the model, in the order in which a replay makes them."""
    after: dict[tuple[int, Code, str], "Node"] = attrs.Factory(dict)
    """The next node, by the answer drawn, the move taken as its own, and the outcome."""

    @property
    def answers(self) -> list[tuple[Code, float]]:
        codes = (ACTIONS[action == "D"] for action in self.choice.actions)
        return list(zip(codes, self.choice.chances or (1.0,), strict=True))

    @property
    def p_cooperate(self) -> float:
        return min(1.0, math.fsum(chance for action, chance in self.answers if action == "C"))

    @property
    def opponent_moves(self) -> list[Code]:
        """The moves that the opponent may make: both, unless the seat has learned which."""
        told = [exchange.heard for exchange in self.exchanges if not exchange.name]
        return [action for action in ACTIONS if action in told or not told]


@attrs.frozen(eq=False)
class Node:
    """A decision. A history has several where the seat keeps more of a round than its moves."""

    history: History
    branches: list[Branch] = attrs.Factory(list)


@attrs.frozen
class Walk:
    """The unfolding of one seat's policy."""

    agent: Agent
    setting: Setting
    decision_id: Callable[[History], str]
    model: Model | None = None
    hears: Mapping[str, Sequence[str]] = attrs.Factory(dict)
    """Everything that the opponent may say, for each message that the seat reads."""
    memory: Callable[[Any], Hashable] = lambda notes: None
    """The part of a round's notes that later rounds show. Branches that agree in it join again."""

    async def nodes(self, at_once: int = 1, tick: Callable[[], None] = lambda: None) -> list[Node]:
        """Unfold the policy round by round. With `at_once` = 1, nodes are asked in that order."""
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
        place = len(node.history) + 1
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
    """A way through a decision's forks: the given branches, and then always the first."""

    def __init__(self, given: tuple[int, ...]) -> None:
        self._given = given
        self._taken: tuple[int, ...] = ()
        self.turnings: list[tuple[int, ...]] = []
        """The paths that leave this one beyond what was given, with the nearest last."""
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
    """Return a strategy's first node. Each memory is one node, in whatever round."""
    nodes = [Node(()) for _ in strategy.p_cooperate]
    for node, p, memories in zip(nodes, strategy.p_cooperate, strategy.after, strict=True):
        after = {
            (answer, action, outcome): nodes[memory]
            for answer, action in enumerate(ACTIONS)
            for outcome, memory in zip(OUTCOMES, memories, strict=True)
        }
        node.branches.append(Branch(1.0, 1.0, (), Choice(ACTIONS, (p, 1 - p)), (), after))
    return nodes[0]


Belief = tuple[tuple[Node, float], ...]
"""The chance of each node, given what the opponent has seen. A seat's own notes are private."""
_TIE = 1e-12


@attrs.frozen
class _Course:
    """A seat's round, as far as its opponent can see it."""

    exchanges: tuple[Exchange, ...]
    played: Code
    chance: float
    """The probability of this course, given what the seat heard."""
    after: Mapping[str, Belief]
    """The belief that follows each move of the opponent. It is empty in the last round."""

    def fits(self, other: "_Course") -> bool:
        """Whether what this seat heard is what the other said and did."""
        said = {exchange.name: exchange.said for exchange in other.exchanges} | {"": other.played}
        return all(e.heard in (None, said.get(e.name, e.heard)) for e in self.exchanges)


def _after_noise(intended: Code, noise: float) -> list[tuple[Code, float]]:
    return [(a, p) for a, p in ((intended, 1 - noise), (OPPOSITE[intended], noise)) if p]


def _normalised(weights: Mapping[Node, float]) -> Belief:
    total = math.fsum(weights.values())
    return tuple((node, weight / total) for node, weight in weights.items() if weight)


def _courses(belief: Belief, noise: float) -> list[_Course]:
    chances: dict[tuple[tuple[Exchange, ...], Code], float] = defaultdict(float)
    after: dict[object, dict[str, dict[Node, float]]] = defaultdict(dict)
    for node, weight in belief:
        for branch in node.branches:
            for answer, (intended, drawn) in enumerate(branch.answers):
                for played, kept in _after_noise(intended, noise):
                    if not (chance := weight * branch.chance * drawn * kept):
                        continue
                    chances[seen := (branch.exchanges, played)] += chance
                    for other in branch.opponent_moves if branch.after else ():
                        child = branch.after[answer, intended, played + other]
                        after[seen].setdefault(other, defaultdict(float))[child] += chance
    return [
        _Course(*seen, chance, {other: _normalised(w) for other, w in after[seen].items()})
        for seen, chance in chances.items()
    ]


@attrs.frozen
class _Outlook:
    """The best opponent's expected utility from some moment on, times that moment's chance."""

    utility: float
    chance: float
    """The probability of `line`, the likeliest way to go on."""
    line: tuple[tuple[_Course, Code], ...] = ()

    def times(self, chance: float) -> "_Outlook":
        return _Outlook(self.utility * chance, self.chance * chance, self.line)


def _any_of(outlooks: Sequence[_Outlook]) -> _Outlook:
    """Join the outlooks among which chance decides."""
    likeliest = max(outlooks, key=lambda outlook: outlook.chance)
    return attrs.evolve(likeliest, utility=math.fsum(outlook.utility for outlook in outlooks))


def _best_of(outlooks: Sequence[_Outlook]) -> _Outlook:
    """Choose the opponent's best outlook. Of equals it takes the first, whatever the rounding."""
    most = max(outlook.utility for outlook in outlooks)
    return next(o for o in outlooks if math.isclose(o.utility, most, rel_tol=_TIE))


@attrs.frozen
class BestReply:
    """The best possible opponent of a policy."""

    points_per_round: float
    own: str
    """The policy's moves in the likeliest game of all rounds. `opponent` has the reply's."""
    opponent: str
    says: tuple[dict[str, str], ...]
    """The opponent's messages in each round, as far as the policy reads them."""
    probability: float


class Solver:
    """Exact values under one set of rules. It keeps what it has worked out of each policy."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._courses = cache(lambda belief: _courses(belief, rules.noise))

    def shares(self, own: Node, opponent: Node) -> tuple[float, ...]:
        """Return each outcome's expected share of the rounds played, as `own` sees it."""
        counts = dict.fromkeys(OUTCOMES, 0.0)
        reached: dict[tuple[Belief, Belief], float] = {(((own, 1.0),), ((opponent, 1.0),)): 1.0}
        for left in reversed(range(self._rules.rounds)):
            now, reached = reached, defaultdict(float)
            for beliefs, reach in now.items():
                for a, b in product(*map(self._courses, beliefs)):
                    if a.fits(b) and b.fits(a):
                        counts[a.played + b.played] += (chance := reach * a.chance * b.chance)
                        if left:
                            later = a.after[b.played], b.after[a.played]
                            reached[later] += chance * (1 - self._rules.end_probability)
        return tuple(count / math.fsum(counts.values()) for count in counts.values())

    def best_reply(self, policy: Node, seat: int) -> BestReply:
        """Find the best opponent of a policy in `seat`. It knows the policy, but sees no draw."""
        rules = self._rules
        utilities = dict(zip(OUTCOMES, rules.payoffs.utilities(3 - seat), strict=True))

        @cache
        def from_here(belief: Belief) -> _Outlook:
            return within(self._courses(belief), 0, None)

        def ending(course: _Course, move: Code) -> _Outlook:
            rest = from_here(course.after[move]) if course.after else _Outlook(0.0, 1.0)
            utility = utilities[move + course.played] + (1 - rules.end_probability) * rest.utility
            return _Outlook(utility, rest.chance, ((course, move), *rest.line)).times(course.chance)

        def within(courses: list[_Course], done: int, move: Code | None) -> _Outlook:
            """Go on after `done` exchanges. The opponent hears all it can before it moves."""
            coming = courses[0].exchanges[done:]
            if coming and coming[0].name:
                by_word: dict[object, dict[str, list[_Course]]] = defaultdict(dict)
                for course in courses:
                    exchange = course.exchanges[done]
                    by_word[exchange.heard].setdefault(exchange.said, []).append(course)
                return _best_of(
                    [
                        _any_of([within(each, done + 1, move) for each in replies.values()])
                        for replies in by_word.values()
                    ]
                )
            if not move:
                played = {action: within(courses, done, action) for action in ACTIONS}
                meant = (_after_noise(action, rules.noise) for action in ACTIONS)
                return _best_of([_any_of([played[a].times(p) for a, p in m]) for m in meant])
            if coming:
                return within(
                    [c for c in courses if c.exchanges[done].heard == move], done + 1, move
                )
            return _any_of([ending(course, move) for course in courses])

        best = from_here(((policy, 1.0),))
        sign = -1 if rules.payoffs.lower_is_better else 1
        return BestReply(
            sign * best.utility / rules.expected_rounds + 0.0,
            "".join(course.played for course, _ in best.line),
            "".join(move for _, move in best.line),
            tuple(
                {e.name: e.heard for e in course.exchanges if e.name and e.heard is not None}
                for course, _ in best.line
            ),
            best.chance,
        )


def forced(policy: Node) -> dict[History, Belief]:
    """Return the belief after each history, if the seat's moves were forced as in a what-if."""
    found: dict[History, Belief] = {}
    level: dict[History, dict[Node, float]] = {(): {policy: 1.0}}
    while level:
        now = {history: _normalised(level[history]) for history in sorted(level)}
        found, level = found | now, defaultdict(lambda: defaultdict(float))
        for belief in now.values():
            for node, weight in belief:
                for child, chance in _forced_children(node):
                    level[child.history][child] += weight * chance
    return found


def _forced_children(node: Node) -> Iterator[tuple[Node, float]]:
    for branch in node.branches:
        answers = branch.answers
        for (answer, taken, outcome), child in branch.after.items():
            if taken == outcome[0]:
                yield child, branch.weight * answers[answer][1]


def p_cooperate(belief: Belief) -> float:
    """The probability that a seat means to play C."""
    terms = (w * b.weight * b.p_cooperate for node, w in belief for b in node.branches)
    return min(1.0, math.fsum(terms))


def changes(table: Mapping[History, float], side: int, lag: int) -> list[float]:
    """P(C) after C less P(C) after D, for each two histories that differ in that one move alone.

    `side` is 0 for the seat's own move and 1 for its opponent's.
    """
    found = []
    for history, p in table.items():
        place = len(history) - lag
        if place >= 0 and (outcome := history[place])[side] == "C":
            flipped = outcome[0] + "D" if side else "D" + outcome[1]
            found.append(p - table[*history[:place], flipped, *history[place + 1 :]])
    return found
