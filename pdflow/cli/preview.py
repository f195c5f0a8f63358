"""`run --dry-run`: the conditions, and the messages that the models will read."""

from collections.abc import Iterator
from itertools import product, takewhile
from operator import eq

from pdflow.experiment.design import Condition, Design
from pdflow.prompts.rendering import Asked
from pdflow.terminal import quote, visible
from pdflow_cache.request import Message

MAX_LISTED = 100
MAX_SHOWN = 12
_MADE_UP_ROUNDS = 2


def print_conditions(design: Design) -> None:
    if not design.factors:
        return
    names = list(design.conditions)
    print(f"conditions {len(names):,}")
    for name in names[:MAX_LISTED]:
        print(f"           {visible(name)}")
    if len(names) > MAX_LISTED:
        print(f"           and {len(names) - MAX_LISTED:,} more, which --json lists")


def print_messages(design: Design) -> None:
    """Each wording once: the first round, and one after a made-up past."""
    seen: list[list[Asked]] = []
    for condition, players, seat in _readers(design):
        seated, rules = [design.player[name] for name in players], condition.rules
        reader, setting = seated[seat - 1], condition.setting(seated, seat)
        # The reader opens with its first action and the others with their last, and then they swap.
        past = rules.game.made_up(_MADE_UP_ROUNDS, lambda round, n: -((round + (n != seat)) % 2))  # noqa: B023
        played = sorted({0, min(rules.rounds - 1, len(past))})
        rounds = [reader.preview(condition.roles[reader.name], setting, past[:n]) for n in played]
        if rounds in seen:
            continue
        if len(seen) == MAX_SHOWN:
            print(f"\nOnly the first {MAX_SHOWN} wordings are shown.")
            return
        seen.append(rounds)
        others = ", ".join(players[: seat - 1] + players[seat:])
        who = f"{condition.name}: {reader.name} in seat {seat}, against {others}"
        for n, asked in zip(played, rounds, strict=True):
            print(f"\n== {visible(who)}, round {n + 1}{' of a made-up game' * bool(n)}")
            _print_round(asked)


def _readers(design: Design) -> Iterator[tuple[Condition, tuple[str, ...], int]]:
    """Each model in its first game, under each prompt and then under each further level.

    Where the seats' payoffs differ, in its first game in each seat.
    """
    first = {factor.name: factor.levels[0].name for factor in design.factors}
    apart = {
        name: len(condition.levels.items() - first.items())
        for name, condition in design.conditions.items()
    }
    games: dict[str, dict[int, tuple[str, ...]]] = {model: {} for model in design.models}
    for seat, group in product(design.rules.game.seats, design.groups):
        games.get(group[seat - 1], {}).setdefault(seat, group)
    for name in sorted((name for name in apart if apart[name] <= 1), key=apart.__getitem__):
        condition = design.conditions[name]
        for by_seat in games.values():
            for seat in list(by_seat)[: 1 if condition.rules.game.is_symmetric else None]:
                yield condition, by_seat[seat], seat


def _print_round(asked: Asked) -> None:
    earlier: tuple[Message, ...] = ()
    for step, text in asked:
        if len(asked) > 1:
            print(f"\n-- {f'{step.kind} {visible(step.name)}' if step else 'move'}")
        same = len(list(takewhile(bool, map(eq, earlier, text.messages[:-1]))))
        if same:
            print(f"\n(the first {f'{same} messages' if same > 1 else 'message'} as above)")
        for message in text.messages[same:]:
            quote(f"{message.role} message", message.content)
        if text.opening:
            quote("opening of the reply", text.opening)
        earlier = text.messages
