"""The progress bar of `pdflow run` and `pdflow probe`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars

from pdflow.cli.shared import console
from pdflow.experiment.design import Design
from pdflow.runner.progress import Forecast
from pdflow.runner.run import Progress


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
            share, words = forecast.in_words(progress, time.monotonic())
            bar.update(task, completed=share, description=words)

        yield show
