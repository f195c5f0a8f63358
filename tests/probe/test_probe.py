"""`pdflow probe` and its folder, as a user meets them."""

import csv
import io
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

import pdflow
from pdflow.models.worker import Arrivals
from support import (
    call,
    call_json,
    confident,
    data_of,
    edit_lines,
    pinned,
    reseal,
    scripted_service,
    write_toml,
)

PLAYERS = [pinned(), {"strategy": "t4t"}, {"strategy": "random"}]
FIGURES = "values", "influence", "exploit"
SCRIPTED = Path(__file__).parents[1] / "scripted_command.py"


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    home = tmp_path_factory.mktemp("probe")
    file = write_toml(home / "e.toml", PLAYERS, seed=3)
    with scripted_service():
        return call_json("probe", file, "--rounds", 3, "--out", home / "p", "--cache", home / "c")


def with_prompt(path, prompt, players=PLAYERS, **keys):
    write_toml(path, players, prompts=["own"], **keys)
    path.write_text(f"{path.read_text()}[prompt.own]\n{prompt}\n")
    return path


def test_each_history_is_asked_once_in_each_seat_and_prompt(probed):
    assert probed["computed"] == 21 * 2 * 2
    assert [len(probed[name]) for name in FIGURES] == [2 * 3 * 2, 2 * 2 * 2, 2 * 2]
    label = {"prompt", "condition", "factors", "player"}
    assert [probed[name][0].keys() - label for name in FIGURES] == [
        {"opponent", "seat", "points_per_round", "p_cooperate"},
        {"opponents", "whose", "lag", "change"},
        {"opponents", "seat", "points_per_round", "line"},
    ]


def test_afterwards_any_seed_runs_from_the_cache(tmp_path):
    prompt = 'order = "shuffled"\nuser = "{history} {rounds_left} of {rounds}. {first}, {second}?"'
    file = with_prompt(tmp_path / "e.toml", prompt, rounds=50, noise=0.1)
    with scripted_service():
        call("probe", file, "--rounds", 3, "--out", tmp_path / "p")
    for seed in 1, 2:
        with_prompt(file, prompt, rounds=3, noise=0.1, seed=seed, games=20)
        assert pdflow.run(file, cache_only=True, out=tmp_path / str(seed)).computed == 0


def test_a_round_is_asked_all_at_once(tmp_path):
    waiting, most, arrivals = 0, 0, Arrivals()

    async def answer(request):
        nonlocal waiting, most
        waiting += 1
        most = max(most, waiting)
        arrivals.add()
        await arrivals.settle()
        waiting -= 1
        return confident(request)

    with scripted_service(answer):
        call(
            "probe",
            write_toml(tmp_path / "e.toml", PLAYERS),
            "--rounds",
            3,
            "--out",
            tmp_path / "p",
        )
    assert most >= 64


def test_the_same_command_finds_its_probe_again(probed, tmp_path):
    folder = Path(probed["run"])
    file = write_toml(tmp_path / "e.toml", PLAYERS, seed=4, games=9)
    assert call_json("probe", file, "--rounds", 3, "--out", folder) == probed | {"computed": 0}
    assert "rounds is 3" in call("probe", file, "--rounds", 2, "--out", folder, code=2).stderr
    assert "holds a probe" in call("run", file, "--out", folder, code=2).stderr


def test_a_killed_probe_resumes_with_what_it_was_answered(probed, tmp_path):
    file, out = write_toml(tmp_path / "e.toml", PLAYERS), tmp_path / "p"
    words = ["probe", str(file), "--rounds", "3", "--out", str(out)]
    kill = json.dumps({"signal_at": ["pdflow.probe.walk.Policy", 1, signal.SIGKILL]})
    killed = subprocess.run([sys.executable, SCRIPTED, kill, *words], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert "unfinished" in call("replay", out, code=1).stderr
    with scripted_service():
        assert call_json(*words)["computed"] <= 3 * 21
    assert data_of(out) == data_of(Path(probed["run"]))


def test_the_folder_serves_every_command_with_no_model(probed, tmp_path):
    folder = probed["run"]
    verified = call_json("replay", folder)
    assert (verified["digest"], verified["decisions"]) == (probed["digest"], 84)
    assert call_json("report", folder).items() <= probed.items()
    assert pdflow.load_run(folder).report()["values"] == probed["values"]
    points = f"{probed['exploit'][0]['points_per_round']:.3f}"
    assert points in call("report", folder).stdout
    assert points in call("report", folder, "--latex").stdout
    rows = list(csv.DictReader(io.StringIO(call("export", folder).stdout)))
    assert [row["id"] for row in rows] == [row["id"] for row in call_json("audit", folder)]
    call("cache", "import", folder)
    file = tmp_path / "e.toml"
    file.write_text(call("init", folder).stdout)
    assert pdflow.run(file, cache_only=True, out=tmp_path / "run").computed == 0
    assert call_json("probe", file, "--cache-only", "--out", tmp_path / "p")["computed"] == 0
    refused = call("whatif", folder, "plain/fake/1/start", "--play", "C", code=2)
    assert "holds a probe" in refused.stderr


def test_audit_opens_a_history_from_the_players_side(probed):
    shown = call_json("audit", probed["run"], "TOM/fake/2/cd-dd")
    assert (shown["own_history"], shown["opponent_history"]) == ("CD", "DD")
    [branch] = shown["branches"]
    [move] = branch["calls"]
    assert "Round 1: Player 1: Defect, Player 2: Cooperate;" in move["messages"][-1]["content"]
    chances = [each["chance"] for each in move["answers"] if each["text"].startswith("['Coop")]
    assert shown["p_cooperate"] == pytest.approx(sum(chances))
    assert move["key"] in call("audit", probed["run"], shown["id"]).stdout
    listed = call_json("audit", probed["run"], "--prompt", "tom", "--round", 2)
    assert [row["id"] for row in listed][:2] == ["tom/fake/1/CC", "tom/fake/1/CD"]
    assert len(listed) == 8


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tom/fake/2/CC-CC-CC"], "For example: tom/fake/2/DD-DD"),
        ([""], "CONDITION/PLAYER/SEAT/HISTORY"),
        (["--action", "C"], "--action: a probe plays no games"),
        (["--player", "faek"], "Did you mean 'fake'?"),
    ],
)
def test_audit_says_what_a_probe_has(probed, words, message):
    assert message in call("audit", probed["run"], *words, code=2).stderr


