"""The `pdflow` process, and how a signal ends it. Importing this takes over SIGINT and SIGTERM."""

# Only what Python has loaded already, so that the handlers stand before any import takes time.
import _signal  # type: ignore[import-not-found]
import os
import sys

_SIGNALS = (_signal.SIGINT, _signal.SIGTERM)
_drafts: set[str] = set()
_folders: set[str] = set()


def _note_temporary(event: str, arguments: tuple[object, ...]) -> None:
    """Note each draft and temporary folder. Python reports one before any library makes it."""
    if event == "open":
        path, _, flags = arguments
        name = str(path).rpartition(os.sep)[2]
        is_draft = name.startswith(".") and name.endswith(".part")
        if is_draft and isinstance(flags, int) and flags & os.O_CREAT:
            _drafts.add(str(path))
    elif event == "tempfile.mkdtemp":
        _folders.add(str(arguments[0]))


def _stop(*_: object) -> None:
    """End at once: all finished work is on disk, and any moment is safe for a kill.

    A KeyboardInterrupt could strike inside the event loop and leave it hanging, and Python would
    wait for a model's thread, which cannot be interrupted within a download or a forward pass.
    No `finally` runs, so temporary folders and drafts (files named `.*.part`) are removed here.
    """
    try:
        for number in _SIGNALS:
            _signal.signal(number, lambda *_: None)
        for folder in list(_folders):
            from shutil import rmtree  # loaded by now, since tempfile imports it

            rmtree(folder, ignore_errors=True)
        for draft in list(_drafts):
            try:  # noqa: SIM105
                os.unlink(draft)  # noqa: PTH108
            except OSError:
                pass
        # Clears the progress bar, and shows the cursor that it hid.
        clear = b"\r\x1b[2K\x1b[?25h" if os.isatty(2) else b""
        os.write(2, clear + b"Interrupted. Finished work is kept: repeat the command to go on.\n")
    finally:
        os._exit(130)


for _number in _SIGNALS:
    _signal.signal(_number, _stop)
sys.addaudithook(_note_temporary)

from pdflow.cli import main  # noqa: E402

__all__ = ["main"]

if __name__ == "__main__":
    main()
