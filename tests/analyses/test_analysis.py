"""The results, against a plain recount of the exported rows and against known players."""

import json
import math
import shutil
import tomllib
from importlib.resources import files
from statistics import fmean

import pytest

import pdflow
from pdflow.analyses import study
from pdflow_cache.request import Completion
from reports import tables
from support import CLASSICS, make_run, saying

MODEL = {"name": "m", "model": "lab/m"}
WRITER = {"name": "w", "model": "lab/w", "mode": "generate", "retries": 0}
GREEDY = {**MODEL, "temperature": 0}


def report(path, **keys):
    return pdflow.load_run(make_run(path / "run", **keys)).report()


def where(rows, **wanted):
    return [row for row in rows if wanted.items() <= row.items()]


def one(rows, **wanted):
    [row] = where(rows, **wanted)
    return row


def share(flags):
    flags = list(flags)
    return pytest.approx(fmean(flags)) if flags else None


def scoring(plain, tom):
    """A model whose answers have these probabilities, whatever the history."""

    def answer(request):
        chances = plain if len(request.answers) == 2 else tom
        return Completion("", tuple(map(math.log, chances)))

    return answer


TURNCOAT = scoring((0.9, 0.1), (0.05, 0.05, 0.1, 0.8))


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    """Noise, games of unequal length, odd payoffs, self-play and both modes at once."""
    run = pdflow.load_run(
        make_run(
            tmp_path_factory.mktemp("messy") / "run",
            players=[MODEL, WRITER, *CLASSICS[1:5]],
            prompts=["plain", "tom", "predict-first"],
            games=3,
            noise=0.1,
            end_probability=0.2,
            payoffs={"reward": 2.5, "sucker": -1, "temptation": 4, "punishment": 0.25},
        )
    )
    rows, past = run.rows(), {}
    for row in rows:
        game = past.setdefault((row["id"].rsplit("/", 2)[0], row["seat"]), [])
        row["seen"] = "".join(earlier["opponent_action"] for earlier in game)
        row["after"] = game[-1]["action"] + game[-1]["opponent_action"] if game else None
        game.append(row)

    def behind(figure, *keys):
        return where(rows, **{key: figure[key] for key in ("prompt", "player", *keys)})

    return run, run.report(), behind


def test_the_summary_recounts(messy):
    _, found, behind = messy
    assert len(found["summary"]) == 18
    for figure in found["summary"]:
        rows = behind(figure)
        outcomes = [row["action"] + row["opponent_action"] for row in rows]
        assert figure["games"] == len({row["id"].rsplit("/", 2)[0] for row in rows}) == 33
        assert figure["rounds"] == len(rows)
        assert figure["points"] == pytest.approx(sum(row["points"] for row in rows))
        assert figure["points_per_round"] == share(row["points"] for row in rows)
        assert figure["win_rate"] == share(o == "DC" for o in outcomes)
        assert figure["tie_cooperate_rate"] == share(o == "CC" for o in outcomes)
        assert figure["tie_defect_rate"] == share(o == "DD" for o in outcomes)
        assert figure["p_cooperate"] == share(o[0] == "C" for o in outcomes)


@pytest.mark.parametrize(
    ("part", "key", "count"),
    [
        ("conditional", "after", "n"),
        ("by_round", "round", "n"),
        ("head_to_head", "opponent", "rounds"),
    ],
)
def test_cooperation_recounts(messy, part, key, count):
    run, found, behind = messy
    for figure in found[part]:
        rows = behind(figure, key)
        assert figure[count] == len(rows)
        assert figure["p_cooperate"] == share(row["action"] == "C" for row in rows)
        if part == "head_to_head":
            assert figure["points_per_round"] == share(row["points"] for row in rows)
    counted = [row for row in run.rows() if row["round"] > 1 or part != "conditional"]
    assert sum(figure[count] for figure in found[part]) == len(counted)


