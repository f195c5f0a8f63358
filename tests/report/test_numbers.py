from pdflow.presentation.numbers import change, decimal, interval


def test_a_tiny_bound_keeps_its_digits_only_where_they_say_something():
    assert interval([3.8e-10, 2.95], decimal) == "[0.00, 2.95]"
    assert interval([0.0012, 0.0034], decimal) == "[0.0012, 0.0034]"
    assert interval([0.0012, 2.95], change) == "[+0.0012, +2.95]"
