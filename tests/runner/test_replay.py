"""Replay against every kind of edit."""

import json
import shutil

import attrs
import pytest

import pdflow
from pdflow.parser.parser import PARSER_VERSION, Reading
from pdflow.prompts import builtin
from pdflow_cache.canonical import sha256
from pdflow_replay.folder import COMPLETIONS, DATA_FILES, FORMAT_VERSION, GAMES, MANIFEST, RunFolder
from support import call, call_json, edit_lines, make_run, pinned, reseal, saying

KEYS = {
    "players": [pinned(name="a"), pinned(name="b", mode="generate"), {"strategy": "random"}],
    "prompts": ["tom"],
    "rounds": 3,
    "games": 1,
    "seats": "first",
    "self_play": False,
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Its games are a against b, a against random, and b against random."""
    return make_run(tmp_path_factory.mktemp("replay") / "run", **KEYS)


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def divergence(run):
    with pytest.raises(pdflow.DivergenceError) as caught:
        pdflow.replay(run)
    return caught.value


def flip(game, seat, round, fields=("actions", "intended")):
    for field in fields:
        moves = list(game[field][seat - 1])
        moves[round - 1] = "DC"[moves[round - 1] == "D"]
        game[field][seat - 1] = "".join(moves)


def test_a_sound_run_prints_its_digest(run):
    digest = pdflow.load_run(run).digest
    assert call("replay", run).stdout.splitlines()[-1] == digest
    assert pdflow.replay(run) == pdflow.Verification(digest, 3, 18, ())


GAME_EDITS = [
    (lambda g: flip(g[0], 1, 2), "tom/a/b/1/2/1", "action"),
    (lambda g: flip(g[0], 2, 3), "tom/a/b/1/3/2", "action"),
    (lambda g: flip(g[1], 2, 3), "tom/a/random/1/3/2", "action"),
    (lambda g: flip(g[1], 2, 1, ["intended"]), "tom/a/random/1/1/2", "intended"),
    (lambda g: g[0]["decisions"][2].update(p_cooperate=0.5), "tom/a/b/1/2/1", "p_cooperate"),
    (lambda g: g[0]["decisions"][2].update(valid_mass=1.0), "tom/a/b/1/2/1", "valid_mass"),
    (lambda g: g[0]["decisions"][2].update(draw=0.5), "tom/a/b/1/2/1", "draw"),
    (lambda g: g[0]["decisions"][2].update(status="partial"), "tom/a/b/1/2/1", "status"),
    (lambda g: g[0]["decisions"][2].update(prediction=None), "tom/a/b/1/2/1", "prediction"),
    (
        lambda g: g[0]["decisions"][1]["attempts"][0]["reading"].update(rule="mine"),
        "tom/a/b/1/1/2",
        "attempts[1].reading.rule",
    ),
    (lambda g: g[1].update(points=[99, 0]), "tom/a/random/1", "points[1]"),
    (lambda g: g[1]["decisions"].pop(), "tom/a/random/1/3/1", "round"),
    (lambda g: g[1]["decisions"].reverse(), "tom/a/random/1", "decisions[1].round"),
    (lambda g: g[1].update(note="extra"), "tom/a/random/1", "its form"),
    (lambda g: g[1].update(actions="CD"), "tom/a/random/1", "its form"),
    (lambda g: g[1]["actions"].append(g[1]["actions"].pop() + "C"), "tom/a/random/1", "actions[2]"),
    (lambda g: g.pop(1), "tom/a/random/1", "game"),
    (lambda g: g.reverse(), "tom/a/b/1", "game"),
    (lambda g: g.pop(), "tom/b/random/1", "line 3"),
    (lambda g: g.append(g[0]), None, "line 4"),
]


def forge_scores(entries):
    entry = entries[0]
    entry["completion"]["scores"][0] -= 1
    entry["checksum"] = sha256({key: entry[key] for key in entry.keys() - {"checksum"}})


COMPLETION_EDITS = [
    (lambda e: e[0]["completion"].update(scores=[-1.0] * 4), "tom/a/b/1/1/1", "line 1"),
    (lambda e: e[0]["completion"].update(rendered_prompt="x"), "tom/a/b/1/1/1", "line 1"),
    (lambda e: e[0]["completion"].pop("text"), "tom/a/b/1/1/1", "the text of line 1"),
    (lambda e: e[1]["completion"].update(text="Defect!"), "tom/a/b/1/1/2", "line 2"),
    (lambda e: e[1].update(key="0" * 64), "tom/a/b/1/1/2", "key (line 2)"),
    (
        lambda e: e[0]["request"]["messages"][1].update(content="Defect!"),
        "tom/a/b/1/1/1",
        "request.messages[2].content",
    ),
    (lambda e: e.pop(0), "tom/a/b/1/1/1", "request."),
    (lambda e: e.pop(), "tom/b/random/1/3/1", "key"),
    (lambda e: e.append(e[0]), None, "line "),
]


@pytest.mark.parametrize("resealed", [False, True])
@pytest.mark.parametrize(
    ("file", "edit", "decision", "field"),
    [(GAMES, *each) for each in GAME_EDITS] + [(COMPLETIONS, *each) for each in COMPLETION_EDITS],
)
def test_an_edit_is_named_by_file_decision_and_field(run, file, edit, decision, field, resealed):
    edit_lines(run / file, edit)
    if resealed:
        reseal(run)
    found = divergence(run)
    assert (found.file, found.decision, found.field[: len(field)]) == (file, decision, field)
    assert MANIFEST not in str(found)


def test_scores_forged_with_their_checksum_contradict_the_game(run):
    edit_lines(run / COMPLETIONS, forge_scores)
    reseal(run)
    assert divergence(run).decision == "tom/a/b/1/1/1"


def test_the_command_exits_1_with_recorded_beside_expected(run):
    edit_lines(run / GAMES, lambda games: games[0]["decisions"][0].update(status="partial"))
    done = call("replay", run, "--json", code=1)
    assert 'recorded: "partial"\n  expected: "ok"' in done.stderr
    said = json.loads(done.stdout)
    assert (said["ok"], said["divergence"]["decision"]) == (False, "tom/a/b/1/1/1")


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: m["experiment"].update(seed=1),
        lambda m: m["experiment"].update(games=2),
        lambda m: m["experiment"]["payoffs"].update(reward=4),
        lambda m: m["experiment"]["prompts"][0].update(user="?"),
        lambda m: m["experiment"]["players"][0]["decoding"].update(retries=9),
        lambda m: m["experiment"]["players"][2].update(strategy="python"),
        lambda m: m["models"]["a"].update(name="lab/famous"),
        lambda m: m["models"].pop("a"),
        lambda m: m["versions"].update(torch="1"),
        lambda m: m["files"].update({"../elsewhere": ""}),
        lambda m: m.update(digest="sha256:0"),
        lambda m: m.update(parser=0),
        lambda m: m.update(note="extra"),
        lambda m: m.pop("checksum"),
        lambda m: m.pop("format"),
    ],
)
def test_an_edit_to_the_manifest_names_the_manifest(run, edit):
    manifest = json.loads((run / MANIFEST).read_text())
    edit(manifest)
    (run / MANIFEST).write_text(json.dumps(manifest))
    assert MANIFEST in call("replay", run, code=1).stderr
    assert MANIFEST in call("audit", run, code=1).stderr


def test_a_manifest_cannot_show_a_reader_another_value(run):
    text = (run / MANIFEST).read_text()
    (run / MANIFEST).write_text(text.replace('"seed": 0', '"seed": 7, "seed": 0'))
    assert "a key stands twice" in call("replay", run, code=1).stderr


def test_an_experiment_file_is_not_taken_for_checked(run):
    assert "only --regenerate" in call("replay", run, "--experiment", "e.toml", code=2).stderr


@pytest.mark.parametrize("file", [MANIFEST, *DATA_FILES])
def test_truncation_anywhere_or_a_missing_file(run, file):
    data = (run / file).read_bytes()
    for length in (0, 1, len(data) // 2, data.index(b"\n") + 1, len(data) - 2, None):
        (run / file).unlink() if length is None else (run / file).write_bytes(data[:length])
        for read in (pdflow.replay, pdflow.load_run):
            with pytest.raises(pdflow.RecordError, match=file):
                read(run)


@pytest.mark.parametrize("file", [MANIFEST, *DATA_FILES])
def test_a_link_is_not_followed(run, original, file):
    (run / file).unlink()
    (run / file).symlink_to(original / file)
    assert "not a plain file" in call("replay", run, code=1).stderr


@pytest.mark.parametrize(
    "edit",
    [
        lambda g: g[0].update(points=[99, 0]),
        lambda g: g[0]["decisions"][0].update(p_cooperate=7),
        lambda g: g[0]["decisions"][0].update(valid_mass=None),
        lambda g: g[0]["decisions"].append(g[0]["decisions"][0] | {"attempts": []}),
    ],
)
def test_no_figure_is_taken_from_an_impossible_game(run, edit):
    edit_lines(run / GAMES, edit)
    reseal(run)
    with pytest.raises(pdflow.RecordError, match=r"games\.jsonl is damaged: line 1"):
        pdflow.load_run(run).rows()


def test_converted_line_ends_and_a_lost_log_do_no_harm(run, original):
    (run / "log.jsonl").unlink()
    for path in run.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert pdflow.replay(run) == pdflow.replay(original)
    assert pdflow.load_run(run).rows() == pdflow.load_run(original).rows()


@pytest.mark.parametrize("change", [{"format": FORMAT_VERSION + 1}, {"parser": PARSER_VERSION + 1}])
def test_a_run_from_the_future_asks_for_an_upgrade(run, change):
    reseal(run, **change)
    assert "Upgrade pdflow" in call("replay", run, code=1).stderr


def test_what_is_no_run_is_bad_input(tmp_path):
    assert "is not a run" in call("replay", tmp_path, code=2).stderr


def test_a_run_outlives_a_change_to_the_built_in_prompts(run, tmp_path, monkeypatch):
    before = pdflow.replay(run)
    changed = attrs.evolve(builtin.BUILT_IN["tom"], user="Reworded: {history}", system="")
    monkeypatch.setitem(builtin.BUILT_IN, "tom", changed)
    assert pdflow.replay(run) == before
    assert RunFolder(make_run(tmp_path / "new", **KEYS)).manifest.digest != before.digest


def test_a_run_outlives_a_change_to_the_parser_with_a_notice(tmp_path, monkeypatch):
    run = make_run(tmp_path / "old", saying("Hm", "['Defect', 'Defect']"), **KEYS)
    digest = pdflow.replay(run).digest
    monkeypatch.setattr(
        "pdflow.parser.parser.read_reply", lambda *_, **__: Reading("C", "C", "new", (0, 1))
    )
    assert divergence(run).decision == "tom/a/b/1/1/2"

    for module in ("runner.replay", "runs.stored"):
        monkeypatch.setattr(f"pdflow.{module}.PARSER_VERSION", PARSER_VERSION + 1)
    verified = call_json("replay", run)
    assert verified["digest"] == digest
    assert len(verified["notices"]) == 12
    assert verified["notices"][1].startswith("tom/a/b/1/1/2: attempt 2 was read as action D")
    courses = call_json("whatif", run, "tom/b/random/1/1/1", "--play", "D")
    assert courses["whatif"] == courses["recorded"]
