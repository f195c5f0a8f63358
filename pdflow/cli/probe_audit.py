"""What `pdflow audit` prints of a probe."""

import sys
from collections.abc import Sequence
from pathlib import Path

from pdflow.cli.shared import print_json, quote
from pdflow.report.text import visible
from pdflow.review.audit import Filter
from pdflow.review.probe import open_probe
from pdflow.review.probe_audit import details, find, select
from pdflow.review.stored import Row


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


def _field(name: str, value: object) -> None:
    print(f"{name:<12} {visible(value)}")


def _show(shown: Row) -> None:
    model, branches = shown["model"], shown["branches"]
    _field("decision", shown["id"])
    _field("player", f"{shown['player']} in seat {shown['seat']}")
    _field("own history", shown["own_history"] or "(first round)")
    _field("opponent's", shown["opponent_history"] or "(first round)")
    _field("P(C)", f"{shown['p_cooperate']:.4f}, valid mass {shown['valid_mass']:.4g}")
    _field("model", f"{model['name'] or 'a folder'} ({model['dtype']})")
    _field("revision", model["revision"])
    _field("temperature", shown["decoding"]["temperature"])
    for number, branch in enumerate(branches, 1):
        if len(branches) > 1:
            print(
                f"\n== branch {number} of {len(branches)}: weight {branch['weight']:.4f}, "
                f"P(C) {branch['p_cooperate']:.4f}"
            )
        for name, answer in branch["steps"].items():
            _field(name, answer)
        for name, text in branch["heard"].items():
            _field(f"opponent_{name}", text)
        for call in branch["calls"]:
            _show_call(call)


def _show_call(call: Row) -> None:
    asked = f"step {call['step']}" if call["step"] else "move"
    for message in call["messages"]:
        quote(f"{asked}: {message['role']} message", message["content"])
    if call["rendered_prompt"] is not None:
        quote(f"{asked}: rendered prompt", call["rendered_prompt"])
    print(f"\n{asked}: scored answers\n  {'score':>9}  probability  at temperature")
    for answer in call["answers"]:
        print(
            f"  {answer['score']:>9.4f}  {answer['probability']:>11.4f}  "
            f"{answer['chance']:>14.4f}  {visible(answer['text'])}"
        )
    _field("key", call["key"])
