"""The kinds of folder, and what `report`, `export`, `replay` and `load_run` ask of any of them.

Imports of analysis and report wait until they are needed, so that commands start at once.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from pdflow.errors import InputError
from pdflow.probe import audit as probe_audit
from pdflow.probe.stored import Probe, open_probe
from pdflow.runner.replay import Verification, replay
from pdflow.runs.rows import rows
from pdflow.runs.stored import PROBE, StoredRun
from pdflow_replay.folder import RunFolder

if TYPE_CHECKING:
    from pdflow.report.figures import Figures

Results = dict[str, Any]


class Record(ABC):
    """A folder that has been opened, and checked against its digests."""

    path: Path
    digest: str

    caution: str | None = None
    """What whoever shows an unfinished run must say of it."""

    @abstractmethod
    def rows(self) -> Iterator[Mapping[str, Any]]:
        """A damaged record raises here, and not after the first row."""

    @abstractmethod
    def results(self, candidates: Sequence[str] | None = None) -> Results:
        """`candidates` are for the strategy shares, in place of the usual ones."""

    @abstractmethod
    def write_page(self, results: Results, path: Path) -> None: ...

    def write_own_page(self, results: Results) -> Path | None:
        """Into its folder, unless that is read-only."""
        if not os.access(self.path, os.W_OK):
            return None
        page = self.path / "report.html"
        # The folder may have come from someone else, with a link in this place.
        page.unlink(missing_ok=True)
        self.write_page(results, page)
        return page

    def figures(self, results: Results) -> "Figures":
        from pdflow.report.figures import figures

        return figures(results)

    def write_figures(self, results: Results, folder: Path) -> list[Path]:
        from pdflow.report.figures import save_figures

        return save_figures(self.figures(results), folder)

    def as_excerpt(self, results: Results) -> str:
        from pdflow.report.excerpt import run_excerpt

        return run_excerpt(results)

    def as_json(self, results: Results) -> Results:
        from pdflow.report.sections import with_findings

        return with_findings(results)

    def as_latex(self, results: Results) -> str:
        from pdflow.report.latex import latex_report

        return latex_report(results)

    def print_report(self, results: Results, console: Console) -> None:
        from pdflow.report.terminal import print_report

        print_report(results, console)


class RunRecord(Record):
    """The games of a played run or of an imported log."""

    def __init__(self, run: StoredRun) -> None:
        self.run, self.path, self.digest = run, run.path, run.digest
        self.caution = run.caution

    def rows(self) -> Iterator[Mapping[str, Any]]:
        return rows(self.run)

    def results(self, candidates: Sequence[str] | None = None) -> Results:
        from pdflow.analyses import logged
        from pdflow.analyses.results import results
        from pdflow.analyses.unfinished import marked

        found = (logged.results if self.run.log else results)(self.run, candidates)
        return marked(found, self.caution) if self.caution else found

    def write_page(self, results: Results, path: Path) -> None:
        from pdflow.analyses import logged
        from pdflow.report.page import write_page, write_page_of

        if self.run.log:
            write_page_of(logged.moves_of(self.run), results, logged.headline(self.run), path)
        else:
            write_page(self.run, results, path)


class ProbeRecord(Record):
    def __init__(self, probe: Probe) -> None:
        self.probe, self.path, self.digest = probe, probe.run.path, probe.run.digest

    def rows(self) -> Iterator[Mapping[str, Any]]:
        return probe_audit.rows(self.probe)

    def results(self, candidates: Sequence[str] | None = None) -> Results:
        from pdflow.probe.analysis import results

        if candidates:
            raise InputError("A probe has no games to fit strategies to. Leave the strategies out.")
        return results(self.probe)

    def write_page(self, results: Results, path: Path) -> None:
        from pdflow.probe.page import write_page

        write_page(self.probe, results, path)

    def figures(self, results: Results) -> "Figures":
        from pdflow.probe.figures import figures

        return figures(self.probe, results)

    def as_excerpt(self, results: Results) -> str:
        from pdflow.probe.tables import tables
        from pdflow.report.excerpt import excerpt

        return excerpt(results, ((), ()), tables(results), results["methods"])

    def as_json(self, results: Results) -> Results:
        return results

    def as_latex(self, results: Results) -> str:
        from pdflow.probe.tables import tables
        from pdflow.report.latex import document

        return document(results, [], tables(results))

    def print_report(self, results: Results, console: Console) -> None:
        from pdflow.probe.tables import print_report

        print_report(results, console)


def kind_of(path: Path) -> str:
    return RunFolder(path, kind=None, unfinished=True).manifest.kind


def open_record(path: Path, *, partial: bool = False) -> Record:
    if kind_of(path) == PROBE:
        return ProbeRecord(open_probe(path))
    return RunRecord(StoredRun(path, partial=partial))


async def verify(path: Path) -> Verification:
    """Replay a folder of any kind."""
    return open_probe(path).verification if kind_of(path) == PROBE else await replay(path)
