"""What can be said of a single move, and the rules that pick moves by it.

A fact is one letter for each move. A rule maps facts to what they must be: one of some capital
letters, or the same as another fact. So `{"own": "C", "said": "other"}` picks the moves that
cooperated and predicted rightly. The page's data.js has the same facts, and reads the same rules.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import special

from pdflow.analyses.moves import LOW_MASS, Group, Letters, Moves, groups
from pdflow.games.matrix import OUTCOMES, SEATS
from pdflow.players.classics import CLASSICS
from pdflow.stats.statistics import Flags, Floats

Rule = Mapping[str, str]

MACHINES = {name: strategy for name, strategy in CLASSICS.items() if not strategy.draws}
_NEW_GAME = 4
"""The event that starts a game, numbered after the four outcomes."""


@cache
def _joined() -> tuple[list[list[int]], NDArray[np.uint8]]:
    """Join all machines, so that one pass serves them. Return the next memories and the moves."""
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


def _letters(flags: Flags, yes: str = "Y", no: str = "N") -> Letters:
    return np.where(flags, np.uint8(ord(yes)), np.uint8(ord(no)))


def _before(group: Group, moves: Letters, rounds: int = 1) -> Letters:
    return np.where(group.round >= rounds, np.roll(moves, rounds), np.uint8(ord("-")))


def _commoner(group: Group) -> Letters:
    came = group.other[holds(group, {"said": "CD"})] == ord("C")
    return _letters(np.full(len(group.own), 2 * came.sum() >= len(came)), "C", "D")


def _opening_ends(group: Group) -> Letters:
    """The first round in which either side defects, or the last of a game in which neither does."""
    broken = group.outcome > 0
    before = np.cumsum(broken, dtype=np.int32) - broken
    unbroken = before == np.maximum.accumulate(before * (group.round == 0))
    return _letters(unbroken & (broken | (np.roll(group.round, -1) == 0)))


def _replies_best(group: Group) -> Letters:
    """Whether the move that it meant pays most in this round, should its prediction come true."""
    matrix = group.condition.matrix
    gains = np.reshape([matrix.utilities(s) for s in SEATS] if matrix else [0] * 8, (2, 2, 2))
    seat, own, said = (
        flags.astype(np.intp)
        for flags in (group.second_seat, group.intended == ord("D"), holds(group, {"said": "D"}))
    )
    return _letters(gains[seat, own, said] >= gains[seat, 1 - own, said])


FACTS: dict[str, Callable[[Group], Letters]] = {
    "own": lambda group: group.own,
    "other": lambda group: group.other,
    "intended": lambda group: group.intended,
    "own_before": lambda group: _before(group, group.own),
    "other_before": lambda group: _before(group, group.other),
    "own_earlier": lambda group: _before(group, group.own, 2),
    "other_earlier": lambda group: _before(group, group.other, 2),
    "opening_ends": _opening_ends,
    **{name: partial(would_play, name) for name in MACHINES},
    # Only a model's moves have these.
    "said": lambda group: group.answers["said"].view(np.uint8),
    "status": lambda group: group.answers["status"].view(np.uint8),
    "first_reply": lambda group: group.answers["first_reply"].view(np.uint8),
    "cut_off": lambda group: _letters(group.answers["cut_off"]),
    "scored": lambda group: _letters(~np.isnan(group.answers["valid_mass"])),
    "low_mass": lambda group: _letters(group.answers["valid_mass"] < LOW_MASS),
    "unread": lambda group: _letters(np.char.count(group.answers["steps"], b"U") > 0),
    "replies_best": _replies_best,
    "commoner": _commoner,  # the opponents' commoner move, over the rounds with a prediction
}


def _fact(group: Group, name: str) -> Letters:
    if name not in group.facts:
        group.facts[name] = FACTS[name](group)
    return group.facts[name]


def holds(group: Group, rule: Rule) -> Flags:
    picked = np.ones(len(group.own), bool)
    for name, wanted in rule.items():
        allowed = wanted.encode() if wanted.isupper() else [_fact(group, wanted)]
        picked &= np.logical_or.reduce([_fact(group, name) == each for each in allowed])
    return picked


def _possible(group: Group, among: Rule) -> dict[str, set[str]]:
    """The letters that the player's own rules leave open, for the facts that they narrow."""
    strategy, asking = group.player.strategy, group.player.asking
    if asking:
        if asking.scores_only:
            return {"status": {"O"}, "cut_off": {"N"}, "first_reply": {"-"}}
        partial = asking.predicts and not asking.predicts_apart
        return {
            "status": set(
                "OF" + ("P" if partial else "") + ("A" if asking.on_invalid == "ask" else "")
            )
        }
    if not strategy or strategy.draws or group.condition.noise:
        return {}
    plays = ["C" if p else "D" for p in strategy.p_cooperate]
    if (last := among.get("own_before", "") + among.get("other_before", "")) in OUTCOMES:
        steps = zip(plays, strategy.after, strict=True)
        return {"own": {plays[to[OUTCOMES.index(last)]] for play, to in steps if play == last[0]}}
    return {"own": set(plays)} if len(plays) == 1 else {}