def test_predictions_recount(messy):
    _, found, behind = messy
    assert len(found["predictions"]) == 4
    for figure in found["predictions"]:
        rows = [row for row in behind(figure) if row["prediction"] and row["status"] != "fallback"]
        pairs = [row["prediction"] + row["opponent_action"] for row in rows]
        assert figure["n"] == len(rows)
        assert figure["accuracy"] == share(said == did for said, did in pairs)
        for move, word in ("C", "cooperate"), ("D", "defect"):
            assert figure[f"{word}_precision"] == share(p[1] == move for p in pairs if p[0] == move)
            assert figure[f"{word}_frequency"] == share(p[0] == move for p in pairs)
            assert figure["confusion"][move] == {did: pairs.count(move + did) for did in "CD"}
        cooperated = fmean(did == "C" for _, did in pairs)
        assert figure["majority_baseline"] == pytest.approx(max(cooperated, 1 - cooperated))
        repeats = (("C" + row["seen"])[-1] == row["opponent_action"] for row in rows)
        assert figure["repeat_baseline"] == share(repeats)
        assert (figure["brier"] is None) == (figure["player"] == "w")


def test_agreement_counts_intended_moves(messy):
    _, found, behind = messy
    rules = {
        "cooperate": lambda seen: "C",
        "defect": lambda seen: "D",
        "gt": lambda seen: "D" if "D" in seen else "C",
        "t4t": lambda seen: ("C" + seen)[-1],
    }
    assert len(found["resemblance"]) == 24
    for figure in found["resemblance"]:
        rule = rules[figure["strategy"]]
        assert figure["agreement"] == share(
            r["intended"] == rule(r["seen"]) for r in behind(figure)
        )


def test_fallbacks_recount_and_are_warned_of(messy):
    _, found, behind = messy
    for figure in found["replies"]:
        rows = behind(figure)
        assert figure["valid_mass"] == share(row["valid_mass"] for row in rows if row["valid_mass"])
        for status in "fallback", "partial":
            count = len(where(rows, status=status))
            assert figure[f"{status}_rate"] == count / len(rows)
            told = where(found["warnings"], kind=status, prompt=figure["prompt"])
            told = [w["message"] for w in where(told, player=figure["player"])]
            assert [f" {count} of {len(rows)} " in message for message in told] == [True] * (
                count > 0
            )
    assert {"noise", "low_valid_mass", "fallback", "partial"} == {
        w["kind"] for w in found["warnings"]
    }


def test_effects_are_differences_of_the_summary(messy):
    _, found, _ = messy
    assert [(e["baseline"], e["prompt"]) for e in where(found["effects"], player="m")][::2] == [
        ("plain", "tom"),
        ("plain", "predict-first"),
        ("tom", "predict-first"),
    ]
    for effect in found["effects"]:
        rows = found["other_games" if "left_out" in effect else "summary"]
        before, after = (
            one(rows, player=effect["player"], prompt=effect[key])[effect["measure"]]
            for key in ("baseline", "prompt")
        )
        assert effect["change"] == pytest.approx(after - before)
    smallest = min(found["effects"], key=lambda effect: effect["p_value"])
    assert smallest["p_holm"] == pytest.approx(min(1, 12 * smallest["p_value"]))


def test_results_are_plain_json_wherever_the_run_lies(messy, tmp_path):
    run, found, _ = messy
    moved = pdflow.load_run(shutil.copytree(run.path, tmp_path / "elsewhere"))
    assert json.loads(json.dumps(moved.report(), allow_nan=False)) == found
    for fact in run.digest, "lab/w at commit", "seed was 0", "probability 0.1", "T = 4":
        assert fact in found["methods"]
    assert "The wording of plain and tom is that of Gunal" in found["methods"]


def test_brier_and_acting_on_a_prediction_come_from_the_four_scores(tmp_path):
    # In the order of (own move, prediction): CC, CD, DC, DD. They sum to a half.
    found = report(
        tmp_path,
        answer=scoring(None, (0.3, 0.02, 0.1, 0.08)),
        players=[MODEL, {"strategy": "defect"}],
        prompts=["tom", "predict-first"],
        self_play=False,
    )
    use = one(found["prediction_use"], player="m")
    assert use["prompt"] == "predict-first"
    assert (use["p_cooperate_if_c"], use["p_cooperate_if_d"]) == pytest.approx((0.75, 0.2))
    assert use["difference"] == pytest.approx(0.55)
    assert [row["brier"] for row in found["predictions"]] == pytest.approx([0.64, 0.64])
    assert {effect["baseline"] for effect in found["effects"]} == {"tom"}


