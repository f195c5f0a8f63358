"""A seat's whole policy as a tree, and the exact figures that follow from it.

`unfold` is a driver that takes every branch where a game would draw one, and so needs no
opponent. `Solver` lets such trees meet, and finds the best reply, with no game played.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, product
from typing import Any

import attrs

from pdflow.concurrency import together
from pdflow.errors import PdflowError
from pdflow.experiment.design import GameId
from pdflow.games.draws import Draws, mass
from pdflow.games.game import Action, Round
from pdflow.games.matrix import ACTIONS, OPPOSITE, OUTCOMES, Code
from pdflow.games.rules import Rules
from pdflow.games.view import View
from pdflow.players.agent import Choice
from pdflow.players.classics import Strategy
from pdflow.players.context import Call, Context, Model, at_decision
from pdflow.probe.plan import History, Seating
from pdflow.runner.driver import Lineup

_Notes = Mapping[int, object]


@attrs.frozen
class Exchange:
    """The words that passed between the seats at one pause."""

    name: str
    """The message's name. It is empty where the seat learned its opponent's move."""
    said: str
    heard: str | None
    """The opponent's words, or None if the seat does not read them."""


def messages_heard(exchanges: Sequence[Exchange]) -> dict[str, str]:
    """Return the opponent's messages by name, as far as the seat reads them."""
    return {each.name: each.heard for each in exchanges if each.name and each.heard is not None}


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


Belief = tuple[tuple[Node, float], ...]
"""The chance of each node, given what the opponent has seen. A seat's own notes are private."""


@attrs.frozen
class Policy:
    """The whole policy of one seating."""

    seating: Seating
    nodes: Sequence[Node] = ()
    """The decisions, from the first round on. An outside strategy that draws has none."""

    @cached_property
    def beliefs(self) -> dict[History, Belief]:
        """The belief after each history, if the seat's moves were forced as in a what-if."""
        found: dict[History, Belief] = {}
        level: dict[History, dict[Node, float]] = {(): {self.nodes[0]: 1.0}}
        while level:
            now = {history: _normalised(level[history]) for history in sorted(level)}
            found, level = found | now, defaultdict(lambda: defaultdict(float))
            for node, weight in chain.from_iterable(now.values()):
                for child, chance in _forced_children(node):
                    level[child.history][child] += weight * chance
        return found

    def branches(self, history: History) -> list[tuple[float, Branch]]:
        """List a history's branches, each with its weight in the history's P(C)."""
        belief = self.beliefs[history]
        return [(weight * each.weight, each) for node, weight in belief for each in node.branches]

    @cached_property
    def p_cooperate(self) -> dict[History, float]:
        """The probability that the seat means to play C, after each history."""
        return {
            history: min(1.0, math.fsum(w * each.p_cooperate for w, each in self.branches(history)))
            for history in self.beliefs
        }

    def valid_mass(self, history: History) -> float:
        """Return the model's probability of the move's valid answers, over all branches."""
        return math.fsum(w * mass(each.calls[-1].scores) for w, each in self.branches(history))


def _forced_children(node: Node) -> Iterator[tuple[Node, float]]:
    for branch in node.branches:
        answers = branch.answers
        for (answer, taken, outcome), child in branch.after.items():
            if taken == outcome[0]:
                yield child, branch.weight * answers[answer][1]


async def unfold(
    lineup: Lineup, seating: Seating, at_once: int = 1, tick: Callable[[], None] = lambda: None
) -> Policy:
    """Unfold round by round the policy of a model, or of a strategy with no draw of its own.

    The model gets a request once for each branch through it. With `at_once` = 1, the nodes are
    asked in their order. `tick` is called after each.
    """
    step = 1 if seating.seat == 1 else -1
    names = (seating.player, seating.opponents[0])[::step]
    seat = lineup.match(GameId(seating.condition.name, names, 1)).seats[seating.seat - 1]
    hears = dict(seating.impression.hears)

    async def fill(waiting: Iterator[tuple[Node, _Notes]]) -> None:
        """Find each node's branches. An agent cannot be copied at a fork, so each starts afresh."""
        for node, notes in waiting:
            history: list[Round] = [tuple(outcome[::step]) for outcome in node.history]
            view, memory = View.after(history, seat.setting, notes), dict[str, Any]()
            paths: list[tuple[int, ...]] = [()]
            while paths:
                context = _Forking(view, seat.model, memory, hears, paths.pop())
                try:
                    node.branches.append(context.branch(await seat.agent(view, context)))
                except PdflowError as error:
                    raise at_decision(error, seating.decision_id(node.history)) from error.__cause__
                paths += context.other_paths
            tick()

    level: list[tuple[Node, _Notes]] = [(Node(()), {})]
    nodes: list[Node] = []
    for played in range(seat.setting.rules.rounds):
        if played:
            level = [child for place in level for child in _children(seating, *place)]
        waiting = iter(level)
        await together(*(fill(waiting) for _ in range(min(at_once, len(level)))))
        nodes += [node for node, _ in level]
    return Policy(seating, nodes)


