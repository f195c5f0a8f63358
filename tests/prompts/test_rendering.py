"""What is filled in once for a whole game."""

from pdflow.games.rules import Rules
from pdflow.prompts.placeholders import IN_MESSAGES, SAME_IN_EVERY_ROUND, Scene
from pdflow.template import parse


def test_just_the_placeholders_that_no_round_changes_are_filled_once():
    first = Scene(Rules(), ("J", "F"), 1, 1, (0, 0, 0, 0), None)
    later = Scene(Rules(), ("J", "F"), 1, 8, (1, 2, 3, 1), 1, reversed=True)
    same = {name for name, value in IN_MESSAGES.items() if value(first) == value(later)}
    assert same == SAME_IN_EVERY_ROUND


def test_what_is_filled_first_is_not_read_as_a_template():
    half = parse("{a}, {b} {{x}} {a}{c}.").partly_filled({"a": "{b}"})
    assert half.fill({"b": 1, "c": 2}) == "{b}, 1 {x} {b}2."
