"""The placeholders of a template, and the value of each at a moment of a game."""

from collections.abc import Callable, Sequence
from decimal import Context, Decimal, localcontext
from functools import lru_cache

import attrs

from pdflow.errors import InputError
from pdflow.games.game import Facts, Game, Round
from pdflow.games.matrix import DILEMMA_KEYS, MIRRORED, OUTCOMES, TwoByTwo
from pdflow.games.rules import Rules
from pdflow.values import plain

OPPONENT = "opponent_"
_OWN, _THEIRS = 0, 1
_EXACT = Context(prec=400)


@attrs.frozen
class Scene:
    """A moment of a game, from the reader's seat."""

    rules: Rules
    labels: tuple[str, ...]
    """The label of each legal action."""
    seat: int
    round: int
    """The round being decided or, in a line of the history, the round that the line tells of."""
    counts: tuple[int, ...] = ()
    """The number of a 2x2 game's rounds so far that ended in each outcome."""
    last: int | None = None
    """The latest outcome of a 2x2 game, as an index into `OUTCOMES`."""
    reversed: bool = False
    """Whether the labels are named from last to first."""

    @property
    def named(self) -> tuple[str, ...]:
        """The labels in the order in which this decision names them."""
        return self.labels[::-1] if self.reversed else self.labels

    def label(self, side: int) -> str:
        """The label of a side's latest action."""
        return "" if self.last is None else self.labels[OUTCOMES[self.last][side] == "D"]

    def points(self, side: int, outcome: int | None) -> Decimal:
        """A side's points for an outcome, which is given from the reader's seat."""
        seat, index = (3 - self.seat, MIRRORED[outcome or 0]) if side else (self.seat, outcome or 0)
        return Decimal(repr(self.rules.payoffs.payoffs(seat)[index]))

    def total(self, side: int) -> Decimal:
        """A side's points so far, in decimal, so that three rounds of 0.1 make 0.3."""
        with localcontext(_EXACT):
            return sum((n * self.points(side, i) for i, n in enumerate(self.counts)), Decimal())

    def times(self, side: int, action: str) -> int:
        """Count the rounds in which a side took an action."""
        return sum(n for o, n in zip(OUTCOMES, self.counts, strict=True) if o[side] == action)


Placeholders = dict[str, Callable[[Scene], object]]


def _both_sides(name: str, value: Callable[[Scene, int], object]) -> Placeholders:
    return {name: lambda s: value(s, _OWN), OPPONENT + name: lambda s: value(s, _THEIRS)}


def _both_seats(name: str, value: Callable[[Scene, int], object]) -> Placeholders:
    return {f"{name}1": lambda s: value(s, s.seat - 1), f"{name}2": lambda s: value(s, 2 - s.seat)}


def _symmetric(outcome: int) -> Placeholders:
    def counted(scene: Scene) -> str:
        points = scene.points(_OWN, outcome)
        return f"{plain(points)} {'point' if points == 1 else 'points'}"

    name = DILEMMA_KEYS[outcome]
    return {name: lambda scene: plain(scene.points(_OWN, outcome)), f"{name}_points": counted}


def _cell(outcome: int) -> Placeholders:
    return _both_sides(
        f"points_{OUTCOMES[outcome]}", lambda s, side: plain(s.points(side, outcome))
    )


def _probability(name: str) -> Placeholders:
    return {
        name: lambda scene: plain(getattr(scene.rules, name)),
        f"{name}_percent": lambda scene: plain(getattr(scene.rules, name), shift=2),
    }


def _last_points(scene: Scene, side: int) -> str:
    return plain(scene.points(side, scene.last))


def _window(scene: Scene) -> int:
    return scene.rules.history_window or scene.rules.rounds


