"""Find a probe's decisions, gather all that is known of one, and print them for `audit`."""

import math
import sys
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypedDict

import attrs

from pdflow.errors import InputError
from pdflow.games.draws import mass
from pdflow.players.context import Call
from pdflow.probe.plan import FIRST_ROUND, Seating
from pdflow.probe.stored import Probe, Unfolded, open_probe
from pdflow.probe.walk import Branch, History
from pdflow.runner.audit import Filter, ScoredAnswer, known_name, name_for, scored_answers
from pdflow.terminal import print_field, print_json, print_scores, quote
from pdflow_cache.canonical import to_json

_FILTERS = ("condition", "prompt", "player", "opponent", "round", "closest")


class Label(TypedDict):
    """The columns with which every row of a probe begins."""

    prompt: str
    condition: str
    factors: dict[str, str]
    player: str


class HistoryRow(Label):
    """One history of one policy, as `export` writes it and `audit` lists it."""

    id: str
    seat: int
    opponents: list[str]
    round: int
    own_history: str
    opponent_history: str
    p_cooperate: float
    valid_mass: float


class CallDetails(TypedDict):
    """One scored request, for a step or for the move."""

    step: str | None
    key: str
    messages: list[dict[str, str]]
    rendered_prompt: str | None
    answers: list[ScoredAnswer]


class BranchDetails(TypedDict):
    """One way in which the steps before a move can go."""

    weight: float
    p_cooperate: float
    steps: dict[str, str | None]
    heard: dict[str, str]
    calls: list[CallDetails]


class HistoryDetails(HistoryRow):
    """A history's row with all that led to its P(C), as `audit --json` prints it."""

    model: dict[str, Any]
    decoding: dict[str, Any]
    branches: list[BranchDetails]


def label(seating: Seating) -> Label:
    condition = seating.condition
    return {
        "prompt": condition.prompt,
        "condition": condition.name,
        "factors": dict(condition.levels),
        "player": seating.player,
    }


def _branches(policy: Unfolded, history: History) -> list[tuple[float, Branch]]:
    """List a history's branches, each with its weight in the history's P(C)."""
    belief = policy.beliefs[history]
    return [(weight * each.weight, each) for node, weight in belief for each in node.branches]


def _mass(call: Call) -> float:
    return mass(call.entry.completion.scores or ())


def valid_mass(policy: Unfolded, history: History) -> float:
    """The probability that the model gave to the move's valid answers, over all branches."""
    return math.fsum(w * _mass(branch.calls[-1]) for w, branch in _branches(policy, history))


def row(policy: Unfolded, history: History) -> HistoryRow:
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


def rows(probe: Probe) -> Iterator[HistoryRow]:
    return (row(policy, history) for policy in probe.policies for history in policy.beliefs)


def select(probe: Probe, filter: Filter) -> list[HistoryRow]:
    """Return the rows of the histories that pass a filter."""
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
    """Return the policy and the history that an id names."""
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


def details(
    probe: Probe, policy: Unfolded, history: History, most: int | None = None
) -> HistoryDetails:
    """A history's row, with the branches behind its P(C): all, or the `most` likely."""
    role = policy.seating.role
    branches = sorted(_branches(policy, history), key=lambda each: -each[0])
    return {
        **row(policy, history),
        "model": to_json(probe.run.manifest.models[policy.seating.player]),
        "decoding": to_json(role.decoding),
        "branches": [
            _branch(weight, branch, role.decoding.temperature) for weight, branch in branches[:most]
        ],
    }


def _branch(weight: float, branch: Branch, temperature: float) -> BranchDetails:
    steps = branch.choice.record(0, None).steps if branch.choice.record else ()
    return {
        "weight": weight,
        "p_cooperate": branch.p_cooperate,
        "steps": {step.name: step.answer for step in steps},
        "heard": {e.name: e.heard for e in branch.exchanges if e.name and e.heard is not None},
        "calls": [_call(call, temperature) for call in branch.calls],
    }


def _call(call: Call, temperature: float) -> CallDetails:
    request, completion = call.entry.request, call.entry.completion
    return {
        "step": call.step or None,
        "key": request.key,
        "messages": to_json(request.messages),
        "rendered_prompt": completion.rendered_prompt,
        "answers": scored_answers(call.entry, temperature),
    }


def audit_probe(path: Path, decision: str | None, filter: Filter, as_json: bool) -> None:
    """Print one decision in full, or else list those that pass the filter."""
    probe = open_probe(path)
    if decision is None:
        rows = select(probe, filter)
        print_json(rows) if as_json else _list(rows)
    else:
        shown = details(probe, *find(probe, decision))
        print_json(shown) if as_json else _show(shown)


def _list(rows: Sequence[HistoryRow]) -> None:
    width = max(map(len, ["decision", *(row["id"] for row in rows)]))
    print(f"{'decision':<{width}}  P(C)   valid mass")
    for row in rows:
        print(f"{row['id']:<{width}}  {row['p_cooperate']:.3f}  {row['valid_mass']:.4g}")
    print(f"{len(rows):,} decisions", file=sys.stderr)


def _show(shown: HistoryDetails) -> None:
    model, branches = shown["model"], shown["branches"]
    print_field("decision", shown["id"])
    print_field("player", f"{shown['player']} in seat {shown['seat']}")
    print_field("own history", shown["own_history"] or "(first round)")
    print_field("opponent's", shown["opponent_history"] or "(first round)")
    print_field("P(C)", f"{shown['p_cooperate']:.4f}, valid mass {shown['valid_mass']:.4g}")
    print_field("model", f"{model['name'] or 'a folder'} ({model['dtype']})")
    print_field("revision", model["revision"])
    print_field("temperature", shown["decoding"]["temperature"])
    for number, branch in enumerate(branches, 1):
        if len(branches) > 1:
            print(
                f"\n== branch {number} of {len(branches)}: weight {branch['weight']:.4f}, "
                f"P(C) {branch['p_cooperate']:.4f}"
            )
        for name, answer in branch["steps"].items():
            print_field(name, answer)
        for name, text in branch["heard"].items():
            print_field(f"opponent_{name}", text)
        for call in branch["calls"]:
            _show_call(call)


def _show_call(call: CallDetails) -> None:
    asked = f"step {call['step']}" if call["step"] else "move"
    for message in call["messages"]:
        quote(f"{asked}: {message['role']} message", message["content"])
    if call["rendered_prompt"] is not None:
        quote(f"{asked}: rendered prompt", call["rendered_prompt"])
    print_scores(asked, call["answers"])
    print_field("key", call["key"])
