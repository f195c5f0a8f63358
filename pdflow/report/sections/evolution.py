"""Who would last in a population where more points mean more offspring."""

from collections.abc import Iterator

from pdflow.analyses.evolution import GENERATIONS, RESAMPLES, SURVIVES
from pdflow.analyses.group import Row
from pdflow.analyses.methods import listed
from pdflow.analyses.results import Results
from pdflow.report.cells import Cell, Table, figure, grouped, model_names
from pdflow.report.charts import MAX_PANELS, MAX_SERIES, Chart, Panel, Point, fallbacks_of
from pdflow.report.choice import by_importance, fitting
from pdflow.report.findings import Finding, Importance
from pdflow.report.numbers import percent
from pdflow.report.section import Section
from pdflow.report.tables import headings, names


def _whole_percent(rate: float) -> str:
    return f"{rate:.1%}".replace(".0%", "%")


def _tables(results: Results) -> Iterator[Table]:
    models = model_names(results)
    rows = [
        row
        for rows in grouped(results["evolution"], "condition")
        for row in sorted(rows, key=lambda row: -row["share"])
        if row["survives"] or row["survival"] or row["player"] in models
    ]
    note = (
        f"Shares after {GENERATIONS:,} generations of replicator dynamics from equal shares. A "
        f"player survives if it keeps {SURVIVES:.0%} of its first share."
    )
    if resampled := any(row["survival"] is not None for row in rows):
        note += f" Survival and the ranges are over {RESAMPLES} resamples of the games."
    if len(rows) < len(results["evolution"]):
        note += f" Those that are left out {'never' if resampled else 'do not'} survive."
    yield Table(
        "evolution",
        "Evolution",
        note,
        2,
        [*headings(results["summary"]), "Share", *["Survival"] * resampled],
        [
            [
                Cell(row["player"], strong=row["player"] in models),
                *names(row)[1:],
                figure(row, "share", percent),
                *[figure(row, "survival", _whole_percent)] * resampled,
            ]
            for row in rows
        ],
    )


def _line(row: Row) -> list[Point]:
    steps = zip(row.get("generations", ()), row.get("shares", ()), strict=True)
    return [
        Point(at, 100 * share, 100 * share, 100 * share, fallbacks_of(row)) for at, share in steps
    ]


def _charts(results: Results) -> Iterator[Chart]:
    models, every = model_names(results), results["evolution"]
    # Those that last come first, or many models would hide who took the population over.
    lasting = sorted(every, key=lambda row: (-row["share"], -max(row["shares"])))
    players = list(dict.fromkeys(row["player"] for row in lasting))
    studied = (name for name in by_importance(results) if name in models and name in players)
    wanted = dict.fromkeys([*players[: MAX_SERIES // 2], *studied, *players])
    drawn, left_out = fitting(list(wanted), MAX_SERIES, "players")
    conditions, panels = grouped(every, "condition"), []
    _, cut = fitting([rows[0]["condition"] for rows in conditions], MAX_PANELS, "conditions")
    for rows in conditions[:MAX_PANELS]:
        of = {row["player"]: row for row in rows}
        series = [_line(of.get(player, {})) for player in drawn]
        panels.append(Panel(rows[0]["condition"], "Share, %", series, along="Generation"))
    yield Chart(
        "evolution",
        "Each player's share of a population in which more points mean more offspring.",
        drawn,
        panels,
        left_out + cut,
        series="players",
    )


def _fate(row: Row) -> str:
    fate = f"ends with a share of {percent(row['share'])}" if row["share"] else "dies out"
    if row["survival"] is not None:
        fate += f" (it survives in {_whole_percent(row['survival'])} of resamples)"
    return f"{row['player']} {fate}"


def _findings(results: Results) -> Iterator[Finding]:
    models = model_names(results)
    for rows in grouped(results["evolution"], "condition"):
        if theirs := [row for row in rows if row["player"] in models]:
            yield Finding(
                f"Under {rows[0]['condition']}, in an evolving population of these {len(rows)} "
                f"players, {listed(map(_fate, theirs))}.",
                Importance.DETAIL,
                theirs,
                f"who would last in a population under {rows[0]['condition']}",
            )


SECTION = Section("evolution", "Evolution", _tables, _charts, _findings)
