"""Which strategies a player's moves are a mixture of."""

from collections.abc import Iterator, Sequence

from pdflow.analyses.group import Row
from pdflow.analyses.measures import Measure
from pdflow.analyses.methods import counted, few, listed
from pdflow.analyses.mixture import MAX_ERROR_RATE
from pdflow.analyses.results import Results
from pdflow.report.cells import DASH, Cell, Table, featured, figure, grouped
from pdflow.report.charts import Chart, Panel, charted_conditions, panelled, point
from pdflow.report.findings import Finding, Importance
from pdflow.report.numbers import percent, percent_span
from pdflow.report.section import Section
from pdflow.report.tables import headings, names, omissions

_SHARE = Measure("share", "Share", "")
_WORTH_SAYING = 0.1
"""Of the units that no candidate explains."""
_FEW_FITS = 4
"""Of more, a finding is made only where it adds to the table."""


def _fits(results: Results) -> list[list[Row]]:
    """The rows of each player and condition, the largest share first."""
    rows = grouped(featured(results, "strategies"), "player", "condition")
    return [sorted(each, key=lambda row: -row["share"]) for each in rows]


def _cells(rows: Sequence[Row]) -> Iterator[list[Cell]]:
    whole = [figure(rows[0], "error_rate", percent), Cell(f"{rows[0]['n']:,}")]
    if not rows[0]["fits"]:
        yield [*names(rows[0]), Cell("no candidate fits"), Cell(DASH), *whole]
        return
    for index, row in enumerate(row for row in rows if row["share"]):
        rest = [Cell("")] * len(whole) if index else whole
        yield [*names(row), Cell(row["strategy"]), figure(row, "share", percent), *rest]


def _tables(results: Results) -> Iterator[Table]:
    if not (fits := _fits(results)):
        return
    units = sorted({rows[0]["unit"] for rows in fits}, reverse=True)
    unit, candidates = " or ".join(units), [name for row in fits[0] for name in row["candidates"]]
    note = (
        f"The likeliest mixture (Dal Bó and Fréchette's method), if each {unit} keeps one "
        f"strategy and departs from it at the error rate. The candidates are "
        f"{listed(sorted(candidates))}; those with no share are left out."
    )
    if "game" in units and any(row["player"] == row["opponent"] for row in results["head_to_head"]):
        note += " A game against itself counts once for each seat."
    if any(row["candidates"][1:] and row["share"] and row["fits"] for rows in fits for row in rows):
        note += ' These games cannot tell apart the strategies joined by "or".'
    if not all(rows[0]["fits"] for rows in fits):
        note += f" No candidate fits where the error rate is over {MAX_ERROR_RATE:.0%}."
    counts = " or ".join(f"{each}s" for each in units).capitalize()
    yield Table(
        "strategies",
        "Strategy shares",
        note + omissions(rows[0] for rows in fits),
        3,
        [*headings(results["summary"]), "Strategy", "Share", "Error rate", counts],
        [cells for rows in fits for cells in _cells(rows)],
    )


def _charts(results: Results) -> Iterator[Chart]:
    conditions, cut = charted_conditions(results)
    fitting = [row for row in featured(results, "strategies") if row["fits"]]
    (players, left_out), panels = panelled(results, fitting), []
    for rows in players:
        # A lone strategy keeps its line at zero, so that panels can be compared.
        drawn = [row for row in rows if row["share"] or not row["candidates"][1:]]
        places = list(dict.fromkeys(row["strategy"] for row in drawn))
        series = [
            [
                each
                for row in drawn
                if row["condition"] == condition
                for each in point(places.index(row["strategy"]), row, _SHARE)
            ]
            for condition in conditions
        ]
        panels.append(Panel(rows[0]["player"], "Share, %", series, places, (0, 100)))
    mixed = any(0 < row["share"] < 1 for row in fitting)
    yield Chart(
        "strategies",
        "The share of each strategy, where the candidates fit.",
        conditions,
        panels if mixed else [],
        left_out + cut,
    )


def _largest(rows: Sequence[Row]) -> str:
    top, cell = rows[0], figure(rows[0], "share", percent)
    text = (
        f"Under {top['condition']}, the largest share of the {counted(top['n'], top['unit'])} of "
        f"{top['player']} goes to {top['strategy']}: {cell.inline}, "
        f"with an error rate of {percent(top['error_rate'])}."
    )
    if top["candidates"][1:]:
        text += " These games cannot tell those strategies apart."
    if top["share_ci"] and (
        close := [r["strategy"] for r in rows[1:] if r["share_ci"][1] >= top["share_ci"][0]]
    ):
        text += f" The intervals do not set it apart from {listed(close)}."
    if top["unexplained"] >= _WORTH_SAYING:
        text += f" No candidate fits {percent(top['unexplained'])} of the {top['unit']}s."
    return text


def _topic(row: Row, where: str) -> str:
    return f"which strategies {row['player']} follows under {where}"


def _findings(results: Results) -> Iterator[Finding]:
    # That t4t plays t4t, or that random plays no strategy, is no news.
    tops = [rows for rows in _fits(results) if not rows[0]["known"]]
    fitting = [rows for rows in tops if rows[0]["fits"] and not rows[0]["better"]]
    for rows in fitting:
        if len(fitting) <= _FEW_FITS or rows[0]["unexplained"] >= _WORTH_SAYING:
            yield Finding(
                _largest(rows), Importance.DETAIL, rows[:1], _topic(rows[0], rows[0]["condition"])
            )
    for rows in grouped((rows[0] for rows in tops), "player", "better"):
        player, better = rows[0]["player"], rows[0]["better"]
        if not (rows := [row for row in rows if better or not row["fits"]]):
            continue
        where = few([row["condition"] for row in rows], "condition", 3)
        rate = percent_span(row["error_rate"] for row in rows)
        yield Finding(
            f"Under {where}, the moves of {player} fit far better if {better} is a candidate. "
            "Name it in --strategies."
            if better
            else f"Under {where}, no candidate strategy fits {player}: even the likeliest mixture "
            f"has an error rate of {rate}, where a coin would have 50%.",
            Importance.RESULT,
            rows,
            _topic(rows[0], where),
        )


SECTION = Section("strategies", "Strategies", _tables, _charts, _findings)
