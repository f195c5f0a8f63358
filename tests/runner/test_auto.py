"""`mode = "auto"`: a decision is drawn where its answers hold enough, and written elsewhere."""

import math
import random

import pytest

import pdflow
from pdflow.runner.worst_case import longest_requests
from pdflow_cache.request import Completion
from support import (
    call,
    call_json,
    confident,
    identity,
    make_run,
    pinned,
    scripted,
    scripted_service,
)

GUESS = {"name": "guess", "kind": "prediction", "user": "{history} What will they play?"}
STEPPED = {"extends": "plain", "user": "{history} You expect {guess}. Move?", "steps": [GUESS]}
KEYS = {
    "rounds": 4,
    "games": 3,
    "prompts": ["plain", "tom", "stepped"],
    "prompt": {"stepped": STEPPED},
    "pairings": "models-vs-classics",
    "players": [pinned(), {"strategy": "t4t"}, {"strategy": "random"}],
}


def holding(mass, reply="Defect"):
    """A model whose scores all but settle on cooperating, and which writes `reply`."""

    def answer(request):
        if not request.answers:
            return Completion("", text=reply, finish_reason="stop")
        return Completion("", (math.log(mass), *[-60.0] * (len(request.answers) - 1)))

    return answer


def mixed(request):
    """About half of its scores hold enough."""
    return (confident if random.Random(request.key + "?").random() < 0.5 else scripted)(request)


def played(path, answer, mode="auto", **keys):
    return make_run(path, answer, **KEYS | {"decoding": {"mode": mode}} | keys)


def own_rows(path):
    return [row for row in pdflow.load_run(path).rows() if row["player"] == "fake"]


def test_a_local_model_plays_auto_and_a_served_one_writes():
    served = {"model": "far", "base_url": "http://127.0.0.1:9/v1"}
    models = pdflow.Experiment(players=[pinned(), served])._setup.design.models
    assert [each.decoding.mode for each in models.values()] == ["auto", "generate"]


@pytest.mark.parametrize(("mass", "action"), [(0.901, "C"), (0.899, "D"), (0.02, "D")])
def test_moves_and_steps_are_written_below_nine_tenths(tmp_path, mass, action):
    rows = own_rows(played(tmp_path / "run", holding(mass), prompts=["stepped"]))
    assert {(row["action"], row["prediction"], row["status"]) for row in rows} == {
        (action, action, "ok")
    }


@pytest.mark.parametrize(("answer", "mode"), [(confident, "choice"), (scripted, "generate")])
def test_auto_goes_on_exactly_as_the_other_mode(tmp_path, answer, mode):
    rows = own_rows(played(tmp_path / "auto", answer))
    assert rows == own_rows(played(tmp_path / mode, answer, mode))
    assert {row["action"] for row in rows} == {"C", "D"}


def test_scores_that_hold_enough_give_the_figures_of_choice(tmp_path):
    auto, choice = (
        pdflow.load_run(played(tmp_path / mode, confident, mode)).report()
        for mode in ("auto", "choice")
    )
    for table in ("summary", "effects", "expected", "predictions", "findings"):
        assert auto[table] == choice[table]


def test_a_fallback_takes_the_scores_that_were_set_aside(tmp_path):
    asked = []

    def mute(request):
        asked.append(request)
        return holding(0.1, "Hm")(request)

    keys = {"rounds": 1, "games": 1, "prompts": ["plain"], "seats": "first"}
    run = played(tmp_path / "run", mute, **keys, players=KEYS["players"][:2])
    assert [bool(request.answers) for request in asked] == [True, False, False, False]
    assert [(row["action"], row["status"]) for row in own_rows(run)] == [("C", "fallback")]
    assert pdflow.replay(run).games == 1


@pytest.fixture
def run(tmp_path):
    with scripted_service(mixed):
        return pdflow.run(pdflow.Experiment(**KEYS), out=tmp_path / "run").path


def test_a_mixed_run_replays_and_audit_shows_why_a_move_was_written(run):
    assert pdflow.replay(run).games == 36
    rows = [row for row in own_rows(run) if row["status"] == "ok" and row["prompt"] == "plain"]
    written = next(row for row in rows if row["reply"])
    scored = next(row for row in rows if not row["reply"])
    assert written["p_cooperate"] is None and scored["valid_mass"] == pytest.approx(0.95)
    assert call_json("audit", run, scored["id"])["low_scores"] is None
    shown = call_json("audit", run, written["id"])
    assert shown["low_scores"]["valid_mass"] < 0.9
    assert all(attempt["reply"] for attempt in shown["attempts"])
    assert "too little, so the model wrote" in call("audit", run, written["id"]).stdout


