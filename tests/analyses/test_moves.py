"""Analysis of moves that no run made: ragged, asymmetric, and under differing rules."""

import json

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pdflow.analyses import measures
from pdflow.analyses.measures import measured
from pdflow.analyses.moves import (
    Answer,
    Asking,
    ConditionInfo,
    PlayerInfo,
    Stratum,
    groups,
    tabulate,
)
from pdflow.analyses.result import as_json
from pdflow.games.matrix import OUTCOMES, Matrix
from pdflow.players.classics import CLASSICS, machine
from reports import analysed, headlines, latex_report, tables

ASKING = Asking(scores_only=True)
PLAYERS = {"m": PlayerInfo(True, asking=ASKING), "a": PlayerInfo(True), "b": PlayerInfo(None)}
UNEVEN = Matrix(((10, 7), (1, 2), (3, 4), (6, 11)))


def condition(name="plain", **keys):
    return ConditionInfo(
        **{"name": name, "prompt": name, "game": UNEVEN, "players": PLAYERS} | keys
    )


def stratum(players, *games, condition="plain", **keys):
    answers = [Answer("-", "O", False, True, 1.0)] * sum(len(game[0]) for game in games)
    return Stratum(
        condition=condition,
        players=tuple(players),
        numbers=range(1, len(games) + 1),
        actions=games,
        intended=games,
        answers={seat: answers for seat, name in enumerate(players, 1) if name == "m"},
        **keys,
    )


def one(rows, **wanted):
    [row] = [row for row in rows if wanted.items() <= row.items()]
    return row


GAME = st.lists(st.sampled_from(OUTCOMES), min_size=1, max_size=4).map(
    lambda rounds: tuple(map("".join, zip(*rounds, strict=True)))
)
PLAYED = st.fixed_dictionaries(
    {"ma": st.lists(GAME, min_size=1, max_size=4)},
    optional={pair: st.lists(GAME, min_size=1, max_size=4) for pair in ("am", "mm", "bm", "ab")},
)
PAYOFF = st.sampled_from([0, 5e-324, -5e-324, 1e-300, 1e-160, 0.1, 3, 1e9, -1e9, 1e9 - 1e-7])
MATRIX = st.one_of(
    st.just(UNEVEN),
    st.builds(Matrix.symmetric, PAYOFF, PAYOFF, PAYOFF, PAYOFF),
    st.builds(Matrix, st.tuples(*[st.tuples(PAYOFF, PAYOFF)] * 4)),
)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=60, deadline=None)
@given(PLAYED, PLAYED, MATRIX, MATRIX)
def test_points_are_those_of_the_cells_played(plain, tom, first, second):
    played, matrix = {"plain": plain, "tom": tom}, {"plain": first, "tom": second}
    strata = [stratum(p, *games, condition=c) for c in played for p, games in played[c].items()]
    found = analysed(tabulate([condition(c, game=matrix[c]) for c in played], strata))
    json.dumps(found, allow_nan=False)
    assert "nan" not in latex_report(found) + str(headlines(found))

    for row in found["summary"] + found["head_to_head"]:
        points = [
            matrix[row["condition"]].cells[OUTCOMES.index(a + b)][seat]
            for pair, games in played[row["condition"]].items()
            for seat in (0, 1)
            if pair[seat] == row["player"] and row.get("opponent") in (None, pair[1 - seat])
            for game in games
            for a, b in zip(*game, strict=True)
        ]
        assert row["rounds"] == len(points)
        assert row["points_per_round"] == pytest.approx(sum(points) / len(points), abs=1e-6)
        assert row.get("points", sum(points)) == pytest.approx(sum(points), abs=1e-5)
        low, high = row["points_per_round_ci"] or [row["points_per_round"]] * 2
        assert low <= row["points_per_round"] <= high
    assert {"p_cooperate", "points_per_round"} <= {row["measure"] for row in found["effects"]}
    for effect in found["effects"]:
        old, new = (one(found["summary"], player="m", condition=c) for c in played)
        change = new[effect["measure"]] - old[effect["measure"]]
        assert effect["change"] == pytest.approx(change, abs=1e-5)
        assert 0 <= effect["p_value"] <= 1


