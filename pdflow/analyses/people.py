"""A model's play beside that of people under the same payoffs and the same chance of going on.

The treatments are those of Dal Bó and Fréchette, "The Evolution of Cooperation in Infinitely
Repeated Games: Experimental Evidence" (American Economic Review, 2011). The figures are from the
later matches of their 266 people, as the R package stratEst has them, fitted as in `strategies`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from pdflow.analyses.analysis import Analysis
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import beside, figure
from pdflow.analyses.measures import P_COOPERATE
from pdflow.analyses.moves import Moves
from pdflow.analyses.result import Label, Result, Row
from pdflow.analyses.results import Results, by_player, grouped, words_for
from pdflow.analyses.strategies import CANDIDATES
from pdflow.games.matrix import Matrix
from pdflow.presentation.numbers import percent, percent_span
from pdflow.presentation.parts import DASH, Cell, Chart, Table
from pdflow.presentation.text import few

SOURCE = (
    "Dal Bó and Fréchette (American Economic Review, 2011), in their later matches, from the data "
    "in the R package stratEst"
)
"""The credit that goes with the people's figures, wherever they are shown."""


class Treatment(NamedTuple):
    name: str
    end_probability: float
    reward: int
    p_cooperate: float
    first_round: float
    shares: tuple[float, ...]
    """The strategies' shares, in the order of `CANDIDATES`."""
    error_rate: float

    @property
    def matrix(self) -> Matrix:
        return Matrix.symmetric(self.reward, sucker=12, temptation=50, punishment=25)


TREATMENTS = (
    Treatment("D5R32", 0.5, 32, 0.081, 0.060, (0.920, 0, 0, 0.080, 0, 0), 0.05951),
    Treatment("D5R40", 0.5, 40, 0.211, 0.219, (0.783, 0.078, 0.040, 0.098, 0, 0), 0.1362),
    Treatment("D5R48", 0.5, 48, 0.401, 0.459, (0.533, 0.072, 0, 0.376, 0.019, 0), 0.0883),
    Treatment("D75R32", 0.25, 32, 0.243, 0.285, (0.648, 0, 0, 0.352, 0, 0), 0.0963),
    Treatment("D75R40", 0.25, 40, 0.694, 0.659, (0.109, 0.296, 0.267, 0.327, 0, 0), 0.0913),
    Treatment("D75R48", 0.25, 48, 0.941, 0.976, (0, 0.079, 0.116, 0.561, 0, 0.244), 0.0296),
)


@attrs.frozen(kw_only=True)
class BesidePeople(Result):
    """One figure of the people's, and the model's under the same treatment."""

    label: Label
    treatment: str
    measure: str
    strategy: str | None
    published: float
    ours: float | None
    ours_ci: list[float] | None


def _figures(
    treatment: Treatment, summary: Row, first: Row, shares: Sequence[Row]
) -> Iterator[tuple[str, str | None, float, Row, str]]:
    """Each measure, its strategy, the people's figure, and the row and key of the model's."""
    yield "p_cooperate", None, treatment.p_cooperate, summary, "p_cooperate"
    if first["last_round"] == 1:
        yield "first_round", None, treatment.first_round, first, "p_cooperate"
    theirs = dict(zip(CANDIDATES, treatment.shares, strict=True))
    # Shares among other candidates would not be comparable.
    if {name for row in shares for name in row["candidates"]} == theirs.keys():
        if shares[0]["fits"]:
            for row in shares:
                share = round(sum(theirs[name] for name in row["candidates"]), 3)
                yield "share", row["strategy"], share, row, "share"
        else:
            yield from (("share", name, share, {}, "share") for name, share in theirs.items())
        yield "error_rate", None, treatment.error_rate, shares[0], "error_rate"


def _beside_people(moves: Moves, results: Mapping[str, Sequence[Row]]) -> Iterator[BesidePeople]:
    treatments = {
        (condition.name, name): treatment
        for condition in moves.conditions
        for treatment in TREATMENTS
        if (condition.matrix, condition.end_probability, condition.noise)
        == (treatment.matrix, treatment.end_probability, 0)
        for name, player in condition.players.items()
        if player.asking
    }
    for summary in results["summary"]:
        if treatment := treatments.get(whose := (summary["condition"], summary["player"])):
            rounds, shares = (
                [row for row in results[part] if (row["condition"], row["player"]) == whose]
                for part in ("by_round", "strategies")
            )
            for measure, strategy, theirs, row, key in _figures(
                treatment, summary, rounds[0], shares
            ):
                yield BesidePeople(
                    label=Label.of(summary),
                    treatment=treatment.name,
                    measure=measure,
                    strategy=strategy,
                    published=theirs,
                    ours=row.get(key),
                    ours_ci=row.get(f"{key}_ci"),
                )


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
    """Name each condition by its treatment, adding its own name if several have the same."""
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
        "needs many games." + (" A dash: no candidate fits the model." if unfitted else ""),
        3,
        ["Player", "Treatment", "Strategy", "Model", "People"],
        [
            [Cell(rows[0]["player"]), Cell(name[rows[0]["condition"]]), *cells]
            for rows in _rows(results, "share", "error_rate")
            for cells in _shares(rows)
        ],
    )


def _charts(results: Results) -> Iterator[Chart]:
    name = _namer(results)
    yield beside(
        results,
        "people",
        "Cooperation in each treatment, beside that of Dal Bó and Fréchette's people.",
        [row | {"condition": name[row["condition"]]} for [row] in _rows(results, "p_cooperate")],
        P_COOPERATE,
        {"the model": "ours", "people (Dal Bó and Fréchette 2011)": "published"},
    )


def _findings(results: Results) -> Iterator[Claim]:
    for rows in grouped((row for [row] in _rows(results, "p_cooperate")), "player"):
        treatments = dict.fromkeys(row["treatment"] for row in rows)
        where = few(treatments, "treatment", 2)
        ours, theirs = (percent_span(row[key] for row in rows) for key in ("ours", "published"))
        said = words_for(rows, results)
        did = said.either("cooperated", "chose C") + said.forced
        yield Claim(
            f"In {where} of Dal Bó and Fréchette, {rows[0]['player']} {did} in "
            f"{ours} of rounds, and people in {theirs}. The people were paid and experienced, "
            "so the settings differ.",
            Importance.LEAD,
            rows,
            f"how {rows[0]['player']} compares with people",
        )


def _methods(results: Results) -> Iterator[str]:
    if results["people"]:
        yield f"The people's figures are those of {SOURCE}."


ANALYSIS = Analysis(
    name="people",
    title="People",
    question="How does it compare with people?",
    comparisons={"people": lambda data: _beside_people(data.moves, data.results)},
    two_by_two=True,
    tables=_tables,
    charts=_charts,
    findings=_findings,
    methods=_methods,
)
