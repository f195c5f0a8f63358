"""Any matrix and crossed factors, from the keys to the games that are played."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pdflow
from generators import matrices, seeds
from pdflow.games.matrix import OUTCOMES
from pdflow_cache.request import Completion
from support import call, call_json, make_run, pinned, rows_of, scripted, scripted_service

SMALL = {"rounds": 4, "games": 1, "seats": "first", "self_play": False, "prompts": ["neutral"]}
PLAYERS = [pinned(name="a"), {"strategy": "t4t"}]
_runs = itertools.count()


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    folder = tmp_path_factory.mktemp("factors")

    def play(answer=scripted, **keys):
        return make_run(folder / str(next(_runs)), answer, **SMALL | {"players": PLAYERS} | keys)

    return play


@settings(max_examples=15)
@given(matrices)
def test_swapping_the_seats_and_transposing_mirrors_a_game(play, matrix):
    cells = dict(zip(OUTCOMES, matrix.cells, strict=True))
    transposed = {name[::-1]: cell[::-1] for name, cell in cells.items()}
    greedy = {"decoding": {"temperature": 0}}
    one = rows_of(play(payoffs=cells, **greedy))
    other = rows_of(play(payoffs=transposed, players=PLAYERS[::-1], **greedy))

    def seen(rows):
        return {(r["player"], r["round"]): (r["action"], r["points"], r["key"]) for r in rows}

    assert seen(one) == seen(other)
    for row in one:
        moves = (row["action"] + row["opponent_action"])[:: 3 - 2 * row["seat"]]
        assert row["points"] == cells[moves][row["seat"] - 1]


@settings(max_examples=15)
@given(
    st.sampled_from(["fixed", "reversed", "shuffled"]),
    st.sampled_from(["choice", "generate"]),
    seeds,
)
def test_order_never_changes_what_a_label_means(play, order, mode, seed):
    asked = []

    def always_f(request):
        asked.append(request.messages[-1].content)
        if request.answers:
            return Completion("", tuple(-50.0 * (a != "F") for a in request.answers))
        return Completion("", text="F")

    keys = {"vary": {"order": [order]}, "decoding": {"mode": mode}, "seed": seed, "rounds": 30}
    assert {row["action"] for row in rows_of(play(always_f, **keys), player="a")} == {"D"}
    named_first = {text.rpartition("take, ")[2][0] for text in asked}
    assert named_first == {"fixed": {"J"}, "reversed": {"F"}, "shuffled": {"J", "F"}}[order]


@settings(max_examples=10)
@given(seeds, st.permutations([0.0, 0.2, 0.4]))
def test_adding_a_level_changes_no_other_conditions_games(play, seed, levels):
    def games(noise):
        rows = rows_of(play(seed=seed, vary={"noise": noise, "temperature": [0.5, 2]}))
        return {row["id"]: row for row in rows}

    few, more = games(levels[1:]), games(levels)
    assert len(more) == 1.5 * len(few) and few == {id: more[id] for id in few}


def test_conditions_that_send_the_same_request_pay_once(tmp_path):
    keys = SMALL | {"players": PLAYERS, "rounds": 1, "vary": {"temperature": [0.2, 1.0]}}
    with scripted_service() as sent:
        run = pdflow.run(pdflow.Experiment(**keys), out=tmp_path / "run")
        decision = "neutral,temperature=0.2/a/t4t/1/1/1"
        assert call_json("whatif", run.path, decision, "--play", "D")
    assert len(sent) == 1
    assert call_json("audit", run.path, decision)["factors"] == {"temperature": "0.2"}
    header, first, *_ = call("export", run.path).stdout.splitlines()
    assert header.endswith(",temperature") and first.endswith(",0.2")


def test_every_placeholder_is_right_from_seat_2(play):
    sent = []

    def defecting(request):
        sent.append(request.messages[0].content)
        return Completion("", (-50.0, 0.0))

    user = (
        "{history}|{total} {opponent_total}|{cooperations} {defections} {opponent_cooperations} "
        "{opponent_defections}|{rounds_played} {rounds_left} {rounds_shown}|{points_CD} "
        "{opponent_points_CD}|{last_action} {opponent_last_action}|{mood} {opponent_mood}"
    )
    line = "{points} {opponent_points} {points1} {points2} {total}"
    play(
        defecting,
        prompts=["own"],
        prompt={"own": {"user": user, "history_line": line, "history_empty": "none"}},
        payoffs={"CC": [1, 2], "CD": [3, 4], "DC": [5, 6], "DD": [7, 8]},
        variables={"mood": "{total}"},
        history_window=1,
        players=[{"strategy": "t4t", "variables": {"mood": "fair"}}, pinned()],
    )
    assert sent[0] == "none|0 0|0 0 0 0|0 4 0|6 5| |0 fair"
    assert sent[3] == "8 7 7 8 20|20 17|0 3 1 2|3 1 1|6 5|Defect Defect|20 fair"


def test_a_player_keeps_its_own_prompt(play):
    players = [pinned(name="a", prompt="tom"), pinned(name="b")]
    rows = rows_of(play(prompts=["plain"], players=players))
    assert {(row["player"], bool(row["prediction"])) for row in rows} == {("a", True), ("b", False)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"payoffs": {"CC": [1, 1], "CD": [0, 0], "DD": [1, 1]}}, "DC: this cell is missing"),
        ({"payoffs": "stag-hnut"}, "Did you mean 'stag-hunt'"),
        ({"payoffs": "battle-of-the-sexes", "prompts": ["plain"]}, 'Use the prompt "neutral"'),
        ({"payoffs": {"lower_is_better": True}, "prompts": ["tom"]}, 'Use the prompt "neutral"'),
        ({"variables": {"unit": "x"}}, "unit: it is used by no prompt"),
        ({"variables": {"total": "x"}}, "would hide the placeholder"),
        ({"vary": {"temprature": [0, 1]}}, "Did you mean 'temperature'"),
        ({"vary": {"noise": []}}, "noise: write 1 to"),
        ({"vary": {"noise": [0.1, 0.1]}}, "repeated"),
        ({"vary": {"noise": {"a/b": 0.1}}}, "cannot be part of a decision id"),
        ({"vary": {"noise": {"": 0.1}}}, "a level is empty"),
        ({"vary": {"games": [1, 2]}}, "games cannot be varied"),
        ({"vary": dict.fromkeys(["seed", "rounds"], tuple(range(1, 41)))}, "1,600 conditions"),
        ({"baseline": "nuetral"}, "Did you mean 'neutral'"),
        ({"vary": {"prompt": {"a": {"system": "A"}}}}, "prompt cannot be varied"),
        ({"vary": {"extra_body": {"a": {"effort": "low"}}}}, "Enter a player for each"),
        ({"vary": {"label": [["A", "B"]]}}, "Did you mean 'labels'"),
        ({"vary": {"round": [1, 2]}}, "Did you mean 'rounds'"),
        ({"vary": {"lower-is-better": [True]}}, "Did you mean 'lower_is_better'"),
        ({"vary": {"decoding": {"top_p": [0.5, 1]}}}, "write top_p = .* directly under"),
        ({"vary": {"payoffs": {"reward": [3, 4]}}}, "write reward = .* directly under"),
        ({"lower_is_better": True}, r"Move it under \[payoffs\]"),
        ({"vary": {"frame": {"a": {}, "b": {"noise": 0}}}}, "'a' and 'b' make the same games"),
    ],
)
def test_bad_input_is_refused_with_its_key_and_cause(keys, message):
    with pytest.raises(pdflow.InputError, match=message):
        pdflow.Experiment(**SMALL | {"players": PLAYERS} | keys)


def test_a_varied_variable_must_reach_some_model():
    def experiment(user):
        players = [pinned(variables={"mood": "calm"}), {"strategy": "t4t"}]
        keys = {"prompts": ["own"], "prompt": {"own": {"user": user}}, "players": players}
        return pdflow.Experiment(**SMALL | keys, vary={"mood": ["glad", "sad"]})

    assert "2 games" in repr(experiment("{mood} {opponent_mood}"))
    with pytest.raises(pdflow.InputError, match="mood: the levels 'glad' and 'sad' make the same"):
        experiment("{mood}")


@pytest.mark.parametrize(
    ("factor", "level"), [("भाषा", "हिंदी"), ("mood", "می\u200cخواهم"), ("mood", 'a "b" #1%20')]
)
def test_names_in_any_script_make_ids(play, factor, level):
    prompts = {"prompts": ["own"], "prompt": {"own": {"user": f"{{{factor}}}"}}}
    run = play(vary={factor: [level]}, **prompts)
    assert call_json("audit", run, f"own,{factor}={level}/a/t4t/1/1/1")["factors"] == {
        factor: level
    }


def test_a_named_game_read_as_penalties_is_warned_of():
    vary = {"payoffs": ["stag-hunt"], "lower_is_better": [False, True]}
    [warning] = pdflow.Experiment(**SMALL, players=PLAYERS, vary=vary)._setup.warnings
    assert "the points of stag-hunt are read as penalties" in warning
