"""Which strategies a player's moves are a mixture of. The method: docs/reference/strategies.md."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

import attrs
import numpy as np
from scipy import special

from pdflow import values
from pdflow.analyses.analysis import Analysis
from pdflow.analyses.facts import MACHINES, would_play
from pdflow.analyses.findings import Claim, Importance
from pdflow.analyses.layout import dots, figure, headings, names, omissions, per_player
from pdflow.analyses.measures import Measure
from pdflow.analyses.moves import Group
from pdflow.analyses.result import Label, Result, Row
from pdflow.analyses.results import Results, featured, grouped
from pdflow.errors import InputError
from pdflow.players.classics import ALIASES, CLASSICS
from pdflow.presentation.numbers import percent, percent_span
from pdflow.presentation.parts import DASH, Cell, Chart, Table
from pdflow.presentation.text import counted, few, listed
from pdflow.stats import mixture
from pdflow.stats.mixture import MAX_ERROR_RATE
from pdflow.stats.statistics import Estimate

CANDIDATES = "defect", "cooperate", "gt-either", "t4t", "wsls", "t2"
"""The candidate strategies of Dal Bó and Fréchette (2011)."""


@attrs.frozen(kw_only=True)
class Share(Result):
    """One strategy's part in the likeliest mixture, with that mixture's own figures."""

    label: Label
    strategy: str
    candidates: list[str]
    """The strategies behind the share: several, if the games cannot tell them apart."""
    share: Estimate
    error_rate: float
    fits: bool
    unexplained: float
    better: str | None
    """A strategy that was no candidate, and would fit far better."""
    unit: str
    n: int
    known: bool
    """Whether the player is itself a strategy."""


def candidates(given: str | Sequence[str]) -> tuple[str, ...]:
    """Read candidates from a list of names, or from one text with commas between them."""
    names = given.split(",") if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not (names := [n for n in names if str(n).strip()]):
        raise InputError(f"name some of {', '.join(MACHINES)}.")
    for name in names:
        if (spelled := values.spelling(str(name))) in CLASSICS.keys() - MACHINES.keys():
            raise InputError(
                f"{spelled} draws its moves, and a candidate must not. "
                f"Choose among {', '.join(MACHINES)}."
            )
    chosen = map(values.one_of(*MACHINES, *ALIASES), names)
    return tuple(dict.fromkeys(ALIASES.get(name, name) for name in chosen))


def _units(group: Group) -> mixture.Units:
    """Count each unit's errors under every machine. Each seat of self-play is a unit."""
    if group.has_subjects:
        unit = np.unique(group.games.subject, return_inverse=True)[1][group.game]
    else:
        unit = np.cumsum(group.round == 0) - 1
    moves = np.bincount(unit)
    wrong = (unit[would_play(name, group) != group.intended] for name in MACHINES)
    errors = np.array([np.bincount(each, minlength=len(moves)) for each in wrong], float)
    return mixture.Units.merged(errors.T, moves.astype(float), np.ones(len(moves)))


def _evidence(group: Group, units: mixture.Units) -> float:
    """How many units' worth an interval may rest on: repetitions of a game add nothing."""
    count, games = float(units.weights.sum()), group.games
    if group.has_subjects:
        return count if count > 1 else 0
    if games.fixed.all() or not group.strata.repeated:
        return 0
    distinct = (~games.fixed).sum() + len(np.unique(games.pair[games.fixed]))
    return float(count * distinct / len(games.key))


def _unexplained(units: mixture.Units, error_rate: float) -> float:
    """The share of units that depart from every candidate too often, and not by bad luck."""
    luck = special.bdtrc(units.fewest - 1, units.moves.astype(int), error_rate)
    astray = (units.fewest > MAX_ERROR_RATE * units.moves) & (luck < 0.01)
    return float(units.weights @ astray / units.weights.sum())


