"""The report as one HTML file, which opens from disk and makes no request."""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

import attrs
import jinja2

from pdflow.analysis.facts import MACHINES
from pdflow.analysis.group import Row
from pdflow.analysis.measures import HEAD_TO_HEAD, MEASURES
from pdflow.analysis.methods import headline, listed
from pdflow.analysis.results import Results
from pdflow.report import numbers, svg
from pdflow.report.axes import shortened
from pdflow.report.cells import Table, measure_cell
from pdflow.report.charts import shown_players
from pdflow.report.embedded import embed
from pdflow.report.output import replacing
from pdflow.report.sections import SECTIONS, findings
from pdflow.report.tables import LEGEND
from pdflow.review.stored import StoredRun

MAX_TABLE_ROWS = 400


def _asset(name: str) -> str:
    return (files("pdflow.report") / "assets" / name).read_text(encoding="utf-8")


def _link(*parts: str) -> str:
    return "#" + "/".join(quote(part, safe="") for part in parts)


def _meeting(row: Row) -> str:
    """A cell of the heat map in words, with the intervals that it has no room for."""
    cells = ((m.title, measure_cell(row, m)) for m in HEAD_TO_HEAD if m.key in row)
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


def _sections(results: Results) -> Iterator[Row]:
    for section in SECTIONS:
        shown = {
            "charts": section.shown_charts(results),
            "heat_maps": list(section.heat_maps(results)),
            "tables": list(map(_capped, section.shown_tables(results))),
        }
        if any(shown.values()):
            yield {"name": section.name, "title": section.title} | shown


def write_page(run: StoredRun, results: Results, path: Path) -> None:
    script = _asset("data.js") + _asset("views.js")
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
        findings=[finding.text for finding in findings(results)],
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
        meeting=_meeting,
        short=dict(zip(players, shortened(players), strict=True)),
        numbers=numbers,
        svg=svg,
    )
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file,
    ):
        file.writelines(page)
