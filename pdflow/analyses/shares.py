"""Which strategies a player's moves are a mixture of. The method: docs/reference/strategies.md."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from pdflow import values
from pdflow.analyses import mixture
from pdflow.analyses.group import Group, Row
from pdflow.analyses.machines import MACHINES, would_play
from pdflow.analyses.mixture import MAX_ERROR_RATE
from pdflow.errors import InputError
from pdflow.players.classics import ALIASES, CLASSICS
from pdflow.stats.statistics import Estimate

CANDIDATES = "defect", "cooperate", "gt-either", "t4t", "wsls", "t2"
"""Those of Dal Bó and Fréchette (2011)."""


def candidates(given: str | Sequence[str]) -> tuple[str, ...]:
    """From a list of names, or from one text with commas between them."""
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not (names := [n for n in names if str(n).strip()]):
        raise InputError(f"name some of {', '.join(MACHINES)}.")
    for name in names:
        if (spelled := values.spelling(str(name))) in CLASSICS.keys() - MACHINES.keys():
            raise InputError(
                f"{spelled} draws its moves, and a candidate must not. "
                f"Choose among {', '.join(MACHINES)}."
            )
    chosen = map(values.one_of(*MACHINES, *ALIASES), names)
    return tuple(dict.fromkeys(ALIASES.get(name, name) for name in chosen))


def _units(group: Group) -> mixture.Units:
    """With the errors of every machine. Each seat of a self-play game keeps its own strategy."""
    if group.has_subjects:
        unit = np.unique(group.games.subject, return_inverse=True)[1][group.game]
    else:
        unit = np.cumsum(group.round == 0) - 1
    moves = np.bincount(unit)
    wrong = (unit[would_play(name, group) != group.intended] for name in MACHINES)
    errors = np.array([np.bincount(each, minlength=len(moves)) for each in wrong], float)
    return mixture.Units.merged(errors.T, moves.astype(float), np.ones(len(moves)))


def _evidence(group: Group, units: mixture.Units) -> float:
    """How many units' worth an interval may rest on: repetitions of a game add nothing."""
    count, games = float(units.weights.sum()), group.games
    if group.has_subjects:
        return count * (count > 1)
    if games.fixed.all() or not group.strata.repeated:
        return 0
    distinct = (~games.fixed).sum() + len(np.unique(games.pair[games.fixed]))
    return float(count * distinct / len(games.key))


def _unexplained(units: mixture.Units, error_rate: float) -> float:
    """The share of units that depart from every candidate too often, and not by bad luck."""
    luck = special.bdtrc(units.fewest - 1, units.moves.astype(int), error_rate)
    astray = (units.fewest > MAX_ERROR_RATE * units.moves) & (luck < 0.01)
    return float(units.weights @ astray / units.weights.sum())


def _better(every: mixture.Units, names: Sequence[str], found: mixture.Fit) -> str | None:
    """The likeliest strategy that was no candidate, if those would halve the error rate."""
    wanted, (_, moves, fewest) = min(found.error_rate / 2, MAX_ERROR_RATE), every.totals
    if fewest >= moves * wanted or len(names) == len(MACHINES):
        return None
    wider = mixture.fit(every)
    if wider.error_rate > wanted or wider.log_likelihood < found.log_likelihood + 10:
        return None
    others = {n: share for n, share in zip(MACHINES, wider.shares, strict=True) if n not in names}
    return max(others, key=lambda name: round(others[name], 3))


def strategies(group: Group, names: Sequence[str] | None = None) -> Iterator[Row]:
    """Unless they are named, only for a game in which C is to cooperate."""
    if not (names or group.condition.cooperation):
        return
    names, every = names or CANDIDATES, _units(group)
    if every.moves.max() < 2:  # one move cannot tell a strategy from an error
        return
    errors = every.errors[:, [*map(list(MACHINES).index, names)]]
    units = mixture.Units.merged(errors, every.moves, every.weights)
    found, count = mixture.fit(units), int(units.weights.sum())
    fits = found.error_rate <= MAX_ERROR_RATE + 1e-9
    members, evidence = mixture.groups(units, found), _evidence(group, units) if fits else 0
    ends = mixture.intervals(units, found, members, evidence).tolist() if evidence else None
    shares = members @ found.shares
    shares *= shares * count > mixture.NO_UNIT
    whole = {
        "error_rate": round(found.error_rate, 7),
        "fits": fits,
        "unexplained": _unexplained(units, found.error_rate),
        "better": _better(every, names, found),
        "unit": "subject" if group.has_subjects else "game",
        "n": count,
        "known": group.player.strategy is not None,
    }
    for index, share in enumerate((shares / shares.sum()).round(9).tolist()):
        within = [name for name, member in zip(names, members[index], strict=True) if member]
        interval = (min(ends[index][0], share), max(ends[index][1], share)) if ends else None
        yield (
            group.label
            | {"strategy": " or ".join(within), "candidates": within}
            | Estimate(share, interval if len(members) > 1 else None).named("share")
            | whole
        )
