"""What each prompt and each factor changed."""

from collections.abc import Iterator, Sequence

from pdflow.analyses.comparisons import PROMPT
from pdflow.analyses.expected import in_place_of
from pdflow.analyses.group import Row
from pdflow.analyses.measures import EFFECTS, P_COOPERATE, Measure
from pdflow.analyses.methods import listed
from pdflow.analyses.results import Results
from pdflow.report import numbers
from pdflow.report.cells import Cell, Table, figure, grouped
from pdflow.report.changes import (
    CONTRAST,
    amount,
    behind,
    change,
    contrast,
    depends_on,
    habit,
    in_points,
    mattered,
    measure_of,
    moved,
    throughout,
    too_few,
    weight,
)
from pdflow.report.charts import MAX_PLAYERS, MAX_SERIES, Chart, change_panel, point
from pdflow.report.choice import fitting, fitting_rows
from pdflow.report.findings import Finding, Importance, is_clear, outlasts_fallbacks, tested
from pdflow.report.scope import has_factors, leads_with_played
from pdflow.report.section import Section
from pdflow.report.tables import omissions
from pdflow.report.words import Words, words, words_for


def _cells(rows: Sequence[Row], measure: Measure) -> list[Cell]:
    row = next((row for row in rows if row["measure"] == measure.key), {})
    # The page opens all moves of one condition, not those of several or of some opponents.
    link = (
        () if rows[0]["factors"] or "left_out" in rows[0] else (measure.link, rows[0]["baseline"])
    )
    return [
        figure(row, "change", numbers.of_change(measure.format), *link),
        figure(row, "p_holm", numbers.p_value),
    ]


def _measures(rows: Sequence[Row], said: Words) -> list[Measure]:
    return [said.measure(m) for m in EFFECTS if any(row["measure"] == m.key for row in rows)]


def _tables(results: Results) -> Iterator[Table]:
    said, pooled = words(results), has_factors(results)
    effects = results["effects"]
    if pooled:
        effects = [row for rows in mattered(effects, *CONTRAST) for row in rows]
    for rows in grouped(effects, *["baseline"] * (not pooled)):
        columns = _measures(rows, said)
        titles = (m.title.replace(" per ", "/") for m in columns)
        yield Table(
            "effects",
            "Change with each factor" if pooled else f"Change from {rows[0]['baseline']}",
            f"Paired by game{', and averaged over the conditions that it changes' * pooled}. "
            f"{said.either('P(C) is', 'Shares are')} in percentage points. Each p is "
            "Holm-corrected over all the changes in this report; the intervals are not."
            + " Points are penalties: fewer is better."
            * all(row["lower_is_better"] for row in results["conditions"])
            + omissions(rows),
            2,
            ["Player", "Change" if pooled else "Prompt", *(t for h in titles for t in (h, "p"))],
            [
                [Cell(each[0]["player"]), Cell(contrast(each[0]) if pooled else each[0]["level"])]
                + [cell for m in columns for cell in _cells(each, m)]
                for each in grouped(rows, "player", *CONTRAST)
            ],
        )


def _charts(results: Results) -> Iterator[Chart]:
    effects, pooled = results["effects"], has_factors(results)
    every = grouped(effects, *CONTRAST)
    # Prompts read best in the experiment's order, baseline by baseline, as long as all fit.
    if by_weight := pooled or len(every) > MAX_PLAYERS:
        every = mattered(effects, *CONTRAST)
    players, left_out = fitting_rows(results, effects, MAX_SERIES)
    models = [rows[0]["player"] for rows in players]
    contrasts, cut = fitting([contrast(rows[0]) for rows in every], MAX_PLAYERS, "comparisons")
    panels = []
    for measure in _measures(effects, words(results)):
        series = [
            [
                each_point
                for index, rows in enumerate(every[:MAX_PLAYERS])
                for row in rows
                if (row["player"], row["measure"]) == (name, measure.key)
                for each_point in point(index, row, measure, "change")
            ]
            for name in models
        ]
        panels.append(change_panel(measure, series, contrasts))
    yield Chart(
        "effects",
        f"What each {'factor' if pooled else 'prompt'} changed, paired by game"
        f"{', with those that mattered first' * (by_weight and len(every) > 1)}.",
        models,
        panels,
        left_out + cut,
        series="players",
        in_terminal=leads_with_played(results),
    )


