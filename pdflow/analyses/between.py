"""How two models differ, in their figures and in their effects, on the opponents that both met."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations

import attrs
import numpy as np

from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.comparisons import (
    Comparison,
    Contrast,
    change,
    comparisons,
    measures_of,
    sampled,
)
from pdflow.analyses.effects import CONTRAST, contrast, disagreement, evidence
from pdflow.analyses.expected import Expected
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import figure
from pdflow.analyses.measures import EFFECTS, WITH_EXPECTATION, tally
from pdflow.analyses.moves import Group, Moves, groups
from pdflow.analyses.result import Label, Result, Row, optional
from pdflow.analyses.results import (
    Results,
    grouped,
    is_clear,
    is_robust_to_fallbacks,
    measure_of,
    words,
    words_for,
)
from pdflow.experiment.design import PROMPT
from pdflow.presentation import numbers
from pdflow.presentation.parts import Cell, Table
from pdflow.presentation.text import counted, few
from pdflow.stats.statistics import Estimate, holm

MAX_MODELS = 20
"""The most models that are compared two by two."""

Lineup = tuple[str | None, ...]
"""Who sat in each seat, with None for the model whose games these are."""

_FIGURES = Contrast("", "", "")
"""Stands for a comparison of the figures themselves, with no factor."""


@attrs.frozen(kw_only=True)
class Between(Result):
    """One model's figure less another's. With a factor, one's effect less the other's."""

    label: Label
    other_player: str
    opponents: list[str]
    factor: str | None
    baseline: str | None
    level: str | None
    measure: str
    games: int
    """The number of games that each of them played in a condition against those opponents."""
    value: float
    other_value: float
    difference: Estimate
    difference_bounds: list[float]
    p_value: float | None
    p_holm: float | None = None
    expected: bool | None = optional()


def _lineup(names: Iterable[str], model: str) -> Lineup:
    return tuple(None if name == model else name for name in names)


def _lineups(data: Dataset, model: str) -> dict[Lineup, int]:
    """Find the pair of each lineup in which a model met others. Unreadable ones are left out."""
    met = {pair for g in data.compared if g.name == model for pair in g.games.pair.tolist()}
    every = sorted((pair, names) for names, pair in data.moves.lineups.items() if pair in met)
    return {_lineup(names, model): pair for pair, names in every if set(names) != {model}}


def _in_lineups(moves: Moves, model: str, pairs: Sequence[int]) -> list[Group]:
    """Return a model's games of some pairs. These are numbered anew, in the order given."""
    sides = moves.sides[moves.sides["player"] == moves.players.index(model)]
    sides = sides[np.isin(sides["pair"], pairs)]
    place = {pair: index for index, pair in enumerate(pairs)}
    sides["pair"] = [place[pair] for pair in sides["pair"].tolist()]
    return [g for g in groups(attrs.evolve(moves, sides=sides)) if not g.condition.repeats]


def _comparisons(data: Dataset, own: list[Group], others: list[Group]) -> Iterator[Comparison]:
    """Compare two models' figures, and then each effect that both have, in the same conditions."""
    twin = {group.condition.name: group for group in others}
    across = [*dict.fromkeys(sampled(own, data.design) + sampled(others, data.design))]
    if pairs := [(twin[g.condition.name], g) for g in own if g.condition.name in twin]:
        yield Comparison(_FIGURES, pairs, across=across)
    theirs = {c.contrast: c.pairs for c in comparisons(others, data.design)}
    for each in comparisons(own, data.design):
        less = {pair[1].condition.name: pair for pair in theirs.get(each.contrast, ())}
        if pairs := [pair for pair in each.pairs if pair[1].condition.name in less]:
            taken = [less[after.condition.name] for _, after in pairs]
            yield Comparison(each.contrast, pairs, less=taken, across=across)


def _differences(
    data: Dataset, player: str, other: str, lineups: dict[str, dict[Lineup, int]]
) -> Iterator[Between]:
    # Neither has a lineup that names itself, so those in which they met each other drop out.
    common = [lineup for lineup in lineups[player] if lineup in lineups[other]]
    if not common:
        return
    own, others = (
        _in_lineups(data.moves, name, [lineups[name][each] for each in common])
        for name in (player, other)
    )
    expected = data.shared(Expected.of)
    as_played, as_expected = cache(tally), cache(expected.tally)
    for each in _comparisons(data, own, others):
        known = WITH_EXPECTATION if all(group in expected for group in each.groups) else ()
        for measure in measures_of(each, EFFECTS, as_played):
            found = change(each, measure, as_expected if measure in known else as_played)
            yield Between(
                label=attrs.evolve(found.label, player=player),
                other_player=other,
                opponents=[*dict.fromkeys(name for lineup in common for name in lineup if name)],
                factor=found.factor or None,
                baseline=found.baseline or None,
                level=found.level or None,
                measure=found.measure,
                games=found.games,
                value=found.value,
                other_value=found.baseline_value,
                difference=found.change,
                difference_bounds=found.change_bounds,
                p_value=found.p_value,
                expected=found.expected,
            )


