"""The most that a model may be asked. The live code is put to a model that never answers."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import attrs

from pdflow.concurrency import run_sync
from pdflow.errors import PlayError
from pdflow.experiment.design import Design
from pdflow.games.draws import Draws
from pdflow.games.view import Setting
from pdflow.players.context import Context, Model
from pdflow.players.decoding import Role
from pdflow.players.prompted import Question, answer_move, answer_step
from pdflow.prompts.rendering import Preview, Rendered
from pdflow_cache.request import Completion, ModelIdentity, Request

_UNREADABLE = Completion(text="?", finish_reason="content_filter")


def all_requests(model: ModelIdentity, role: Role, preview: Preview) -> list[Request]:
    """Return every request that one step, or the move, can take, in order."""
    asked = []

    async def complete(request: Request) -> Completion:
        asked.append(request)
        scores = (-99.0,) * len(request.answers or ())
        return Completion(scores=scores) if scores else _UNREADABLE

    context = Context(Draws(0, (), 1), preview.view, Model(model, role, complete))
    question = Question(context, preview.text, preview.step)
    with suppress(PlayError):  # on_invalid = "error"
        if preview.step:
            run_sync(answer_step(question, preview.step))
        else:
            run_sync(answer_move(question))
    return asked


def longest_requests(design: Design, name: str, model: ModelIdentity) -> list[Request]:
    """Return what a model may be asked in the last round, with either label filling the history."""
    player = design.player[name]
    opponents = {group[group[0] == name] for group in design.groups if name in group}
    taken = sorted(
        {n for group in design.groups for n, each in enumerate(group, 1) if each == name}
    )
    game, cases = design.rules.game, {}
    # Seats that first move in the same stage are asked alike, and one of them stands for all.
    seats = {game.turns[game.first_turns[seat]][0]: seat for seat in reversed(taken)}.values()
    for condition in design.conditions.values():
        met = [condition.variables_of(player, design.player[n]) for n in sorted(opponents)]
        wordiest = sorted(met, key=lambda variables: -sum(map(len, variables.values())))[:1]
        # Neither the seed nor the temperature makes a request longer, and nor does a retry.
        role, rules = condition.roles[name], attrs.evolve(condition.rules, seed=0)
        role = attrs.evolve(role, decoding=attrs.evolve(role.decoding, temperature=0))
        for variables, seat in product(wordiest, seats):
            setting = Setting(rules, seat, variables=variables)
            cases[role, rules, seat, *variables.items()] = role, setting
    requests: dict[Request, None] = {}
    for (role, setting), index in product(cases.values(), (0, -1)):
        past = setting.rules.game.made_up(1, lambda round, seat: index)  # noqa: B023
        # The first round may have a question of its own.
        lengths = {setting.rules.rounds - 1, *([0] if role.prompt.first_user else [])}
        for asked in (each for n in lengths for each in player.preview(role, setting, past * n)):
            requests |= dict.fromkeys(_with_room(all_requests(model, role, asked), asked.text))
    return list(requests)


def _with_room(requests: list[Request], text: Rendered) -> Iterator[Request]:
    """Double a follow-up's limit: it shows the reply before it, which may be as long too."""
    for request in requests:
        if (sampling := request.sampling) and request.messages != text.messages:
            twice = attrs.evolve(sampling, max_new_tokens=2 * sampling.max_new_tokens)
            yield attrs.evolve(request, sampling=twice)
        else:
            yield request
