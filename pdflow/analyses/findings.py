"""Claims become findings: each is held against the fallbacks and the valid mass behind it."""

import re
from collections.abc import Hashable, Iterable, Sequence
from enum import IntEnum
from statistics import fmean

import attrs

from pdflow.analyses.facts import MOST_IN_DOUBT
from pdflow.analyses.result import Row
from pdflow.analyses.results import Results, grouped, is_forced
from pdflow.presentation.numbers import percent
from pdflow.presentation.parts import Finding
from pdflow.presentation.text import few, listed

_MANY_RETRIES = 0.1


class Importance(IntEnum):
    DETAIL = 1
    """A description or an aside, which never opens a report."""
    NO_CHANGE = 2
    """A comparison found no clear difference."""
    RESULT = 3
    LEAD = 4
    """A comparison that the experiment was made for found a difference."""
    PRIMARY = 6
    """The comparison that `[primary]` names, whatever it found."""


@attrs.frozen
class Claim:
    """What an analysis would say, before it is judged."""

    text: str
    importance: Importance
    """The rank of its finding. Claims of one rank keep the order of their analyses."""
    rests_on: Sequence[Row] = ()
    """The rows that it is read from. The first says whom and which condition it is about."""
    topic: str = ""
    """The words after "The run cannot tell", should fallbacks put it in doubt."""
    survives: bool | None = None
    """Whether it holds at the worst that fallbacks can have done. None if it has no such bound."""
    stated: bool = True
    """False if the text itself says that the run cannot tell."""


def _mean(rows: Sequence[Row], key: str) -> float:
    return float(sum(r[key] * r["rounds"] for r in rows) / sum(r["rounds"] for r in rows))


def _fallbacks(rows: Sequence[Row], survives: bool) -> str:
    """Say whose moves were fallbacks, and how many. A claim that `survives` many must name all."""
    shares = []
    for its in (its for its in grouped(rows, "player") if _mean(its, "fallback_share")):
        share, worst = _mean(its, "fallback_share"), max(its, key=lambda r: r["fallback_share"])
        shares.append(f"{percent(share)} of the moves of {worst['player']}")
        if worst["fallback_share"] > share + 0.1:
            shares[-1] += f" ({percent(worst['fallback_share'])} under {worst['condition']})"
    share, own = (_mean(rows, key) for key in ("opponent_fallback_share", "fallback_share"))
    # Several players are each other's opponents, whose share then says nothing new.
    alone = len({row["player"] for row in rows}) == 1
    if share > 2 * own or (survives and alone and share > MOST_IN_DOUBT):
        shares.append(f"{percent(share)} of the opponents' moves")
    return f"{listed(shares)} were fallbacks" if shares else ""


def _shares(rows: Iterable[Row], key: str, noun: str) -> str:
    """List each model's mean of a share, with the conditions of its rows."""
    parts = [
        f"{percent(_mean(its, key))} of the {noun} of {its[0]['player']} under "
        + few([row["condition"] for row in its], "condition", 1)
        for its in grouped(rows, "player")
    ]
    return listed(parts) if parts else ""


def _often_retried(row: Row) -> bool:
    """Tell whether many first replies were unreadable. A retry that is read can hide a refusal."""
    return bool(row.get("retried_rate", 0) > max(_MANY_RETRIES, row.get("fallback_rate", 0)))


def _lengths(effect: Row, rows: Sequence[Row]) -> str:
    """Say which level had longer games, if one did. Late rounds can move a mean by themselves."""
    if effect.get("factor") not in rows[0]["factors"]:
        return ""
    per_game = [
        fmean(r["rounds"] / r["games"] for r in rows if r["factors"][effect["factor"]] == level)
        for level in (effect["baseline"], effect["level"])
    ]
    if per_game[0] == per_game[1]:
        return ""
    longer = effect["level" if per_game[1] > per_game[0] else "baseline"]
    return f"games with {longer} were longer, so late rounds weigh more there"


def _gist(claim: Claim) -> Hashable:
    """Return a claim's answer to a "whether", less its player and the digits of its figures."""
    about = claim.rests_on[0]
    if not about["player"] or "other_player" in about or not claim.topic.startswith("whether"):
        return None
    topic, text = (each.replace(f" {about['player']} ", " ") for each in (claim.topic, claim.text))
    # The signs stay, and with them the way of a change and whether its interval holds zero.
    return topic, about.get("baseline"), re.sub(r"([<=>] )?\d[\d.,]*", "", text)


class Judge:
    """Turns a claim into a finding, by the replies of the players that it rests on."""

    def __init__(self, results: Results) -> None:
        replies = {(row["condition"], row["player"]): row for row in results["replies"]}
        self._rows: dict[tuple[str, bool], dict[str, Row]] = {}
        for row in *results["summary"], *results["other_games"]:
            its = self._rows.setdefault((row["player"], "left_out" in row), {})
            its[row["condition"]] = replies.get((row["condition"], row["player"]), {}) | row

    def _behind(self, claim: Claim) -> list[Row]:
        """Find a claim's summary rows, under the conditions that it names or else under all."""
        behind: list[Row] = []
        for rows in grouped(claim.rests_on, "player"):
            its = self._rows.get((rows[0]["player"], "left_out" in rows[0]), {})
            named = dict.fromkeys(row["condition"] for row in rows if row["condition"] in its)
            behind += (its[condition] for condition in named or its)
        return behind

    def __call__(self, claim: Claim, kind: str) -> Finding:
        """The finding with its caveats, or in its place that the run cannot tell."""
        if not (rows := self._behind(claim)):
            return Finding(claim.text, kind, claim.stated)
        # Clean conditions must not dilute one that the sentence speaks of too.
        rare = all(row["doubtful_share"] <= MOST_IN_DOUBT for row in rows)
        survives = rare if claim.survives is None else claim.survives
        fallbacks, doubtful = _fallbacks(rows, survives), _mean(rows, "doubtful_share")
        if fallbacks and not survives:
            topic = claim.topic or f"how {rows[0]['player']} played under {rows[0]['condition']}"
            text = (
                f"The run cannot tell {topic}: {fallbacks}, which leaves {percent(doubtful)} of "
                "the rounds in doubt."
            )
            return Finding(text, kind, stated=False)
        low = _shares(filter(is_forced, rows), "valid_mass", "probability")
        retried = _shares(filter(_often_retried, rows), "retried_rate", "decisions")
        caveats = {_lengths(claim.rests_on[0], rows): "longer games"}
        if left_out := dict.fromkeys(name for row in rows for name in row.get("left_out", ())):
            omitted = f"this leaves out the games against {listed(left_out)}"
            caveats[f"{omitted}, whose replies were too often unreadable"] = "games left out"
        caveats[fallbacks] = "fallbacks"
        if retried:
            caveats[f"the first reply could not be read in {retried}"] = "retries"
        if low:
            caveats[f"the valid answers held only {low}, so play was forced"] = "forced answers"
        caveats.pop("", None)
        player = claim.rests_on[0]["player"] or ""
        return Finding(claim.text, kind, claim.stated, caveats, player=player, gist=_gist(claim))
