"""The public names. `pdflow` imports this module when one of them is first used."""

import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdflow import values
from pdflow.concurrency import run_blocking
from pdflow.errors import (
    CacheError,
    DivergenceError,
    InputError,
    PdflowError,
    PlayError,
    RecordError,
)
from pdflow.experiment.loading import Experiment
from pdflow.folders import Record, Results, open_record, verify
from pdflow.models.execution import Execution, optional_folder, switch
from pdflow.models.usage import tokens
from pdflow.parser.parser import Reading, parse_reply
from pdflow.report.export import columns, uniform
from pdflow.runner.progress import notebook_bar
from pdflow.runner.replay import Verification
from pdflow.runner.run import run_experiment
from pdflow.values import user_path
from pdflow_cache.threads import off_loop

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "CacheError",
    "DivergenceError",
    "Experiment",
    "InputError",
    "PdflowError",
    "PlayError",
    "Reading",
    "RecordError",
    "Run",
    "Verification",
    "load_run",
    "parse_reply",
    "replay",
    "run",
    "run_async",
]

AnyPath = str | PathLike[str]


class Run:
    """A finished run, imported log or probe. Get one from `run`, `run_async` or `load_run`."""

    def __init__(self, stored: Record, computed: int = 0, tokens: int = 0) -> None:
        self._stored = stored
        self.path: Path = stored.path
        self.digest: str = stored.digest
        self.computed = computed
        """How many distinct requests reached a model in the call that returned this."""
        self.tokens = tokens
        """How many tokens of prompts and replies that call used."""

    def rows(self) -> list[dict[str, Any]]:
        """One row per player and round, as `pdflow export` has them, with every step named."""
        return uniform(self._stored.rows())

    def columns(self) -> dict[str, list[Any]]:
        """The rows by column, for `pandas.DataFrame` or `polars.DataFrame`. Each factor has one."""
        return columns(self._stored.rows())

    def report(self, *, strategies: str | Sequence[str] | None = None) -> dict[str, Any]:
        """What `pdflow report --json` prints. `strategies` are the candidates for its shares."""
        from pdflow.analyses.shares import candidates

        with values.under("strategies"):
            names = None if strategies is None else candidates(strategies)
        return self._stored.as_json(self._stored.results(names))

    def figures(self) -> dict[str, "Figure"]:
        """What `pdflow report --figures` writes, as new matplotlib figures by name."""
        from pdflow.report.figures import shown_figures

        return shown_figures(self._stored.figures(self._results))

    @cached_property
    def _results(self) -> Results:
        return self._stored.results()

    def _repr_html_(self) -> str:
        return f"<p><code>{escape(repr(self))}</code></p>{self._stored.as_excerpt(self._results)}"

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Run {self.path} {self.digest}>"


async def run_async(
    experiment: Experiment | AnyPath,
    *,
    out: AnyPath | None = None,
    cache: AnyPath | None = None,
    cache_only: bool = False,
    device: str = "auto",
    cluster: str | None = None,
    batch_size: int | None = None,
    pool_mb: int | None = None,
) -> Run:
    """`run` as a coroutine, which shares the caller's event loop."""
    with values.under("out"):
        out = optional_folder(out)
    if not isinstance(experiment, Experiment | str | PathLike):
        raise InputError(
            f"experiment: {experiment!r:.100} is no usable path. Give a file, a preset's name, or "
            "pdflow.Experiment(**keys)."
        )
    if not isinstance(experiment, Experiment):
        experiment = await off_loop(partial(Experiment.load, experiment))
    for warning in experiment._setup.warnings:
        warnings.warn(warning, stacklevel=2)
    execution = Execution(
        cache=cache,
        cache_only=cache_only,
        device=device,
        cluster=cluster,
        batch_size=batch_size,
        pool_mb=pool_mb,
    )
    with notebook_bar(experiment._setup.design) as show:
        done = await run_experiment(experiment._setup, out, execution, show, warnings.warn)
    record = await off_loop(lambda: open_record(done.path), daemon=True)
    return Run(record, done.computed, tokens(done.usage))


def run(
    experiment: Experiment | AnyPath,
    *,
    out: AnyPath | None = None,
    cache: AnyPath | None = None,
    cache_only: bool = False,
    device: str = "auto",
    cluster: str | None = None,
    batch_size: int | None = None,
    pool_mb: int | None = None,
) -> Run:
    """Play an experiment, file or preset. The options are the flags of `pdflow run`."""
    return run_blocking(
        run_async(
            experiment,
            out=out,
            cache=cache,
            cache_only=cache_only,
            device=device,
            cluster=cluster,
            batch_size=batch_size,
            pool_mb=pool_mb,
        )
    )


def load_run(path: AnyPath, *, partial: bool = False) -> Run:
    """Open a run folder, and check its files against their digests.

    With `partial`, an unfinished run opens too, with its finished games.
    """
    with values.under("partial"):
        partial = switch(partial)
    return Run(open_record(_folder(path), partial=partial))


def replay(path: AnyPath) -> Verification:
    """Play a run again from its own records. Raises `DivergenceError` at the first difference."""
    return run_blocking(verify(_folder(path)))


def _folder(path: AnyPath) -> Path:
    with values.under("path"):
        return user_path(path)
