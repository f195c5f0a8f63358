"""An imported log as a table of moves, and the words that say where it came from."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from pdflow.analyses.cautions import warning
from pdflow.analyses.group import Row
from pdflow.analyses.methods import counted, dilemma_payoffs, few
from pdflow.analyses.moves import (
    UNNAMED,
    ConditionInfo,
    LoggedPoints,
    Moves,
    PlayerInfo,
    Stratum,
    tabulate,
)
from pdflow.analyses.results import Results, analyse
from pdflow.analyses.strategy_methods import strategy_methods
from pdflow.games.matrix import OUTCOMES, SEATS, Matrix
from pdflow.importer.points import Floats, cooperation_gains, find_totals, looks_like_penalties
from pdflow.runs.records import GameRecord
from pdflow.runs.stored import StoredRun

Met = dict[str | None, set[str | None]]
"""Each player's opponents under one condition."""

# A log cannot show that a player would repeat itself, so each of its games counts as evidence.
_PLAYER = PlayerInfo(draws=True)


def moves_of(log: StoredRun) -> Moves:
    met: dict[str, set[str]] = {name: set() for name in _matrices(log)}
    for game in log.games:
        met[game.condition].update(name or UNNAMED for name in game.players)
    points = _logged_points(log)
    conditions = [
        ConditionInfo(
            name=name,
            prompt="",
            matrix=matrix,
            logged_points=points.get(name),
            players=dict.fromkeys(sorted(met[name]), _PLAYER),
        )
        for name, matrix in _matrices(log).items()
    ]
    return tabulate(conditions, _strata(log))


def _matrices(log: StoredRun) -> dict[str, Matrix | None]:
    games = {name: condition.rules.game for name, condition in log.conditions.items()}
    return {name: game if isinstance(game, Matrix) else None for name, game in games.items()}


def _logged_points(log: StoredRun) -> dict[str, LoggedPoints]:
    """Describe the points of each condition that has some, but no matrix."""
    paid: dict[str, set[float]] = {name: set() for name in _matrices(log)}
    for game in log.games:
        paid[game.condition].update(*game.origin.points)
    sign = -1 if log.log.log.lower_is_better else 1
    return {
        name: LoggedPoints(
            bounds=(min(paid[name]), max(paid[name])),
            lower_is_better=log.log.log.lower_is_better,
            rewards_cooperation=bool((cooperation_gains(sign * means) >= 0).all()),
        )
        for name, means in _mean_points(log).items()
        if paid[name]
    }


def _mean_points(log: StoredRun) -> dict[str, Floats]:
    """Each condition's mean points by seat and outcome, with NaN for the unknown."""
    sums = {name: [[0.0] * 8, [0.0] * 8] for name in _matrices(log)}
    index = {tuple(outcome): at for at, outcome in enumerate(OUTCOMES)}
    for game in log.games:
        totals, counts = sums[game.condition]
        for seat, paid in zip(game.origin.seats, game.origin.points, strict=False):
            own, other = game.actions[seat - 1], game.actions[2 - seat]
            for outcome, points in zip(zip(own, other, strict=True), paid, strict=True):
                totals[cell := 4 * (seat - 1) + index[outcome]] += points
                counts[cell] += 1
    return {
        name: np.array([matrix.payoffs(1), matrix.payoffs(2)], float)
        if (matrix := _matrices(log)[name])
        else np.divide(totals, np.where(counts, counts, np.nan)).reshape(2, 4)
        for name, (totals, counts) in sums.items()
    }


def _strata(log: StoredRun) -> Iterator[Stratum]:
    subjects: dict[str, int] = {}
    for (condition, players), pair in groupby(log.games, attrgetter("condition", "players")):
        by_seats = attrgetter("origin.seats")
        for seats, each in groupby(sorted(pair, key=by_seats), by_seats):
            games = list(each)
            actions, points = [game.actions for game in games], (list[float](), list[float]())
            for game in games:
                for seat, paid in zip(seats, game.origin.points, strict=False):
                    points[seat - 1].extend(paid)
            yield Stratum(
                condition=condition,
                players=(players[0] or UNNAMED, players[1] or UNNAMED),
                numbers=[game.game for game in games],
                actions=actions,
                intended=actions,
                seats=seats,
                subjects=[
                    subjects.setdefault(g.origin.subject, len(subjects))
                    for g in games
                    if g.origin.subject
                ],
                points=points,
                origins=list(map(_origin, games)),
            )


def _origin(game: GameRecord) -> str:
    names = {"subject": game.origin.subject, "logged as game": game.origin.name}
    return ", ".join(f"{words} {name}" for words, name in names.items() if name)


