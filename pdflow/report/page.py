"""The report as a page."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from pdflow.analyses.feed import moves_of
from pdflow.analyses.group import Row
from pdflow.analyses.measures import HEAD_TO_HEAD, MEASURES, Measure
from pdflow.analyses.methods import headline, listed
from pdflow.analyses.moves import Moves
from pdflow.analyses.results import Results
from pdflow.report import document, numbers, svg
from pdflow.report.cells import MARKS, fallback_marks, measure_cell
from pdflow.report.charts import coloured, shown_players
from pdflow.report.embedded import embed
from pdflow.report.embedded_audit import with_audits
from pdflow.report.room import size
from pdflow.report.scope import distinct, is_crowded, stored_conditions
from pdflow.report.sections import headlines, ordered, warnings
from pdflow.report.tables import legend
from pdflow.report.words import words
from pdflow.runs.stored import StoredRun

MAX_HEAT_MAPS = 100
_MOST_SENTENCES = 8
_SCRIPTS = "data.js", "games.js", "viewer.js"


def _meeting(measures: Sequence[Measure], row: Row) -> str:
    """A cell of the heat map in words, with the intervals that it has no room for."""
    cells = ((m.title, measure_cell(row, m)) for m in measures if m.key in row)
    return " ".join(f"{title}: {cell.inline}." for title, cell in cells)


def _sections(results: Results) -> Iterator[Row]:
    charts = {section: section.shown_charts(results) for section in ordered(results)}
    painted = iter(coloured([chart for its in charts.values() for chart in its]))
    for section, its in charts.items():
        shown = {
            "charts": list(islice(painted, len(its))),
            "heat_maps": list(section.heat_maps(results))[:MAX_HEAT_MAPS],
            "tables": list(section.shown_tables(results)),
        }
        if any(shown.values()):
            folded = is_crowded(results) and not section.overview
            yield {"name": section.name, "title": section.title, "folded": folded} | shown


def write_page(run: StoredRun, results: Results, path: Path) -> None:
    write_page_of(moves_of(run), results, headline(run), path, run)


def write_page_of(
    moves: Moves,
    results: Results,
    heading: tuple[str, list[str]],
    path: Path,
    run: StoredRun | None = None,
) -> None:
    """The report takes what it needs of `MAX_BYTES`, then the games, and then their audits."""
    results = distinct(results)
    report = _report(results, *heading, audits=run is not None)
    room = document.MAX_BYTES - size(report)
    data = embed(moves, shown_players(results), room)
    if run:
        data = with_audits(data, run, room)
    document.write(report, data, path)


def _report(results: Results, title: str, facts: Sequence[str], *, audits: bool) -> str:
    unfinished = [row["message"] for row in results["warnings"] if row["kind"] == "unfinished"]
    stored = {name: row["condition"] for name, row in stored_conditions(results).items()}

    def link(view: str, condition: str, *rest: str) -> str:
        return document.link(view, stored.get(condition, condition), *rest)

    return document.rendered(
        "page.html",
        _SCRIPTS,
        results=results,
        title=title,
        facts=facts,
        unfinished="".join(unfinished),
        command=(document.AUDIT + " --partial" * bool(unfinished)) * audits,
        game=listed(dict.fromkeys(row["game"] or "repeated game" for row in results["conditions"])),
        findings=headlines(results, _MOST_SENTENCES),
        warnings=warnings(results, _MOST_SENTENCES),
        share=words(results).labelled("P(C)"),
        marks=fallback_marks,
        marks_note=MARKS,
        sections=list(_sections(results)),
        link=link,
        links={measure.link for measure in MEASURES},
        legend=legend(results),
        meeting=partial(_meeting, list(map(words(results).measure, HEAD_TO_HEAD))),
        numbers=numbers,
        svg=svg,
    )
