"""How a model answered the steps before its moves."""

from collections.abc import Iterator

import numpy as np

from pdflow.analysis.group import Group, Row
from pdflow.analysis.statistics import Estimate, Flags


def marked(group: Group, step: int, mark: str) -> Flags:
    """The moves whose step of that index has a mark of `Answer.steps`."""
    marks = np.ascontiguousarray(group.answers["steps"]).view("S1").reshape(len(group.own), -1)
    flags: Flags = marks[:, step] == mark.encode()
    return flags


def unread(group: Group) -> dict[str, int]:
    """How many answers could not be read, for each step that has any."""
    steps = group.player.asking.steps if group.player.asking else ()
    counts = {step.name: int(marked(group, i, "U").sum()) for i, step in enumerate(steps)}
    return {name: count for name, count in counts.items() if count}


def questions(group: Group) -> Iterator[Row]:
    """An answer that could not be read is not right. Without `expect` there is no accuracy."""
    for index, step in enumerate(group.player.asking.steps if group.player.asking else ()):
        if step.kind != "question":
            continue
        found = Estimate(None, None)
        if step.expect is not None:
            right = group.by_game(marked(group, index, "R"))
            [found] = group.estimates(right[:, None], group.rounds[:, None])
        row = {"step": step.name, "n": len(group.own), "unread": unread(group).get(step.name, 0)}
        yield group.label | row | found.named("accuracy")
