"""The parts of a report, in order. The terminal, the page, LaTeX and the figures all read them."""

from collections import Counter

import attrs

from pdflow.analyses.group import Row
from pdflow.analyses.methods import counted
from pdflow.analyses.results import Results
from pdflow.report.cells import Table
from pdflow.report.charts import Chart
from pdflow.report.doubt import Judge
from pdflow.report.findings import Finding, Importance
from pdflow.report.scope import distinct, is_crowded, stored_conditions
from pdflow.report.section import Section
from pdflow.report.sections import (
    by_round,
    conditional,
    conditions,
    effects,
    evolution,
    expected,
    game,
    head_to_head,
    interactions,
    mind,
    people,
    profile,
    ranking,
    replies,
    seats,
    strategies,
    study,
)

SECTIONS = (
    conditions.SECTION,
    ranking.SECTION,
    seats.SECTION,
    by_round.SECTION,
    head_to_head.SECTION,
    conditional.SECTION,
    strategies.SECTION,
    profile.SECTION,
    evolution.SECTION,
    effects.SECTION,
    expected.SECTION,
    expected.EFFECTS_SECTION,
    interactions.SECTION,
    mind.SECTION,
    replies.SECTION,
    game.SECTION,
    study.SECTION,
    people.SECTION,
)
_GRAVE = "unfinished", "fallback"
_MOST_DOUBTS = 4
"""Of one section, before the rest are counted in one sentence."""
_MOST_ALIKE = 3
"""Of one section and importance, before the rest make way for other sections' findings."""


def ordered(results: Results, *, brief: bool = False) -> list[Section]:
    """`brief` leaves out those that many conditions would make too long."""
    kept = (each for each in SECTIONS if each.overview or not (brief and is_crowded(results)))
    return sorted(kept, key=lambda section: not section.leads(results))


def tables(results: Results, *, brief: bool = False) -> list[Table]:
    results = distinct(results)
    return [table for each in ordered(results, brief=brief) for table in each.shown_tables(results)]


def charts(results: Results) -> list[Chart]:
    results = distinct(results)
    return [chart for section in ordered(results) for chart in section.shown_charts(results)]


def _judged(results: Results) -> list[tuple[Section, Finding]]:
    """The most important first. An unfinished run has none."""
    if results.get("partial"):
        return []
    judge, seen = Judge(results), Counter[tuple[Section, Importance]]()

    def rank(both: tuple[Section, Finding]) -> float:
        seen[alike := (both[0], both[1].importance)] += 1
        # Past the next level, so that many effects cannot bury who scored most.
        return 1.5 * (seen[alike] > _MOST_ALIKE) - both[1].importance

    found = ((each, judge(finding)) for each in SECTIONS for finding in each.findings(results))
    return sorted(found, key=rank)


def headlines(results: Results, most: int | None = None) -> tuple[list[str], list[str]]:
    """The findings to show, and those that can wait. That the run cannot tell never waits.

    A caveat is spelled out where it first applies, so they must be shown in this order.
    """
    results = distinct(results)
    brief, judged = ordered(results, brief=True), _judged(results)
    shown: list[Finding] = []
    later: list[Finding] = []
    seen: Counter[Section] = Counter()
    doubts = Counter(section for section, finding in judged if not finding.stated)
    for section, finding in judged:
        if finding.stated:
            fits = section in brief and len(shown) < (most or len(judged))
            (shown if fits else later).append(finding)
            continue
        seen[section] += 1
        last = _MOST_DOUBTS if section in brief else 1
        if seen[section] == last < doubts[section]:
            more = counted(doubts[section] - last, "more such finding")
            shown.append(attrs.evolve(finding, text=f"{finding.text} The same goes for {more}."))
        elif seen[section] <= last:
            shown.append(finding)
    sentences, known = [], set[str]()
    for finding in *shown, *later:
        sentences.append(finding.sentence(known))
        known.update(finding.caveats)
    return sentences[: len(shown)], sentences[len(shown) :]


def warnings(results: Results, most: int) -> tuple[list[Row], list[Row]]:
    """Those to show, and those that can wait. One of missing games or guessed moves never waits."""
    grave = [row for row in results["warnings"] if row["kind"] in _GRAVE]
    rest = [row for row in results["warnings"] if row["kind"] not in _GRAVE]
    room = max(most - len(grave), 0)
    return grave + rest[:room], rest[room:]


def with_findings(results: Results) -> Results:
    """What `report --json` prints."""
    rows, shown = [], distinct(results)
    stored = stored_conditions(shown)
    for section, finding in _judged(shown):
        about = finding.rests_on[0] if finding.rests_on else {}
        row: Row = {key: about.get(key) for key in ("condition", "prompt", "player")}
        if condition := stored.get(row["condition"]):
            row |= {"condition": condition["condition"], "prompt": condition["prompt"]}
        row |= {"factors": about.get("factors", {}), "kind": section.name}
        rows.append(row | {"stated": finding.stated, "text": finding.sentence()})
    return results | {"findings": rows}
