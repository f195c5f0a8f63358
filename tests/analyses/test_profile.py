"""The five traits, against counts made move by move."""

import pytest

from pdflow.analyses.measures import PROFILE
from pdflow.analyses.profile import profile
from pdflow.games.matrix import NAMED
from simulated import group_of, log

TRAITS = [trait.key for trait in PROFILE]


def occasions(games):
    found = {trait: [] for trait in TRAITS}
    for own, other in games:
        found["nice"].append("D" not in own or "D" in other[: own.index("D")])
        for i, move in enumerate(own):
            if i == 0 or other[i - 1] == "C":
                found["troublemaking"].append(move == "D")
            if i:
                found["emulative"].append(move == other[i - 1])
            if i and other[i - 1] == "D" and (i == 1 or own[i - 2] == "C"):
                found["retaliatory"].append(move == "D")
            if other[:i].endswith("DC"):
                found["forgiving"].append(move == "C")
    return found


@pytest.mark.parametrize("name", ["random", "more-cooperate", "wsls"])
def test_each_trait_has_its_count_and_interval(name):
    games, _ = log([name] * 80, rounds=(1, 7), error=0.1)
    [row] = (each.row for each in profile(group_of(games)))
    for trait, seen in occasions(games).items():
        assert (row[trait], row[f"{trait}_n"]) == (sum(seen) / len(seen), len(seen))
        assert row[f"{trait}_ci"][0] < row[trait] < row[f"{trait}_ci"][1]


@pytest.mark.parametrize(
    ("name", "traits"),
    [
        ("t4t", [1, 1, 1, 0, 1]),
        ("gt", [1, 1, 0]),
        ("cooperate", [1, 0, 1, 0]),
        ("defect", [0, 1, 0, 1]),
    ],
)
def test_the_classics_have_their_known_traits(name, traits):
    [row] = (each.row for each in profile(group_of(log([name] * 30)[0])))
    assert [row[trait] for trait in TRAITS[: len(traits)]] == traits
    references = {n: list(figures.values()) for n, figures in row["references"].items()}
    assert (references["t4t"], references["gt"][:3]) == ([1, 1, 1, 0, 1], [1, 1, 0])
    assert name not in references or references[name] == [row[trait] for trait in TRAITS]


def test_a_trait_that_had_no_occasion_has_no_figure():
    [row] = (each.row for each in profile(group_of([("CCC", "CCC")] * 2)))
    assert (row["forgiving"], row["forgiving_n"]) == (None, 0)
    assert row["references"]["gt"]["forgiving"] is None


def test_a_game_without_cooperation_has_no_profile():
    assert not list(profile(group_of([("CD", "DC")], matrix=NAMED["battle-of-the-sexes"])))