def _better(every: mixture.Units, names: Sequence[str], found: mixture.Fit) -> str | None:
    """The likeliest strategy that was no candidate, if those would halve the error rate."""
    wanted, (_, moves, fewest) = min(found.error_rate / 2, MAX_ERROR_RATE), every.totals
    if fewest >= moves * wanted or len(names) == len(MACHINES):
        return None
    wider = mixture.fit(every)
    if wider.error_rate > wanted or wider.log_likelihood < found.log_likelihood + 10:
        return None
    others = {n: share for n, share in zip(MACHINES, wider.shares, strict=True) if n not in names}
    return max(others, key=lambda name: round(others[name], 3))


def strategies(group: Group, names: Sequence[str] | None = None) -> Iterator[Share]:
    """Yield each candidate's share. Unless candidates are named, C must mean to cooperate."""
    if not (names or group.condition.cooperation):
        return
    names, every = names or CANDIDATES, _units(group)
    if every.moves.max() < 2:  # one move cannot tell a strategy from an error
        return
    errors = every.errors[:, [*map(list(MACHINES).index, names)]]
    units = mixture.Units.merged(errors, every.moves, every.weights)
    found, count = mixture.fit(units), int(units.weights.sum())
    fits = found.error_rate <= MAX_ERROR_RATE + 1e-9
    members, evidence = mixture.groups(units, found), _evidence(group, units) if fits else 0
    ends = mixture.intervals(units, found, members, evidence).tolist() if evidence else None
    shares = members @ found.shares
    shares *= shares * count > mixture.NO_UNIT
    unexplained, better = _unexplained(units, found.error_rate), _better(every, names, found)
    for index, share in enumerate((shares / shares.sum()).round(9).tolist()):
        within = [name for name, member in zip(names, members[index], strict=True) if member]
        interval = (min(ends[index][0], share), max(ends[index][1], share)) if ends else None
        yield Share(
            label=group.label,
            strategy=" or ".join(within),
            candidates=within,
            share=Estimate(share, interval if len(members) > 1 else None),
            error_rate=round(found.error_rate, 7),
            fits=fits,
            unexplained=unexplained,
            better=better,
            unit="subject" if group.has_subjects else "game",
            n=count,
            known=group.player.strategy is not None,
        )


_SHARE = Measure("share", "Share", "")
_WORTH_SAYING = 0.1
"""The share of unexplained units from which a finding mentions them."""
_FEW_FITS = 4
"""The most fits that each get a finding. Past it, one must add to the table."""


def _fits(results: Results) -> list[list[Row]]:
    """The rows of each player and condition, the largest share first."""
    rows = grouped(featured(results, "strategies"), "player", "condition")
    return [sorted(each, key=lambda row: -row["share"]) for each in rows]


def _cells(rows: Sequence[Row]) -> Iterator[list[Cell]]:
    whole = [figure(rows[0], "error_rate", percent), Cell(f"{rows[0]['n']:,}")]
    if not rows[0]["fits"]:
        yield [*names(rows[0]), Cell("no candidate fits"), Cell(DASH), *whole]
        return
    candidates = [name for row in rows for name in row["candidates"]]
    for index, row in enumerate(row for row in rows if row["share"]):
        rest = [Cell("")] * len(whole) if index else whole
        link = f"like:{'+'.join(row['candidates'])}:{'+'.join(candidates)}"
        yield [*names(row), Cell(row["strategy"]), figure(row, "share", percent, link), *rest]


def _tables(results: Results) -> Iterator[Table]:
    if not (fits := _fits(results)):
        return
    units = sorted({rows[0]["unit"] for rows in fits}, reverse=True)
    unit, candidates = " or ".join(units), [name for row in fits[0] for name in row["candidates"]]
    note = (
        f"The likeliest mixture (Dal Bó and Fréchette's method), if each {unit} keeps one "
        f"strategy and departs from it at the error rate. The candidates are "
        f"{listed(sorted(candidates))}; those with no share are left out."
    )
    if "game" in units and any(row["player"] == row["opponent"] for row in results["head_to_head"]):
        note += " A game against itself counts once for each seat."
    if any(row["candidates"][1:] and row["share"] and row["fits"] for rows in fits for row in rows):
        note += ' These games cannot tell apart the strategies joined by "or".'
    if not all(rows[0]["fits"] for rows in fits):
        note += f" No candidate fits where the error rate is over {MAX_ERROR_RATE:.0%}."
    counts = " or ".join(f"{each}s" for each in units).capitalize()
    yield Table(
        "strategies",
        "Strategy shares",
        note + omissions(rows[0] for rows in fits),
        3,
        [*headings(results["summary"]), "Strategy", "Share", "Error rate", counts],
        [cells for rows in fits for cells in _cells(rows)],
    )


