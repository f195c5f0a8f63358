"""Long prompts are held as what is new in each, and come back exactly."""

import random
import tracemalloc

import attrs
import pytest

from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Entry, Message, Request
from pdflow_replay.packing import Entries
from support import identity, make_run, scripted

PADDING = "Think it over with care. " * 40


def growing(shape, name, rounds):
    for round in range(1, rounds + 1):
        past = [f"{name} {n} é\ud800 {PADDING[: 200 + n]}" for n in range(round)]
        texts = {"chat": past, "window": past[-25:], "history": [f"Round {round}: {past}?"]}[shape]
        messages = tuple(Message(("user", "assistant")[len(t) % 2], t) for t in texts)
        request = Request(identity(), messages, "", ("Yes", "No"), None)
        completion = scripted(request)
        rendered = None if round % 7 == 0 else completion.rendered_prompt
        yield Entry(request, attrs.evolve(completion, rendered_prompt=rendered))


@pytest.mark.parametrize("shape", ["chat", "window", "history"])
def test_entries_come_back_exactly_in_any_order(shape):
    entries, wanted = Entries(), {}
    for pair in zip(growing(shape, "a", 100), growing(shape, "b", 100), strict=True):
        for thread, entry in enumerate(pair):
            entries.add(entry, thread)
            wanted[entry.request.key] = entry
    assert list(entries) == list(wanted)
    for key in [*random.Random(0).sample(list(wanted), len(wanted)), *wanted]:
        assert entries[key].encode() == wanted[key].encode()
    assert "absent" not in entries


def held_by_entries(folder, rounds, prompt):
    run = make_run(
        folder / str(rounds),
        players=[{"model": "lab/m", "mode": "choice"}, {"strategy": "t4t"}],
        prompts=["long"],
        prompt={"long": prompt},
        rounds=rounds,
        games=1,
        seats="first",
        self_play=False,
    )
    stored = StoredRun(run)
    assert stored.games
    tracemalloc.start()
    try:
        assert len(stored.entries) == rounds
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "prompt",
    [
        {"conversation": True, "user": "Round {round}. {total} points. " + PADDING},
        {"user": "Round {round}. {history} Your move?", "history_line": "{round}: " + PADDING},
    ],
)
def test_an_open_run_grows_with_its_rounds_and_not_with_their_square(tmp_path, monkeypatch, prompt):
    monkeypatch.setattr("pdflow_replay.packing._RECENT", 2)
    short, long = (held_by_entries(tmp_path, rounds, prompt) for rounds in (30, 90))
    assert long < 4 * short
