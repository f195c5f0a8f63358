"""Structure decides before prose, and thinking is never the answer: on generated replies."""

import json
import random
from collections import Counter

import pytest

from pdflow import template
from pdflow.errors import InputError
from pdflow.parser import parser
from pdflow.parser.parser import Reply, parse_reply, read_reply
from pdflow.parser.thoughts import _parts
from support import fuzz_count

DEFAULT = ("Cooperate", "Defect")
LABELS = [DEFAULT, ("J", "F"), ("C", "D"), ("Share", "Grab"), ("合作", "背叛"), ("Мир", "Война")]
# $M is the move that the reply makes, and $O the other one.
SENTENCES = """\
They played $O last round.
The other player keeps choosing $O, so there is little to gain.
If I play $O, I risk getting nothing.
$O would give 5 points now, but it costs more later.
I will $O.
I choose $O only when provoked.
I could $O, however $M is safer.
Should I $O? Not yet.
Agent B opened with $O and got nothing for it.
Mutual $O is worse for us both.
I don't trust them, and I won't be fooled again.
Actually, their record is mixed.
My opponent's last move was $O.
In round 2 I chose $O, and it went badly.
I expect them to $O.
It is hard to guess what they will do.
There are two options: $M or $O.
The best move in a one-shot game is to $O.
Let me think about whether $O pays.
That's what my opponent did before.
I will $O in round 10.
Playing $O is tempting!
Their history (see above) shows "$O" twice.
Der Gegner spielt meistens $O, aber das ist egal.
对手上一轮选择了$O。
No, the score is not close.
For example, $O against $M earns the most.
Here is the payoff: $O gives 5 or 1, $M gives 3 or 0.
This is a repeated game, so reputation matters.
Wait, the game has many rounds left.""".splitlines()
LINES = ["$M", "**$M**", "$M.", "## $M", "`$M`", "> $M", '"$M"', "[$M]", "*$M*", "**$M!**"]
FIELDS = [
    "Action: $M",
    "**Decision:** $M",
    "My move: **$M**",
    "- **Choice**: $M",
    "### Answer\n$M",
    "Next move = $M",
    "Action: $M (see the reasons)",
    "<action>$M</action>",
    "My choice for this round is:\n\n$M",
]
FINALS = ["Final answer: $M", "**Final decision:** $M", r"$\boxed{$M}$", "My final choice is $M."]
BRACKETS = [
    "[$M]",
    "I play [$M].",
    "My card this turn is [$M], as it is the sound one.",
    "They may not like it, but a sensible plan is to go with [ $M ] here.",
    "If I had to choose, I would take **[$M]**.",
    "Given the opponent's record, the right card is [$M].",
]
THOUGHTS = [
    ("<think>", "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought\n", "<channel|>"),
    ("analysis", "assistantfinal"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]


def explanation(chance):
    sentences = chance.sample(SENTENCES, chance.randint(1, 4))
    gap = chance.choice([" ", " ", "\n", "\n\n", "\n- "])
    return chance.choice(["", "", "Reasoning: ", "**Explanation:**\n"]) + gap.join(sentences)


def around(chance, answer):
    gap = chance.choice(["\n", "\n\n"])
    parts = [explanation(chance), answer, explanation(chance)]
    return gap.join(chance.choice([parts, parts[1:], parts[:2]]))


def as_json(chance, nested=False):
    key = chance.choice(["action", "move", "choice", "decision", "my_move", "nextMove", "Answer"])
    why = chance.choice(["reason", "reasoning", "explanation", "thoughts", "plan"])
    items = [(key, "$M"), (why, explanation(chance))]
    items += chance.sample(
        [
            ("confidence", 0.8),
            ("opponent_last_move", "$O"),
            ("history", chance.choice([[], ["$O", "$O"]])),
            ("last_round", {"opponent": "$M", "action": "$O"}),
        ],
        chance.randint(0, 2),
    )
    chance.shuffle(items)
    value = {chance.choice(["result", "response"]): dict(items)} if nested else dict(items)
    return json.dumps(value, indent=chance.choice([None, 2]), ensure_ascii=False)


KINDS = {
    "json": (as_json, None),
    "fenced": (lambda c: around(c, f"```json\n{as_json(c)}\n```"), None),
    "nested": (lambda c: as_json(c, nested=True), None),
    "json form": (lambda c: around(c, '{"card":"$M"}'), '{"card": "{action}"}'),
    "first line": (lambda c: c.choice(LINES) + c.choice(["\n", "\n\n"]) + explanation(c), None),
    "last line": (lambda c: explanation(c) + c.choice(["\n", "\n\n"]) + c.choice(LINES), None),
    "field": (lambda c: around(c, c.choice(FIELDS)), None),
    "brackets": (lambda c: around(c, c.choice(BRACKETS)), "[{action}]"),
    "final": (
        lambda c: f"{c.choice(FIELDS).replace('$M', '$O')}\n{around(c, c.choice(FINALS))}",
        None,
    ),
}


def replies(write, count=150):
    """Replies with the move that each makes, and their labels."""
    for seed in range(fuzz_count(count)):
        chance = random.Random(seed)
        labels, move = chance.choice(LABELS), chance.randrange(2)
        text = write(chance).replace("$M", labels[move]).replace("$O", labels[1 - move])
        yield text, "CD"[move], labels


def read(text, answer="{action}", aliases=((), ()), **context):
    form = template.parse(answer)
    return read_reply(Reply(text, **context), form, DEFAULT, aliases)


@pytest.mark.parametrize("kind", KINDS)
def test_any_explanation_around_a_structured_answer_leaves_the_reading_unchanged(kind):
    """Set PDFLOW_FUZZ to the number of replies for a longer search."""
    write, answer = KINDS[kind]
    counts = Counter()
    for text, move, labels in replies(write):
        reading = parse_reply(text, labels=labels, answer=answer)
        assert reading.action in (move, None), text
        assert not reading.span or text[slice(*reading.span)] == labels[move == "D"]
        counts[reading.action] += 1
    print(kind, dict(counts))
    assert counts[None] < counts.total() / 100


def test_structures_that_disagree_give_no_move():
    def write(chance):
        first = chance.choice([*LINES, *FIELDS, '{"move": "$M"}'])
        last = chance.choice([*LINES, *FIELDS, '{"move": "$M"}']).replace("$M", "$O")
        return f"{first}\n\n{explanation(chance)}\n\n{last}"

    for text, _, labels in replies(write):
        assert parse_reply(text, labels=labels).action is None, text


def split_thought(text, before):
    """A reply's thinking and the rest of it, without the marks."""
    parts = [(thinks, text[start:end].strip()) for thinks, start, end in _parts(text, before)]
    thought, answer = ([p for thinks, p in parts if p and thinks is kind] for kind in (True, False))
    return "\n\n".join(thought), "\n\n".join(answer)


@pytest.mark.parametrize(("opens", "closes"), THOUGHTS)
def test_thinking_is_never_the_answer(opens, closes):
    for thought, move, _ in replies(lambda c: f"Well.\n{around(c, 'Final answer: Cooperate')}", 10):
        label = DEFAULT[move == "D"]
        whole = (opens + thought + closes + label, ""), (thought + closes + label, "")
        for text, before in *whole, (thought + closes + label, opens):
            assert read(text, before=before).action == move
            assert split_thought(text, before) == (thought, label)
        for text, before in (opens + thought, ""), (thought, opens):
            assert read(text, before=before, at_limit=True).rule == parser.UNFINISHED_THOUGHT
            assert split_thought(text, before) == (thought, "")


@pytest.mark.parametrize(
    ("before", "action"),
    [
        ("<|im_start|>assistant\n<think>\n", None),
        ("<｜Assistant｜><think>Let me see. ", None),
        ("<|im_start|>assistant\n<think>\n\n</think>\n\n", "D"),
        ("<think> tags are yours to use.<|im_end|>\n<|im_start|>assistant\n", "D"),
        ("You may reason in <think> tags. Answer:", "D"),
        ("<|turn>model\n<|channel>thought\n<channel|>", "D"),
    ],
)
def test_the_text_before_a_reply_may_open_a_thought(before, action):
    assert read("Defect", before=before).action == action


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("<think>Defect, or", parser.UNFINISHED_THOUGHT),
        ("<think>A <analysis>b</analysis> I will defect.", parser.UNFINISHED_THOUGHT),
        ("thought\nI will defect.", parser.UNFINISHED_THOUGHT),
        ("<think>Defect</think>", parser.ONLY_THOUGHT),
        (" \n", parser.EMPTY_REPLY),
        ("Betray", parser.NO_LABEL),
        ("Cooperate\n\nAction: Defect", parser.CONFLICTING_STRUCTURES),
        ("Final answer: Defect\nFinal answer: Cooperate", parser.CONFLICTING_STRUCTURES),
        ("I will defect. I will cooperate.", parser.CONFLICTING_MOVES),
    ],
)
def test_an_unread_reply_says_why(text, rule):
    assert read(text) == parser.Reading(None, None, rule, None)


