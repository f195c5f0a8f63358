import signal

import pytest
from hypothesis import HealthCheck, settings

from served_support import KEY, scripted_server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts `nox &` with SIGINT ignored, and the tests and their processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """No test touches the user's cache."""
    monkeypatch.setenv("PDFLOW_CACHE", str(tmp_path / "default-cache"))


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A scripted OpenAI-compatible server, with its key in LAB_KEY."""
    pytest.importorskip("openai")
    monkeypatch.setattr("pdflow.models.served.delivery.FIRST_PAUSE", 0.001)
    monkeypatch.setenv("LAB_KEY", KEY)
    monkeypatch.chdir(tmp_path)
    with scripted_server() as server:
        yield server


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
