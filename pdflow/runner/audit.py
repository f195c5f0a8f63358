"""Find a stored run's decisions, and gather all that is known of one."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import count, islice
from operator import eq
from typing import Any, NotRequired, TypedDict, TypeVar

import attrs

from pdflow import values
from pdflow.concurrency import run_sync
from pdflow.errors import InputError, suggest
from pdflow.games.draws import mass, pick, shares
from pdflow.games.game import Action, Line, consensus
from pdflow.parser.step_replies import is_right
from pdflow.players.agent import Attempt, Decision, StepRecord
from pdflow.runner.driver import Lineup, Move, play, recorded
from pdflow.runs.records import GameRecord
from pdflow.runs.rows import MoveFields, MoveRow, Place, row, rows
from pdflow.runs.stored import StoredRun
from pdflow_cache.canonical import loads, to_json
from pdflow_cache.request import Entry
from pdflow_replay.folder import GAMES


class ScoredAnswer(TypedDict):
    text: str
    score: float
    probability: float
    chance: float
    """The probability at the player's temperature."""
    drawn: NotRequired[bool]


class LowScores(TypedDict):
    """Scores that `auto` set aside before the model wrote."""

    key: str
    valid_mass: float
    answers: list[ScoredAnswer]


class AttemptDetails(TypedDict):
    key: str
    follow_up: list[dict[str, str]] | None
    """The messages that the first attempt did not have."""
    seed: int | None
    reasoning: str | None
    thought_cut: bool
    reply: str | None
    refusal: str | None
    finish_reason: str | None
    action: Action | None
    prediction: Action | None
    rule: str | None
    span: list[int] | None
    answers: list[ScoredAnswer] | None
    prompt_tokens: int | None
    reply_tokens: int | None
    served_model: str | None
    omitted: list[str]


class Exchange(TypedDict):
    """What a model read and answered, for a step or for the move."""

    messages: list[dict[str, str]] | None
    rendered_prompt: str | None
    draw: float | None
    low_scores: LowScores | None
    attempts: list[AttemptDetails]


class StepDetails(Exchange):
    step: str
    kind: str
    status: str
    answer: str | None
    expected: str | None
    right: bool | None


class StrategyDetails(TypedDict):
    name: str
    p_cooperate: float | None
    said: NotRequired[list[str]]
    """The strategy's message, once for each time that the other seats heard it."""


class History(TypedDict):
    own: Line
    opponent: NotRequired[Line]
    others: NotRequired[list[Line]]


class Details(MoveFields, Exchange):
    """A move's row with all that led to it, as `audit --json` prints it."""

    history: History
    strategy: StrategyDetails | None
    model: dict[str, Any] | None
    decoding: dict[str, Any] | None
    calls: list[StepDetails]
    agent: NotRequired[str]
    """The function of a user's agent, as `module:function`."""
    memory: NotRequired[Any]
    chances: NotRequired[dict[str, float]]
    """The probabilities that a reply stated or an agent returned."""


def known_name(word: str, names: Iterable[str]) -> str | None:
    """Return the name that `word` spells, exactly or else ignoring case and separators."""
    if word in names:
        return word
    loose = [
        name for name in names if word.strip() and values.spelling(name) == values.spelling(word)
    ]
    return loose[0] if len(loose) == 1 else None


def name_for(flag: str, word: str, names: Iterable[str], folder: str) -> str:
    """Return the name that a flag's value spells, or raise an error that suggests one."""
    if not (name := known_name(word, names)):
        raise InputError(f"--{flag}: the {folder} has no {word!r}. {suggest(word, names)}")
    return name


def names_a_game(run: StoredRun, id: str) -> bool:
    """Tell whether an id ends with the game's number, and so names no round and seat."""
    return len(id.strip().strip("/").split("/")) == len(run.design.groups[0]) + 2


