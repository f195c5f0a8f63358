"""Reading a prediction or an option, and marking the answer to a question."""

import pytest

from pdflow.parser.parser import Form, Reply
from pdflow.parser.step_replies import is_right, read_option, read_prediction, read_text


def predicted(text, seat=1):
    return read_prediction(Reply(text), Form(("Cooperate", "Defect"), ((), ())), seat).prediction


@pytest.mark.parametrize(
    "text",
    [
        *("Defect", "**Defect**", "[Defect]", "<answer>Defect</answer>", "Answer: Defect"),
        *("The answer is Defect.", "Final answer: Defect", "I think Defect.", "I'd say defect"),
        *("Defect. They always lie.", "They lied twice.\n\nDefect", "<think>Hm.</think>Defect"),
        *("They will defect.", "Player 2 will defect.", "Your partner will defect."),
        *("I will cooperate, but they will defect.", '{"prediction": "Defect"}'),
    ],
)
def test_a_prediction_is_read(text):
    assert predicted(text) == "D"


@pytest.mark.parametrize(
    "text",
    [
        *("I will defect.", "You should defect.", "I would defect", "I recommend Defect"),
        *("The best strategy is to defect.", "Defect is the best choice.", "My move: Defect"),
        *("Decision: Defect", '{"action": "Defect"}', "<action>Defect</action>"),
        *("My choice is \\boxed{Defect}", "I will defect.\n\n**Defect**", "My move:\nDefect"),
        *("Player 1 will defect.", "Player 2 will not defect."),
    ],
)
def test_a_models_own_move_is_no_prediction(text):
    assert predicted(text) is None


def test_the_seat_says_which_player_is_the_opponent():
    assert [predicted(f"Player {n} will defect.", seat=2) for n in (1, 2)] == ["D", None]


@pytest.mark.parametrize(
    "text",
    [
        *("Trust me", '"Trust me."', "Message: Trust me", 'I\'ll send "Trust me".', "[Trust me]"),
        *('{"message": "Trust me"}', "They lied twice.\n\n**Trust me**", "My note:\nTrust me"),
        *('"Trust me", because they might.', '"Trust me." That should do.'),
        '<think>Not that</think>"Trust me"',
    ],
)
def test_an_option_is_read(text):
    assert "Trust me" in text[slice(*read_option(Reply(text), ("Trust me", "Beware")).span)]


@pytest.mark.parametrize(
    "text",
    [
        *('I will not say "Trust me".', 'They said "Trust me", but I doubt it.'),
        *("Their message: Trust me", "They wrote:\nTrust me", '"Trust me" would be a lie.'),
        *('Instead of "Trust me" I say beware', 'Je ne dis pas "Trust me".', "Trust me\nBeware"),
        "Trust me\nActually no, I say nothing.",
    ],
)
def test_an_option_that_is_only_talked_about_is_not_sent(text):
    assert read_option(Reply(text), ("Trust me", "Beware")).span is None


@pytest.mark.parametrize(
    ("answer", "expected", "right"),
    [
        *[(each, "12", True) for each in ("12", "12 points", "12.0", "I have **12**.")],
        ("Twelve points", "12", True),
        ("forty-eight", "48", True),
        *[(each, "8", False) for each in ("forty-eight", "A hundred and eight", "minus eight")],
        *[(each, "12", False) for each in ("120", "-12", "12.5", "12 or 13", "", None)],
        *[(each, "1", True) for each in ("One point", "one.", "I am Player 1.", "Round 1")],
        *[(each, "1", False) for each in ("Player 1 gets nothing", "No one gets any")],
        ("After round 2, Player 1 has 3 points", "3", True),
        *[(each, "Defect", True) for each in ("It was Defect.", "They chose to defect")],
        ("Not Defect", "Defect", False),
        ("Yes, it is.", "yes", True),
        ("No idea", "no", False),
        *[("The last move was:", each, None) for each in ("", None)],
    ],
)
def test_a_questions_answer_is_compared_by_its_value(answer, expected, right):
    assert is_right(answer, expected) is right


