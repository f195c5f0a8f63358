"""How often a model's replies could be read, and how it answered the questions before its moves."""

from collections.abc import Iterator

import attrs

from pdflow.analyses import measures
from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.facts import marked_steps
from pdflow.analyses.layout import measure_table, unmarked
from pdflow.analyses.measures import Measure, measured
from pdflow.analyses.moves import Group
from pdflow.analyses.result import Figures, Label, Result
from pdflow.analyses.results import Results
from pdflow.presentation.parts import Table
from pdflow.stats.statistics import Estimate


@attrs.frozen(kw_only=True)
class Replies(Result):
    """How a model's decisions were made and read."""

    label: Label
    figures: Figures


@attrs.frozen(kw_only=True)
class Answers(Result):
    """How a model answered one question step, `n` times."""

    label: Label
    step: str
    n: int
    unread: int
    accuracy: Estimate


def _replies(group: Group, data: Dataset) -> Iterator[Replies]:
    if found := measured(measures.REPLIES, group):
        yield Replies(label=group.label, figures=found)


def _questions(group: Group, data: Dataset) -> Iterator[Answers]:
    """Yield each question's accuracy where something was expected. An unread answer is wrong."""
    for index, step in enumerate(group.player.asking.steps if group.player.asking else ()):
        if step.kind != "question":
            continue
        right, wrong = (marked_steps(group, "graded", index, mark) for mark in "RW")
        found, counted = Estimate(None, None), right | wrong
        if counted.any():
            totals, counts = group.by_game(right), group.by_game(counted)
            [found] = group.estimates(totals[:, None], counts[:, None])
        else:
            counted = ~counted
        unread = counted & marked_steps(group, "steps", index, "U")
        yield Answers(
            label=group.label,
            step=step.name,
            n=int(counted.sum()),
            unread=int(unread.sum()),
            accuracy=found,
        )


_OF_QUESTIONS = (
    Measure("n", "n", "", format="total"),
    Measure("unread", "Unread", "", format="total"),
    Measure("accuracy", "Accuracy", ""),
)


def _tables(results: Results) -> Iterator[Table]:
    rows = list(map(unmarked, results["replies"]))
    yield measure_table(
        results, "replies", "Replies", "Shares of decisions.", rows, measures.REPLIES
    )
    note = "Accuracy is the share of answers that gave what was expected. An unread one did not."
    rows = list(map(unmarked, results["questions"]))
    yield measure_table(results, "questions", "Questions", note, rows, _OF_QUESTIONS, step="Step")


ANALYSIS = Analysis(
    name="replies",
    title="Replies",
    question="Could its replies be read, and did it follow the game?",
    of_group={"replies": _replies, "questions": _questions},
    tables=_tables,
)
