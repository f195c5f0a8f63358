"""The picture of a policy, in the page and as a figure."""

import math
import shlex

import pytest

from page_support import MARKUP, aside, chromium, firefox, fragment_of, opened
from pdflow.probe.policy_maps import colour
from pdflow.report import page as document
from pdflow_cache.request import Completion
from support import call, call_json, pinned, scripted_service, write_toml

NAME = "a <b>#%41 é"


def reciprocates_under_plain(request):
    text, half = request.messages[-1].content, len(request.answers) // 2
    provoked = "Player 2: Defect Do you" in text and half == 1
    chances = (0.04, 0.36) if provoked else (0.8, 0.2)
    return Completion(MARKUP, tuple(math.log(p / half) for p in chances for _ in range(half)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("probe")
    players = [pinned(name=NAME), {"strategy": "t4t"}]
    file = write_toml(home / "e.toml", players, seats="first", self_play=False)
    with scripted_service(reciprocates_under_plain):
        aside(call, "probe", file, "--rounds", 3, "--out", home / "p", "--cache", home / "c")
    return home / "p"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def test_the_page_states_its_findings_and_labels_its_cells(browser, folder):
    with opened(browser, folder / "report.html") as page:
        cooperation, sway, _ = page.locator("#findings li").all_inner_texts()
        assert "in 80.0% of rounds under tom" in cooperation
        assert "its opponent's last move, under plain" in sway and "+70.0 percentage" in sway
        plain = page.locator(".last").first
        assert plain.locator(".across span").all_inner_texts() == ["CC", "DC", "CD", "DD"]
        assert plain.locator("text").all_text_contents() == ["80", "80", "10", "10"] * 4


def test_a_cell_shows_its_history_and_opens_its_decision(browser, folder):
    with opened(browser, folder / "report.html") as page:
        plain, tom = page.locator(".last svg").all()
        assert plain.bounding_box()["y"] == tom.bounding_box()["y"]
        cells = "all => all.map(cell => [cell.x.baseVal.value, cell.getAttribute('fill')])"
        assert plain.locator("rect").evaluate_all(cells) == [
            [x, colour(0.8 if x < 2 else 0.1)] for _ in range(4) for x in range(4)
        ]
        for _ in range(2):
            plain.locator("a").nth(6).click()
            page.wait_for_selector("dialog[open]")
            id = page.text_content("#viewer-title")
            assert id == f"plain/{NAME}/1/DC-CD"
            shown = page.text_content("#decision")
            assert shlex.split(page.text_content("#command")) == ["pdflow", "audit", "RUN", id]
            audited = aside(call_json, "audit", folder, id)
            assert audited["model"]["revision"] in shown
            [move] = audited["branches"][0]["calls"]
            assert move["messages"][1]["content"] in shown and "10.00%" in shown
            assert MARKUP.replace("\u202e", "\\u{202e}") in shown
            page.click("#decision nav a")
            page.wait_for_selector("#decision dd:has-text('80.00%')")
            page.click("#close")
            page.wait_for_url(lambda url: "#" not in url)


def test_a_square_is_one_stop_and_arrows_reach_its_cells(browser, folder):
    with opened(browser, folder / "report.html") as page:
        page.locator(".earlier a").first.focus()
        for key in "Tab", "Tab", "ArrowDown", "ArrowRight", "ArrowRight", "Enter":
            page.keyboard.press(key)
        page.wait_for_selector("dialog[open]")
        assert page.text_content("#viewer-title") == f"plain/{NAME}/1/DC-CD"
        page.mouse.click(2, 400)
        assert page.text_content(".last a:focus title").startswith("DC CD") and not fragment_of(
            page
        )


def test_firefox_brings_a_focused_cell_into_sight(folder, tmp_path):
    script = """const cell = [...document.querySelectorAll(".last a")].at(-1);
        const below = () => cell.getBoundingClientRect().top > innerHeight;
        return [below(), (cell.focus(), below())];"""
    with firefox(tmp_path) as send:
        send("Navigate", url=(folder / "report.html").as_uri())
        assert send("ExecuteScript", script=script, args=[]) == [True, False]


def test_the_cells_of_a_warning_have_a_dot_and_forced_colours_keep_the_scale(browser, folder):
    low = [row["id"] for row in aside(call_json, "audit", folder) if row["valid_mass"] < 0.5]
    with opened(browser, folder / "report.html", forced_colors="active") as page:
        assert f"at {len(low)} of 21 histories" in page.text_content("#warnings li:has(a)")
        dotted = page.locator("a:has(circle)").evaluate_all(
            "all => all.map(a => decodeURIComponent(a.href.baseVal.slice(1)))"
        )
        assert sorted(dotted) == sorted(low)
        paint = page.locator(".scale span").evaluate("s => getComputedStyle(s).backgroundImage")
        assert paint.startswith("linear-gradient")


def test_many_pictures_keep_within_the_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(document, "MAX_BYTES", 150_000)
    file = write_toml(tmp_path / "e.toml", [pinned(name="m")], prompts=["plain"])
    file.write_text(f"{file.read_text()}[vary]\ntemperature = {[n / 8 for n in range(1, 9)]}")
    with scripted_service():
        aside(
            call, "probe", file, "--rounds", 4, "--out", tmp_path / "p", "--cache", tmp_path / "c"
        )
    page = tmp_path / "p" / "report.html"
    assert page.stat().st_size <= 150_000
    assert "more pictures left out" in page.read_text("utf-8")


def test_the_picture_is_a_figure_too(folder, tmp_path):
    aside(call, "report", folder, "--figures", tmp_path)
    assert {file.name for file in tmp_path.glob("policy*")} == {"policy-1.pdf", "policy-1.png"}


def test_the_tables_keep_the_digits_of_tiny_payoffs(tmp_path):
    players = [pinned(), {"strategy": "cooperate"}]
    file = write_toml(tmp_path / "e.toml", players, self_play=False)
    payoffs = "\n[payoffs]\nreward = 3e-5\nsucker = 0\ntemptation = 5e-5\npunishment = 1e-5\n"
    file.write_text(file.read_text() + payoffs)
    with scripted_service(reciprocates_under_plain):
        shown = aside(call, "probe", file, "--rounds", 1, "--out", tmp_path / "p").stdout
    assert "3.4e-05" in shown and "4.2e-05" in shown and "0.000" not in shown