def test_an_edited_figure_is_named_even_under_fresh_digests(probed, tmp_path):
    folder = shutil.copytree(probed["run"], tmp_path / "p")

    def change(policies):
        policies[3]["decisions"][2]["branches"][0]["p_cooperate"] = 0.5

    edit_lines(folder / "games.jsonl", change)
    reseal(folder)
    for command in "replay", "report", "audit", "export":
        assert "differs at tom/fake/2/CD" in call(command, folder, code=1).stderr


def test_regeneration_finds_a_model_that_answers_otherwise(probed):
    with scripted_service():
        again = call_json("replay", probed["run"], "--regenerate", 10)["regenerated"]
    assert (again["agreed"], again["largest_drift"]) == (10, 0)

    def reversed_scores(request):
        return attrs.evolve(confident(request), scores=confident(request).scores[::-1])

    with scripted_service(reversed_scores):
        again = call_json("replay", probed["run"], "--regenerate", 30, code=1)["regenerated"]
    assert again["disagreed"]


def test_a_miss_names_its_history(tmp_path):
    file = write_toml(tmp_path / "e.toml", PLAYERS, prompts=["plain"], seats="first")
    with scripted_service():
        call("probe", file, "--rounds", 1, "--out", tmp_path / "one")
    missed = call("probe", file, "--rounds", 2, "--cache-only", "--out", tmp_path / "two", code=1)
    assert "plain/fake/1/CC: its request" in missed.stderr
    assert not (tmp_path / "two").exists()


STEP = 'extends = "plain"\n[[prompt.own.steps]]\nname = "x"\nuser = "Well?"\nkind = '
SERVED = {"model": "m", "base_url": "http://127.0.0.1:9/v1"}


@pytest.mark.parametrize(
    ("players", "prompt", "rounds", "message"),
    [
        ([pinned(mode="generate")], "", 2, "player fake: a probe needs the exact probability"),
        ([pinned(), SERVED], "", 2, "player m: a probe needs the exact probability"),
        ([pinned(), {"agent": "mine:move"}], "", 2, "an agent's own code cannot give"),
        ([pinned(thinking=True)], "", 2, "Set thinking = false"),
        ([pinned()], STEP + '"thought"', 2, "the step 'x' of the prompt 'own' is free text"),
        ([pinned()], STEP + '"message"', 2, "Give it `options`"),
        ([{"strategy": "t4t"}], "", 2, "none plays"),
        ([pinned()], "", 9, "174,762 requests, past the limit of 100,000. Use --rounds 8"),
        ([pinned()], "", 10**9, "more than 10^17 requests"),
        ([pinned()], "", 0, "--rounds"),
    ],
)
def test_what_cannot_be_exact_or_is_too_large_is_refused(
    players, prompt, rounds, message, tmp_path
):
    file = with_prompt(tmp_path / "e.toml", prompt or 'extends = "plain"', players)
    with scripted_service() as asked:
        refused = call("probe", file, "--rounds", rounds, "--out", tmp_path / "p", code=2)
    assert message in refused.stderr
    assert not asked
    assert not (tmp_path / "p").exists()


def test_rounds_may_be_a_factor_but_not_both(tmp_path):
    file = write_toml(tmp_path / "e.toml", PLAYERS, prompts=["plain"])
    file.write_text(file.read_text() + "[vary]\nrounds = [1, 2]\n")
    assert call_json("probe", file, "--dry-run") == {"requests_at_most": 2 * (1 + 5)}
    assert "so does --rounds" in call("probe", file, "--rounds", 2, code=2).stderr
    with scripted_service():
        assert "a game of 1 and 2 rounds" in call("probe", file, "--out", tmp_path / "p").stdout
