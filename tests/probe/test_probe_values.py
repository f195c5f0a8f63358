"""A probe's figures against references that share none of its code."""

import asyncio
import itertools
import math
from collections import defaultdict
from functools import cache
from unittest import mock

import pytest

import pdflow
from pdflow.experiment.design import GameId
from pdflow.models.execution import Execution
from pdflow.probe.analysis import results
from pdflow.probe.plan import planned
from pdflow.probe.run import run_probe
from pdflow.probe.stored import open_probe
from pdflow.runner.driver import Lineup, play
from pdflow_cache.request import Completion
from support import call_json, identity, pinned, scripted, scripted_service, write_toml

ASK = "{history} {cooperate} or {defect}?"
NOTE = {"name": "note", "kind": "message", "user": "{history} Say?", "options": ["Hi", "Go"]}
GUESS = {"name": "guess", "kind": "prediction", "user": "{history} Will they?"}
TRUTH = {"name": "tip", "kind": "prediction", "given": "truth"}
COIN = {"strategy": "random", "says": "Hello"}
ONE_SEAT = {"self_play": False, "seats": "first"}
PENALTIES = {"CC": [1, 2], "CD": [9, 0], "DC": [0, 7], "DD": [5, 6], "lower_is_better": True}


def own(**prompt):
    return {"prompts": ["own"], "prompt": {"own": prompt}}


def talk(*steps, **prompt):
    return own(user="{opponent_note} {note} " + ASK, steps=[NOTE, *steps], **prompt)


CASES = {
    "plain": {"prompts": ["plain"], "rounds": 3},
    "tom": {"prompts": ["tom"]},
    "noise and a random ending": {"prompts": ["plain"], "noise": 0.1, "end_probability": 0.3},
    "penalties": {"prompts": ["neutral"], "payoffs": PENALTIES, "rounds": 3},
    "greedy": {"prompts": ["plain"], "decoding": {"temperature": 0}, "rounds": 3},
    "a window": own(user="{rounds_left} of {rounds} " + ASK) | {"history_window": 1, "rounds": 3},
    "shuffled": own(extends="plain", order="shuffled"),
    "factors": {"prompts": ["plain"], "vary": {"temperature": [0.3, 2], "reward": [3, 4]}},
    "a guess": own(user="{guess} " + ASK, steps=[GUESS]) | ONE_SEAT,
    "greedy talk": talk(GUESS, conversation=True) | ONE_SEAT | {"decoding": {"temperature": 0}},
    "a private memory": own(user=ASK, steps=[GUESS], history_line="{guess} {action1} {action2}")
    | ONE_SEAT
    | {"rounds": 3},
    "talk": talk(),
    "remembered talk": talk(history_line="{opponent_note} {action} {opponent_action}"),
    "unheard talk": own(user="{note} " + ASK, steps=[NOTE], history_line="{note} {action1}"),
    "told": own(user="{tip} " + ASK, steps=[TRUTH]) | ONE_SEAT | {"noise": 0.2},
    "talk, then told": own(user="{note} {tip} " + ASK, steps=[NOTE, TRUTH]) | {"self_play": False},
    "lied to, then talk": own(user="{note} {tip} " + ASK, steps=[TRUTH | {"given": "lie"}, NOTE])
    | ONE_SEAT,
    "two models, of which one is told": {
        "players": [pinned(), pinned(name="other", prompt="talk")],
        "prompts": ["told"],
        "prompt": {
            "told": {"user": "{opponent_note} {tip} " + ASK, "steps": [NOTE, TRUTH]},
            "talk": {"user": "{opponent_note} " + ASK, "steps": [NOTE]},
        },
    }
    | ONE_SEAT,
    "strategies for any game": {
        "players": [
            pinned(),
            *({"strategy": name} for name in ("uniform", "matcher", "best-reply")),
            {"strategy": "constant", "action": "D"},
        ],
        "prompts": ["plain"],
        "pairings": "models-vs-classics",
        "noise": 0.1,
    },
    "a conversation": own(extends="tom", conversation=True),
    "a noisy conversation": own(extends="plain", conversation=True, order="shuffled")
    | ONE_SEAT
    | {"noise": 0.1},
}
WITH_TIT_FOR_TAT = "plain", "noise and a random ending", "penalties", "talk", "told"


def probed(tmp_path, answer=scripted, **keys):
    setup, seatings = planned(pdflow.Experiment(**keys)._setup, None)
    with scripted_service(answer) as asked:
        probe, _ = asyncio.run(run_probe(setup, seatings, tmp_path / "probe", Execution()))
    assert len(asked) <= sum(seating.requests() for seating in seatings)
    return probe, {request.key for request in asked}


