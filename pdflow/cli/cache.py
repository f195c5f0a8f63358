"""`pdflow cache`: count, verify, import into and prune the cache of completions."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from pdflow import api
from pdflow.cli.shared import AsJson, CacheFolder, RunPath
from pdflow.errors import CacheError, InputError, suggest
from pdflow.models.execution import cache_folder
from pdflow.models.identity import COMMIT, pin_note
from pdflow.runner.replay import opened_as_verified
from pdflow.terminal import print_json, visible
from pdflow_cache.request import ModelIdentity
from pdflow_cache.store import Store

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Look after the cache of completions.\n\nExample: pdflow cache stats",
)


@app.command()
def stats(cache: CacheFolder = None, as_json: AsJson = False) -> None:
    """Count the entries of each model.

    Example: pdflow cache stats
    """
    folder = cache_folder(cache)
    counts = defaultdict[tuple[str, str | None], Counter[str]](Counter)
    with Store(folder, create=False) as store:
        for row in store.entries():
            model, scored = row.request.model, int(bool(row.request.answers))
            count = counts[str(model), model.dtype]
            count.update(scored=scored, replies=1 - scored, bytes=row.size, entries=1)
    rows: list[dict[str, Any]] = [
        {"model": name, "dtype": dtype, **counts[name, dtype]}
        for name, dtype in sorted(counts, key=lambda both: tuple(map(str, both)))
    ]
    if as_json:
        print_json({"cache": str(folder), "models": rows})
        return
    print(f"{visible(folder)}\n{'scored':>9} {'replies':>9} {'MB':>8}  model")
    for each in rows:
        name = visible(f"{each['model']} ({each['dtype'] or 'served'})")
        print(f"{each['scored']:>9,} {each['replies']:>9,} {each['bytes'] / 1e6:>8.1f}  {name}")


@app.command()
def verify(
    cache: CacheFolder = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Drop damaged entries, to be computed again.")
    ] = False,
) -> None:
    """Check every entry against its key and checksum.

    Example: pdflow cache verify --repair
    """
    with Store(cache_folder(cache), create=False, checked=False) as store:
        sound, damaged = store.damaged()
        if repair:
            store.drop(damaged)
    for key in damaged:
        print(f"{'dropped' if repair else 'damaged'}: {visible(key)}")
    print(f"{sound:,} entries are sound.")
    if damaged and not repair:
        raise CacheError(f"Damaged entries: {len(damaged):,}. Drop them by adding --repair.")


@app.command("import")
def import_run(run: RunPath, cache: CacheFolder = None) -> None:
    """Verify a run, then add its completions. Nothing in the cache is overwritten.

    Example: pdflow cache import runs/from-a-colleague
    """
    stored = opened_as_verified(run, api.replay(run).digest)
    _ = stored.design  # a log has none, and no completions either
    entries = stored.entries
    with Store(cache_folder(cache)) as store:
        held = {key for key, entry in entries.items() if store.get(entry.request)}
        kept = store.add(entries.values())
        notices = _pin_commits(store, stored.manifest.models.values())
    conflicts = [entry.request.key for entry in kept if entry != entries[entry.request.key]]
    for key in conflicts:
        print(f"conflict: {key} has another answer in the cache, which was kept")
    for notice in notices:
        print(f"notice: {visible(notice)}")
    added, present = len(kept) - len(held.union(conflicts)), len(held.difference(conflicts))
    print(f"{added:,} added, {present:,} already there, {len(conflicts):,} in conflict.")


def _pin_commits(store: Store, models: Iterable[ModelIdentity]) -> list[str]:
    """Pin each Hub model that has no pin yet to its commit. Return what the user should know."""
    pinned, other_commits = [], []
    for name, revision in _on_the_hub(models):
        if not COMMIT.fullmatch(revision):
            continue
        before = store.note(note := pin_note(name))
        if store.add_note(note, revision) != revision:
            other_commits.append(
                f"this cache pins another commit of {name}. To use its answers, give that player "
                f'revision = "{revision}".'
            )
        elif before is None:
            pinned.append(f"in this cache, {name} now stands for {revision}.")
    return pinned + other_commits


def _on_the_hub(models: Iterable[ModelIdentity]) -> list[tuple[str, str]]:
    """List the id and commit of each Hub model and adapter."""
    found = []
    for model in models:
        adapter, _, commit = (model.adapter or "").partition("@")
        if model.source == "hub":
            found.append((model.name, model.revision))
        if commit:
            found.append((adapter, commit))
    return list(dict.fromkeys(found))


@app.command()
def prune(
    model: Annotated[
        str,
        typer.Option(metavar="NAME", help="A model's name, or NAME@REVISION as stats shows it."),
    ],
    cache: CacheFolder = None,
) -> None:
    """Drop every entry of one model.

    Example: pdflow cache prune --model HuggingFaceTB/SmolLM2-135M-Instruct
    """
    model = model.strip()
    with Store(cache_folder(cache), create=False) as store:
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
    print(f"{len(dropped):,} entries dropped.")
