"""Every figure of a run. docs/report.md lists the keys, which scripts rely on."""

from typing import Any

from pdflow.analysis import answers, cautions, play
from pdflow.analysis.effects import effects
from pdflow.analysis.methods import methods
from pdflow.analysis.sample import Row, samples
from pdflow.analysis.study import comparison
from pdflow.review.stored import StoredRun

Results = dict[str, Any]

_PARTS = (
    *("summary", "conditional", "by_round", "head_to_head", "effects", "predictions"),
    *("prediction_use", "resemblance", "replies", "study", "warnings"),
)


def results(run: StoredRun) -> Results:
    """What `report --json` prints."""
    design, longest = run.design, max(game.rounds for game in run.games)
    found: dict[str, list[Row]] = {part: [] for part in _PARTS}
    models = {}
    for sample in samples(design, run.games):
        found["summary"] += play.summary(sample)
        found["conditional"] += play.conditional(sample)
        found["by_round"] += play.by_round(sample, longest)
        found["head_to_head"] += play.head_to_head(sample)
        if sample.player in design.models:
            models[sample.prompt, sample.player] = sample
            found["predictions"] += answers.predictions(sample, run.entries)
            found["prediction_use"] += answers.prediction_use(sample, run.entries)
            found["resemblance"] += play.resemblance(sample)
            found["replies"] += answers.replies(sample, run.entries)
            found["warnings"] += cautions.about_model(sample, found["replies"][-1])
    found["warnings"][:0] = cautions.about_design(design, found["summary"], longest)
    found["effects"] = effects(models)
    found["study"] = list(comparison(design, run.manifest.models, found))
    tests = sum(row["p_value"] is not None for row in found["effects"])
    return {"digest": run.digest, **found, "methods": methods(run, tests=tests)}
