"""Every number that the loader accepts gives a report, with no Python warning."""

import json
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support import call, fuzz_count, make_run

pytestmark = pytest.mark.filterwarnings("error")

TINY = 5e-324
CELLS = "reward", "sucker", "temptation", "punishment"
EXTREME_PAYOFFS = [
    (TINY, 0, TINY, 0),
    (3e-170, 0, 5e-170, 1e-170),  # their squares are zero
    (1e9, -1e9, 1e9, TINY),
    (1e9, 1e9 - 1e-7, 1e9, 1e9),  # neighbouring floats
    (0, 0, 0, 0),
]


def between(low, high):
    edges = [low, high, high * (1 - 2**-53), TINY, 1e-308, 1e-160, 1e-17]
    return st.sampled_from(edges) | st.floats(low, high)


probabilities = between(0, 1)
payoffs = st.tuples(*[between(-1e9, 1e9)] * 4) | st.builds(
    # Four numbers drawn apart are seldom all tiny, or all close together.
    lambda base, unit, steps: tuple(min(1e9, base + unit * step) for step in steps),
    st.sampled_from([0, 1, -1e9, 1e9 - 1]),
    st.integers(-323, 8).map(lambda power: 10.0**power),
    st.tuples(*[st.integers(0, 5)] * 4),
)
other_keys = st.fixed_dictionaries(
    {},
    optional={
        "seed": st.integers(-(2**63), 2**63 - 1),
        "noise": probabilities,
        "end_probability": probabilities,
        "rounds": st.integers(1, 4),
        "games": st.integers(1, 3),
        "history_window": st.integers(1, 1_000_000),
        "chances": st.lists(probabilities, min_size=5, max_size=5),
        "model": st.fixed_dictionaries(
            {
                "mode": st.sampled_from(["choice", "generate"]),
                "temperature": between(0, 100),
                "top_p": probabilities,
                "top_k": st.integers(0, 1_000_000),
                "max_new_tokens": st.integers(1, 32_768),
                "retries": st.integers(0, 20),
            }
        ),
    },
)


def play(path, points, model=(), chances=(0.5,) * 5, **keys):
    players = [
        {"name": "m", "model": "lab/m", **dict(model)},
        {"name": "one", "strategy": "memory-one", "probabilities": chances},
        {"strategy": "t4t"},
    ]
    keys = {"rounds": 3, "games": 2, "prompts": ["plain", "tom"], **keys}
    return make_run(path, players=players, payoffs=dict(zip(CELLS, points, strict=True)), **keys)


def with_extremes(test):
    for points in EXTREME_PAYOFFS:
        test = example(points, {})(test)
    return test


@settings(max_examples=fuzz_count(15))
@with_extremes
@given(payoffs, other_keys)
def test_any_numbers_give_every_report(points, keys):
    with tempfile.TemporaryDirectory() as folder:
        run, page = play(Path(folder, "run"), points, **keys), Path(folder, "page.html")
        as_json = call("report", run, "--json", "--html", page).stdout
        texts = [
            as_json,
            call("report", run, "--all").stdout,
            call("report", run, "--latex").stdout,
        ]
        texts.append(page.read_text("utf-8").partition("<main>")[2].partition("</main>")[0])
    for text in texts:
        assert "t4t" in text
        assert not re.findall(r"(?i).{0,40}\b(?:nan|inf|infinity)\b", text)
    slack = 1e-9 * max(map(abs, points)) + TINY
    for row in json.loads(as_json)["summary"]:
        assert min(points) - slack <= row["points_per_round"] <= max(points) + slack


@pytest.mark.parametrize("points", EXTREME_PAYOFFS[::3])
def test_extreme_payoffs_give_figures(points, tmp_path):
    call("report", play(tmp_path / "run", points), "--figures", tmp_path / "figures")
    names = {path.stem for path in (tmp_path / "figures").glob("*.png")}
    assert {"ranking", "effects", "head-to-head"} <= names
