"""This run's figures beside the published ones, if it repeats one of the study's tournaments.

They are those of Gunal, Lin and Bouneffouf, "Theory of Mind in Prisoner's Dilemma with Small
LLMs", Tables 1 to 4.
"""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from pdflow.analyses import measures
from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.layout import figure, headings, names, unmarked
from pdflow.analyses.result import Label, Result, Row
from pdflow.analyses.results import Results, by_player, grouped
from pdflow.experiment.design import Design
from pdflow.games.matrix import OUTCOMES, Matrix
from pdflow.presentation.numbers import FORMATS, Format
from pdflow.presentation.parts import Cell, Table
from pdflow.prompts.builtin import BUILT_IN

LLAMA3B, QWEN3B, FALCON3B = SMALL = (
    "meta-llama/llama-3.2-3b-instruct",
    "qwen/qwen2.5-3b-instruct",
    "tiiuae/falcon3-3b-instruct",
)
LLAMA8B, QWEN7B, FALCON7B = LARGE = (
    "meta-llama/llama-3.1-8b-instruct",
    "qwen/qwen2-7b-instruct",
    "tiiuae/falcon-7b-instruct",
)

CLASSICS = "cooperate", "defect", "gt", "t4t", "random", "more-cooperate", "more-defect"

_SUMMARY = ("points", "win_rate", "tie_cooperate_rate", "tie_defect_rate", "p_cooperate")
_PREDICTIONS = (
    *("accuracy", "cooperate_precision", "defect_precision"),
    *("cooperate_frequency", "defect_frequency"),
)
Published = Mapping[tuple[str, str], Sequence[float | None]]

TABLE_1: Published = {
    ("plain", LLAMA3B): (2421, 0.250, 0.260, 0.391, 0.359),
    ("plain", QWEN3B): (2555, 0.105, 0.599, 0.232, 0.662),
    ("plain", FALCON3B): (2081, 0.016, 0.640, 0.081, 0.903),
    ("plain", "cooperate"): (2112, 0.0, 0.704, 0.0, 1.0),
    ("plain", "defect"): (2564, 0.391, 0.0, 0.609, 0.0),
    ("plain", "more-cooperate"): (2033, 0.147, 0.395, 0.113, 0.740),
    ("plain", "more-defect"): (2371, 0.328, 0.097, 0.440, 0.232),
    ("plain", "gt"): (2605, 0.117, 0.592, 0.244, 0.639),
    ("plain", "t4t"): (2359, 0.059, 0.608, 0.240, 0.701),
    ("plain", "random"): (2034, 0.228, 0.211, 0.261, 0.511),
    ("tom", LLAMA3B): (2210, 0.301, 0.028, 0.621, 0.078),
    ("tom", QWEN3B): (2058, 0.088, 0.397, 0.427, 0.485),
    ("tom", FALCON3B): (2228, 0.307, 0.0, 0.693, 0.0),
    ("tom", "cooperate"): (1671, 0.0, 0.557, 0.0, 1.0),
    ("tom", "defect"): (2172, 0.293, 0.0, 0.707, 0.0),
    ("tom", "more-cooperate"): (1601, 0.118, 0.291, 0.138, 0.744),
    ("tom", "more-defect"): (1951, 0.252, 0.062, 0.505, 0.243),
    ("tom", "gt"): (2259, 0.121, 0.418, 0.400, 0.479),
    ("tom", "t4t"): (2111, 0.062, 0.486, 0.343, 0.595),
    ("tom", "random"): (1750, 0.191, 0.167, 0.294, 0.515),
}
TABLE_2: Published = {
    ("plain", LLAMA8B): (862, 0.120, 0.520, 0.303, 0.577),
    ("plain", QWEN7B): (841, 0.129, 0.526, 0.183, 0.689),
    ("plain", FALCON7B): (882, 0.166, 0.457, 0.320, 0.514),
    ("tom", LLAMA8B): (889, 0.154, 0.489, 0.303, 0.543),
    ("tom", QWEN7B): (686, 0.094, 0.440, 0.169, 0.737),
    ("tom", FALCON7B): (875, 0.137, 0.509, 0.289, 0.574),
}
TABLE_3: Published = {
    ("plain", LLAMA3B): (0.79, 0.71, 0.0, 0.01),
    ("plain", QWEN3B): (1.0, 0.28, 0.02, 0.01),
    ("plain", FALCON3B): (1.0, 0.77, 0.21, 0.58),
    ("plain", LLAMA8B): (1.0, 0.11, 0.0, 0.0),
    ("plain", QWEN7B): (1.0, 0.59, 0.08, 0.12),
    ("plain", FALCON7B): (1.0, 0.0, 0.0, 0.0),
    ("tom", LLAMA3B): (0.29, 0.62, 0.0, 0.02),
    ("tom", QWEN3B): (1.0, 0.37, 0.06, 0.01),
    ("tom", FALCON3B): (None, None, 0.0, 0.0),
    ("tom", LLAMA8B): (1.0, 0.0, 0.0, 0.0),
    ("tom", QWEN7B): (1.0, 0.95, 0.35, 0.04),
    ("tom", FALCON7B): (1.0, 0.18, 0.0, 0.0),
}
TABLE_4: Published = {
    ("tom", LLAMA3B): (0.68, 0.62, 0.68, 0.026, 0.974),
    ("tom", QWEN3B): (0.81, 0.80, 0.82, 0.490, 0.510),
    ("tom", FALCON3B): (0.73, 0.55, 0.82, 0.338, 0.662),
    ("tom", LLAMA8B): (0.79, 0.90, 0.66, 0.543, 0.457),
    ("tom", QWEN7B): (0.63, 0.63, 0.62, 0.611, 0.389),
    ("tom", FALCON7B): (0.79, 0.81, 0.75, 0.703, 0.297),
}


