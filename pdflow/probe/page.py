"""A probe as one HTML file: the picture of each policy, in which a history opens its decision."""

import base64
import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pdflow.analyses.facts import LOW_MASS
from pdflow.analyses.methods import listed
from pdflow.probe import policy_maps
from pdflow.probe.audit import details, valid_mass
from pdflow.probe.stored import Probe, Unfolded
from pdflow.probe.tables import tables
from pdflow.report import document, numbers
from pdflow.report.room import as_json, size

MAX_BRANCHES = 8


def _packed(probe: Probe, policy: Unfolded) -> str:
    """Prompts repeat each other, so they are compressed, and unpacked when first opened."""
    histories = (h for h in policy.beliefs if len(h) < policy_maps.MAX_ROUNDS)
    shown = [details(probe, policy, history, MAX_BRANCHES) for history in histories]
    return base64.b64encode(zlib.compress(json.dumps(shown).encode(), 4)).decode()


def _data(probe: Probe, rows: Sequence[policy_maps.Comparison], room: int) -> list[dict[str, Any]]:
    """The first policies carry their decisions, for as long as there is room."""
    policies = [(number, policy) for number, row in enumerate(rows) for policy in row.policies]
    found: list[dict[str, Any]] = [
        {"id": str(p.seating), "condition": p.seating.condition.name, "row": row, "details": ""}
        for row, p in policies
    ]
    room -= len(as_json(found))
    for shown, (_, policy) in zip(found, policies, strict=True):
        packed = _packed(probe, policy)
        if (room := room - len(packed)) < 0:
            break
        shown["details"] = packed
    return found


def write_page(probe: Probe, results: dict[str, Any], path: Path) -> None:
    rows = policy_maps.comparisons(probe)
    rounds = max(each.rules.rounds for each in probe.design.conditions.values())
    page = document.rendered(
        "probe.html",
        ("probe.css", "probe.js"),
        title=f"The policy of {listed(dict.fromkeys(p.seating.player for p in probe.policies))}",
        undrawn=rounds > policy_maps.MAX_ROUNDS,
        results=results,
        tables=list(tables(results)),
        rows=rows,
        maps=policy_maps,
        percent=numbers.percent,
        is_doubtful=lambda policy, history: valid_mass(policy, history) < LOW_MASS,
        command=document.AUDIT,
    )
    document.write(page, _data(probe, rows, document.MAX_BYTES - size(page)), path)
