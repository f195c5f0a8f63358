"""Whom a picture draws when it has no room for all, and the words for whom it leaves out."""

from collections.abc import Iterable, Sequence

from pdflow.analyses.expected import in_place_of
from pdflow.analyses.group import Row
from pdflow.analyses.results import Results
from pdflow.report.cells import grouped, model_names, rankings
from pdflow.report.changes import weight

_MOST_NAMED = 40


def ranked_players(results: Results) -> list[str]:
    """As the first condition ranks them."""
    return list(dict.fromkeys(row["player"] for _, rows in rankings(results) for row in rows))


def by_importance(results: Results) -> list[str]:
    """Models before strategies. Of each, those that changed clearly and most, and then by rank."""
    effects, models = (
        in_place_of(results["effects"], results["expected_effects"]),
        model_names(results),
    )
    weights = {rows[0]["player"]: weight(rows) for rows in grouped(effects, "player")}
    changed = {name: size for name, (sure, _, size) in weights.items() if sure}
    return sorted(
        ranked_players(results), key=lambda name: (name not in models, -changed.get(name, 0))
    )


def fitting(names: Sequence[str], most: int, noun: str) -> tuple[list[str], str]:
    """The first so many, and a sentence that names any others."""
    if not (rest := list(names[most:])):
        return list(names), ""
    if more := rest[_MOST_NAMED:]:
        rest[_MOST_NAMED:] = [f"{len(more):,} more"]
    between = "; " if any("," in name for name in names) else ", "
    cut = f" Only {most} of {len(names):,} {noun} are drawn. Left out: {between.join(rest)}."
    return list(names[:most]), cut


def fitting_rows(results: Results, rows: Iterable[Row], most: int) -> tuple[list[list[Row]], str]:
    """The same for the rows of each player, the most important first."""
    of = {its[0]["player"]: its for its in grouped(rows, "player")}
    shown, cut = fitting([name for name in by_importance(results) if name in of], most, "players")
    return [of[name] for name in shown], cut