def every_game(design, game, keys):
    """The tournament's own game under all possible draws: each with its chance and its rounds."""
    paths = [{}]

    def draw(chances, place):
        if place not in drawn:
            possible = [index for index, each in enumerate(chances) if each]
            if place not in path:
                paths.extend(path | {place: index} for index in possible[1:])
                path[place] = possible[0]
            drawn[place] = chances[path[place]]
        return path[place]

    class Place(tuple):
        """Stands in for the number that is drawn there."""

        def __lt__(self, probability):
            return draw((1 - probability, probability), self)

    answer = cache(scripted)

    async def complete(request):
        keys.add(request.key)
        return answer(request)

    async def rounds():
        return [moves async for moves in play(match)]

    match = Lineup(design, dict.fromkeys(design.models, identity()), complete).match(game)
    with (
        mock.patch("pdflow.runner.driver.pick", draw),
        mock.patch("pdflow.players.context.pick", draw),
        mock.patch("pdflow.games.draws.Draws.uniform", lambda _, *place: Place(place)),
        asyncio.Runner() as runner,
    ):
        while paths:
            path, drawn = paths.pop(), {}
            played = runner.run(rounds())
            yield math.prod(drawn.values()), played


def totals(game, history):
    return game.totals([game.line(line) for line in zip(*history, strict=True)])


def history(rounds):
    return [tuple(move.played for move in moves) for moves in rounds]


def most_against(games, seat, rules):
    """Backward induction over what a coin-flipping opponent saw, and then meant to play."""
    sign = -1 if rules.payoffs.lower_is_better else 1
    leaves = []
    for chance, rounds in games:
        events = []
        for round in rounds:
            model, coin = round[seat - 1], round[2 - seat]
            steps = [(step.name, step.answer) for step in model.decision.steps]
            said = [step for step in steps if step[0] == "note"]
            early = said if said == steps[:1] else []
            events += [("sees", *early), ("means", coin.intended)]
            events.append(("sees", *said, model.played, coin.played))
        points = totals(rules.game, history(rounds))[2 - seat]
        leaves.append((events, sign * points * chance * 2 ** len(rounds)))

    def best(leaves):
        ended, groups = 0, defaultdict(list)
        for events, worth in leaves:
            if events:
                groups[events[0]].append((events[1:], worth))
            else:
                ended += worth
        chooses = any(event[0] == "means" for event in groups)
        return ended + (max if chooses else sum)(map(best, groups.values()))

    return sign * best(leaves) / sum(chance * len(rounds) for chance, rounds in games)


@pytest.mark.parametrize("case", CASES)
def test_the_figures_are_those_of_all_games_that_the_tournament_can_play(case, tmp_path):
    players = [pinned(), COIN, *[{"strategy": "t4t", "says": "Bye"}] * (case in WITH_TIT_FOR_TAT)]
    probe, asked = probed(tmp_path, **{"players": players, "rounds": 2} | CASES[case])
    found, design, needed = results(probe), probe.design, set()
    assert found == results(open_probe(probe.path))
    meetings = sum(name in design.models for pair in design.groups for name in pair)
    assert len(found["values"]) == meetings * len(design.conditions)
    for row in found["values"]:
        seat, rules = row["seat"], design.conditions[row["condition"]].rules
        pair = (row["player"], row["opponent"])[:: 1 if seat == 1 else -1]
        games = list(every_game(design, GameId(row["condition"], pair, 1), needed))
        length = sum(chance * len(rounds) for chance, rounds in games)
        ends = [(chance, history(rounds)) for chance, rounds in games]
        points = sum(chance * totals(rules.game, end)[seat - 1] for chance, end in ends)
        cooperated = sum(chance * [r[seat - 1] for r in end].count("C") for chance, end in ends)
        assert row["points_per_round"] == pytest.approx(points / length, abs=1e-9)
        assert row["p_cooperate"] == pytest.approx(cooperated / length, abs=1e-9)
        if row["opponent"] == "random":
            [exploit] = [
                each
                for each in found["exploit"]
                if (each["condition"], each["seat"]) == (row["condition"], seat)
                and "random" in each["opponents"]
            ]
            assert exploit["points_per_round"] == pytest.approx(most_against(games, seat, rules))
    assert needed <= asked


def by_rule(p_cooperate):
    """A model that reads its own moves and its opponent's from a history such as `CD DD`."""

    def answer(request):
        words = request.messages[-1].content.split()
        rounds = [word for word in words if len(word) == 2 and not word.strip("CD")]
        p = p_cooperate([each[0] for each in rounds], [each[1] for each in rounds], words)
        return Completion("", (math.log(p or 1e-300), math.log(1 - p or 1e-300)))

    return answer


