"""Whatever an experiment holds, the loader accepts it or raises an `InputError`.

Set PDFLOW_FUZZ to the number of inputs for a longer search.
"""

import json
import random
import tomllib
from collections import Counter

from generators import view
from mutations import mutate_bytes, mutate_value
from pdflow import InputError
from pdflow.experiment.loading import build, parse_toml
from pdflow.parser.parser import Reply
from pdflow.prompts.rendering import Notes, Renderer
from pdflow.runs import encoding as experiments
from support import fuzz_count

SAMPLE = b"""seed = 1
rounds = 3
games = 2
prompts = ["tom", "own"]
pairings = "all"
seats = "first"
self_play = true
noise = 0.1
end_probability = 0.1
history_window = 2
payoffs = {reward = 3, sucker = 0.5}
[decoding]
temperature = 1.0
top_p = 0.9
retries = 1
[prompt.own]
extends = "plain"
user = '''{seat}: {history} {{"a": 1}}'''
labels = ["Stay silent", "Confess"]
answer = "{prediction}, {action}"
history_line = "{round} {action}"
[[players]]
model = "lab/fake"
revision = "main"
dtype = "float16"
on_invalid = "error"
[[players]]
name = "served"
model = "fake"
base_url = "http://127.0.0.1:9/v1"
api_key_env = "KEY"
rate_limit = 2
[[players]]
strategy = "memory-one"
probabilities = [1, 1, 0.3, 1, 0.3]
[[players]]
strategy = "t4t"
"""


def test_only_input_errors_are_raised_and_what_is_accepted_can_be_used(tmp_path):
    keys, outcomes = tomllib.loads(SAMPLE.decode()), Counter()
    for seed in range(fuzz_count(2000)):
        chance = random.Random(seed)
        try:
            given = (
                mutate_value(keys, chance) if seed % 2 else parse_toml(mutate_bytes(SAMPLE, chance))
            )
            design = build(given, tmp_path).design
        except InputError:
            outcomes["refused"] += 1
            continue
        outcomes["accepted"] += 1
        assert (
            experiments.decode_design(json.loads(json.dumps(experiments.encode_design(design))), 3)
            == design
        ), seed
        for prompt in design.prompts:
            Renderer(prompt, design.rules, {}).situation(view([("C", "D")])).render(Notes())
            assert [prompt.form.read(Reply(a.text)).action for a in prompt.form.answers] == [
                a.action for a in prompt.form.answers
            ], seed
    print(dict(outcomes))
    assert min(outcomes["refused"], outcomes["accepted"]) > outcomes.total() / 50
