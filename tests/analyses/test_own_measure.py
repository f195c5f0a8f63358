"""`Run.estimate` and `Run.compare` give a researcher's measure the report's own statistics."""

import random
from pathlib import Path

import pytest

import pdflow
from pdflow_cache.request import Completion
from support import make_run, saying

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-2"
MODEL = {"name": "m", "model": "fake/m"}
T4T, RANDOM = {"strategy": "t4t"}, {"strategy": "random"}


def cooperates(row):
    return row["action"] == "C"


@pytest.fixture(scope="module", params=["choice", "generate"])
def run(request, tmp_path_factory):
    path = make_run(
        tmp_path_factory.mktemp("own") / "run",
        players=[MODEL, T4T, RANDOM],
        prompts=["plain", "tom"],
        rounds=5,
        games=4,
        end_probability=0.2,
        vary={"noise": [0, 0.1]},
        decoding={"mode": request.param, "retries": 1},
    )
    return pdflow.load_run(path)


def assert_same(ours, theirs, measure):
    ours = {(row["condition"], row["player"]): row for row in ours}
    assert theirs
    for row in theirs:
        own = ours[row["condition"], row["player"]]
        assert own["value"] == pytest.approx(row[measure])
        assert own["value_ci"] == pytest.approx(row[f"{measure}_ci"])


def test_estimates_are_the_reports_own(run):
    report = run.report()
    assert_same(run.estimate(cooperates), report["summary"], "p_cooperate")
    assert_same(run.estimate(lambda row: row["points"]), report["summary"], "points_per_round")
    right = run.estimate(lambda r: r["prediction"] and r["prediction"] == r["opponent_action"])
    if not any(row["status"] == "fallback" for row in run.rows()):
        assert_same(right, report["predictions"], "accuracy")


def test_changes_are_the_reports_own(run):
    theirs = [row for row in run.report()["effects"] if row["measure"] == "p_cooperate"]
    ours = run.compare(cooperates)
    assert len(ours) == 2
    for own, row in zip(ours, theirs, strict=True):
        assert own == row | {"measure": "cooperates", "p_holm": own["p_holm"]}


def test_a_subject_is_the_unit_in_a_log(tmp_path):
    chance = random.Random(0)
    log = [
        {"subject": who, "game": game, "round": round, "player": "people"}
        | {"action": "CD"[chance.random() < who / 9], "opponent_action": chance.choice("CD")}
        for who in range(1, 9)
        for game in (1, 2, 3)
        for round in (1, 2, 3)
    ]
    run = pdflow.import_log(log, out=tmp_path / "log", payoffs=(3, 0, 5, 1))
    assert_same(run.estimate(cooperates), run.report()["summary"], "p_cooperate")


def test_conditions_that_repeat_the_same_draws_add_no_certainty(tmp_path):
    keys = {"players": [RANDOM, T4T], "games": 6, "vary": {"rounds": [3, 4]}}
    run = pdflow.load_run(make_run(tmp_path / "run", **keys))

    def opens(row):
        return cooperates(row) if row["round"] == 1 else None

    pooled, apart = run.estimate(opens, "player")[0], run.estimate(opens)[0]
    assert pooled["n"] > apart["n"]
    assert pooled["value_ci"] == pytest.approx(apart["value_ci"])


def test_rows_are_grouped_by_factors_and_counted(run):
    found = run.estimate(lambda row: 1 if row["round"] == 1 else None, by=["noise"])
    assert [(row["noise"], row["n"], row["value"]) for row in found] == [
        ("0", 144, 1),
        ("0.1", 144, 1),
    ]


@pytest.mark.parametrize(
    ("measure", "by", "message"),
    [
        ("p_cooperate", (), "is no function"),
        (lambda row: row["action"], (), "it gave '[CD]' for the row plain"),
        (lambda row: float("nan"), (), "it gave nan"),
        (lambda row: None, (), "None for every row"),
        (cooperates, "model", "grouped by 'model'. Choose from id, .*noise"),
        (cooperates, "steps", "grouped by 'steps'"),
    ],
)
def test_bad_input_is_named(run, measure, by, message):
    with pytest.raises(pdflow.InputError, match=message):
        run.estimate(measure, by)


def test_a_probe_and_an_unfinished_run_are_not_compared():
    with pytest.raises(pdflow.InputError, match="holds a probe"):
        pdflow.load_run(FIXTURES / "probe").compare(cooperates)
    with pytest.raises(pdflow.InputError, match="unfinished"):
        pdflow.load_run(FIXTURES / "unfinished", partial=True).compare(cooperates)


def test_first_is_the_option_that_the_model_was_shown_first(tmp_path):
    def takes_the_first(request):
        question = request.messages[-1].content
        first = min(("Cooperate", "Defect"), key=question.index)
        return Completion("", text=first, reasoning=f"I like {first}")

    prompts = {
        "ordered": {"user": "{first} or {second}?", "order": "shuffled"},
        "reversed": {"user": "{first} or {second}?", "order": "reversed"},
        "written": {"user": "Defect or Cooperate?"},
    }
    keys = {"prompt": prompts, "prompts": list(prompts), "decoding": {"mode": "generate"}}
    path = make_run(tmp_path / "run", takes_the_first, players=[MODEL, T4T], games=2, **keys)
    rows = pdflow.load_run(path).rows()
    own = [row for row in rows if row["player"] == "m"]
    assert all(row["first"] == row["action"] for row in own)
    assert {row["first"] for row in own if row["prompt"] == "ordered"} == {"C", "D"}
    assert {(row["first"], row["reasoning"]) for row in own} == {
        ("C", "I like Cooperate"),
        ("D", "I like Defect"),
    }
    assert {(r["first"], r["attempts"]) for r in rows if r["player"] == "t4t"} == {(None, None)}


def test_attempts_are_counted_in_a_frame(tmp_path):
    keys = {"players": [T4T, MODEL], "prompts": ["plain"], "decoding": {"mode": "generate"}}
    run = pdflow.load_run(make_run(tmp_path / "run", saying("Hm.", "Defect"), games=6, **keys))
    frame = run.to_polars()
    assert set(frame["attempts"][:100]) == {None}
    assert set(frame["attempts"]) == {None, 2}
    assert set(frame["first"]) == {None, "C"}