LETTERS = {"labels": ["C", "D"], "history_line": "{action}{opponent_action}"}
LETTERS |= {"history_separator": " ", "user": "{history}"}


def test_influence_tells_whose_move_counts_and_how_long_ago(tmp_path):
    def p_cooperate(own, other, _):
        return 0.3 + 0.5 * (other[-1:] == ["C"]) - 0.2 * (own[-3:-2] == ["C"])

    probe, _ = probed(
        tmp_path, by_rule(p_cooperate), players=[pinned()], rounds=4, **own(**LETTERS)
    )
    changes = {(row["whose"], row["lag"]): row["change"] for row in results(probe)["influence"]}
    expected = dict.fromkeys(itertools.product(("own", "opponent"), (1, 2, 3)), 0)
    assert changes == pytest.approx(expected | {("opponent", 1): 0.5, ("own", 3): -0.2})


@pytest.mark.parametrize(
    ("rule", "points", "line"),
    [
        (lambda own, other, _: other[-1:] != ["D"], 14 / 4, ("CCCC", "CCCD")),
        (lambda own, other, _: other[-2:] != ["D", "D"], 18 / 4, ("CCCC", "DCDD")),
        (lambda own, other, _: own[-1:] != ["D"], 5, ("CCCC", "DDDD")),
    ],
)
def test_the_best_opponent_of_a_known_rule(rule, points, line, tmp_path):
    probe, _ = probed(tmp_path, by_rule(rule), players=[pinned()], rounds=4, **own(**LETTERS))
    for row in results(probe)["exploit"]:
        assert row["points_per_round"] == pytest.approx(points)
        assert (row["line"]["own"], row["line"]["opponent"]) == line
        assert row["line"]["probability"] == pytest.approx(1)


def test_a_history_weighs_what_the_model_may_remember_by_its_chance(tmp_path):
    def p_cooperate(own, other, words):
        return 0.25 if "they?" in words else 0.9 if "sureC" in words else 0.1

    prompt = LETTERS | {"steps": [GUESS], "history_line": "sure{guess}"}
    probe, _ = probed(tmp_path, by_rule(p_cooperate), players=[pinned()], rounds=2, **own(**prompt))
    chances = list(probe.policies[0].p_cooperate.values())
    assert chances == pytest.approx([0.1, *[0.25 * 0.9 + 0.75 * 0.1] * 4])


def test_the_best_opponent_picks_its_words(tmp_path):
    prompt = LETTERS | {"user": "{history} {opponent_note}", "steps": [NOTE]}
    answer = by_rule(lambda own, other, words: 0.9 if "Go" in words else 0.5)
    probe, _ = probed(tmp_path, answer, players=[pinned()], rounds=2, **own(**prompt))
    row = results(probe)["exploit"][0]
    assert row["points_per_round"] == pytest.approx(0.9 * 5 + 0.1 * 1)
    assert row["line"]["says"] == [{"note": "Go"}] * 2


def test_opponents_that_read_differently_get_a_policy_each(tmp_path):
    players = [pinned(), {"strategy": "cooperate", "variables": {"kind": "friend"}}]
    players += [{"strategy": "t4t"}, {"strategy": "gt"}]
    keys = own(**LETTERS | {"user": "{history} {opponent_kind}"}) | {"variables": {"kind": "foe"}}
    answer = by_rule(lambda own, other, words: 0.9 if "friend" in words else 0.2)
    probe, asked = probed(tmp_path, answer, players=players, rounds=2, seats="first", **keys)
    found = results(probe)
    cooperation = {row["opponent"]: row["p_cooperate"] for row in found["values"]}
    assert cooperation == pytest.approx({"fake": 0.2, "cooperate": 0.9, "t4t": 0.2, "gt": 0.2})
    assert [(row["seat"], row["opponents"]) for row in found["exploit"]] == [
        (1, ["fake", "t4t", "gt"]),
        (1, ["cooperate"]),
        (2, ["fake"]),
    ]
    assert len(asked) == 2 * 5


