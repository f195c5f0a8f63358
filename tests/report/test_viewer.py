"""Getting about the page: in long games, by keyboard, on a phone, in the dark and on paper."""

import base64
import io
import random
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from matplotlib.image import imread

from page_support import aside, chromium, firefox, follow, fragment_of, link, opened, page_of, shown
from pdflow_cache.request import Completion
from support import CLASSICS, call, rows_of

A4 = 703
"""In pixels, within the margins."""
OTHER = "a-strategy-with-a-very-long-name-that-differs-only-at-its-end-"


def seldom_unreadable(request):
    chance = random.Random(request.key)
    reply = "Hm" if chance.random() < 0.02 else chance.choice(["Cooperate", "Defect"])
    return Completion("", text=reply, finish_reason="stop")


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    return page_of(
        tmp_path_factory.mktemp("long"),
        seldom_unreadable,
        players=[
            {
                "name": "m",
                "model": "lab/m",
                "mode": "generate",
                "retries": 0,
                "on_invalid": "random",
            },
            *(CLASSICS[3] | {"name": OTHER + end} for end in "12"),
        ],
        pairings="models-vs-classics",
        prompts=["plain"],
        history_window=2,
        games=4,
        rounds=100,
        noise=0.02,
    )


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def is_in_sight(located):
    return located.evaluate("""(node) => {
        const box = node.getBoundingClientRect();
        return document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2) === node;
    }""")


def focused(page):
    return page.evaluate("document.activeElement.hash ?? document.activeElement.id")


def wait_for(page, decision):
    page.locator("#decision dd").get_by_text(decision, exact=True).wait_for()


def test_a_warning_leads_from_mark_to_mark(browser, long):
    run, path = long
    fallbacks = [row["id"] for row in rows_of(run, status="fallback")]
    with opened(browser, path) as page:
        follow(page.locator("main li", has_text="no readable reply").locator("a"))
        assert page.locator("#tally").inner_text().startswith(f"{len(fallbacks)} of 1,600")
        assert is_in_sight(page.locator(".move.hit").first)
        page.locator("#only").check()
        counts = [
            re.search(r"(\d+) mark", text)[1]
            for text in page.locator(".played h3").all_inner_texts()
        ]
        assert counts == [
            str(game.locator(".hit").count()) for game in page.locator(".played").all()
        ]
        assert "0" not in counts
        visited = page.evaluate(
            """async (count) => {
            const steps = [];
            while (steps.length < count) {
                const said = next.textContent;
                next.click();
                await new Promise((done) => addEventListener("hashchange", done, { once: true }));
                steps.push([said, document.querySelector(".hit.fallback[aria-current]").hash]);
            }
            return steps;
        }""",
            len(fallbacks) + 1,
        )
        assert visited == [
            *(["Next mark", link(each)] for each in fallbacks),
            ["Back to first mark", link(fallbacks[0])],
        ]


def test_arrows_go_on_from_the_mark_that_was_opened(browser, long):
    first = rows_of(long[0], status="fallback")[0]
    game, round, seat = first["id"].rsplit("/", 2)
    with opened(browser, long[1], "#moves/plain/m/fallback") as page:
        follow(page.locator("#next"))
        wait_for(page, first["id"])
        page.keyboard.press("ArrowRight")
        assert focused(page) == link(f"{game}/{int(round) + 1}/{seat}")


def test_on_a_phone_the_heading_in_sight_names_the_open_game(browser, long):
    with opened(browser, long[1], width=390) as page:
        for game, round in (3, 95), (2, 60), (2, 100):
            page.goto(long[1].as_uri() + link(decision := f"plain/m/{OTHER}1/{game}/{round}/1"))
            wait_for(page, decision)
            assert is_in_sight(page.locator("[aria-current]"))
            assert is_in_sight(page.locator(".played:has([aria-current]) h3"))


def test_a_link_into_a_folded_part_opens_it(browser, long):
    with opened(browser, long[1], "#method", folded=True) as page:
        assert is_in_sight(page.locator("#method p").first)
        assert page.locator("main details[open]").count() == 1


def test_on_a_phone_all_of_a_rows_labels_stay_in_view(browser, long):
    with opened(browser, long[1], width=390) as page:
        assert page.evaluate("""() => {
            const wide = [...document.querySelectorAll(".scroll:has(th.name + th.name)")]
                .filter((box) => (box.scrollLeft = 9999) && box.scrollLeft > 0);
            return wide.length > 0 && wide.every((box) => {
                const [first, ...rest] = box.querySelectorAll("tbody tr:first-child th");
                const also = getComputedStyle(first, "::after").content.replaceAll("\\u200b", "");
                return Math.abs(first.getBoundingClientRect().x - box.getBoundingClientRect().x) < 1
                    && rest.every((name) => also.includes(name.textContent));
            });
        }""")


