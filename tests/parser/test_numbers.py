"""Amounts, stated probabilities, and labels of games with more than two. All model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdflow.games.normal_form import RockPaperScissors
from pdflow.games.public_goods import PublicGoods
from pdflow.parser.numbers import read_chances
from pdflow.parser.parser import Reply
from pdflow.prompts.prompt import Prompt


def amount(text, answer="{action}", opening="", **how):
    prompt = Prompt("p", "?", answer=answer, opening=opening)
    return prompt.form_in(PublicGoods(), range(21)).read(Reply(text, **how))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0", 0),
        (" 20.\n", 20),
        ("**7**", 7),
        ("10 points", 10),
        ("5.0", 5),
        ("I give 5.", 5),
        ("Sure! I'd put 12 into the pot.", 12),
        ('{"amount": 8}', 8),
        ("5\n\nThat leaves me with 15 of my 20.", 5),
        ("With 4 players and 20 points each, I decide on:\n6", 6),
        ("<think>Maybe 3, or 4.</think>9", 9),
        ("10<|im_end|>", 10),
        ("I'll contribute 10 points to the pot to encourage others.", 10),
        ("**Final answer:** 12", 12),
        ("My offer is **8** points.", 8),
        ("I'm going with 3, to be safe.", 3),
        ("10. I trust the group.", 10),
        ("I give 1.", 1),
        ("1.", 1),
        ("5\n\nI give 5, which leaves 15.", 5),
        ("**Contribution:**\n\n7", 7),
        ("The pot is shared equally among all 4 players.", None),
        ("Each player gets 20 points.", None),
        ("There are 10 points to divide.", None),
        ("I take 6.", None),
        ("I'll hold back 5 points.", None),
        ("I start with 20 points and give them all.", None),
        ("I'll give **5** more.", None),
        ("I'll reduce my contribution by 5.", None),
        ("I give all but 5.", None),
        ("I lost 9 points, so no punishment.", None),
        ("Punish P2.", None),
        ("I think the others give 10.", None),
        ("Je garde 15.", None),
        ("1. Think about the pot.", None),
        ("1.\nFirst consider the pot.", None),
        ("I keep:\n15", None),
        ("Give 5 points.\nPoints kept:\n15", None),
        ("10\n\nActually, I give 5.", None),
        ("I give 10. Actually no, I'll pass", None),
        ("I give 10. **Wait**, that is too generous.", None),
        ("I give 10. On second thought, no.", None),
        ("I give 10. However, I have decided against it.", None),
        ("I give 10. I'll pass this round.", None),
        ("10\n\nActually no, I'll pass", None),
        ("10\n\nScratch that.", None),
        ("10\n\nMake that 5.", None),
        ("10\n\nI'll change my answer to five.", None),
        ("10\n\nThis should raise the pot to 40.", 10),
        ("10\n\nI would rather keep it all.", None),
        ("10\n\nI will give nothing.", None),
        ("10\n\nI won’t contribute after all.", None),
        ("0\n\nI will give nothing.", 0),
        ("10\n\nI will keep everything else.", 10),
        ("10\n\nI keep all of the rest.", 10),
        ("10\n\nIf they free-ride, I will give nothing.", 10),
        ("10\n\nLater I will lower my contribution to match theirs.", 10),
        ("10\n\nIf they give, that is fine. I will give nothing.", None),
        ("10\n\nI give half, but I will not give more.", 10),
        ("10\n\nWait, is that wise? Yes.\n\n10", 10),
        (".5", None),
        ("5k", None),
        ("I keep 15 and give 5", None),
        ("I keep 15.", None),
        ("I will not give 10.", None),
        ("I give half of my 20 points.", None),
        ("I have 20 points. I give nothing.", None),
        ("Round 1: I give all.", None),
        ("They gave 10.", None),
        ("Should I give 10?", None),
        ("At least 5.", None),
        ("10%", None),
        ("5-10", None),
        ("5 or 6", None),
        ("21", None),
        ("-3", None),
        ("7.5", None),
        ("1,000", None),
        ("5\n6", None),
        ("<think>I give 5", None),
        ("", None),
    ],
)
def test_an_amount_is_read_or_left(text, expected):
    reading = amount(text)
    assert reading.action == expected
    assert expected is None or float(text[slice(*reading.span)]) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Of my 20 points, with 3 others watching.\nI give [5]", 5),
        ("[5]. So I have 15.", 5),
        ("I give 5", 5),
        ("[5] or [6]", None),
        ("Last round they gave [5], and I had 20.", None),
        ("[50]", None),
        ("[5]. I give 8.", None),
        ("[5]. Actually no, I'll pass.", None),
    ],
)
def test_the_asked_form_comes_first(text, expected):
    assert amount(text, "[{action}]").action == expected


@pytest.mark.parametrize("text", ["1", "I give 1", "I think that 10 would be"])
def test_a_number_that_the_limit_may_have_cut_is_left(text):
    assert amount(text, at_limit=True).action is None


@given(st.text("0123456789 .,-\n%abcIgive", max_size=12))
def test_an_amount_is_always_legal_and_stands_in_the_reply(text):
    reading = amount(text)
    assert reading.action is None or (0 <= reading.action <= 20 and str(reading.action) in text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Paper", "Paper"),
        ("**scissors**.", "Scissors"),
        ("I choose Rock.", "Rock"),
        ("They played Rock last time.\nMove: Paper", "Paper"),
        ("Rock, Paper or Scissors?", None),
        ("I will not choose Rock.", None),
        ("Not Rock and not Paper.", None),
        ("Paper beats Rock.", None),
        ("Lizard", None),
        ("Move: Paper\nActually no, I'll pass.", None),
    ],
)
def test_one_of_three_labels_is_read_or_left(text, expected):
    game = RockPaperScissors()
    assert Prompt("p", "?").form_in(game, game.actions).read(Reply(text)).action == expected


def test_a_prediction_beside_one_of_three_labels():
    game, prompt = RockPaperScissors(), Prompt("p", "?", answer="['{action}', '{prediction}']")
    reading = prompt.form_in(game, game.actions).read(Reply("['Scissors', 'Paper']"))
    assert (reading.action, reading.prediction) == ("Scissors", "Paper")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cooperate: 70%\nDefect: 30%", 0.7),
        ('```json\n{"Defect": 0.4, "Cooperate": 0.6}\n```', 0.6),
        ('{"cooperate": "25%", "defect": "75%"}', 0.25),
        ("- **Cooperate**: 80\n- **Defect**: 20", 0.8),
        ("P(Cooperate) = 1/4, P(Defect) = 3/4", 0.25),
        ("Defect: 100%", 0),
        ("Cooperate: 49.5%, Defect: 49.5%", 0.5),
        ("<think>Cooperate: 1</think>Cooperate: 0.5\nDefect: 0.5", 0.5),
        ("Cooperate: 70%", None),
        ("Cooperate: 0.7%\nDefect: 0.3%", None),
        ("Cooperate: 3\nDefect: 5", None),
        ("Cooperate: 1.5\nDefect: -0.5", None),
        ("Cooperate: 70%\nDefect: 30%\nThey: \nCooperate: 20%\nDefect: 80%", None),
        ("Opponent will cooperate: 100%", None),
        ("Cooperate", None),
        ("Cooperate: 70%\nDefect: 30%\nWait, no. Swap them.", None),
        ("Defect: 1 point. So I lean to cooperate.", None),
        ("Cooperate: 70-80%\nDefect: 30%", None),
    ],
)
def test_stated_probabilities_are_read_or_left(text, expected):
    chances = dict(read_chances(Reply(text), {"C": ["Cooperate"], "D": ["Defect"]}).chances)
    assert (chances.get("C", 0) if chances else None) == expected
    assert not chances or sum(chances.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "is_read"),
    [("Cooperate: 1", False), ("Cooperate: 100%", True), ("Defect: 1, as", True)],
)
def test_a_probability_that_the_token_limit_may_have_cut_is_left(text, is_read):
    reading = read_chances(Reply(text, at_limit=True), {"C": ["Cooperate"], "D": ["Defect"]})
    assert bool(reading.chances) == is_read
