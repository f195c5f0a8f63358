"""The kinds of folder, and what `report`, `export`, `replay` and `load_run` ask of any of them.

Imports of analysis and report wait until they are needed, so that commands start at once.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from pdflow.errors import InputError
from pdflow.probe import audit as probe_audit
from pdflow.probe import records as probes
from pdflow.probe.stored import Probe, open_probe
from pdflow.runner.replay import Verification, replay
from pdflow.runs import logs
from pdflow.runs.logs import StoredLog
from pdflow.runs.old_partial import open_run
from pdflow.runs.stored import Row, StoredRun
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

    VERIFIED = "Replayed {games:,} games and {decisions:,} decisions exactly."
    """What `replay` has shown."""

    @classmethod
    @abstractmethod
    def open(cls, path: Path) -> "Record": ...

    @classmethod
    @abstractmethod
    async def verify(cls, path: Path) -> Verification: ...

    @abstractmethod
    def rows(self) -> Iterator[Row]:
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
    def __init__(self, run: StoredRun) -> None:
        self.run, self.path, self.digest = run, run.path, run.digest
        self.caution = run.caution

    @classmethod
    def open(cls, path: Path) -> Record:
        return cls(StoredRun(path))

    @classmethod
    async def verify(cls, path: Path) -> Verification:
        return await replay(path)

    def rows(self) -> Iterator[Row]:
        _ = self.run.entries
        return self.run.rows()

    def results(self, candidates: Sequence[str] | None = None) -> Results:
        from pdflow.analyses.results import results
        from pdflow.analyses.unfinished import marked

        found = results(self.run, candidates)
        return marked(found, self.caution) if self.caution else found

    def write_page(self, results: Results, path: Path) -> None:
        from pdflow.report.page import write_page

        write_page(self.run, results, path)


class LogRecord(Record):
    VERIFIED = "Checked {games:,} imported games and {decisions:,} moves against their digest."

    def __init__(self, log: StoredLog) -> None:
        self.log, self.path, self.digest = log, log.path, log.digest

    @classmethod
    def open(cls, path: Path) -> Record:
        return cls(StoredLog(path))

    @classmethod
    async def verify(cls, path: Path) -> Verification:
        log = StoredLog(path)
        notices = (
            "This is an imported log. Its games are whole, and are those that the digest names. "
            "No move was played again or verified: a log has no prompts, replies or draws.",
            f"Its source had the digest {log.source.digest}. To verify that the games came from "
            "that file, import it again and compare the two folders' digests.",
        )
        return Verification(log.digest, len(log.games), log.decisions, notices)

    def rows(self) -> Iterator[Row]:
        _ = self.log.games
        return self.log.rows()

    def results(self, candidates: Sequence[str] | None = None) -> Results:
        from pdflow.analyses.logged import results

        return results(self.log, candidates)

    def write_page(self, results: Results, path: Path) -> None:
        from pdflow.analyses import logged
        from pdflow.report.page import write_page_of

        write_page_of(logged.moves_of(self.log), results, logged.headline(self.log), path)


class ProbeRecord(Record):
    VERIFIED = "Replayed the {decisions:,} decisions of a probe exactly."

    def __init__(self, probe: Probe) -> None:
        self.probe, self.path, self.digest = probe, probe.path, probe.digest

    @classmethod
    def open(cls, path: Path) -> Record:
        return cls(open_probe(path))

    @classmethod
    async def verify(cls, path: Path) -> Verification:
        return open_probe(path).verification

    def rows(self) -> Iterator[Row]:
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


KINDS: dict[str, type[Record]] = {"run": RunRecord, logs.KIND: LogRecord, probes.KIND: ProbeRecord}


def kind_of(path: Path) -> type[Record]:
    return KINDS[RunFolder(path, kind=None, unfinished=True).manifest.kind]


def with_completions(path: Path) -> StoredRun | Probe:
    """For whatever needs a folder's models and their answers."""
    return open_probe(path) if kind_of(path) is ProbeRecord else StoredRun(path)


def open_record(path: Path, *, partial: bool = False) -> Record:
    kind = kind_of(path)
    return RunRecord(open_run(path, partial=partial)) if kind is RunRecord else kind.open(path)
