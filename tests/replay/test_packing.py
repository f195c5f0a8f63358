"""Long prompts are stored as what they add, and come back exactly."""

import hashlib
import json
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pdflow
from pdflow_cache.request import Completion, Entry, Message, Request
from pdflow_replay import packing
from pdflow_replay.folder import COMPLETIONS, RunFolder
from pdflow_replay.splices import parts, splice
from support import call_json, edit_lines, identity, make_run, pinned, reseal

ONE_GAME = {"games": 1, "prompts": ["own"], "seats": "first", "self_play": False}
PLAYERS = [pinned(), {"strategy": "random"}]
stretches = st.sampled_from(["a" * 40, "ab" * 30, "Round 1: Cooperate; " * 3, "é\n", "\ud800"])
texts = st.lists(stretches | st.text(max_size=40), max_size=8).map("".join)
messages = st.builds(Message, st.sampled_from(["user", "assistant"]), texts)


@given(texts, texts)
def test_any_text_comes_back_from_its_pieces(old, new):
    assert "".join(parts(old, splice(old, new))) == new


@given(st.lists(st.tuples(st.lists(messages, max_size=4), st.none() | texts, st.booleans())))
def test_any_lines_come_back(entries):
    packer, unpacker = packing.Packer(), packing.Unpacker()
    with mock.patch.object(packing, "WHOLE_UP_TO", 100):
        for said, rendered, thread in entries:
            entry = Entry(Request(identity(), tuple(said), "", None, None), Completion(rendered))
            line = entry.encode()
            assert unpacker.unpack(packer.pack(entry, line, thread) + "\n") == line + "\n"


def long_run(path, rounds, prompt=None, **keys):
    own = {"own": {"extends": "plain", **(prompt or {})}}
    return make_run(path, players=PLAYERS, rounds=rounds, prompt=own, **ONE_GAME, **keys)


@pytest.mark.parametrize(
    ("prompt", "keys"),
    [
        ({}, {}),
        ({"user": "Round {round}. So far: {history} Round {round} is next."}, {}),
        ({"history_line": "you chose {action}, and they chose {opponent_action}"}, {}),
        ({"system": "So far: {history}", "user": "Round {round}?"}, {}),
        ({}, {"history_window": 80}),
    ],
)
def test_a_late_round_takes_no_more_room_than_an_early_one(tmp_path, prompt, keys):
    run = long_run(tmp_path / "run", 200, prompt, **keys)
    sizes = list(map(len, (run / COMPLETIONS).read_text().splitlines()))
    assert sum(sizes[-50:]) / 50 < 1100


@pytest.fixture
def run(tmp_path):
    return long_run(tmp_path / "run", 40)


def test_the_digest_names_the_content_and_not_its_packing(run, tmp_path):
    with mock.patch.object(packing, "WHOLE_UP_TO", 10**9):
        whole = long_run(tmp_path / "whole", 40)
    stored, unpacked = ((each / COMPLETIONS).read_bytes() for each in (run, whole))
    assert stored != unpacked
    assert pdflow.replay(run) == pdflow.replay(whole)
    digest = "sha256:" + hashlib.sha256(unpacked).hexdigest()
    assert RunFolder(run).manifest.files[COMPLETIONS] == digest
    last = "own/fake/random/1/40/1"
    assert call_json("audit", run, last) == call_json("audit", whole, last)


def test_format_1_has_no_packed_lines(run):
    manifest = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps(manifest | {"format": 1}))
    with pytest.raises(pdflow.DivergenceError, match=COMPLETIONS):
        pdflow.load_run(run)


def content(entries):
    return entries[-1]["request"]["messages"][-1]["content"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda e: e[-1].update(back=0),
        lambda e: e[-1].update(back=2),
        lambda e: e[-1].update(back=999),
        lambda e: e[-1].update(back="1"),
        lambda e: e[-1].update(request=None),
        lambda e: e[-1]["completion"].update(rendered_prompt="whole"),
        lambda e: content(e).append(content(e)[0]),
        lambda e: content(e).append([0, 10**12]),
        lambda e: e[-1]["request"]["messages"][-1].update(more=1),
        lambda e: content(e).append(7),
        lambda e: content(e).append("Defect!"),
    ],
)
def test_an_edit_to_a_packed_line_is_found(run, edit):
    edit_lines(run / COMPLETIONS, edit)
    for read in (pdflow.replay, pdflow.load_run):
        with pytest.raises(pdflow.RecordError, match=COMPLETIONS):
            read(run)


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("games.jsonl", lambda games: games[0]["decisions"][0].update(p_cooperate=0.5)),
        (COMPLETIONS, lambda entries: entries.insert(0, entries[0])),
    ],
)
def test_a_file_that_changes_after_the_run_was_opened_gives_no_number(run, file, edit):
    opened = pdflow.load_run(run)
    edit_lines(run / file, edit)
    with pytest.raises(pdflow.DivergenceError, match=f"{file} differs, in its digest"):
        opened.report()


def test_a_run_that_is_swapped_whole_after_it_was_opened_gives_no_number(tmp_path):
    run = long_run(tmp_path / "run", 2)
    opened = pdflow.load_run(run)
    edit_lines(run / "games.jsonl", lambda games: games[0]["decisions"][0].update(draw=0.5))
    reseal(run)
    with pytest.raises(pdflow.DivergenceError, match="its digest"):
        opened.rows()