def test_regeneration_notices_scores_that_would_now_be_played(run):
    with scripted_service(mixed):
        assert call_json("replay", run, "--regenerate", 20)["regenerated"]["agreed"] == 20
    with scripted_service(confident):
        assert call_json("replay", run, "--regenerate", 20, code=1)["regenerated"]["agreed"] < 20


def test_expected_values_take_a_written_move_as_it_is(tmp_path):
    """Round 1 is scored, with P(C) = 0.25. Round 2 is written, and cooperates."""

    def answer(request):
        if "Round 1" in request.messages[-1].content:
            return holding(0.1, "Cooperate")(request)
        return Completion("", (math.log(0.25), math.log(0.75)))

    prompt = {"own": {"extends": "plain", "history_line": "Round {round}"}}
    players = [pinned(), {"strategy": "cooperate"}]
    keys = {"rounds": 2, "games": 7, "prompts": ["own"], "prompt": prompt, "players": players}
    found = pdflow.load_run(played(tmp_path / "run", answer, **keys)).report()
    (row,) = (row for row in found["expected"] if row["player"] == "fake")
    assert row["p_cooperate"] == pytest.approx((0.25 + 1) / 2, abs=0.02)


def test_scores_of_fallbacks_alone_give_no_expected_values(tmp_path):
    keys = {"prompts": ["plain"], "decoding": {"mode": "auto", "retries": 0}}
    run = played(tmp_path / "run", scripted, **keys)
    assert {row["status"] for row in own_rows(run)} == {"ok", "fallback"}
    assert pdflow.load_run(run).report()["expected"] == []


def test_a_dry_run_allows_for_scoring_and_then_writing(tmp_path):
    def counted(mode):
        file = tmp_path / f"{mode}.toml"
        file.write_text(f'rounds = 2\n[[players]]\nmodel = "lab/fake"\nmode = "{mode}"\n')
        return call_json("run", file, "--dry-run")["usage"]["fake"]

    auto, choice, generate = map(counted, ("auto", "choice", "generate"))
    assert auto["requests_at_most"] == generate["requests_at_most"] > choice["requests_at_most"]
    assert auto["reply_tokens"] == generate["reply_tokens"] > 0


def test_the_context_check_leaves_room_for_a_written_reply():
    design = pdflow.Experiment(players=[pinned(max_new_tokens=77)])._setup.design
    longest = longest_requests(design, "fake", identity())
    assert {each.sampling and each.sampling.max_new_tokens for each in longest} == {None, 77}


@pytest.mark.parametrize("vary", ["", '[vary]\nmode = ["auto"]\n'])
def test_a_probe_scores_however_little_the_answers_hold(tmp_path, vary):
    file = tmp_path / "e.toml"
    file.write_text(f'{vary}[[players]]\nmodel = "lab/fake"\nrevision = "{"a" * 40}"\n')
    with scripted_service(scripted) as asked:
        call("probe", file, "--rounds", 2, "--out", tmp_path / "probe")
    assert asked and all(request.answers for request in asked)


@pytest.mark.parametrize("mode", ["auto", "choice", "generate"])
def test_a_whatif_with_the_move_that_was_played_gives_the_same_game(tmp_path, mode):
    chat = {"chat": {"extends": "plain", "conversation": True, "user": "{history} Move?"}}
    keys = {"noise": 0.4, "rounds": 5, "games": 1, "prompts": ["chat"], "prompt": chat}
    keys |= {"pairings": "all", "players": KEYS["players"][:2], "seats": "first"}
    run = played(tmp_path / "run", mixed, mode, **keys)
    rows = own_rows(run)
    assert any(row["intended"] != row["action"] and row["round"] < 5 for row in rows)
    with scripted_service(mixed) as asked:
        for row in rows:
            other = call_json("whatif", run, row["id"], "--play", row["action"])
            assert other["whatif"] == other["recorded"]
    assert not asked


@pytest.mark.parametrize("cut", [{"top_k": 1}, {"top_p": 0.5}])
def test_a_model_writes_where_its_tokens_are_cut_since_scores_would_ignore_that(tmp_path, cut):
    run = played(
        tmp_path / "run", holding(0.99), decoding={"mode": "auto"} | cut, prompts=["plain"]
    )
    assert {row["action"] for row in own_rows(run)} == {"D"}
