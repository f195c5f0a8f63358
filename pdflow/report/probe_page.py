"""A probe as one HTML file: the picture of each policy, in which a history opens its decision."""

import base64
import hashlib
import json
import zlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from pdflow.analysis.methods import listed
from pdflow.report import numbers, policy_maps
from pdflow.report.output import replacing
from pdflow.report.probe_tables import tables
from pdflow.review.probe import Probe, Unfolded
from pdflow.review.probe_audit import details

MAX_BRANCHES = 8
MAX_DETAIL_BYTES = 40_000_000


def _asset(name: str) -> str:
    return (files("pdflow.report") / "assets" / name).read_text(encoding="utf-8")


def _packed(probe: Probe, policy: Unfolded) -> str:
    """Prompts repeat each other, so they are compressed, and unpacked when first opened."""
    histories = (h for h in policy.beliefs if len(h) < policy_maps.MAX_ROUNDS)
    shown = [details(probe, policy, history, MAX_BRANCHES) for history in histories]
    return base64.b64encode(zlib.compress(json.dumps(shown).encode(), 4)).decode()


def _data(probe: Probe, rows: Sequence[policy_maps.Comparison]) -> list[dict[str, Any]]:
    found, spent = [], 0
    for number, row in enumerate(rows):
        for policy in row.policies:
            packed = _packed(probe, policy) if spent < MAX_DETAIL_BYTES else None
            spent += len(packed or "")
            name = policy.seating.condition.name
            found.append(
                {"id": str(policy.seating), "condition": name, "row": number, "details": packed}
            )
    return found


def write_page(probe: Probe, results: dict[str, Any], path: Path) -> None:
    script, rows = _asset("probe.js"), policy_maps.comparisons(probe)
    rounds = max(each.rules.rounds for each in probe.design.conditions.values())
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(_asset("probe.html")).generate(
        title=f"The policy of {listed(dict.fromkeys(p.seating.player for p in probe.policies))}",
        undrawn=rounds > policy_maps.MAX_ROUNDS,
        results=results,
        tables=list(tables(results)),
        rows=rows,
        maps=policy_maps,
        percent=numbers.percent,
        link=lambda id: "#" + quote(id, safe="/"),
        # With no "<" in it, a prompt cannot end the script element that holds it.
        data=json.dumps(_data(probe, rows), separators=(",", ":")).replace("<", "\\u003c"),
        style="".join(map(_asset, ("page.css", "viewer.css", "probe.css"))),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file,
    ):
        file.writelines(page)
