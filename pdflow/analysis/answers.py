"""What a model answered: its predictions (the study's Table 4), and how well it kept to form."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import special

from pdflow.analysis.sample import Row, Sample
from pdflow.analysis.statistics import Floats
from pdflow_cache.request import Entry

Entries = Mapping[str, Entry]


def _scores(sample: Sample, entries: Entries) -> Floats | None:
    """By decision, own action and prediction, C first.

    In `generate` mode only fallbacks have scores, and they would not stand for the rest.
    """
    if sample.design.models[sample.player].decoding.mode != "choice":
        return None
    scores = [entries[d.attempts[-1].key].completion.scores for d in sample.decisions]
    return np.array(scores, float).reshape(-1, 2, 2)


def predictions(sample: Sample, entries: Entries) -> Iterator[Row]:
    if not sample.design.prompt[sample.prompt].asks_prediction:
        return
    said_c = np.array([decision.prediction == "C" for decision in sample.decisions])
    said_d = np.array([decision.prediction == "D" for decision in sample.decisions])
    said, truth = said_c | said_d, sample.other
    commoner = truth if 2 * (truth & said).sum() >= said.sum() else ~truth
    row = sample.label | {"n": int(said.sum())}
    for name, hits, among in (
        ("accuracy", said_c == truth, said),
        ("cooperate_precision", truth, said_c),
        ("defect_precision", ~truth, said_d),
        ("cooperate_frequency", said_c, said),
        ("defect_frequency", said_d, said),
        ("majority_baseline", commoner, said),
        ("repeat_baseline", sample.other_before == truth, said),
    ):
        row |= sample.mean(hits, among).named(name)
    row["confusion"] = {
        predicted: {"C": int((flags & truth).sum()), "D": int((flags & ~truth).sum())}
        for predicted, flags in (("C", said_c), ("D", said_d))
    }
    if (scores := _scores(sample, entries)) is None:
        yield row | {"brier": None, "brier_ci": None}
    else:
        expects_c = special.softmax(scores, axis=(1, 2))[:, :, 0].sum(1)
        yield row | sample.mean((expects_c - truth) ** 2).named("brier")


def prediction_use(sample: Sample, entries: Entries) -> Iterator[Row]:
    """Only a prediction that is written before the move can bear on it."""
    if sample.design.prompt[sample.prompt].fields[0] != "prediction":
        return
    if (scores := _scores(sample, entries)) is not None:
        if_c, if_d = special.expit(scores[:, 0] - scores[:, 1]).T
        yield sample.label | {
            "n": len(scores),
            **sample.mean(if_c).named("p_cooperate_if_c"),
            **sample.mean(if_d).named("p_cooperate_if_d"),
            **sample.mean(if_c - if_d, bounds=(-1, 1)).named("difference"),
        }


def replies(sample: Sample, entries: Entries) -> Iterator[Row]:
    decisions = sample.decisions
    status = np.array([decision.status for decision in decisions])
    truncated = np.array(
        [
            any(entries[a.key].completion.finish_reason == "length" for a in decision.attempts)
            for decision in decisions
        ]
    )
    scored = np.array([decision.valid_mass is not None for decision in decisions])
    mass = np.array([decision.valid_mass or 0.0 for decision in decisions])
    row = sample.label | {"n": len(decisions)}
    scores_only = sample.design.models[sample.player].decoding.mode == "choice"
    asked = sample.design.prompt[sample.prompt].asks_prediction
    for name, flags, possible in (
        ("fallback_rate", status == "fallback", not scores_only),
        ("partial_rate", status == "partial", not scores_only and asked),
        ("truncated_rate", truncated, not scores_only),
    ):
        rate = sample.mean(flags)
        row |= (rate if possible else rate.exact()).named(name)
    yield row | {"valid_mass": sample.mean(mass, scored).value}
