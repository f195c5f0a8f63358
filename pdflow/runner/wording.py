"""The first release worded relabelled prompts otherwise, and its runs and caches hold that."""

from collections.abc import Mapping
from contextlib import suppress

from pdflow.experiment.design import Design, GameId
from pdflow.experiment.loading import Setup
from pdflow.games.view import State, View
from pdflow.models.identity import Model
from pdflow.runner.driver import asking, now
from pdflow_cache.errors import MissError
from pdflow_cache.request import Completion, Request
from pdflow_cache.store import Store

FORMER_WORDING = (
    "This run has the first release's wording, as its folder or the cache does: its relabelled "
    'prompt still explains the rules with "cooperate" and "defect". For rules in the labels alone, '
    "play it into a new --out, without --cache-only."
)
NEW_WORDING = (
    "The cache holds a relabelled prompt of this experiment in the first release's wording, which "
    'explained the rules with "cooperate" and "defect". This run uses the labels alone, so its '
    "requests and its digest are others. To repeat the earlier run, play the file that "
    "`pdflow init RUN` prints for it."
)


def is_former_cached(setup: Setup, models: Mapping[str, Model], store: Store) -> bool:
    """Judged by the first request of each model under each condition."""
    if not (former := setup.former):
        return False
    for name, model in models.items():
        pairs = [pair for pair in former.pairs if name in pair][:1]
        for game in (GameId(each, pair, 1) for each in former.conditions for pair in pairs):
            then, today = (_first(design, game, name, model) for design in (former, setup.design))
            if then != today and any(map(store.get, then)):
                return True
    return False


def _first(design: Design, game: GameId, name: str, model: Model) -> list[Request]:
    """The player's first request, or none if it waits for the other seat."""
    asked = []

    async def note(request: Request) -> Completion:
        asked.append(request)
        raise MissError("only the request is wanted")

    seat = game.players.index(name) + 1
    with suppress(MissError):
        now(asking(design, {name: model.identity}, note)(game, seat).decide(View(State(), seat)))
    return asked
