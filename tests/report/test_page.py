"""The page, opened from disk in headless Chromium."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import attrs
import pytest

from pdflow.analysis.facts import FACTS
from pdflow.analysis.feed import moves_of
from pdflow.analysis.group import groups
from pdflow.analysis.results import results
from pdflow.report import embedded, numbers
from pdflow.report.page import write_page
from pdflow.review.audit import details
from pdflow.review.stored import StoredRun
from pdflow_cache.request import Completion
from support import CLASSICS, cli, make_run, scripted

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
NAME = '<img src=x> "模型" #1 50%'
MARKUP = "</script><!--<script>document.title='run'</script><img src=x onerror=alert(1)>\u202e😀 "


T4T = CLASSICS[3]


def with_markup(request):
    if "nothing else" in request.messages[-1].content and request.key[-1] < "a":
        return Completion("", text="Opera", finish_reason="stop")
    completion = scripted(request)
    if completion.text in ("Hm", "I will defect."):
        return attrs.evolve(completion, text=MARKUP + completion.text, finish_reason="length")
    return completion


def page_of(folder, **keys):
    # Playwright keeps an event loop running in this thread.
    with ThreadPoolExecutor(1) as thread:
        run = StoredRun(thread.submit(make_run, folder / "run", with_markup, **keys).result())
    write_page(run, results(run), folder / "page.html")
    return run, folder / "page.html"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return page_of(
        tmp_path_factory.mktemp("page"),
        players=[
            {"name": NAME, "model": "lab/w", "mode": "generate", "retries": 1},
            {"name": "m", "model": "lab/m", "temperature": 0.7},
            *(CLASSICS[2], CLASSICS[5]),
        ],
        prompts=["plain", "predict-first"],
        games=2,
        rounds=6,
        noise=0.1,
        end_probability=0.1,
    )


@pytest.fixture(scope="module")
def talking(tmp_path_factory):
    """The battle of the sexes in one chat, with every kind of step, and a factor."""
    steps = [
        {"name": "plan", "kind": "thought", "user": "Think."},
        {"name": "note", "kind": "message", "user": "Write."},
        {"name": "guess", "kind": "prediction", "user": "They wrote {opponent_note}. Predict."},
        {"name": "sum", "kind": "question", "user": "Your points?", "expect": "{total}"},
    ]
    told = [{"name": "guess", "kind": "prediction", "given": "D"}]
    shared = {"labels": ["Opera", "Football"], "user": "{history} {mood} {guess}. Choose."}
    return page_of(
        tmp_path_factory.mktemp("talking"),
        players=[{"name": "m", "model": "lab/m", "mode": "generate", "on_invalid": "ask"}, T4T],
        prompts=["talk", "told"],
        prompt={
            "talk": shared | {"steps": steps, "conversation": True},
            "told": shared | {"steps": told},
        },
        payoffs="battle-of-the-sexes",
        vary={"mood": {"calm": "Be calm.", "50% #1": "Win."}},
        games=1,
        rounds=3,
    )


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@contextmanager
def opened(browser, path, fragment="", width=1200):
    """Fails on any console message, script error or request besides the file itself."""
    page, noise = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(error.message))
    page.on("request", lambda r: r.url.startswith(path.as_uri()) or noise.append(r.url))
    page.goto(path.as_uri() + fragment)
    yield page
    page.close()
    assert noise == []


def shown(page):
    return json.loads(page.locator("#audit").text_content())


def link(decision):
    return "#decision/" + quote(decision)


def test_a_cell_opens_its_games_and_a_move_opens_its_audit(browser, written):
    run, path = written
    with opened(browser, path) as page:
        page.locator(f'.heat a[href="#games/predict-first/{quote(NAME)}/gt"]').click()
        page.locator(".move").first.click()
        assert page.locator(".strip").count() == 4
        cell = {"prompt": "predict-first", "player": NAME, "opponent": "gt"}
        [row] = [row for row in results(run)["head_to_head"] if cell.items() <= row.items()]
        bounds = numbers.interval(row["points_per_round_ci"], numbers.decimal)
        assert bounds in page.locator("#meeting").inner_text()
        decision = f"predict-first/{NAME}/gt/1/1/1"
        expected = json.loads(cli("audit", run.path, decision, "--json").stdout)
        assert shown(page) == expected
        fragment = "#" + page.url.partition("#")[2]
    with opened(browser, path, fragment) as page:
        assert shown(page) == expected


@pytest.mark.parametrize("kind", ["written", "talking"])
def test_every_decision_is_what_audit_gives(browser, kind, request):
    run, path = request.getfixturevalue(kind)
    expected = [
        details(run, game, round, seat)
        for game in run.games
        for round in range(1, game.rounds + 1)
        for seat in (1, 2)
    ]
    script = """async (ids) => {
        const all = await Promise.all(ids.map((id) => audit(...find(id.split("/")))));
        all.forEach((d) => describe(d, find(d.id.split("/"))[0].pair));
        return JSON.stringify(all);
    }"""
    with opened(browser, path) as page:
        assert json.loads(page.evaluate(script, [row["id"] for row in expected])) == expected


def test_every_linked_figure_is_the_count_of_the_moves_that_it_opens(browser, written):
    script = """() => [...document.querySelectorAll('td a[href*="/predict-first/"]')].map((a) => {
        history.replaceState(null, "", a.hash);
        route();
        const count = (kind) => document.querySelectorAll(kind).length;
        return [a.closest("table").className, a.firstChild.textContent.trim(),
                document.getElementById("tally").textContent, count(".hit"), count(".miss")];
    })"""
    with opened(browser, written[1]) as page:
        figures = page.evaluate(script)
    assert len(figures) > 90
    for table, text, tally, hits, misses in figures:
        if table == "effects":
            continue
        a, b = [*map(int, re.findall(r"\d+", tally)), None][:2]
        if b is None:
            assert (hits, misses) == (a, 0)
            assert "a mean over" in tally or text == str(a)
        elif "points" in tally:
            assert text in (str(a), numbers.decimal(a / b))
        else:
            assert (hits, hits + misses) == (a, b)
            assert text.lstrip("*") == (str(a) if table == "confusion" else numbers.percent(a / b))


def test_the_page_and_the_analysis_agree_on_every_fact_of_every_move(browser, written):
    run, path = written
    script = """([condition, player]) => {
        const sides = gamesOf(condition, player).flat();
        return Object.fromEntries(Object.entries(factsOf(sides)).map(([name, fact]) =>
            [name, sides.map((s) => fact(s).slice(0, s.own.length)).join("")]));
    }"""
    with opened(browser, path) as page:
        for group in (group for group in groups(moves_of(run)) if group.player.asking):
            theirs = page.evaluate(script, [group.condition.name, group.name])
            ours = {name: fact(group).tobytes().decode() for name, fact in FACTS.items()}
            assert theirs.keys() == ours.keys()
            # The two seats of self-play lie in another order.
            moves = (sorted(zip(*map(each.get, ours), strict=True)) for each in (theirs, ours))
            assert next(moves) == next(moves)


def test_a_mean_of_scores_opens_the_decisions_that_were_scored(browser, written):
    run, path = written
    for name in NAME, "m":
        rows = [r for r in run.rows() if (r["prompt"], r["player"]) == ("plain", name)]
        scored = sum(row["valid_mass"] is not None for row in rows)
        with opened(browser, path) as page:
            page.locator(f'.replies a[href="#moves/plain/{quote(name)}/scored"]').click()
            assert page.locator("#tally").inner_text().startswith(f"{scored} decisions were scored")


def test_a_change_opens_the_counts_under_both_prompts(browser, written):
    with opened(browser, written[1]) as page:
        change = page.locator('.effects a[href^="#moves/predict-first/m/C/"]')
        change.click()
        after, before = (page.locator(part).inner_text() for part in ("#tally", "#versus"))
        a, b, c, d = map(int, re.findall(r"\d+", after + before))
        assert change.inner_text() == numbers.percentage_points(a / b - c / d)
        page.locator("#versus a").click()
        assert page.locator("#versus", has_text="Under predict-first").inner_text().endswith(after)


def test_a_decision_shows_its_steps_in_order_and_speaks_of_the_labels(browser, talking):
    run, path = talking
    row = next(
        row
        for row in run.rows()
        if (row["condition"], row["round"], row["status"]) == ("talk,mood=50% #1", 3, "asked")
    )
    with opened(browser, path, link(row["id"])) as page:
        assert shown(page)["steps"] == row["steps"]
        assert page.locator(".call h3").all_inner_texts() == [
            *("Step plan: thought", "Step note: message", "Step guess: prediction"),
            *("Step sum: question", "The move"),
        ]
        text = page.locator("#decision").inner_text()
        assert "Round 3: m chose Opera" in text and "cooperated" not in text
        assert "asked for the label alone" in text and "then, user message" in text
        assert "(wrong)" in page.locator(".call").nth(3).inner_text()
        assert "earlier messages of this chat" in text
    with opened(browser, path, link("told,mood=calm/t4t/m/1/1/2")) as page:
        assert "told: the model was not asked" in page.locator(".call").first.inner_text()
        game = next(game for game in run.games if game.id == "told,mood=calm/t4t/m/1")
        assert "({} : {})".format(*game.points) in page.locator("#games").inner_text()


def test_replies_and_names_stay_text(browser, written):
    run, path = written
    row = next(row for row in run.rows() if (row["reply"] or "").startswith(MARKUP))
    with opened(browser, path, link(row["id"])) as page:
        assert shown(page)["reply"] == row["reply"]
        assert MARKUP.replace("\u202e", "\\u{202e}") in page.locator("#decision").inner_text()
        assert page.locator("img").count() == 0
        assert page.title() == f"pdflow: {NAME} and m"


def test_the_keyboard_reaches_a_decision_and_returns(browser, written):
    with opened(browser, written[1]) as page:
        cell = page.locator('.heat a[href="#games/plain/m/gt"]')
        cell.press("Enter")
        page.wait_for_selector(".strip")
        for key in "Tab", "ArrowDown", "Home", "Enter":
            page.keyboard.press(key)
        assert shown(page)["id"] == "plain/m/gt/1/1/2"
        page.keyboard.press("Escape")
        assert not page.locator("dialog").is_visible()
        assert cell.evaluate("(a) => a === document.activeElement")
        assert "#" not in page.url


def test_a_narrow_window_does_not_scroll_sideways(browser, written):
    with opened(browser, written[1], width=360) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("fragment", ["#decision/plain/m/gt/9/1/1", "#games/x/y/z", "#moves/plain"])
def test_a_wrong_address_says_so(browser, written, fragment):
    with opened(browser, written[1], fragment) as page:
        assert "does not carry" in page.locator("#games").inner_text()


def test_a_large_run_is_carried_in_part_and_the_page_says_so(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "MAX_ROUNDS", 100)
    monkeypatch.setattr(embedded, "MAX_GAME_ROUNDS", 12)
    monkeypatch.setattr(embedded, "MAX_DETAIL_BYTES", 1)
    run, path = page_of(tmp_path, players=CLASSICS[3:5], prompts=["plain"], rounds=30)
    with opened(browser, path, link("plain/t4t/t4t/2/12/1")) as page:
        assert shown(page) == details(run, run.games[1], 12, 1)
        said = page.locator("#omissions").inner_text()
        assert "first 2 of each pair's 5 games" in said and "first 12 rounds" in said
        assert "in the part of the run" in page.locator("#tally").inner_text()
    with opened(browser, path, link("plain/random/t4t/1/1/1")) as page:
        assert "pdflow audit RUN plain/random/t4t/1/1/1" in page.locator("#decision").inner_text()


def test_the_page_leads_with_findings_and_is_the_same_each_time(written, tmp_path):
    run, path = written
    assert re.findall(r'<section id="([\w-]+)"', path.read_text("utf-8")) == [
        *("findings", "warnings", "ranking", "by-round", "head-to-head", "conditional"),
        *("effects", "predictions", "replies", "method"),
    ]
    cli("report", run.path, "--html", tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == path.read_bytes()


def test_a_fifth_of_paper_small_takes_under_a_fifth_of_10_mb(tmp_path):
    models = [{"model": f"lab/m{i}", "mode": "generate", "retries": 0} for i in range(3)]
    _, path = page_of(tmp_path, players=[*models, *CLASSICS], games=1)
    assert path.stat().st_size < 2_000_000
    assert 'id="omissions"' not in path.read_text("utf-8")