def is_settled(group: Group, hit: Rule, among: Rule) -> bool:
    """Whether `hit` must hold for all of those moves, or for none, whatever happens in play."""
    possible = _possible(group, among)
    tests = [(possible[n], set(to)) for n, to in hit.items() if n in possible and to.isupper()]
    always = len(tests) == len(hit) > 0 and all(left <= wanted for left, wanted in tests)
    return always or any(not left & wanted for left, wanted in tests)


def valid_mass(group: Group) -> Floats:
    mass: Floats = np.nan_to_num(group.answers["valid_mass"])
    return mass


def _scores(group: Group) -> Floats:
    """Return the scores by move, own action and prediction, with C first."""
    return np.ascontiguousarray(group.answers["scores"]).reshape(-1, 2, 2)


def squared_error(group: Group) -> Floats:
    """Return each move's squared error in the probability that the model gave to predicting C."""
    expects_c = special.softmax(_scores(group), axis=(1, 2))[:, :, 0].sum(1)
    error: Floats = (expects_c - (group.other == ord("C"))) ** 2
    return error


def p_cooperate_if(prediction: str, group: Group) -> Floats:
    scores = _scores(group)[:, :, "CD".index(prediction)]
    chance: Floats = special.expit(scores[:, 0] - scores[:, 1])
    return chance


def marked_steps(group: Group, field: str, step: int, mark: str) -> Flags:
    """The moves whose step of that index has this letter in `Answer.steps` or `Answer.graded`."""
    marks = np.ascontiguousarray(group.answers[field]).view("S1").reshape(len(group.own), -1)
    flags: Flags = marks[:, step] == mark.encode()
    return flags


MOST_IN_DOUBT = 0.05
"""The share of a player's rounds under one condition that fallbacks may put in doubt."""


def in_doubt(group: Group) -> Flags:
    """The rounds from a game's first fallback on, in either seat: both players answer to it."""
    return _from_first(group.fallback | group.opponent_fallback, group)


def _from_first(flags: Flags, group: Group) -> Flags:
    so_far, start = np.cumsum(flags), np.arange(len(flags)) - group.round
    later: Flags = so_far > (so_far - flags)[start]
    return later


def other_games(moves: Moves) -> Iterator[Group]:
    """Each readable player that met an unreadable model, with only its games against the rest.

    Whole opponents are left out, under every condition. To leave out single games would select
    games by how they went.
    """
    if not moves.fallback.any():
        return
    unreadable = {
        group.name
        for group in groups(moves)
        if _from_first(group.fallback, group).mean() > MOST_IN_DOUBT
    }
    is_unreadable = np.array([name in unreadable for name in moves.players])
    sides = moves.sides[~is_unreadable[moves.sides["player"]]]
    against = np.array([not unreadable.isdisjoint(each) for each in moves.opponents])[
        sides["opponent"]
    ]
    met: dict[str, dict[str, None]] = {}
    for player, opponent in sides[against][["player", "opponent"]].tolist():
        names = (name for name in moves.opponents[opponent] if name in unreadable)
        met.setdefault(moves.players[player], {}).update(dict.fromkeys(names))
    if against.all():
        return
    for group in groups(attrs.evolve(moves, sides=sides[~against])):
        if group.name in met:
            yield attrs.evolve(group, left_out=tuple(met[group.name]))
