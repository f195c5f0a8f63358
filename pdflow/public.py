"""Where each public name is defined. `pdflow` imports this when one is first used."""

from pdflow.api import Run, load_run, replay, run, run_async
from pdflow.errors import (
    CacheError,
    DivergenceError,
    InputError,
    PdflowError,
    PlayError,
    RecordError,
)
from pdflow.experiment.loading import Experiment
from pdflow.parser.parser import Reading, parse_reply
from pdflow.runner.replay import Verification

__all__ = [
    "CacheError",
    "DivergenceError",
    "Experiment",
    "InputError",
    "PdflowError",
    "PlayError",
    "Reading",
    "RecordError",
    "Run",
    "Verification",
    "load_run",
    "parse_reply",
    "replay",
    "run",
    "run_async",
]
