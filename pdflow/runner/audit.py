"""Finding decisions, and all that is known of one."""

import heapq
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from operator import eq
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.experiment.design import GameId
from pdflow.games.draws import mass, pick, shares
from pdflow.parser.step_replies import is_right
from pdflow.players.agent import Policy, RecordedPolicy
from pdflow.players.player import StrategyPlayer
from pdflow.runner.driver import Lineup, Move, retrace
from pdflow.runs.records import Attempt, Decision, GameRecord, StepRecord
from pdflow.runs.stored import Row, StoredRun
from pdflow_cache.canonical import to_json
from pdflow_cache.request import Entry
from pdflow_replay.folder import COMPLETIONS


def known_name(word: str, names: Iterable[str]) -> str | None:
    """The name that `word` spells, exactly or else ignoring case and separators."""
    if word in names:
        return word
    loose = [
        name for name in names if word.strip() and values.spelling(name) == values.spelling(word)
    ]
    return loose[0] if len(loose) == 1 else None


def name_for(flag: str, word: str, names: Iterable[str], folder: str) -> str:
    if not (name := known_name(word, names)):
        raise InputError(f"--{flag}: the {folder} has no {word!r}. {suggest(word, names)}")
    return name


def find(run: StoredRun, decision_id: str) -> tuple[GameRecord, int, int]:
    """The game, round and seat that an id names."""
    parts = decision_id.strip().split("/")
    form = "An id is CONDITION/PLAYER1/PLAYER2/GAME/ROUND/SEAT, counted from 1."
    names: list[Iterable[str]] = [run.design.conditions, run.design.player, run.design.player]
    spelled = [known_name(word, known) or word for word, known in zip(parts, names, strict=False)]
    numbers = [int(part) if part.isdecimal() and len(part) < 10 else 0 for part in parts[3:]]
    number, round, seat = [*numbers, 0, 0, 0][:3]
    games = {game.id: game for game in run.games}
    game = games.get("/".join([*spelled, str(number)]))
    if game and len(parts) == 6 and 1 <= round <= game.rounds and seat in (1, 2):
        return game, round, seat
    near = [game.id] if game else get_close_matches("/".join(parts[:4])[:400], games, cutoff=0.3)
    ids = [
        games[id].decision_id(min(max(round, 1), games[id].rounds), min(max(seat, 1), 2))
        for id in near or [run.games[0].id]
    ]
    raise InputError(f"The run has no decision {decision_id!r}. {form} Near it: {', '.join(ids)}")


@attrs.frozen(kw_only=True)
class Filter:
    condition: str | None = None
    prompt: str | None = None
    player: str | None = None
    opponent: str | None = None
    game: int | None = None
    round: int | None = None
    action: str | None = None
    status: str | None = None
    wrong_prediction: bool = False
    closest: int | None = None
    """Only this many, whose P(C) is nearest one half."""

    def nearest(self, rows: Iterable[Row]) -> Iterable[Row]:
        if self.closest is None:
            return rows
        scored = (row for row in rows if row["p_cooperate"] is not None)
        return heapq.nsmallest(self.closest, scored, lambda row: abs(row["p_cooperate"] - 0.5))


def select(run: StoredRun, filter: Filter) -> Iterator[Row]:
    wanted = {
        key: value
        for key, value in attrs.asdict(filter).items()
        if value is not None and key not in ("wrong_prediction", "closest")
    }
    design = run.design
    named: dict[str, Iterable[str]] = {"condition": design.conditions, "prompt": design.prompt}
    for key in {"condition", "prompt", "player", "opponent"} & wanted.keys():
        wanted[key] = name_for(key, wanted[key], named.get(key, design.player), "run")
    rows = (
        row
        for row in run.rows()
        if wanted.items() <= row.items()
        and not (filter.wrong_prediction and row["prediction"] in (None, row["opponent_action"]))
    )
    return iter(filter.nearest(rows))


def moves(run: StoredRun, game: GameRecord, start: int = 0) -> Iterator[tuple[Move, Move]]:
    """Each round's after `start`. Strategies choose again, which gives their chances and draws."""

    def recorded(_: GameId, seat: int) -> Policy:
        return RecordedPolicy(game.intended[seat - 1])

    match = Lineup(run.design, recorded, recorded).match(game)
    return (round.moves for round in retrace(match, game.actions, start))


