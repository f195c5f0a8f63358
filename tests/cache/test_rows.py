"""Rows give back what was put in, and do not grow with the game."""

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdflow_cache import rows
from pdflow_cache.request import Completion, Entry, Message, Request, Sampling
from support import identity

SAMPLING = Sampling(1, 1, 0, 32, 2**31 - 1, 1)


def chatml(change):
    def render(messages):
        turns = (f"<s>{m.role}\n{change(m.content)}</s>\n" for m in messages)
        return "".join(turns) + "<s>assistant\n"

    return render


TEMPLATES = {
    "served": lambda messages: None,
    "copies": chatml(str),
    "strips": chatml(str.strip),
    "joins paragraphs": chatml(lambda text: text.strip().replace("\n\n", "\n")),
}


def history(rounds, joint):
    return joint.join(f"Round {n}: you {'CD'[n * n % 7 % 2]}, they C." for n in range(rounds))


def chat(rounds):
    replies = ("Cooperate", "a", "Defect\n", "user", " C")
    for n in range(rounds):
        yield Message("user", f"Round {n}. Your move?")
        yield Message("assistant", replies[n * n % 11 % 5])


GAMES = {
    "round first": lambda n: [Message("user", f"Round {n}.\n\nSo far: {history(n, ' ')} Go? ")],
    "in lines": lambda n: [Message("user", "Rules.\n\n" + history(n, "\n"))],
    "one chat": chat,
}


def entry(game, template, rounds):
    messages = (Message("system", "Play well."), *GAMES[game](rounds))
    completion = Completion(TEMPLATES[template](messages), None, "Defect", "stop", 9, 2, "lab")
    return Entry(Request(identity(), messages, "", None, SAMPLING), completion)


@pytest.mark.parametrize("template", TEMPLATES)
@pytest.mark.parametrize("game", GAMES)
def test_a_row_is_as_small_in_round_2000_as_in_round_200(game, template):
    early, late = (entry(game, template, rounds) for rounds in (200, 2000))
    assert len(rows.encode(late)) < len(rows.encode(early)) + 20 < 1200
    assert rows.completion(rows.encode(late), late.request) == late.completion


pieces = st.lists(st.sampled_from(["a", "ab", " ", "\n", "\r\n", "é", "\ud83d"]), max_size=5)


@given(st.lists(pieces.map("".join), max_size=12), st.data())
def test_any_rendered_prompt_comes_back_exactly(contents, data):
    messages = [Message("user", content) for content in contents]
    changes = st.sampled_from([str, str, str.strip, str.upper, lambda _: ""])
    glue = st.sampled_from(["", "a", "<s>", "<s>", "\n" * 400])
    rendered = "".join(data.draw(glue) + data.draw(changes)(content) for content in contents)
    assert rows.filled(rows.frame_of(rendered, messages), messages) == rendered


@pytest.mark.parametrize("rounds", [1, 200], ids=["whole", "abridged"])
def test_any_changed_character_and_any_other_key_is_noticed(rounds):
    kept, other = entry("one chat", "copies", rounds), entry("one chat", "copies", rounds + 1)
    text = rows.encode(kept)
    edits = [text[:at] + chr(ord(text[at]) ^ 1) + text[at + 1 :] for at in range(len(text))]
    for damaged in (*edits, rows.encode(other)):
        with pytest.raises(ValueError):
            rows.completion(damaged, kept.request)
        with pytest.raises(ValueError):
            rows.checked(kept.request.key, damaged)


def test_an_abridged_row_of_format_2_reads_for_good():
    stored = (
        '{"abridged":{"completion":{"finish_reason":"stop","frame":{"after":"</s>\\n<s>ass'
        'istant\\n","before":[[1,["<s>system\\n"]],[200,["</s>\\n<s>user\\n","</s>\\n<s>assist'
        'ant\\n"]]],"cut":"whole"},"prompt_tokens":9,"reply_tokens":2,"served_model":"lab"'
        ',"text":"Defect"},"request":{"answers":null,"messages":{"characters":5320,"count'
        '":401,"digest":"6df2a1c50e889cf1","end":"d 196. Your move?\\n C\\nRound 197. Your '
        'move?\\na\\nRound 198. Your move?\\nCooperate\\nRound 199. Your move?\\na","start":"P'
        "lay well.\\nRound 0. Your move?\\nCooperate\\nRound 1. Your move?\\na\\nRound 2. Your"
        ' move?\\n C\\nRound 3. Your "},"model":{"dtype":"float32","name":"lab/fake","revis'
        'ion":"56977a8ab29b3bda729a212bae2b461296f9ee0d","source":"hub","template":{"date'
        '_string":"26 Jul 2024","enable_thinking":false}},"opening":"","sampling":{"attem'
        'pt":1,"max_new_tokens":32,"seed":2147483647,"temperature":1.0,"top_k":0,"top_p":'
        '1.0}}},"checksum":"df90aa4469598cb252f020f3942bfe5e7ce6f5f0888ef5557f8975f9141ed'
        '461"}'
    )
    kept = entry("one chat", "copies", 200)
    assert rows.encode(kept) == stored
    assert rows.completion(stored, kept.request) == kept.completion
    assert rows.checked(kept.request.key, stored).request.model == identity()


def test_an_abridged_row_has_room_for_every_field():
    usual = entry("one chat", "copies", 200)
    request = attrs.evolve(usual.request, literal=True, thought=SAMPLING, raw=True, closed=True)
    later = {"reasoning": "", "thought_cut": True, "refusal": "No", "omitted": ("seed",)}
    completion = attrs.evolve(usual.completion, server="llama.cpp", **later)
    text = rows.encode(Entry(request, completion))
    assert rows.completion(text, request) == completion
    assert rows.unchecked_request(text)[0].keys() == attrs.fields_dict(Request).keys() - {"hint"}
