"""Finding a probe's decisions, and all that is known of one."""

import heapq
import math
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial

import attrs

from pdflow.analyses.group import Row
from pdflow.errors import InputError
from pdflow.games.draws import Draws, mass
from pdflow.players.context import Call
from pdflow.probe.plan import FIRST_ROUND, Seating
from pdflow.probe.stored import Probe, Unfolded
from pdflow.probe.walk import Branch, History
from pdflow.runner.audit import Filter, known_name, name_for, scored_answers
from pdflow.runner.regenerate import Asked, Check
from pdflow_cache.canonical import to_json

_FILTERS = ("condition", "prompt", "player", "opponent", "round", "closest")


def label(seating: Seating) -> Row:
    """What every row of a probe begins with."""
    condition = seating.condition
    return {
        "prompt": condition.prompt,
        "condition": condition.name,
        "factors": dict(condition.levels),
        "player": seating.player,
    }


def _branches(policy: Unfolded, history: History) -> list[tuple[float, Branch]]:
    """Each with its share of the history's P(C)."""
    belief = policy.beliefs[history]
    return [(weight * each.weight, each) for node, weight in belief for each in node.branches]


def _mass(call: Call) -> float:
    return mass(call.entry.completion.scores or ())


def valid_mass(policy: Unfolded, history: History) -> float:
    return math.fsum(w * _mass(branch.calls[-1]) for w, branch in _branches(policy, history))


def row(policy: Unfolded, history: History) -> Row:
    """One history, as `export` gives it."""
    seating = policy.seating
    return {
        "id": seating.decision_id(history),
        **label(seating),
        "seat": seating.seat,
        "opponents": list(seating.opponents),
        "round": len(history) + 1,
        "own_history": "".join(outcome[0] for outcome in history),
        "opponent_history": "".join(outcome[1] for outcome in history),
        "p_cooperate": policy.p_cooperate[history],
        "valid_mass": valid_mass(policy, history),
    }


def rows(probe: Probe) -> Iterator[Row]:
    return (row(policy, history) for policy in probe.policies for history in policy.beliefs)


def select(probe: Probe, filter: Filter) -> list[Row]:
    given = {name: value for name, value in attrs.asdict(filter).items() if value}
    if flag := next((name for name in given if name not in _FILTERS), None):
        raise InputError(
            f"--{flag.replace('_', '-')}: a probe plays no games and draws no moves. Use "
            f"{', '.join(f'--{name}' for name in _FILTERS)}."
        )
    design, policies = probe.design, probe.policies
    for flag, known, of in (
        ("condition", design.conditions, lambda seating: [seating.condition.name]),
        ("prompt", design.prompt, lambda seating: [seating.condition.prompt]),
        ("player", design.models, lambda seating: [seating.player]),
        ("opponent", design.player, lambda seating: seating.opponents),
    ):
        if (word := getattr(filter, flag)) is not None:
            name = name_for(flag, word, known, "probe")
            policies = [policy for policy in policies if name in of(policy.seating)]
    found = [
        row(policy, history)
        for policy in policies
        for history in policy.beliefs
        if filter.round in (None, len(history) + 1)
    ]
    return list(filter.nearest(found))


def find(probe: Probe, decision_id: str) -> tuple[Unfolded, History]:
    place, _, spelled = decision_id.strip().rpartition("/")
    policies = {str(policy.seating): policy for policy in probe.policies}
    history = () if spelled.lower() == FIRST_ROUND else tuple(spelled.upper().split("-"))
    name = known_name(place, policies)
    if name and history in policies[name].beliefs:
        return policies[name], history
    near = policies[name or [*get_close_matches(place[:400], policies), *policies][0]]
    raise InputError(
        f"The probe has no decision {decision_id!r}. An id is CONDITION/PLAYER/SEAT/HISTORY. The "
        f"history is {FIRST_ROUND}, or a pair of letters for each round with the player's own move "
        f"first. For example: {near.seating.decision_id(list(near.beliefs)[-1])}"
    )


def details(probe: Probe, policy: Unfolded, history: History, most: int | None = None) -> Row:
    """A history's row, with the branches behind its P(C): all, or the `most` likely."""
    role = policy.seating.role
    branches = sorted(_branches(policy, history), key=lambda each: -each[0])
    return row(policy, history) | {
        "model": to_json(probe.run.manifest.models[policy.seating.player]),
        "decoding": to_json(role.decoding),
        "branches": [
            _branch(weight, branch, role.decoding.temperature) for weight, branch in branches[:most]
        ],
    }


def _branch(weight: float, branch: Branch, temperature: float) -> Row:
    steps = branch.choice.record(0, None).steps if branch.choice.record else ()
    return {
        "weight": weight,
        "p_cooperate": branch.p_cooperate,
        "steps": {step.name: step.answer for step in steps},
        "heard": {e.name: e.heard for e in branch.exchanges if e.name and e.heard is not None},
        "calls": [_call(call, temperature) for call in branch.calls],
    }


def _call(call: Call, temperature: float) -> Row:
    request, completion = call.entry.request, call.entry.completion
    return {
        "step": call.step or None,
        "key": request.key,
        "messages": to_json(request.messages),
        "rendered_prompt": completion.rendered_prompt,
        "answers": scored_answers(call.entry, temperature),
    }


def sample_decisions(probe: Probe, count: int) -> Asked:
    """Sample decisions to regenerate. The digest gives the sample, and a draw for each request."""
    draw = partial(Draws(0, (probe.run.digest, ""), 0).uniform, 0, 0)
    places = (
        (policy.seating.decision_id(history), policy.seating.role.decoding, belief)
        for policy in probe.policies
        for history, belief in policy.beliefs.items()
    )
    return {
        id: [
            Check(call.entry, decoding, draw(call.entry.request.key))
            for node, _ in belief
            for branch in node.branches
            for call in branch.calls
        ]
        for id, decoding, belief in heapq.nsmallest(count, places, key=lambda p: draw(p[0]))
    }
