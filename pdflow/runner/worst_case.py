"""The most that a model may be asked. The live code is put to a model that never answers."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import attrs

from pdflow.concurrency import run_sync
from pdflow.errors import PlayError
from pdflow.experiment.design import Design
from pdflow.games.draws import Draws
from pdflow.games.view import Setting, View
from pdflow.players.context import Context, Model
from pdflow.players.decoding import Role
from pdflow.players.prompted import Question, answer_move, answer_step
from pdflow.prompts.prompt import Step
from pdflow.prompts.rendering import Rendered
from pdflow_cache.request import Completion, ModelIdentity, Request

_UNREADABLE = Completion(text="?", finish_reason="content_filter")


def all_requests(
    model: ModelIdentity, role: Role, setting: Setting, step: Step | None, text: Rendered
) -> list[Request]:
    """Return every request that one step, or the move, can take, in order."""
    asked = []

    async def complete(request: Request) -> Completion:
        asked.append(request)
        scores = (-99.0,) * len(request.answers or ())
        return Completion(scores=scores) if scores else _UNREADABLE

    context = Context(Draws(0, (), 1), View.after([], setting), Model(model, role, complete))
    question, labels = Question(context, text, step), role.prompt.labels
    with suppress(PlayError):  # on_invalid = "error"
        if step:
            run_sync(answer_step(question, step, labels))
        else:
            run_sync(answer_move(question, labels))
    return asked


def longest_requests(design: Design, name: str, model: ModelIdentity) -> list[Request]:
    """Return what a model may be asked in the last round, with either label filling the history."""
    player = design.player[name]
    opponents = {group[group[0] == name] for group in design.groups if name in group}
    cases = {}
    for condition in design.conditions.values():
        met = [condition.variables_of(player, design.player[n]) for n in sorted(opponents)]
        wordiest = sorted(met, key=lambda variables: -sum(map(len, variables.values())))[:1]
        # Neither the seed nor the temperature makes a request longer, and nor does a retry.
        role, rules = condition.roles[name], attrs.evolve(condition.rules, seed=0)
        role = Role(role.prompt, attrs.evolve(role.decoding, temperature=0))
        for variables in wordiest:
            cases[role, rules, *variables.items()] = role, Setting(rules, 1, variables=variables)
    requests: dict[Request, None] = {}
    for (role, setting), index in product(cases.values(), (0, -1)):
        past = setting.rules.game.made_up(1, lambda round, seat: index)  # noqa: B023
        for step, text in player.preview(role, setting, past * (setting.rules.rounds - 1)):
            asked = all_requests(model, role, setting, step, text)
            requests |= dict.fromkeys(_with_room(asked, text))
    return list(requests)


def _with_room(requests: list[Request], text: Rendered) -> Iterator[Request]:
    """Double a follow-up's limit: it shows the reply before it, which may be as long too."""
    for request in requests:
        if (sampling := request.sampling) and request.messages != text.messages:
            twice = attrs.evolve(sampling, max_new_tokens=2 * sampling.max_new_tokens)
            yield attrs.evolve(request, sampling=twice)
        else:
            yield request
