"""Looking after a cache."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pdflow.errors import InputError, suggest
from pdflow.folders import verify as verify_folder
from pdflow.models.identity import COMMIT, pin_note
from pdflow.runner.replay import opened_as_verified
from pdflow_cache.request import ModelIdentity
from pdflow_cache.store import Store


def stats(folder: Path) -> list[dict[str, Any]]:
    counts: dict[tuple[str, str | None], Counter[str]] = {}
    with Store(folder, create=False) as store:
        for row in store.entries():
            model, kind = row.request.model, "scored" if row.request.answers else "replies"
            count = counts.setdefault(
                (str(model), model.dtype), Counter(scored=0, replies=0, bytes=0)
            )
            count.update({"entries": 1, kind: 1, "bytes": row.size})
    return [
        {"model": model, "dtype": dtype, **counts[model, dtype]}
        for model, dtype in sorted(counts, key=lambda pair: (pair[0], str(pair[1])))
    ]


def verify(folder: Path, *, repair: bool) -> tuple[int, list[str]]:
    """The number of sound entries, and the keys of the damaged ones, which `repair` drops."""
    with Store(folder, create=False, checked=False) as store:
        sound, damaged = store.damaged()
        if repair:
            store.drop(damaged)
    return sound, [str(key) for key in damaged]


def _on_the_hub(models: Iterable[ModelIdentity]) -> list[tuple[str, str]]:
    """The id and commit of each Hub model and adapter."""
    found = []
    for model in models:
        adapter, _, commit = (model.adapter or "").partition("@")
        found += [(model.name, model.revision)] * (model.source == "hub")
        found += [(adapter, commit)] * bool(commit)
    return list(dict.fromkeys(found))


async def import_run(path: Path, folder: Path) -> dict[str, Any]:
    """Add a run's completions once it has replayed. What the cache already holds stays."""
    run = opened_as_verified(path, (await verify_folder(path)).digest)
    _ = run.design  # a log has none, and no completions either
    with Store(folder) as store:
        held = {key for key, entry in run.entries.items() if store.get(entry.request)}
        kept = store.add(run.entries.values())
        pinned, other_commits = [], []
        for name, revision in _on_the_hub(run.manifest.models.values()):
            if COMMIT.fullmatch(revision):
                note, commit = pin_note(name), {"model": name, "revision": revision}
                before = store.note(note)
                if store.add_note(note, revision) != revision:
                    other_commits.append(commit)
                elif before is None:
                    pinned.append(commit)
    conflicts = [entry.request.key for entry in kept if entry != run.entries[entry.request.key]]
    return {
        "added": len(kept) - len(held.union(conflicts)),
        "present": len(held.difference(conflicts)),
        "conflicts": conflicts,
        "pinned": pinned,
        "other_commits": other_commits,
    }


def prune(folder: Path, model: str) -> int:
    """Drop a model's entries, by its name or as `stats` shows it. Returns their number."""
    with Store(folder, create=False) as store:
        keys: dict[ModelIdentity, list[str]] = {}
        for row in store.entries():
            keys.setdefault(row.request.model, []).append(row.request.key)
        chosen = [each for each in keys if model and model in (each.name, str(each))]
        if not chosen:
            remedy = suggest(model, map(str, keys)) if keys else "It is empty."
            raise InputError(f"--model: the cache holds nothing of {model!r}. {remedy}")
        dropped = [key for each in chosen for key in keys[each]]
        # Pins go with a model's last entries, so that its next run takes the Hub's newest commit.
        kept = dict(_on_the_hub(each for each in keys if each not in chosen))
        gone = dict(_on_the_hub(chosen)).keys() - kept.keys()
        store.drop(dropped, [pin_note(name).removesuffix("main") for name in gone])
    return len(dropped)
