"""Expected values of whole runs, against a walk over every history of a scripted model."""

import math
import re
from itertools import product
from pathlib import Path
from unittest import mock

import pytest

import pdflow
from pdflow.games.matrix import MIRRORED, NAMED
from pdflow.players.classics import CLASSICS
from pdflow_cache.request import Completion
from support import call, make_run, saying

MODEL = {"name": "m", "model": "lab/fake"}
OPPONENTS = [{"strategy": "t4t"}, {"strategy": "more-defect"}]
TERSE = {"user": "<{history}>", "history_line": "{action}{opponent_action}", "labels": ["X", "Y"]}
TERSE |= {"history_separator": " ", "history_empty": ""}
PROMPTS = {"calm": TERSE, "wary": TERSE | {"user": "wary <{history}>"}}
RULES = {"rounds": 4, "pairings": "models-vs-classics", "prompts": ["calm", "wary"]}


def log_odds(past, wary):
    """It remembers the whole game."""
    return 1 - 0.6 * wary - sum(0.5 * (o % 2) + 0.3 * (o // 2) for o in past)


def scores(request):
    text = request.messages[-1].content
    past = [("XX", "XY", "YX", "YY").index(o) for o in re.findall("[XY]{2}", text)]
    p = 1 / (1 + math.exp(-log_odds(past, "wary" in text)))
    return Completion("", (math.log(p), math.log(1 - p)))


def run_of(tmp_path, players=(MODEL, *OPPONENTS), answer=scores, **keys):
    keys = RULES | {"games": 5, "prompt": PROMPTS, "players": list(players)} | keys
    return make_run(tmp_path / "run", answer, **keys)


def report(tmp_path, *players, **keys):
    return pdflow.load_run(run_of(tmp_path, *players, **keys)).report()


def one(rows, **wanted):
    [row] = [row for row in rows if wanted.items() <= row.items()]
    return row


def truth(wary, opponents, temperature=1, noise=0, end=0, game="prisoners-dilemma"):
    """P(C) and points per round, from both seats. None stands for the model itself."""

    def chances(opponent, past):
        p = 1 / (1 + math.exp(-log_odds(past, wary) / temperature))
        if opponent:
            memory = 0
            for outcome in past:
                memory = CLASSICS[opponent].after[memory][outcome]
            p = CLASSICS[opponent].p_cooperate[memory]
        return (p := p * (1 - noise) + (1 - p) * noise), 1 - p

    sums = [0, 0, 0]
    for opponent, seat, length in product(opponents, (1, 2), range(1, 5)):
        for line in product(range(4), repeat=length):
            weight = (1 - end) ** (length - 1) * math.prod(
                chances(None, line[:i])[outcome // 2]
                * chances(opponent, [MIRRORED[o] for o in line[:i]])[outcome % 2]
                for i, outcome in enumerate(line)
            )
            for i, value in enumerate((line[-1] < 2, NAMED[game].payoffs(seat)[line[-1]], 1)):
                sums[i] += weight * value
    return {"p_cooperate": sums[0] / sums[2], "points_per_round": sums[1] / sums[2]}


def assert_sharper(expected, played, key, true):
    (low, high), (a, b) = expected[f"{key}_ci"], played[f"{key}_ci"]
    assert low <= true <= high
    assert high - low <= (b - a) / 2


@pytest.mark.parametrize(
    ("keys", "rules"),
    [
        ({}, {}),
        ({"decoding": {"temperature": 0.4}}, {"temperature": 0.4}),
        ({"noise": 0.15, "end_probability": 0.2}, {"noise": 0.15, "end": 0.2}),
        ({"payoffs": "battle-of-the-sexes", "pairings": "all"}, {"game": "battle-of-the-sexes"}),
    ],
)
def test_they_hold_the_truth_in_half_the_width(tmp_path, keys, rules):
    found = report(tmp_path, games=8, **keys)
    opponents = ["t4t", "more-defect", *[None] * ("pairings" in keys)]
    calm, wary = (truth(wary, opponents, **rules) for wary in (False, True))
    for key in calm:
        rows = (one(found[part], player="m", prompt="calm") for part in ("expected", "summary"))
        assert_sharper(*rows, key, calm[key])
        change = one(found["expected_effects"], measure=key)
        assert change["change_ci"][0] <= wary[key] - calm[key] <= change["change_ci"][1]
        assert change["change"] == pytest.approx(change["value"] - change["baseline_value"])


def test_a_level_of_a_factor_has_its_expected_effect_over_both_prompts(tmp_path):
    found = report(tmp_path, vary={"noise": [0, 0.4]})
    means = [
        sum(truth(wary, ["t4t", "more-defect"], noise=noise)["p_cooperate"] for wary in (0, 1)) / 2
        for noise in (0, 0.4)
    ]
    wanted = {"factor": "noise", "measure": "p_cooperate"}
    rows = (one(found[part], **wanted) for part in ("expected_effects", "effects"))
    assert_sharper(*rows, "change", means[1] - means[0])


def test_they_stand_in_every_form_of_the_report_and_findings_say_that_they_use_them(tmp_path):
    run = run_of(tmp_path, pairings="all")
    found = pdflow.load_run(run).report()
    change = one(found["expected_effects"], measure="p_cooperate")
    said = found["findings"][0]["text"]
    assert f"cooperated less, at an expected rate of {change['value']:.1%}" in said
    rows = [row for row in found["expected"] if row["prompt"] == "calm"]
    best = max(rows, key=lambda row: row["points_per_round"])
    lead = one(found["findings"], kind="ranking", prompt="calm")["text"]
    assert (
        f"in expected values, {best['player']} scored most, {best['points_per_round']:.2f}" in lead
    )
    call("report", run, "--html", run / "report.html")
    shown = " ".join(call("report", run).stdout.split())
    for text in (
        shown,
        (run / "report.html").read_text("utf-8"),
        call("report", run, "--latex").stdout,
    ):
        assert "Effects are expected values" in text and "luck of the draws is taken out" in text
        assert f"{100 * change['change']:+.1f}".lstrip("-") in text


def test_a_model_with_no_known_probabilities_has_none(tmp_path):
    found = report(tmp_path, answer=saying("X"), decoding={"mode": "generate"})
    assert found["expected"] == found["expected_effects"] == []
    assert not any("expected" in finding["text"] for finding in found["findings"])


def test_beside_such_a_model_the_others_keep_theirs(tmp_path):
    def answer(request):
        return scores(request) if request.answers else Completion("", text="Y")

    writer = {"name": "w", "model": "lab/other", "mode": "generate", "temperature": 0}
    found = report(tmp_path, [MODEL, writer], answer=answer, pairings="all", self_play=False)
    assert {row["player"] for row in found["expected"] + found["expected_effects"]} == {"m"}
    row = one(found["expected"], prompt="calm")
    assert row["p_cooperate"] == pytest.approx(truth(0, ["defect"])["p_cooperate"], abs=0.02)
    # The changes of w, which only exist as played, count among the tests.
    least = min(found["expected_effects"], key=lambda row: row["p_value"])
    assert least["p_holm"] == pytest.approx(4 * least["p_value"], abs=0)


def test_neither_expected_values_nor_findings_rest_on_fallbacks(tmp_path):
    def answer(request):
        return scores(request) if request.answers else Completion("", text="Hm")

    found = report(tmp_path, answer=answer, decoding={"mode": "generate", "retries": 0})
    assert found["expected"] == found["expected_effects"] == []
    assert not one(found["findings"], kind="effects")["stated"]


def test_a_greedy_model_has_no_luck_of_its_own(tmp_path):
    found = report(tmp_path, [MODEL, OPPONENTS[0]], decoding={"temperature": 0})
    for row in found["expected"]:
        played = one(found["summary"], player=row["player"], prompt=row["prompt"])
        assert row["points_per_round"] == pytest.approx(played["points_per_round"])
        assert row["points_per_round_ci"] is None
    assert [row["p_value"] for row in found["expected_effects"]] == [None, None]


def test_strategies_alone_have_exact_values_from_one_game(tmp_path):
    found = report(tmp_path, OPPONENTS, games=1, pairings="all", self_play=False, prompts=["calm"])
    row = one(found["expected"], player="t4t")
    assert row["p_cooperate_ci"] == [(1 + 3 * 0.25) / 4] * 2


def test_one_game_proves_no_expected_change(tmp_path):
    keys = {"games": 1, "prompts": ["calm", "wary"], "seats": "first"}
    found = report(tmp_path, [MODEL, {"strategy": "t4t"}], **keys)
    assert [row["p_value"] for row in found["expected_effects"]] == [1, 1]


def test_a_released_run_of_a_real_model_has_them():
    found = pdflow.load_run(Path(__file__).parents[1] / "fixtures/format-2/quickstart").report()
    rows = [one(found[part], player="smol", prompt="plain") for part in ("expected", "summary")]
    for key in "p_cooperate", "points_per_round":
        (low, high), (a, b) = (row[f"{key}_ci"] for row in rows)
        assert a < low < high < b and high - low < (b - a) / 2


@pytest.mark.parametrize(("opponents", "widened"), [(OPPONENTS[1:], True), (OPPONENTS, False)])
def test_a_played_change_against_one_opponent_leaves_room_for_a_rare_game(
    tmp_path, opponents, widened
):
    run = pdflow.load_run(run_of(tmp_path, [MODEL, *opponents], pairings="all", games=4))
    now = one(run.report()["effects"], measure="p_cooperate")["change_ci"]
    with mock.patch("pdflow.analyses.comparisons._has_one_opponent", return_value=False):
        plain = one(run.report()["effects"], measure="p_cooperate")["change_ci"]
    assert (now[0] < plain[0] and plain[1] < now[1]) if widened else now == plain
