"""The progress bar's estimate, on a clock that the test sets."""

import asyncio
from datetime import timedelta

import pytest

import pdflow
from pdflow.models.execution import Execution
from pdflow.runner.progress import Forecast, Progress
from pdflow.runner.run import run_experiment
from served_support import lab, scripted_server
from support import pinned


def estimate(players, **keys):
    experiment = pdflow.Experiment(players=players, prompts=["plain"], **keys)
    return Forecast(experiment._setup.design, now=0)


def test_the_pace_is_that_of_the_batches_after_the_first():
    resumed = estimate([pinned()], games=50)
    assert resumed.at(Progress(model_decisions=400), now=1) == (0.4, None)
    for decisions in (401, 500):
        assert resumed.at(Progress(model_decisions=decisions, computed=100), now=300)[1] is None
    second_batch = Progress(model_decisions=600, computed=200)
    assert resumed.at(second_batch, now=310) == (0.6, timedelta(seconds=40))


def test_games_that_end_by_chance_count_at_their_expected_length():
    short = estimate([pinned()], games=50, rounds=1000, end_probability=0.5)
    assert short.at(Progress(model_decisions=100), now=1)[0] == pytest.approx(0.5)


def test_without_a_model_games_tell_the_time():
    classic = estimate([{"strategy": "t4t"}], games=10)
    assert classic.at(Progress(games=2), now=5) == (0.2, timedelta(seconds=20))


def test_a_served_runs_trial_is_shown_as_it_goes(tmp_path):
    with scripted_server() as server:
        experiment = pdflow.Experiment(players=[lab(server)], prompts=["plain"], games=1, rounds=3)
        forecast, said = Forecast(experiment._setup.design, now=0), []
        asyncio.run(
            run_experiment(
                experiment._setup,
                tmp_path / "run",
                Execution(cache=tmp_path / "cache"),
                lambda progress: said.append(forecast.in_words(progress, now=1)),
            )
        )
    assert said[:3] == [
        (0, f"checking the first replies, {n}") for n in ("1 round", "2 rounds", "3 rounds")
    ]
    assert said[-1][0] == 1 and said[-1][1].startswith("1/1 games")
