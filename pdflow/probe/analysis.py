"""A probe's figures and their tables. The figures are exact, so none has an interval."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import groupby
from statistics import fmean

import attrs

from pdflow.analyses.cautions import low_masses, notices, warning
from pdflow.analyses.layout import figure, headings
from pdflow.analyses.moves import LOW_MASS
from pdflow.analyses.result import Row
from pdflow.analyses.results import Results, by_player, grouped
from pdflow.presentation import numbers
from pdflow.presentation.parts import DASH, Cell, Finding, Report, Section, Table
from pdflow.presentation.text import counted, listed
from pdflow.probe.audit import label
from pdflow.probe.plan import History
from pdflow.probe.stored import Probe
from pdflow.probe.walk import Node, Policy, Solver, of_strategy

_LEAST_SWAY = 0.01


def results(probe: Probe) -> Results:
    """Return what `pdflow report --json` prints of a probe."""
    found: dict[str, list[Row]] = {"values": [], "influence": [], "exploit": [], "warnings": []}
    for name, its in groupby(probe.unfolded, lambda each: each.seating.condition.name):
        unfolded, solver = list(its), Solver(probe.design.conditions[name].rules)
        policies = [each for each in unfolded if each.seating.is_model]
        found["values"] += _values(probe, unfolded, solver)
        found["exploit"] += [_exploit(policy, solver) for policy in policies]
        for seats in _both_seats(policies):
            found["influence"] += _influence(seats)
            found["warnings"] += _low_mass(seats)
    found["warnings"] += _unvalued(found["values"])
    return {"digest": probe.digest, **found, "methods": _methods(probe)}


def _methods(probe: Probe) -> str:
    *shorter, longest = sorted({each.rules.rounds for each in probe.design.conditions.values()})
    models = listed(f"{name} ({model})" for name, model in sorted(probe.manifest.models.items()))
    histories = sum(len(policy.beliefs) for policy in probe.policies)
    return (
        f"We scored the answers of {models} at every history of a game of "
        f"{listed([*map(str, shorter), counted(longest, 'round')])}: {histories:,} in all seats "
        "and conditions. Each figure follows exactly from these probabilities, at the player's "
        "temperature. No game was drawn, so none has an interval."
    )


def _values(probe: Probe, unfolded: Sequence[Policy], solver: Solver) -> Iterator[Row]:
    seated = {
        (each.seating.player, each.seating.seat, opponent): each
        for each in unfolded
        for opponent in each.seating.opponents
    }
    machines = cache(of_strategy)

    def start(player: str, seat: int, opponent: str) -> Node | None:
        known = probe.design.player[player]
        if known.machine:
            return machines(known.machine)
        return next(iter(seated[player, seat, opponent].nodes), None)

    for (player, seat, opponent), policy in seated.items():
        if not policy.seating.is_model:
            continue
        points = cooperation = None
        if other := start(opponent, 3 - seat, player):
            shares = solver.shares(policy.nodes[0], other)
            payoffs = policy.seating.condition.rules.payoffs.payoffs(seat)
            points = math.fsum(share * p for share, p in zip(shares, payoffs, strict=True))
            cooperation = min(1.0, shares[0] + shares[1])
        yield label(policy.seating) | {
            "opponent": opponent,
            "seat": seat,
            "points_per_round": points,
            "p_cooperate": cooperation,
        }


def _exploit(policy: Policy, solver: Solver) -> Row:
    points, line = solver.best_reply(policy.nodes[0], policy.seating.seat)
    return label(policy.seating) | {
        "seat": policy.seating.seat,
        "opponents": list(policy.seating.opponents),
        "points_per_round": points,
        "line": attrs.asdict(line),
    }


def _both_seats(policies: Sequence[Policy]) -> list[list[Policy]]:
    alike: dict[object, list[Policy]] = {}
    for policy in policies:
        alike.setdefault((policy.seating.player, policy.seating.impression), []).append(policy)
    return list(alike.values())


def _changes(table: Mapping[History, float], side: int, lag: int) -> Iterator[float]:
    """Yield P(C) after C less P(C) after D, for each two histories that differ in one move alone.

    `side` is 0 for the seat's own move and 1 for its opponent's.
    """
    for history, p in table.items():
        place = len(history) - lag
        if place >= 0 and (outcome := history[place])[side] == "C":
            flipped = outcome[0] + "D" if side else "D" + outcome[1]
            yield p - table[*history[:place], flipped, *history[place + 1 :]]


def _influence(seats: Sequence[Policy]) -> Iterator[Row]:
    seating = seats[0].seating
    opponents = list(dict.fromkeys(name for each in seats for name in each.seating.opponents))
    for side, whose in enumerate(("own", "opponent")):
        for lag in range(1, seating.condition.rules.rounds):
            change = fmean(c for each in seats for c in _changes(each.p_cooperate, side, lag))
            yield label(seating) | {
                "opponents": opponents,
                "whose": whose,
                "lag": lag,
                "change": change,
            }


def _low_mass(seats: Sequence[Policy]) -> Iterator[Row]:
    seating = seats[0].seating
    masses = [each.valid_mass(history) for each in seats for history in each.beliefs]
    if any(mass < LOW_MASS for mass in masses):
        against = f" against {seating.opponents[0]}" if seating.told_apart else ""
        who = f"{seating.player} under {seating.condition.name}{against}"
        message = f"{who}: at {low_masses(masses, 'histories')}"
        yield {"kind": "low_valid_mass", "message": message, **label(seating)}


def _unvalued(values: Sequence[Row]) -> Iterator[Row]:
    for name in dict.fromkeys(row["opponent"] for row in values if row["p_cooperate"] is None):
        message = (
            f"{name} draws its moves with chances that Axelrod does not give, so there is no exact "
            "value against it."
        )
        yield warning("no_exact_value", message) | {"player": name}


def _value_tables(rows: Sequence[Row]) -> list[Table]:
    return [_value_table(its) for its in grouped(rows, "player")]


def _value_table(rows: Sequence[Row]) -> Table:
    seats = sorted({row["seat"] for row in rows})
    lines = []
    for against in grouped(rows, "opponent"):
        for group in grouped(against, "condition"):
            line = [Cell(group[0]["opponent"]), Cell(group[0]["condition"])]
            for seat in seats:
                row = next((row for row in group if row["seat"] == seat), {})
                line.append(figure(row, "points_per_round", numbers.fine_points))
                line.append(figure(row, "p_cooperate", numbers.percent))
            lines.append(line)
    columns = [f"{title}, seat {seat}" for seat in seats for title in ("Points/round", "P(C)")]
    note = "What the player earns, and how often it plays C, on average over all possible games."
    title = f"Values: {rows[0]['player']} against each opponent"
    return Table("values", title, note, 2, ["Opponent", headings(rows)[1], *columns], lines)


def _names(rows: Sequence[Row], *keys: str) -> tuple[list[str], list[list[Cell]]]:
    """Return the headings and cells that name each row. Opponents settle any tie."""
    titles = [*headings(rows), *(key.capitalize() for key in keys)]
    names = [[str(row[key]) for key in ("player", "condition", *keys)] for row in rows]
    if len(set(map(tuple, names))) < len(names):
        titles.append("Opponent like")
        names = [[*name, row["opponents"][0]] for name, row in zip(names, rows, strict=True)]
    return titles, [list(map(Cell, name)) for name in names]


def _influence_tables(rows: Sequence[Row]) -> list[Table]:
    rows = [row | {"like": row["opponents"][0]} for row in by_player(rows)]
    groups = grouped(rows, "player", "condition", "like", "whose")
    lags = max(map(len, groups))
    titles, names = _names([group[0] for group in groups], "whose")
    lines = [
        name
        + [figure(row, "change", numbers.percentage_points) for row in group]
        + [Cell(DASH)] * (lags - len(group))
        for name, group in zip(names, groups, strict=True)
    ]
    note = (
        "P(C) after a C so many rounds ago, less P(C) after a D there, in percentage points and "
        "with all other moves alike. It is the mean over all histories and seats. Tit for tat has "
        "+100 for its opponent's move at lag 1. A player that repeats itself has it for its own."
    )
    columns = [*titles, *(f"Lag {lag + 1}" for lag in range(lags))]
    return [Table("influence", "Influence of one earlier move", note, len(titles), columns, lines)]


def _exploit_tables(rows: Sequence[Row]) -> list[Table]:
    rows = by_player(rows)
    titles, names = _names(rows, "seat")
    if any(any(row["line"]["says"]) for row in rows):
        titles.append("It says")
        for name, row in zip(names, rows, strict=True):
            said = (", ".join(says.values()) or DASH for says in row["line"]["says"])
            name.append(Cell(" / ".join(said)))
    lines = [
        [
            *name,
            figure(row, "points_per_round", numbers.fine_points),
            Cell(row["line"]["opponent"]),
            Cell(row["line"]["own"]),
            figure(row["line"], "probability", numbers.percent),
        ]
        for name, row in zip(names, rows, strict=True)
    ]
    note = (
        "The opponent that knows the player's policy, and earns the best that anyone can against "
        "it. It answers each move as it comes: the line is the likeliest game between them, and "
        "the last column is that game's chance. The seat is the player's."
    )
    columns = [*titles, "Its points/round", "Its line", "Player's line", "Chance"]
    return [Table("exploit", "The best possible opponent", note, len(titles), columns, lines)]


def _cooperation(rows: Sequence[Row]) -> str:
    """Say how often one player plays C under each condition, or under the two extremes."""
    means = {
        its[0]["condition"]: fmean(row["p_cooperate"] for row in its)
        for its in grouped(rows, "condition")
    }
    low, *others = (
        f"{numbers.percent(means[name])} of rounds under {name}"
        for name in sorted(means, key=means.__getitem__)
    )
    each = ", and in ".join([low, *others])
    rates = f"from {low} to {others[-1]}" if len(others) > 1 else f"in {each}"
    return f"On average over its opponents and seats, {rows[0]['player']} plays C {rates}."


def _sway(rows: Sequence[Row]) -> str:
    """Name the earlier move that changes one player's P(C) most."""
    row = max(rows, key=lambda row: abs(row["change"]))
    if abs(row["change"]) < _LEAST_SWAY:
        return (
            f"No one earlier move changes the mean P(C) of {row['player']} by a percentage point."
        )
    change = numbers.percentage_points(row["change"])
    whose = "its own" if row["whose"] == "own" else "its opponent's"
    move = "last move" if row["lag"] == 1 else f"move {row['lag']} rounds ago"
    return (
        f"{row['player']} is swayed most by {whose} {move}, under {row['condition']}: a C there in "
        f"place of a D changes P(C) by {change} percentage points."
    )


