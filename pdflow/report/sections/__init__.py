"""The parts of a report, in order. The terminal, the page, LaTeX and the figures all read them."""

from pdflow.analysis.results import Results
from pdflow.report.cells import Table
from pdflow.report.charts import Chart
from pdflow.report.findings import Finding
from pdflow.report.sections import (
    by_round,
    conditional,
    effects,
    head_to_head,
    predictions,
    ranking,
    replies,
    study,
)

SECTIONS = (
    ranking.SECTION,
    by_round.SECTION,
    head_to_head.SECTION,
    conditional.SECTION,
    effects.SECTION,
    predictions.SECTION,
    replies.SECTION,
    study.SECTION,
)


def tables(results: Results) -> list[Table]:
    return [table for section in SECTIONS for table in section.shown_tables(results)]


def charts(results: Results) -> list[Chart]:
    return [chart for section in SECTIONS for chart in section.shown_charts(results)]


def findings(results: Results) -> list[Finding]:
    """The most important first."""
    found = (finding for section in SECTIONS for finding in section.findings(results))
    return sorted(found, key=lambda finding: -finding.importance)
