"""What `pdflow audit` prints of a probe."""

import sys
from collections.abc import Sequence
from pathlib import Path

from pdflow.analyses.group import Row
from pdflow.probe.audit import details, find, select
from pdflow.probe.stored import open_probe
from pdflow.runner.audit import Filter
from pdflow.terminal import print_field, print_json, print_scores, quote


def audit_probe(path: Path, decision: str | None, filter: Filter, as_json: bool) -> None:
    probe = open_probe(path)
    if decision is None:
        rows = select(probe, filter)
        print_json(rows) if as_json else _list(rows)
    else:
        shown = details(probe, *find(probe, decision))
        print_json(shown) if as_json else _show(shown)


def _list(rows: Sequence[Row]) -> None:
    width = max(map(len, ["decision", *(row["id"] for row in rows)]))
    print(f"{'decision':<{width}}  P(C)   valid mass")
    for row in rows:
        print(f"{row['id']:<{width}}  {row['p_cooperate']:.3f}  {row['valid_mass']:.4g}")
    print(f"{len(rows):,} decisions", file=sys.stderr)


def _show(shown: Row) -> None:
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


def _show_call(call: Row) -> None:
    asked = f"step {call['step']}" if call["step"] else "move"
    for message in call["messages"]:
        quote(f"{asked}: {message['role']} message", message["content"])
    if call["rendered_prompt"] is not None:
        quote(f"{asked}: rendered prompt", call["rendered_prompt"])
    print_scores(asked, call["answers"])
    print_field("key", call["key"])
