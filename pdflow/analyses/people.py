"""How people played, for conditions that have the rules of a treatment in which they did.

The treatments are those of Dal Bó and Fréchette, "The Evolution of Cooperation in Infinitely
Repeated Games: Experimental Evidence" (American Economic Review, 2011). The figures are from the
later matches of their 266 people, as the R package stratEst has them, fitted as in `shares`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pdflow.analyses.group import LABEL, Row
from pdflow.analyses.moves import Moves
from pdflow.analyses.shares import CANDIDATES
from pdflow.games.matrix import Matrix

SOURCE = (
    "Dal Bó and Fréchette (American Economic Review, 2011), in their later matches, from the data "
    "in the R package stratEst"
)
"""Whatever shows the people's figures names it."""


class Treatment(NamedTuple):
    name: str
    end_probability: float
    reward: int
    p_cooperate: float
    first_round: float
    shares: tuple[float, ...]
    """In the order of `CANDIDATES`."""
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


def beside_people(moves: Moves, results: Mapping[str, Sequence[Row]]) -> Iterator[Row]:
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
                yield {
                    **{name: summary[name] for name in LABEL},
                    "treatment": treatment.name,
                    "measure": measure,
                    "strategy": strategy,
                    "published": theirs,
                    "ours": row.get(key),
                    "ours_ci": row.get(f"{key}_ci"),
                }
