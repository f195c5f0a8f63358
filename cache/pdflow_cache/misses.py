"""Say why a request is not in the cache."""

import asyncio
import math
import time
from itertools import islice, product

import attrs

from pdflow_cache import rows
from pdflow_cache.canonical import Difference, differences, shared_length, to_json
from pdflow_cache.request import Request
from pdflow_cache.store import Store

REMEDY = "Run without --cache-only to compute it."
_NEAREST_AMONG = 200_000
_SLICE = 0.01
"""The seconds of searching between two turns of the event loop."""


async def explain(store: Store, request: Request) -> str:
    if changed := _changed_code(store, request):
        return (
            f"The cache holds an answer from an older pdflow, but the code that {changed} has "
            f"changed since, in a way that changes answers. {REMEDY}"
        )
    nearest = await _nearest(store, request)
    if nearest is None:
        return f"The cache {store.folder} is empty. Check --cache, or run without --cache-only."
    lines = ["The nearest cached request differs in:"]
    for difference in nearest[:6]:
        cached, asked = difference.excerpts()
        lines += [f"  {difference.field}", f"    cached: {cached}", f"    wanted: {asked}"]
    return "\n".join([*lines, REMEDY])


def _changed_code(store: Store, request: Request) -> str:
    """Name the code that has a new version since this request was answered, if it ever was."""
    now = request.model
    for renderer, sampler in product(range(now.renderer, 0, -1), range(now.sampler, 0, -1)):
        then = attrs.evolve(now, renderer=renderer, sampler=sampler)
        if store.get(attrs.evolve(request, model=then)):
            codes = {"renders a chat": renderer != now.renderer}
            codes["samples a token"] = sampler != now.sampler
            return " and ".join(code for code, has_changed in codes.items() if has_changed)
    return ""


async def _nearest(store: Store, request: Request) -> list[Difference] | None:
    wanted = {False: to_json(request), True: to_json(rows.abridged(request))}
    is_long = rows.is_long(request)

    def distance(found: list[Difference], is_abridged: bool) -> tuple[float, ...]:
        # However many of its figures differ, an abridged text is one difference.
        fields = {"messages" if d.field.startswith("messages.") else d.field for d in found}
        lengths = [(d.left, d.right) for d in found if d.field == "messages.characters"]
        gap = sum(abs(a - b) for a, b in lengths if isinstance(a, int) and isinstance(b, int))
        shared = sum(shared_length(str(d.left), str(d.right)) for d in found)
        return len(fields), is_abridged != is_long, gap, -shared

    least: tuple[float, ...] = (math.inf,)
    nearest, pause_at = None, time.monotonic() + _SLICE
    for cached, is_abridged in islice(store.unchecked_requests(), _NEAREST_AMONG):
        found = list(differences(cached, wanted[is_abridged]))
        if (far := distance(found, is_abridged)) < least:
            nearest, least = found, far
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + _SLICE
    return nearest
