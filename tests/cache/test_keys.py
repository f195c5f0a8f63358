import copy
import json

import attrs
import pytest
from hypothesis import given, settings

import generators as some
from pdflow.runs.stored import StoredRun
from pdflow_cache.canonical import dumps, from_json, sha256, to_json
from pdflow_cache.request import Completion, Entry, Hint, Message, Request, Sampling
from support import entry, make_run, pinned, saying


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], (*path, key))
    else:
        yield path


def backwards(value):
    if isinstance(value, dict):
        return {key: backwards(value[key]) for key in reversed(value)}
    return list(map(backwards, value)) if isinstance(value, list) else value


@settings(max_examples=30)
@given(some.requests)
def test_every_field_matters(request):
    # By attrs, so that a field which serialisation left out would still be tried.
    later = {"renderer": 2, "sampler": 2, "adapter": "a", "omit": ("seed",), "extra_body": "{}"}
    thought = Sampling(1, 1, 0, 9, 1, 1)
    request = attrs.evolve(request, model=attrs.evolve(request.model, **later), thought=thought)
    fields = json.loads(json.dumps(attrs.asdict(request, filter=lambda f, _: f.name != "hint")))
    keys = [request.key]
    for *path, last in leaves(fields):
        holder = changed = copy.deepcopy(fields)
        for key in path:
            holder = holder[key]
        old = holder[last]
        if last == "source":
            holder[last] = "folder" if old == "hub" else "hub"
        else:
            holder[last] = not old if type(old) is bool else old + type(old)(1)
        keys.append(from_json(changed, Request).key)
    assert len(set(keys)) == len(keys) >= 18


@settings(max_examples=30)
@given(some.requests)
def test_the_order_of_fields_does_not_and_a_stored_key_reads_back(request):
    assert sha256(backwards(to_json(request))) == sha256(to_json(request))
    assert from_json(json.loads(dumps(to_json(request))), Request).key == request.key


@settings(max_examples=30)
@given(some.requests)
@pytest.mark.parametrize("more", [(), (Message("user", "Long. " * 500),)], ids=["short", "long"])
def test_a_key_and_a_line_are_those_of_the_whole_value(more, asked):
    model = attrs.evolve(asked.model, sampler=2)
    request = attrs.evolve(asked, model=model, messages=asked.messages + more)
    whole = to_json(made := Entry(request, Completion("é\n", text="C")))
    keyed = copy.deepcopy(whole["request"])
    if not (request.sampling or request.thought):
        del keyed["model"]["sampler"]
    whole["key"] = sha256({"version": 1, "request": keyed})
    assert made.encode() == dumps(whole | {"checksum": sha256(whole)})


def test_the_order_of_answers_does():
    request = entry().request
    assert attrs.evolve(request, answers=request.answers[::-1]).key != request.key


def test_neither_a_hint_nor_the_spelling_of_a_number_does():
    request = entry().request
    assert attrs.evolve(request, hint=Hint("a game", "a tail")).key == request.key
    whole, real = (attrs.evolve(request, sampling=Sampling(n, n, 0, 9, 1, 1)) for n in (1, 1.0))
    assert whole.key == real.key


@pytest.mark.parametrize(
    ("decoding", "change", "shared"),
    [
        ({}, {"name": "other", "temperature": 0.3}, True),
        ({}, {"model": "lab/other"}, False),
        ({"mode": "generate", "temperature": 0}, {"name": "other", "top_p": 0.5}, True),
        ({"mode": "generate"}, {"name": "other"}, False),
        ({"mode": "generate"}, {"temperature": 0.3}, False),
        ({"mode": "generate"}, {"retries": 7}, True),
    ],
)
def test_which_players_share_their_requests(tmp_path, decoding, change, shared):
    def keys(name, player):
        options = {"rounds": 1, "games": 1, "decoding": decoding}
        run = make_run(tmp_path / name, saying("Defect"), players=[player], **options)
        return set(StoredRun(run).entries)

    first, second = keys("a", pinned(name="m")), keys("b", pinned(name="m") | change)
    assert first & second == (first if shared else set())
