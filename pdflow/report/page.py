"""The report as one HTML file."""

from html import escape
from pathlib import Path

from pdflow.analysis.results import Results
from pdflow.report.findings import findings
from pdflow.report.output import replacing
from pdflow.review.stored import StoredRun


def write_page(run: StoredRun, results: Results, path: Path) -> None:
    items = "".join(f"<li>{escape(finding)}" for finding in findings(results))
    with replacing(path) as draft:
        draft.write_text(f"<!doctype html><title>{run.digest}</title><ul>{items}</ul>", "utf-8")
