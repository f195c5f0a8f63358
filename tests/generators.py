"""Hypothesis generators for games, experiments and requests."""

from hypothesis import strategies as st

from pdflow.games.matrix import Matrix
from pdflow.games.rules import Rules
from pdflow.games.view import Setting, View
from pdflow.prompts.builtin import BUILT_IN
from pdflow_cache.request import Message, ModelIdentity, Request, Sampling, TemplateOptions
from support import CLASSICS, pinned

actions = st.sampled_from("CD")
courses = st.lists(st.tuples(actions, actions), max_size=30)
"""A game's rounds, each as one seat's action and the other's."""
probabilities = st.floats(0, 1)
_cells = st.tuples(st.integers(-100, 100), st.integers(-100, 100))
matrices = st.builds(Matrix, st.tuples(*[_cells] * 4), lower_is_better=st.booleans())
scores = st.lists(st.floats(-1e4, 0), min_size=2, max_size=4)
seeds = st.integers(-(2**63), 2**63 - 1)


def view(course, seat=1):
    return View.after(course, Setting(Rules(), seat))


views = st.builds(view, courses, st.sampled_from([1, 2]))
_PLAYERS = [
    pinned(name="scorer"),
    pinned(name="talker", mode="generate", retries=1),
    pinned("lab/other", name="greedy", mode="generate", temperature=0, on_invalid="random"),
    {"strategy": "memory-one", "probabilities": [0.9, 1, 0.3, 0.6, 0.1]},
    *CLASSICS[2:5],
]
players = st.lists(st.sampled_from(_PLAYERS), min_size=2, max_size=3, unique_by=str)
experiments = st.fixed_dictionaries(
    {
        "seed": seeds,
        "rounds": st.integers(1, 4),
        "games": st.integers(1, 2),
        "prompts": st.lists(st.sampled_from(list(BUILT_IN)), min_size=1, max_size=1),
        "players": players,
        "noise": st.sampled_from([0, 0.3]),
        "end_probability": st.sampled_from([0, 0.2]),
        "history_window": st.sampled_from([None, 1]),
    }
)

_text = st.text(st.characters(), max_size=20)
_samplings = st.builds(Sampling, st.floats(0, 2), probabilities, *[st.integers(0, 2**31 - 1)] * 4)
requests = st.builds(
    Request,
    st.builds(
        ModelIdentity,
        st.sampled_from(["hub", "folder", "served"]),
        _text,
        _text,
        _text,
        st.builds(TemplateOptions, _text, st.booleans()),
    ),
    st.lists(st.builds(Message, _text, _text), min_size=1, max_size=2).map(tuple),
    _text,
    st.tuples(_text, _text),
    _samplings,
)
"""With every field filled, though a real one has either answers or sampling."""
