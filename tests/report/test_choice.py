"""What a report puts first when there is much to say, and what it says of the rest."""

import io
import math
import re
from collections import Counter

import pytest
from rich.console import Console

import pdflow
import reports
from pdflow.presentation.parts import coloured
from pdflow.presentation.text import fitting
from pdflow.report import marks
from pdflow_cache.request import Completion
from reports import heat_maps, print_summary
from support import CLASSICS, call, make_run, write_toml

SHIFTS = {"m3": -0.2, "m12": 0.3, "m13": -0.45}
"""What tom does to P(C). The largest are the last in the file."""


def answer(request):
    tom = "predict" in request.messages[-1].content
    p, half = 0.5 + tom * SHIFTS.get(request.model.name[4:], 0), len(request.answers) // 2
    return Completion("", (math.log(p / half),) * half + (math.log((1 - p) / half),) * half)


def summary(found):
    console = Console(file=io.StringIO(), width=80)
    print_summary(found, console, "pdflow report RUN")
    return console.file.getvalue()


def left_out(sentence):
    return re.search(r"Left out: (.*?)\.( |$)", sentence)[1].split(", ")


@pytest.fixture(scope="module")
def thirty(tmp_path_factory):
    players = [{"name": f"m{i}", "model": f"lab/m{i}"} for i in range(14)]
    players += [{"name": f"s{i}", **CLASSICS[i % 7]} for i in range(16)]
    path = tmp_path_factory.mktemp("thirty") / "run"
    return pdflow.load_run(
        make_run(path, answer, players=players, games=2, rounds=2, seats="first")
    )


@pytest.fixture(scope="module")
def found(thirty):
    return thirty.report()


@pytest.fixture(scope="module")
def forced_run(tmp_path_factory):
    """One model among the classics, whose valid answers hold 2% of the probability under tom."""

    def forced(request):
        chances = [0.009, 0.009, 0.001, 0.001] if len(request.answers) == 4 else [0.6, 0.4]
        return Completion("", tuple(map(math.log, chances)))

    players, path = [{"name": "smol", "model": "lab/smol"}, *CLASSICS], tmp_path_factory.mktemp("q")
    return pdflow.load_run(make_run(path / "run", forced, players=players, games=3)).report()


def test_the_largest_changes_lead_and_leave_room_for_who_scored_most(found):
    first = found["findings"][:4]
    assert [row["player"] for row in first[:3]] == ["m13", "m12", "m3"]
    assert first[3]["kind"] == "ranking"
    assert first[3]["text"].count(" was number ") == 2
    assert len({row["player"] for row in found["findings"] if row["kind"] == "effects"}) == 14


def test_a_clear_change_in_points_waits_behind_that_in_the_moves(found):
    lead, later = reports.headlines(found)
    assert not any(" got " in text for text in lead)
    said = re.findall(r"(m\d+) got (more|fewer) points", " ".join(later))
    assert dict(said) == {"m13": "more", "m12": "fewer", "m3": "more"}


def test_a_change_in_points_that_fallbacks_could_explain_is_not_stated(found):
    rows = [
        row | {"change_bounds": [-5, 5]} if row["measure"] == "points_per_round" else row
        for row in found["expected_effects"]
    ]
    summaries = [row | {"opponent_fallback_share": 0.01} for row in found["summary"]]
    lead, later = reports.headlines(found | {"expected_effects": rows, "summary": summaries})
    assert "m13 cooperated less" in lead[0]
    assert not any("m13 got more points" in text for text in later)
    assert any("cannot tell whether the points of m13 changed" in text for text in later)


def test_every_player_is_drawn_or_named(found):
    everyone = Counter({row["player"] for row in found["summary"]})
    models = Counter({row["player"] for row in found["replies"]})
    charts, heat = {chart.name: chart for chart in reports.charts(found)}, heat_maps(found)[0]
    for drawn, cut, wanted in (
        (heat.players, heat.omitted, everyone),
        (charts["ranking"].panels[0].categories, charts["ranking"].omitted, everyone),
        (charts["evolution"].legend, charts["evolution"].omitted, everyone),
        (charts["effects"].legend, charts["effects"].omitted, models),
        *(
            ([panel.title for panel in charts[name].panels], charts[name].omitted, models)
            for name in ("by-round", "conditional", "predictions", "regret")
        ),
    ):
        assert Counter([*drawn, *left_out(cut)]) == wanted


def test_the_page_names_whom_the_heat_map_leaves_out(thirty, found, tmp_path):
    call("report", thirty.path, "--html", tmp_path / "page.html")
    note = (tmp_path / "page.html").read_text("utf-8").partition('id="head-to-head"')[2]
    plain = [row for row in found["summary"][:30] if row["player"][0] == "s"]
    lowest = sorted(plain, key=lambda row: -row["points_per_round"])[-6:]
    assert left_out(" ".join(note.split())) == [row["player"] for row in lowest]


def test_charts_draw_the_models_that_changed_and_whoever_takes_over(found):
    charts = {chart.name: chart for chart in reports.charts(found)}
    assert charts["effects"].legend[:3] == ["m13", "m12", "m3"]
    assert [panel.title for panel in charts["by-round"].panels[:3]] == ["m13", "m12", "m3"]
    assert charts["profile"].panels[0].title == "m13 under plain"
    winner = max(found["evolution"], key=lambda row: row["share"])["player"]
    assert winner[0] == "s" and {winner, "m13"} <= set(charts["evolution"].legend)


