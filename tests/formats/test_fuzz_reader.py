"""Whatever a run folder holds, reading it raises only pdflow's own errors.

Set PDFLOW_FUZZ to the number of inputs for a longer search.
"""

import hashlib
import io
import json
import random
from collections import Counter
from contextlib import redirect_stdout, suppress

import pdflow
from mutations import mutate_bytes, mutate_value
from pdflow.cli.audit import _show
from pdflow.review.audit import Filter, details, select
from pdflow_cache.canonical import sha256
from pdflow_replay.folder import COMPLETIONS, DATA_FILES, MANIFEST
from support import fuzz_count, make_run, pinned, saying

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
    name = chance.choice(list(files))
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
        with suppress(LookupError, TypeError, ValueError, RecursionError):
            manifest = json.loads(files[MANIFEST])
            manifest["files"] = {
                each: "sha256:" + hashlib.sha256(files[each]).hexdigest() for each in DATA_FILES
            }
            covered = {key: manifest[key] for key in ("experiment", "models", "parser", "files")}
            manifest["digest"] = "sha256:" + sha256(covered)
            manifest["checksum"] = sha256(without(manifest, "checksum"))
            files[MANIFEST] = json.dumps(manifest).encode()


def read(path):
    """As export and audit do. Returns the rows, or None if the run is refused."""
    try:
        run = pdflow.load_run(path)
        rows, stored = run.rows(), run._stored.run
        shown = [
            details(stored, g, n, seat)
            for g in stored.games
            for n in {1, g.rounds}
            for seat in (1, 2)
        ]
        json.dumps([rows, shown, list(select(stored, Filter(closest=1)))], allow_nan=False)
        with redirect_stdout(io.StringIO()):
            for each in shown:
                _show(each)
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
