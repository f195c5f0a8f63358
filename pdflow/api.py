"""The public names, and the one place that tells a probe from a run of games.

`pdflow` imports this module when one of its names is first used. Imports of analyses and renderers
wait until they are needed, so that commands start at once.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdflow import values
from pdflow.concurrency import run_blocking
from pdflow.errors import CacheError as CacheError
from pdflow.errors import DivergenceError as DivergenceError
from pdflow.errors import InputError as InputError
from pdflow.errors import PdflowError as PdflowError
from pdflow.errors import PlayError as PlayError
from pdflow.errors import RecordError as RecordError
from pdflow.experiment.loading import Experiment as Experiment
from pdflow.games.view import View as View
from pdflow.models.execution import Execution, optional_folder, switch, tokens
from pdflow.parser.parser import Reading as Reading
from pdflow.parser.parser import parse_reply as parse_reply
from pdflow.players.context import Context as Context
from pdflow.players.custom import Function, as_agent
from pdflow.probe import audit as probe_audit
from pdflow.probe.stored import Probe, open_probe
from pdflow.report.export import columns, uniform
from pdflow.runner.replay import Verification as Verification
from pdflow.runner.replay import check_agents
from pdflow.runner.replay import replay as replay_games
from pdflow.runs.rows import rows
from pdflow.runs.stored import PROBE, StoredRun, stored_design
from pdflow.values import user_path
from pdflow_cache.threads import off_loop
from pdflow_replay.folder import RunFolder

if TYPE_CHECKING:
    import polars
    from matplotlib.figure import Figure

    from pdflow.analyses.own_measure import RowMeasure
    from pdflow.presentation.parts import Report
    from pdflow.report.figures import Figures

AnyPath = str | PathLike[str]


def kind_of(path: Path) -> str:
    return RunFolder(path, kind=None, unfinished=True).manifest.kind


def open_stored(path: Path, *, partial: bool = False) -> StoredRun:
    return open_probe(path) if kind_of(path) == PROBE else StoredRun(path, partial=partial)


async def _verify(path: Path) -> Verification:
    """Replay a folder of any kind."""
    return open_probe(path).verification if kind_of(path) == PROBE else await replay_games(path)


def rows_of(stored: StoredRun) -> Iterator[Mapping[str, Any]]:
    """Return the rows of the export. A damaged record raises here, and not after the first row."""
    return probe_audit.rows(stored) if isinstance(stored, Probe) else rows(stored)


def report_of(stored: StoredRun, candidates: Sequence[str] | None = None) -> "Report":
    """Analyse a folder. `candidates` are for the strategy shares, in place of the usual ones."""
    from pdflow.analyses import registry
    from pdflow.probe import analysis

    if not isinstance(stored, Probe):
        return registry.report_of(stored, candidates)
    if candidates:
        raise InputError("A probe has no games to fit strategies to. Leave the strategies out.")
    return analysis.report_of(stored)


def write_page(stored: StoredRun, report: "Report", path: Path) -> None:
    from pdflow.probe import policy_maps
    from pdflow.report import page

    if isinstance(stored, Probe):
        policy_maps.write_page(stored, report, path)
    else:
        page.write_page(stored, report, path)


def figures_of(stored: StoredRun, report: "Report") -> "Figures":
    from pdflow.probe import policy_maps
    from pdflow.report.figures import figures

    return policy_maps.figures(stored, report) if isinstance(stored, Probe) else figures(report)


class Run:
    """A finished run, imported log or probe. Get one from `run`, `run_async` or `load_run`."""

    def __init__(self, stored: StoredRun, computed: int = 0, tokens: int = 0) -> None:
        self._stored = stored
        self.path: Path = stored.path
        self.digest: str = stored.digest
        self.computed = computed
        """The number of distinct requests that reached a model in the call that returned this."""
        self.tokens = tokens
        """The tokens of prompts and replies that were used in the call that returned this."""

    def rows(self) -> list[dict[str, Any]]:
        """List a row for each move, as `pdflow export` has them, with every step named."""
        return uniform(rows_of(self._stored))

    def columns(self) -> dict[str, list[Any]]:
        """Return the rows by column, for a data frame of pandas or polars. Each factor has one."""
        return columns(rows_of(self._stored))

    def to_polars(self) -> "polars.DataFrame":
        """Return the `columns` as a polars data frame."""
        import polars

        return polars.DataFrame(self.columns())

    def estimate(
        self, measure: "RowMeasure", by: str | Sequence[str] = ("condition", "player")
    ) -> list[dict[str, Any]]:
        """Estimate the mean of your own measure, with the report's 95% intervals.

        `measure` takes one of `rows()`, and gives a number, or None to leave the row out. `by`
        names columns or factors. Each result has those, with `n`, `value` and `value_ci`.
        """
        from pdflow.analyses.own_measure import estimate

        names = [by] if isinstance(by, str) else list(by)
        return estimate(self._stored, self.rows(), measure, names)

    def compare(self, measure: "RowMeasure") -> list[dict[str, Any]]:
        """Test how each prompt and factor changed your own measure, in rows like `effects`."""
        from pdflow.analyses.own_measure import compare

        return compare(self._stored, self.rows(), measure)

    def report(self, *, strategies: str | Sequence[str] | None = None) -> dict[str, Any]:
        """Return what `pdflow report --json` prints. `strategies` are its shares' candidates."""
        from pdflow.analyses.strategies import candidates

        with values.under("strategies"):
            names = None if strategies is None else candidates(strategies)
        return dict(report_of(self._stored, names).json)

    def figures(self) -> dict[str, "Figure"]:
        """Return what `pdflow report --figures` writes, as new matplotlib figures by name."""
        from pdflow.report.figures import shown_figures

        return shown_figures(figures_of(self._stored, self._report))

    @cached_property
    def _report(self) -> "Report":
        return report_of(self._stored)

    def _repr_html_(self) -> str:
        from pdflow.report.excerpt import excerpt

        return f"<p><code>{escape(repr(self))}</code></p>{excerpt(self._report)}"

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
    dtype: str | None = None,
    cluster: str | None = None,
    batch_size: int | None = None,
    pool_mb: int | None = None,
) -> Run:
    """Play an experiment as `run` does, in a coroutine that shares the caller's event loop."""
    from pdflow.runner.live import with_dtype
    from pdflow.runner.progress import notebook_bar
    from pdflow.runner.run import run_experiment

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
    setup = with_dtype(experiment._setup, dtype)
    with notebook_bar(setup.design) as show:
        done = await run_experiment(setup, out, execution, show, warnings.warn)
    stored = await off_loop(lambda: StoredRun(done.path), daemon=True)
    return Run(stored, done.computed, tokens(done.usage))


