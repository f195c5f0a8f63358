"""One game. A live run, a replay and a what-if all go through `play`."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

import attrs

from pdflow.errors import CacheError, DivergenceError, PdflowError, PlayError
from pdflow.experiment.design import Design, Game, StrategyPlayer
from pdflow.game.draws import Draws
from pdflow.game.rules import ACTIONS, OPPOSITE, Action, History
from pdflow.tournament.model_seat import ModelSeat, Move, Read
from pdflow.tournament.outsiders import SeatOutsider
from pdflow.tournament.records import Decision, GameRecord
from pdflow_cache.request import Complete, Entry, ModelIdentity

Watch = Callable[[int, Sequence[Move], Sequence[Action]], None]
"""Is told each round's number, moves as intended, and actions as played."""

_SEATS = (1, 2)
_PLAIN_MOVES = {action: Move(action) for action in ACTIONS}


@attrs.frozen
class Table:
    """All that a game takes from outside."""

    design: Design
    models: Mapping[str, ModelIdentity]
    complete: Complete
    outsider: SeatOutsider
    read: Read | None = None
    """In place of the parser."""
    watch: Watch | None = None
    forced: Mapping[tuple[int, int], Action] = attrs.Factory(dict)
    """Actions to play whatever was intended, by round and seat."""
    in_turn: bool = False
    """Ask seat 1 before seat 2, as a record must be read, and not both at once."""


@attrs.frozen
class Played:
    record: GameRecord
    entries: list[Entry]


async def play(table: Table, game: Game) -> Played:
    design = table.design
    draws = Draws(design.seed, game.players, game.game)
    prompt = design.prompt[game.prompt]
    read = table.read or (lambda reply, *_: prompt.read(reply))
    models, strategies = {}, {}
    for seat, name in zip(_SEATS, game.players, strict=True):
        player = design.player[name]
        if isinstance(player, StrategyPlayer):
            strategies[seat] = _strategy_seat(table, game, seat, player, draws)
        else:
            model = table.models[name]
            models[seat] = ModelSeat(design, game, seat, model, draws, table.complete, read)

    seen = {seat: History() for seat in _SEATS}
    intended: dict[int, list[Action]] = {seat: [] for seat in _SEATS}
    decisions: list[Decision] = []
    entries: list[Entry] = []
    for round in range(1, design.rounds + 1):
        # Neither history grows until both have decided, so the moves are simultaneous.
        moves = await _ask_models(models, seen, table.in_turn) if models else {}
        actions = []
        for seat in _SEATS:
            if seat in strategies:
                moves[seat] = _PLAIN_MOVES[strategies[seat](seen[seat])]
            move = moves[seat]
            intended[seat].append(move.action)
            if move.decision:
                decisions.append(move.decision)
                entries += move.entries
            flipped = draws.happens(design.noise, round, seat, "noise")
            action = OPPOSITE[move.action] if flipped else move.action
            actions.append(table.forced.get((round, seat), action))
        seen[1].add(actions[0], actions[1])
        seen[2].add(actions[1], actions[0])
        if table.watch:
            table.watch(round, (moves[1], moves[2]), actions)
        if draws.happens(design.end_probability, round, 0, "end"):
            break
        if round % 4096 == 0:
            await asyncio.sleep(0)  # a long game of strategies must not hold the loop

    first, second = "".join(seen[1].own), "".join(seen[2].own)
    record = GameRecord(
        game.prompt,
        game.players,
        game.game,
        intended=("".join(intended[1]), "".join(intended[2])),
        actions=(first, second),
        points=(design.payoffs.total(first, second), design.payoffs.total(second, first)),
        decisions=tuple(decisions),
    )
    return Played(record, entries)


def _strategy_seat(
    table: Table, game: Game, seat: int, player: StrategyPlayer, draws: Draws
) -> Callable[[History], Action]:
    if rule := player.rule:
        return lambda seen: (
            "C" if draws.happens(rule(seen), len(seen.own) + 1, seat, "move") else "D"
        )
    try:
        outsider = table.outsider(game, seat)
    except PdflowError:
        raise
    except Exception as error:
        raise PlayError(
            f"{game.id}: the strategy of {player.name} raised {error!r} before its first move. "
            "Some strategies work only with certain payoffs."
        ) from error

    def decide(seen: History) -> Action:
        where = f"{game.decision_id(len(seen.own) + 1, seat)}: the strategy of {player.name}"
        try:
            action = outsider(seen)
        except Exception as error:
            raise PlayError(f"{where} raised {error!r}.") from error
        if not isinstance(action, str) or action not in ACTIONS:
            raise PlayError(f'{where} returned {action!r}. It must return "C" or "D".')
        return "C" if action == "C" else "D"

    return decide


async def _ask_models(
    models: dict[int, ModelSeat], seen: dict[int, History], in_turn: bool
) -> dict[int, Move]:
    if in_turn or len(models) == 1:
        return {seat: await _decide(model, seen[seat]) for seat, model in models.items()}
    tasks = [asyncio.create_task(_decide(model, seen[seat])) for seat, model in models.items()]
    try:
        return dict(zip(models, await asyncio.gather(*tasks), strict=True))
    finally:
        for task in tasks:
            task.cancel()


async def _decide(model: ModelSeat, seen: History) -> Move:
    """A model's move, or an error that names the decision."""
    decision = model.game.decision_id(len(seen.own) + 1, model.seat)
    try:
        return await model.decide(seen)
    except DivergenceError as e:
        raise DivergenceError(e.file, decision, e.field, e.recorded, e.expected) from None
    except (CacheError, PlayError) as error:
        raise type(error)(f"{decision}: {error}") from error
