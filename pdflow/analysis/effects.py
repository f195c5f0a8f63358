"""What a prompt changes in a model's play, paired by game."""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from pdflow.analysis.sample import Row, Sample
from pdflow.analysis.statistics import holm, paired_test, ratios


def contrasts(prompts: Sequence[str]) -> list[tuple[str, str]]:
    """Baseline and prompt: all against `plain` (or the first), and the rest against `tom` too."""
    base = "plain" if "plain" in prompts else "tom" if "tom" in prompts else prompts[0]
    others = [prompt for prompt in prompts if prompt != base]
    controls = [prompt for prompt in others if prompt != "tom" and "tom" in others]
    return [(base, prompt) for prompt in others] + [("tom", prompt) for prompt in controls]


def changes(before: Sample, after: Sample) -> Iterator[Row]:
    """Two games of one pair and number share their draws, and so their length."""
    payoffs = attrs.astuple(before.design.payoffs)
    scripted, fixed = before.scripted & after.scripted, before.fixed & after.fixed
    # Counts are subtracted before they are weighted, so that equal games differ by exactly 0.
    shift = after.outcomes - before.outcomes
    for measure, weights in ("p_cooperate", (1, 1, 0, 0)), ("points_per_round", payoffs):
        differences, span = (shift * weights).sum(-1), max(weights) - min(weights)
        [change] = ratios(differences[..., None], before.moves[..., None], fixed, (-span, span))
        yield after.label | {
            "baseline": before.prompt,
            "measure": measure,
            "games": differences.size,
            **change.named("change"),
            "p_value": paired_test(differences, scripted),
        }


def effects(models: Mapping[tuple[str, str], Sample]) -> list[Row]:
    """From the models' samples, by prompt and player. All rows form one family for Holm."""
    prompts, players = (list(dict.fromkeys(key[i] for key in models)) for i in (0, 1))
    rows = [
        row
        for player in players
        for baseline, prompt in contrasts(prompts)
        for row in changes(models[baseline, player], models[prompt, player])
    ]
    corrected = holm([row["p_value"] for row in rows])
    return [row | {"p_holm": p} for row, p in zip(rows, corrected, strict=True)]
