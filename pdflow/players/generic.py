"""Strategies for any game."""

from collections.abc import Mapping, Sequence
from functools import cache

from pdflow.errors import InputError
from pdflow.games.game import Action, Game, Round, consensus
from pdflow.games.view import View
from pdflow.players.agent import Choice
from pdflow.players.context import Agent, Context


@cache
def _surely(action: Action) -> Choice:
    return Choice((action,), (1.0,))


def _nearest(wanted: Action, legal: Sequence[Action]) -> Action:
    """Return an action if it is legal, or else the nearest legal amount, or else the first."""
    if wanted in legal:
        return wanted
    is_amount = isinstance(wanted, int) and isinstance(legal[-1], int)
    return legal[-1] if is_amount and int(wanted) > int(legal[-1]) else legal[0]


def _last_round(view: View) -> Round | None:
    return view.past(view.round - 2)[0] if view.round > 1 else None


async def uniform(view: View, context: Context) -> Choice:
    """Play every legal action with the same chance."""
    legal = view.actions
    return Choice(tuple(legal), (1 / len(legal),) * len(legal))


async def matcher(view: View, context: Context) -> Choice:
    """Repeat the others' last action, or their rounded mean, as far as that is legal.

    It opens with the first label or the largest amount, and never punishes.
    """
    game, legal, last = view.setting.rules.game, view.actions, _last_round(view)
    opening = legal[0] if isinstance(legal[0], str) else legal[-1]
    if view.turn != game.first_turns[view.seat]:
        return _surely(legal[0])
    if not last:
        return _surely(opening)
    seen = consensus([last[turn] for turn in game.facing[view.turn]])
    return _surely(_nearest(seen, legal) if type(seen) is type(opening) else opening)


async def best_reply(view: View, context: Context) -> Choice:
    """Play what pays most if the others repeat their last actions. Open with the first action."""
    game, last = view.setting.rules.game, _last_round(view)
    if not last:
        return _surely(view.actions[0])
    own = view.turn
    before = (*view.earlier, *last[len(view.earlier) : own])
    # Only the legal actions of a stage that sees this move can depend on it.
    replies = [
        (turn, stage, seat)
        for turn, (stage, seat) in enumerate(game.turns[own:], own)
        if len(game.earlier(last, stage)) > own
    ]

    def worth(action: Action) -> tuple[float, ...]:
        round = (*before, action, *last[own + 1 :])
        for turn, stage, seat in replies:
            legal = game.legal(stage, seat, game.earlier(round, stage))
            if round[turn] not in legal:
                round = (*round[:turn], _nearest(round[turn], legal), *round[turn + 1 :])
        return game.preference(round, view.seat)

    return _surely(max(view.actions, key=worth))


def constant(action: Action | Mapping[str, Action]) -> Agent:
    """Return an agent that always plays one action, or one for each kind of stage.

    A single action is for a seat's first stage. Where the agent has none that fits, it plays the
    first legal action. Where it cannot afford its amount, it plays the largest that it can.
    """

    async def agent(view: View, context: Context) -> Choice:
        game, legal = view.setting.rules.game, view.actions
        if isinstance(action, Mapping):
            wanted = action.get(game.stages[game.index(view.stage)].kind, legal[0])
        else:
            wanted = action if view.turn == game.first_turns[view.seat] else legal[0]
        return _surely(_nearest(wanted, legal))

    return agent


def check_constant(action: Action | Mapping[str, Action], game: Game) -> None:
    """Refuse an action that the game never allows where `constant` would play it."""
    widest = game.widest
    legal = {
        stage.kind: game.legal(stage.name, stage.seats[0], game.earlier(widest, stage.name))
        for stage in game.stages
    }
    firsts = [game.stages[game.index(game.turns[t][0])].kind for t in game.first_turns.values()]
    wanted = action if isinstance(action, Mapping) else {"": action}
    for kind, each in wanted.items():
        if kind and kind not in (*legal, *game.WORDING.later_stages):
            raise InputError(f"action: the game has no stage {kind!r}. Use: {', '.join(legal)}.")
        allowed = [
            legal[name] for name in ([kind] if kind else sorted(set(firsts))) if name in legal
        ]
        if allowed and not any(each in its for its in allowed):
            choices = " or ".join(map(spelled, allowed))
            raise InputError(f"action: {each!r} is not legal in this game. Write {choices}.")


def spelled(legal: Sequence[Action]) -> str:
    """Name the legal actions, as an error tells a user to write them."""
    if isinstance(legal[0], int):
        return f"a whole number from {legal[0]} to {legal[-1]}"
    return "one of " + ", ".join(f'"{action}"' for action in legal[:20])


GENERIC: dict[str, Agent] = {"uniform": uniform, "matcher": matcher, "best-reply": best_reply}
CONSTANT = "constant"
