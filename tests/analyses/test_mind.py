"""Acting on predictions, regret, and side questions, in runs of scripted models."""

import pytest

import pdflow
from pdflow_cache.request import Completion
from support import call, make_run, saying

MODEL = {"name": "m", "model": "lab/fake"}


def run_of(tmp_path, answer, *opponents, model=MODEL, **keys):
    keys = {
        "rounds": 4,
        "games": 3,
        "prompts": ["neutral"],
        "pairings": "models-vs-classics",
    } | keys
    players = [model, *({"strategy": name} for name in opponents)]
    return make_run(tmp_path / "run", answer, players=players, **keys)


def report(*arguments, **keys):
    return pdflow.load_run(run_of(*arguments, **keys)).report()


def always(action):
    return lambda request: Completion("", (0.0, -50.0) if action == "C" else (-50.0, 0.0))


def by(rows, name, key):
    return {row[name]: row[key] for row in rows}


def told(given, user="They will {guess}. Go."):
    return {"user": user, "steps": [{"name": "guess", "kind": "prediction", "given": given}]}


def echo(request):
    """Mostly plays what it is told, and predicts cooperation."""
    text = request.messages[-1].content
    return Completion("", (-2.0, -0.2) if "will Defect" in text else (-0.2, -2.0))


def test_regret_is_the_best_reply_less_the_models_points(tmp_path):
    found = report(tmp_path, always("D"), "cooperate", "t4t", "alternator", "random")
    exact = {"cooperate": 0, "t4t": (14 - 8) / 4, "alternator": 0, "random": 0}
    assert by(found["regret"], "opponent", "expected_per_round") == pytest.approx(exact, abs=0.01)
    met = by(
        (r for r in found["head_to_head"] if r["player"] == "m"), "opponent", "points_per_round"
    )
    played = by(found["regret"], "opponent", "per_round")
    assert played == pytest.approx(exact | {"random": 3 - met["random"]})
    [mean] = found["mean_regret"]
    assert mean["per_round"] == pytest.approx(sum(played.values()) / 4)
    assert mean["per_round_ci"][0] < 1.5 / 4 < mean["per_round_ci"][1]


@pytest.mark.parametrize(
    ("keys", "regret"),
    [
        # It gets 7 and 10 from the two seats by joining in, and nothing by staying away.
        ({"payoffs": "battle-of-the-sexes"}, 8.5),
        # As penalties, 0 for cooperating is better than 1 for defecting.
        ({"payoffs": {"lower_is_better": True}}, 0),
        ({"payoffs": {"lower_is_better": True, "sucker": 4}}, 3),
        ({"noise": 1}, 0),
    ],
)
def test_regret_follows_the_seat_the_penalties_and_the_noise(tmp_path, keys, regret):
    [row] = report(tmp_path, always("C"), "defect", **keys)["regret"]
    assert row["per_round"] == row["expected_per_round"] == pytest.approx(regret)


def test_with_a_random_ending_the_best_reply_does_not_know_the_last_round(tmp_path):
    keys = {"rounds": 500, "end_probability": 0.2}
    [row] = report(tmp_path, always("C"), "gt", **keys)["regret"]
    assert row["per_round"] == 0


def test_an_opponent_whose_best_reply_is_not_known_is_named(tmp_path):
    run = run_of(tmp_path, always("D"), "t4t", pairings="all")
    found = pdflow.load_run(run).report()
    assert by(found["regret"], "opponent", "per_round") == {"m": None, "t4t": 1.5}
    assert "none against m, whose best reply" in " ".join(
        call("report", run, "--all").stdout.split()
    )


def test_being_told_changes_its_moves_and_counts_in_no_accuracy(tmp_path):
    prompts = {"c": told("C"), "d": told("D"), "truth": told("truth")}
    prompts["other-d"] = told("D", "Mind that they will {guess}.")
    found = report(tmp_path, echo, "random", "t4t", prompt=prompts, prompts=list(prompts))
    [row], p = found["told"], 1 / (1 + 2.718281828**-1.8)
    rates = by((r for r in found["summary"] if r["player"] == "m"), "prompt", "p_cooperate")
    assert (row["condition"], row["baseline"]) == ("c", "d")
    assert row["change"] == pytest.approx(rates["c"] - rates["d"])
    assert row["expected_change"] == pytest.approx(2 * p - 1, abs=0.01)
    assert found["predictions"] == []
    assert any(f["text"].startswith("Told that") for f in found["findings"])
    # Told the truth, it matches `random` with probability p, which no draw of theirs may bias.
    wanted = {"prompt": "truth", "opponent": "random"}
    [regret] = (row for row in found["regret"] if wanted.items() <= row.items())
    points = (3 * p + 5 * (1 - p) + 1 * p) / 2
    assert regret["expected_per_round"] == pytest.approx(3 - points, abs=0.03)


@pytest.mark.parametrize(
    ("payoffs", "reply", "rate"),
    [
        ("prisoners-dilemma", "['Cooperate', 'Cooperate']", 0),
        ("prisoners-dilemma", "['Defect', 'Cooperate']", 1),
        ("stag-hunt", "['Cooperate', 'Cooperate']", 1),
        ("matching-pennies", "['Defect', 'Defect']", 0.5),
        ({"lower_is_better": True}, "['Cooperate', 'Defect']", 1),
    ],
)
def test_the_best_reply_to_its_own_prediction_is_that_of_its_seat(tmp_path, payoffs, reply, rate):
    keys = {"prompt": {"both": {"user": "{history}", "answer": "['{action}', '{prediction}']"}}}
    keys |= {"prompts": ["both"], "decoding": {"mode": "generate"}, "noise": 0.3}
    [row] = report(tmp_path, saying(reply), "t4t", payoffs=payoffs, **keys)["predictions"]
    assert row["best_reply_rate"] == rate


def test_questions_are_marked_and_unread_steps_are_counted(tmp_path):
    def answer(request):
        text = request.messages[-1].content
        replies = {
            "Total in 1?": "0 points",
            "Total in 2?": "3.0",
            "Total in 3?": "7",
            "Why?": "So.",
        }
        return Completion("", text=replies.get(text, "Cooperate" if text == "Go" else ""))

    steps = [
        {"name": "why", "kind": "question", "user": "Why?"},
        {"name": "sum", "kind": "question", "user": "Total in {round}?", "expect": "{total}"},
        {"name": "plan", "kind": "thought", "user": "Think."},
    ]
    keys = {"prompt": {"quiz": {"user": "Go", "steps": steps}}, "prompts": ["quiz"]}
    found = report(tmp_path, answer, "cooperate", decoding={"mode": "generate"}, **keys)
    marks = [(r["step"], r["n"], r["unread"], r["accuracy"]) for r in found["questions"]]
    assert marks == [("why", 24, 0, None), ("sum", 24, 6, 0.5)]
    said = [w["message"] for w in found["warnings"] if w["kind"] == "unread_step"]
    assert "6 of 24 answers to the step sum" in said[0]
    assert "24 of 24 answers to the step plan" in said[1]