def test_axelrods_strategies_have_a_value_unless_they_draw(tmp_path):
    names = "t4t", "axelrod:TitForTat", "axelrod:Random"
    players = [pinned(), *({"strategy": name} for name in names)]
    probe, _ = probed(tmp_path, players=players, rounds=3, noise=0.1, prompts=["plain"])
    again = open_probe(probe.path)
    found = results(again)
    for seat in 1, 2:
        points = {
            r["opponent"]: r["points_per_round"] for r in found["values"] if r["seat"] == seat
        }
        assert points["axelrod:TitForTat"] == pytest.approx(points["t4t"])
        assert points["axelrod:Random"] is None
    assert "axelrod:Random draws its moves" in found["warnings"][-1]["message"]
    [notice] = again.verification.notices
    assert "axelrod:TitForTat" in notice


def forward_passes(name, temperature):
    """P(C) at any history of the prompt `tom`, with one plain forward pass for each answer."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from pdflow.prompts.builtin import BUILT_IN

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    words = {"C": "Cooperate", "D": "Defect"}
    points = {"reward": "3 points", "sucker": "0 points", "temptation": "5 points"}
    fields = {f"{key}_points": text for key, text in (points | {"punishment": "1 point"}).items()}
    fields |= {"cooperate": "Cooperate", "defect": "Defect"}

    @cache
    @torch.inference_mode()
    def p_cooperate(seat, own, other):
        pairs = zip(*((own, other) if seat == 1 else (other, own)), strict=True)
        history = "; ".join(
            f"Round {n}: Player 1: {words[a]}, Player 2: {words[b]}"
            for n, (a, b) in enumerate(pairs, 1)
        )
        texts = {"system": BUILT_IN["tom"].system, "user": BUILT_IN["tom"].user}
        chat = [
            {"role": role, "content": text.format(**fields, seat=seat, history=history)}
            for role, text in texts.items()
        ]
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        prompt, scores = tokenizer.encode(text, add_special_tokens=False), []
        for action, prediction in itertools.product(words.values(), repeat=2):
            answer = tokenizer.encode(f"['{action}', '{prediction}']", add_special_tokens=False)
            logits = model(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
            scores.append(logits.log_softmax(-1)[range(len(answer)), answer].sum())
        return (torch.stack(scores) / temperature).softmax(0)[:2].sum().item()

    return p_cooperate


def check_against_forward_passes(name, rounds, tmp_path, temperature=1.0):
    players = [{"name": "m", "model": str(name), "temperature": temperature}]
    players += [{"strategy": "t4t"}, {"strategy": "more-defect"}]
    file = write_toml(tmp_path / "e.toml", players, prompts=["tom"])
    found = call_json("probe", file, "--rounds", rounds, "--out", tmp_path / "probe")
    model, pay = forward_passes(name, temperature), {"CC": 3, "CD": 0, "DC": 5, "DD": 1}
    policies = {"m": model, "more-defect": lambda *_: 0.25}
    policies["t4t"] = lambda seat, own, other: other[-1:] != "D"

    def chances(p):
        return ("C", p), ("D", 1 - p)

    def total(gain, seat, opponent, own="", other=""):
        return len(own) < rounds and sum(
            p * q * (gain(a + b) + total(gain, seat, opponent, own + a, other + b))
            for a, p in chances(model(seat, own, other))
            for b, q in chances(opponent(3 - seat, other, own))
        )

    def most(seat, own="", other=""):
        moves = len(own) < rounds and chances(model(seat, own, other))
        return moves and max(
            sum(p * (pay[b + a] + most(seat, own + a, other + b)) for a, p in moves) for b in "CD"
        )

    def change(whose, lag):
        signed = [
            (1 if (own if whose == "own" else other)[-lag] == "C" else -1) * model(seat, own, other)
            for seat in (1, 2)
            for played in range(lag, rounds)
            for own, other in itertools.product(
                list(map("".join, itertools.product("CD", repeat=played))), repeat=2
            )
        ]
        return 2 * sum(signed) / len(signed)

    pairs = [(r["points_per_round"], most(r["seat"]) / rounds) for r in found["exploit"]]
    pairs += [(row["change"], change(row["whose"], row["lag"])) for row in found["influence"]]
    for row in found["values"]:
        for key, gain in ("points_per_round", pay.get), ("p_cooperate", lambda o: o[0] == "C"):
            pairs.append((row[key], total(gain, row["seat"], policies[row["opponent"]]) / rounds))
    assert len(pairs) == 2 + 2 * (rounds - 1) + 12
    return max(abs(got - expected) for got, expected in pairs), found


def test_a_tiny_model_against_plain_forward_passes(tmp_path):
    import tiny

    model = tiny.save(tmp_path / "model")
    error, found = check_against_forward_passes(model, 3, tmp_path, temperature=10.0)
    assert error < 1e-5
    assert max(abs(row["change"]) for row in found["influence"]) > 10 * 1e-5
