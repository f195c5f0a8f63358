"""How two models differ, in their figures and in their effects, on the opponents that both met."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations

import attrs
import numpy as np

from pdflow.analyses.aivat import Corrected
from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.comparisons import (
    Comparison,
    Contrast,
    Count,
    Effect,
    change,
    comparisons,
    measures_of,
    sampled,
    with_holm,
)
from pdflow.analyses.effects import contrast
from pdflow.analyses.expected import Expected, readable_expected_values
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import figure, size, tested
from pdflow.analyses.measures import EFFECTS, WITH_EXPECTATION, tally
from pdflow.analyses.moves import Group, Moves, groups
from pdflow.analyses.result import Label, Result, Row, optional
from pdflow.analyses.results import (
    Results,
    grouped,
    is_clear,
    measure_of,
    outlasts_fallbacks,
    words,
    words_for,
)
from pdflow.experiment.design import PROMPT
from pdflow.presentation import numbers
from pdflow.presentation.parts import Cell, Table
from pdflow.presentation.text import counted, few
from pdflow.stats.statistics import Estimate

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
    p_holm: float | None
    expected: bool | None = optional()


def _seated(data: Dataset) -> dict[int, list[str]]:
    """Name the players of each pair, in seat order."""
    seats = np.unique(data.moves.sides[["pair", "seat", "player"]])
    names: dict[int, list[str]] = {}
    for pair, _, player in seats.tolist():
        names.setdefault(pair, []).append(data.moves.players[player])
    return names


def _lineup(names: Iterable[str], model: str) -> Lineup:
    return tuple(None if name == model else name for name in names)


def _lineups(data: Dataset, model: str) -> dict[Lineup, int]:
    """Find the pair of each lineup in which a model met others. Unreadable ones are left out."""
    pairs = np.concatenate([g.games.pair for g in data.compared if g.name == model])
    lineups = {_lineup(data.shared(_seated)[pair], model): pair for pair in np.unique(pairs)}
    return {lineup: pair for lineup, pair in lineups.items() if any(lineup)}


def _in_lineups(moves: Moves, model: str, pairs: Sequence[int]) -> list[Group]:
    """Return a model's games of some pairs. These are numbered anew, in the order given."""
    sides = moves.sides[moves.sides["player"] == moves.players.index(model)]
    sides = sides[np.isin(sides["pair"], pairs)]
    place = {pair: index for index, pair in enumerate(pairs)}
    sides["pair"] = [place[pair] for pair in sides["pair"].tolist()]
    return [g for g in groups(attrs.evolve(moves, sides=sides)) if not g.condition.repeats]


def _expected(data: Dataset, some: Iterable[Group], lineups: Sequence[Lineup]) -> Expected:
    """Return the corrected games of the groups that have any, in the order of the lineups."""
    known = data.shared(readable_expected_values)
    games: dict[tuple[str, str], list[Corrected]] = {}
    for group in (group for group in some if group in known):
        key = group.condition.name, group.name
        its = {_lineup((s.name for s in g.matchup.seats), group.name): g for g in known.games[key]}
        games[key] = [its[lineup] for lineup in lineups if lineup in its]
    return Expected(games)


def _comparisons(data: Dataset, own: list[Group], others: list[Group]) -> Iterator[Comparison]:
    """Compare two models' figures, and then each effect that both have, in the same conditions."""
    twin = {group.condition.name: group for group in others}
    across = [*dict.fromkeys(sampled(own, data.design) + sampled(others, data.design))]
    if pairs := [(twin[g.condition.name], g) for g in own if g.condition.name in twin]:
        yield Comparison(_FIGURES, pairs, across=across)
    theirs = {c.contrast: c.pairs for c in comparisons(others, data.design) if not c.other}
    for each in (each for each in comparisons(own, data.design) if not each.other):
        less = {pair[1].condition.name: pair for pair in theirs.get(each.contrast, ())}
        if pairs := [pair for pair in each.pairs if pair[1].condition.name in less]:
            taken = [less[after.condition.name] for _, after in pairs]
            yield Comparison(each.contrast, pairs, less=taken, across=across)