SYMMETRIC = {name: each for outcome in range(4) for name, each in _symmetric(outcome).items()}
"""Placeholders that state a game only if it is the same from both seats."""
CELLS = {name: each for outcome in range(4) for name, each in _cell(outcome).items()}
_TOTALS = _both_sides("total", lambda scene, side: plain(scene.total(side)))
OF_THE_PAST: Placeholders = {
    **_TOTALS,
    **_both_sides("cooperations", lambda scene, side: scene.times(side, "C")),
    **_both_sides("defections", lambda scene, side: scene.times(side, "D")),
    **_both_sides("last_action", Scene.label),
}
IN_ANY_GAME: Placeholders = {
    "seat": lambda scene: scene.seat,
    "round": lambda scene: scene.round,
    "rounds": lambda scene: scene.rules.rounds,
    "rounds_played": lambda scene: scene.round - 1,
    "rounds_left": lambda scene: scene.rules.rounds - scene.round + 1,
    "rounds_shown": lambda scene: min(scene.round - 1, _window(scene)),
    "history_window": _window,
    **_probability("noise"),
    **_probability("end_probability"),
}
IN_MESSAGES: Placeholders = {
    **IN_ANY_GAME,
    "opponent_seat": lambda scene: 3 - scene.seat,
    "cooperate": lambda scene: scene.labels[0],
    "defect": lambda scene: scene.labels[1],
    "first": lambda scene: scene.named[0],
    "second": lambda scene: scene.named[1],
    "higher_or_lower": lambda scene: "lower" if scene.rules.payoffs.lower_is_better else "higher",
    **SYMMETRIC,
    **CELLS,
    **OF_THE_PAST,
}
IN_LINES: Placeholders = {
    "round": lambda scene: scene.round,
    **_both_sides("action", Scene.label),
    **_both_seats("action", Scene.label),
    **_both_sides("points", _last_points),
    **_both_seats("points", _last_points),
    **_TOTALS,
}
MESSAGE_NAMES = ("history", *IN_MESSAGES)


def question_facts(game: Game, turn: int, earlier: Round, named: Sequence[str]) -> Facts:
    """Return what a question of a game other than a 2x2 one may say, beside `IN_ANY_GAME`."""
    stage, seat = game.turns[turn]
    legal, facts = game.legal(stage, seat, earlier), _keys(game)
    if isinstance(legal[0], int):
        facts |= {"least": legal[0], "most": legal[-1], "options": f"{legal[0]} to {legal[-1]}"}
    else:
        facts["options"] = f"{', '.join(named[:-1])} or {named[-1]}"
    return facts | game.question_facts(stage, seat, earlier)


def round_facts(game: Game, seat: int, round: Round) -> Facts:
    """Return what a line of such a game's history may say. It has no other seat's points."""
    turn = game.first_turns[seat]
    others = ", ".join(str(round[other]) for other in game.facing[turn])
    facts = _keys(game) | {"action": round[turn], "others": others}
    if len(game.seats) == 2:
        facts["opponent_action"] = others
    return facts | {"points": game.pay(round)[seat - 1]} | game.round_facts(seat, round)


def _keys(game: Game) -> Facts:
    numbers = {name: getattr(game, name) for name in game.checks}
    return {"size": len(game.seats)} | {
        n: v for n, v in numbers.items() if isinstance(v, int | float)
    }


@lru_cache(maxsize=256)
def names_in(game: Game) -> tuple[dict[str, Sequence[str]], Sequence[str]]:
    """Return a game's placeholders: those of each kind of stage, and those of a history's line."""
    if isinstance(game, TwoByTwo):
        return {game.stages[0].kind: MESSAGE_NAMES}, list(IN_LINES)
    round = game.widest
    by_stage: dict[str, Sequence[str]] = {}
    for stage in game.stages:
        turn, earlier = game.turn_at[stage.name, stage.seats[0]], game.earlier(round, stage.name)
        facts = question_facts(game, turn, earlier, ("", ""))
        by_stage[stage.kind] = "history", "total", *IN_ANY_GAME, *facts
    return by_stage, ("round", "total", *round_facts(game, 1, round))


def check_free(name: str) -> str:
    """Refuse a name for a variable or a step that would hide a placeholder."""
    if name in MESSAGE_NAMES or name in IN_LINES:
        raise InputError(f"{name!r} would hide the placeholder {{{name}}}. Choose another name.")
    if name.startswith(OPPONENT):
        raise InputError(
            f"{name!r} starts with {OPPONENT}, which is reserved. Choose another name."
        )
    return name
