import asyncio

import pytest

import pdflow
from pdflow.models.execution import Execution
from pdflow.runner import regenerate as again
from pdflow.runs.stored import StoredRun


@pytest.fixture
def play_as(tmp_path):
    """Plays one short game for each table of a model player's keys, all on one cache."""

    def play(*players, name="run", top=(), **options):
        models = [{"name": f"m{i}", **keys} for i, keys in enumerate(players)]
        keys = {"games": 1, "rounds": 2, "pairings": "models-vs-classics"}
        keys |= {
            "seats": "first",
            "prompts": ["plain"],
            "decoding": {"mode": "choice"},
            "players": [*models, {"strategy": "t4t"}],
            **dict(top),
        }
        places = {"out": tmp_path / name, "cache": tmp_path / "cache"}
        return pdflow.run(pdflow.Experiment(**keys), device="cpu", **places | options)

    return play


@pytest.fixture
def regenerate(tmp_path):
    execution = Execution(cache=tmp_path / "cache", device="cpu")

    def regenerated(run):
        stored = StoredRun(run.path)
        return asyncio.run(
            again.regenerate(stored, again.sample_decisions(stored, 2), None, execution)
        )

    return regenerated