def run(
    experiment: Experiment | AnyPath,
    *,
    out: AnyPath | None = None,
    cache: AnyPath | None = None,
    cache_only: bool = False,
    device: str = "auto",
    dtype: str | None = None,
    cluster: str | None = None,
    batch_size: int | None = None,
    pool_mb: int | None = None,
) -> Run:
    """Play an experiment, file or preset. The options are the flags of `pdflow run`."""
    return run_blocking(run_async(**locals()))


def load_run(path: AnyPath, *, partial: bool = False) -> Run:
    """Open a run folder, and check its files against their digests.

    With `partial`, an unfinished run opens too, with its finished games.
    """
    with values.under("partial"):
        partial = switch(partial)
    return Run(open_stored(_folder(path), partial=partial))


def import_log(
    source: object,
    *,
    out: AnyPath,
    columns: Mapping[str, str] | None = None,
    labels: Sequence[object] | None = None,
    payoffs: Sequence[float] | None = None,
    lower_is_better: bool | None = None,
    sheet: str | None = None,
) -> Run:
    """Import a log into the folder `out`, and open it.

    `source` is a path, a list of paths, a list of dicts, or a data frame of pandas or polars.
    `columns` gives the log's heading for each of pdflow's columns. The other options are the flags
    of `pdflow import`.
    """
    from pdflow.importer import importing

    with values.under("out"):
        folder = user_path(out)
    with values.under("columns"):
        renames = [(ours, str(theirs)) for ours, theirs in values.mapping(columns or {}).items()]
    with values.under("lower_is_better"):
        told = None if lower_is_better is None else switch(lower_is_better)
    try:
        _, cautions = importing.import_log(
            source,
            folder,
            columns=renames,
            labels=labels,
            payoffs=payoffs,
            lower_is_better=told,
            sheet=None if sheet is None else str(sheet),
        )
    except InputError as error:
        raise InputError(importing.for_python(str(error))) from None
    for warning in cautions:
        warnings.warn(warning, stacklevel=2)
    return load_run(folder)


def replay(path: AnyPath, *, agents: Mapping[str, Function] | None = None) -> Verification:
    """Play a run again from its own records. Raises `DivergenceError` at the first difference.

    `agents` are functions by player, which are run against the recorded answers. Any other agent's
    calls and choices are taken as recorded.
    """
    folder = _folder(path)
    if not agents:
        return run_blocking(_verify(folder))
    design = stored_design(RunFolder(folder))
    with values.under("agents"):
        check_agents(design, values.mapping(agents))
        code = {name: as_agent(function) for name, function in agents.items()}
    return run_blocking(replay_games(folder, code))


def _folder(path: AnyPath) -> Path:
    with values.under("path"):
        return user_path(path)