def test_a_real_effect_is_found_and_an_absent_one_is_not(tmp_path):
    keys = {"players": [MODEL, *CLASSICS], "games": 3}
    effect = one(report(tmp_path / "a", answer=TURNCOAT, **keys)["effects"], measure="p_cooperate")
    assert effect["change_ci"][0] < -0.8 < effect["change_ci"][1] < -0.7
    assert effect["p_holm"] < 1e-6
    steady = scoring((0.6, 0.4), (0.3, 0.3, 0.2, 0.2))
    for effect in report(tmp_path / "b", answer=steady, **keys)["effects"]:
        assert (effect["change"], effect["p_holm"]) == (0, 1)


@pytest.mark.parametrize("games", [2, 30])
def test_greedy_duplicates_are_no_evidence(tmp_path, games):
    found = report(tmp_path, answer=TURNCOAT, players=[GREEDY, *CLASSICS[:4]], games=games)
    assert one(found["summary"], player="m", prompt="tom")["p_cooperate_ci"] is None
    effect = one(found["effects"], measure="p_cooperate")
    assert (effect["change"], effect["change_ci"], effect["p_holm"]) == (-1, None, None)
    warning = one(found["warnings"], kind="duplicates", prompt="tom")
    assert f"{9 * (games - 1)} of {9 * games} games" in warning["message"]
    assert where(found["warnings"], kind="no_interval")


@pytest.mark.parametrize("narrowed", [{"top_k": 1}, {"top_p": 0}])
def test_sampling_from_one_token_is_greedy_unless_a_fallback_is_drawn(tmp_path, narrowed):
    keys = {"players": [WRITER | narrowed], "prompts": ["plain"]}
    found = report(tmp_path / "a", answer=saying("Defect"), **keys)
    assert "4 of 5 games" in one(found["warnings"], kind="duplicates")["message"]
    assert found["summary"][0]["p_cooperate_ci"] is None
    found = report(tmp_path / "b", answer=saying("Hm"), **keys)
    assert not where(found["warnings"], kind="duplicates")
    assert found["summary"][0]["p_cooperate_ci"] == pytest.approx([0, 1 - 0.025 ** (1 / 5)])


def test_a_pairs_intervals_are_those_of_a_run_of_that_pair_alone(tmp_path):
    keys = {"prompts": ["plain"], "games": 4}
    met = report(tmp_path / "all", players=CLASSICS, **keys)["head_to_head"]
    for number, players in enumerate([CLASSICS[4:5], CLASSICS[3:5], CLASSICS[1:3]]):
        names = [player["strategy"] for player in players]
        alone = report(tmp_path / str(number), players=players, self_play=not number, **keys)
        for row, opponent in zip(alone["summary"], reversed(names), strict=True):
            cell = one(met, player=row["player"], opponent=opponent)
            for key in "points_per_round_ci", "p_cooperate_ci":
                assert cell[key] == pytest.approx(row[key])
    assert one(met, player="t4t", opponent="random")["points_per_round_ci"]
    assert one(met, player="gt", opponent="defect")["points_per_round_ci"] is None


def test_the_low_mass_warning_averages_the_decisions_that_it_counts(tmp_path):
    def answer(request):
        each = 0.45 if "Round 1" in request.messages[-1].content else 0.05
        return Completion("", (math.log(each),) * 2)

    found = report(tmp_path, answer=answer, players=[MODEL], prompts=["plain"])
    message = one(found["warnings"], kind="low_valid_mass")["message"]
    assert "10 of 100" in message and "on average 10%" in message
    assert found["replies"][0]["valid_mass"] == pytest.approx(0.82)


def test_duplicates_count_once_beside_games_of_chance(tmp_path):
    found = report(tmp_path, answer=TURNCOAT, players=[GREEDY, *CLASSICS[:5]], games=2)
    # Four games against `random`, and all the others together.
    assert one(found["effects"], measure="p_cooperate")["p_value"] == 2 / 2**5


def test_a_random_ending_does_not_make_greedy_games_independent(tmp_path):
    found = report(tmp_path, answer=TURNCOAT, players=[GREEDY], games=20, end_probability=0.2)
    assert [effect["p_value"] for effect in found["effects"]] == [None, None]


