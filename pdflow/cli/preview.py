"""`run --dry-run`: the conditions, and the messages that the models will read."""

from collections.abc import Iterator
from itertools import product, takewhile
from operator import eq

from pdflow.cli.shared import quote
from pdflow.experiment.conditions import Condition
from pdflow.experiment.design import Design
from pdflow.games.matrix import SEATS
from pdflow.prompts.rehearsal import Asked, rehearse
from pdflow.report.text import visible
from pdflow_cache.request import Message

MAX_LISTED = 100
MAX_SHOWN = 12
_PAST = "CD", "DC"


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
        reader, opponent = (design.player[players[i]] for i in (seat - 1, 2 - seat))
        prompt, rules = condition.roles[reader.name].prompt, condition.rules
        variables = condition.variables_of(reader, opponent)
        played = sorted({0, min(rules.rounds - 1, len(_PAST[0]))})
        rounds = [
            rehearse(prompt, rules, variables, _PAST[0][:n], _PAST[1][:n], seat) for n in played
        ]
        if rounds in seen:
            continue
        if len(seen) == MAX_SHOWN:
            print(f"\nOnly the first {MAX_SHOWN} wordings are shown.")
            return
        seen.append(rounds)
        who = f"{condition.name}: {reader.name} in seat {seat}, against {opponent.name}"
        for n, asked in zip(played, rounds, strict=True):
            print(f"\n== {visible(who)}, round {n + 1}{' of a made-up game' * bool(n)}")
            _print_round(asked)


def _readers(design: Design) -> Iterator[tuple[Condition, tuple[str, str], int]]:
    """Each model in its first game, under each prompt and then under each further level.

    Where the seats' payoffs differ, in its first game in each seat.
    """
    first = {factor.name: factor.levels[0].name for factor in design.factors}
    apart = {
        name: len(condition.levels.items() - first.items())
        for name, condition in design.conditions.items()
    }
    games: dict[str, dict[int, tuple[str, str]]] = {model: {} for model in design.models}
    for seat, pair in product(SEATS, design.pairs):
        games.get(pair[seat - 1], {}).setdefault(seat, pair)
    for name in sorted((name for name in apart if apart[name] <= 1), key=apart.__getitem__):
        condition = design.conditions[name]
        for by_seat in games.values():
            for seat in list(by_seat)[: 1 if condition.rules.payoffs.is_symmetric else 2]:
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