def _children(seating: Seating, node: Node, earlier: _Notes) -> list[tuple[Node, _Notes]]:
    """Make the nodes that follow one, and link its branches to them."""
    noise, round = seating.condition.rules.noise, len(node.history) + 1
    children: dict[tuple[str, Hashable], tuple[Node, _Notes]] = {}
    for branch in node.branches:
        for answer, taken in product(range(len(branch.choice.actions)), ACTIONS):
            notes: Any = branch.choice.notes and branch.choice.notes(answer, taken)
            memory = notes and seating.memory(notes)
            for own, other in product(ACTIONS if noise else [taken], branch.opponent_moves):
                outcome = own + other
                if (outcome, memory) not in children:
                    child = Node((*node.history, outcome))
                    children[outcome, memory] = child, {**earlier, round: notes}
                branch.after[answer, taken, outcome] = children[outcome, memory][0]
    return sorted(children.values(), key=lambda child: child[0].history[-1])


class _Forking(Context):
    """A context that forks wherever a game would draw, or would hear from an opponent.

    At the first forks it follows `path`, and at any later one it takes the first way.
    """

    def __init__(
        self,
        view: View,
        model: Model | None,
        memory: dict[str, Any],
        hears: Mapping[str, Sequence[str]],
        path: tuple[int, ...],
    ) -> None:
        super().__init__(Draws(0, (), 1), view, model, memory)
        self._hears, self._path, self._forks = hears, path, 0
        self._chance, self._hearings = 1.0, 1
        self._exchanges: list[Exchange] = []
        self.other_paths: list[tuple[int, ...]] = []
        """The paths that leave this one beyond what was given, with the nearest last."""

    def branch(self, choice: Choice) -> Branch:
        weight = self._chance / self._hearings
        return Branch(self._chance, weight, tuple(self._exchanges), choice, self.calls)

    def _fork(self, ways: int) -> int:
        if self._forks == len(self._path):
            self.other_paths += [(*self._path, other) for other in range(ways - 1, 0, -1)]
            self._path += (0,)
        self._forks += 1
        return self._path[self._forks - 1]

    def _one_of(self, options: Sequence[str]) -> str:
        self._hearings *= len(options)
        return options[self._fork(len(options))]

    def pick(self, chances: tuple[float, ...], step: str) -> tuple[int, float]:
        index = self._fork(len(chances))
        self._chance *= chances[index]
        return index, 0.0

    def happens(self, probability: float, use: str) -> bool:
        return self.pick((1 - probability, probability), use)[0] == 1

    async def exchange(self, name: str, text: str) -> list[str]:
        heard = self._one_of(self._hears[name]) if name in self._hears else None
        self._exchanges.append(Exchange(name, text, heard))
        return [heard or ""]

    async def moves_of_others(self) -> list[Action]:
        move = self._one_of(ACTIONS)
        self._exchanges.append(Exchange("", "", move))
        return [move]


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
class Line:
    """The likeliest game of all rounds between a policy and its best possible opponent."""

    own: str
    opponent: str
    says: list[dict[str, str]]
    """The opponent's messages in each round."""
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

    def best_reply(self, policy: Node, seat: int) -> tuple[float, Line]:
        """Return the points per round of the best opponent of a policy in `seat`, and their game.

        That opponent knows the policy, but sees no draw.
        """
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
        return sign * best.utility / rules.expected_rounds + 0.0, Line(
            "".join(course.played for course, _ in best.line),
            "".join(move for _, move in best.line),
            [messages_heard(course.exchanges) for course, _ in best.line],
            best.chance,
        )
