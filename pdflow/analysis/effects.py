"""What a condition changes in a model's play, paired by game."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdflow.analysis.counting import tally
from pdflow.analysis.group import Group, Row
from pdflow.analysis.measures import EFFECTS
from pdflow.analysis.statistics import Strata, holm, paired_test, ratio_differences, ratios


def contrasts(prompts: Sequence[str]) -> list[tuple[str, str]]:
    """Baseline and prompt: all against `plain` (or the first), and the rest against `tom` too."""
    base = "plain" if "plain" in prompts else "tom" if "tom" in prompts else prompts[0]
    others = [prompt for prompt in prompts if prompt != base]
    controls = [prompt for prompt in others if prompt != "tom" and "tom" in others]
    return [(base, prompt) for prompt in others] + [("tom", prompt) for prompt in controls]


def changes(before: Group, after: Group) -> Iterator[Row]:
    """Two games of one pair and number share their draws."""
    keys = np.union1d(before.games.key, after.games.key)

    def aligned(old: NDArray[Any], new: NDArray[Any], absent: int = 0) -> NDArray[Any]:
        """Both groups' values, with a place for each game that either played."""
        both = np.full((2, len(keys), *old.shape[1:]), absent, old.dtype)
        both[0, np.searchsorted(keys, before.games.key)] = old
        both[1, np.searchsorted(keys, after.games.key)] = new
        return both

    strata = Strata.of(aligned(before.games.pair, after.games.pair).max(0))
    fixed = aligned(before.games.fixed, after.games.fixed, True).min(0)
    deterministic = aligned(before.games.deterministic, after.games.deterministic, True).min(0)
    for measure in (m for m in EFFECTS if m.applies(before) and m.applies(after)):
        old, new = tally(measure, before), tally(measure, after)
        counts = aligned(old.counts, new.counts)
        if old.weights == new.weights and np.array_equal(*counts):
            # Amounts are subtracted before they are weighted, so equal games differ by exactly 0.
            shift = np.diff(aligned(old.amounts, new.amounts), axis=0)[0]
            differences = (shift * new.weights).sum(-1)
        else:
            differences = ratio_differences(aligned(old.totals, new.totals), counts)
        bounds = new.bounds[0] - old.bounds[1], new.bounds[1] - old.bounds[0]
        [change] = ratios(differences[:, None], counts.mean(0)[:, None], strata, fixed, bounds)
        yield after.label | {
            "baseline": before.condition.name,
            "measure": measure.key,
            "games": len(keys),
            **change.named("change"),
            "p_value": paired_test(differences, strata, deterministic),
        }


def effects(groups: Sequence[Group]) -> list[Row]:
    """Each prompt against its baseline at the same levels. All rows form one family for Holm."""
    families: dict[object, dict[str, Group]] = {}
    for group in groups:
        family = families.setdefault((group.name, *group.condition.factors.items()), {})
        family[group.condition.prompt] = group
    rows = [
        row
        for family in families.values()
        for baseline, prompt in contrasts(list(family))
        for row in changes(family[baseline], family[prompt])
    ]
    corrected = holm([row["p_value"] for row in rows])
    return [row | {"p_holm": p} for row, p in zip(rows, corrected, strict=True)]
