import asyncio
import threading
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

import generators as some
from pdflow.runner import locating
from pdflow.runner.audit import find
from pdflow.runner.driver import Lineup
from pdflow.runner.whatif import deviate
from pdflow.runs.rows import rows
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Completion
from support import (
    call,
    call_json,
    edit_lines,
    make_run,
    pinned,
    reseal,
    saying,
    scripted,
    scripted_service,
)

ONE_GAME = {"rounds": 4, "games": 1, "prompts": ["plain"], "seats": "first", "self_play": False}


@settings(max_examples=30)
@given(some.experiments, st.data())
def test_the_real_move_repeats_the_game_and_another_keeps_its_past(tmp_path_factory, keys, data):
    run = StoredRun(make_run(tmp_path_factory.mktemp("whatif") / "run", **keys))
    row = data.draw(st.sampled_from(list(rows(run))))
    place, asked = find(run, row["id"]), []

    async def complete(request):
        asked.append(request)
        return scripted(request)

    lineup = Lineup(run.design, run.manifest.models, complete)
    assert asyncio.run(deviate(run, lineup, place, row["action"])) == place.record
    assert asked == []

    opposite = "DC"[row["action"] == "D"]
    other = asyncio.run(deviate(run, lineup, place, opposite))
    round, own, theirs = row["round"], row["seat"] - 1, 2 - row["seat"]
    then, now = place.record.actions, other.actions
    assert now[own][:round] == then[own][: round - 1] + opposite
    assert now[theirs][:round] == then[theirs][:round]
    assert len(now[0]) == len(then[0])


def test_both_courses_and_scores_stand_side_by_side(tmp_path):
    run = make_run(tmp_path / "run", players=[{"strategy": "t4t"}, {"strategy": "gt"}], **ONE_GAME)
    text = call("whatif", run, "plain/t4t/gt/1/2/1", "--play", "d").stdout
    assert [" ".join(line.split()) for line in text.splitlines()[3:]] == [
        "1 C C C C",
        "2 C C D C forced",
        "3 C C C D differs",
        "4 C C D D differs",
        "points 12 12 9 9",
    ]


def test_a_model_is_asked_once_for_what_the_run_lacks_and_the_run_stays(tmp_path):
    players = [{"strategy": "cooperate"}, pinned(mode="generate")]
    run = make_run(tmp_path / "run", saying("Cooperate"), players=players, **ONE_GAME)
    before = {path: path.read_bytes() for path in run.iterdir()}
    command = ("whatif", run, "plain/cooperate/fake/1/2/1", "--play", "D")
    with scripted_service(lambda request: Completion(text="Defect")) as asked:
        first, again = call_json(*command), call_json(*command)
    assert first["whatif"] == again["whatif"] == {"actions": ["CDCC", "CCDD"], "points": [8, 13]}
    assert (first["computed"], again["computed"], len(asked)) == (2, 0, 2)
    assert {path: path.read_bytes() for path in run.iterdir()} == before


def test_models_are_looked_for_off_the_event_loop(tmp_path):
    """Finding a folder's model may hash all its weights."""
    run = make_run(tmp_path / "run", players=[{"strategy": "t4t"}, pinned()], **ONE_GAME)
    threads, locate = [], locating._locate

    def noting(*arguments):
        threads.append(threading.current_thread())
        return locate(*arguments)

    with scripted_service(), mock.patch.object(locating, "_locate", noting):
        call("whatif", run, "plain/t4t/fake/1/2/1", "--play", "D")
        call("replay", run, "--regenerate", 1)
    assert len(threads) == 2 and threading.current_thread() not in threads


def test_a_game_that_does_not_repeat_itself_is_not_compared(tmp_path):
    run = make_run(tmp_path / "run", players=[{"strategy": "t4t"}, {"strategy": "gt"}], **ONE_GAME)
    forged = {"actions": ["CCC", "CCC"], "intended": ["CCC", "CCC"], "points": [9, 9]}
    edit_lines(run / "games.jsonl", lambda games: games[0].update(forged))
    reseal(run)
    done = call("whatif", run, "plain/t4t/gt/1/2/1", "--play", "D", code=1)
    assert "games.jsonl differs at plain/t4t/gt/1" in done.stderr
