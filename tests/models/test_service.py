"""Which versions answer, and what starting a back end does to the event loop."""

import asyncio
import threading
from contextlib import aclosing

import attrs
import pytest
import structlog

import pdflow
from pdflow.models import identity as versions
from pdflow.models.execution import Execution
from pdflow.models.service import Service
from pdflow_cache.request import Sampling
from support import entry, pinned, scripted_service

SCORED = entry().request
SAMPLED = attrs.evolve(SCORED, answers=None, sampling=Sampling(1, 1, 0, 8, 0, 1))


def play(out, mode, **options):
    keys = {"rounds": 2, "games": 1, "prompts": ["plain"], "decoding": {"mode": mode}}
    return pdflow.run(pdflow.Experiment(players=[pinned()], **keys), out=out, **options)


@pytest.mark.parametrize(
    ("version", "mode", "cause"),
    [
        ("RENDERER", "choice", "model.renderer"),
        ("RENDERER", "generate", "model.renderer"),
        ("SAMPLER", "generate", "model.sampler"),
        ("SAMPLER", "choice", None),
    ],
)
def test_a_new_version_voids_what_it_changes_and_says_so(
    tmp_path, monkeypatch, version, mode, cause
):
    with scripted_service():
        old = play(tmp_path / "old", mode)
        monkeypatch.setattr(versions, version, getattr(versions, version) + 1)
        if cause:
            with pytest.raises(pdflow.CacheError, match=rf"differs in:\s+{cause}"):
                play(tmp_path / "only", mode, cache_only=True)
        new = play(tmp_path / "new", mode)
    assert bool(new.computed) == bool(cause)
    assert [pdflow.replay(run).digest for run in (old, new)] == [old.digest, new.digest]


@pytest.mark.parametrize(("asked", "field"), [(SCORED, "renderer"), (SAMPLED, "sampler")])
def test_a_version_that_this_code_lacks_is_refused(asked, field):
    asked = attrs.evolve(asked, model=attrs.evolve(asked.model, **{field: 99}))
    with pytest.raises(pdflow.InputError, match=r"version 99 of the code.*Upgrade pdflow"):
        asyncio.run(Service({}, Execution(), structlog.get_logger()).complete(asked))


@pytest.mark.parametrize(("source", "start"), [("served", "_new_served"), ("hub", "_new_backend")])
def test_cancelling_does_not_wait_for_a_back_ends_import(monkeypatch, source, start):
    began, release, ended = (threading.Event() for _ in range(3))
    monkeypatch.setattr(Service, start, lambda *_: (began.set(), release.wait(20), ended.set()))
    asked = attrs.evolve(SAMPLED, model=attrs.evolve(SAMPLED.model, source=source))

    async def cancel():
        async with aclosing(Service({}, Execution(), structlog.get_logger())) as service:
            waiter = asyncio.create_task(service.complete(asked))
            while not began.is_set():
                await asyncio.sleep(0.001)
            waiter.cancel()

    asyncio.run(cancel())
    assert not ended.is_set()
    release.set()
