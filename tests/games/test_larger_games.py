"""The games with more actions and more seats: their rules, and their play."""

import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pdflow
from pdflow.games.beauty_contest import BeautyContest
from pdflow.games.normal_form import MatrixGame, RockPaperScissors
from pdflow.games.public_goods import PublicGoods
from pdflow.games.trust import Trust
from pdflow.games.ultimatum import Ultimatum
from pdflow_cache.request import Completion
from support import call, call_json, games_of, make_run, pinned, rows_of, scripted, scripted_service

TABLE = {"name": "matrix", "actions": ["Up", "Mid", "Down"]}
TABLE["points"] = [[[3 * i + j, i * j] for j in range(3)] for i in range(3)]
GAMES = {
    "matrix": TABLE,
    "rock-paper-scissors": {"name": "rock-paper-scissors"},
    "public-goods": {"name": "public-goods", "size": 3, "endowment": 10},
    "punishment": {"name": "public-goods", "size": 3, "endowment": 10, "punishment": 3},
    "trust": {"name": "trust"},
    "ultimatum": {"name": "ultimatum", "pie": 10},
    "beauty-contest": {"name": "beauty-contest", "highest": 12},
}
UNIFORM, MATCHER, BEST = ({"strategy": name} for name in ("uniform", "matcher", "best-reply"))
sizes = st.integers(2, 5)
public_goods = st.builds(PublicGoods, size=sizes, punishment=st.sampled_from([0, 3]))
contests = st.builds(BeautyContest, size=sizes, highest=st.sampled_from([3, 100]))


def some_round(game, data):
    played = ()
    for stage, seat in game.turns:
        played += (
            data.draw(st.sampled_from(game.legal(stage, seat, game.earlier(played, stage)))),
        )
    return played


@given(public_goods, st.data())
def test_a_public_good_grows_by_its_multiplier_and_punishment_burns_points(game, data):
    round = some_round(game, data)
    given, spent = sum(round[: game.size]), sum(round[game.size :])
    assert sum(game.pay(round)) == pytest.approx(game.size * 20 + 0.6 * given - 4 * spent)


@given(st.data())
def test_points_are_conserved(data):
    sent, _ = round = some_round(Trust(), data)
    assert sum(Trust().pay(round)) == 10 + 2 * sent and min(Trust().pay(round)) >= 0
    _, response = round = some_round(Ultimatum(), data)
    assert sum(Ultimatum().pay(round)) == (100 if response == "Accept" else 0)
    assert sum(RockPaperScissors().pay(some_round(RockPaperScissors(), data))) == 0
    contest = data.draw(contests)
    assert sum(contest.pay(some_round(contest, data))) == pytest.approx(1)


@given(public_goods | contests | st.just(RockPaperScissors()), st.data())
def test_the_seats_of_a_symmetric_game_can_be_permuted(game, data):
    round, order = some_round(game, data), data.draw(st.permutations(game.seats))
    to = dict(zip(game.seats, order, strict=True))
    moved = {
        (re.sub(r"\d+", lambda n: str(to[int(n[0])]), stage), to[seat]): action
        for (stage, seat), action in zip(game.turns, round, strict=True)
    }
    after = game.pay(tuple(moved[turn] for turn in game.turns))
    assert game.is_symmetric and tuple(after[to[seat] - 1] for seat in game.seats) == game.pay(
        round
    )


def test_known_rounds():
    assert PublicGoods().pay((20, 20, 20, 0)) == (24, 24, 24, 44)
    assert PublicGoods(size=2, punishment=3).pay((20, 0, 0, 2)) == (16 - 2, 36 - 6)
    assert Trust().pay((4, 5)) == (11, 7)
    assert BeautyContest().pay((50, 33, 22, 0)) == (0, 0, 1, 0)
    assert BeautyContest(size=3, fraction=1).pay((0, 10, 10)) == (0, 0.5, 0.5)
    assert RockPaperScissors().pay(("Paper", "Rock")) == (1, -1)


