"""A run's progress, and its bar in a terminal or a notebook."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from html import escape

import attrs
from rich import progress as bars
from rich.console import Console

from pdflow.experiment.design import Design
from pdflow.terminal import visible

_REDRAW_SECONDS = 0.25


@attrs.define
class Progress:
    """The counts of what a run has done so far."""

    games: int = 0
    model_decisions: int = 0
    hits: int = 0
    computed: int = 0
    trial_rounds: int = 0
    devices: tuple[str, ...] = ()
    """The devices that local models run on, once one is needed."""


Show = Callable[[Progress], None]


class Forecast:
    """An estimate of the time left. rich's own takes one batch's answers for a steady flow."""

    def __init__(self, design: Design, now: float, decisions: int = 0) -> None:
        """Start the clock. A probe gives its number of `decisions`, as it plays no games."""
        self._by_models = bool(design.models)
        self._games, self._decisions = design.game_count, decisions
        # Games advance side by side and end together, so time is told by the models' decisions.
        conditions = design.conditions.values()
        expected = sum(design.model_moves(each) * each.rules.expected_rounds for each in conditions)
        self._total = decisions or expected or design.game_count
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

    def in_words(self, progress: Progress, now: float) -> tuple[float, str]:
        """The share that is done, and the text beside the bar."""
        if progress.trial_rounds and not (progress.games or progress.model_decisions):
            rounds = progress.trial_rounds
            return 0, f"checking the first replies, {rounds} round{'s' if rounds > 1 else ''}"
        share, left = self.at(progress, now)
        done = f"{progress.games}/{self._games} games"
        if self._decisions:
            done = f"{progress.model_decisions}/{self._decisions} decisions"
        return share, f"{done}, {progress.hits} cache hits" + (f", {left} left" if left else "")


@contextmanager
def terminal_bar(design: Design, decisions: int = 0) -> Iterator[Show]:
    """Name the devices on standard error, and show progress there if it is a terminal."""
    named = 0

    def name_devices(progress: Progress) -> None:
        nonlocal named
        for device in progress.devices[named:]:
            print(f"device: {visible(device)}", file=sys.stderr)
        named = len(progress.devices)

    if not sys.stderr.isatty():
        yield name_devices
        return
    columns = bars.SpinnerColumn(), bars.BarColumn(20), bars.TaskProgressColumn()
    forecast = Forecast(design, time.monotonic(), decisions)
    with bars.Progress(
        *columns, "{task.description}", console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("starting", total=1)

        def show(progress: Progress) -> None:
            name_devices(progress)
            share, words = forecast.in_words(progress, time.monotonic())
            bar.update(task, completed=share, description=words)

        yield show


@contextmanager
def notebook_bar(design: Design) -> Iterator[Show]:
    """Show progress in a notebook, and nothing elsewhere. rich's bar would need ipywidgets."""
    if not Console().is_jupyter:
        yield lambda progress: None
        return
    from IPython.display import DisplayHandle

    bar, forecast = DisplayHandle(), Forecast(design, time.monotonic())
    bar.display(_drawn(0, "starting"), raw=True)
    latest, due = None, None

    def draw(ending: str = "") -> None:
        nonlocal due
        if due:
            due.cancel()
        share, words = forecast.in_words(latest or Progress(), time.monotonic())
        bar.update(_drawn(share, words + _on_devices(latest) + ending), raw=True)
        due = None

    def show(progress: Progress) -> None:
        # A batch's answers come all at once, so the bar waits for the last of them.
        nonlocal latest, due
        latest, due = progress, due or asyncio.get_running_loop().call_later(_REDRAW_SECONDS, draw)

    try:
        yield show
    except BaseException:
        draw(", stopped")
        raise
    if due:
        due.cancel()
    words = f"{latest.games} games, {latest.hits} cache hits" if latest else "finished before"
    bar.update(_drawn(1, words + _on_devices(latest)), raw=True)


def _on_devices(progress: Progress | None) -> str:
    return f", on {', '.join(progress.devices)}" if progress and progress.devices else ""


def _drawn(share: float, words: str) -> dict[str, str]:
    text, bar = f"{share:.0%} {words}", f'<progress value="{share:.3f}"></progress>'
    return {"text/plain": text, "text/html": f"{bar} {escape(text)}"}
