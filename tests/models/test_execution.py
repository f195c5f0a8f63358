from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pdflow
from pdflow import InputError
from pdflow.models.execution import Execution


class TorchDevice:
    def __str__(self):
        return "cuda:1"


@pytest.mark.parametrize(
    ("name", "given", "used"),
    [
        ("batch_size", 64.0, 64),
        ("batch_size", np.int64(8), 8),
        ("pool_mb", np.float32(0), 0),
        ("cache_only", 1, True),
        ("cache_only", np.False_, False),
        ("cache_only", None, False),
        ("cache_only", "1", True),
        ("device", TorchDevice(), "cuda:1"),
        ("cluster", "", None),
        ("cluster", SimpleNamespace(scheduler_address="tcp://127.0.0.1:1"), "tcp://127.0.0.1:1"),
        ("cache", "here", Path("here")),
    ],
)
def test_an_option_is_used_as_checked(name, given, used):
    held = getattr(Execution(**{name: given}), name)
    assert (held, type(held)) == (used, type(used))


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *[("batch_size", each) for each in (0, 1.5, "64", True, float("nan"))],
        *[("cache_only", each) for each in ("false", "0", [], np.ones(2))],
        *[("cache", each) for each in (False, 7, b"here", "a\0b")],
        *[("device", each) for each in (0, None, "gpu")],
        *[("cluster", each) for each in (True, 8786, ["a"])],
        ("pool_mb", -1),
    ],
)
def test_or_else_it_is_refused_by_name(name, given):
    with pytest.raises(InputError, match=f"^(--)?{name}: "):
        Execution(**{name: given})


@pytest.mark.parametrize(
    ("function", "name", "given"),
    [
        *[(pdflow.run, "out", each) for each in (False, 0, 5, b"here", "a\0b")],
        *[(pdflow.run, "experiment", each) for each in (None, {"rounds": 2})],
        *[(function, "path", None) for function in (pdflow.load_run, pdflow.replay)],
        *[(pdflow.load_run, "partial", each) for each in ("no", np.ones(2))],
    ],
)
def test_so_is_any_other_argument(function, name, given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sound = {"experiment": pdflow.Experiment(players=[{"strategy": "t4t"}])}
    with pytest.raises(InputError, match=f"^{name}: "):
        function(**(sound if function is pdflow.run else {"path": "."}) | {name: given})
    assert not (tmp_path / "runs").exists()
