"""A page as one HTML file, which opens from disk and makes no request."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

import jinja2

from pdflow.report.output import replacing
from pdflow.report.room import Room, as_json

MAX_BYTES = 40_000_000
MAX_TABLE_ROWS = 400
AUDIT = "pdflow audit RUN"
_DATA = '<script id="data" type="application/json">'


def _asset(name: str) -> str:
    return (files("pdflow.report") / "assets" / name).read_text(encoding="utf-8")


def link(*parts: str) -> str:
    return "#" + "/".join(quote(part, safe="") for part in parts)


def rendered(template: str, assets: Sequence[str], /, **values: object) -> str:
    """With those styles and scripts after the ones that every page has, and no data yet."""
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
    limits = {"room": Room(MAX_BYTES // 3), "most_rows": MAX_TABLE_ROWS}
    given = {"link": link} | values | limits
    return page.render(given, style=style, script=script, script_hash=digest)


def write(page: str, data: object, path: Path) -> None:
    with replacing(path) as draft:
        text = page.replace(_DATA, _DATA + as_json(data))
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