def test_each_opponent_of_a_ragged_log_has_the_intervals_of_its_own_games():
    games = [("CCD", "CDD"), ("D", "C"), ("CC", "CC"), ("DD", "CD"), ("CD", "DD")]
    strata = [stratum("ma", *games), stratum("am", *games[:2]), stratum("bm", *games[1:4])]
    met = analysed(tabulate([condition()], strata))["head_to_head"]
    for opponent, its in ("a", strata[:2]), ("b", strata[2:]):
        alone = one(analysed(tabulate([condition()], its))["summary"], player="m")
        for key in "points_per_round_ci", "p_cooperate_ci":
            assert one(met, player="m", opponent=opponent)[key] == pytest.approx(alone[key])


def test_a_seat_that_is_not_counted_gets_no_rows():
    found = analysed(tabulate([condition()], [stratum("ab", ("CD", "DD"), seats=[2])]))
    assert [(row["player"], row["points"]) for row in found["summary"]] == [("b", 13)]


def test_rows_links_and_effects_go_by_condition():
    conditions = [
        condition(f"{prompt},noise={noise}", prompt=prompt, factors={"noise": noise}, noise=p)
        for prompt in ("plain", "tom")
        for noise, p in (("none", 0), ("some", 0.1))
    ]
    strata = [stratum("ma", ("C", "D"), ("D", "D"), condition=c.name) for c in conditions]
    found = analysed(tabulate(conditions, strata))
    keys = "factor", "baseline", "level", "condition", "prompt", "factors"
    assert [tuple(map(effect.get, keys)) for effect in found["effects"][::3]] == [
        ("prompt", "plain", "tom", None, "tom", {}),
        ("noise", "none", "some", None, None, {"noise": "some"}),
    ]
    assert "probability 0.1 in 2 of 4 conditions." in found["warnings"][0]["message"]
    table = next(table for table in tables(found) if table.name == "by-round")
    assert table.columns[1] == "Condition"
    assert [row[2].trace[0] for row in table.rows] == [c.name for c in conditions]


def test_a_rate_is_exact_only_where_the_strategy_leaves_no_other():
    two_tats = machine(
        calm=(1, "calm wary calm wary"),
        wary=(1, "calm cross calm cross"),
        cross=(0, "calm cross calm cross"),
    )
    players = {"a": PlayerInfo(False, two_tats), "b": PlayerInfo(True, CLASSICS["random"])}
    games = ("CCCD", "CDDD"), ("CCCC", "DCDC")
    found = analysed(tabulate([condition(players=players)], [stratum("ab", *games)]))
    assert one(found["conditional"], player="a", after="CC")["p_cooperate_ci"] == [1, 1]
    low, high = one(found["conditional"], player="a", after="CD")["p_cooperate_ci"]
    assert low < high


def test_a_measure_is_taken_only_where_it_applies():
    alike = measures.Measure("alike", "Alike", "rounds were alike", {"own": "other"})
    fair = attrs.evolve(alike, key="fair", applies=lambda g: g.condition.matrix.is_symmetric)
    group = next(groups(tabulate([condition()], [stratum("ab", ("CCDD", "CDDD"))])))
    assert as_json(measured([alike, fair], group)) == {"alike": 0.75, "alike_ci": None}


def test_measures_that_share_a_link_open_the_same_moves():
    rules = {}
    for m in measures.MEASURES:
        assert rules.setdefault(m.link, (m.words, m.hit, m.among)) == (m.words, m.hit, m.among)


def test_rounding_errors_are_no_games_that_differ():
    # Only the two games in which it defects earn more, which a sign test gives a p of 0.5.
    games = [("DDD", "CCC")] * 2 + [("CCC", "CCD")] * 5
    conditions = [
        condition(name, game=Matrix.symmetric(3.1, 0.1, temptation, 1.2))
        for name, temptation in (("plain", 5.3), ("tom", 6))
    ]
    strata = [stratum("ma", *games, condition=each.name) for each in conditions]
    found = analysed(tabulate(conditions, strata))
    assert one(found["effects"], measure="points_per_round")["p_value"] == 0.5
