"""A probe's figures. They are exact, so none has an interval."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import Any

from pdflow.analyses.cautions import low_masses, warning
from pdflow.analyses.facts import LOW_MASS
from pdflow.analyses.group import Row
from pdflow.analyses.methods import counted, listed
from pdflow.probe.audit import label, valid_mass
from pdflow.probe.stored import Probe, Unfolded
from pdflow.probe.walk import Node, Solver, changes, of_strategy


def results(probe: Probe) -> dict[str, Any]:
    """What `pdflow report --json` prints of a probe."""
    found: dict[str, list[Row]] = {"values": [], "influence": [], "exploit": [], "warnings": []}
    by_condition: dict[str, list[Unfolded]] = {}
    for each in probe.unfolded:
        by_condition.setdefault(each.seating.condition.name, []).append(each)
    for name, unfolded in by_condition.items():
        solver = Solver(probe.design.conditions[name].rules)
        policies = [each for each in unfolded if each.seating.is_model]
        found["values"] += _values(probe, unfolded, solver)
        found["exploit"] += [_exploit(policy, solver) for policy in policies]
        for seats in _both_seats(policies):
            found["influence"] += _influence(seats)
            found["warnings"] += _low_mass(seats)
    found["warnings"] += _unvalued(found["values"])
    return {"digest": probe.run.digest, **found, "methods": _methods(probe)}


def _methods(probe: Probe) -> str:
    *shorter, longest = sorted({each.rules.rounds for each in probe.design.conditions.values()})
    models = listed(
        f"{name} ({model})" for name, model in sorted(probe.run.manifest.models.items())
    )
    histories = sum(len(policy.beliefs) for policy in probe.policies)
    return (
        f"We scored the answers of {models} at every history of a game of "
        f"{listed([*map(str, shorter), counted(longest, 'round')])}: {histories:,} in all seats "
        "and conditions. Each figure follows exactly from these probabilities, at the player's "
        "temperature. No game was drawn, so none has an interval."
    )


def _values(probe: Probe, unfolded: Sequence[Unfolded], solver: Solver) -> Iterator[Row]:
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


def _exploit(policy: Unfolded, solver: Solver) -> Row:
    reply = solver.best_reply(policy.nodes[0], policy.seating.seat)
    return label(policy.seating) | {
        "seat": policy.seating.seat,
        "opponents": list(policy.seating.opponents),
        "points_per_round": reply.points_per_round,
        "line": {
            "own": reply.own,
            "opponent": reply.opponent,
            "says": list(reply.says),
            "probability": reply.probability,
        },
    }


def _both_seats(policies: Sequence[Unfolded]) -> list[list[Unfolded]]:
    alike: dict[object, list[Unfolded]] = {}
    for policy in policies:
        alike.setdefault((policy.seating.player, policy.seating.impression), []).append(policy)
    return list(alike.values())


def _influence(seats: Sequence[Unfolded]) -> Iterator[Row]:
    seating = seats[0].seating
    opponents = list(dict.fromkeys(name for each in seats for name in each.seating.opponents))
    for side, whose in enumerate(("own", "opponent")):
        for lag in range(1, seating.condition.rules.rounds):
            change = fmean(c for each in seats for c in changes(each.p_cooperate, side, lag))
            yield label(seating) | {
                "opponents": opponents,
                "whose": whose,
                "lag": lag,
                "change": change,
            }


def _low_mass(seats: Sequence[Unfolded]) -> Iterator[Row]:
    seating = seats[0].seating
    masses = [valid_mass(each, history) for each in seats for history in each.beliefs]
    if any(mass < LOW_MASS for mass in masses):
        against = f" against {seating.opponents[0]}" * seating.told_apart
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
