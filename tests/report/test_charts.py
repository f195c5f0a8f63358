"""Axes, marks, and the two back ends that draw them."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from pdflow.presentation.parts import Chart, HeatCell, HeatMap, Panel, Point
from pdflow.report import figures, marks, svg
from pdflow.report.marks import Axis, value_axis

values = st.floats(-2e9, 2e9)


def of_kind(plot, kind, colour):
    return [m.places for m in plot.marks if isinstance(m, kind) and m.colour == colour]


@given(values, values)
@example(0, 5e-324)
@example(5e-324, 5e-324)
@example(1e9 - 2, 1e9)
def test_an_axis_holds_any_values_and_its_ticks_differ(a, b):
    axis = value_axis("Points", min(a, b), max(a, b))
    low, high = axis.limits
    assert all(low < place < high for place in (axis.at(a), axis.at(b), *axis.ticks))
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 8


@pytest.mark.parametrize(
    ("value", "label", "place"),
    [(250, "P", 250), (3e8, "P (×10⁸)", 3), (5e-324, "P (×10⁻³²⁴)", 4.9406565)],
)
def test_an_axis_states_its_power_of_ten(value, label, place):
    axis = value_axis("P", 0, value)
    assert (axis.label, axis.at(value)) == (label, pytest.approx(place))


def test_a_dot_stands_in_its_row_with_its_interval():
    plot = marks.plot(Panel("", "Change", [[Point(1, 2e6, 1e6, 4e6)]], ["a", "b"], zero=True))
    assert (plot.x.label, plot.y.ticks) == ("Change (×10⁶)", {0: "a", 1: "b"})
    assert 0 in plot.x.ticks
    assert of_kind(plot, marks.Markers, marks.COLOURS[0]) == [[(2, 1)]]
    assert of_kind(plot, marks.Line, marks.COLOURS[0]) == [[(1, 1), (4, 1)]]


def test_a_line_runs_within_its_band():
    plot = marks.plot(Panel("", "P", [[], [Point(1, 50, 40, 70), Point(2, 20, 10, 30)]]))
    assert of_kind(plot, marks.Line, marks.COLOURS[1]) == [[(1, 50), (2, 20)]]
    assert of_kind(plot, marks.Band, marks.COLOURS[1]) == [[(1, 70), (2, 30), (2, 10), (1, 40)]]


def test_a_heat_map_puts_the_player_in_the_row():
    cells = {("a", "b"): HeatCell(5, "5.00"), ("b", "a"): HeatCell(0, "0.00")}
    plot = marks.heat_plot(HeatMap("plain", ["a", "b"], cells, (0, 5)))
    assert plot.marks[1::2] == [
        marks.Text((1, 0), "#fff", "5.00"),
        marks.Text((0, 1), "#000", "0.00"),
    ]
    assert [band.colour for band in plot.marks[::2]] == ["#084081", "#f4f8fc"]


def test_both_back_ends_draw_a_plot_of_no_known_kind():
    axis = Axis("Share", (0, 10), {0: "none", 10: "all"})
    every = [
        marks.Line([(0, 0), (10, 5)], "#111111"),
        marks.Band([(0, 0), (10, 0), (10, 10)], "#222222"),
        marks.Markers([(5, 5)], "#333333", "s"),
        marks.Text((5, 10), "#444444", "<b>"),
    ]
    plot = marks.Plot("", axis, axis, every, 1)

    line, band, marker, text, *_ = ElementTree.fromstring(svg.drawn(plot, "Shares"))
    assert line.get("points") == "59.6,116.0 364.0,61.0"
    assert band.get("points") == "59.6,116.0 364.0,116.0 364.0,6.0"
    assert marker[0].get("points") == "214.9,64.1 208.7,64.1 208.7,57.9 214.9,57.9"
    assert (text.text, text.get("x")) == ("<b>", "211.8")

    ax = Figure().add_subplot()
    figures._draw(ax, plot)
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[0, 0], [10, 5]], [[5, 5]]]
    assert ax.patches[0].get_xy().tolist()[:3] == [[0, 0], [10, 0], [10, 10]]
    assert (ax.texts[0].get_text(), ax.texts[0].get_position()) == ("<b>", (5, 10))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["none", "all"]


def test_a_figure_leaves_out_only_the_names_that_its_neighbour_shows():
    panels = [Panel("", "P", [[]], [name]) for name in ("a", "a", "b")]
    figure = figures._chart(Chart("", "", ["model"], panels, ""))
    shown = [[label.get_text() for label in ax.get_yticklabels()] for ax in figure.axes]
    assert shown == [["a"], [], ["b"]]


def test_the_page_does_not_import_matplotlib():
    code = "import sys, pdflow.report.page; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
