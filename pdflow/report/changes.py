"""The words for a row of `effects` or `interactions`."""

from collections.abc import Iterable, Sequence

from pdflow.analysis.comparisons import PROMPT
from pdflow.analysis.group import Row
from pdflow.analysis.measures import COORDINATION, EFFECTS, P_COOPERATE, Measure
from pdflow.analysis.results import Results
from pdflow.report import numbers
from pdflow.report.cells import figure, grouped
from pdflow.report.findings import ALPHA, is_clear, outlasts_fallbacks, size, tested
from pdflow.report.words import Words

CONTRAST = "factor", "baseline", "level"


def measure_of(row: Row) -> Measure:
    return next(measure for measure in EFFECTS if measure.key == row["measure"])


def contrast(row: Row) -> str:
    factor = f"{row['factor']}: " * (row["factor"] != PROMPT)
    return f"{factor}{row['level']} vs {row['baseline']}"


def weight(rows: Sequence[Row]) -> tuple[bool, bool, float]:
    """Of some changes: whether one in the moves is sure, whether any is, and the largest."""
    sure = [row for row in rows if is_clear(row) and outlasts_fallbacks(row)]
    moves = [row for row in sure if measure_of(row).hit]
    rates = moves or (row for row in rows if measure_of(row).hit)
    return bool(moves), bool(sure), max(abs(row["change"]) for row in rates)


def mattered(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    """Grouped by those keys, the weightiest first."""
    return sorted(grouped(rows, *keys), key=weight, reverse=True)


def behind(row: Row, results: Results) -> list[Row]:
    """The row, and the conditions that it compares."""
    wanted = {
        row[f"{which}factor"]: (row[f"{which}baseline"], row[f"{which}level"])
        for which in ("", "other_")
        if f"{which}factor" in row
    }
    return [row] + [
        each | {"player": row["player"]}
        for each in results["conditions"]
        if all(each["factors"].get(name, each["prompt"]) in two for name, two in wanted.items())
    ]


def too_few(family: Sequence[Row]) -> str:
    """A clause, where none of these tests could pass though every game leant the same way."""
    tests = [row for row in family if row["p_holm"] is not None]
    games = max(row["games"] for row in tests)
    if any("expected" in row for row in tests) or len(tests) * 0.5 ** (games - 1) < ALPHA:
        return ""
    return f"; {games} games a condition are too few for any test to pass, so raise games"


def change(row: Row) -> str:
    """With its interval."""
    if measure_of(row).format == "percent":
        return size(row, "change")
    return figure(row, "change", numbers.change).inline


def in_points(row: Row, penalties: bool) -> str:
    """A sentence for what a change in the moves was worth."""
    what = "penalty" if penalties else "points"
    if not outlasts_fallbacks(row):
        return f"Fallbacks leave the change in its {what} in doubt."
    did = "rose" if row["change"] > 0 else "fell" if row["change"] else "did not change"
    if row["p_holm"] is not None and not is_clear(row):
        did = "did not clearly change"
    return f"Its {what} per round {did} ({change(row)}; {tested(row['p_holm'])})."


def habit(row: Row, said: Words) -> str:
    """What changed, as the subject of a sentence."""
    player, measure = row["player"], measure_of(row)
    if measure is P_COOPERATE:
        often = f"how often {player} chose {said.labels[0]}"
        return f"the cooperation of {player}" if said.cooperation else often
    return f"the {'coordination' if measure is COORDINATION else 'points'} of {player}"


def moved(row: Row, said: Words, penalties: bool) -> str:
    """What the player did. The new figure follows."""
    measure, more = measure_of(row), "more" if row["change"] > 0 else "less"
    if not measure.hit and penalties:
        return f"got a {'higher' if row['change'] > 0 else 'lower'} penalty,"
    if not measure.hit:
        return f"got {more.replace('less', 'fewer')} points,"
    did, doing = said.either("cooperated", "chose C"), said.either("cooperating", "choosing C")
    if measure is COORDINATION:
        did, doing = "coordinated", "coordinating"
    if row["p_holm"] is None:
        return f"{did} in"
    if not is_clear(row):
        return f"showed no clear change, {doing} in"
    return f"{did} {more}{' often' * did.startswith('chose')}, in"