def find_game(run: StoredRun, game_id: str) -> GameRecord:
    """Return the game that an id names."""
    record, _ = _game_named(run, game_id.strip().strip("/").split("/"))
    if not record:
        near = get_close_matches(game_id[:400], [game.id for game in run.games], cutoff=0.3)
        raise InputError(
            f"The run has no game {game_id!r}. A game's id is {_id_form(run)}, counted from 1. "
            f"Near it: {', '.join(near or [run.games[0].id])}"
        )
    return record


def _id_form(run: StoredRun) -> str:
    seats = "/".join(f"PLAYER{n}" for n in range(1, len(run.design.groups[0]) + 1))
    return f"CONDITION/{seats}/GAME"


def _game_named(run: StoredRun, parts: list[str]) -> tuple[GameRecord | None, list[int]]:
    """Return the game that an id begins with, and then its round and seat, or 0 for none."""
    design = run.design
    size = len(design.groups[0])
    names: list[Iterable[str]] = [design.conditions, *[design.player] * size]
    spelled = [known_name(word, known) or word for word, known in zip(parts, names, strict=False)]
    numbers = [int(p) if p.isdecimal() and len(p) < 10 else 0 for p in parts[size + 1 :]]
    number, *place = [*numbers, 0, 0, 0][:3]
    wanted = "/".join([*spelled, str(number)])
    return next((game for game in run.games if game.id == wanted), None), place


def find(run: StoredRun, decision_id: str) -> Place:
    """Return the move that an id names."""
    design, parts = run.design, decision_id.strip().split("/")
    size = len(design.groups[0])
    record, (round, seat) = _game_named(run, parts)
    rest = parts[size + 1 :]

    def nearest(record: GameRecord) -> Place:
        game = design.conditions[record.condition].rules.game
        turns = sorted(
            range(len(game.turns)),
            key=lambda turn: (abs(game.turns[turn][1] - seat), [game.turns[turn][0]] != rest[3:]),
        )
        return Place(record, game, min(max(round, 1), record.rounds), turns[0])

    if record and (place := nearest(record)).id == record.decision_id(
        round, seat, "".join(f"/{stage}" for stage in rest[3:])
    ):
        return place
    typed, games = "/".join(parts[: size + 2])[:400], {game.id: game for game in run.games}
    near = [record.id] if record else get_close_matches(typed, games, cutoff=0.3)
    ids = [nearest(games[id]).id for id in near or [run.games[0].id]]
    stage = "/STAGE" if design.rules.game.stages[1:] else ""
    raise InputError(
        f"The run has no decision {decision_id!r}. An id is {_id_form(run)}/ROUND/SEAT"
        f"{stage}, counted from 1. Near it: {', '.join(ids)}"
    )


R = TypeVar("R", bound=Any)


@attrs.frozen(kw_only=True)
class Filter:
    """The flags of `audit` that select decisions."""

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
    """Keep only this many, whose P(C) is nearest one half."""

    def nearest(self, rows: Iterable[R]) -> Iterable[R]:
        if self.closest is None:
            return rows
        scored = (row for row in rows if row["p_cooperate"] is not None)
        return heapq.nsmallest(self.closest, scored, lambda row: abs(row["p_cooperate"] - 0.5))


def select(run: StoredRun, filter: Filter) -> Iterator[MoveRow]:
    """Return the rows of the moves that pass a filter."""
    wanted = {
        key: value
        for key, value in attrs.asdict(filter).items()
        if value is not None and key not in ("wrong_prediction", "closest")
    }
    design = run.design
    named: dict[str, Iterable[str]] = {"condition": design.conditions, "prompt": design.prompt}
    for key in {"condition", "prompt", "player", "opponent"} & wanted.keys():
        wanted[key] = name_for(key, wanted[key], named.get(key, design.player), "run")
    if filter.action is not None:
        played = dict.fromkeys(a for game in run.games for line in game.actions for a in set(line))
        with values.under("--action"):
            wanted["action"] = design.rules.game.action_named(
                filter.action, sorted(played, key=str)
            )
    passing = (
        row
        for row in rows(run)
        if wanted.items() <= row.items()
        and not (filter.wrong_prediction and row["prediction"] in (None, _faced(row)))
    )
    return iter(filter.nearest(passing))


