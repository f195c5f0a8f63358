"""What the results of an unfinished run may not say."""

from typing import Any

from pdflow.analyses.cautions import warning

_COMPARISONS = (
    "effects",
    "expected_effects",
    "interactions",
    "told",
    "evolution",
    "people",
    "study",
)


def marked(results: dict[str, Any], caution: str) -> dict[str, Any]:
    """Its conditions have met different opponents so far, which would pass for their effect."""
    message = f"{caution} No effects or findings are given."
    # Where an interval is missing, the cause is not the design but the games yet to come.
    warnings = [each for each in results["warnings"] if each["kind"] != "no_interval"]
    return results | {
        **{part: [] for part in _COMPARISONS if part in results},
        "partial": True,
        "warnings": [warning("unfinished", message), *warnings],
        "methods": f"{caution} {results['methods']}",
    }
