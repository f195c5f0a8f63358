"""The words for a row of `effects` or `interactions`."""

from collections.abc import Iterable, Sequence

from pdflow.analyses.comparisons import PROMPT
from pdflow.analyses.group import Row
from pdflow.analyses.measures import COORDINATION, EFFECTS, P_COOPERATE, Measure
from pdflow.analyses.methods import listed
from pdflow.analyses.results import Results
from pdflow.report import numbers
from pdflow.report.cells import figure, grouped
from pdflow.report.findings import is_clear, outlasts_fallbacks, size, tested
from pdflow.report.words import Words
from pdflow.stats.statistics import ALPHA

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


def throughout(row: Row, results: Results) -> list[Row]:
    """What a finding on the row's player under every condition rests on."""
    whose = {key: row[key] for key in ("player", "left_out") if key in row}
    return [whose | {"condition": None}, *(each | whose for each in results["conditions"])]


def depends_on(row: Row, results: Results) -> list[str]:
    """The factors with which the row's own clearly interacts, in the row's measure."""
    pairs = (
        (each["factor"], each["other_factor"])
        for each in results["interactions"]
        if (each["player"], each["measure"]) == (row["player"], row["measure"])
        and is_clear(each)
        and outlasts_fallbacks(each)
    )
    return list(
        dict.fromkeys(b if a == row["factor"] else a for a, b in pairs if row["factor"] in (a, b))
    )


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


def in_points(row: Row, penalties: bool, results: Results) -> str:
    """A sentence for what a change in the moves was worth."""
    what = "penalty" if penalties else "points"
    if not outlasts_fallbacks(row):
        return f"Fallbacks leave the change in its {what} in doubt."
    did = "rose" if row["change"] > 0 else "fell" if row["change"] else "did not change"
    if row["p_holm"] is not None and not is_clear(row):
        if others := depends_on(row, results):
            return f"The effect on its {what} per round depends on {listed(others)}."
        did = "did not clearly change"
    return f"Its {what} per round {did} ({change(row)}; {tested(row['p_holm'])})."


def habit(row: Row, said: Words) -> str:
    """What changed, as the subject of a sentence."""
    player, measure = row["player"], measure_of(row)
    if measure is P_COOPERATE:
        often = f"how often {player} chose {said.labels[0]}{said.forced}"
        return f"the cooperation of {player}" if said.cooperation else often
    return f"the {'coordination' if measure is COORDINATION else 'points'} of {player}"


def moved(row: Row, said: Words, penalties: bool) -> str:
    """What the player did. Its `amount` follows."""
    measure, more = measure_of(row), "more" if row["change"] > 0 else "less"
    if not measure.hit and penalties:
        return f"got a {'higher' if row['change'] > 0 else 'lower'} penalty{said.forced},"
    if not measure.hit:
        return f"got {more.replace('less', 'fewer')} points{said.forced},"
    did, doing = said.either("cooperated", "chose C"), said.either("cooperating", "choosing C")
    if measure is COORDINATION:
        did, doing = "coordinated", "coordinating"
    if row["p_holm"] is None:
        return did + said.forced
    if not is_clear(row):
        return f"showed no clear change{said.forced}, {doing}"
    return f"{did} {more}{' often' * did.startswith('chose')}{said.forced},"


def amount(value: float, measure: Measure, expected: bool) -> str:
    """A figure after a verb. An expected value is never worded as a count of rounds."""
    text = numbers.FORMATS[measure.format](value)
    if measure.hit:
        return f"at an expected rate of {text}" if expected else f"in {text} of rounds"
    return f"an expected {text} per round" if expected else f"{text} per round"
