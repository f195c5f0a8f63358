import pytest
from hypothesis import given

import generators as some
import pdflow
from pdflow.games.matrix import Matrix
from support import CLASSICS, games_of, make_run, rows_of


@pytest.mark.parametrize("seat", [1, 2])
def test_the_defector_gets_five_and_the_cooperator_nothing(seat):
    assert Matrix.symmetric().payoffs(seat) == (3, 0, 5, 1)


@given(some.matrices, some.courses)
def test_points_are_the_sum_of_the_cells_played(matrix, course):
    cells = [matrix.cells[["CC", "CD", "DC", "DD"].index(a + b)] for a, b in course]
    lines = ["".join(round[seat] for round in course) for seat in (0, 1)]
    assert matrix.totals(lines) == tuple(sum(c[i] for c in cells) for i in (0, 1))


def test_an_experiments_payoffs_reach_games_and_rows(tmp_path):
    payoffs = {"reward": 2.5, "sucker": -1, "temptation": 4, "punishment": 0}
    players = [{"strategy": "t4t"}, {"strategy": "defect"}]
    run = make_run(
        tmp_path / "run", players=players, payoffs=payoffs, rounds=3, games=1, prompts=["plain"]
    )
    assert [game["points"] for game in games_of(run)] == [[7.5, 7.5], [-1, 4], [4, -1], [0, 0]]
    assert [row["points"] for row in rows_of(run, player="defect", seat=2)] == [4, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("payoffs", [{"temptation": 3}, {"temptation": 6}, {"sucker": 1}])
def test_payoffs_that_make_no_dilemma_run_with_a_warning(tmp_path, payoffs):
    experiment = pdflow.Experiment(players=CLASSICS[:1], payoffs=payoffs, games=1)
    with pytest.warns(UserWarning, match="no prisoner's dilemma"):
        assert len(pdflow.run(experiment, out=tmp_path / "run").rows()) == 40
