"""The most that a model may be asked. The live code is put to a model that never answers."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import attrs

from pdflow.errors import PlayError
from pdflow.experiment.conditions import Role
from pdflow.experiment.design import Design, GameId
from pdflow.games.draws import Draws
from pdflow.games.matrix import ACTIONS
from pdflow.players.context import Caller, Question
from pdflow.players.prompted import by_draw, choose, take
from pdflow.prompts.rehearsal import rehearse
from pdflow.prompts.rendering import Rendered
from pdflow.prompts.steps import Step
from pdflow.runner.driver import now
from pdflow_cache.request import Completion, ModelIdentity, Request

_GAME = GameId("", ("", ""), 1)
_UNREADABLE = Completion(text="?", finish_reason="content_filter")


def all_requests(
    model: ModelIdentity, role: Role, step: Step | None, text: Rendered
) -> list[Request]:
    """Of one step or of the move, in order."""
    asked = []

    async def complete(request: Request) -> Completion:
        asked.append(request)
        return (
            Completion(scores=(-99.0,) * len(request.answers)) if request.answers else _UNREADABLE
        )

    draws, prompt = Draws(0, _GAME.players, 1), role.prompt
    caller = Caller(_GAME, 1, model, role.decoding, draws, complete, None, literal=False)
    question = Question(caller, text, 1, 0, step)
    with suppress(PlayError):  # on_invalid = "error"
        if step:
            now(take(question, step, prompt, prompt.labels, by_draw))
        else:
            now(choose(question, prompt, prompt.labels))
    return asked


def longest_requests(design: Design, name: str, model: ModelIdentity) -> list[Request]:
    """What a model player may be asked in the last round, with either label filling the history."""
    opponents = {pair[pair[0] == name] for pair in design.pairs if name in pair}
    cases = {}
    for condition in design.conditions.values():
        met = [
            condition.variables_of(design.player[name], design.player[n]) for n in sorted(opponents)
        ]
        wordiest = sorted(met, key=lambda variables: -sum(map(len, variables.values())))[:1]
        # Neither the seed nor the temperature makes a request longer, and nor does a retry.
        role, rules = condition.roles[name], attrs.evolve(condition.rules, seed=0)
        role = Role(role.prompt, attrs.evolve(role.decoding, temperature=0))
        for variables in wordiest:
            cases[role, rules, *variables.items()] = role, rules, variables
    requests: dict[Request, None] = {}
    for (role, rules, variables), action in product(cases.values(), ACTIONS):
        past = action * (rules.rounds - 1)
        for step, text in rehearse(role.prompt, rules, variables, past, past):
            requests |= dict.fromkeys(_with_room(all_requests(model, role, step, text), text))
    return list(requests)


def _with_room(requests: list[Request], text: Rendered) -> Iterator[Request]:
    """A follow-up shows the reply before it, which may be as long as the limit too."""
    for request in requests:
        if (sampling := request.sampling) and request.messages != text.messages:
            twice = attrs.evolve(sampling, max_new_tokens=2 * sampling.max_new_tokens)
            yield attrs.evolve(request, sampling=twice)
        else:
            yield request