def _exposure(rows: Sequence[Row]) -> str:
    found = [row["points_per_round"] for row in rows]
    points = " to ".join(dict.fromkeys(map(numbers.fine_points, (min(found), max(found)))))
    return f"The best possible opponent of {rows[0]['player']} gets {points} points per round."


_QUESTIONS = {
    "values": ("What does it earn?", _value_tables, _cooperation),
    "influence": ("Which earlier moves sway it?", _influence_tables, _sway),
    "exploit": ("How far can it be exploited?", _exploit_tables, _exposure),
}
"""By key of the results: a section's question, its tables, and its answer for one player."""


def report_of(probe: Probe) -> Report:
    found, sections, findings = results(probe), [], []
    for name, (question, tables, answer) in _QUESTIONS.items():
        if rows := found[name]:
            made = partial(tables, rows)
            sections.append(Section(name=name, question=question, tables=made))
            exact = (row for row in rows if None not in row.values())
            findings += [Finding(answer(its), name) for its in grouped(exact, "player")]
    return Report(
        json=found,
        title=f"The policy of {listed(dict.fromkeys(p.seating.player for p in probe.policies))}",
        digest=found["digest"],
        sections=sections,
        findings=findings,
        warnings=notices(found["warnings"]),
        methods=found["methods"],
        legend=found["methods"],
    )