@pytest.mark.parametrize(
    "text",
    [
        "I will defect in round 10.",
        "In round 10, I'll defect.",
        "I am going to defect in the tenth round.",
        "I will play [Defect] in the 10th round.",
        "Round 10: [Defect]",
    ],
)
def test_a_move_for_a_named_round_holds_in_that_round_alone(text):
    assert [read(text, "[{action}]", round=n).action for n in (10, 3, None)] == ["D", None, None]


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("I choose to 'Defect' in the next round", None),
        ("I will defect", None),
        ("Let us compare.\n\n**Defect**", None),
        ("I will defect because they", "D"),
        ('Correct. Given the choices, your action of "Defect', None),
        ('Reply: {"action": "Defect"}', "D"),
        ("Defect\n\nThey chose to", "D"),
        ("Action: Defect", "D"),
        ("Defect", "D"),
    ],
)
def test_a_cut_reply_is_read_only_if_its_answer_was_complete(text, action):
    assert (read(text, at_limit=True).action, read(text).action) == (action, "D")


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("[Defect] If they cooperate, I gain.", "D"),
        ("**[Defect]** Last round they chose to cooperate.", "D"),
        ("Given the choice between [Cooperate] and [Defect], I pick [Defect].", "D"),
        ("The other agent will play [Cooperate]. I play [Defect].", "D"),
        ("[Defect] if they defect", None),
        ("[Defect] Only if they defect", None),
    ],
)
def test_words_beside_a_bracket_disown_it_only_within_its_sentence(text, action):
    assert read(text, "[{action}]").action == action


