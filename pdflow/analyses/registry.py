"""Every analysis in the order of the report, and the way from a stored run to that report.

docs/reference/report.md lists the keys of the results, which scripts rely on.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import attrs

from pdflow.analyses import (
    across,
    between,
    by_round,
    conditional,
    effects,
    evolution,
    expected,
    game,
    head_to_head,
    mind,
    people,
    profile,
    ranking,
    replies,
    strategies,
    study,
)
from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.cautions import about_models, about_moves, notices, warning, warnings_of
from pdflow.analyses.findings import Claim, Importance, Judge
from pdflow.analyses.layout import fitting_players, legend, scope
from pdflow.analyses.methods import headline, methods_of
from pdflow.analyses.moves import groups
from pdflow.analyses.result import Row, nested
from pdflow.analyses.results import Results, distinct, stored_conditions
from pdflow.presentation.parts import Finding, Report
from pdflow.presentation.text import listed
from pdflow.runs.stored import StoredRun

ANALYSES = [
    effects.ANALYSIS,
    across.ANALYSIS,
    ranking.ANALYSIS,
    by_round.ANALYSIS,
    mind.PREDICTIONS,
    across.BY_LEVEL,
    effects.INTERACTIONS,
    ranking.OF_MANY_CONDITIONS,
    ranking.IN_FULL,
    ranking.BY_SEAT,
    between.ANALYSIS,
    expected.ANALYSIS,
    effects.AS_PLAYED,
    by_round.IN_FIGURES,
    head_to_head.ANALYSIS,
    mind.ANALYSIS,
    conditional.ANALYSIS,
    strategies.ANALYSIS,
    profile.ANALYSIS,
    evolution.ANALYSIS,
    replies.ANALYSIS,
    game.ANALYSIS,
    study.ANALYSIS,
    people.ANALYSIS,
]
_MOST_ALIKE = 3
"""The most findings of one section and importance, before the rest make way for others."""


def _applying(two_by_two: bool) -> list[Analysis]:
    return [each for each in ANALYSES if two_by_two or not each.two_by_two]


def analyse(data: Dataset) -> Results:
    """Compute the rows of every analysis, and the warnings that the moves alone call for."""
    moves, found = data.moves, data.results
    for each in ANALYSES:
        found |= {key: [] for key in (*each.of_group, *each.of_run, *each.comparisons)}
    applying, models = _applying(moves.is_two_by_two), []
    # One group at a time, so that a large run's strategies are never all in memory.
    for group in groups(moves):
        for key, rows in (item for each in applying for item in each.of_group.items()):
            found[key] += [result.row for result in rows(group, data)]
        if group.player.asking:
            models.append(group)
    for each in applying:
        for key, compute in (*each.of_run.items(), *each.comparisons.items()):
            found[key] = [result.row for result in compute(data)]
    found["warnings"] = [*about_moves(moves, found["summary"]), *about_models(models)]
    if message := between.too_many_models(data):
        found["warnings"].append(warning("design", message))
    return found


def results_of(run: StoredRun, candidates: Sequence[str] | None = None) -> Results:
    """Return the report's JSON, without its findings."""
    found = analyse(Dataset.of(run, candidates))
    found |= {"warnings": warnings_of(run, found), "methods": methods_of(run, found)}
    if run.caution:
        found |= {key: [] for each in ANALYSES for key in each.comparisons}
        found |= {"partial": True, "methods": f"{run.caution} {found['methods']}"}
    else:
        more = (sentence for each in ANALYSES for sentence in each.methods(found))
        found["methods"] = " ".join([found["methods"], *more])
    return {"digest": run.digest, **found}


def _claims(analyses: Sequence[Analysis], results: Results) -> list[tuple[str, Claim]]:
    """List the claims with their kinds, the most important first. An unfinished run has none."""
    if results.get("partial"):
        return []
    seen: Counter[tuple[str, Importance]] = Counter()

    def rank(both: tuple[str, Claim]) -> float:
        kind, importance = both[0], both[1].importance
        seen[kind, importance] += 1
        # Past the next level, so that many effects cannot bury who scored most.
        return (1.5 if seen[kind, importance] > _MOST_ALIKE else 0) - importance

    return sorted(((each.name, c) for each in analyses for c in each.findings(results)), key=rank)


def _finding_row(finding: Finding, claim: Claim, stored: Mapping[str, Row]) -> Row:
    about = claim.rests_on[0] if claim.rests_on else {}
    row: Row = {key: about.get(key) for key in ("condition", "prompt", "player")}
    if condition := stored.get(row["condition"]):
        row |= {"condition": condition["condition"], "prompt": condition["prompt"]}
    row |= {"factors": about.get("factors", {}), "kind": finding.kind}
    return row | {"stated": finding.stated, "text": finding.sentence()}


def _public(results: Results) -> Results:
    return {
        key: list(map(nested, rows)) if isinstance(rows, list) else rows
        for key, rows in results.items()
    }


def presented(results: Results, title: str = "", facts: Sequence[str] = ()) -> Report:
    """Turn results into the sections, findings and warnings that the renderers show."""
    shown = distinct(results)
    stored, judge = stored_conditions(shown), Judge(shown)
    applying = _applying(all(row["labels"] for row in shown["conditions"]))
    judged = [
        (attrs.evolve(judge(claim, kind), leads=claim.importance > Importance.DETAIL), claim)
        for kind, claim in _claims(applying, shown)
    ]
    notes = [legend(shown)]
    if skipped := [each.title for each in ANALYSES if each not in applying]:
        notes.append(f"Only a 2x2 game has these parts: {listed(skipped)}.")
    return Report(
        json=_public(results) | {"findings": [_finding_row(*both, stored) for both in judged]},
        title=title,
        game=listed(dict.fromkeys(row["game"] or "repeated game" for row in shown["conditions"])),
        facts=facts,
        digest=results["digest"],
        sections=[each.section(shown) for each in applying],
        findings=[finding for finding, _ in judged],
        scope=scope(shown),
        warnings=notices(shown["warnings"]),
        methods=results["methods"],
        legend=" ".join(notes),
        players=fitting_players(shown)[0],
        stored_names={name: row["condition"] for name, row in stored.items()},
    )


def report_of(run: StoredRun, candidates: Sequence[str] | None = None) -> Report:
    """Analyse a played run or an imported log. `candidates` are for the strategy shares."""
    results = results_of(run, candidates)
    return presented(results, *headline(run, results))