@given(st.integers(2, 4), st.randoms())
def test_matrix_games_pay_as_nashpy_does(size, chance):
    nashpy, numpy = pytest.importorskip("nashpy"), pytest.importorskip("numpy")
    points = [
        [(chance.randint(-9, 9), chance.randint(-9, 9)) for _ in range(size)] for _ in range(size)
    ]
    game = MatrixGame(actions=tuple("abcd"[:size]), points=tuple(map(tuple, points)))
    oracle, pure = nashpy.Game(*numpy.moveaxis(points, 2, 0)), numpy.eye(size)
    for i, j in itertools.product(range(size), repeat=2):
        assert game.pay((game.actions[i], game.actions[j])) == tuple(oracle[pure[i], pure[j]])


def course(path, game, group, rounds=5):
    players = [each | {"name": f"p{n}"} for n, each in enumerate(group)]
    groups = [[each["name"] for each in players]]
    run = make_run(path / "run", game=game, players=players, groups=groups, rounds=rounds, games=1)
    return games_of(run)[0]["actions"]


def test_best_replies_give_nothing_and_punish_nobody(tmp_path):
    best, _, giver, *punishing = course(
        tmp_path, GAMES["punishment"], [BEST, MATCHER, {"strategy": "constant", "action": 10}]
    )
    assert (best, giver) == ([0] * 5, [10] * 5)
    assert not any(map(any, punishing))


def test_a_matcher_follows_the_rounded_mean(tmp_path):
    others = [{"strategy": "constant", "action": amount} for amount in (2, 5)]
    assert course(tmp_path, GAMES["public-goods"], [MATCHER, *others], 2)[0] == [10, 4]


def test_best_guesses_fall_round_by_round(tmp_path):
    best, *_ = course(tmp_path, {"name": "beauty-contest"}, [BEST, *[MATCHER] * 3], 8)
    assert best[:2] == [0, 60]
    assert all(later < earlier for earlier, later in itertools.pairwise(best[1:]))


def test_best_replies_in_games_of_two(tmp_path):
    rock = {"strategy": "constant", "action": "Rock"}
    assert course(tmp_path / "a", "rock-paper-scissors", [BEST, rock], 2)[0] == ["Rock", "Paper"]
    fair = {"strategy": "constant", "action": {"send": 10, "return": 15}}
    assert course(tmp_path / "b", "trust", [fair, BEST], 2) == [[10, 10], [0, 0]]
    assert course(tmp_path / "c", "trust", [MATCHER, fair], 2) == [[10, 10], [15, 15]]


def numerate(request):
    """Scores as `scripted` does, and writes the last option that it was offered."""
    if request.answers:
        return scripted(request)
    question = request.messages[-1].content
    options = re.findall(r"from \d+ to (\d+)|or (\w+)\?", question) or [("Hello", "")]
    return Completion("", text="".join(options[-1]), finish_reason="stop")


@pytest.mark.parametrize("mode", ["choice", "generate"])
@pytest.mark.parametrize("name", GAMES)
def test_a_model_plays_and_all_that_follows_works(name, mode, tmp_path):
    keys = {"game": GAMES[name], "rounds": 2, "games": 1, "noise": 0.2}
    run = make_run(tmp_path / "run", numerate, players=[pinned(mode=mode), UNIFORM], **keys)
    rows = rows_of(run, player="fake")
    assert {row["status"] for row in rows} == {"ok"}
    assert pdflow.replay(run).decisions == len(rows_of(run))
    last = rows[-1]
    assert call_json("audit", run, last["id"])["action"] == last["action"]
    assert last["id"] in call("audit", run).stdout and call("audit", run, last["id"]).stdout
    with scripted_service(numerate):
        same = call_json("whatif", run, rows[0]["id"], "--play", rows[0]["action"])
    assert same["whatif"] == same["recorded"]
    (file := tmp_path / "e.toml").write_text(call("init", run).stdout)
    assert "round 2 of a made-up game" in call("run", file, "--dry-run").stdout
    call("cache", "import", run)
    again = pdflow.run(file, out=tmp_path / "again", cache_only=True)
    assert again.digest == pdflow.load_run(run).digest


