"""`pdflow audit`."""

import json
import sys
from collections.abc import Iterable
from typing import Annotated, get_args

import typer

from pdflow import values
from pdflow.api import open_stored
from pdflow.cli.shared import AsJson, Partial, RunPath
from pdflow.errors import InputError
from pdflow.games.game import Action, Line
from pdflow.players.agent import Status
from pdflow.probe.audit import audit_probe
from pdflow.probe.stored import Probe
from pdflow.runner.audit import (
    AttemptDetails,
    Details,
    Exchange,
    Filter,
    StepDetails,
    details,
    find,
    find_game,
    game_details,
    names_a_game,
    select,
)
from pdflow.runner.transcript import RoundTranscript, round_transcript
from pdflow.runs.records import GameRecord
from pdflow.runs.rows import MoveFields, MoveRow
from pdflow.runs.stored import StoredRun
from pdflow.terminal import print_field, print_json, print_scores, quote, visible, warn

Name = Annotated[str | None, typer.Option(metavar="NAME")]
Number = Annotated[int | None, typer.Option(metavar="N", min=1)]


def audit(
    run: RunPath,
    decision: Annotated[
        str | None,
        typer.Argument(
            help="CONDITION/PLAYER1/PLAYER2/GAME/ROUND/SEAT, counted from 1. "
            "Without ROUND/SEAT, the game's transcript."
        ),
    ] = None,
    condition: Name = None,
    prompt: Name = None,
    player: Name = None,
    opponent: Name = None,
    game: Number = None,
    round: Number = None,
    action: Annotated[str | None, typer.Option(metavar="ACTION")] = None,
    status: Annotated[str | None, typer.Option(metavar="ok|partial|asked|fallback")] = None,
    wrong_prediction: Annotated[
        bool, typer.Option("--wrong-prediction", help="Only where the opponent did otherwise.")
    ] = False,
    closest: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The N whose P(C) is nearest one half.")
    ] = None,
    partial: Partial = False,
    as_json: AsJson = False,
) -> None:
    """List a run's decisions, show one in full, or read a game as a conversation.

    Example: pdflow audit runs/first --player smol --closest 10
    """
    with values.under("--status"):
        status = None if status is None else values.one_of(*get_args(Status))(status)
    filter = Filter(
        condition=condition,
        prompt=prompt,
        player=player,
        opponent=opponent,
        game=game,
        round=round,
        action=action,
        status=status,
        wrong_prediction=wrong_prediction,
        closest=closest,
    )
    if decision is not None and filter != Filter():
        raise InputError("Give either a decision id or filters, not both.")
    stored = open_stored(run, partial=partial)
    warn(stored.caution)
    if isinstance(stored, Probe):
        audit_probe(stored, decision, filter, as_json)
    elif decision is None:
        rows = select(stored, filter)
        print_json(list(rows)) if as_json else _list(stored, rows)
    elif names_a_game(stored, decision):
        record = find_game(stored, decision)
        rounds = (round_transcript(stored, moves) for moves in game_details(stored, record))
        if as_json:
            about = {"id": record.id, "players": record.players, "points": record.points}
            print_json(about | {"rounds": list(rounds)})
        else:
            _show_transcript(stored, record, rounds)
    else:
        shown = details(stored, find(stored, decision))
        print_json(shown) if as_json else _show(stored, shown)


def _list(run: StoredRun, rows: Iterable[MoveRow]) -> None:
    suffix = max(run.design.rules.game.suffixes.values(), key=len)
    width = max(len(game.decision_id(game.rounds, len(game.players), suffix)) for game in run.games)
    count = 0
    print(f"{'decision':<{width}}  action  opponent  predicted  P(C)   status    reply")
    for count, row in enumerate(rows, 1):  # noqa: B007
        probability = "-" if row["p_cooperate"] is None else f"{row['p_cooperate']:.3f}"
        print(
            f"{row['id']:<{width}}  {row['action']:<6}  {_others(row):<8}  "
            f"{_dash(row['prediction']):<9}  {probability:<5}  {row['status']:<8}  "
            f"{visible((row['reply'] or '')[:40])}".rstrip()
        )
    print(f"{count:,} decisions", file=sys.stderr)


def _show_transcript(run: StoredRun, record: GameRecord, rounds: Iterable[RoundTranscript]) -> None:
    unit = _unit(run, record.condition)
    print_field("game", record.id)
    print_field(unit, _points(record.points))
    width = max(len(visible(name)) for name in record.players) + len(str(len(record.players))) + 1
    for round in rounds:
        print(f"\n== round {round['round']}")
        for line in round["lines"]:
            who = visible(f"{line['seat']} {line['player']}")
            first, *rest = visible(line["text"], lines=True).split("\n")
            print(f"{who:<{width}}  {line['verb']:<12}  {first}".rstrip())
            # Later lines are marked as quoted, so that they cannot pass for another seat's.
            for text in rest:
                print(f"{'':<{width}}  {'':<10}  | {text}".rstrip())
        print(f"{'':<{width}}  {unit:<12}  {_points(round['points'])}")
    print(
        visible(f"\nFor one decision in full, give its id: {line['id']}", lines=True),
        file=sys.stderr,
    )


def _unit(run: StoredRun, condition: str) -> str:
    return run.conditions[condition].rules.game.unit


def _points(points: Iterable[float | None]) -> str:
    return " : ".join("-" if each is None else f"{each:,.8g}" for each in points)


def _dash(action: Action | None) -> Action:
    return "-" if action is None else action


def _others(row: MoveFields) -> str:
    return " ".join(map(str, row["others"] if "others" in row else [row["opponent_action"]]))


