"""The picture of each policy, for a paper."""

from collections.abc import Sequence
from typing import Any

from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from pdflow.analyses.facts import LOW_MASS
from pdflow.analyses.group import Row
from pdflow.probe import policy_maps
from pdflow.probe.stored import Probe
from pdflow.report.figures import Figures, drawable

MAX_CONDITIONS = 6
_COLOURS = LinearSegmentedColormap.from_list("", [policy_maps.colour(p) for p in (0, 0.5, 1)])


def _figure(row: policy_maps.Comparison, warnings: Sequence[Row]) -> Figure:
    """A line of squares for each condition, so that each round stands above its like."""
    policies = row.policies[:MAX_CONDITIONS]
    rounds = max(policy_maps.drawn_rounds(policy)[-1] for policy in policies)
    figure = Figure((1.4 + 1.15 * max(rounds, 3), 0.8 + 1.3 * len(policies)), layout="constrained")
    grid = figure.subplots(len(policies), rounds, squeeze=False)
    for policy, axes in zip(policies, grid, strict=True):
        axes[0].set_ylabel(drawable(policy.seating.condition.name).replace(",", "\n"))
        for round, ax in enumerate(axes, 1):
            if round not in policy_maps.drawn_rounds(policy):
                ax.set_visible(False)
                continue
            cells = [[policy.p_cooperate[h] for h in line] for line in policy_maps.square(round)]
            image = ax.pcolormesh(cells, cmap=_COLOURS, vmin=0, vmax=1)
            halves = [len(cells) / 4, 3 * len(cells) / 4] * (round > 1)
            ax.set(aspect=1, ylim=(len(cells), 0), title=f"Round {round}" * (policy is policies[0]))
            ax.set_xticks(halves, "CD"[: len(halves)])
            ax.set_yticks(halves, "CD"[: len(halves)])
            ax.tick_params(length=0)
            ax.spines[:].set_visible(False)
    figure.colorbar(image, ax=grid, label="P(C)", shrink=0.8)
    figure.suptitle(drawable(row.title))
    notes = ["Rows: the player's last move. Columns: its opponent's. Then the move before."]
    if left_out := len(row.policies) - len(policies):
        notes.append(f"Conditions not drawn: {left_out}.")
    drawn = {(policy.seating.player, policy.seating.condition.name) for policy in policies}
    if any((warning["player"], warning["condition"]) in drawn for warning in warnings):
        notes.append(f"In places the valid answers held under {LOW_MASS:.0%} of the probability.")
    figure.supxlabel("\n".join(notes), fontsize=7)
    return figure


def figures(probe: Probe, results: dict[str, Any]) -> Figures:
    for number, row in enumerate(policy_maps.comparisons(probe), 1):
        yield f"policy-{number}", _figure(row, results["warnings"])
