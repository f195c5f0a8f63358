"""A stored probe. It is opened by walking its records again, so each figure has been verified."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs

from pdflow.concurrency import run_sync
from pdflow.errors import DivergenceError, InputError
from pdflow.experiment.design import Design
from pdflow.games.matrix import OUTCOME_FOR, OUTCOMES
from pdflow.games.view import View
from pdflow.players.agent import Choice, just
from pdflow.players.context import Agent, Context
from pdflow.probe.plan import Seating, plan
from pdflow.probe.walk import Belief, Branch, History, Node, forced, p_cooperate
from pdflow.runner.replay import Verification, opened_as_verified
from pdflow.runs.stored import PROBE, StoredRun, stored_design
from pdflow_cache.canonical import differences, from_json, to_json
from pdflow_cache.request import Entry
from pdflow_replay.folder import GAMES, MANIFEST, RunFolder
from pdflow_replay.verifier import Recording, verify


# A probed seat, as a line of `games.jsonl` holds it. Never change these three types.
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
    """The seat's decisions. An outside strategy that draws has none."""


def _wire_branch(branch: Branch) -> WireBranch:
    keys = tuple(call.entry.request.key for call in branch.calls)
    return WireBranch(chance=branch.chance, keys=keys, p_cooperate=branch.p_cooperate)


def _wire_decision(node: Node) -> WireDecision:
    return WireDecision(history=node.history, branches=tuple(map(_wire_branch, node.branches)))


def encode(seating: Seating, nodes: Sequence[Node]) -> dict[str, Any]:
    wire = WirePolicy(
        condition=seating.condition.name,
        player=seating.player,
        seat=seating.seat,
        opponents=seating.opponents,
        decisions=tuple(map(_wire_decision, nodes)),
    )
    stored: dict[str, Any] = to_json(wire)
    return stored


@attrs.frozen
class Unfolded:
    """The whole policy of one seating."""

    seating: Seating
    nodes: Sequence[Node]
    """The decisions, from the first round on. An outside strategy that draws has none."""

    @cached_property
    def beliefs(self) -> dict[History, Belief]:
        return forced(self.nodes[0])

    @cached_property
    def p_cooperate(self) -> dict[History, float]:
        return {history: p_cooperate(belief) for history, belief in self.beliefs.items()}

    def entries(self) -> Iterator[Entry]:
        """List the requests and completions, in the order in which a replay asks."""
        branches = (branch for node in self.nodes for branch in node.branches)
        return (call.entry for branch in branches for call in branch.calls)


@attrs.frozen
class Probe:
    """A stored probe, with its policies unfolded again."""

    run: StoredRun
    unfolded: Sequence[Unfolded]

    @property
    def design(self) -> Design:
        return self.run.design

    @property
    def policies(self) -> list[Unfolded]:
        """The models' policies, without those of outside strategies."""
        return [each for each in self.unfolded if each.seating.is_model]

    @property
    def verification(self) -> Verification:
        outside = (each.seating for each in self.unfolded if each.nodes)
        notices = [
            f"The moves of {name} ({self.design.external[name].label}) were taken as recorded: "
            "its code was not run."
            for name in dict.fromkeys(each.player for each in outside if not each.is_model)
        ]
        decisions = sum(len(each.nodes) for each in self.policies)
        return Verification(self.run.digest, 0, decisions, tuple(notices))


def _recorded_policy(record: WirePolicy) -> Agent:
    """Return an agent that repeats the table of outside code, which a folder cannot call up."""
    cooperates = {e.history for e in record.decisions if any(b.p_cooperate for b in e.branches)}

    async def agent(view: View, context: Context) -> Choice:
        history = tuple(OUTCOMES[OUTCOME_FOR[view.seat][round]] for round in view.past())
        return just("C" if history in cooperates else "D")

    return agent


def open_probe(path: Path) -> Probe:
    """Open a probe by walking it again. Raise a `DivergenceError` at the first difference."""
    folder = RunFolder(path, kind=PROBE)
    design, unfolded = stored_design(folder), []
    try:
        seatings = plan(design)
    except InputError as error:
        raise folder.damaged(MANIFEST, f"experiment: {str(error).rstrip('.')}") from None

    async def walk_again(seating: Seating, stored: Any, recording: Recording) -> object:
        try:
            record = from_json(stored, WirePolicy)
        except ValueError as error:
            raise DivergenceError(GAMES, str(seating), "its form", str(error), "a policy") from None
        nodes = []
        if seating.is_model:
            model = folder.manifest.models[seating.player]
            nodes = await seating.model_walk(design, model, recording.complete).nodes()
        elif record.decisions:
            nodes = await seating.outside_walk(design, _recorded_policy(record)).nodes()
        for then, node in zip(record.decisions, nodes, strict=False):
            if then != (expected := _wire_decision(node)):
                found = next(differences(to_json(then), to_json(expected)))
                where = seating.decision_id(node.history)
                raise DivergenceError(GAMES, where, found.field, found.left, found.right)
        unfolded.append(Unfolded(seating, nodes))
        return encode(seating, nodes)

    digest = run_sync(verify(folder, seatings, walk_again))
    return Probe(opened_as_verified(path, digest), unfolded)