def _models(data: Dataset) -> list[str]:
    return [*dict.fromkeys(group.name for group in data.compared if group.player.asking)]


def too_many_models(data: Dataset) -> str:
    """Return a warning if a run has too many models to compare each two, and else nothing."""
    if (count := len(_models(data))) <= MAX_MODELS:
        return ""
    return (
        f"The run has {count} models, and only up to {MAX_MODELS} are compared two by two, so "
        "`between` is empty. Run those that you want to compare again, with the same cache."
    )


def between(data: Dataset) -> list[Between]:
    """Compare each two models. The rows form one family for Holm's correction."""
    if too_many_models(data):
        return []
    lineups = {model: _lineups(data, model) for model in _models(data)}
    rows = [row for two in combinations(lineups, 2) for row in _differences(data, *two, lineups)]
    tests = holm([row.p_value for row in rows])
    return [attrs.evolve(row, p_holm=p) for row, p in zip(rows, tests, strict=True)]


def _values(row: Row) -> list[str]:
    """Write the two models' figures, or their two effects."""
    kind = measure_of(row).format
    format = numbers.of_change(kind) if row["factor"] else numbers.FORMATS[kind]
    return [format(row["value"]), format(row["other_value"])]


def _claim(row: Row, results: Results, importance: Importance) -> Claim:
    player, other, measure = row["player"], row["other_player"], measure_of(row)
    rests_on = [row] + [c | {"player": p} for p in (player, other) for c in results["conditions"]]
    said = words_for(rests_on, results)
    what = said.measure(measure).in_sentence
    if row["factor"]:
        level = row["level"] if row["factor"] == PROMPT else f"{row['factor']} = {row['level']}"
        what = f"change in {what} from {row['baseline']} to {level}"
    if row["p_holm"] is None:
        differ = "compare thus"
    else:
        differ = "differ" if is_clear(row, "difference") else "do not clearly differ"
    own, theirs = _values(row)
    kind = "; expected values" if "expected" in row else ""
    return Claim(
        f"Against {few(row['opponents'], 'opponent', 3)}, {player} and {other} {differ} in their "
        f"{what}{said.forced}: {own} against {theirs} ({evidence(row, 'difference')}{kind}).",
        importance,
        rests_on,
        f"whether {player} and {other} differ in their {what}",
        is_robust_to_fallbacks(row, "difference"),
    )


def _findings(results: Results) -> Iterator[Claim]:
    for rows in grouped(results["between"], "player", "other_player", *CONTRAST):
        main, clear = rows[0], [row for row in rows if is_clear(row, "difference")]
        if main not in clear and not main["factor"]:
            yield _claim(main, results, Importance.DETAIL)
        for row in clear:
            yield _claim(row, results, Importance.RESULT if row is main else Importance.DETAIL)


def _tables(results: Results) -> Iterator[Table]:
    for rows in grouped(results["between"], "measure"):
        measure = words(results).measure(measure_of(rows[0]))
        unit = ", in percentage points" if measure.format == "percent" else ""
        kinds = {"expected" in row for row in rows}
        some = "Expected values, where both have them." if len(kinds) > 1 else "Expected values."
        yield Table(
            "between",
            f"{measure.title} between models",
            f"The first model less the second{unit}, on the opponents that both met. "
            f"{some if True in kinds else 'As played.'} Each p is Holm-corrected over all "
            f"differences between models; the intervals are not.{disagreement(rows, 'difference')}",
            2,
            ["Models", "Compared in", "First", "Second", "Difference", "p"],
            [
                [
                    Cell(f"{row['player']} vs {row['other_player']}"),
                    Cell(contrast(row) if row["factor"] else "all conditions"),
                    *map(Cell, _values(row)),
                    figure(row, "difference", numbers.of_change(measure.format)),
                    figure(row, "p_holm", numbers.p_value),
                ]
                for row in rows
            ],
        )


def _methods(results: Results) -> Iterator[str]:
    if tests := sum(row["p_value"] is not None for row in results["between"]):
        yield (
            "Models were compared two by two on the opponents that both met, with games matched by "
            "opponent, seat and number, by the same t-test and with Holm's correction over "
            f"{counted(tests, 'test')}."
        )


ANALYSIS = Analysis(
    name="between",
    title="Between models",
    question="Do two models differ, in their play or in what changes it?",
    comparisons={"between": between},
    tables=_tables,
    findings=_findings,
    methods=_methods,
)
