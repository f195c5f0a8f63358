"""A model's play beside that of people under the same payoffs and the same chance of going on."""

from collections.abc import Iterator, Sequence

from pdflow.analyses.group import Row
from pdflow.analyses.measures import P_COOPERATE
from pdflow.analyses.methods import few
from pdflow.analyses.people import SOURCE
from pdflow.analyses.results import Results
from pdflow.report.cells import DASH, Cell, Table, by_player, figure, grouped
from pdflow.report.charts import Chart, Panel, Point, panelled, point
from pdflow.report.findings import Finding, Importance
from pdflow.report.numbers import percent, percent_span
from pdflow.report.section import Section
from pdflow.report.words import words_for

_CREDIT = (
    f"The people are the 266 of {SOURCE}. D5 and D75: a game goes on with "
    "probability 0.5 or 0.75. R: the reward. The settings differ. The people were paid, had "
    "learned from earlier matches, and met other people. A model is not paid, starts each game "
    "afresh, and meets the players of this run. The people's figures have sampling error too, "
    "which is not shown."
)


def _rows(results: Results, *measures: str) -> list[list[Row]]:
    rows = by_player(row for row in results["people"] if row["measure"] in measures)
    return grouped(rows, "player", "condition")


def _namer(results: Results) -> dict[str, str]:
    """Each condition goes by its treatment, unless several have the same."""
    names = {row["condition"]: row["treatment"] for row in results["people"]}
    if len(set(names.values())) == len(names):
        return names
    return {condition: f"{name} ({condition})" for condition, name in names.items()}


def _both(row: Row, *link: str) -> list[Cell]:
    return [figure(row, "ours", percent, *link), Cell(percent(row["published"]))]


def _shares(rows: Sequence[Row]) -> Iterator[list[Cell]]:
    *shares, error = rows
    for row in shares:
        if row["ours"] or row["published"]:
            yield [Cell(row["strategy"]), *_both(row)]
    yield [Cell("(error rate)"), *_both(error)]


def _tables(results: Results) -> Iterator[Table]:
    name = _namer(results)
    yield Table(
        "people",
        "Cooperation beside that of people",
        _CREDIT,
        2,
        ["Player", "Treatment", "P(C)", "People", "In round 1", "People"],
        [
            [
                *(Cell(rows[0]["player"]), Cell(name[rows[0]["condition"]])),
                *_both(rows[0], P_COOPERATE.link),
                *(_both(rows[1], "round-1") if rows[1:] else [Cell(DASH)] * 2),
            ]
            for rows in _rows(results, "p_cooperate", "first_round")
        ],
    )
    unfitted = any(row["ours"] is None for rows in _rows(results, "share") for row in rows)
    yield Table(
        "people-strategies",
        "Strategy shares beside those of people",
        f"The people are those of {SOURCE}. A person keeps one strategy through all their "
        "matches, and a model through one game. That says less about each strategy, so a model "
        "needs many games." + " A dash: no candidate fits the model." * unfitted,
        3,
        ["Player", "Treatment", "Strategy", "Model", "People"],
        [
            [Cell(rows[0]["player"]), Cell(name[rows[0]["condition"]]), *cells]
            for rows in _rows(results, "share", "error_rate")
            for cells in _shares(rows)
        ],
    )


def _charts(results: Results) -> Iterator[Chart]:
    name, panels = _namer(results), []
    players, left_out = panelled(results, (rows[0] for rows in _rows(results, "p_cooperate")))
    for rows in players:
        ours = [p for i, row in enumerate(rows) for p in point(i, row, P_COOPERATE, "ours")]
        theirs = [Point(i, *[100 * row["published"]] * 3) for i, row in enumerate(rows)]
        places = [name[row["condition"]] for row in rows]
        panels.append(Panel(rows[0]["player"], "P(C), %", [ours, theirs], places, (0, 100)))
    yield Chart(
        "people",
        "Cooperation in each treatment, beside that of Dal Bó and Fréchette's people.",
        ["the model", "people (Dal Bó and Fréchette 2011)"],
        panels,
        left_out,
        series="figures",
    )


def _findings(results: Results) -> Iterator[Finding]:
    for rows in grouped((rows[0] for rows in _rows(results, "p_cooperate")), "player"):
        treatments = dict.fromkeys(row["treatment"] for row in rows)
        where = few(treatments, "treatment", 2)
        ours, theirs = (percent_span(row[key] for row in rows) for key in ("ours", "published"))
        said = words_for(rows, results)
        did = said.either("cooperated", "chose C") + said.forced
        yield Finding(
            f"In {where} of Dal Bó and Fréchette, {rows[0]['player']} {did} in "
            f"{ours} of rounds, and people in {theirs}. The people were paid and experienced, "
            "so the settings differ.",
            Importance.LEAD,
            rows,
            f"how {rows[0]['player']} compares with people",
        )


SECTION = Section(
    "people",
    "People",
    _tables,
    _charts,
    _findings,
    overview=True,
    leads=lambda results: bool(results["people"]),
)
