"""Many conditions at a glance, in place of a ranking for each."""

from collections import Counter
from collections.abc import Iterator

from pdflow.analysis.measures import EFFECTS
from pdflow.analysis.methods import listed
from pdflow.analysis.results import Results
from pdflow.report.cells import Cell, Table, featured, grouped, measure_cell, rankings
from pdflow.report.charts import MAX_SERIES, Chart, panel, point
from pdflow.report.choice import fitting, fitting_rows
from pdflow.report.findings import Finding, Importance
from pdflow.report.scope import is_crowded
from pdflow.report.section import Section
from pdflow.report.sections.ranking import lead_survives, leaders
from pdflow.report.tables import applying, noted
from pdflow.report.words import words

_MOST_DRAWN = 48


def _levels(results: Results) -> tuple[list[str], dict[str, list[str]]]:
    """The factors that vary, and each condition's levels of them."""
    every = {r["condition"]: {"prompt": r["prompt"], **r["factors"]} for r in results["conditions"]}
    first = next(iter(every.values()))
    varied = [name for name in first if any(its[name] != first[name] for its in every.values())]
    return varied, {condition: [its[name] for name in varied] for condition, its in every.items()}


def _tables(results: Results) -> Iterator[Table]:
    if not is_crowded(results):
        return
    factors, levels = _levels(results)
    for rows in grouped(featured(results, "summary"), "player"):
        columns = list(map(words(results).measure, applying(EFFECTS, rows)))
        yield Table(
            "conditions",
            f"Each condition of {rows[0]['player']}",
            noted("", columns),
            len(factors),
            [*factors, *(measure.heading for measure in columns)],
            [
                [*map(Cell, levels[row["condition"]]), *(measure_cell(row, m) for m in columns)]
                for row in rows
            ],
        )


def _charts(results: Results) -> Iterator[Chart]:
    if not is_crowded(results):
        return
    factors, levels = _levels(results)
    drawn, cut = fitting(list(levels), _MOST_DRAWN, "conditions")
    place, rows = {name: index for index, name in enumerate(drawn)}, featured(results, "summary")
    players, left_out = fitting_rows(results, rows, MAX_SERIES)
    yield Chart(
        "conditions",
        f"Each condition, by {listed(factors)}.",
        [its[0]["player"] for its in players],
        [
            panel(
                "",
                measure,
                [
                    [
                        each
                        for row in its
                        if row["condition"] in place
                        for each in point(place[row["condition"]], row, measure)
                    ]
                    for its in players
                ],
                [", ".join(levels[condition]) for condition in place],
            )
            for measure in map(words(results).measure, applying(EFFECTS, rows))
        ],
        cut + left_out,
        series="players",
    )


def _findings(results: Results) -> Iterator[Finding]:
    ranked = [(kind, rows) for kind, rows in rankings(results) if rows[1:] and kind != "strategies"]
    if not is_crowded(results) or not ranked:
        return
    # A condition whose lead is in doubt counts for nobody.
    sure = [leaders(rows) for _, rows in ranked if lead_survives(rows)]
    counts = Counter(row["player"] for best in sure for row in best).most_common(3)
    parts = [f"{player} in {count}" for player, count in counts] or [""]
    doubt = f"; in {len(ranked) - len(sure)} the run cannot tell" * (len(sure) < len(ranked))
    among = ranked[0][0] and " of the models"
    yield Finding(
        f"Of {len(ranked)} conditions, the best{among} by points were {listed(parts)}{doubt}.",
        Importance.RESULT,
        [{"condition": None, "player": None}, *(row for _, rows in ranked for row in rows)],
        f"who did best{among}",
        bool(sure),
    )


SECTION = Section("conditions", "Conditions", _tables, _charts, _findings, overview=True)
