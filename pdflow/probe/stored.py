"""A stored probe. It is opened by walking its records again, so each figure has been verified."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from pdflow.concurrency import run_sync
from pdflow.errors import DivergenceError, InputError
from pdflow.games.matrix import OUTCOME_FOR, OUTCOMES
from pdflow.games.view import View
from pdflow.players.agent import Choice, just
from pdflow.players.context import Agent, Context
from pdflow.probe.plan import Seating, plan
from pdflow.probe.walk import Branch, Node, Policy, unfold
from pdflow.runner.driver import Lineup
from pdflow.runner.replay import Verification
from pdflow.runs.stored import PROBE, StoredRun, stored_design
from pdflow_cache.canonical import differences, from_json, to_json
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


def encode(policy: Policy) -> Any:
    """Return a policy as its line of `games.jsonl`."""
    seating = policy.seating
    wire = WirePolicy(
        condition=seating.condition.name,
        player=seating.player,
        seat=seating.seat,
        opponents=seating.opponents,
        decisions=tuple(map(_wire_decision, policy.nodes)),
    )
    return to_json(wire)


class Probe(StoredRun):
    """A stored probe, with its policies unfolded."""

    def __init__(self, path: Path, unfolded: Sequence[Policy]) -> None:
        super().__init__(path)
        self.unfolded = unfolded
        self.policies = [each for each in unfolded if each.seating.is_model]
        """The models' policies, without those of strategies."""

    @property
    def verification(self) -> Verification:
        walked = {each.seating.player for each in self.unfolded if each.nodes}
        notices = tuple(
            f"The moves of {name} ({player.label}) were taken as recorded: its code was not run."
            for name, player in self.design.external.items()
            if name in walked
        )
        return Verification(self.digest, 0, sum(len(each.nodes) for each in self.policies), notices)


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
        is_outside = seating.player in design.external
        code = {seating.player: _recorded_policy(record)} if is_outside else {}
        lineup = Lineup(design, folder.manifest.models, recording.complete, code)
        is_walked = record.decisions or not is_outside
        policy = await unfold(lineup, seating) if is_walked else Policy(seating)
        for then, node in zip(record.decisions, policy.nodes, strict=False):
            if then != (expected := _wire_decision(node)):
                found = next(differences(to_json(then), to_json(expected)))
                where = seating.decision_id(node.history)
                raise DivergenceError(GAMES, where, found.field, found.left, found.right)
        unfolded.append(policy)
        return encode(policy)

    digest = run_sync(verify(folder, seatings, walk_again))
    if (probe := Probe(path, unfolded)).digest != digest:  # the folder has changed meanwhile
        raise DivergenceError(MANIFEST, None, "digest", probe.digest, digest)
    return probe