def _differences(
    data: Dataset, player: str, other: str, lineups: dict[str, dict[Lineup, int]]
) -> Iterator[tuple[Effect, bool]]:
    """Yield each difference between two models, and whether it is one of expected values."""
    # Neither has a lineup that names itself, so those in which they met each other drop out.
    common = [lineup for lineup in lineups[player] if lineup in lineups[other]]
    if not common:
        return
    own, others = (
        _in_lineups(data.moves, name, [lineups[name][each] for each in common])
        for name in (player, other)
    )
    expected = _expected(data, (*own, *others), common)
    played: Count = cache(tally)
    luckless: Count = cache(expected.tally)
    for each in _comparisons(data, own, others):
        known = all(group in expected for group in each.groups)
        for measure in measures_of(each, EFFECTS, played):
            is_expected = known and measure in WITH_EXPECTATION
            found = change(each, measure, luckless if is_expected else played)
            yield attrs.evolve(found, label=attrs.evolve(found.label, player=player)), is_expected


def _opponents(own: Collection[Lineup], others: Collection[Lineup]) -> list[str]:
    return [*dict.fromkeys(name for each in own if each in others for name in each if name)]


def between(data: Dataset) -> Iterator[Between]:
    """Compare each two models. The rows form one family for Holm's correction."""
    models = [*dict.fromkeys(group.name for group in data.compared if group.player.asking)]
    if not 2 <= len(models) <= MAX_MODELS:
        return
    lineups = {model: _lineups(data, model) for model in models}
    every = [
        (other, *found)
        for player, other in combinations(models, 2)
        for found in _differences(data, player, other, lineups)
    ]
    tests = with_holm([effect for _, effect, _ in every])
    for (other, _, is_expected), effect in zip(every, tests, strict=True):
        yield Between(
            label=effect.label,
            other_player=other,
            opponents=_opponents(lineups[effect.label.player], lineups[other]),
            factor=effect.factor or None,
            baseline=effect.baseline or None,
            level=effect.level or None,
            measure=effect.measure,
            games=effect.games,
            value=effect.value,
            other_value=effect.baseline_value,
            difference=effect.change,
            difference_bounds=effect.change_bounds,
            p_value=effect.p_value,
            p_holm=effect.p_holm,
            expected=is_expected or None,
        )


def _as_change(row: Row) -> Row:
    """Give a difference the keys by which any change is judged."""
    return row | {f"change{end}": row[f"difference{end}"] for end in ("", "_ci", "_bounds")}


def _values(row: Row) -> list[str]:
    """Write the two models' figures, or their two effects."""
    kind = measure_of(row).format
    format = numbers.of_change(kind) if row["factor"] else numbers.FORMATS[kind]
    return [format(row["value"]), format(row["other_value"])]


def _claim(row: Row, results: Results, importance: Importance) -> Claim:
    player, other, measure = row["player"], row["other_player"], measure_of(row)
    rests_on = [row] + [c | {"player": p} for p in (player, other) for c in results["conditions"]]
    said = words_for(rests_on, results)
    title = said.measure(measure).title
    what = title if title.startswith("P(") else title[0].lower() + title[1:]
    if row["factor"]:
        level = row["level"] if row["factor"] == PROMPT else f"{row['factor']} = {row['level']}"
        what = f"change in {what} from {row['baseline']} to {level}"
    if row["p_holm"] is None:
        differ = "compare thus"
    else:
        differ = "differ" if is_clear(row) else "do not clearly differ"
    if measure.format == "percent":
        difference = size(row, "difference")
    else:
        difference = figure(row, "difference", numbers.change).inline
    own, theirs = _values(row)
    kind = "; expected values" if "expected" in row else ""
    return Claim(
        f"Against {few(row['opponents'], 'opponent', 3)}, {player} and {other} {differ} in their "
        f"{what}{said.forced}: {own} against {theirs} "
        f"({difference}; {tested(row['p_holm'])}{kind}).",
        importance,
        rests_on,
        f"whether {player} and {other} differ in their {what}",
        outlasts_fallbacks(row),
    )


def _findings(results: Results) -> Iterator[Claim]:
    every = map(_as_change, results["between"])
    for main, *rest in grouped(every, "player", "other_player", "factor", "baseline", "level"):
        if is_clear(main) or not main["factor"]:
            yield _claim(main, results, Importance.RESULT if is_clear(main) else Importance.DETAIL)
        yield from (_claim(row, results, Importance.DETAIL) for row in rest if is_clear(row))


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
            "differences between models; the intervals are not.",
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
