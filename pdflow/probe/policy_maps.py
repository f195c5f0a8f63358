"""The picture of a policy, as a page and as figures: a square for each round, a cell a history.

The player's own moves choose the row and its opponent's the column, the latest move first. So tit
for tat splits each square into left and right, and repeating oneself into top and bottom.
"""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdflow.analyses.moves import LOW_MASS
from pdflow.games.matrix import ACTIONS
from pdflow.presentation import numbers
from pdflow.presentation.parts import Notice, Report, blend
from pdflow.probe.audit import details
from pdflow.probe.plan import History
from pdflow.probe.stored import Probe
from pdflow.probe.walk import Policy
from pdflow.report import page
from pdflow.report.embedded import as_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_BRANCHES = 8
MAX_CONDITIONS = 6
MAX_ROUNDS = 6
"""Cells of later rounds would be too small to see."""
_MOST_LABELLED = 3
"""The most moves in a label, which leaves room for eight labels across."""
STOPS = ((143, 54, 0), (245, 243, 238), (0, 90, 148))
"""The colours of P(C) = 0, one half and 1."""
HOW_TO_READ = (
    "Each square is one round, and each cell one history, with the chance of C after it, in %. "
    "The top half of a square follows the player's own C, and the left half follows its "
    "opponent's C. Each half is split again by the move before. So a player that reciprocates is "
    "bluer on the left, and one that repeats itself is bluer at the top. A label reads from the "
    "oldest move to the latest."
)


def _by_seat(probe: Probe) -> dict[str, list[Policy]]:
    """Group one player's policies in one seat, a condition each, under the picture's title."""
    rows: dict[str, list[Policy]] = {}
    order = list(probe.design.models)
    for policy in sorted(probe.policies, key=lambda each: order.index(each.seating.player)):
        seating = policy.seating
        like = f", against an opponent like {seating.opponents[0]}" if seating.told_apart else ""
        rows.setdefault(f"{seating.player} in seat {seating.seat}{like}", []).append(policy)
    return rows


def drawn_rounds(policy: Policy) -> range:
    return range(1, min(MAX_ROUNDS, policy.seating.condition.rules.rounds) + 1)


def square(round: int) -> list[list[History]]:
    """List the histories before a round, row by row."""
    moves = [each[::-1] for each in product(ACTIONS, repeat=round - 1)]
    return [[tuple(map(str.__add__, own, other)) for other in moves] for own in moves]


def endings(round: int) -> list[str]:
    """Label a square's rows or columns by the last moves before its round, the oldest first."""
    return ["".join(each[::-1]) for each in product(ACTIONS, repeat=min(round - 1, _MOST_LABELLED))]


def colour(p_cooperate: float) -> str:
    return blend(STOPS[1], STOPS[2 * (p_cooperate > 0.5)], abs(2 * p_cooperate - 1))


def _packed(probe: Probe, policy: Policy) -> str:
    """Compress a policy's decisions, whose prompts repeat each other, for the page to unpack."""
    histories = (h for h in policy.beliefs if len(h) < MAX_ROUNDS)
    shown = [details(probe, policy, history, MAX_BRANCHES) for history in histories]
    return base64.b64encode(zlib.compress(json.dumps(shown).encode(), 4)).decode()


def _data(probe: Probe, rows: Iterable[list[Policy]], room: int) -> list[dict[str, Any]]:
    """List the policies for the page. The first carry their decisions, while there is room."""
    policies = [(number, policy) for number, row in enumerate(rows) for policy in row]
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


def write_page(probe: Probe, report: Report, path: Path) -> None:
    """Write the probe's page, in which a history opens its decision."""
    rows = _by_seat(probe)
    rounds = max(each.rules.rounds for each in probe.design.conditions.values())
    text = page.rendered(
        "probe.html",
        ("probe.css", "probe.js"),
        report=report,
        title=report.title,
        undrawn=rounds > MAX_ROUNDS,
        rows=rows,
        maps={
            "square": square,
            "colour": colour,
            "endings": endings,
            "drawn_rounds": drawn_rounds,
            "MAX_ROUNDS": MAX_ROUNDS,
            "HOW_TO_READ": HOW_TO_READ,
        },
        percent=numbers.percent,
        is_doubtful=lambda policy, history: policy.valid_mass(history) < LOW_MASS,
        command=page.AUDIT,
    )
    room = page.MAX_BYTES - page.byte_size(text)
    page.write_document(text, _data(probe, rows.values(), room), path)


def _figure(title: str, row: list[Policy], warnings: Sequence[Notice]) -> "Figure":
    """Draw a line of squares for each condition, so that each round stands above its like."""
    # Every probe writes a page, which must not wait for matplotlib.
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.figure import Figure

    from pdflow.report.figures import drawable

    colours = LinearSegmentedColormap.from_list("", [colour(p) for p in (0, 0.5, 1)])
    policies = row[:MAX_CONDITIONS]
    rounds = max(drawn_rounds(policy)[-1] for policy in policies)
    figure = Figure((1.4 + 1.15 * max(rounds, 3), 0.8 + 1.3 * len(policies)), layout="constrained")
    grid = figure.subplots(len(policies), rounds, squeeze=False)
    for policy, axes in zip(policies, grid, strict=True):
        axes[0].set_ylabel(drawable(policy.seating.condition.name).replace(",", "\n"))
        for round, ax in enumerate(axes, 1):
            if round not in drawn_rounds(policy):
                ax.set_visible(False)
                continue
            cells = [[policy.p_cooperate[h] for h in line] for line in square(round)]
            image = ax.pcolormesh(cells, cmap=colours, vmin=0, vmax=1)
            halves = [len(cells) / 4, 3 * len(cells) / 4] if round > 1 else []
            ax.set(
                aspect=1,
                ylim=(len(cells), 0),
                title=f"Round {round}" if policy is policies[0] else "",
            )
            ax.set_xticks(halves, "CD"[: len(halves)])
            ax.set_yticks(halves, "CD"[: len(halves)])
            ax.tick_params(length=0)
            ax.spines[:].set_visible(False)
    figure.colorbar(image, ax=grid, label="P(C)", shrink=0.8)
    figure.suptitle(drawable(title))
    notes = ["Rows: the player's last move. Columns: its opponent's. Then the move before."]
    if left_out := len(row) - len(policies):
        notes.append(f"Conditions not drawn: {left_out}.")
    drawn = {(policy.seating.player, policy.seating.condition.name) for policy in policies}
    if any((warning.player, warning.condition) in drawn for warning in warnings):
        notes.append(f"In places the valid answers held under {LOW_MASS:.0%} of the probability.")
    figure.supxlabel("\n".join(notes), fontsize=7)
    return figure


def figures(probe: Probe, report: Report) -> Iterator[tuple[str, "Figure"]]:
    for number, (title, row) in enumerate(_by_seat(probe).items(), 1):
        yield f"policy-{number}", _figure(title, row, report.warnings)
