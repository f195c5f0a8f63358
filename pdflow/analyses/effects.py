"""What each prompt and each factor changed, and where that depends on another factor."""

from collections.abc import Iterable, Iterator, Sequence

from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.comparisons import Effect, effects, interactions, with_holm
from pdflow.analyses.expected import Expected
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import (
    MAX_PLAYERS,
    change_panel,
    figure,
    fitting_rows,
    omissions,
    point,
    size,
    tested,
)
from pdflow.analyses.measures import (
    COORDINATION,
    EFFECTS,
    P_COOPERATE,
    WITH_EXPECTATION,
    Measure,
    among_keys,
)
from pdflow.analyses.result import Row
from pdflow.analyses.results import (
    Results,
    Words,
    grouped,
    has_factors,
    in_place_of,
    is_clear,
    is_robust_to_fallbacks,
    is_significant,
    lead_effects,
    measure_of,
    weight,
    words,
    words_for,
)
from pdflow.experiment.design import PROMPT
from pdflow.presentation import numbers
from pdflow.presentation.parts import MAX_SERIES, Cell, Chart, Table
from pdflow.presentation.text import counted, fitting, listed
from pdflow.stats.statistics import ALPHA

CONTRAST = "factor", "baseline", "level"
_MOST_INTERACTIONS = 10


def played_changes(data: Dataset) -> list[Effect]:
    return effects(data.comparisons)


def expected_changes(data: Dataset) -> list[Effect]:
    """Estimate the changes without luck. Holm's family also holds those that are only played."""
    expected = data.shared(Expected.of)
    known = (each for each in data.comparisons if all(group in expected for group in each.groups))
    found = effects(known, expected.tally, WITH_EXPECTATION)
    rows = in_place_of(data.results["effects"], [each.row for each in found])
    return with_holm(found, (row for row in rows if "expected" not in row))


def contrast(row: Row) -> str:
    factor = f"{row['factor']}: " if row["factor"] != PROMPT else ""
    return f"{factor}{row['level']} vs {row['baseline']}"


def _primary_first(changes: Iterable[list[Row]]) -> list[list[Row]]:
    return sorted(changes, key=lambda rows: not any("primary" in row for row in rows))


