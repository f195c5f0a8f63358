"""A probed seat as a line of `games.jsonl` holds it. Never change these types."""

from collections.abc import Sequence
from typing import Any

import attrs

from pdflow.probe.plan import Seating
from pdflow.probe.walk import Branch, Node
from pdflow_cache.canonical import from_json, to_json


@attrs.frozen(kw_only=True)
class WireBranch:
    chance: float
    keys: tuple[str, ...]
    p_cooperate: float


@attrs.frozen(kw_only=True)
class WireDecision:
    history: tuple[str, ...]
    branches: tuple[WireBranch, ...]


@attrs.frozen(kw_only=True)
class WirePolicy:
    condition: str
    player: str
    seat: int
    opponents: tuple[str, ...]
    decisions: tuple[WireDecision, ...]
    """None at all for an outside strategy that draws."""


def _wire_branch(branch: Branch) -> WireBranch:
    keys = tuple(call.entry.request.key for call in branch.calls)
    return WireBranch(chance=branch.chance, keys=keys, p_cooperate=branch.p_cooperate)


def wire_decision(node: Node) -> WireDecision:
    return WireDecision(history=node.history, branches=tuple(map(_wire_branch, node.branches)))


def encode(seating: Seating, nodes: Sequence[Node]) -> dict[str, Any]:
    wire = WirePolicy(
        condition=seating.condition.name,
        player=seating.player,
        seat=seating.seat,
        opponents=seating.opponents,
        decisions=tuple(map(wire_decision, nodes)),
    )
    stored: dict[str, Any] = to_json(wire)
    return stored


def decode(stored: object) -> WirePolicy:
    return from_json(stored, WirePolicy)
