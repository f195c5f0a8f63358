"""The requests that are held against a model's context before play."""

import pytest

import pdflow
from pdflow.runner.worst_case import longest_requests
from pdflow_cache.request import Completion
from support import identity, make_run, pinned, scripted

LIMIT = 50
GUESS = {"name": "guess", "kind": "prediction", "user": "{history} Well?" + " Think." * 200}


def words(request):
    answer = request.sampling.max_new_tokens if request.sampling else 1
    return answer + sum(len(message.content.split()) for message in request.messages)


@pytest.mark.parametrize("steps", [[], [GUESS]], ids=["the move", "a step"])
@pytest.mark.parametrize("on_invalid", ["ask", "choice", "defect"])
def test_the_longest_request_of_a_model_that_rambles_is_foreseen(tmp_path, on_invalid, steps):
    asked = []

    def ramble(request):
        asked.append(request)
        return scripted(request) if request.answers else Completion("", text="hm " * LIMIT)

    keys = {
        "players": [
            pinned(mode="generate", max_new_tokens=LIMIT, on_invalid=on_invalid),
            {"strategy": "t4t"},
        ],
        "prompt": {"own": {"extends": "plain", "steps": steps}},
        "prompts": ["own"],
        "rounds": 3,
        "games": 1,
    }
    make_run(tmp_path / "run", ramble, **keys)
    longest = longest_requests(pdflow.Experiment(**keys)._setup.design, "fake", identity())
    assert max(map(words, longest)) - max(map(words, asked)) in (0, 1)
