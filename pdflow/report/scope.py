"""How much of a run a report spells out."""

from pdflow.analysis.results import Results

_FEW_CONDITIONS = 6


def distinct(results: Results) -> Results:
    """Without the conditions that only repeat another, as when strategies play alone."""
    repeats = {row["condition"] for row in results["conditions"] if row["repeats"]}
    if not repeats:
        return results
    return {
        key: [row for row in rows if row["condition"] not in repeats]
        if isinstance(rows, list)
        else rows
        for key, rows in results.items()
    }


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
