"""The progress bar of `pdflow run` and `pdflow probe`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars

from pdflow.cli.shared import console
from pdflow.experiment.design import Design
from pdflow.jobs.run import Progress


class Forecast:
    """How far a run is. rich's own estimate takes the answers of one batch for a steady flow."""

    def __init__(self, design: Design, now: float, decisions: int = 0) -> None:
        """`decisions` is their number, where it is not that of the design's games."""
        self._by_models = bool(design.models)
        # Games advance side by side and end together, so time is told by the models' decisions.
        rounds = sum(each.rules.expected_rounds for each in design.conditions.values())
        self._total = decisions or design.model_seats * rounds or design.game_count
        self._first_batch = 0
        self._start = now, 0.0

    def at(self, progress: Progress, now: float) -> tuple[float, timedelta | None]:
        """The share that is done, and the time left."""
        done = progress.model_decisions if self._by_models else progress.games
        share = min(1.0, done / self._total)
        self._first_batch = self._first_batch or progress.computed
        if self._by_models and progress.computed == self._first_batch:
            self._start = now, share  # cache hits and the model's loading say nothing of its pace
        since, before = self._start
        if share == before:
            return share, None
        return share, timedelta(seconds=round((now - since) * (1 - share) / (share - before)))


@contextmanager
def progress_bar(design: Design, decisions: int = 0) -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield lambda progress: None
        return
    columns = bars.SpinnerColumn(), bars.BarColumn(20), bars.TaskProgressColumn()
    forecast = Forecast(design, time.monotonic(), decisions)
    with bars.Progress(
        *columns, "{task.description}", console=console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("starting", total=1)

        def show(progress: Progress) -> None:
            share, left = forecast.at(progress, time.monotonic())
            done = f"{progress.games}/{design.game_count} games"
            if decisions:
                done = f"{progress.model_decisions}/{decisions} decisions"
            counts = f"{done}, {progress.hits} cache hits"
            bar.update(task, completed=share, description=counts + f", {left} left" * bool(left))

        yield show
