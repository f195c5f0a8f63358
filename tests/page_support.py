"""Pages for tests, and the two browsers that open them from disk."""

import json
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import attrs
import pytest

from pdflow_cache.request import Completion
from support import call, make_run, scripted

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
MARKUP = "</script><!--<script>document.title='run'</script><img src=x onerror=alert(1)>\u202e😀 "


def with_markup(request):
    if "nothing else" in request.messages[-1].content and request.key[-1] < "a":
        return Completion("", text="Opera", finish_reason="stop")
    completion = scripted(request)
    if completion.text in ("Hm", "I will defect."):
        return attrs.evolve(completion, text=MARKUP + completion.text, finish_reason="length")
    return completion


def aside(function, *arguments, **keys):
    """Playwright keeps an event loop running in this thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments, **keys).result()


def page_of(folder, answer=with_markup, **keys):
    """The run's folder and its page."""
    run = aside(make_run, folder / "run", answer, **keys)
    aside(call, "report", run, "--html", folder / "page.html")
    return run, folder / "page.html"


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@contextmanager
def opened(browser, path, fragment="", width=1200, height=800, folded=False, **options):
    """Fails on any console message, script error or request besides the file itself."""
    page, noise = browser.new_page(viewport={"width": width, "height": height}, **options), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(error.message))
    page.on("request", lambda r: r.url.startswith(path.as_uri()) or noise.append(r.url))
    page.goto(path.as_uri() + fragment)
    if not folded:
        page.evaluate("document.querySelectorAll('main details').forEach((d) => (d.open = true))")
    yield page
    page.close()
    assert noise == []


def follow(anchor):
    """Clicks a link. The page hears of a new address only after the click has returned."""
    anchor.evaluate("""() => {
        window.heard = new Promise((done) => addEventListener("hashchange", () => done()));
    }""")
    anchor.click()
    anchor.page.evaluate("heard")


def fragment_of(page):
    """Playwright's own `page.url` may lag behind."""
    return page.evaluate("location.hash")


def shown(page):
    return json.loads(page.locator("#audit").text_content())


def link(decision):
    return "#decision/" + quote(decision)


@contextmanager
def firefox(profile):
    """Yields a function that sends a WebDriver command, over Firefox's own Marionette protocol."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox")
    settings = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}
    lines = (f"user_pref({json.dumps(key)}, {json.dumps(to)});\n" for key, to in settings.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = profile / "MarionetteActivePort"
            for _ in range(1200):
                if process.poll() is not None or (port.exists() and port.read_text()):
                    break
                time.sleep(0.1)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), 120) as connection:
                yield _marionette(connection.makefile("rwb"))
        finally:
            process.kill()


def _marionette(stream):
    def receive():
        return json.loads(stream.read(int(b"".join(iter(lambda: stream.read(1) or b":", b":")))))

    def send(command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        stream.write(b"%d:%s" % (len(message), message))
        stream.flush()
        _, _, error, result = receive()
        assert error is None
        return result.get("value")

    receive()
    send("NewSession")
    return send