def read(run, id):
    return "\n".join(each["content"] for each in call_json("audit", run, id)["messages"])


def test_a_seat_sees_the_first_stage_and_no_move_made_at_once(tmp_path):
    def prompts(name, give, punish):
        other = {
            "name": "other",
            "strategy": "constant",
            "action": {"give": give, "punish": punish},
        }
        groups = [["other", "other", "fake"]]
        keys = {"game": GAMES["punishment"], "rounds": 2, "games": 1, "groups": groups}
        run = make_run(tmp_path / name, numerate, players=[pinned(mode="generate"), other], **keys)
        return [read(run, row["id"]) for row in rows_of(run, player="fake")]

    usual, generous, angry = prompts("a", 3, 0), prompts("b", 7, 0), prompts("c", 3, 2)
    assert usual[0] == generous[0]
    assert "Player 1, who gave 3" in usual[1] and "Player 2, who gave 7" in generous[2]
    assert usual[:3] == angry[:3]
    assert "lost 12 by being punished" in angry[3]


def test_an_agent_sees_no_punishment_of_the_same_round(tmp_path):
    def nosy(view, context):
        assert len(view.earlier) == (0 if view.stage == "give" else 3)
        return view.actions[-1]

    assert course(tmp_path, GAMES["punishment"], [{"agent": nosy}] * 3, 1) == [[10]] * 9


def test_a_group_talks_and_predicts_before_it_gives(tmp_path):
    steps = [
        {"name": "note", "kind": "message", "user": "Say something."},
        {"name": "guess", "kind": "prediction", "user": "Their mean, from 0 to 10?"},
    ]
    prompt = {"extends": "plain", "user": "{history}{opponent_note}|{guess}|from 0 to 3"}
    prompt |= {"steps": steps, "conversation": True}
    players = [pinned(mode="generate"), MATCHER | {"says": "Give!"}]
    keys = {"prompts": ["own"], "prompt": {"own": prompt}, "groups": [["fake", "matcher", "fake"]]}
    keys |= {"game": GAMES["punishment"], "rounds": 2, "games": 1}
    run = make_run(tmp_path / "run", numerate, players=players, **keys)
    first, punishing, *_ = rows_of(run, seat=1)
    assert read(run, first["id"]).endswith("Player 2: Give!\nPlayer 3: Hello|10|from 0 to 3")
    assert (first["prediction"], first["action"], punishing["prediction"]) == (10, 3, None)
    assert pdflow.replay(run).games == 1


def test_an_audit_tells_a_groups_other_seats_apart(tmp_path):
    players = [{"name": f"p{n}", "strategy": "constant", "action": n} for n in (1, 2, 3)]
    game = {"name": "beauty-contest", "size": 3}
    run = make_run(tmp_path / "run", game=game, players=players, groups=[["p1", "p2", "p3"]])
    assert "1 1 | 3 3 (in seat order)" in call("audit", run, "plain/p1/p2/p3/1/3/2").stdout


def test_a_model_sits_with_copies_of_each_player(tmp_path):
    keys = {"game": GAMES["public-goods"], "rounds": 1, "games": 1}
    run = make_run(tmp_path / "run", players=[UNIFORM, pinned(), MATCHER], **keys)
    assert [game["players"] for game in games_of(run)] == [
        ["fake", other, other] for other in ("uniform", "fake", "matcher")
    ]