def _kind(rows: Sequence[Row]) -> str:
    return "; expected values" * any("expected" in row for row in rows)


def _finding(row: Row, points: Row | None, results: Results, importance: Importance) -> Finding:
    said, measure = words_for(behind(row, results), results), measure_of(row)
    penalties = any(each.get("lower_is_better") for each in behind(row, results))
    under = "under " if row["factor"] == PROMPT else f"with {row['factor']} = "
    after = amount(row["value"], measure, "expected" in row)
    before = numbers.FORMATS[measure.format](row["baseline_value"])
    return Finding(
        f"{under[0].upper()}{under[1:]}{row['level']}, {row['player']} "
        f"{moved(row, said, penalties)} {after} against {before} "
        f"{under.split()[0]} {row['baseline']} "
        f"({change(row)}; {tested(row['p_holm'])}{_kind([row])})."
        + (f" {in_points(points, penalties, results)}" if points and points is not row else ""),
        importance,
        behind(row, results),
        f"whether {habit(row, said)} changed {under}{row['level']}",
        outlasts_fallbacks(row),
    )


def _idle(rows: Sequence[Row], results: Results) -> Finding:
    """For the factors none of whose levels made a clear change."""
    *others, last = dict.fromkeys(row["factor"] for row in rows)
    factors = f"{', '.join(others)} or {last}" if others else last
    reach = "the intervals allow" if all(row["change_ci"] for row in rows) else "the estimates are"
    most = 100 * max(abs(end) for row in rows for end in row["change_ci"] or [row["change"]])
    rests_on = throughout(rows[0], results)
    whose = habit(rows[0], words_for(rests_on, results))
    return Finding(
        f"No clear change in {whose} came with {factors} ({reach} up to {most:.1f} "
        f"percentage points{_kind(rows)}){too_few(results['effects'])}.",
        Importance.NO_CHANGE,
        rests_on,
        f"whether {whose} changed with {factors}",
        all(map(outlasts_fallbacks, rows)),
    )


def _dependent(row: Row, results: Results) -> Finding:
    """For a factor that makes no clear change on average, and clearly interacts with others."""
    rests_on = throughout(row, results)
    whose = habit(row, words_for(rests_on, results))
    return Finding(
        f"The effect of {row['factor']} on {whose} depends on {listed(depends_on(row, results))}.",
        Importance.RESULT,
        rests_on,
        survives=True,  # as its interactions do
    )


def _worth_saying(rows: Sequence[Row], pooled: bool) -> list[tuple[Row, Importance]]:
    """Of one player's changes under one contrast, of which the first is that in P(C)."""
    clear = [row for row in rows if is_clear(row)]
    moves = [row for row in clear if measure_of(row).hit]
    if not pooled:
        return [(row, Importance.LEAD) for row in rows if row is rows[0] or row in moves]
    if moves:
        return [(row, Importance.LEAD) for row in moves]
    # Points follow from the moves, so they get a sentence only where no move did.
    return [(row, Importance.RESULT) for row in clear or rows[: rows[0]["p_holm"] is None]]


def _findings(results: Results) -> Iterator[Finding]:
    results = results | {"effects": in_place_of(results["effects"], results["expected_effects"])}
    every = mattered(results["effects"], "player", *CONTRAST)
    base = next((row["baseline"] for row in results["effects"] if row["factor"] == PROMPT), None)

    def is_control(row: Row) -> bool:
        return bool(row["factor"] == PROMPT and row["baseline"] != base)

    # A control against tom only helps to explain a change from the baseline.
    for rows in sorted(every, key=lambda rows: (not weight(rows)[0], is_control(rows[0]))):
        points = next((row for row in rows if not measure_of(row).hit), None)
        for row, importance in _worth_saying(rows, has_factors(results)):
            yield _finding(row, points, results, importance)
            points = None
    if not has_factors(results):
        return
    rates = (row for row in results["effects"] if row["measure"] == P_COOPERATE.key)
    idle: list[Row] = []
    for rows in grouped(rates, "player", "factor"):
        if any(row["p_holm"] is None or is_clear(row) for row in rows):
            continue
        if depends_on(rows[0], results):
            yield _dependent(rows[0], results)
        else:
            idle += rows
    for rows in grouped(idle, "player"):
        yield _idle(rows, results)


SECTION = Section(
    "effects", "Effects", _tables, _charts, _findings, overview=True, leads=leads_with_played
)
