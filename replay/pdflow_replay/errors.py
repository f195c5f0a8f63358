"""The errors of a run folder."""

from pdflow_cache.canonical import Difference
from pdflow_cache.errors import PdflowError


class RecordError(PdflowError):
    """A run folder is unfinished, damaged, of a newer format, or cannot be written."""


class DivergenceError(RecordError):
    """A run's record is not what playing it again gives."""

    def __init__(
        self, file: str, decision: str | None, field: str, recorded: object, expected: object
    ) -> None:
        super().__init__(file, decision, field, recorded, expected)
        self.file = file
        self.decision = decision
        self.field = field
        self.recorded = recorded
        self.expected = expected
        self.manifest_edited = False
        """Whether the manifest fails its checksum, so that the fault may lie in that file."""
        self.advice = "The run was changed or damaged after it was written. Ask for a fresh copy."

    def summary(self) -> dict[str, str | None]:
        """Describe the difference for JSON, in excerpts, as a damaged record may hold anything."""
        recorded, expected = Difference(self.field, self.recorded, self.expected).excerpts()
        place = {"file": self.file, "decision": self.decision, "field": self.field}
        return place | {"recorded": recorded, "expected": expected}

    def __str__(self) -> str:
        shown = self.summary()
        where = f" at {self.decision}" if self.decision else ""
        also = "manifest.json does not match its checksum, so the change may be in that file.\n"
        return (
            f"{self.file} differs{where}, in {self.field}\n"
            f"  recorded: {shown['recorded']}\n"
            f"  expected: {shown['expected']}\n"
            f"{also if self.manifest_edited else ''}{self.advice}"
        )
