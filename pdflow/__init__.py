"""Replayable prisoner's dilemma tournaments between language models and classic strategies.

The names in `__all__` are the whole public API. Every submodule is private.
"""

# ruff: noqa: F405
__all__ = [
    "CacheError",
    "Context",
    "DivergenceError",
    "Experiment",
    "InputError",
    "PdflowError",
    "PlayError",
    "Reading",
    "RecordError",
    "Run",
    "Verification",
    "View",
    "import_log",
    "load_run",
    "parse_reply",
    "replay",
    "run",
    "run_async",
]

# Nothing is imported until a name is used, not even `typing`: the command passes through here
# before it can handle Ctrl-C.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from pdflow.api import *  # noqa: F403
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from pdflow import api

        return getattr(api, name)

    def __dir__():
        return [*__all__, *(name for name in globals() if name.startswith("__"))]