def details(run: StoredRun, game: GameRecord, round: int, seat: int) -> dict[str, Any]:
    """A decision's row, with everything that led to it."""
    row = run.row(game, round, seat)
    own, other = game.actions[seat - 1][: round - 1], game.actions[2 - seat][: round - 1]
    shown: Row = row | {
        "history": {"own": own, "opponent": other},
        **dict.fromkeys(("strategy", "model", "decoding", "messages", "rendered_prompt", "draw")),
        "attempts": [],
        "calls": [],
    }
    player = run.design.player[row["player"]]
    if isinstance(player, StrategyPlayer):
        move = next(moves(run, game, round - 1))[seat - 1]
        strategy = {"name": player.strategy, "p_cooperate": move.choice.p_cooperate}
        return shown | {"strategy": strategy, "draw": move.draw}
    decision, role = game.decision_at[round, seat], run.role(game, seat)
    kinds, temperature = {s.name: s.kind for s in role.prompt.steps}, role.decoding.temperature
    return shown | {
        "model": to_json(run.entries[decision.attempts[0].key].request.model),
        "decoding": to_json(role.decoding),
        **_asked(run, decision, temperature),
        "calls": [
            {
                "step": step.name,
                "kind": kinds[step.name],
                "status": step.status,
                "answer": step.answer,
                "expected": (step.expected or "").strip() or None,
                "right": is_right(step.answer, step.expected),
                **_asked(run, step, temperature),
            }
            for step in decision.steps
        ],
    }


def low_entry(run: StoredRun, asked: Decision | StepRecord) -> Entry | None:
    """The scores that `auto` set aside before the model wrote."""
    if not (key := asked.low_scores):
        return None
    if key not in run.entries or not run.entries[key].completion.scores:
        raise run.folder.damaged(COMPLETIONS, f"the scores {key} are missing")
    return run.entries[key]


def _asked(run: StoredRun, asked: Decision | StepRecord, temperature: float) -> Row:
    if not asked.attempts:
        nothing = dict.fromkeys(("messages", "rendered_prompt", "draw", "low_scores"))
        return nothing | {"attempts": []}
    first, low = run.entries[asked.attempts[0].key], low_entry(run, asked)
    return {
        "messages": to_json(first.request.messages),
        "rendered_prompt": first.completion.rendered_prompt,
        "draw": asked.draw,
        "low_scores": low
        and {
            "key": asked.low_scores,
            "valid_mass": mass(low.completion.scores or ()),
            "answers": scored_answers(low, temperature),
        },
        "attempts": [
            _attempt(run.entries[attempt.key], attempt, first, asked.draw or 0, temperature)
            for attempt in asked.attempts
        ],
    }


def scored_answers(entry: Entry, temperature: float) -> list[Row]:
    if not (scores := entry.completion.scores):
        return []
    columns = entry.request.answers or (), scores, shares(scores), shares(scores, temperature)
    return [
        dict(zip(("text", "score", "probability", "chance"), answer, strict=True))
        for answer in zip(*columns, strict=True)
    ]


def _attempt(entry: Entry, attempt: Attempt, first: Entry, draw: float, temperature: float) -> Row:
    request, completion = entry.request, entry.completion
    shared = sum(map(eq, request.messages, first.request.messages))
    answers = scored_answers(entry, temperature)
    if answers:
        drawn = pick([answer["chance"] for answer in answers], draw)
        answers = [answer | {"drawn": i == drawn} for i, answer in enumerate(answers)]
    unread = dict.fromkeys(("action", "prediction", "rule", "span"))
    return {
        "key": attempt.key,
        "follow_up": to_json(request.messages[shared:]) or None,
        "seed": request.sampling.seed if request.sampling else None,
        "reasoning": completion.reasoning,
        "thought_cut": completion.thought_cut,
        "reply": completion.text,
        "refusal": completion.refusal,
        "finish_reason": completion.finish_reason,
        **(to_json(attempt.reading) if attempt.reading else unread),
        "answers": answers or None,
        "prompt_tokens": completion.prompt_tokens,
        "reply_tokens": completion.reply_tokens,
        "served_model": completion.served_model,
        "omitted": list(completion.omitted),
    }
