"""What `pdflow run` prints: the little of a report that fits on a screen."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from pdflow.analyses.group import Row
from pdflow.analyses.measures import COORDINATION, HEAD_TO_HEAD
from pdflow.analyses.methods import counted, listed
from pdflow.analyses.results import Results
from pdflow.report.cells import (
    DASH,
    Cell,
    Table,
    marked,
    measure_cell,
    model_names,
    ranked_by,
    rankings,
    seated_unequally,
    with_penalties,
)
from pdflow.report.scope import distinct, is_crowded
from pdflow.report.sections import charts, headlines, warnings
from pdflow.report.tables import applying, headings
from pdflow.report.terminal import Printout
from pdflow.report.words import words
from pdflow.terminal import visible

_MOST_ROWS, _MOST_SENTENCES = 18, 5


def _places(every: Sequence[Sequence[Row]], results: Results) -> Iterator[tuple[str, Row]]:
    """If they are too many, each condition keeps its leader and then its best models."""
    models = model_names(results)
    for rows in every:
        key, unequal = ranked_by(rows).key, seated_unequally(rows, results)
        figures = [row[key] for row in rows]
        wanted = sorted(range(len(rows)), key=lambda i: i > 0 and rows[i]["player"] not in models)
        for index in sorted(wanted[: max(_MOST_ROWS // len(every), 1)]):
            place = f"{1 + figures.index(figures[index])} of {len(rows)}"
            yield DASH if unequal else place, rows[index]


def _ranking(results: Results) -> Table:
    """All conditions in one table."""
    models = model_names(results)
    every = [rows for kind, rows in rankings(results) if kind != "strategies"]
    places, whole = list(_places(every, results))[:_MOST_ROWS], sum(map(len, every))
    rows = [row for _, row in places]
    columns = list(map(words(results).measure, applying((*HEAD_TO_HEAD, COORDINATION), rows)))
    note = "Ranges are 95% intervals, where one is possible."
    if len(rows) < whole:
        note += f" Only {len(rows)} of {whole:,} rows are shown."
    note += " Where points are penalties, fewer is better." * bool(with_penalties(results))
    cells = [
        [
            *(Cell(row["player"], strong=row["player"] in models), Cell(row["condition"])),
            *(Cell(place), *(measure_cell(row, measure) for measure in columns)),
        ]
        for place, row in places
    ]
    titles = [*headings(rows), "Place", *(measure.title for measure in columns)]
    title = "Ranking" + " of the models" * (whole < len(results["summary"])) + ", as played"
    return marked(Table("ranking", title, note, 3, titles, cells))


def print_summary(results: Results, console: Console, command: str) -> None:
    """`command` is the one that prints the whole report."""
    out, results = Printout(console), distinct(results)
    for chart in charts(results):
        out.chart(chart, _MOST_ROWS)
    if not is_crowded(results):
        out.table(_ranking(results))
    findings, later = headlines(results)
    shown, waiting = warnings(results, _MOST_SENTENCES)
    out.bullets("Findings", "bold", findings[:_MOST_SENTENCES])
    out.warnings(shown)
    more = {
        "more finding": len(findings[_MOST_SENTENCES:] + later),
        "more warning": len(waiting),
    }
    rest = listed([*(counted(n, noun) for noun, n in more.items() if n), "all the tables"])
    out.gap()
    out.prose(f"For {rest}, open the report or run:")
    out.lines.append(Text(f"  {visible(command)}"))
    out.show()
