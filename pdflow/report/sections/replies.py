"""How often a model's replies could be read."""

from collections.abc import Iterator

from pdflow.analyses import measures
from pdflow.analyses.results import Results
from pdflow.report.cells import Table, unmarked
from pdflow.report.section import Section
from pdflow.report.tables import measure_table


def _tables(results: Results) -> Iterator[Table]:
    rows = list(map(unmarked, results["replies"]))
    yield measure_table("replies", "Replies", "Shares of decisions.", rows, measures.REPLIES)


SECTION = Section("replies", "Replies", _tables)