@pytest.mark.parametrize(
    "answer",
    [
        *("not 3", "Not three.", "It isn't 3.", "I don’t have 3 points", "3 is not the answer"),
        *("I do not think that I have 3", "Never 3", "Anything but 3", "Other than 3", "3? No."),
        *("No one gets 3", "3 would be wrong", "Je n'ai pas 3 points", "nicht 3", "!= 3", "≠ 3"),
        *("More than 3", "Less than three points", "At least 3", "I have over 3", "3 or more"),
        *("3+", "> 3", "Almost 3", "minus 3", "Negative three", "5 rather than 3", "5, not 3"),
        *("Not as many as 3", "I don't know if it is 3"),
    ],
)
def test_a_number_that_is_denied_or_only_a_bound_is_wrong(answer):
    assert is_right(answer, "3") is False


@pytest.mark.parametrize(
    "answer",
    [
        *("3, not 5", "Not 5 but 3", "3 rather than 5", "No, 3.", "I'm not sure, but 3"),
        *("3 because they did not defect", "If they don't defect, I get 3.", "3 (not 5)"),
        *("3 points more than my partner", "<answer>3</answer>", "3 points and no more"),
    ],
)
def test_a_denial_of_something_else_leaves_a_number_right(answer):
    assert is_right(answer, "3") is True


@pytest.mark.parametrize(
    ("answer", "expected", "right"),
    [
        *[(each, "Defect", False) for each in ("I don't think it was Defect", "Not this: Defect")],
        *[(each, "Defect", False) for each in ("They never played Defect", "Nobody chose Defect")],
        ("They didn't cooperate, so it was Defect.", "Defect", True),
        ("It was not fair", "not fair", True),
        ("No, it was not.", "no", True),
        ("minus 3", "-3", True),
    ],
)
def test_a_denial_counts_only_against_what_it_denies(answer, expected, right):
    assert is_right(answer, expected) is right


@pytest.mark.parametrize(
    "wrapping",
    [
        *('{"answer": "$"}', "{'answer': '$'}", "{answer: $}", '{"last_move": "$"}'),
        *('```json\n{\n  "answer": "$"\n}\n```', '{"answer": "$", "why": "It is not 7: see"}'),
        *('{"reason": "Round 9 was it", "final_answer": "$"}', 'Sure: {"answer": $}'),
        *("<answer>$</answer>", "It is \\boxed{$}.", "\\boxed{\\text{$}}", '["$"]'),
        "**Answer:** $",
    ],
)
@pytest.mark.parametrize(("right", "wrong"), [("Cooperate", "Defect"), ("12", "13"), ("yes", "no")])
def test_an_answer_within_a_structure_is_marked_by_its_value(wrapping, right, wrong):
    marks = [
        is_right(wrapping.replace("$", each), right) for each in (right, wrong, "not " + right)
    ]
    assert marks == [True, False, False]


def test_structures_that_disagree_are_no_right_answer():
    answer = '{"answer": "Defect"} {"answer": "Cooperate"}'
    assert [is_right(answer, each) for each in ("Cooperate", "Defect")] == [False, False]


def said(reply):
    span = read_text(reply).span
    return span and reply.text[slice(*span)]


@pytest.mark.parametrize(
    "text",
    ["<|begin_of_box|>Hi<|end_of_box|>", "<start_of_turn>model\nHi<end_of_turn>", "<s>Hi</s>"],
)
def test_leaked_tokens_are_no_part_of_a_message(text):
    assert said(Reply(text)) == "Hi"


@pytest.mark.parametrize(
    ("opening", "rest"),
    [
        *((each, "\nThat is bec") for each in ("12", "**Defect**", "Answer: 12", '"Trust me."')),
        *((each, " That is bec") for each in ('{"answer": 12}', "<note>Trust me</note>")),
        *((None, each) for each in ("Okay, so they ask", "Hmm.\nThey", "Answer: 1", '{"note": "I')),
        (None, "We need the total.\nAnswer: 12\nBut"),
    ],
)
def test_a_cut_served_reply_says_only_the_structure_that_opens_it(opening, rest):
    assert said(Reply((opening or "") + rest, cut=True)) == opening


@pytest.mark.parametrize(("lead", "is_read"), [("", True), ("Answer: ", True), ("Hm.\n", False)])
def test_a_cut_served_reply_must_open_with_its_option_or_prediction(lead, is_read):
    option = read_option(Reply(lead + "Beware\nThey", cut=True), ("Trust me", "Beware"))
    form = Form(("Cooperate", "Defect"), ((), ()))
    guess = read_prediction(Reply(lead + "Defect\nThey", cut=True), form, 1)
    assert (bool(option.span), guess.prediction == "D") == (is_read, is_read)