def weightiest_first(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    """Group changes by some keys: the primary comparison first, and then the weightiest."""
    return _primary_first(sorted(grouped(rows, *keys), key=weight, reverse=True))


def _compared(row: Row, results: Results) -> list[Row]:
    """Return what a finding on a change rests on: its row, and the conditions that it compares."""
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


def _in_every_condition(row: Row, results: Results) -> list[Row]:
    """Return what a finding on the row's player under every condition rests on."""
    whose = {key: row[key] for key in ("player", "left_out") if key in row}
    return [whose | {"condition": None}, *(each | whose for each in results["conditions"])]


def _depends_on(row: Row, results: Results) -> list[str]:
    """List the factors with which the row's own clearly interacts, in the row's measure."""
    pairs = (
        (each["factor"], each["other_factor"])
        for each in results["interactions"]
        if (each["player"], each["measure"]) == (row["player"], row["measure"])
        and is_clear(each)
        and is_robust_to_fallbacks(each)
    )
    return list(
        dict.fromkeys(b if a == row["factor"] else a for a, b in pairs if row["factor"] in (a, b))
    )


def too_few(family: Sequence[Row]) -> str:
    """Return a clause if none of these tests could pass, though every game leant the same way."""
    tests = [row for row in family if row["p_holm"] is not None]
    games = max(row["games"] for row in tests)
    if any("expected" in row for row in tests) or len(tests) * 0.5 ** (games - 1) < ALPHA:
        return ""
    return f"; {games} games a condition are too few for any test to pass, so raise games"


def evidence(row: Row, key: str = "change") -> str:
    """Write a change with its interval and its test, and say why if those two disagree."""
    in_percent, test = measure_of(row).format == "percent", tested(row["p_holm"])
    if "primary" in row:  # that of a single player has no correction
        test = test.removeprefix("Holm ") if row["p_holm"] == row["p_value"] else test
        test = f"primary comparison, {test}"
    if is_significant(row) and not is_clear(row, key):
        test += ", but the interval holds zero, as it allows for games unlike those played"
    return f"{size(row, key) if in_percent else figure(row, key, numbers.change).inline}; {test}"


def disagreement(rows: Iterable[Row], key: str = "change") -> str:
    """Return a sentence to follow a table's note, if a small p stands beside an unclear change."""
    if any(is_significant(row) and not is_clear(row, key) for row in rows):
        return " A small p is not enough where the interval, which allows for more, holds zero."
    return ""


def _subject(row: Row, said: Words) -> str:
    """Name what changed, as the subject of a sentence."""
    player, measure = row["player"], measure_of(row)
    if measure is P_COOPERATE:
        often = f"how often {player} chose {said.labels[0]}{said.forced}"
        return f"the cooperation of {player}" if said.cooperation else often
    if measure.part:
        return f"how often {player} chose {measure.part}"
    points = "penalty" if said.penalties else "points"
    return f"the {measure.in_sentence if measure.of_moves else points} of {player}"


def _is_rate(measure: Measure) -> bool:
    """Tell whether a measure is the share of rounds in which a player did something."""
    return measure in (P_COOPERATE, COORDINATION) or bool(measure.part)


def _rate_predicate(row: Row, said: Words) -> str:
    """Say that a player did something more, less or about as often. Its `amount` follows."""
    did, doing = said.either("cooperated", "chose C"), said.either("cooperating", "choosing C")
    if (measure := measure_of(row)) is COORDINATION:
        did, doing = "coordinated", "coordinating"
    elif measure.part:
        did, doing = f"chose {measure.part}", f"choosing {measure.part}"
    if row["p_holm"] is None:
        return did + said.forced
    if not is_clear(row):
        return f"showed no clear change{said.forced}, {doing}"
    more = "more" if row["change"] > 0 else "less"
    return f"{did} {more}{' often' if did.startswith('chose') else ''}{said.forced},"


def _mean_predicate(row: Row, said: Words, penalties: bool) -> str:
    """Say that a player's mean was higher, lower or about the same. Its `amount` follows."""
    measure, rose = measure_of(row), row["change"] > 0
    noun = measure.in_sentence if measure.of_moves else "penalty" if penalties else "points"
    if row["p_holm"] is None:
        return f"had as its {noun}{said.forced}"
    if not is_clear(row):
        return f"showed no clear change in its {noun}{said.forced},"
    if noun == "points":
        return f"got {'more' if rose else 'fewer'} points{said.forced},"
    return f"had a {'higher' if rose else 'lower'} {noun}{said.forced},"


def amount(value: float, measure: Measure, expected: bool) -> str:
    """Write a figure after a verb. An expected value is never worded as a count of rounds."""
    text = numbers.FORMATS[measure.format](value)
    if _is_rate(measure):
        return f"at an expected rate of {text}" if expected else f"in {text} of rounds"
    if measure.of_moves:
        return text
    return f"an expected {text} per round" if expected else f"{text} per round"


def _cells(rows: Sequence[Row], measure: Measure) -> list[Cell]:
    row = next((row for row in rows if row["measure"] == measure.key), {})
    # The page opens all moves of one condition, not those of several or of some opponents.
    # Nor does any count of moves give an expected value.
    countable = not (rows[0]["factors"] or "left_out" in rows[0] or "expected" in row)
    link = (measure.link, rows[0]["baseline"]) if countable else ()
    return [
        figure(row, "change", numbers.of_change(measure.format), *link),
        figure(row, "p_holm", numbers.p_value),
    ]


def _measures(rows: Sequence[Row], said: Words) -> list[Measure]:
    return [said.measure(m) for m in among_keys(EFFECTS, (row["measure"] for row in rows))]


def _as_played(rows: Sequence[Row], every: Sequence[Row]) -> str:
    """Label changes that count the moves as played, among others that are expected values."""
    return " (as played)" if _kind(every) and not _kind(rows) else ""


def _sampled(rows: Iterable[Row]) -> str:
    """Name the factors whose levels are the unit of some changes, if there are any."""
    factors = dict.fromkeys(name for row in rows for name in row.get("sampled", ()))
    return listed(factors) if factors else ""


def _table(effects: Sequence[Row], results: Results, name: str, title: str) -> Table:
    said, pooled = words(results), has_factors(results)
    changes = _primary_first(grouped(effects, "player", *CONTRAST))
    # A few prompts read best in the experiment's order.
    if pooled or len(changes) > MAX_SERIES:
        changes = weightiest_first(effects, "player", *CONTRAST)
    columns = _measures(effects, said)
    averaged = pooled and len(results["conditions"]) > 2
    notes = ["Paired by game, and averaged over conditions." if averaged else "Paired by game."]
    if any(each.format == "percent" for each in columns):
        notes.append(f"{said.either('P(C) is', 'Shares are')} in percentage points.")
    if across := _sampled(effects):
        notes.append(f"The unit is the level of {across}.")
    if primary := next((row for row in effects if "primary" in row), None):
        measure = said.measure(measure_of(primary))
        notes.append(f"{measure.title} of {contrast(primary)} is primary, and is tested alone.")
    each = "Each other" if primary else "Each"
    notes.append(f"{each} p is Holm-corrected over all changes; the intervals are not.")
    if said.penalties:
        notes.append("A lower penalty is better.")
    titles = (m.title.replace(" per ", "/") for m in columns)
    return Table(
        name,
        title,
        " ".join(notes) + disagreement(effects) + omissions(effects),
        2,
        ["Player", "Change", *(text for each in titles for text in (each, "p"))],
        [
            [Cell(rows[0]["player"]), Cell(contrast(rows[0]) + _as_played(rows, effects))]
            + [cell for m in columns for cell in _cells(rows, m)]
            for rows in changes
        ],
    )


def _tables(results: Results) -> Iterator[Table]:
    yield _table(lead_effects(results), results, "effects", "Effects")


def _played_tables(results: Results) -> Iterator[Table]:
    if results["expected_effects"]:
        yield _table(results["effects"], results, "played-effects", "Effects as played")


def _charts(results: Results) -> Iterator[Chart]:
    effects, pooled = lead_effects(results), has_factors(results)
    every = _primary_first(grouped(effects, *CONTRAST))
    # Prompts read best in the experiment's order, baseline by baseline, as long as all fit.
    if by_weight := pooled or len(every) > MAX_PLAYERS:
        every = weightiest_first(effects, *CONTRAST)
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
    unit = f"across the levels of {across}" if (across := _sampled(effects)) else "paired by game"
    yield Chart(
        "effects",
        f"What each {'factor' if pooled else 'prompt'} changed, {unit}"
        f"{', with those that mattered first' if by_weight and every[1:] else ''}.",
        models,
        panels,
        left_out + cut,
        series="players",
    )


def _kind(rows: Sequence[Row]) -> str:
    return "; expected values" if any("expected" in row for row in rows) else ""


def finding(row: Row, results: Results, importance: Importance) -> Claim:
    """Claim one change, with its two figures, its interval and its test."""
    said, measure = words_for(_compared(row, results), results), measure_of(row)
    penalties = any(each.get("lower_is_better") for each in _compared(row, results))
    under = "under " if row["factor"] == PROMPT else f"with {row['factor']} = "
    did = _rate_predicate(row, said) if _is_rate(measure) else _mean_predicate(row, said, penalties)
    after = amount(row["value"], measure, "expected" in row)
    before = numbers.FORMATS[measure.format](row["baseline_value"])
    return Claim(
        f"{under[0].upper()}{under[1:]}{row['level']}, {row['player']} {did} {after} against "
        f"{before} {under.split()[0]} {row['baseline']} ({evidence(row)}).",
        importance,
        _compared(row, results),
        f"whether {_subject(row, said)} changed {under}{row['level']}",
        is_robust_to_fallbacks(row),
    )


def _idle(rows: Sequence[Row], results: Results) -> Claim:
    """Claim no clear change for the factors none of whose levels made one."""
    *others, last = dict.fromkeys(row["factor"] for row in rows)
    factors = f"{', '.join(others)} or {last}" if others else last
    reach = "the intervals allow" if all(row["change_ci"] for row in rows) else "the estimates are"
    most = max(abs(end) for row in rows for end in row["change_ci"] or [row["change"]])
    in_percent = measure_of(rows[0]).format == "percent"
    bound = f"{100 * most:.1f} percentage points" if in_percent else numbers.decimal(most)
    rests_on = _in_every_condition(rows[0], results)
    whose = _subject(rows[0], words_for(rests_on, results))
    return Claim(
        f"No clear change in {whose} came with {factors} ({reach} up to {bound}"
        f"{_kind(rows)}){too_few(results['effects'])}.",
        Importance.RESULT,
        rests_on,
        f"whether {whose} changed with {factors}",
        all(map(is_robust_to_fallbacks, rows)),
    )


def _dependent(row: Row, results: Results) -> Claim:
    """Claim that a factor with no clear change on average clearly interacts with others."""
    rests_on = _in_every_condition(row, results)
    whose = _subject(row, words_for(rests_on, results))
    return Claim(
        f"The effect of {row['factor']} on {whose} depends on {listed(_depends_on(row, results))}.",
        Importance.RESULT,
        rests_on,
        survives=True,  # as its interactions do
    )


def _worth_saying(rows: Sequence[Row], pooled: bool) -> list[tuple[Row, Importance]]:
    """Pick what to say of one player's changes under one contrast. The first is the main one."""
    clear = [row for row in rows if is_clear(row)]
    moves = [row for row in clear if measure_of(row).of_moves]
    # Points follow from the moves, so they are news only where no move changed.
    others = Importance.DETAIL if moves else Importance.RESULT
    main = not pooled or (rows[0]["p_holm"] is None and not clear)
    return [
        (row, Importance.LEAD if row in moves or (row is rows[0] and not pooled) else others)
        for row in rows
        if row in clear or (main and row is rows[0])
    ]


def _findings(results: Results) -> Iterator[Claim]:
    leading = lead_effects(results)
    # A change across sampled levels is stated with its verdict, by the analysis `across`.
    for row in (row for row in leading if "primary" in row and "sampled" not in row):
        yield finding(row, results, Importance.PRIMARY)
    results = results | {"effects": [row for row in leading if "sampled" not in row]}
    every = weightiest_first(results["effects"], "player", *CONTRAST)
    base = next((row["baseline"] for row in results["effects"] if row["factor"] == PROMPT), None)

    def is_control(row: Row) -> bool:
        return bool(row["factor"] == PROMPT and row["baseline"] != base)

    # A control against tom only helps to explain a change from the baseline.
    for rows in sorted(every, key=lambda rows: (not weight(rows)[0], is_control(rows[0]))):
        for row, importance in _worth_saying(rows, has_factors(results)):
            if "primary" not in row:
                yield finding(row, results, importance)
    if not has_factors(results):
        return
    # The first measure stands for the rest. In a 2x2 game that is P(C).
    rates = (
        row for row in results["effects"] if row["measure"] == results["effects"][0]["measure"]
    )
    idle: list[Row] = []
    for rows in grouped(rates, "player", "factor"):
        if any(row["p_holm"] is None or is_clear(row) or "primary" in row for row in rows):
            continue
        if _depends_on(rows[0], results):
            yield _dependent(rows[0], results)
        else:
            idle += rows
    for rows in grouped(idle, "player"):
        yield _idle(rows, results)


def _clear_interactions(results: Results) -> list[Row]:
    """List the clear interactions: those in the moves first, and the largest first."""
    rows = filter(is_clear, results["interactions"])
    return sorted(rows, key=lambda row: (not measure_of(row).of_moves, -abs(row["change"])))


def _interaction_tables(results: Results) -> Iterator[Table]:
    for rows in grouped(_clear_interactions(results), "measure"):
        measure = words(results).measure(measure_of(rows[0]))
        format, in_percent = numbers.of_change(measure.format), measure.format == "percent"
        yield Table(
            "interactions",
            f"Interactions in {measure.in_sentence}",
            "The change as played, at each of the two levels that it depends on"
            f"{', in percentage points' if in_percent else ''}. Only the "
            f"{'largest ' if rows[_MOST_INTERACTIONS:] else ''}clear ones are shown. Each p is "
            f"Holm-corrected over all interactions.{omissions(rows)}",
            3,
            ["Player", "Change", "Depends on", "First", "Second", "Difference", "p"],
            [
                [
                    Cell(row["player"]),
                    Cell(contrast(row)),
                    Cell(f"{row['other_factor']}: {row['other_baseline']}, {row['other_level']}"),
                    *(figure(row, key, format) for key in ("baseline_value", "value", "change")),
                    figure(row, "p_holm", numbers.p_value),
                ]
                for row in rows[:_MOST_INTERACTIONS]
            ],
        )


def _interaction_findings(results: Results) -> Iterator[Claim]:
    clear = _clear_interactions(results)
    for row, *_ in grouped(clear, "player", "factor", "other_factor"):
        measure, rests_on = measure_of(row), _compared(row, results)
        whose = _subject(row, words_for(rests_on, results))
        format = numbers.of_change(measure.format)
        both = f"{row['factor']} and {row['other_factor']}"
        yield Claim(
            f"In {whose}, {both} interact: {row['level']} in place of {row['baseline']} changes it "
            f"by {format(row['baseline_value'])} with {row['other_factor']} = "
            f"{row['other_baseline']}, and by {format(row['value'])} with {row['other_level']} "
            f"(as played; difference {evidence(row)}).",
            Importance.LEAD if measure.of_moves else Importance.DETAIL,
            rests_on,
            f"whether {both} interact in {whose}",
            is_robust_to_fallbacks(row),
        )
    tests = (row for row in results["interactions"] if row["p_holm"] is not None)
    for rows in grouped(tests, "player"):
        if not any(map(is_clear, rows)):
            where = f"in the play of {rows[0]['player']}"
            yield Claim(
                f"No two factors clearly interact {where} ({counted(len(rows), 'test')})"
                f"{too_few(results['interactions'])}.",
                Importance.NO_CHANGE,
                _in_every_condition(rows[0], results),
                f"whether any factors interact {where}",
                all(map(is_robust_to_fallbacks, rows)),
            )


ANALYSIS = Analysis(
    name="effects",
    title="Effects",
    question="What did each prompt or factor change?",
    comparisons={"effects": lambda data: data.shared(played_changes)},
    tables=_tables,
    charts=_charts,
    findings=_findings,
    folded=False,
)
AS_PLAYED = Analysis(
    name="played-effects",
    title="Effects with and without luck",
    question="What were the changes with the luck left in?",
    comparisons={"expected_effects": lambda data: data.shared(expected_changes)},
    two_by_two=True,
    tables=_played_tables,
)
INTERACTIONS = Analysis(
    name="interactions",
    title="Interactions",
    question="Does one factor's effect depend on another?",
    comparisons={"interactions": lambda data: effects(interactions(data.compared, data.design))},
    tables=_interaction_tables,
    findings=_interaction_findings,
)
