"""The report as one HTML file, which opens from disk and makes no request."""

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

import attrs
import jinja2

from pdflow.analysis.group import Row
from pdflow.analysis.machines import MACHINES
from pdflow.analysis.measures import HEAD_TO_HEAD, MEASURES, Measure
from pdflow.analysis.methods import headline, listed
from pdflow.analysis.results import Results
from pdflow.report import numbers, svg
from pdflow.report.axes import shortened
from pdflow.report.cells import MARKS, Table, fallback_marks, measure_cell
from pdflow.report.charts import shown_players
from pdflow.report.embedded import embed
from pdflow.report.output import replacing
from pdflow.report.scope import distinct, is_crowded
from pdflow.report.sections import headlines, ordered
from pdflow.report.tables import LEGEND
from pdflow.report.words import words
from pdflow.review.stored import StoredRun

MAX_TABLE_ROWS = 400
MAX_HEAT_MAPS = 100
_MOST_SENTENCES = 8


def _asset(name: str) -> str:
    return (files("pdflow.report") / "assets" / name).read_text(encoding="utf-8")


def _link(*parts: str) -> str:
    return "#" + "/".join(quote(part, safe="") for part in parts)


def _meeting(measures: Sequence[Measure], row: Row) -> str:
    """A cell of the heat map in words, with the intervals that it has no room for."""
    cells = ((m.title, measure_cell(row, m)) for m in measures if m.key in row)
    return " ".join(f"{title}: {cell.text} {cell.interval}".strip() + "." for title, cell in cells)


def _rules() -> Row:
    """What the page needs to find the moves behind any figure."""
    return {
        "measures": [
            [m.link, {"words": m.words, "among": m.among, "hit": m.hit}]
            for m in MEASURES
            if m.value != "points"
        ],
        "machines": [[name, attrs.asdict(machine)] for name, machine in MACHINES.items()],
    }


def _capped(table: Table) -> Table:
    if len(table.rows) <= MAX_TABLE_ROWS:
        return table
    note = f"{table.note} Only {MAX_TABLE_ROWS} of {len(table.rows):,} rows are shown."
    return attrs.evolve(table, rows=table.rows[:MAX_TABLE_ROWS], note=note)


def _warnings(results: Results) -> tuple[list[str], list[str]]:
    """Those to show, and those to fold. One about guessed moves is never folded."""
    grave = [w["message"] for w in results["warnings"] if w["kind"] == "fallback"]
    rest = [w["message"] for w in results["warnings"] if w["kind"] != "fallback"]
    room = max(_MOST_SENTENCES - len(grave), 0)
    return grave + rest[:room], rest[room:]


def _sections(results: Results) -> Iterator[Row]:
    for section in ordered(results):
        shown = {
            "charts": section.shown_charts(results),
            "heat_maps": list(section.heat_maps(results))[:MAX_HEAT_MAPS],
            "tables": list(map(_capped, section.shown_tables(results))),
        }
        if any(shown.values()):
            folded = is_crowded(results) and not section.overview
            yield {"name": section.name, "title": section.title, "folded": folded} | shown


def write_page(run: StoredRun, results: Results, path: Path) -> None:
    script = _asset("data.js") + _asset("views.js")
    results = distinct(results)
    players = shown_players(results)
    embedded = embed(run, players)
    title, facts = headline(run)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(_asset("page.html")).generate(
        results=results,
        title=title,
        facts=facts,
        game=listed(dict.fromkeys(row["game"] or "repeated game" for row in results["conditions"])),
        findings=headlines(results, _MOST_SENTENCES),
        warnings=_warnings(results),
        share=words(results).labelled("P(C)"),
        marks=fallback_marks,
        marks_note=MARKS,
        sections=list(_sections(results)),
        omissions=embedded.omissions and listed(embedded.omissions),
        undrawn=len({row["player"] for row in results["summary"]}) - len(players),
        legend=LEGEND,
        # With no "<" in it, a reply cannot end the script element that holds it.
        data=json.dumps(embedded.data | _rules(), separators=(",", ":")).replace("<", "\\u003c"),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        link=_link,
        meeting=partial(_meeting, list(map(words(results).measure, HEAD_TO_HEAD))),
        short=dict(zip(players, shortened(players), strict=True)),
        numbers=numbers,
        svg=svg,
    )
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file,
    ):
        file.writelines(page)