def _faced(row: MoveRow) -> Action | None:
    """Return what a prediction was to name: the opponent's action, or the others' consensus."""
    return consensus(row["others"]) if "others" in row else row["opponent_action"]


def retrace(run: StoredRun, record: GameRecord, start: int = 0) -> Iterator[list[Move]]:
    """Yield a stored game's rounds after `start`, with the strategies' chances and draws.

    The strategies choose again. Models and outside code repeat their recorded moves.
    """
    match = Lineup(run.design, run.manifest.models, run.complete).match(record, record)
    seats = tuple(
        attrs.evolve(seat, agent=recorded(record, talks=False), waits=False) if seat.waits else seat
        for seat in match.seats
    )
    rounds = play(
        attrs.evolve(match, seats=seats, rules=attrs.evolve(match.rules, end_probability=0)),
        lambda round, turn: record.at(record.actions, round, turn),
        list(islice(record.history(), start)),
    )
    for _ in range(start, record.rounds):
        yield run_sync(anext(rounds))


def game_details(run: StoredRun, record: GameRecord) -> Iterator[list[Details]]:
    """Yield each round's details, in the order of its turns."""
    game = run.conditions[record.condition].rules.game
    is_recorded = len(record.decisions) == record.rounds * len(game.turns)
    retraced = None if is_recorded else retrace(run, record)
    for round in range(1, record.rounds + 1):
        moves = next(retraced) if retraced else [None] * len(game.turns)
        yield [details(run, Place(record, game, round, n), move) for n, move in enumerate(moves)]


def details(run: StoredRun, place: Place, move: Move | None = None) -> Details:
    """Return a move's row, with everything that led to it. `move` saves retracing a strategy's."""
    record, decision = place.record, place.decision
    own = record.actions[place.turn][: place.round - 1]
    others = [record.actions[turn][: place.round - 1] for turn in place.game.facing[place.turn]]
    player = run.design.player[record.players[place.seat - 1]]
    role = run.conditions[record.condition].roles.get(player.name)
    temperature = role.decoding.temperature if role else 0
    shown: Details = {
        **row(run, place),
        "history": History(own=own, others=others)
        if others[1:]
        else History(own=own, opponent=others[0]),
        "strategy": None,
        "model": None,
        "decoding": None,
        # The optional keys are added below.
        **_exchange(run, None if player.is_custom else decision, temperature),  # type: ignore[typeddict-item]
        "calls": [],
    }
    if not decision:
        move = move or next(retrace(run, record, place.round - 1))[place.turn]
        strategy = StrategyDetails(name=player.label, p_cooperate=move.choice.p_cooperate)
        if player.message and (times := _times_heard(run, place)):
            strategy["said"] = [player.message] * times
        shown["strategy"], shown["draw"] = strategy, move.draw
        return shown
    if role:
        shown["model"] = to_json(run.manifest.models[player.name])
        shown["decoding"] = to_json(role.decoding)
    if decision.chances:
        shown["chances"] = {str(action): chance for action, chance in decision.chances}
    if role and not player.is_custom:
        kinds = {step.name: step.kind for step in role.prompt.steps}
        shown["calls"] = [
            _step(run, each, kinds[each.name], temperature) for each in decision.steps
        ]
    else:
        shown["agent"], shown["draw"] = player.label, decision.draw
        shown["memory"] = _memory(run, decision)
        shown["calls"] = list(_agents_calls(run, decision, temperature))
    return shown


def _times_heard(run: StoredRun, place: Place) -> int:
    """Count the times that a strategy's message was heard: once for each that another seat sent.

    A stage in which the strategy does not move counts towards its first turn of the round.
    """
    record, game, round, turn = place
    sent: Counter[str] = Counter()
    for other, (stage, seat) in enumerate(game.turns):
        decision = Place(record, game, round, other).decision
        if (
            not decision
            or game.turn_at.get((stage, place.seat), game.first_turns[place.seat]) != turn
        ):
            continue
        is_agent = run.design.player[record.players[seat - 1]].is_custom
        names = () if is_agent else run.role(record, seat).prompt.message_names
        messages = (step for step in decision.steps if is_agent or step.name in names)
        sent[stage] = max(sent[stage], sum(len(step.said) or 1 for step in messages))
    return sent.total()