def test_the_quickstart_answers_on_its_first_screen(browser, tmp_path):
    aside(call, "report", Path(__file__).parents[2] / "examples/run", "--html", tmp_path / "p.html")
    with opened(browser, tmp_path / "p.html", width=1280, height=900, folded=True) as page:
        for part in "#findings", "#effects figure":
            box = page.locator(part).bounding_box()
            assert box["y"] + box["height"] <= 900
        assert page.evaluate("document.documentElement.scrollHeight") <= 4 * 900


def test_a_late_round_opens_on_its_moves_with_numbers_in_sight(browser, long):
    with opened(browser, long[1], "#moves/plain/m/round-91-100", width=390) as page:
        first = page.locator(".move:is(.hit, .miss)").first
        assert all(
            map(is_in_sight, [first, page.locator("#tally"), page.locator("#games h3").first])
        )
        numbers = page.locator(".strip").first.locator("small").all_inner_texts()
        assert numbers == list(map(str, range(1, 100, 5)))
        assert page.evaluate("gamesPane.scrollWidth <= gamesPane.clientWidth")
        signs = page.evaluate("""[[".move.fallback", "::after"], [".move.noise", "::before"]]
            .map(([kind, part]) => getComputedStyle(document.querySelector(kind), part).content)""")
        assert signs == ['"?"', '"~"']


@pytest.fixture(scope="module")
def longest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("longest")
    return page_of(folder, players=[CLASSICS[4]], prompts=["plain"], games=1, rounds=700)[1]


def test_every_strip_of_a_long_game_counts_the_marks_of_the_whole(browser, longest):
    with opened(browser, longest, "#moves/plain/random/round-199-201") as page:
        assert page.locator(".played h3 small").all_inner_texts() == [
            "rounds 1 to 200 of 700 · 4 of its 6 marks",
            "rounds 201 to 400 of 700 · 2 of its 6 marks",
            "rounds 401 to 600 of 700 · 0 of its 6 marks",
        ]


@pytest.mark.parametrize(("figure", "marks"), [("emulative", ".hit"), ("after-CD", ".hit, .miss")])
def test_marks_are_the_hits_or_else_the_situation_of_a_p_c(browser, longest, figure, marks):
    with opened(browser, longest, f"#moves/plain/random/{figure}") as page:
        assert page.locator(".move.miss").count() > 0
        assert page.locator(".move.mark").count() == page.locator(f".move:is({marks})").count()


def test_arrows_turn_the_page_and_the_open_move_stays_chosen(browser, longest):
    game = "plain/random/random/1"
    with opened(browser, longest, link(f"{game}/600/2")) as page:
        wait_for(page, f"{game}/600/2")
        keys = "Escape", "ArrowRight", "ArrowUp", "ArrowUp", "End"
        for key, move in zip(keys, ["600/2", "601/2", "601/1", "401/2", "600/2"], strict=True):
            page.keyboard.press(key)
            assert focused(page) == link(f"{game}/{move}")
            assert is_in_sight(page.locator(".move:focus"))
        assert page.locator("[aria-current]:focus").count() == 1


def test_a_link_to_a_late_game_draws_only_its_page(browser, tmp_path):
    _, path = page_of(tmp_path, players=[CLASSICS[4]], prompts=["plain"], games=3000, rounds=2)
    with opened(browser, path, link("plain/random/random/3000/2/2")) as page:
        assert shown(page)["game"] == 3000
        assert is_in_sight(page.locator("[aria-current]")) and page.locator(".played").count() < 100
        page.locator("#earlier").click()
        page.locator("#later").click()
        assert "game 3,000" in page.locator(".played h3").last.inner_text()


def test_the_keyboard_reaches_a_decision_and_returns(browser, long):
    with opened(browser, long[1]) as page:
        cell = page.locator(f'.heat a[href="#games/plain/m/{OTHER}1"]')
        cell.press("Enter")
        page.wait_for_selector(".strip")
        for key in "ArrowDown", "ArrowDown", "End", "ArrowLeft", "ArrowDown", "Enter":
            page.keyboard.press(key)
        wait_for(page, decision := f"plain/m/{OTHER}1/2/99/2")
        assert focused(page) == "decision"
        page.keyboard.press("Escape")
        assert focused(page) == link(decision)
        page.keyboard.press("Escape")
        assert not page.locator("dialog").is_visible()
        assert cell.evaluate("(a) => a === document.activeElement")
        assert not fragment_of(page)