def test_the_limits_admit_twenty_seats_and_1001_actions(tmp_path):
    game = {"name": "beauty-contest", "size": 20, "highest": 1000}
    run = make_run(tmp_path / "run", game=game, players=[pinned(), BEST], rounds=2, games=1)
    assert pdflow.replay(run).decisions == 2 * 2 * 20


def own(**prompt):
    return {"prompts": ["own"], "prompt": {"own": prompt}}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"game": {"name": "poker"}}, "game: name: 'poker' is unknown"),
        ({"game": {"size": 3}}, "name: it is missing"),
        ({"game": {"name": "trust", "pie": 3}}, "unknown key 'pie'"),
        ({"game": {"name": "public-goods", "size": 33}}, "size: .* 2 to 32"),
        ({"game": {"name": "ultimatum", "pie": 10**6}}, "pie: .* 2,000"),
        ({"game": {"name": "trust", "endowment": 1000}}, "times the multiplier"),
        ({"game": TABLE | {"points": [[[1, 1]]]}}, "3 rows of 3 cells"),
        ({"game": "trust", "payoffs": "chicken"}, "in place of `payoffs`"),
        ({"game": "public-goods", "groups": [["fake"] * 3]}, "has 3 seats, and the game has 4"),
        ({"game": "trust", "groups": [["fake", "faek"]]}, "'faek' is no player"),
        ({"game": "public-goods", "vary": {"size": [3, 4]}}, "size cannot be varied"),
        ({"game": "trust", "players": [{"strategy": "t4t"}]}, "t4t plays 2x2 games"),
        ({"game": "trust", "players": [{"strategy": "constant"}]}, "action: .*needs one"),
        ({"game": "public-goods", "players": [{"strategy": "constant", "action": 21}]}, "0 to 20"),
        ({"game": "trust", "prompts": ["tom"]}, "'tom' states a 2x2 game"),
        ({"game": "trust", **own(user="{cooperate}?", extends="plain")}, "{cooperate} is not"),
        ({"game": "trust", **own(user="{history} How much?")}, "'return' has no question"),
        ({"game": "trust", **own(extends="plain", user="{received}")}, "user: {received} is not"),
        ({"game": "trust", **own(extends="plain", labels=["a", "b"])}, "labels: it is for 2x2"),
        ({"game": "trust", "decoding": {"on_invalid": "defect"}}, "on_invalid: trust has no"),
    ],
)
def test_what_does_not_fit_is_refused(keys, said):
    with pytest.raises(pdflow.InputError, match=said):
        pdflow.Experiment(**{"players": [pinned()]} | keys)


NOTE = {"name": "note", "kind": "message", "user": "Say something."}


def test_a_first_mover_hears_a_strategy_no_sooner_than_it_would_a_model(tmp_path):
    heard = []

    async def sender(view, context):
        heard.extend(await context.exchange("note", "Hello."))
        return view.actions[0]

    players = [{"name": "a", "agent": sender}, MATCHER | {"says": "Trust me."}]
    groups = [["a", "matcher"], ["matcher", "a"]]
    keys = {"game": {"name": "trust"}, "rounds": 1, "games": 1}
    for group in groups:
        make_run(tmp_path / group[0], players=players, groups=[group], **keys)
    assert heard == ["", "Trust me."]


@pytest.mark.parametrize(
    ("own", "group", "said"),
    [
        ({"user": "{opponent_note}?", "steps": [NOTE]}, ["fake", "matcher"], "always be empty"),
        ({"user": "Send?"}, ["matcher", "fake"], "are the same prompt"),
        ({"stage_user": {"return": "Return?"}}, ["fake", "matcher"], "are the same prompt"),
    ],
)
def test_a_change_that_no_seated_model_would_read_is_refused(own, group, said):
    with pytest.raises(pdflow.InputError, match=said):
        pdflow.Experiment(
            game={"name": "trust"},
            prompts=["plain", "own"],
            prompt={"own": {"extends": "plain", **own}},
            players=[pinned(), MATCHER],
            groups=[group],
        )
