"""What follows from a whole policy, with no game played: values, influence and the best reply."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product

import attrs

from pdflow.games.matrix import ACTIONS, OPPOSITE, OUTCOMES, Code
from pdflow.games.rules import Rules
from pdflow.probe.walk import Exchange, History, Node

Belief = tuple[tuple[Node, float], ...]
"""Where a seat may be, for all that its opponent has seen: a seat's own notes are private."""
_TIE = 1e-12


@attrs.frozen
class _Course:
    """A seat's round, as far as its opponent can see it."""

    exchanges: tuple[Exchange, ...]
    played: Code
    chance: float
    """Given what the seat heard."""
    after: Mapping[str, Belief]
    """By the opponent's move. Empty in the last round."""

    def fits(self, other: "_Course") -> bool:
        """Whether what it heard is what the other said and did."""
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
    """What the best opponent can expect from some moment on, times the chance of that moment."""

    utility: float
    chance: float
    """Of `line`, the likeliest way to go on."""
    line: tuple[tuple[_Course, Code], ...] = ()

    def times(self, chance: float) -> "_Outlook":
        return _Outlook(self.utility * chance, self.chance * chance, self.line)


def _any_of(outlooks: Sequence[_Outlook]) -> _Outlook:
    """Where chance decides."""
    likeliest = max(outlooks, key=lambda outlook: outlook.chance)
    return attrs.evolve(likeliest, utility=math.fsum(outlook.utility for outlook in outlooks))


def _best_of(outlooks: Sequence[_Outlook]) -> _Outlook:
    """Where the opponent decides. Of equals it takes the first, whatever the rounding."""
    most = max(outlook.utility for outlook in outlooks)
    return next(o for o in outlooks if math.isclose(o.utility, most, rel_tol=_TIE))


@attrs.frozen
class Reply:
    """The best possible opponent."""

    points_per_round: float
    own: str
    """With `opponent`, the likeliest game that lasts all rounds. These are the policy's moves."""
    opponent: str
    says: tuple[dict[str, str], ...]
    """For each round, those of the opponent's messages that the policy reads."""
    probability: float


class Solver:
    """Works under one set of rules, and keeps what it has worked out of each policy."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._courses = cache(lambda belief: _courses(belief, rules.noise))

    def shares(self, own: Node, opponent: Node) -> tuple[float, ...]:
        """Of all rounds played, the share that has each outcome as `own` sees it."""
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

    def best_reply(self, policy: Node, seat: int) -> Reply:
        """Against the policy in `seat`. It knows the policy and the rules, but sees no draw."""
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
            """After `done` exchanges. It moves as late as it may, having heard all that it can."""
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
        return Reply(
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
    """Where the seat may be after each history, if its moves were forced as in a what-if."""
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
    """The chance that it means to play C."""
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
