"""What an analysis is, and what it is given. `registry` lists them all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar

import attrs

from pdflow.analyses.comparisons import Comparison, comparisons
from pdflow.analyses.facts import other_games
from pdflow.analyses.findings import Claim
from pdflow.analyses.loading import moves_of
from pdflow.analyses.moves import Group, Moves, groups
from pdflow.analyses.result import Result
from pdflow.analyses.results import Results
from pdflow.experiment.design import Design
from pdflow.presentation.parts import Chart, HeatMap, Section, Table, marked
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import ModelIdentity

T = TypeVar("T")


@attrs.frozen(kw_only=True, eq=False)
class Dataset:
    """The moves of a run, and the results that have been worked out from them so far."""

    moves: Moves
    design: Design | None = None
    """The experiment. None for an imported log."""
    identities: Mapping[str, ModelIdentity] = attrs.Factory(dict)
    candidates: Sequence[str] | None = None
    """The strategies that the user named for the shares."""
    results: Results = attrs.Factory(dict)
    _shared: dict[object, Any] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(cls, run: StoredRun, candidates: Sequence[str] | None = None) -> "Dataset":
        design, models = None if run.log else run.design, run.manifest.models
        return cls(moves=moves_of(run), design=design, identities=models, candidates=candidates)

    def shared(self, compute: Callable[["Dataset"], T]) -> T:
        """Compute something once, for all the analyses that need it."""
        if compute not in self._shared:
            self._shared[compute] = compute(self)
        value: T = self._shared[compute]
        return value

    @cached_property
    def trimmed(self) -> dict[tuple[str, str], Group]:
        """The groups without their games against unreadable models, by condition and player."""
        return {(group.condition.name, group.name): group for group in other_games(self.moves)}

    def readable(self, group: Group) -> Group:
        """Return a group without its games against models whose replies could not be read."""
        return self.trimmed.get((group.condition.name, group.name), group)

    @cached_property
    def compared(self) -> list[Group]:
        """The groups that are compared across conditions: the models', or else the strategies'."""
        has_models = len(self.moves.answers) > 0
        if not (has_models or any(each.factors for each in self.moves.conditions)):
            return []
        return [
            self.readable(group)
            for group in groups(self.moves)
            if (group.player.asking or not has_models) and not group.condition.repeats
        ]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The comparisons behind `effects`: each level of a factor against its baseline."""
        return list(comparisons(self.compared, self.design))


def _nothing(results: Results) -> tuple[()]:
    return ()


@attrs.frozen(kw_only=True, eq=False)
class Analysis:
    """One question: how its results are computed, and how they are shown.

    Each of the three mappings goes from a key of the JSON to the function that yields its
    results. Tables, charts and findings read the rows that are derived from those.
    """

    name: str
    """The anchor in the page, and the `kind` of its findings."""
    title: str
    question: str

    of_group: Mapping[str, Callable[[Group, Dataset], Iterable[Result]]] = attrs.Factory(dict)
    """Rows for one player under one condition. All of these are computed first."""
    of_run: Mapping[str, Callable[[Dataset], Iterable[Result]]] = attrs.Factory(dict)
    comparisons: Mapping[str, Callable[[Dataset], Iterable[Result]]] = attrs.Factory(dict)
    """Rows that an unfinished run must not show, since its conditions met different opponents."""
    two_by_two: bool = False
    """Whether it needs a 2x2 game. In any other its keys are empty, and the report says so."""

    tables: Callable[[Results], Iterable[Table]] = _nothing
    charts: Callable[[Results], Iterable[Chart]] = _nothing
    heat_maps: Callable[[Results], Iterable[HeatMap]] = _nothing
    findings: Callable[[Results], Iterable[Claim]] = _nothing
    methods: Callable[[Results], Iterable[str]] = _nothing
    """Sentences for the methods paragraph."""

    folded: bool = True
    """Whether it is a detail. Any other must stay short, however large the run."""

    def section(self, results: Results) -> Section:
        """Return its part of a report, without empty tables and charts."""
        return Section(
            name=self.name,
            question=self.question,
            tables=cache(lambda: [marked(table) for table in self.tables(results) if table.rows]),
            charts=cache(lambda: [chart for chart in self.charts(results) if chart.panels]),
            heat_maps=cache(lambda: list(self.heat_maps(results))),
            folded=self.folded,
        )
