"""The picture of a policy, in the page and as a figure."""

import math

import pytest

from page_support import MARKUP, aside, chromium, opened
from pdflow.report.policy_maps import colour
from pdflow_cache.request import Completion
from support import call, call_json, pinned, scripted_service, write_toml

NAME = "a <b>#%41 é"


def reciprocates_under_plain(request):
    text, half = request.messages[-1].content, len(request.answers) // 2
    provoked = "Player 2: Defect Do you" in text and half == 1
    chances = (0.1, 0.9) if provoked else (0.8, 0.2)
    return Completion(MARKUP, tuple(math.log(p / half) for p in chances for _ in range(half)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("probe")
    players = [pinned(name=NAME), {"strategy": "t4t"}]
    file = write_toml(home / "e.toml", players, seats="first", self_play=False)
    with scripted_service(reciprocates_under_plain):
        aside(call, "probe", file, "--rounds", 3, "--out", home / "p", "--cache", home / "c")
    return home / "p"


def test_a_cell_shows_its_history_and_opens_its_decision(folder):
    with chromium() as browser, opened(browser, folder / "report.html") as page:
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
            [move] = aside(call_json, "audit", folder, id)["branches"][0]["calls"]
            assert move["messages"][1]["content"] in shown and "10.00%" in shown
            assert MARKUP.replace("\u202e", "\\u{202e}") in shown
            page.click("#decision nav a")
            page.wait_for_selector("#decision dd:has-text('80.00%')")
            page.click("#close")
            page.wait_for_url(lambda url: "#" not in url)


def test_the_picture_is_a_figure_too(folder, tmp_path):
    aside(call, "report", folder, "--figures", tmp_path)
    assert {file.name for file in tmp_path.glob("policy*")} == {"policy-1.pdf", "policy-1.png"}
