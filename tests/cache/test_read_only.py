"""Whatever only reads works on a cache that may not be written."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

import pdflow
from pdflow_cache.store import Store
from served_support import scripted_server
from support import entry, scripted_service, write_toml

if os.name != "posix" or (os.geteuid() == 0 and not shutil.which("setpriv")):
    pytest.skip("needs file modes that bind", allow_module_level=True)

# Root ignores file modes unless it gives up its capabilities.
BOUND = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)
KEYS = {"rounds": 2, "games": 1, "prompts": ["plain"], "self_play": False, "seats": "first"}
COMMANDS = """
import sys
from pdflow.cli import execute
print([execute(line.split()) for line in sys.argv[1:]])
"""


def bound(script, *arguments):
    return [*BOUND, sys.executable, "-P", "-c", script, *map(str, arguments)]


@contextmanager
def modes(cache, folder, file):
    for path in cache.iterdir():
        path.chmod(file)
    cache.chmod(folder)
    try:
        yield
    finally:
        cache.chmod(0o755)
        for path in cache.iterdir():
            path.chmod(0o644)


@pytest.mark.parametrize(("folder", "file"), [(0o555, 0o444), (0o755, 0o444), (0o555, 0o644)])
def test_reading_works_and_a_miss_stops_before_a_model_is_asked(
    tmp_path, monkeypatch, folder, file
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PDFLOW_CACHE", str(cache := tmp_path / "cache"))
    (tmp_path / "m").mkdir()
    for name in ("config.json", "model.safetensors"):
        (tmp_path / "m" / name).write_text("{}")
    write_toml(tmp_path / "warm.toml", [{"model": "./m"}, {"strategy": "t4t"}], **KEYS)
    with scripted_service():
        last = pdflow.run("warm.toml", out="run").rows()[-2]
    (tmp_path / "m" / "config.json").touch()  # so that its notes are out of date
    before = (cache / "cache.db").read_bytes()
    with scripted_server() as server, modes(cache, folder, file):
        write_toml(tmp_path / "cold.toml", [{"model": "lab", "base_url": server.url}], rounds=1)
        lines = [
            "cache stats",
            "cache verify --repair",
            "run warm.toml --out only --cache-only --json",
            "run warm.toml --out warm --json",
            "run warm.toml --out run --json",
            f"whatif run {last['id']} --play {'C' if last['action'] == 'D' else 'D'}",
            "run cold.toml --out cold --json",
        ]
        done = subprocess.run(bound(COMMANDS, *lines), capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[0, 0, 0, 0, 0, 0, 1]", done.stderr
    assert "is read-only" in done.stderr and not server.seen
    assert {path.name: path.read_bytes() for path in cache.iterdir()} == {"cache.db": before}


READER = """
import sys
from pathlib import Path
from pdflow_cache.store import Store
with Store(Path(sys.argv[1])) as store:
    for _ in sys.stdin:
        print(*store.damaged(), flush=True)
"""


def test_a_reader_that_may_not_write_sees_what_the_owner_adds(tmp_path):
    cache = tmp_path / "cache"

    def add(store, start):
        store.add(entry(str(number)) for number in range(start, start + 100))

    def read():
        with modes(cache, 0o555, 0o444):
            print(file=reader.stdin, flush=True)
            return reader.stdout.readline().strip()

    with Store(cache) as store:
        add(store, 0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with modes(cache, 0o555, 0o444):
        reader = subprocess.Popen(bound(READER, cache), **pipes)
        print(file=reader.stdin, flush=True)
        assert reader.stdout.readline() == "100 []\n"
    with reader:
        with Store(cache) as store:
            add(store, 100)
        assert read() == "200 []", "from a writer that has come and gone"
        with Store(cache) as store:
            add(store, 200)
            assert read() == "300 []", "from the log of a writer that is still there"
            add(store, 300)
        assert read() == "400 []"
