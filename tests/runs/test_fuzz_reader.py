"""Whatever a run folder holds, reading it raises only pdflow's own errors.

Set PDFLOW_FUZZ to the number of inputs for a longer search.
"""

import hashlib
import io
import json
import random
from collections import Counter
from contextlib import redirect_stdout, suppress

import pytest

import pdflow
from mutations import mutate_bytes, mutate_value
from pdflow.cli.audit import _show
from pdflow.runner.audit import Filter, details, select
from pdflow.runs.rows import Place
from pdflow_cache.canonical import sha256
from pdflow_replay.folder import COMPLETIONS, DATA_FILES, MANIFEST
from support import call, fuzz_count, make_run, pinned, saying, scripted_service, write_toml

KEYS = {
    "players": [pinned(mode="generate", retries=0), {"strategy": "random"}],
    "prompt": {"own": {"user": "{history}?", "answer": "{action} {prediction}"}},
    "prompts": ["own"],
    "rounds": 2,
    "games": 1,
    "seats": "first",
    "self_play": False,
}


def first_readable(request):
    return saying("Hm" if "Round" in request.messages[0].content else "Defect Defect")(request)


def without(table, key):
    return {name: value for name, value in table.items() if name != key}


def damage(files, chance, *, resealed):
    """Alter one file. A forger then recomputes each checksum that can still be computed."""
    name = chance.choice([name for name in files if files[name]])
    if chance.random() < 0.2:
        files[name] = mutate_bytes(files[name], chance)
    elif name == MANIFEST:
        files[name] = json.dumps(mutate_value(json.loads(files[name]), chance)).encode()
    else:
        records = mutate_value(list(map(json.loads, files[name].splitlines())), chance)
        for record in records if resealed and name == COMPLETIONS else ():
            with suppress(AttributeError, ValueError):
                record["checksum"] = sha256(without(record, "checksum"))
        lines = (json.dumps(each, sort_keys=True, separators=(",", ":")) for each in records)
        files[name] = "".join(f"{line}\n" for line in lines).encode()
    if resealed:
        with suppress(AttributeError, LookupError, TypeError, ValueError, RecursionError):
            manifest = json.loads(files[MANIFEST])
            manifest["files"] = {
                each: "sha256:" + hashlib.sha256(files[each]).hexdigest() for each in DATA_FILES
            }
            names = manifest.keys() & {"experiment", "models", "parser", "kind", "files"}
            covered = {key: manifest[key] for key in names}
            manifest["digest"] = "sha256:" + sha256(covered)
            manifest["checksum"] = sha256(without(manifest, "checksum"))
            files[MANIFEST] = json.dumps(manifest).encode()


def read(path):
    """As export and audit do. Returns the rows, or None if the run is refused."""
    try:
        run = pdflow.load_run(path)
        rows, stored = run.rows(), run._stored
        shown = [
            details(stored, Place(g, stored.conditions[g.condition].rules.game, n, seat - 1))
            for g in stored.games
            for n in {1, g.rounds}
            for seat in (1, 2)
        ]
        json.dumps([rows, shown, list(select(stored, Filter(closest=1)))], allow_nan=False)
        with redirect_stdout(io.StringIO()):
            for each in shown:
                _show(stored, each)
    except pdflow.PdflowError:
        return None
    return rows


def verified(path):
    try:
        return pdflow.replay(path).digest
    except pdflow.PdflowError as error:
        assert len(str(error)) < 20_000
        return None


def test_only_our_errors_are_raised_and_no_unsealed_edit_passes(tmp_path):
    run = make_run(tmp_path / "run", first_readable, **KEYS)
    original = {name: (run / name).read_bytes() for name in (MANIFEST, *DATA_FILES)}
    sound, outcomes = (read(run), verified(run)), Counter()
    for seed in range(fuzz_count(1000)):
        files, resealed = dict(original), seed % 4 > 0
        damage(files, random.Random(seed), resealed=resealed)
        for name, data in files.items():
            (run / name).write_bytes(data)
        rows, digest = read(run), verified(run)
        outcomes["verified" if digest else "read" if rows else "refused"] += 1
        assert rows or not digest, f"input {seed} replays but cannot be read"
        assert resealed or (rows, digest) in ((None, None), sound), f"input {seed} passed"
    print(dict(outcomes))
    assert min(outcomes[each] for each in ("verified", "read", "refused")) > outcomes.total() / 100


def make_log(path):
    rows = "a,s,1,C,D,0", "a,s,2,C,D,1.5", "a,t,1,D,D,1"
    header = "player,subject,round,action,opponent_action,points"
    (file := path.with_suffix(".csv")).write_text("\n".join([header, *rows]))
    call("import", file, "--out", path)


def make_probe(path):
    keys = {"rounds": 1, "prompts": ["tom"], "seats": "first"}
    file = write_toml(path.with_suffix(".toml"), [pinned(), {"strategy": "t4t"}], **keys)
    with scripted_service():
        call("probe", file, "--out", path)


@pytest.mark.parametrize("make", [make_log, make_probe])
def test_a_log_or_a_probe_that_verifies_can_be_reported(tmp_path, make):
    make(path := tmp_path / "folder")
    original = {name: (path / name).read_bytes() for name in (MANIFEST, *DATA_FILES)}
    sound, outcomes = verified(path), Counter()
    for seed in range(fuzz_count(150)):
        files, resealed = dict(original), seed % 4 > 0
        damage(files, random.Random(seed), resealed=resealed)
        for name, data in files.items():
            (path / name).write_bytes(data)
        if digest := verified(path):
            run = pdflow.load_run(path)
            json.dumps([run.rows(), run.report()], allow_nan=False, ensure_ascii=False).encode()
        outcomes[bool(digest)] += 1
        assert resealed or digest in (None, sound), f"input {seed} passed"
    assert min(outcomes[True], outcomes[False]) > outcomes.total() / 100