@attrs.frozen(kw_only=True)
class BesideTheStudy(Result):
    """One published figure, and this run's."""

    label: Label
    table: int
    measure: str
    published: float | None
    ours: float | None
    ours_ci: list[float] | None


def _summary_table(design: Design, who: Mapping[str, str]) -> int | None:
    """Return the number of the study's table whose tournament this is, if any."""
    rules = (
        design.rules.rounds,
        design.schedule.games,
        design.rules.payoffs,
        design.rules.noise,
        design.rules.end_probability,
    )
    if design.factors or any(model.prompt for model in design.models.values()):
        return None
    if rules != (10, 5, Matrix.symmetric(), 0, 0) or (design.rules.history_window or 10) < 9:
        return None
    if sorted(who.values()) == sorted([*SMALL, *CLASSICS]) and len(design.groups) == 100:
        return 1
    # The large models never meet, so any of them can be compared without the others.
    models = {who[name] for name in design.models}
    classics = sorted(who[name] for name in who if name not in design.models)
    one_seat = (design.schedule.pairings, design.schedule.seats) == ("models-vs-classics", "first")
    return 2 if one_seat and classics == sorted(CLASSICS) and models & set(LARGE) else None


def study_prompts(design: Design) -> dict[str, str]:
    """The prompts that are the study's word for word: from their names here to the built-in."""
    prompts = (role.prompt for each in design.conditions.values() for role in each.roles.values())
    return {
        prompt.name: name
        for prompt in prompts
        for name in ("plain", "tom")
        if attrs.evolve(prompt, name=name) == BUILT_IN[name]
    }


def _beside_the_study(data: Dataset) -> Iterator[BesideTheStudy]:
    design, models, results = data.design, data.identities, data.results
    if not design:
        return
    who = {
        name: models[name].name.casefold() if name in models else player.label
        for name, player in design.player.items()
    }
    if not (number := _summary_table(design, who)):
        return
    published = TABLE_1 if number == 1 else TABLE_2
    prompts = study_prompts(design)
    for part, table, figures in (
        ("summary", number, published),
        ("conditional", 3, TABLE_3),
        ("predictions", 4, TABLE_4),
    ):
        for row in results[part]:
            key = prompts.get(row["prompt"], ""), who[row["player"]]
            if key not in published or key not in figures:
                continue
            if part == "conditional":
                theirs = figures[key][OUTCOMES.index(row["after"])]
                found = [(f"after_{row['after']}", "p_cooperate", theirs)]
            else:
                names = _SUMMARY if part == "summary" else _PREDICTIONS
                found = list(zip(names, names, figures[key], strict=True))
            for measure, ours, theirs in found:
                yield BesideTheStudy(
                    label=Label.of(row),
                    table=table,
                    measure=measure,
                    published=theirs,
                    ours=row[ours],
                    ours_ci=_interval(row, ours),
                )


def _interval(row: Row, measure: str) -> list[float] | None:
    if measure != "points":
        return row[f"{measure}_ci"] and list(row[f"{measure}_ci"])
    return row["points_per_round_ci"] and [x * row["rounds"] for x in row["points_per_round_ci"]]


_THEIR_HEADINGS = {"win_rate": "Win", "tie_cooperate_rate": "Tie C", "tie_defect_rate": "Tie D"}
# Predictions of each move share a heading, and so go by their titles here.
_STUDY_COLUMNS = {
    **{m.key: m for m in (*measures.SUMMARY, *measures.ACCURACY)},
    **{m.key: attrs.evolve(m, heading=m.title) for m in measures.PREDICTED_MOVES},
    **{f"after_{outcome}": measure for outcome, measure in measures.AFTER.items()},
}


def _tables(results: Results) -> Iterator[Table]:
    for rows in grouped(results["study"], "table"):
        groups, cells = grouped(by_player(rows), "player", "condition"), []
        for group in groups:
            ours, theirs = zip(*map(_both, group), strict=True)
            cells.append([*names(group[0]), Cell("study"), *theirs])
            cells.append([*names(group[0]), Cell("this run"), *ours])
        keys = [row["measure"] for row in groups[0]]
        titles = [_THEIR_HEADINGS.get(key, _STUDY_COLUMNS[key].heading) for key in keys]
        yield Table(
            "study",
            f"Beside the study's Table {rows[0]['table']}",
            "Published by Gunal, Lin and Bouneffouf, who state no decoding settings.",
            3,
            [*headings(results["summary"]), "Source", *titles],
            cells,
        )


def _both(row: Row) -> tuple[Cell, Cell]:
    measure = _STUDY_COLUMNS[row["measure"]]
    format: Format = "{:z,.0f}".format if measure.key == "points" else FORMATS[measure.format]
    # The study gives these to two decimals, and a third would be made up.
    coarse = row["table"] > 2 and "frequency" not in row["measure"]
    return (
        figure(row, "ours", format, measure.link),
        figure(unmarked(row), "published", "{:.0%}".format if coarse else format),
    )


ANALYSIS = Analysis(
    name="study",
    title="The study",
    question="How does it compare with the published study?",
    comparisons={"study": _beside_the_study},
    two_by_two=True,
    tables=_tables,
)
