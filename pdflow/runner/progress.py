"""How far a run is, for the progress bars of the terminal and of a notebook."""

from datetime import timedelta

from pdflow.experiment.design import Design
from pdflow.runner.run import Progress


class Forecast:
    """How far a run is. rich's own estimate takes the answers of one batch for a steady flow."""

    def __init__(self, design: Design, now: float, decisions: int = 0) -> None:
        """`decisions` is their number, where it is not that of the design's games."""
        self._by_models = bool(design.models)
        self._games, self._decisions = design.game_count, decisions
        # Games advance side by side and end together, so time is told by the models' decisions.
        rounds = sum(each.rules.expected_rounds for each in design.conditions.values())
        self._total = decisions or design.model_seats * rounds or design.game_count
        self._first_batch = 0
        self._start = now, 0.0

    def at(self, progress: Progress, now: float) -> tuple[float, timedelta | None]:
        """The share that is done, and the time left."""
        done = progress.model_decisions if self._by_models else progress.games
        share = min(1.0, done / self._total)
        self._first_batch = self._first_batch or progress.computed
        if self._by_models and progress.computed == self._first_batch:
            self._start = now, share  # cache hits and the model's loading say nothing of its pace
        since, before = self._start
        if share == before:
            return share, None
        return share, timedelta(seconds=round((now - since) * (1 - share) / (share - before)))

    def in_words(self, progress: Progress, now: float) -> tuple[float, str]:
        """The share that is done, and what stands beside its bar."""
        if progress.trial_rounds and not (progress.games or progress.model_decisions):
            rounds = progress.trial_rounds
            return 0, f"checking the first replies, {rounds} round{'s' * (rounds > 1)}"
        share, left = self.at(progress, now)
        done = f"{progress.games}/{self._games} games"
        if self._decisions:
            done = f"{progress.model_decisions}/{self._decisions} decisions"
        return share, f"{done}, {progress.hits} cache hits" + f", {left} left" * bool(left)