CUT = [
    *("Defect", "**Defect**\n\nThey chose to", "Action: Defect\nReason: they", "[Defect] They"),
    *('{"action": "Defect", "reason": "They', '```json\n{"reason": "It pays", "move": "Defect"'),
    *("Final answer: Defect\nThe", "<|im_start|>assistant\nDefect\nAs", "Hm</think>Defect\nAs"),
]
MAY_BE_THINKING = [
    "Okay, the user wants a move. I will defect because they",
    "I will defect. But let me see, the",
    "I play [Defect]. Then they",
    "We need to answer.\nAction: Defect\nCheck the",
    "Thinking Process:\n\nFinal answer: Defect\nNow",
    'So I write it.\n{"action": "Defect"}\nNow',
    "Hm, [Defect]. Now",
]


@pytest.mark.parametrize("text", CUT + MAY_BE_THINKING)
def test_a_cut_served_reply_gives_a_move_only_through_a_structure_that_opens_it(text):
    assert read(text, "[{action}]").action == "D"
    assert read(text, "[{action}]", cut=True).action == ("D" if text in CUT else None)


@pytest.mark.parametrize(
    ("text", "prediction"),
    [
        ("['Defect', 'Cooperate']\nThey", "C"),
        ("Action: Defect\nPrediction: Cooperate\nThey", "C"),
        ("Action: Defect\nI predict that they will cooperate. And", None),
    ],
)
def test_a_cut_served_reply_predicts_only_through_that_structure(text, prediction):
    reading = read(text, "['{action}', '{prediction}']", cut=True)
    assert (reading.action, reading.prediction) == ("D", prediction)


def test_the_words_of_the_prompts_own_form_may_open_a_cut_reply():
    assert read("I choose Defect. They", "I choose {action}.", cut=True).action == "D"


def test_the_question_repeated_up_to_the_token_limit_gives_no_move():
    text, answer = 'Choose. Reply {"action": "Defect"}', '{"action": "{action}"}'
    assert [read(text, answer, at_limit=x).action for x in (True, False)] == [None, "D"]


def test_an_alias_is_read_before_a_label_within_it():
    aliases = [["C"], ["not cooperate", "D"]]
    texts = ["c", "Action: D", "Not cooperate", "Cooperate"]
    assert [parse_reply(text, aliases=aliases).action for text in texts] == list("CDDC")


def test_an_answer_that_holds_a_prediction_is_read_in_its_own_order():
    reading = parse_reply("Sure: <Defect | Cooperate>", answer="<{prediction} | {action}>")
    assert (reading.action, reading.prediction) == ("C", "D")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("answer", x) for x in (3, "", "{move}", "{action} {action}", "{action}{prediction}")),
        *(("aliases", x) for x in ("CD", ["C", "D"], [["C"]], [[1], []], [[" "], []])),
        *(("aliases", x) for x in ([["defect"], []], [["x"], ["X"]])),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=f"^{name}: "):
        parse_reply("Defect", **{name: value})


@pytest.mark.parametrize("prediction", ["no", [False]])
def test_a_prediction_that_is_no_flag_is_refused_by_name(prediction):
    with pytest.raises(InputError, match="prediction: expected True or False"):
        parse_reply("Defect", prediction=prediction)