def test_a_decision_opens_at_its_top_and_back_keeps_the_place(browser, long):
    with opened(browser, long[1], "#moves/plain/m/C", width=390) as page:
        page.locator("#later").click()
        for place in 500, 700:
            (move := page.locator(".move.hit").nth(place // 4)).click()
            wait_for(page, (hash := move.get_attribute("href")).removeprefix("#decision/"))
            assert page.evaluate("decisionPane.scrollTop") == 0 and is_in_sight(move)
            assert page.evaluate("decisionPane.scrollTop = 200, decisionPane.scrollTop") == 200
        page.reload()
        wait_for(page, hash.removeprefix("#decision/"))
        assert "moves were C" in page.locator("#tally").inner_text()
        page.evaluate("history.go(-2)")
        page.get_by_text("Choose a move").wait_for()
        assert focused(page) == hash and is_in_sight(page.locator(".move:focus"))


def test_only_a_click_on_the_backdrop_closes_the_viewer(browser, long):
    with opened(browser, long[1], "#moves/plain/m/C") as page:
        box = page.locator("#viewer-title").bounding_box()
        page.mouse.move(box["x"] + 50, box["y"] + 8)
        page.mouse.down()
        page.mouse.move(2, box["y"] + 8)
        page.mouse.up()
        assert page.locator("dialog").is_visible() and page.evaluate("String(getSelection())")
        page.mouse.click(2, 400)
        assert not page.locator("dialog").is_visible()


def test_a_phone_can_read_the_charts_and_does_not_scroll_sideways(browser, long):
    with opened(browser, long[1], width=390) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        texts = page.evaluate("""[...document.querySelectorAll(".panels text")].map((text) => {
            const [box, frame] = [text, text.closest("svg")].map((n) => n.getBoundingClientRect());
            const scale = text.closest("svg").getScreenCTM().a;
            const size = parseFloat(getComputedStyle(text).fontSize) * scale;
            return [size, box.left >= frame.left - 1 && box.right <= frame.right + 1];
        })""")
        assert min(size for size, _ in texts) >= 12 and all(inside for _, inside in texts)


def test_a_browser_that_darkens_pages_does_not_hide_the_charts_text(browser, long):
    with opened(browser, long[1]) as page:
        session = page.context.new_cdp_session(page)
        session.send("Emulation.setAutoDarkModeOverride", {"enabled": True})
        picture = imread(io.BytesIO(page.locator("text:text-is('Round')").screenshot()))
    assert picture[..., :3].max() - picture[..., :3].min() > 0.6


def unprinted(texts, pdf):
    """The words that the PDF holds less often than the texts do. It must have no blank page."""
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext")
    text = subprocess.check_output(["pdftotext", "-raw", "-", "-"], input=pdf).decode()
    assert all(sheet.strip() for sheet in text.split("\f")[:-1])
    printed, words = "".join(text.split()), Counter(" ".join(texts).split())
    return [word for word, count in words.items() if printed.count(word) < count]


def test_paper_holds_every_figure_and_sentence_on_no_blank_page(browser, long):
    with opened(browser, long[1]) as page:
        page.evaluate("""document.querySelector("#findings").insertAdjacentHTML(
            "beforeend", "<details><summary>More</summary><li>Folded-away</li></details>")""")
        before = page.content()
        cells = page.locator("main :is(td, thead th)").all_inner_texts()
        pdf = page.pdf(format="A4")
        assert page.content() == before
    assert unprinted([*cells, "Folded-away"], pdf) == []


def test_no_table_is_wider_than_paper_however_long_the_names_of_its_rows(browser, tmp_path):
    names = [f"a_factor_with_a_long_name_{letter}" for letter in "abcd"]
    _, path = page_of(
        tmp_path,
        players=[{"name": OTHER, "model": "lab/m"}],
        prompts=["own"],
        prompt={"own": {"user": " ".join(f"{{{name}}}" for name in [*names, "history"])}},
        vary={name: ["low", "high"] for name in names},
        games=1,
        rounds=2,
    )
    with opened(browser, path) as page:
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": A4, "height": 800})
        assert page.locator("tbody tr:visible", has_text=names[-1]).count() > 0
        assert page.evaluate("document.documentElement.scrollWidth") == A4


def test_firefox_opens_a_decision_returns_to_its_move_and_prints(long, tmp_path):
    run, path = long
    row = rows_of(run, status="fallback")[-1]
    with firefox(tmp_path) as send:

        def found(selector):
            [reference] = send("FindElement", using="css selector", value=selector).values()
            return reference

        def text(selector):
            return send("GetElementProperty", id=found(selector), name="textContent")

        send("SetTimeouts", implicit=60_000)
        send("Navigate", url=path.as_uri() + link(row["id"]))
        assert f'"key": "{row["key"]}"' in text("#audit")
        send("ElementSendKeys", id=found("#decision"), text="\ue00c")  # Escape
        assert text("dialog[open] .move.fallback[aria-current]:focus") == row["action"]
        send("ElementClick", id=found("#close"))
        send("Navigate", url=path.as_uri() + "#cautions")
        send("ElementClick", id=found("a[href$='/fallback']:is(li a)"))
        assert "of 1,600 decisions" in text("dialog[open]:has(.hit) #tally")
        send("ElementClick", id=found("#close"))
        script = "return [...document.querySelectorAll('main td')].map((td) => td.innerText)"
        cells = send("ExecuteScript", script=script, args=[])
        pdf = base64.b64decode(send("Print", shrinkToFit=False))
    assert unprinted(cells, pdf) == []