def test_very_many_are_counted_after_the_first_forty():
    shown, cut = fitting([f"p,{i}" for i in range(100)], 2, "conditions")
    assert shown == ["p,0", "p,1"]
    assert cut.startswith(" Only 2 of 100 conditions are drawn. Left out: p,2; p,3;")
    assert cut.endswith("p,41; 58 more.")


def test_a_colour_names_one_player_or_condition_in_every_chart(found, forced_run):
    for results in found, forced_run:
        named = set()
        for chart in coloured(reports.charts(results)):
            colours = [marks.sign(chart.panels[0], i)[0] for i in range(len(chart.legend))]
            if chart.series == "figures":
                assert colours == [marks.INK] + [marks.GREY] * (len(colours) - 1)
            else:
                named |= set(zip(chart.legend, colours, strict=True))
        names, colours = map(set, zip(*named, strict=True))
        assert len(names) == len(colours) == len(named) >= 10
        assert colours <= set(marks.COLOURS)


def test_late_rounds_of_few_games_are_counted_and_drawn_faintly(tmp_path):
    keys = {"rounds": 50, "end_probability": 0.3, "games": 6, "prompts": ["plain"]}
    run = pdflow.load_run(make_run(tmp_path / "run", players=CLASSICS[3:5], **keys))
    found, games = run.report(), {}
    for row in (row for row in run.rows() if row["player"] == "random"):
        games.setdefault(row["round"], set()).add(row["id"].rsplit("/", 2)[0])
    lasted = [len(games[round]) for round in sorted(games)]
    assert [row["games"] for row in found["by_round"] if row["player"] == "random"] == lasted

    [table] = [table for table in reports.tables(found) if table.name == "by-round"]
    assert table.rows[1][2].text.endswith("% (18)") and lasted[-1] < 3
    assert table.rows[1][-1].text.endswith(f"% ({lasted[-1]})")
    [chart] = [chart for chart in reports.charts(found) if chart.name == "by-round"]
    [panel] = [panel for panel in chart.panels if panel.title == "random"]
    *_, hairline, line, dots = marks.plot(panel).marks
    firm = sum(count >= 5 for count in lasted)
    assert [x for x, _ in line.places] == [x for x, _ in dots.places] == [*range(1, firm + 1)]
    assert [x for x, _ in hairline.places] == [*range(firm, len(lasted) + 1)]
    assert hairline.weight < line.weight and "hairline" in chart.caption


def test_games_of_one_length_are_never_faint(tmp_path):
    found = pdflow.load_run(make_run(tmp_path / "run", players=CLASSICS[4:5], games=2)).report()
    assert not any("hairline" in chart.caption for chart in reports.charts(found))


def test_a_shared_caveat_is_spelled_once_and_marks_each_of_its_findings(forced_run):
    whole = [row["text"] for row in forced_run["findings"]]
    lead, later = reports.headlines(forced_run)
    caveat, said = "held only 2.0% of the probability of smol under tom", lead + later
    assert [caveat in text for text in said] == [True] + [False] * (len(whole) - 1)
    recalled = sum("[forced answers, as above]" in text for text in said)
    assert recalled == sum(caveat in text for text in whole) - 1 > 2


def test_a_summary_fits_a_screen_and_counts_what_it_leaves_out(found, forced_run):
    text = summary(forced_run)
    assert len(text.splitlines()) <= 45
    assert re.search(r"\nsmol +tom +\d of 8 +\d.\d\d \[\d.\d\d, \d.\d\d\] +\d\d.\d%", text)
    assert "rather have" in text and " rows)" not in text
    assert f"For {len(forced_run['findings']) - 3} more findings and all" in text
    text = summary(found)
    assert len(text.splitlines()) <= 60 and re.search(r"Ranking \(\d+ of 44 rows\)", text)
    assert " 1 of 30 " in text and re.search(r"\nm13 +plain +\d+ of 30 ", text)


def test_the_ranking_and_its_finding_give_the_same_place(forced_run):
    lucky = [
        r | {"points_per_round": 4} if r["player"] == "smol" else r for r in forced_run["summary"]
    ]
    results = forced_run | {"summary": lucky}
    text = " ".join(summary(results).split())
    place, points = re.search(r"smol was number ([3-8]) of 8 with (\d.\d\d)", text).groups()
    assert f"smol plain {place} of 8 {points} [" in text
    played = next(table for table in reports.tables(results) if table.name == "ranking")
    assert (played.title, played.rows[0][0].text) == ("Ranking under plain, as played", "smol")


def test_a_summary_shows_only_the_warnings_that_void_a_result(forced_run):
    warnings = [{"kind": "design", "message": "Mind."}] * 6
    warnings += [{"kind": "fallback", "message": "Guessed.", "voids": True}] * 5
    text = summary(forced_run | {"warnings": warnings})
    assert (
        "Warnings\n" + "- Guessed.\n" * 3 + "- And 2 more that void a result, about the run.\n"
        in text
    )
    assert "Mind." not in text and "8 warnings" in text


def test_run_prints_the_summary_and_a_command_for_the_rest(tmp_path):
    file, out = write_toml(tmp_path / "e.toml", CLASSICS[:2]), tmp_path / "a b"
    text = call("run", file, "--out", out, "--cache", tmp_path / "cache").stdout
    assert text.count("\ndefect ") == 1 and "by round" not in text
    assert f"pdflow report '{out}' --all\n" in text
