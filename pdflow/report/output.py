"""Writing a file that the user named, without harm to any run's records or any cache."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pdflow.errors import InputError
from pdflow.terminal import guarded
from pdflow_cache.database import is_cache_file
from pdflow_replay.folder import DATA_FILES, LOG, MANIFEST

_RECORDS = (MANIFEST, LOG, *DATA_FILES)


def _is_record(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    return real.name.casefold() in _RECORDS and (real.parent / MANIFEST).exists()


@contextmanager
def _stream(path: Path) -> Iterator[Path]:
    """Yield where to write. What is meant for a terminal goes by way of a file, to be guarded."""
    if not path.is_char_device():
        yield path
        return
    with path.open("w", encoding="utf-8") as device, tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft") if device.isatty() else path
        yield draft
        if draft != path:
            guarded(device).write(draft.read_bytes().decode(errors="backslashreplace"))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields where to write, and puts that in place of `path` once it is whole.

    A link is replaced and not followed, since a run folder from elsewhere may hold one.
    """
    draft = path.parent / f".pdflow-{os.getpid()}.part"
    try:
        if _is_record(path):
            raise InputError(f"{path} is one of a run's own records. Choose another name.")
        if is_cache_file(path):
            raise InputError(f"{path} has the name of a cache's database. Choose another name.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if path.is_fifo() or str(path.absolute().parent) in ("/dev", "/dev/fd"):
            with _stream(path) as stream:  # such as /dev/stdout
                yield stream
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        yield draft
        draft.replace(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror or error}. Choose another place."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
