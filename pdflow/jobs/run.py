"""Running an experiment into a run folder."""

import platform
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import attrs

from pdflow.errors import CacheError, InputError, RecordError
from pdflow.experiment.experiment import Setup
from pdflow.experiment.files import user_path
from pdflow.generation.execution import Execution
from pdflow.generation.identity import Model
from pdflow.jobs.live import identify_all, live, logger, longest_requests
from pdflow.language.parser import PARSER_VERSION
from pdflow.review.replay import replay
from pdflow.tournament.model_seat import Move
from pdflow.tournament.outsiders import live_outsiders
from pdflow.tournament.play import Played, Table
from pdflow.tournament.scheduler import play_all
from pdflow.values import under
from pdflow_cache.canonical import sha256, to_json
from pdflow_cache.store import Store
from pdflow_replay.folder import Subject
from pdflow_replay.writer import RunWriter, claim

_LIBRARIES = ("pdflow", "torch", "transformers", "tokenizers", "axelrod", "openai", "distributed")


@attrs.define
class Progress:
    games: int = 0
    model_decisions: int = 0
    hits: int = 0
    computed: int = 0


async def conduct(
    setup: Setup,
    out: str | PathLike[str] | None,
    execution: Execution,
    show: Callable[[Progress], None] = lambda progress: None,
) -> tuple[Path, int]:
    """Returns the run's folder, and how many distinct requests reached a model."""
    _check_devices(execution)
    if out and execution.cache.resolve().is_relative_to(user_path(out).resolve()):
        raise InputError(
            f"The run folder {out} would hold the cache {execution.cache}, and must hold only "
            "the run. Change --out or --cache."
        )
    with _cache(execution) as store:
        models = identify_all(setup, store, offline=execution.cache_only)
        identities = {name: model.identity for name, model in models.items()}
        subject = Subject(setup.design.to_json(), identities, PARSER_VERSION)
        # Named after what it holds, so the same command finds it again and no other does.
        stem = re.sub(r"[^\w.-]+", "-", setup.name)[:50]
        path = user_path(out) if out else Path("runs", f"{stem}-{sha256(to_json(subject))[:8]}")
        # Offline, a model's commit may be unknown, and the next attempt then another experiment.
        discard_on = (InputError, CacheError) if execution.cache_only else (InputError,)
        with claim(path, subject, discard_on) as finished:
            if finished:
                await _confirm(path, setup)
                return path, 0
            with RunWriter(path, subject, _versions()) as writer, under(setup.origin):
                return path, await _play(setup, models, store, execution, writer, show)


@contextmanager
def _cache(execution: Execution) -> Iterator[Store]:
    """Under --cache-only, a mistyped path reads as an empty cache and is not made into one."""
    if Store.exists(execution.cache) or not execution.cache_only:
        with Store(execution.cache) as store:
            yield store
    else:
        with TemporaryDirectory() as empty, Store(Path(empty)) as store:
            store.folder = execution.cache  # for its messages
            yield store


def _check_devices(execution: Execution) -> None:
    """A device that was asked for by name is checked even if the cache may make it needless."""
    named = set(execution.devices) - {"auto", "cpu"}
    if named and not execution.cluster and not execution.cache_only:
        from pdflow.generation.local.hardware import pick_device

        for device in sorted(named):
            pick_device(device)


async def _confirm(path: Path, setup: Setup) -> None:
    """A finished run stands for this one only if it replays, own strategies' code included."""
    try:
        await replay(path, live_outsiders(setup))
    except RecordError as error:
        # Only what differs: the cause may be a strategy's new code, and not damage.
        found = str(error).partition("\n")[0]
        raise InputError(
            f"{path} holds a run that this experiment does not give. A run is never overwritten, "
            f"so change --out. {found}"
        ) from None


async def _play(
    setup: Setup,
    models: dict[str, Model],
    store: Store,
    execution: Execution,
    writer: RunWriter,
    show: Callable[[Progress], None],
) -> int:
    design, log, progress = setup.design, logger(writer.log), Progress()
    identities = {name: model.identity for name, model in models.items()}
    longest = {name: longest_requests(design, name, model) for name, model in identities.items()}
    log.info("run_started", games=design.game_count, device=execution.device)
    try:
        async with live(store, models, execution, log, longest) as cache:

            def watch(round: int, moves: Sequence[Move], actions: object) -> None:
                if decided := sum(move.decision is not None for move in moves):
                    progress.model_decisions += decided
                    progress.hits, progress.computed = cache.hits, cache.computed
                    show(progress)

            def record(played: Played) -> None:
                writer.add(played.record, played.entries)
                progress.games += 1
                show(progress)

            outsiders = live_outsiders(setup)
            table = Table(
                design, identities, cache.complete, outsiders, watch=watch if models else None
            )
            await play_all(table, record)
        digest = writer.finish()
    except BaseException as error:
        with suppress(OSError):
            log.error("run_stopped", cause=type(error).__name__, games=progress.games)
        raise
    log.info("run_finished", digest=digest, computed=cache.computed, cache_hits=cache.hits)
    return cache.computed


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
