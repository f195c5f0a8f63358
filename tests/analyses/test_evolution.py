"""Replicator dynamics, against the textbook's loop and a plain bootstrap."""

import random

import numpy as np
import pytest

import pdflow
from pdflow.analyses import evolution
from support import make_run, rows_of

FOUR = "cooperate", "defect", "t4t", "gt"


def run(path, names=FOUR, **keys):
    players = [{"strategy": name} for name in names]
    return make_run(path / "run", **{"players": players, "prompts": ["plain"], "games": 2} | keys)


def report(path, names=FOUR, **keys):
    return pdflow.load_run(run(path, names, **keys)).report()


def textbook(tables, generations=evolution.GENERATIONS):
    shares = np.full(np.shape(tables)[:-1], 1 / np.shape(tables)[-1])
    for _ in range(generations - 1):
        fitness = (tables * shares[..., None, :]).sum(-1)
        shares = shares * fitness / (shares * fitness).sum(-1, keepdims=True)
    return shares


def test_shares_follow_the_table_of_mean_points(tmp_path):
    found = report(tmp_path)
    table = np.reshape([row["points_per_round"] for row in found["head_to_head"]], (4, 4))
    rows = found["evolution"]
    assert [row["share"] for row in rows] == pytest.approx(textbook(table), abs=1e-8)
    assert [row["survives"] for row in rows] == [True, False, True, True]
    for step, generation in enumerate(rows[0]["generations"]):
        then = [row["shares"][step] for row in rows]
        assert then == pytest.approx(textbook(table, generation), abs=1e-8)
    assert then == pytest.approx([row["share"] for row in rows], abs=0.005)
    assert {(row["survival"], row["share_ci"]) for row in rows} == {(None, None)}


@pytest.mark.parametrize(
    "payoffs",
    [
        {"reward": -4, "sucker": -10, "temptation": 0, "punishment": -8},
        {"reward": 2, "sucker": 5, "temptation": 0, "punishment": 4, "lower_is_better": True},
    ],
)
def test_the_unit_and_the_sign_of_points_do_not_matter(payoffs, tmp_path):
    usual, other = report(tmp_path / "a"), report(tmp_path / "b", payoffs=payoffs)
    assert [row["share"] for row in other["evolution"]] == pytest.approx(
        [row["share"] for row in usual["evolution"]], abs=1e-8
    )


@pytest.mark.parametrize("keys", [{"self_play": False}, {"names": ["t4t"]}, {"names": FOUR[2:]}])
def test_nothing_is_shown_without_every_pair_or_without_a_difference(keys, tmp_path):
    assert report(tmp_path, **keys)["evolution"] == []


def test_one_seat_of_each_pair_is_enough(tmp_path):
    assert len(report(tmp_path, seats="first")["evolution"]) == 4


def test_survival_agrees_with_a_plain_bootstrap(tmp_path):
    # Whether t4t or defect takes over is a close thing in games of three rounds.
    names = "defect", "t4t"
    path = run(tmp_path, names, games=60, rounds=3, noise=0.05)
    games = {}
    for row in rows_of(path):
        pair = (row["player"], row["opponent"])[:: 1 if row["seat"] == 1 else -1]
        game = games.setdefault(pair, {}).setdefault(row["game"], np.zeros((2, 2)))
        game[names.index(row["player"]), names.index(row["opponent"])] += row["points"] / 360
    chance = random.Random(0)
    tables = [
        sum(sum(chance.choices(list(each.values()), k=60)) for each in games.values())
        for _ in range(400)
    ]
    plain = (textbook(np.array(tables)) >= 0.05).mean(0)
    assert 0.1 < plain[0] < 0.9
    rows = pdflow.load_run(path).report()["evolution"]
    assert [row["survival"] for row in rows] == pytest.approx(plain, abs=0.1)


def test_a_crowd_is_not_resampled(tmp_path, monkeypatch):
    monkeypatch.setattr(evolution, "MAX_RESAMPLED_PLAYERS", 3)
    rows = report(tmp_path, noise=0.1)["evolution"]
    assert [row["survival"] for row in rows] == [None] * 4