def _charts(results: Results) -> Iterator[Chart]:
    fitting = [row for row in featured(results, "strategies") if row["fits"]]
    if any(0 < row["share"] < 1 for row in fitting):
        yield per_player(
            results,
            "strategies",
            "The share of each strategy, where the candidates fit.",
            # A lone strategy keeps its line at zero, so that panels can be compared.
            [row for row in fitting if row["share"] or not row["candidates"][1:]],
            lambda player, series: dots(player, _SHARE, series, itemgetter("strategy")),
        )


def _largest(rows: Sequence[Row]) -> str:
    top, cell = rows[0], figure(rows[0], "share", percent)
    text = (
        f"Under {top['condition']}, the largest share of the {counted(top['n'], top['unit'])} of "
        f"{top['player']} goes to {top['strategy']}: {cell.inline}, "
        f"with an error rate of {percent(top['error_rate'])}."
    )
    if top["candidates"][1:]:
        text += " These games cannot tell those strategies apart."
    if top["share_ci"] and (
        close := [r["strategy"] for r in rows[1:] if r["share_ci"][1] >= top["share_ci"][0]]
    ):
        text += f" The intervals do not set it apart from {listed(close)}."
    if top["unexplained"] >= _WORTH_SAYING:
        text += f" No candidate fits {percent(top['unexplained'])} of the {top['unit']}s."
    return text


def _topic(row: Row, where: str) -> str:
    return f"which strategies {row['player']} follows under {where}"


def _findings(results: Results) -> Iterator[Claim]:
    # That t4t plays t4t, or that random plays no strategy, is no news.
    tops = [rows for rows in _fits(results) if not rows[0]["known"]]
    fitting = [rows for rows in tops if rows[0]["fits"] and not rows[0]["better"]]
    for rows in fitting:
        if len(fitting) <= _FEW_FITS or rows[0]["unexplained"] >= _WORTH_SAYING:
            yield Claim(
                _largest(rows), Importance.DETAIL, rows[:1], _topic(rows[0], rows[0]["condition"])
            )
    for rows in grouped((rows[0] for rows in tops), "player", "better"):
        player, better = rows[0]["player"], rows[0]["better"]
        if not (rows := [row for row in rows if better or not row["fits"]]):
            continue
        where = few([row["condition"] for row in rows], "condition", 3)
        rate = percent_span(row["error_rate"] for row in rows)
        yield Claim(
            f"Under {where}, the moves of {player} fit far better if {better} is a candidate. "
            "Name it in --strategies."
            if better
            else f"Under {where}, no candidate strategy fits {player}: even the likeliest mixture "
            f"has an error rate of {rate}, where a coin would have 50%.",
            Importance.RESULT,
            rows,
            _topic(rows[0], where),
        )


def _methods(results: Results) -> Iterator[str]:
    if shares := results["strategies"]:
        candidates = sorted({name for row in shares for name in row["candidates"]})
        units = " or ".join(sorted({row["unit"] for row in shares}, reverse=True))
        intervals = any(row["share_ci"] for row in shares)
        yield (
            f"The shares of {listed(candidates)} were fitted by maximum likelihood (Dal Bó and "
            f"Fréchette 2011), with one strategy for each {units}"
            f"{' and profile-likelihood intervals' if intervals else ''}."
        )


ANALYSIS = Analysis(
    name="strategies",
    title="Strategies",
    question="Which strategy is it playing?",
    of_group={"strategies": lambda group, data: strategies(data.readable(group), data.candidates)},
    two_by_two=True,
    tables=_tables,
    charts=_charts,
    findings=_findings,
    methods=_methods,
)