def _step(run: StoredRun, step: StepRecord, kind: str, temperature: float) -> StepDetails:
    return {
        "step": step.name,
        "kind": kind,
        "status": step.status,
        "answer": "\n".join(step.said) if step.said else step.answer,
        "expected": (step.expected or "").strip() or None,
        "right": is_right(step.answer, step.expected),
        **_exchange(run, step, temperature),
    }


def _agents_calls(run: StoredRun, decision: Decision, temperature: float) -> Iterator[StepDetails]:
    """Yield each call and message of a user's agent, in order, as a step of its own."""
    numbers = count(1)
    for _, asked in decision.asked:
        for attempt in asked.attempts:
            reply = run.entries[attempt.key].completion.text
            call = StepRecord(f"call {next(numbers)}", "ok", reply, attempts=(attempt,))
            yield _step(run, call, "score" if reply is None else "ask", temperature)
        if isinstance(asked, StepRecord):
            yield _step(run, attrs.evolve(asked, attempts=()), "message", temperature)


def _memory(run: StoredRun, decision: Decision) -> Any:
    try:
        return loads(decision.memory or "null", parse_constant=str)
    except ValueError as error:
        raise run.folder.damaged(GAMES, f"an agent's memory: {error}") from None


def _exchange(run: StoredRun, asked: Decision | StepRecord | None, temperature: float) -> Exchange:
    if not (asked and asked.attempts):
        return Exchange(
            messages=None, rendered_prompt=None, draw=None, low_scores=None, attempts=[]
        )
    first, low_scores = run.entries[asked.attempts[0].key], None
    if asked.low_scores:
        low = run.entries[asked.low_scores]
        low_scores = LowScores(
            key=asked.low_scores,
            valid_mass=mass(low.completion.scores or ()),
            answers=scored_answers(low, temperature),
        )
    return Exchange(
        messages=to_json(first.request.messages),
        rendered_prompt=first.completion.rendered_prompt,
        draw=asked.draw,
        low_scores=low_scores,
        attempts=[
            _attempt(run.entries[attempt.key], attempt, first, asked.draw, temperature)
            for attempt in asked.attempts
        ],
    )


def scored_answers(entry: Entry, temperature: float) -> list[ScoredAnswer]:
    if not (scores := entry.completion.scores):
        return []
    columns = entry.request.answers or (), scores, shares(scores), shares(scores, temperature)
    return [
        ScoredAnswer(text=text, score=score, probability=probability, chance=chance)
        for text, score, probability, chance in zip(*columns, strict=True)
    ]


def _attempt(
    entry: Entry, attempt: Attempt, first: Entry, draw: float | None, temperature: float
) -> AttemptDetails:
    request, completion, reading = entry.request, entry.completion, attempt.reading
    shared = sum(map(eq, request.messages, first.request.messages))
    if (answers := scored_answers(entry, temperature)) and draw is not None:
        drawn = pick([answer["chance"] for answer in answers], draw)
        for index, answer in enumerate(answers):
            answer["drawn"] = index == drawn
    return AttemptDetails(
        key=attempt.key,
        follow_up=to_json(request.messages[shared:]) or None,
        seed=request.sampling.seed if request.sampling else None,
        reasoning=completion.reasoning,
        thought_cut=completion.thought_cut,
        reply=completion.text,
        refusal=completion.refusal,
        finish_reason=completion.finish_reason,
        action=reading.action if reading else None,
        prediction=reading.prediction if reading else None,
        rule=reading.rule if reading else None,
        span=list(reading.span) if reading and reading.span else None,
        answers=answers or None,
        prompt_tokens=completion.prompt_tokens,
        reply_tokens=completion.reply_tokens,
        served_model=completion.served_model,
        omitted=list(completion.omitted),
    )
