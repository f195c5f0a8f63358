"""Find a probe's decisions, gather all that is known of one, and print them for `audit`."""

import sys
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

import attrs

from pdflow.errors import InputError
from pdflow.players.context import Call
from pdflow.probe.plan import FIRST_ROUND, History, Seating
from pdflow.probe.stored import Probe
from pdflow.probe.walk import Branch, Policy, messages_heard
from pdflow.runner.audit import Filter, known_name, name_for, scored_answers
from pdflow.terminal import print_field, print_json, print_scores, quote
from pdflow_cache.canonical import to_json

Json = dict[str, Any]
_FILTERS = ("condition", "prompt", "player", "opponent", "round", "closest")


def label(seating: Seating) -> Json:
    """Return the columns with which every row of a probe begins."""
    condition = seating.condition
    return {
        "prompt": condition.prompt,
        "condition": condition.name,
        "factors": dict(condition.levels),
        "player": seating.player,
    }


def _row(policy: Policy, history: History) -> Json:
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
        "valid_mass": policy.valid_mass(history),
    }


def rows(probe: Probe) -> Iterator[Json]:
    """Yield a row for each history of each policy, as `export` writes it and `audit` lists it."""
    return (_row(policy, history) for policy in probe.policies for history in policy.beliefs)


def _select(probe: Probe, filter: Filter) -> list[Json]:
    """Return the rows that pass a filter."""
    wanted = {name: value for name, value in attrs.asdict(filter).items() if value}
    if flag := next((name for name in wanted if name not in _FILTERS), None):
        raise InputError(
            f"--{flag.replace('_', '-')}: a probe plays no games and draws no moves. Use "
            f"{', '.join(f'--{name}' for name in _FILTERS)}."
        )
    design, found = probe.design, list(rows(probe))
    names = design.conditions.keys(), design.prompt.keys(), design.models.keys()
    for flag, known in zip(("condition", "prompt", "player"), names, strict=True):
        if (word := getattr(filter, flag)) is not None:
            name = name_for(flag, word, known, "probe")
            found = [row for row in found if row[flag] == name]
    if filter.opponent is not None:
        name = name_for("opponent", filter.opponent, design.player, "probe")
        found = [row for row in found if name in row["opponents"]]
    return list(filter.nearest(row for row in found if filter.round in (None, row["round"])))


def _find(probe: Probe, decision_id: str) -> tuple[Policy, History]:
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


def details(probe: Probe, policy: Policy, history: History, most: int | None = None) -> Json:
    """Return a history's row with the branches behind its P(C): all, or the `most` likely."""
    decoding = policy.seating.role.decoding
    branches = sorted(policy.branches(history), key=lambda each: -each[0])
    return _row(policy, history) | {
        "model": to_json(probe.manifest.models[policy.seating.player]),
        "decoding": to_json(decoding),
        "branches": [_branch(*each, decoding.temperature) for each in branches[:most]],
    }


def _branch(weight: float, branch: Branch, temperature: float) -> Json:
    steps = branch.choice.record(0, None).steps if branch.choice.record else ()
    return {
        "weight": weight,
        "p_cooperate": branch.p_cooperate,
        "steps": {step.name: step.answer for step in steps},
        "heard": messages_heard(branch.exchanges),
        "calls": [_call(call, temperature) for call in branch.calls],
    }


def _call(call: Call, temperature: float) -> Json:
    return {
        "step": call.step or None,
        "key": call.entry.request.key,
        "messages": to_json(call.entry.request.messages),
        "rendered_prompt": call.entry.completion.rendered_prompt,
        "answers": scored_answers(call.entry, temperature),
    }


def audit_probe(probe: Probe, decision: str | None, filter: Filter, as_json: bool) -> None:
    """Print one decision in full, or else list those that pass the filter."""
    if decision is None:
        found = _select(probe, filter)
        print_json(found) if as_json else _list(found)
    else:
        shown = details(probe, *_find(probe, decision))
        print_json(shown) if as_json else _show(shown)


def _list(rows: list[Json]) -> None:
    width = max(map(len, ["decision", *(row["id"] for row in rows)]))
    print(f"{'decision':<{width}}  P(C)   valid mass")
    for row in rows:
        print(f"{row['id']:<{width}}  {row['p_cooperate']:.3f}  {row['valid_mass']:.4g}")
    print(f"{len(rows):,} decisions", file=sys.stderr)


def _show(shown: Json) -> None:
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


def _show_call(call: Json) -> None:
    asked = f"step {call['step']}" if call["step"] else "move"
    for message in call["messages"]:
        quote(f"{asked}: {message['role']} message", message["content"])
    if call["rendered_prompt"] is not None:
        quote(f"{asked}: rendered prompt", call["rendered_prompt"])
    print_scores(asked, call["answers"])
    print_field("key", call["key"])
