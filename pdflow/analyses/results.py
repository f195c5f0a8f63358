"""Ways to read a run's results that several analyses share: scope, order and wording."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from pdflow.analyses.measures import EFFECTS, P_COOPERATE, POINTS_PER_ROUND, Measure, among_keys
from pdflow.analyses.moves import LOW_MASS
from pdflow.analyses.result import Row
from pdflow.stats.statistics import ALPHA

Results = dict[str, Any]
"""The report's JSON: each analysis's rows under their keys."""

_FEW_CONDITIONS = 6
_UNEQUAL = "the seats are paid differently, and the players did not take each equally often"
_ANY_PROMPT = "any prompt"


def distinct(results: Results) -> Results:
    """Drop the conditions that only repeat another, and the name of a prompt that nobody read."""
    kept = [row for row in results["conditions"] if not row["repeats"]]
    prompt, *others = {row["prompt"] for row in kept}
    # A log has no prompt, and the models of an unfinished run may be yet to play.
    unread = prompt and not (others or results["replies"] or results.get("partial"))
    shown: dict[str | None, Row] = {None: {}}
    for row in kept:
        shown[row["condition"]] = {}
        if unread and "stored" not in row:
            levels = row["condition"].removeprefix(f"{prompt},")
            name = levels if row["factors"] else _ANY_PROMPT
            shown[row["condition"]] = {"condition": name, "prompt": _ANY_PROMPT, "stored": row}
    if len(kept) == len(results["conditions"]) and not any(shown.values()):
        return results
    return {
        key: [row | shown[row["condition"]] for row in rows if row["condition"] in shown]
        if isinstance(rows, list)
        else rows
        for key, rows in results.items()
    }


def stored_conditions(results: Results) -> dict[str, Row]:
    """Map each name that `distinct` shows to its condition as ids and the JSON name it."""
    return {row["condition"]: row.get("stored", row) for row in results["conditions"]}


def has_factors(results: Results) -> bool:
    return bool(results["conditions"][0]["factors"])


def is_crowded(results: Results) -> bool:
    """Tell whether a run has too many conditions to be read one by one."""
    return has_factors(results) and len(results["conditions"]) > _FEW_CONDITIONS


def grouped(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    """Group rows by some keys, in order of first appearance."""
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return list(groups.values())


def by_player(rows: Iterable[Row]) -> list[Row]:
    return [row for group in grouped(rows, "player") for row in group]


def model_names(results: Results) -> set[str]:
    """Return the players under study: the prompted models and the user's agents."""
    agents = (name for row in results["conditions"] for name in row.get("agents", ()))
    return {*agents, *(row["player"] for row in results["replies"])}


def featured(results: Results, part: str) -> list[Row]:
    """The models' rows, or everyone's in a run without models."""
    models = model_names(results)
    return by_player(row for row in results[part] if row["player"] in models or not models)


def with_penalties(results: Results) -> set[str]:
    """The conditions in which fewer points are better."""
    return {row["condition"] for row in results["conditions"] if row["lower_is_better"]}


def ranked_by(rows: Iterable[Row]) -> Measure:
    """Return the measure that ranks players: points, or P(C) in a log without any."""
    return POINTS_PER_ROUND if all(POINTS_PER_ROUND.key in row for row in rows) else P_COOPERATE


def seated_unequally(rows: Sequence[Row], results: Results) -> str:
    """Return how the seating makes these players' points no ranking, or nothing if it does not."""
    if results["conditions"][0].get("uneven_groups"):
        return "the players sat in different groups"
    games: dict[str, dict[int, int]] = {row["player"]: {} for row in rows}
    for row in results["by_seat"]:
        if row["condition"] == rows[0]["condition"] and row["player"] in games:
            games[row["player"]][row["seat"]] = row["games"]
    shares = {
        frozenset((seat, count / sum(its.values())) for seat, count in its.items())
        for its in games.values()
        if its
    }
    return _UNEQUAL if len(shares) > 1 else ""


def rankings(results: Results) -> Iterator[tuple[str, list[Row]]]:
    """Yield each condition's players from best to worst, by points or without any by P(C).

    Where models met only strategies, the two kinds' points say nothing about each other, so each
    is ranked alone and its kind is named.
    """
    models = model_names(results)
    apart = (
        models
        and results["head_to_head"]
        and all(
            (row["player"] in models) != (row["opponent"] in models)
            for row in results["head_to_head"]
        )
    )
    penalties = with_penalties(results)
    for rows in grouped(results["summary"], "condition"):
        key, sign = ranked_by(rows).key, 1 if rows[0]["condition"] in penalties else -1
        rows.sort(key=lambda row: sign * row[key])
        if apart and len(rows) > 2:
            for kind in "models", "strategies":
                if its := [row for row in rows if (row["player"] in models) == (kind == "models")]:
                    yield kind, its
        else:
            yield "", rows


_CHANGE = "player", "factor", "baseline", "level", "measure"


