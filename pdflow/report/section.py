"""What a part of the report is made of. `sections` lists them."""

from collections.abc import Callable, Iterable

import attrs

from pdflow.analyses.results import Results
from pdflow.report.cells import Table, marked
from pdflow.report.charts import Chart, HeatMap
from pdflow.report.findings import Finding


def _nothing(results: Results) -> tuple[()]:
    return ()


@attrs.frozen
class Section:
    """Tables without rows and charts without panels are left out, and so is an empty section."""

    name: str
    """Its anchor in the page, and the `kind` of its findings."""
    title: str
    tables: Callable[[Results], Iterable[Table]] = _nothing
    charts: Callable[[Results], Iterable[Chart]] = _nothing
    findings: Callable[[Results], Iterable[Finding]] = _nothing
    heat_maps: Callable[[Results], Iterable[HeatMap]] = _nothing
    overview: bool = False
    """Whether it stays short however many conditions there are. The others then step back."""
    leads: Callable[[Results], bool] = lambda results: False
    """Whether it moves to the top."""

    def shown_tables(self, results: Results) -> list[Table]:
        return [marked(table) for table in self.tables(results) if table.rows]

    def shown_charts(self, results: Results) -> list[Chart]:
        return [chart for chart in self.charts(results) if chart.panels]
