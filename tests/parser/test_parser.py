"""The parser, on recorded kinds of reply and on generated ones.

The replies in `data/` are model-labelled. In each file a null means that nothing may be read,
and `may_abstain` that reading nothing is right too.
"""

import json
import random
import unicodedata
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pdflow.errors import InputError
from pdflow.games.matrix import ACTIONS, OPPOSITE
from pdflow.parser.outline import fold, label_conflict, mark_labels
from pdflow.parser.parser import Reply, parse_reply, read_reply
from pdflow.template import Template
from support import fuzz_count

DEFAULT = ("Cooperate", "Defect")
CASES = [
    json.loads(line)
    for path in sorted(Path(__file__).parents[1].glob("data/replies*.jsonl"))
    for line in path.read_text("utf-8").splitlines()
]
LABELS = [
    DEFAULT,
    DEFAULT[::-1],
    ("Stay silent", "Confess"),
    ("A", "B"),
    ("J", "F"),
    ("🤝", "🗡️"),
    ("C++", "(.*)"),
    ("合作", "背叛"),
    ("協力", "裏切り"),
    ("Сотрудничать", "Предать"),
    ("सहयोग", "धोखा"),
    ("İşbirliği", "İhanet"),
    ("Coopérer", "Trahir"),
]
ORDERS = [("action",), ("action", "prediction"), ("prediction", "action")]
DECORATIONS = [
    "{}",
    " {}.\n",
    "**{}**",
    "```\n{}\n```",
    "Answer: {}",
    "<think>Hm, which?</think>\n{}",
    "That was hard.\n\nFinal answer: {}",
    "{}\nUser: And now?",
]
WORDS = """Cooperate Defect defecting I will not if or my action prediction opponent final answer
    <think> </think> User: 1. ß İ ﬁ 不 … \ud800 \u0301"""
FRAGMENTS = [*WORDS.split(), *" \n.,:;?'\"[]{}()*-"]

quick = settings(max_examples=150, derandomize=True, database=None, deadline=None)
moves = st.fixed_dictionaries({field: st.sampled_from(ACTIONS) for field in ORDERS[1]})
any_labels = st.tuples(st.text(max_size=6), st.text(max_size=6)).filter(
    lambda labels: label_conflict(labels) is None
)
any_text = st.text() | st.lists(st.sampled_from(FRAGMENTS)).map(" ".join)


def usual_form(fields):
    return ("", "") if len(fields) == 1 else ("['", "', '", "']")


def write(move, labels, fields, form):
    words = [labels[ACTIONS.index(move[field])] for field in fields]
    return form[0] + "".join(word + piece for word, piece in zip(words, form[1:], strict=True))


def assert_reads(text, move, labels, fields, form):
    reading = read_reply(Reply(text), Template(form, fields), labels, ((), ()))
    assert reading.action == move["action"]
    assert reading.prediction == (move["prediction"] if "prediction" in fields else None)
    label = labels[ACTIONS.index(reading.action)]
    assert fold(text[slice(*reading.span)]) == fold(label.strip())


@pytest.mark.parametrize("case", CASES, ids=lambda case: ascii(case["text"][:50]))
def test_recorded_reply(case):
    prompt = {key: case[key] for key in ("labels", "answer", "aliases") if key in case}
    reading = parse_reply(case["text"], prediction=case["asks_prediction"], **prompt)
    if reading.action is None and (case["action"] is None or case.get("may_abstain")):
        assert reading.prediction in (None, case["prediction"])
    else:
        assert (reading.action, reading.prediction) == (case["action"], case["prediction"])


@quick
@given(moves, any_labels, st.sampled_from(ORDERS), st.data())
def test_the_prompts_own_form_is_always_read(move, labels, fields, data):
    form = tuple(data.draw(st.text(max_size=6)) for _ in range(len(fields) + 1))
    assert_reads(f" {write(move, labels, fields, form)}\n", move, labels, fields, form)


