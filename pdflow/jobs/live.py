"""Wiring the live side of the seam: cache, then throttle, then back end."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from itertools import product
from typing import Any, TextIO

import structlog
from structlog.typing import FilteringBoundLogger

from pdflow.experiment.design import Design
from pdflow.experiment.experiment import Setup
from pdflow.game.matrix import ACTIONS
from pdflow.generation.execution import Execution
from pdflow.generation.identity import Model, identify
from pdflow.generation.service import Service
from pdflow.generation.usage import Usage
from pdflow.language.rehearsal import rehearse
from pdflow.values import under
from pdflow_cache.read_through import ReadThrough
from pdflow_cache.request import ModelIdentity, Request, Sampling
from pdflow_cache.store import Store


def logger(
    file: TextIO | None = None, warn: Callable[[str], None] = lambda notice: None
) -> FilteringBoundLogger:
    """Writes JSON lines, or nothing. structlog's global settings are left to the user.

    An event's `notice` is for the user too, and goes to `warn`.
    """

    def tell(_: object, __: str, event: dict[str, Any]) -> dict[str, Any]:
        if "notice" in event:
            warn(event["notice"])
        return event

    processors: list[Any] = [
        tell,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.JSONRenderer(json.dumps),
    ]
    log: FilteringBoundLogger = structlog.wrap_logger(
        structlog.WriteLogger(file) if file else structlog.ReturnLogger(),
        processors,
        structlog.make_filtering_bound_logger(0),
    )
    return log


def identify_all(setup: Setup, store: Store, *, offline: bool = False) -> dict[str, Model]:
    """By player."""
    models = {}
    for name, source in setup.sources.items():
        with under(f"{setup.origin}: player {name}"):
            models[name] = Model(identify(source, store, offline=offline), source)
    return models


def longest_requests(design: Design, name: str, model: ModelIdentity) -> list[Request]:
    """What a model player may be asked in the last round, with either label filling the history."""
    requests, opponents = [], {pair[pair[0] == name] for pair in design.pairs if name in pair}
    for condition in design.conditions.values():
        prompt, decoding = condition.roles[name].prompt, condition.roles[name].decoding
        thought = Sampling(0, 1, 0, decoding.thought_tokens, None, None)
        met = [
            condition.variables_of(design.player[name], design.player[n]) for n in sorted(opponents)
        ]
        wordiest = sorted(met, key=lambda variables: -sum(map(len, variables.values())))[:1]
        for variables, action in product(wordiest, ACTIONS):
            past = action * (condition.rules.rounds - 1)
            for step, text in rehearse(prompt, condition.rules, variables, past, past):
                ask = partial(Request, model, text.messages, text.opening)
                if decoding.thinking:
                    ask = partial(ask, thought=thought)
                limit = decoding.reply_tokens(step)
                if decoding.mode == "generate" or (step and step.is_free_text):
                    requests.append(ask(None, Sampling(0, 1, 0, limit, None, None)))
                if not step and "choice" in (decoding.mode, decoding.on_invalid):
                    requests.append(ask(tuple(each.text for each in prompt.form.answers), None))
                elif step and decoding.mode == "choice" and not step.is_free_text:
                    requests.append(ask(step.options or prompt.labels, None))
    return list(dict.fromkeys(requests))


@asynccontextmanager
async def live(
    store: Store,
    models: Mapping[str, Model],
    execution: Execution,
    log: FilteringBoundLogger,
    longest: Mapping[str, Sequence[Request]] = {},
    usage: dict[str, Usage] | None = None,
) -> AsyncIterator[ReadThrough]:
    async with aclosing(Service(models, execution, log, longest, usage)) as service:
        compute = None if execution.cache_only else service.complete
        async with aclosing(ReadThrough(store, compute)) as cache, draining(service.drain):
            yield cache


@asynccontextmanager
async def draining(drain: Callable[..., Awaitable[None]]) -> AsyncIterator[None]:
    """Innermost, so that the cache is still open for the replies that are on their way."""
    try:
        yield
    except (Exception, asyncio.CancelledError) as error:
        await drain(hurry=isinstance(error, asyncio.CancelledError))
        raise
