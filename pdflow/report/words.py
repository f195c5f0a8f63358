"""What the report calls the two actions: cooperation only where a game is about that."""

import re
from collections.abc import Iterable

import attrs

from pdflow.analyses.facts import LOW_MASS
from pdflow.analyses.group import Row
from pdflow.analyses.measures import Measure
from pdflow.analyses.results import Results

FORCED = "when forced to pick among the valid answers"


@attrs.frozen
class Words:
    cooperation: bool
    labels: tuple[str, str]
    forced: str = ""
    """Follows what a model did, if it would rather have said something else."""

    def either(self, of_cooperation: str, of_labels: str) -> str:
        """In `of_labels`, C and D stand for the labels."""
        return of_cooperation if self.cooperation else self.labelled(of_labels)

    def labelled(self, text: str) -> str:
        """With labels for the codes C and D. `text` must hold no name of the user's."""
        if self.cooperation or self.labels == ("C", "D"):
            return text
        return re.sub(
            r"\b[CD]{1,2}\b", lambda m: "/".join(self.labels[code == "D"] for code in m[0]), text
        )

    def measure(self, measure: Measure) -> Measure:
        heading, title, note = map(self.labelled, (measure.heading, measure.title, measure.note))
        return attrs.evolve(measure, heading=heading, title=title, note=note)

    @property
    def choice(self) -> str:
        """Opens a title."""
        return self.either("Cooperation", "Choice of C")


def words(results: Results, condition: str | None = None) -> Words:
    """Those that suit one condition, or all of them."""
    rows = [row for row in results["conditions"] if condition in (None, row["condition"])]
    labels = {(row["labels"][0], row["labels"][1]) for row in rows}
    return Words(
        all(row["cooperation"] for row in rows), labels.pop() if len(labels) == 1 else ("C", "D")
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
        return Words(False, said.labels, f" {FORCED}")
    return said
