"""Many conditions at a glance, in place of a ranking for each."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pdflow.analyses.group import Row
from pdflow.analyses.measures import EFFECTS
from pdflow.analyses.methods import listed
from pdflow.analyses.results import Results
from pdflow.report.cells import Cell, Table, featured, grouped, measure_cell, seated_unequally
from pdflow.report.charts import MAX_SERIES, Chart, panel, point
from pdflow.report.choice import fitting, fitting_rows
from pdflow.report.findings import Finding, Importance
from pdflow.report.scope import is_crowded
from pdflow.report.section import Section
from pdflow.report.sections.ranking import lead_survives, leaders, near_the_lead, surest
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


def _has_clear_lead(rows: Sequence[Row], results: Results) -> bool:
    """Conditions share their draws, so a lucky lead in one would be counted again in each."""
    measured = all(row["points_per_round_ci"] or row["deterministic"] for row in rows)
    apart = len(leaders(rows)) < len(rows) and not near_the_lead(rows)
    return measured and apart and not seated_unequally(rows, results)


def _findings(results: Results) -> Iterator[Finding]:
    if not is_crowded(results):
        return
    certain = {(r["condition"], r["player"]): r["deterministic"] for r in results["summary"]}
    ranked = [
        (kind, [row | {"deterministic": certain[row["condition"], row["player"]]} for row in rows])
        for kind, rows, _ in surest(results)
        if rows[1:] and kind != "strategies"
    ]
    if not ranked:
        return
    # A condition whose lead is in doubt counts for nobody.
    readable = [rows for _, rows in ranked if lead_survives(rows)]
    sure = [leaders(rows) for rows in readable if _has_clear_lead(rows, results)]
    counts = Counter(row["player"] for best in sure for row in best).most_common(3)
    parts = [f"{player} in {count}" for player, count in counts]
    doubt = f"; in {len(ranked) - len(sure)} the run cannot tell" * (len(sure) < len(ranked))
    among = ranked[0][0] and " of the models"
    yield Finding(
        f"Of {len(ranked)} conditions, which share their draws, the best{among} by points were "
        f"{listed(parts)}{doubt}."
        if sure
        else f"In none of {len(ranked)} conditions is one{among or ' player'} clearly the best.",
        Importance.RESULT,
        [{"condition": None, "player": None}, *(row for _, rows in ranked for row in rows)],
        f"who did best{among}",
        bool(readable),
    )


SECTION = Section("conditions", "Conditions", _tables, _charts, _findings, overview=True)