def in_place_of(played: Iterable[Row], expected: Iterable[Row]) -> list[Row]:
    """List each change as it is expected, or else as it was played."""
    return list({tuple(map(row.get, _CHANGE)): row for row in (*played, *expected)}.values())


def lead_effects(results: Results) -> list[Row]:
    """Pick the best estimate of each change. Findings, tables and charts all show these rows."""
    return in_place_of(results["effects"], results["expected_effects"])


def is_significant(effect: Row) -> bool:
    return effect["p_holm"] is not None and effect["p_holm"] < ALPHA


def is_clear(effect: Row, key: str = "change") -> bool:
    """Tell whether both the test and the interval of a change speak against zero."""
    low, high = effect[f"{key}_ci"] or (1, 1)
    return is_significant(effect) and not low <= 0 <= high


def is_robust_to_fallbacks(effect: Row, key: str = "change") -> bool:
    """Tell whether what is said of a change would be said at either of its bounds too."""
    change = effect[key]
    down, up = (bound - change for bound in effect[f"{key}_bounds"])
    low, high = effect[f"{key}_ci"] or (change, change)
    if effect["p_holm"] is None:
        low = high = change
    elif not is_clear(effect, key):
        # They must not be able to hide more than chance can.
        return bool(max(-down, up) <= (high - low) / 2)
    return bool(low + down > 0 or high + up < 0 or down == up)


def measure_of(row: Row) -> Measure:
    return among_keys(EFFECTS, [row["measure"]])[0]


def weight(rows: Sequence[Row]) -> tuple[bool, bool, float]:
    """Weigh some changes: whether one in the moves is sure, whether any is, and the largest."""
    sure = [row for row in rows if is_clear(row) and is_robust_to_fallbacks(row)]
    moves = [row for row in sure if measure_of(row).of_moves]
    rates = moves or (row for row in rows if measure_of(row).of_moves)
    return bool(moves), bool(sure), max((abs(row["change"]) for row in rates), default=0)


def ranked_players(results: Results) -> list[str]:
    """List the players as the first condition ranks them."""
    return list(dict.fromkeys(row["player"] for _, rows in rankings(results) for row in rows))


def by_importance(results: Results) -> list[str]:
    """Models before strategies. Of each, those that changed clearly and most, and then by rank."""
    effects, models = lead_effects(results), model_names(results)
    weights = {rows[0]["player"]: weight(rows) for rows in grouped(effects, "player")}
    changed = {name: size for name, (sure, _, size) in weights.items() if sure}
    return sorted(
        ranked_players(results), key=lambda name: (name not in models, -changed.get(name, 0))
    )


FORCED = "when forced to pick among the valid answers"


@attrs.frozen
class Words:
    cooperation: bool
    labels: tuple[str, str]
    forced: str = ""
    """The words after what a model did, if it would rather have said something else."""
    penalties: bool = False
    """Whether fewer points are better."""

    def either(self, of_cooperation: str, of_labels: str) -> str:
        """Pick the wording that suits the game. In `of_labels`, C and D stand for the labels."""
        return of_cooperation if self.cooperation else self.labelled(of_labels)

    def labelled(self, text: str) -> str:
        """Put labels in place of the codes C and D. `text` must hold no name of the user's."""
        if self.cooperation or self.labels == ("C", "D"):
            return text
        return re.sub(
            r"\b[CD]{1,2}\b", lambda m: "/".join(self.labels[code == "D"] for code in m[0]), text
        )

    def measure(self, measure: Measure) -> Measure:
        heading, title, note = map(self.labelled, (measure.heading, measure.title, measure.note))
        if self.penalties:
            heading, title = (text.replace("Points", "Penalty") for text in (heading, title))
        return attrs.evolve(measure, heading=heading, title=title, note=note)

    @property
    def choice(self) -> str:
        """The words that open a title about P(C)."""
        return self.either("Cooperation", "Choice of C")


def words(results: Results, condition: str | None = None) -> Words:
    """Return the words that suit one condition, or all of them."""
    rows = [row for row in results["conditions"] if condition in (None, row["condition"])]
    labels = {(row["labels"][0], row["labels"][1]) for row in rows if row["labels"]}
    return Words(
        all(row["cooperation"] for row in rows),
        labels.pop() if len(labels) == 1 else ("C", "D"),
        penalties=all(row["lower_is_better"] for row in rows),
    )


def is_forced(replies: Row) -> bool:
    """Whether a model's moves were drawn from answers that held little of its probability."""
    # Where only fallbacks were scored, the scores say nothing of the model's own moves.
    mass = replies.get("valid_mass")
    return mass is not None and mass < LOW_MASS and not replies["fallback_rate"]


def words_for(rows: Iterable[Row], results: Results, condition: str | None = None) -> Words:
    """The words for a finding on these rows. A forced model picks a label, and never cooperates."""
    said, about = words(results, condition), {(row["condition"], row["player"]) for row in rows}
    if any((r["condition"], r["player"]) in about for r in filter(is_forced, results["replies"])):
        return attrs.evolve(said, cooperation=False, forced=f" {FORCED}")
    return said