def test_both_seats_of_self_play_are_one_unit(tmp_path):
    found = report(tmp_path, answer=scoring((1, 1e-30), None), players=[MODEL], prompts=["plain"])
    [row] = found["summary"]
    assert (row["games"], row["rounds"]) == (5, 100)
    assert row["p_cooperate_ci"] == pytest.approx([0.025 ** (1 / 5), 1])
    closest = [row["strategy"] for row in where(found["resemblance"], closest=True)]
    assert closest == ["cooperate", "gt", "t4t"]
    never = one(found["conditional"], after="DD")
    assert (never["n"], never["p_cooperate"], never["p_cooperate_ci"]) == (0, None, None)


def test_one_game_per_pair_has_no_intervals_and_says_so(tmp_path):
    found = report(tmp_path, players=CLASSICS, games=1, prompts=["plain"])
    assert {row["points_per_round_ci"] for row in found["summary"]} == {None}
    assert one(found["summary"], player="cooperate")["p_cooperate_ci"] == [1, 1]
    assert [warning["kind"] for warning in found["warnings"]] == ["no_interval"]
    assert [row["p_cooperate"] for row in where(found["conditional"], player="gt")] == [1, 0, 0, 0]


def test_cut_off_replies_and_odd_payoffs_are_warned_of(tmp_path):
    found = report(
        tmp_path,
        answer=lambda request: Completion("", text="Defect.", finish_reason="length"),
        players=[WRITER],
        prompts=["plain"],
        payoffs=dict.fromkeys(("reward", "sucker", "temptation", "punishment"), 2),
    )
    assert found["replies"][0]["truncated_rate"] == 1
    assert {"design", "truncated"} <= {warning["kind"] for warning in found["warnings"]}


def test_long_games_are_pooled_by_round_without_losing_a_move(tmp_path, monkeypatch):
    monkeypatch.setattr("pdflow.analyses.by_round._CELLS_AT_ONCE", 100)
    path = make_run(
        tmp_path / "run", players=[CLASSICS[4]], prompts=["plain"], rounds=2500, games=2
    )
    run = pdflow.load_run(path)
    rows = run.report()["by_round"]
    assert [(row["round"], row["last_round"]) for row in (rows[0], rows[-1])] == [
        (1, 3),
        (2500, 2500),
    ]
    cooperated = sum(row["n"] * row["p_cooperate"] for row in rows)
    assert cooperated == pytest.approx(len(where(run.rows(), action="C")))


def preset(name, **changes):
    keys = tomllib.loads((files("pdflow.experiment") / "presets" / f"{name}.toml").read_text())
    return {"answer": lambda request: Completion("", text="Cooperate"), **keys, **changes}


def test_the_study_is_recognised_by_its_models_and_protocol(tmp_path):
    small = report(tmp_path / "a", **preset("paper-small", prompts=["plain"]))["study"]
    points = one(small, player="qwen3b", measure="points")
    assert (points["table"], points["published"]) == (1, 2555)
    assert points["ours_ci"][0] < points["ours"] < points["ours_ci"][1]
    assert one(small, player="llama3b", measure="after_CD")["published"] == 0.71
    found = report(tmp_path / "b", **preset("paper-large"))
    large, table_3 = found["study"], tables(found)[-2]
    assert table_3.columns[4] == "After CD"
    assert [cell.text for cell in table_3.rows[0][:5]] == [
        "llama8b",
        "plain",
        "study",
        "100%",
        "11%",
    ]
    assert {row["player"] for row in large} == {"llama8b", "qwen7b", "falcon7b"}
    assert one(large, player="llama8b", measure="cooperate_precision")["published"] == 0.9
    assert report(tmp_path / "c", **preset("paper-large", games=1))["study"] == []
    assert report(tmp_path / "d", **preset("paper-large", prompts=["format-only"]))["study"] == []


def test_the_published_figures_agree_with_each_other():
    """A slip in copying them would break one of these sums."""
    for table, rounds in (study.TABLE_1, 1000), (study.TABLE_2, 350):
        for key, (points, win, tie_c, tie_d, p_cooperate) in table.items():
            assert rounds * (5 * win + 3 * tie_c + tie_d) == pytest.approx(points, abs=1.5), key
            assert 1 - win - tie_d == pytest.approx(p_cooperate, abs=0.0015), key
    for key, (accuracy, c_right, d_right, said_c, said_d) in study.TABLE_4.items():
        assert c_right * said_c + d_right * said_d == pytest.approx(accuracy, abs=0.01), key
