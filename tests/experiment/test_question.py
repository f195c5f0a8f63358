"""`across` and `[primary]`: the keys that say which question a run asks."""

import tomllib
from pathlib import Path

import pytest

import pdflow
from pdflow.errors import InputError
from pdflow.experiment.design import Primary
from pdflow.experiment.loading import build
from pdflow.experiment.writing import experiment_file
from pdflow.runs.encoding import decode_design, encode_design

PLAIN = {
    "rounds": 3,
    "games": 2,
    "players": [{"strategy": "t4t"}, {"strategy": "random"}],
    "vary": {"noise": [0, 0.1], "seed": [1, 2, 3]},
}
ASKED = {"across": ["seed"], "primary": {"factor": "noise", "level": 0.1}}


def design(**keys):
    return build(PLAIN | keys, Path()).design


def test_the_keys_are_stored_and_written_back():
    asked = design(**ASKED)
    assert asked.across == ("seed",)
    assert asked.primary == Primary(factor="noise", level="0.1", measure="p_cooperate")
    assert decode_design(encode_design(asked), 3) == asked
    assert build(tomllib.loads(experiment_file(asked, {})), Path()).design == asked
    assert not {"across", "primary"} & encode_design(design()).keys()


def test_a_released_format_cannot_hold_the_keys():
    with pytest.raises(InputError, match="across"):
        decode_design(encode_design(design(across="seed")), 2)


def test_the_keys_change_no_move(tmp_path):
    plain = pdflow.run(pdflow.Experiment(**PLAIN), out=tmp_path / "plain")
    asked = pdflow.run(pdflow.Experiment(**PLAIN, **ASKED), out=tmp_path / "asked")
    assert list(plain.rows()) == list(asked.rows())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"across": ["sed"]}, "across: 'sed' is no factor. Did you mean"),
        ({"across": ["wording"], "vary": {}}, r"'wording' is no factor. Define it under \[vary\]"),
        ({"across": ["seed", "seed"]}, "'seed' stands twice"),
        ({"across": ["seed"], "vary": {"seed": [1], "noise": [0, 0.1]}}, "only the level '1'"),
        ({"across": ["seed", "noise"], "prompts": ["plain"]}, "leaves no effect to estimate"),
        ({"across": 3}, "across: .* a list"),
        ({"primary": "tom"}, "primary: .* a table"),
        ({"primary": {"factor": "noise"}}, "primary: level: it is missing"),
        ({"primary": {"factor": "nose", "level": 0.1}}, "primary: factor: 'nose' is no factor"),
        ({"primary": {"factor": "noise", "level": 0}}, "'0' is the baseline of noise"),
        ({"primary": {"factor": "noise", "level": 0.2}}, "'0.2' is no level of noise"),
        ({"primary": {"factor": "noise", "level": 0.1, "measure": "sent"}}, "not compared in"),
        ({"primary": {"factor": "seed", "level": 2}, "across": "seed"}, "no effect of its own"),
        ({"primary": {"level": "tom", "rounds": 3}}, "primary: unknown key 'rounds'"),
    ],
)
def test_bad_input_names_its_cause(keys, message):
    with pytest.raises(InputError, match=message):
        design(**keys)