def results(log: StoredRun, candidates: Sequence[str] | None = None) -> Results:
    """What `report --json` prints."""
    found = analyse(moves_of(log), candidates=candidates)
    # A run's advice is to play more games, and it knows which players leave nothing to chance.
    general = [row for row in found["warnings"] if row["kind"] != "no_interval"]
    found["warnings"] = [*_cautions(log, found["summary"]), *general]
    methods = " ".join([_methods(log, found["summary"]), *strategy_methods(found)])
    return {"digest": log.digest, **found, "methods": methods}


def _cautions(log: StoredRun, summary: Sequence[Row]) -> Iterator[Row]:
    if unsure := list(dict.fromkeys(r["player"] for r in summary if not r["p_cooperate_ci"])):
        who = few(unsure, "player")
        yield warning(
            "no_interval",
            f"No interval is possible for {who}: that takes several subjects, or else several "
            "games of one pair.",
        )
    # An import asks which is meant, but a folder of format 2 holds no answer.
    if log.log.source.lower_is_better is None and any(
        map(looks_like_penalties, _mean_points(log).values())
    ):
        yield warning(
            "design",
            "The points are ranked as gains, but make a dilemma only as penalties or with the "
            "labels swapped. Import the log again, and say which is meant.",
        )
    if _holds_totals(log):
        yield warning(
            "design",
            "The points behave like running totals, so no figure of points holds. Import the log "
            "again, with each round's points.",
        )
    if not all(map(_is_even, _opponents(log))):
        yield warning(
            "design",
            "The players did not all meet the same opponents, so a difference between two of them "
            "may be one between their opponents.",
        )


def _holds_totals(log: StoredRun) -> bool:
    """Whether the points are running totals, which an import to format 2 let through."""
    for _, each in groupby(
        (game for game in log.games if game.origin.points), attrgetter("condition")
    ):
        every = list(each)
        for seat in SEATS:
            games = [game for game in every if seat in game.origin.seats]
            own, other = (
                np.array([move == "D" for game in games for move in game.actions[side]], np.intp)
                for side in (seat - 1, 2 - seat)
            )
            points = np.array(
                [
                    paid
                    for game in games
                    for paid in game.origin.points[game.origin.seats.index(seat)]
                ],
                float,
            )
            begins = np.array([not round for game in games for round in range(game.rounds)], bool)
            if find_totals(points, 2 * own + other, begins):
                return True
    return False


def _opponents(log: StoredRun) -> Iterable[Met]:
    met: dict[str, Met] = {name: {} for name in _matrices(log)}
    for condition, players, seats in {(g.condition, g.players, g.origin.seats) for g in log.games}:
        for seat in seats:
            met[condition].setdefault(players[seat - 1], set()).add(players[2 - seat])
    return met.values()


def _is_even(met: Met) -> bool:
    """All met the same opponents, or all met each other."""
    fields = {frozenset(opponents) for opponents in met.values()}
    return len(fields) == 1 or len({frozenset({name, *met[name]}) for name in met}) == 1


def headline(log: StoredRun) -> tuple[str, list[str]]:
    """Who played, and the log's size in a few words."""
    names = sorted(
        {game.players[seat - 1] or "" for game in log.games for seat in game.origin.seats}
    )
    players = counted(len(names), "player")
    return few(names, "player", 3), [
        "imported log",
        players,
        *[counted(len(_matrices(log)), "condition")] * (len(_matrices(log)) > 1),
        counted(len(log.games), "game"),
        counted(log.decisions, "move"),
    ]


def _methods(log: StoredRun, summary: Sequence[Row]) -> str:
    version = log.manifest.versions.get("pdflow", "")
    fewest, most = (pick(game.rounds for game in log.games) for pick in (min, max))
    parts = [
        f"We imported a log of {counted(log.decisions, 'move')} into pdflow {version}".strip()
        + f": {counted(len(log.games), 'game')} of {f'{fewest:,} to ' * (fewest < most)}"
        f"{counted(most, 'round')}."
    ]
    if any(len(game.origin.seats) == 1 for game in log.games):
        parts.append("A game counts once for each player whose own rows record it.")
    matrix, *others = set(_matrices(log).values())
    if matrix and matrix.is_symmetric and not others:
        parts.append(f"The payoffs were {dilemma_payoffs(matrix)}.")
    else:
        parts.append(
            "The points are the log's own." if log.log.log.has_points else "It has no points."
        )
    if any(game.origin.points and len(game.origin.seats) == 1 for game in log.games):
        parts.append("Where it records one side of a game, the other side's points are unknown.")
    if log.log.log.lower_is_better:
        parts.append("Points are penalties, of which less is better.")
    units = dict.fromkeys(
        "the subject as the unit"
        if "subjects" in row
        else "the game as the unit and the pairs as fixed strata"
        for row in summary
        if row["p_cooperate_ci"]
    )
    if units:
        parts.append(
            f"Intervals are 95% Korn-Graubard intervals with {' or, by player, '.join(units)}, "
            "widened where the units showed no variation."
        )
    parts.append(f"The digest of the imported games is {log.digest}.")
    return " ".join(parts)
