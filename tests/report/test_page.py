"""The page's figures and decisions, opened from disk in headless Chromium."""

import json
import re
import shlex
from unittest import mock
from urllib.parse import quote

import attrs
import pytest

from page_support import MARKUP, aside, chromium, follow, fragment_of, link, opened, page_of, shown
from pdflow.analyses.facts import FACTS
from pdflow.analyses.loading import moves_of
from pdflow.analyses.moves import groups
from pdflow.analyses.registry import results_of
from pdflow.errors import RecordError
from pdflow.presentation import numbers
from pdflow.report import embedded
from pdflow.runner.audit import details, find
from pdflow.runs.stored import StoredRun
from pdflow_replay.writer import RunWriter
from support import CLASSICS, call, call_json, identity, make_run, rows_of

NAME = '<img src=x> "模型" #1 50%'
T4T = CLASSICS[3]


def stored_page(folder, **keys):
    run, page = page_of(folder, **keys)
    return StoredRun(run), page


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return stored_page(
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
    return stored_page(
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
    with chromium() as launched:
        yield launched


def test_a_cell_opens_its_games_and_a_move_opens_its_audit(browser, written):
    run, path = written
    with opened(browser, path) as page:
        follow(page.locator(f'.heat a[href="#games/predict-first/{quote(NAME)}/gt"]'))
        follow(page.locator(".move").first)
        assert page.locator(".strip").count() == 4
        cell = {"prompt": "predict-first", "player": NAME, "opponent": "gt"}
        [row] = [row for row in results_of(run)["head_to_head"] if cell.items() <= row.items()]
        bounds = numbers.interval(row["points_per_round_ci"], numbers.decimal)
        assert bounds in page.locator("#meeting").inner_text()
        decision = f"predict-first/{NAME}/gt/1/1/1"
        expected = aside(call_json, "audit", run.path, decision)
        assert shown(page) == expected
        fragment = fragment_of(page)
    with opened(browser, path, fragment) as page:
        assert shown(page) == expected


@pytest.mark.parametrize("kind", ["written", "talking"])
def test_every_decision_is_what_audit_gives(browser, kind, request):
    run, path = request.getfixturevalue(kind)
    expected = [
        details(run, find(run, game.decision_id(round, seat)))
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
        const count = (kind) => document.querySelectorAll(".move" + kind).length;
        return [a.closest("table").className, a.firstChild.textContent.trim(),
                document.getElementById("tally").textContent, count(".hit"), count(".miss")];
    })"""
    with opened(browser, written[1]) as page:
        figures = page.evaluate(script)
    assert len(figures) > 90
    for table, text, tally, hits, misses in figures:
        if table in ("effects", "played-effects", "strategies"):
            continue
        a, b = [*map(int, re.findall(r"\d+", tally)), None][:2]
        if b is None:
            assert (hits, misses) == (a, 0)
            assert "a mean over" in tally or text == str(a)
        elif "points" in tally:
            assert text in (str(a), numbers.decimal(a / b))
        else:
            assert (hits, hits + misses) == (a, b)
            share = numbers.percent(a / b)
            assert text.lstrip("*").partition(" (")[0] in (share, f"{share} of {b}")


def test_the_page_and_the_analysis_agree_on_every_fact_of_every_move(browser, written):
    run, path = written
    script = """([condition, player, names]) => {
        const sides = gamesOf(condition, player).flat();
        return Object.fromEntries(names.map((name) =>
            [name, sides.map((s) => fact(s, name).slice(0, s.own.length)).join("")]));
    }"""
    with opened(browser, path) as page:
        for group in (group for group in groups(moves_of(run)) if group.player.asking):
            theirs = page.evaluate(script, [group.condition.name, group.name, [*FACTS]])
            ours = {name: fact(group).tobytes().decode() for name, fact in FACTS.items()}
            # The two seats of self-play lie in another order.
            moves = (sorted(zip(*map(each.get, ours), strict=True)) for each in (theirs, ours))
            assert next(moves) == next(moves)


def test_a_mean_of_scores_opens_the_decisions_that_were_scored(browser, written):
    run, path = written
    for name in NAME, "m":
        rows = [r for r in rows_of(run.path) if (r["prompt"], r["player"]) == ("plain", name)]
        scored = sum(row["valid_mass"] is not None for row in rows)
        with opened(browser, path) as page:
            follow(page.locator(f'.replies a[href="#moves/plain/{quote(name)}/scored"]'))
            assert page.locator("#tally").inner_text().startswith(f"{scored} decisions were scored")


def test_a_change_opens_the_counts_under_both_prompts(browser, written):
    with opened(browser, written[1]) as page:
        # The change of m leaves out its games against the unreadable model, so no count gives it.
        assert not page.locator('.effects a[href^="#moves/predict-first/m/"]').count()
        change = page.locator(f'.effects a[href^="#moves/predict-first/{quote(NAME)}/C/"]')
        follow(change)
        after, before = (page.locator(part).inner_text() for part in ("#tally", "#versus"))
        a, b, c, d = map(int, re.findall(r"\d+", after + before))
        assert change.inner_text() == numbers.percentage_points(a / b - c / d)
        follow(page.locator("#versus a"))
        assert page.locator("#versus", has_text="Under predict-first").inner_text().endswith(after)


def test_a_decision_shows_its_steps_in_order_and_speaks_of_the_labels(browser, talking):
    run, path = talking
    row = next(
        row
        for row in rows_of(run.path)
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
    row = next(row for row in rows_of(run.path) if (row["reply"] or "").startswith(MARKUP))
    with opened(browser, path, link(row["id"])) as page:
        assert shown(page)["reply"] == row["reply"]
        assert MARKUP.replace("\u202e", "\\u{202e}") in page.locator("#decision").inner_text()
        assert page.locator("img").count() == 0
        assert page.title() == f"pdflow: {NAME} and m"


@pytest.mark.parametrize("fragment", ["#decision/plain/m/gt/9/1/1", "#games/x/y/z", "#moves/plain"])
def test_a_wrong_address_says_so(browser, written, fragment):
    with opened(browser, written[1], fragment) as page:
        assert "does not carry" in page.locator("#games").inner_text()


def test_a_large_run_is_carried_in_part_and_the_page_says_so(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "MAX_MOVES", 100)
    monkeypatch.setattr(embedded, "MAX_ROUNDS", 40)
    run, path = stored_page(tmp_path, players=CLASSICS[3:5], prompts=["plain"], rounds=30)
    game = next(game for game in run.games if game.id == "plain/t4t/random/1")
    with opened(browser, path, link(game.decision_id(10, 1))) as page:
        assert shown(page) == details(run, find(run, game.decision_id(10, 1)))
        said = page.locator("#omissions").inner_text()
        assert "first 1 of each pair's games" in said and "first 12 rounds" in said
        assert "for 40 of 48 rounds" in said
        assert "in the part of the run" in page.locator("#tally").inner_text()
        strip = page.locator(".played").first.inner_text()
        assert "({} : {})".format(*game.points) in strip
        assert "Rounds 13 to 30 are not in this page" in strip

        page.locator(f'.move[href="{link(game.decision_id(11, 1))}"]').click()
        page.get_by_text("does not carry how this move was decided").wait_for()
        assert page.locator("#command").inner_text() == f"pdflow audit RUN {game.id}/11/1"
        page.goto(path.as_uri() + link(game.decision_id(13, 1)))
        page.get_by_text("does not carry that decision").wait_for()
        page.goto(path.as_uri() + "#moves/plain/t4t/round-20")
        page.get_by_text("carries none of the moves behind this figure").wait_for()
        assert "first 12 rounds" in page.locator("#cut").inner_text()


@pytest.mark.parametrize("fixture", ["written", "talking"])
def test_a_warning_opens_as_many_decisions_as_it_counts(browser, fixture, request):
    script = """[...document.querySelectorAll(":is(#warnings, #cautions) a")].map((a) =>
        [a.hash.split("/").at(-1), a.parentNode.textContent, inWords(listAt(a.hash))])"""
    with opened(browser, request.getfixturevalue(fixture)[1]) as page:
        warnings = page.evaluate(script)
    expected = {"written": {"fallback", "truncated", "low_valid_mass"}, "talking": {"unread_step"}}
    assert {kind for kind, _, _ in warnings} >= expected[fixture]
    for _, message, tally in warnings:
        assert re.search(r"(\d+) of \d", message)[1] == tally.split()[0]


def test_a_colour_means_one_thing_in_all_charts(browser, written):
    script = """[...document.querySelectorAll("figure .legend span")].map((key) =>
        [key.textContent.trim(), key.querySelector("polyline").style.stroke])"""
    with opened(browser, written[1]) as page:
        neutral = "var(--ink)", "rgb(136, 136, 136)"
        keys = {(name, colour) for name, colour in page.evaluate(script) if colour not in neutral}
    assert len(keys) == len(dict(keys)) == len({colour for _, colour in keys}) > 4


@pytest.mark.parametrize("forced", ["none", "active"])
def test_dark_schemes_leave_no_dark_line_or_text(browser, written, forced):
    script = """([kind, paint]) =>
        [...document.querySelectorAll(kind)].map((node) => getComputedStyle(node)[paint])"""
    with opened(browser, written[1], color_scheme="dark", forced_colors=forced) as page:

        def brightest(*which):
            """Of red, green and blue. The faint rules are mixed, and given in another form."""
            plain = (paint for paint in page.evaluate(script, which) if paint.startswith("rgb"))
            return [max(map(int, re.findall(r"\d+", paint))) for paint in plain]

        assert max(brightest("body", "backgroundColor")) < 40
        assert min(brightest("h1", "color") + brightest(".panels text", "fill")) > 200
        assert min(brightest(".panels polyline", "stroke")) > 130


def test_a_log_with_no_points_or_opponents_opens_its_moves(browser, tmp_path):
    rows = ["player,subject,game,round,action,opponent_action", "p,s9,17,1,C,D", "p,s9,17,2,D,D"]
    rows.append("p,<b>,late,1,C,C")
    (tmp_path / "log.csv").write_text("\n".join(rows))
    aside(call, "import", tmp_path / "log.csv", "--out", tmp_path / "log")
    aside(call, "report", tmp_path / "log", "--html", tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:
        follow(page.locator('.ranking a[href$="/p/C"]'))
        assert sorted(page.locator(".played h3 small").all_inner_texts()) == [
            "subject <b>, logged as game late · 1 mark",
            "subject s9, logged as game 17 · 1 mark",
        ]
        follow(page.locator(".move.miss"))
        page.get_by_text("Round 2: p defected").wait_for()
        assert page.locator("#tally").inner_text() == "2 of 3 moves were C."
        assert "pdflow audit" not in page.locator("dialog").inner_text()


def test_a_share_opens_the_games_that_it_explains_and_a_subject_narrows_them(browser, tmp_path):
    played = {"a": ["CCDC", "CCDC"], "b": ["CCDC", "CCDD"], "c": ["DDDD", "DDDD"]}
    rows = [
        f"p,{subject},{subject}{game},{round},{own},{other}"
        for subject, games in played.items()
        for game, moves in enumerate(games)
        for round, (own, other) in enumerate(zip(moves, "CDCC", strict=True), 1)
    ]
    head = "player,subject,game,round,action,opponent_action"
    (tmp_path / "log.csv").write_text("\n".join([head, *rows]))
    aside(call, "import", tmp_path / "log.csv", "--out", tmp_path / "log")
    aside(call, "report", tmp_path / "log", "--html", tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:

        def subjects():
            return sorted(text[8] for text in page.locator(".played h3 small").all_inner_texts())

        follow(page.locator('.strategies a[href*="like%3At4t"]'))
        assert subjects() == list("aabb")
        assert page.locator("#tally").inner_text().startswith("1 of 16 moves depart from t4t")
        page.select_option("#subject", "a")
        assert subjects() == list("aa")
        assert page.locator("#tally").inner_text().startswith("0 of 8 ")


@pytest.mark.parametrize("vary", [{}, {"noise": [0, 0.1]}])
def test_strategies_alone_name_no_prompt_and_their_figures_open(browser, tmp_path, vary):
    run, path = page_of(tmp_path, players=CLASSICS[3:5], games=2, vary=vary)
    with opened(browser, path) as page:
        assert "plain" not in " ".join(page.locator("section:not(#method)").all_inner_texts())
        follow(page.locator('.ranking a[href$="/t4t/C"]').first)
        assert "of 80 moves were C" in page.locator("#tally").inner_text()
        page.click("#close")
        follow(page.locator(".heat a").first)
        assert "Points per round" in page.locator("#meeting").inner_text()
    printed = aside(call, "report", run, "--all").stdout
    assert "plain" not in printed and ("in 1 of 2 conditions" in printed) == bool(vary)
    [*_, found] = (r for r in aside(call_json, "report", run)["findings"] if r["kind"] == "ranking")
    assert (found["prompt"], found["condition"]) == ("plain", "plain" + ",noise=0.1" * bool(vary))
    assert found["text"].startswith("Under noise=0.1," if vary else "Under any prompt,")


def test_the_suggested_command_is_quoted(browser, tmp_path):
    name = """it's "a" $HOME"""
    _, path = page_of(tmp_path, players=[T4T | {"name": name}], prompts=["plain"], games=1)
    with opened(browser, path, link(decision := f"plain/{name}/{name}/1/1/1")) as page:
        command = shlex.split(page.locator("#command").inner_text())
        assert command == ["pdflow", "audit", "RUN", decision]


def test_the_command_for_an_unfinished_run_works(browser, tmp_path):
    run = tmp_path / "run"
    with mock.patch.object(RunWriter, "finish"), pytest.raises(RecordError, match="unfinished"):
        aside(make_run, run, players=[T4T], prompts=["plain"], games=1)
    aside(call, "report", run, "--partial", "--html", tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html", link("plain/t4t/t4t/1/2/1")) as page:
        words = shlex.split(page.locator("#command").inner_text())[1:]
        audited = aside(call_json, *(run if word == "RUN" else word for word in words))
        assert audited["id"] == shown(page)["id"]
        assert "pdflow replay" not in page.locator("#method").inner_text()


def test_a_decision_shows_all_that_tells_its_model_from_another(browser, tmp_path):
    model = attrs.evolve(identity(), adapter="lab/lora@1", omit=("seed",), extra_body='{"a":1}')
    with mock.patch("support.identity", return_value=model):
        _, path = page_of(tmp_path, players=[{"name": "m", "model": "lab/m"}], games=1, rounds=1)
    with opened(browser, path, link("plain/m/m/1/1/1")) as page:
        facts = page.locator("#decision dl", has_text="Revision").inner_text()
    assert 'Adapter\nlab/lora@1\nOmit\nseed\nExtra body\n{"a":1}' in facts


def test_a_prediction_that_a_fallback_drew_is_not_judged(browser, written):
    run, path = written
    for status, verdict in ("fallback", "not the model's)"), ("ok", ("(right)", "(wrong)")):
        row = next(
            row for row in rows_of(run.path) if row["status"] == status and row["prediction"]
        )
        with opened(browser, path, link(row["id"])) as page:
            prediction = page.locator("dt:text-is('Prediction') + dd").first.inner_text()
        assert prediction.endswith(verdict)


def test_a_fallback_says_what_chose_it_and_all_that_audit_says_of_the_model(browser, written):
    run, path = written
    row = next(row for row in rows_of(run.path) if row["status"] == "fallback" and row["round"] > 2)
    with opened(browser, path, link(row["id"])) as page:
        audited, text = shown(page), page.locator("#decision").inner_text()
    assert "a draw among the scored answers chose the move" in text
    assert "max_new_tokens 32" in text and audited["model"]["revision"] in text
    assert f"Own history\n{audited['history']['own']}\n" in text


def test_the_page_leads_with_findings_and_is_the_same_each_time(written, tmp_path):
    run, path = written
    sections = re.findall(r'<section id="([\w-]+)"', path.read_text("utf-8"))
    assert sections[:4] == ["warnings", "findings", "effects", "ranking"]
    assert sections[-1] == "method"
    aside(call, "report", run.path, "--html", tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == path.read_bytes()


def test_a_fifth_of_paper_small_takes_under_a_fifth_of_10_mb(tmp_path):
    models = [{"model": f"lab/m{i}", "mode": "generate", "retries": 0} for i in range(3)]
    _, path = stored_page(tmp_path, players=[*models, *CLASSICS], games=1)
    assert path.stat().st_size < 2_000_000
    assert '"omissions":[]' in path.read_text("utf-8")