def _spelled(line: Line) -> str:
    return line if isinstance(line, str) else " ".join(map(str, line))


def _show(run: StoredRun, shown: Details) -> None:
    print_field("decision", shown["id"])
    against = f", against {shown['opponent']}" if shown["opponent"] else ""
    print_field("player", f"{shown['player']} in seat {shown['seat']}{against}")
    history = shown["history"]
    print_field("own history", _spelled(history["own"]) or "(first round)")
    if others := history.get("others"):
        lines = " | ".join(map(_spelled, others)) + " (in seat order)"
        print_field("others'", lines if others[0] else "(first round)")
    else:
        print_field("opponent's", _spelled(history["opponent"]) or "(first round)")
    is_flipped = shown["intended"] != shown["action"]
    flipped = f", flipped by noise from {shown['intended']}" if is_flipped else ""
    print_field("action", f"{shown['action']} ({shown['status']}){flipped}")
    predicted = f", predicted {shown['prediction']}" if shown["prediction"] is not None else ""
    print_field("others" if others else "opponent", f"played {_others(shown)}{predicted}")
    if shown["points"] is not None:  # They stand with the seat's last move of the round.
        print_field(_unit(run, shown["condition"]), shown["points"])
    if strategy := shown["strategy"]:
        chance = strategy["p_cooperate"]
        rule = "" if chance is None else f": P(C) = {chance:g} after this history"
        print_field("strategy", strategy["name"] + rule)
        if said := strategy.get("said"):
            print_field("message", said[0])
    if "agent" in shown:
        print_field("agent", shown["agent"])
    if chances := shown.get("chances"):
        print_field("chances", ", ".join(f"{action} {p:.4f}" for action, p in chances.items()))
    if shown["valid_mass"] is not None:
        valid, p = f"{shown['valid_mass']:.4g}", shown["p_cooperate"]
        print_field(
            *(("valid mass", valid) if p is None else ("P(C)", f"{p:.4f}, valid mass {valid}"))
        )
    if shown["draw"] is not None:
        print_field("draw", f"{shown['draw']:.6f}")
    if model := shown["model"]:
        print_field("model", f"{model['name'] or 'a folder'} ({model['dtype'] or model['source']})")
        print_field("revision", model["revision"])
        for name in ("omit", "extra_body"):
            if shape := model.get(name):
                print_field(name, ", ".join(shape) if name == "omit" else shape)
        print_field(
            "decoding",
            ", ".join(f"{key} {value}" for key, value in (shown["decoding"] or {}).items()),
        )
    for call in shown["calls"]:
        _show_step(call)
    if shown.get("memory") is not None:
        quote(
            "memory after the move", json.dumps(shown.get("memory"), indent=2, ensure_ascii=False)
        )
    if shown["calls"] and shown["attempts"]:
        print("\n== the move")
    _show_asked(shown)


def _show_step(call: StepDetails) -> None:
    is_call = call["kind"] in ("ask", "score")
    title = f"{call['step']}: {call['kind']}"
    print(
        visible(f"\n== {title}" if is_call else f"\n== step {title} ({call['status']})", lines=True)
    )
    _show_asked(call)
    if call["draw"] is not None:
        print_field("draw", f"{call['draw']:.6f}")
    if not is_call:
        print_field("answer", "(none could be read)" if call["answer"] is None else call["answer"])
    if call["expected"] is not None:
        print_field("expected", f"{call['expected']} ({'right' if call['right'] else 'wrong'})")


def _show_asked(asked: Exchange) -> None:
    for message in asked["messages"] or ():
        quote(f"{message['role']} message", message["content"])
    if asked["rendered_prompt"] is not None:
        quote("rendered prompt", asked["rendered_prompt"])
    if low := asked.get("low_scores"):
        print_scores("set aside", low["answers"])
        print_field("valid mass", f"{low['valid_mass']:.4g}: too little, so the model wrote")
        print_field("key", low["key"])
    for number, attempt in enumerate(asked["attempts"], 1):
        _show_attempt(number, attempt, is_move="step" not in asked)


def _show_attempt(number: int, attempt: AttemptDetails, *, is_move: bool) -> None:
    for message in attempt["follow_up"] or ():
        quote(f"then, {message['role']} message", message["content"])
    if attempt["reasoning"]:
        cut = ", ended at its limit" if attempt["thought_cut"] else ""
        quote(f"attempt {number}: reasoning{cut}, never read as the answer", attempt["reasoning"])
    if attempt["answers"]:
        print_scores(f"attempt {number}", attempt["answers"])
    else:
        seed = "greedy" if attempt["seed"] is None else f"seed {attempt['seed']}"
        quote(
            f"attempt {number}: reply ({seed}, ended by {attempt['finish_reason']})",
            attempt["reply"] or "",
        )
        if attempt["action"] or attempt["span"]:
            reply, (start, end) = attempt["reply"] or "", attempt["span"] or (0, 0)
            named = attempt["prediction"] if attempt["action"] is None else attempt["action"]
            read = f'{named} from "{reply[start:end]}"' if named is not None else "the text"
            print_field("read", f"{read} at {start}-{end}, by the rule: {attempt['rule']}")
        elif attempt["prediction"] and not is_move:
            print_field("read", f"{attempt['prediction']}, by the rule: {attempt['rule']}")
        elif attempt["rule"]:
            print_field("abstained", attempt["rule"])
    if attempt["refusal"]:
        print_field("filter", attempt["refusal"])
    if attempt["omitted"]:
        print_field("sent without", f"{', '.join(attempt['omitted'])} (refused by the server)")
    if attempt["served_model"]:
        print_field("served as", attempt["served_model"])
    print_field("key", attempt["key"])