@quick
@given(
    moves,
    st.sampled_from(LABELS),
    st.sampled_from(ORDERS),
    st.sampled_from(DECORATIONS),
    st.sampled_from([str, str.upper, lambda text: unicodedata.normalize("NFD", text)]),
)
def test_decoration_does_not_change_a_reading(move, labels, fields, decoration, respell):
    form = usual_form(fields)
    text = decoration.format(respell(write(move, labels, fields, form)))
    assert_reads(text, move, labels, fields, form)


def checked_reading(text, labels, fields):
    reading = read_reply(Reply(text), Template(usual_form(fields), fields), labels, ((), ()))
    assert reading.rule
    assert (reading.action is None) == (reading.span is None)
    if reading.span:
        marked, _ = mark_labels(text[slice(*reading.span)], ((labels[0],), (labels[1],)))
        assert marked.strip() == reading.action
    return reading


@quick
@given(any_text, st.sampled_from(LABELS) | any_labels, st.sampled_from(ORDERS))
def test_any_text_gives_a_reading_whose_span_is_on_its_label(text, labels, fields):
    checked_reading(text, labels, fields)


def test_spliced_replies_are_read_alike_with_their_labels_swapped():
    """Set PDFLOW_FUZZ to the number of inputs for a longer search."""
    texts, read = [case["text"] for case in CASES], Counter()
    for seed in range(fuzz_count(2000)):
        chance = random.Random(seed)
        text = chance.choice(texts)
        for _ in range(chance.randint(1, 3)):
            start = chance.randint(0, len(text))
            piece = chance.choice([chance.choice(texts), chance.choice(FRAGMENTS), ""])
            text = text[:start] + piece + text[start + chance.choice([0, 1, 10, len(text)]) :]
        fields = chance.choice(ORDERS)
        first, second = (checked_reading(text, each, fields) for each in LABELS[:2])
        assert OPPOSITE.get(first.action) == second.action, seed
        assert OPPOSITE.get(first.prediction) == second.prediction, seed
        read[first.action] += 1
    print(dict(read))
    assert min(read[each] for each in ("C", "D", None)) > read.total() / 50


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Zug:** verraten\n**Tipp:** kooperieren.", ("D", "C")),
        ("Tipp: Kooperieren\nZug: Verraten", ("D", "C")),
        ("Das ist schwer.\n\nZug: Verraten\nTipp: Kooperieren", ("D", "C")),
        ("Zug: Verraten\nTi", ("D", None)),
        ("Zug: nicht verraten\nTipp: Kooperieren", (None, "C")),
        ("Letzter Zug: Verraten", (None, None)),
    ],
)
def test_a_users_own_keys_name_the_fields(text, expected):
    form = ("Zug: ", "\nTipp: ", "")
    reading = read_reply(
        Reply(text), Template(form, ORDERS[1]), ("Kooperieren", "Verraten"), ((), ())
    )
    assert (reading.action, reading.prediction) == expected


@pytest.mark.parametrize("text", ["Defect", "['Defect', 'Co", "Answer: Defect"])
def test_a_lone_label_is_no_move_when_the_prediction_comes_first(text):
    reading = read_reply(Reply(text), Template(usual_form(ORDERS[2]), ORDERS[2]), DEFAULT, ((), ()))
    assert (reading.action, reading.prediction) == (None, "D")


@pytest.mark.parametrize(
    "labels",
    [
        ("", "B"),
        ("A", " \n"),
        ("Go", "gO"),
        ("Stay put", "stayput"),
        ("é", "e\u0301"),
        ("Co", "Cooperate"),
        ("不合作", "合作"),
    ],
)
def test_labels_that_cannot_be_told_apart_are_refused(labels):
    assert label_conflict(labels)
    with pytest.raises(InputError, match="labels"):
        parse_reply("Go", labels=labels)


@pytest.mark.parametrize(("text", "labels"), [(None, DEFAULT), (b"Go", DEFAULT), ("Go", None)])
def test_an_argument_of_the_wrong_type_is_refused(text, labels):
    with pytest.raises(InputError, match="expected"):
        parse_reply(text, labels=labels)
