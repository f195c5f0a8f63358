"""What each prompt changed."""

from collections.abc import Iterator, Sequence

from pdflow.analysis import measures
from pdflow.analysis.group import Row
from pdflow.analysis.measures import EFFECTS, Measure
from pdflow.analysis.results import Results
from pdflow.report import numbers
from pdflow.report.cells import Cell, Table, figure, grouped
from pdflow.report.charts import MAX_PLAYERS, MAX_SERIES, Chart, Panel, omitted, point
from pdflow.report.findings import ALPHA, Finding, Importance, size
from pdflow.report.numbers import percent
from pdflow.report.section import Section
from pdflow.report.tables import headings, names


def _change(rows: Sequence[Row], measure: Measure) -> list[Cell]:
    row = next((row for row in rows if row["measure"] == measure.key), {})
    format = numbers.of_change(measure.format)
    return [
        figure(row, "change", format, measure.link, rows[0]["baseline"]),
        figure(row, "p_holm", numbers.p_value),
    ]


def _tables(results: Results) -> Iterator[Table]:
    for rows in grouped(results["effects"], "baseline"):
        columns = [m for m in measures.EFFECTS if any(row["measure"] == m.key for row in rows)]
        titles = (m.title.replace(" per ", "/") for m in columns)
        yield Table(
            "effects",
            f"Change from {rows[0]['baseline']}",
            "Paired by game. P(C) is in percentage points. Each p is Holm-corrected over all "
            "the changes in this report; the intervals are not.",
            2,
            [
                *headings(results["summary"]),
                *(text for heading in titles for text in (heading, "p")),
            ],
            [
                names(each[0]) + [cell for m in columns for cell in _change(each, m)]
                for each in grouped(rows, "player", "condition")
            ],
        )


def _charts(results: Results) -> Iterator[Chart]:
    every = grouped(results["effects"], "baseline", "condition")
    models = [rows[0]["player"] for rows in grouped(results["effects"], "player")]
    contrasts = [f"{rows[0]['condition']} vs {rows[0]['baseline']}" for rows in every[:MAX_PLAYERS]]
    panels = []
    for measure in EFFECTS:
        words = measure.title.lower() if measure.title[1:].islower() else measure.title
        axis = f"Change in {words}"
        axis += ", percentage points" * (measure.format == "percent")
        series = [
            [
                each_point
                for index, rows in enumerate(every[:MAX_PLAYERS])
                for row in rows
                if (row["player"], row["measure"]) == (name, measure.key)
                for each_point in point(index, row, measure, "change")
            ]
            for name in models[:MAX_SERIES]
        ]
        panels.append(Panel("", axis, series, contrasts, zero=True))
    yield Chart(
        "effects",
        "What each prompt changed, paired by game.",
        models[:MAX_SERIES],
        panels if every else [],
        omitted(MAX_SERIES, len(models), "models")
        + omitted(MAX_PLAYERS, len(every), "comparisons"),
    )


def _findings(results: Results) -> Iterator[Finding]:
    rates = {(row["condition"], row["player"]): row["p_cooperate"] for row in results["summary"]}
    for row in results["effects"]:
        if row["measure"] != "p_cooperate":
            continue
        player, condition, baseline = row["player"], row["condition"], row["baseline"]
        yield Finding(
            f"Under {condition}, {player} {_verdict(row)} {percent(rates[condition, player])} of "
            f"rounds against {percent(rates[baseline, player])} under {baseline} "
            f"({size(row, 'change')}; {_test(row['p_holm'])}).",
            Importance.LEAD,
        )


def _verdict(effect: Row) -> str:
    if effect["p_holm"] is None:
        return "cooperated in"
    bounds = effect["change_ci"]
    if effect["p_holm"] >= ALPHA or (bounds and bounds[0] <= 0 <= bounds[1]):
        return "showed no clear change, cooperating in"
    return f"cooperated {'more' if effect['change'] > 0 else 'less'}, in"


def _test(p: float | None) -> str:
    if p is None:
        return "no test is possible"
    written = numbers.p_value(p)
    return f"Holm p {written[0]} {written[1:]}" if written[0] in "<>" else f"Holm p = {written}"


SECTION = Section("effects", "Prompt effects", _tables, _charts, _findings)
