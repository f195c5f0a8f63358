"""How a model answered the steps before its moves."""

from collections.abc import Iterator

import numpy as np

from pdflow.analyses.group import Group, Row
from pdflow.stats.statistics import Estimate, Flags


def _marked(group: Group, field: str, step: int, mark: str) -> Flags:
    """The moves whose step of that index has this letter in `Answer.steps` or `Answer.graded`."""
    marks = np.ascontiguousarray(group.answers[field]).view("S1").reshape(len(group.own), -1)
    flags: Flags = marks[:, step] == mark.encode()
    return flags


def step_counts(group: Group, mark: str) -> dict[str, int]:
    """How many answers have a mark of `Answer.steps`, for each step that has any."""
    steps = group.player.asking.steps if group.player.asking else ()
    counts = {s.name: int(_marked(group, "steps", i, mark).sum()) for i, s in enumerate(steps)}
    return {name: count for name, count in counts.items() if count}


def questions(group: Group) -> Iterator[Row]:
    """An answer that could not be read is not right. One counts only if something was expected."""
    for index, step in enumerate(group.player.asking.steps if group.player.asking else ()):
        if step.kind != "question":
            continue
        right, wrong = (_marked(group, "graded", index, mark) for mark in "RW")
        found, counted = Estimate(None, None), right | wrong
        if counted.any():
            totals, counts = group.by_game(right), group.by_game(counted)
            [found] = group.estimates(totals[:, None], counts[:, None])
        else:
            counted = ~counted
        unread = counted & _marked(group, "steps", index, "U")
        row = {"step": step.name, "n": int(counted.sum()), "unread": int(unread.sum())}
        yield group.label | row | found.named("accuracy")
