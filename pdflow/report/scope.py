"""How much of a run a report spells out."""

from pdflow.analyses.group import Row
from pdflow.analyses.results import Results

_FEW_CONDITIONS = 6
_ANY_PROMPT = "any prompt"


def distinct(results: Results) -> Results:
    """Without the conditions that only repeat another, and naming no prompt that nobody read."""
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
    """By the name that `distinct` shows, each condition as ids and the JSON name it."""
    return {row["condition"]: row.get("stored", row) for row in results["conditions"]}


def has_factors(results: Results) -> bool:
    return bool(results["conditions"][0]["factors"])


def is_crowded(results: Results) -> bool:
    """Whether it has too many conditions to be read one by one."""
    return has_factors(results) and len(results["conditions"]) > _FEW_CONDITIONS


def leads_with_expected(results: Results) -> bool:
    """The findings rest on expected changes, so the first chart does too if it lacks none."""
    return has_factors(results) and len(results["expected_effects"]) == len(results["effects"])


def leads_with_played(results: Results) -> bool:
    return has_factors(results) and not leads_with_expected(results)
