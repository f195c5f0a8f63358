"""The game of each condition. A 2x2 game is shown as its matrix, with its pure equilibria."""

from collections.abc import Iterator, Sequence

import attrs

from pdflow.analyses.analysis import Analysis, Dataset
from pdflow.analyses.result import Result, Row, optional
from pdflow.analyses.results import Results, words
from pdflow.experiment.design import Design
from pdflow.games.game import Game
from pdflow.games.matrix import MIRRORED, OUTCOMES, SEATS, Matrix, TwoByTwo
from pdflow.presentation.parts import Cell, Table
from pdflow.presentation.text import listed

_MOST_TABLES = 8

_NAMES = {
    "prisoners-dilemma": "prisoner's dilemma",
    "stag-hunt": "stag hunt",
    "chicken": "game of chicken",
    "harmony": "harmony game",
    "battle-of-the-sexes": "battle of the sexes",
    "matching-pennies": "matching pennies",
}


def equilibria(matrix: Matrix) -> list[str]:
    """The cells, seat 1's move first, from which neither seat gains by changing its move alone."""
    first, second = map(matrix.utilities, SEATS)
    return [
        cell
        for (own, cell), other in zip(enumerate(OUTCOMES), MIRRORED, strict=True)
        if first[own] >= first[own ^ 2] and second[other] >= second[other ^ 2]
    ]


def _name(game: Game) -> str | None:
    if not isinstance(game, Matrix):
        return None if isinstance(game, TwoByTwo) else game.TITLE or game.NAME
    return "prisoner's dilemma" if game.is_dilemma else _NAMES.get(game.name or "", "2x2 game")


@attrs.frozen(kw_only=True)
class Setting(Result):
    """One condition, and the game that is played under it."""

    condition: str
    prompt: str
    factors: dict[str, str]
    player: None = None
    game: str | None
    """The game's name. None for a log that does not tell its payoffs."""
    payoffs: dict[str, list[float]] | None
    lower_is_better: bool
    equilibria: list[str] | None
    cooperation: bool
    labels: list[str]
    """The names of C and D. Empty outside a 2x2 game."""
    own_prompts: dict[str, str]
    repeats: str | None
    agents: list[str] | None = optional()
    """The players that are a user's own agents, if there are any."""
    description: str | None = optional()
    """The rules of a game other than a 2x2 one."""
    marks: dict[str, dict[str, float]] | None = optional()
    """Values from theory, by measure and name."""
    uneven_groups: bool | None = optional()
    """True if groups of more than two give the players different company."""


def _has_uneven_groups(design: Design | None) -> bool:
    if not design or len(design.rules.game.seats) == 2:
        return False
    # With neither of these, every player sits among copies of every other.
    chosen = bool(design.schedule.groups or design.models)
    return chosen and len(set(map(frozenset, design.groups))) > 1


def _conditions(data: Dataset) -> Iterator[Setting]:
    uneven = _has_uneven_groups(data.design)
    for condition in data.moves.conditions:
        matrix, players = condition.matrix, condition.players.items()
        game = condition.game
        marks = {each.key: its for each in game.FIGURES if (its := each.marks(game))}
        yield Setting(
            **condition.label,
            game=_name(game),
            payoffs=dict(zip(OUTCOMES, map(list, matrix.cells), strict=True)) if matrix else None,
            lower_is_better=condition.lower_is_better,
            equilibria=equilibria(matrix) if matrix else None,
            cooperation=condition.cooperation,
            labels=list(condition.labels) if condition.is_two_by_two else [],
            agents=[n for n, p in players if p.asking and not p.asking.is_prompted] or None,
            own_prompts={
                n: p.asking.own_prompt for n, p in players if p.asking and p.asking.own_prompt
            },
            repeats=condition.repeats,
            description=None if condition.is_two_by_two else game.description,
            marks=marks or None,
            uneven_groups=uneven or None,
        )


def _where(rows: Sequence[Row], every: Sequence[Row]) -> str:
    """The conditions of `rows`, in a few words."""
    if len(rows) == len(every):
        return ""
    shared = [
        f"{factor}={level}"
        for factor, level in rows[0]["factors"].items()
        if all(row["factors"][factor] == level for row in rows)
        and any(row["factors"][factor] != level for row in every)
    ]
    return f" with {', '.join(shared)}" if shared else f" under {rows[0]['condition']}"


def _note(rows: Sequence[Row]) -> Iterator[str]:
    game, labels = rows[0], dict.fromkeys(tuple(row["labels"]) for row in rows)
    what = "penalty" if game["lower_is_better"] else "points"
    yield f"Seat 1 picks the row. Each cell gives the {what} of seat 1 and of seat 2."
    if game["equilibria"]:
        yield "A star marks a pure equilibrium, from which neither gains by changing alone."
    else:
        yield "There is no pure equilibrium."
    if len(labels) > 1:
        yield f"C and D were called {listed('/'.join(each) for each in labels)}."
    for player, prompt in game["own_prompts"].items():
        yield f"In every condition, {player} reads its own prompt, {prompt}."


def _table(rows: Sequence[Row], results: Results, more: str) -> Table:
    game = rows[0]
    names = dict(zip("CD", words(results | {"conditions": rows}).labels, strict=True))
    if game["cooperation"]:
        names = {c: name if name[0] == c else f"{c} ({name})" for c, name in names.items()}

    def cell(outcome: str) -> Cell:
        stable = outcome in game["equilibria"]
        points = ", ".join(f"{each:.10g}" for each in game["payoffs"][outcome])
        return Cell(("*" if stable else "") + points, strong=stable)

    return Table(
        "game",
        f"The {game['game']}{_where(rows, results['conditions'])}",
        " ".join(_note(rows)) + more,
        1,
        ["", *names.values()],
        [[Cell(names[own]), *(cell(own + other) for other in "CD")] for own in "CD"],
    )


def _tables(results: Results) -> Iterator[Table]:
    games: dict[str, list[Row]] = {}
    for row in (row for row in results["conditions"] if row["payoffs"]):
        games.setdefault(str((row["payoffs"], row["lower_is_better"])), []).append(row)
    for number, rows in enumerate(list(games.values())[:_MOST_TABLES], 1):
        more = f" The JSON report has all {len(games)} games."
        yield _table(rows, results, more if number == _MOST_TABLES < len(games) else "")


ANALYSIS = Analysis(
    name="game",
    title="The game",
    question="Which game was played?",
    of_run={"conditions": _conditions},
    tables=_tables,
)
