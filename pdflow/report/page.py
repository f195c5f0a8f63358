"""A report as one HTML file, which opens from disk and makes no request."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import attrs
import jinja2

from pdflow.analyses.loading import moves_of
from pdflow.analyses.measures import MEASURES
from pdflow.presentation.parts import MARKS, Chart, Report, Section, coloured
from pdflow.report import svg
from pdflow.report.embedded import as_json, embed, has_transcript, with_audits
from pdflow.report.export import replacing
from pdflow.runs.stored import StoredRun

MAX_BYTES = 40_000_000
MAX_TABLE_ROWS = 400
AUDIT = "pdflow audit RUN"
_DATA = '<script id="data" type="application/json">'
_SCRIPTS = "data.js", "games.js", "transcript.js", "viewer.js"


def byte_size(text: str) -> int:
    return len(text.encode(errors="backslashreplace"))


@attrs.define
class ByteBudget:
    left: int

    def fitting(self, render: Callable[[Any], str], items: Sequence[Any]) -> list[str]:
        """The first items, rendered. They leave half of the room to what comes after them."""
        parts, floor = [], self.left // 2
        for part in map(render, items):
            if self.left - byte_size(part) < floor:
                break
            self.left -= byte_size(part)
            parts.append(part)
        return parts


def _asset(name: str) -> str:
    return (files("pdflow.report") / "assets" / name).read_text(encoding="utf-8")


def link(*parts: str) -> str:
    return "#" + "/".join(quote(part, safe="") for part in parts)


def rendered(template: str, assets: Sequence[str], /, **values: object) -> str:
    """Render a template with the shared styles and scripts, and then `assets`, but no data yet."""
    names = "page.css", "viewer.css", "dom.js", "dialog.js", "decision.js", "print.js", *assets
    style, script = ("".join(_asset(n) for n in names if n.endswith(end)) for end in ("css", "js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template)
    limits = {"room": ByteBudget(MAX_BYTES // 3), "most_rows": MAX_TABLE_ROWS}
    given = {"link": link} | values | limits
    return page.render(given, style=style, script=script, script_hash=digest)


def write_document(page: str, data: object, path: Path) -> None:
    with replacing(path) as draft:
        text = page.replace(_DATA, _DATA + as_json(data))
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def _sections(report: Report) -> Iterator[tuple[Section, list[Chart]]]:
    """Yield each section that has something to show, with its charts in the report's colours."""
    painted = iter(coloured([chart for section in report.sections for chart in section.charts()]))
    for section in report.sections:
        if section.charts() or section.heat_maps() or section.tables():
            yield section, list(islice(painted, len(section.charts())))


def write_page(run: StoredRun, report: Report, path: Path) -> None:
    """Write a run's page. The report takes what it needs, then the games, then their audits."""
    moves = moves_of(run)
    audited = not run.log
    command = f"{AUDIT} --partial" if report.unfinished else AUDIT
    page = rendered(
        "page.html",
        _SCRIPTS,
        report=report,
        title=report.title,
        command=command if audited else "",
        findings=report.headlines(),
        warnings=report.first_warnings(),
        sections=list(_sections(report)),
        marks_note=MARKS,
        link=lambda view, name, *rest: link(view, report.stored_names.get(name, name), *rest),
        links={measure.link for measure in MEASURES} if moves.is_two_by_two else (),
        svg=svg,
        transcribed=audited and any(has_transcript(run, game) for game in run.games),
    )
    room = MAX_BYTES - byte_size(page)
    data = embed(run, moves, report.players, room)
    write_document(page, with_audits(data, run, room) if audited else data, path)
