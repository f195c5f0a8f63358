"""Find the models of a stored run, for the new questions of regeneration and what-if.

A run says which models played, never where they are. A Hub model is found by its commit. A folder,
a server or a strategy's code is taken only from the user's own experiment file or cache.
"""

from contextlib import suppress
from pathlib import Path

import attrs

from pdflow.errors import InputError
from pdflow.experiment.loading import Setup
from pdflow.models.execution import Execution
from pdflow.models.identity import COMMIT, Model, adapter_digest, identify, place_note
from pdflow.models.service import Service
from pdflow.models.source import DTYPES, HUB_ID, Source
from pdflow.runner.live import Warn, logger
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Completion, ModelIdentity, Request
from pdflow_cache.store import Store
from pdflow_cache.threads import off_loop


def _is_on_the_hub(name: str, revision: str) -> bool:
    return bool(HUB_ID.fullmatch(name) and COMMIT.fullmatch(revision))


def _locate(identity: ModelIdentity, own: Setup | None, store: Store) -> Model | None:
    if not (base := _locate_base(identity, own, store)):
        return None
    hub_id, _, commit = (identity.adapter or "").partition("@")
    if not identity.adapter or _is_on_the_hub(hub_id, commit):
        return base
    places = [source.adapter_folder for source in (own.sources.values() if own else ())]
    for place in filter(None, [*places, store.note(place_note(identity.adapter))]):
        with suppress(InputError):
            if adapter_digest(Path(place), store) == identity.adapter:
                return Model(identity, attrs.evolve(base.source, adapter_folder=Path(place)))
    return None


def _locate_base(identity: ModelIdentity, own: Setup | None, store: Store) -> Model | None:
    if identity.source != "served" and identity.dtype not in DTYPES:
        return None
    if identity.source == "hub":
        sound = _is_on_the_hub(identity.name, identity.revision)
        return Model(identity, Source(model=identity.name)) if sound else None
    sources = [
        attrs.evolve(source, adapter=None, adapter_folder=None)
        for source in (own.sources.values() if own else ())
        if source.folder or source.base_url
    ]
    if place := store.note(place_note(identity.revision)):
        sources.append(Source(model=place, folder=Path(place)))
    for source in sources:
        with suppress(InputError):
            found = identify(source, store)
            shaped = (found.omit, found.extra_body) == (identity.omit, identity.extra_body)
            if shaped and attrs.astuple(found)[:3] == attrs.astuple(identity)[:3]:
                return Model(identity, source)
    return None


class RunModels:
    """A stored run's models, live. One that was not found is an error only once it is asked."""

    def __init__(self, located: dict[str, Model], execution: Execution, warn: Warn):
        self._known = {model.identity for model in located.values()}
        self._service = Service(located, execution, logger(warn=warn))
        self.aclose, self.drain = self._service.aclose, self._service.drain

    @classmethod
    async def locate(
        cls, run: StoredRun, own: Setup | None, store: Store, execution: Execution, warn: Warn
    ) -> "RunModels":
        """Look for each model. That is done on a thread, since it may hash a folder's weights."""
        models = run.manifest.models.items()
        found = await off_loop(lambda: {n: _locate(m, own, store) for n, m in models}, daemon=True)
        return cls({name: model for name, model in found.items() if model}, execution, warn)

    async def complete(self, request: Request) -> Completion:
        if request.model not in self._known:
            raise InputError(
                f"This needs the model {request.model}, and a run does not say where its models "
                "are. Give --experiment a file that names its folder, or its "
                "server with the same omit and extra_body."
            )
        return await self._service.complete(request)
