"""A player's five traits, after Fontana, Pierri and Aiello (arXiv 2406.13605)."""

from collections.abc import Iterator

from pdflow.analyses.counting import measured
from pdflow.analyses.facts import holds
from pdflow.analyses.group import Group, Row
from pdflow.analyses.measures import PROFILE

REFERENCES = "t4t", "gt"


def profile(group: Group) -> Iterator[Row]:
    """A reference's figure counts what it would have played in the player's place."""
    if not group.condition.cooperation:
        return
    row = group.label | measured(PROFILE, group)
    references: dict[str, Row] = {name: {} for name in REFERENCES}
    for trait in PROFILE:
        among = holds(group, trait.among)
        n = row[f"{trait.key}_n"] = int(among.sum())
        for name, figures in references.items():
            hits = among & holds(group, {name: trait.hit["own"]})
            figures[trait.key] = int(hits.sum()) / n if n else None
    yield row | {"references": references}
