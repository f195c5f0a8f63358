"""A game as a conversation: round by round, what each seat thought, said, predicted and played."""

import json
import math
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import TypedDict

from pdflow.games.game import Action
from pdflow.games.matrix import ACTIONS, TwoByTwo
from pdflow.runner.audit import Details, Exchange, StepDetails
from pdflow.runs.stored import StoredRun

SAID = "said"
_VERBS = {
    "thought": "thought",
    "ask": "thought",
    "message": SAID,
    "prediction": "predicted",
    "question": "answered",
}
_UNREAD = "(nothing that could be read)"
_STATUSES = {"fallback": "a fallback", "asked": "asked for the label alone"}
_MOST_CHANCES = 5

Remark = tuple[str, str]
"""A verb, and its text."""


class Line(TypedDict):
    id: str
    """The decision that it belongs to."""
    seat: int
    player: str
    verb: str
    text: str


class RoundTranscript(TypedDict):
    round: int
    lines: list[Line]
    points: list[float | None]
    """Each seat's points for the round."""


def round_transcript(run: StoredRun, moves: Sequence[Details]) -> RoundTranscript:
    """Put one round's decisions in the order of a conversation.

    Within a stage, the seats prepare and speak, message by message, and then they all play.
    """
    game = run.conditions[moves[0]["condition"]].rules.game
    placed: list[tuple[tuple[float, ...], Line]] = []
    for move, (stage, seat) in zip(moves, game.turns, strict=True):
        messages = 0
        remarks = [*_before_playing(run, move), *_playing(run, move, bool(game.stages[1:]))]
        for verb, text in remarks:
            when = math.inf if verb in ("played", "remembered") else messages
            line = Line(id=move["id"], seat=seat, player=move["player"], verb=verb, text=text)
            placed.append(((game.index(stage), when), line))
            messages += verb == SAID
    return RoundTranscript(
        round=moves[0]["round"],
        lines=[line for _, line in sorted(placed, key=itemgetter(0))],
        points=[moves[game.last_turns[seat]]["points"] for seat in game.seats],
    )


def _before_playing(run: StoredRun, move: Details) -> Iterator[Remark]:
    if strategy := move["strategy"]:
        yield from ((SAID, text) for text in strategy.get("said", ()))
    for call in move["calls"]:
        yield from _reasoning(call)
        yield from _step(call)
    yield from _reasoning(move)
    for attempt in move["attempts"]:
        reply, (start, end) = attempt["reply"] or "", attempt["span"] or (0, 0)
        # A reply that is only the move's label would repeat the line that follows.
        if any(map(str.isalnum, reply[:start] + reply[end:])):
            yield "wrote", reply.strip()
    is_a_step = any(call["kind"] == "prediction" for call in move["calls"])
    # A fallback draws the prediction too, which is then not the model's.
    if move["prediction"] is not None and not is_a_step and move["status"] != "fallback":
        yield "predicted", _labelled(run, move, move["prediction"])
    if chances := move.get("chances"):
        yield "gave chances", _likeliest(chances)


def _reasoning(asked: Exchange) -> Iterator[Remark]:
    for attempt in asked["attempts"]:
        if attempt["reasoning"]:
            yield "reasoned", attempt["reasoning"].strip()


def _step(call: StepDetails) -> Iterator[Remark]:
    answer, kind = call["answer"], call["kind"]
    if kind == "score":
        scored = call["attempts"][0]["answers"] or ()
        yield "scored", _likeliest({each["text"]: each["chance"] for each in scored})
    elif call["status"] == "told":
        yield "was told", f"to expect {answer}"
    elif kind == "message":
        # A message is one line, and a step holds several where the seats spoke in turn.
        yield from ((SAID, text or _UNREAD) for text in (answer or "").split("\n"))
    else:
        yield _VERBS[kind], _UNREAD if answer is None else answer.strip()


def _playing(run: StoredRun, move: Details, has_stages: bool) -> Iterator[Remark]:
    parts = [_labelled(run, move, move["action"]) + (f" ({move['stage']})" if has_stages else "")]
    if move["intended"] != move["action"]:
        parts.append(f"flipped by noise from {move['intended']}")
    if move["status"] in _STATUSES:
        parts.append(_STATUSES[move["status"]])
    yield "played", ", ".join(parts)
    if memory := move.get("memory"):
        yield "remembered", json.dumps(memory, ensure_ascii=False)


def _labelled(run: StoredRun, move: Details, action: Action) -> str:
    """Write an action. C and D get the labels by which the models knew them."""
    condition = run.conditions[move["condition"]]
    role = condition.roles.get(move["player"]) or next(iter(condition.roles.values()), None)
    if not (role and isinstance(condition.rules.game, TwoByTwo)):
        return str(action)
    label = role.prompt.labels[ACTIONS.index(action)]
    return label if label == action else f"{label} ({action})"


def _likeliest(chances: dict[str, float]) -> str:
    ranked = sorted(chances.items(), key=itemgetter(1), reverse=True)
    shown = ", ".join(f"{name} {chance:.1%}" for name, chance in ranked[:_MOST_CHANCES])
    return f"{shown}, and {len(rest):,} more" if (rest := ranked[_MOST_CHANCES:]) else shown
