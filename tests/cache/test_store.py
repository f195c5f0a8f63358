"""The cache on disk, and what diskcache would do if it were left to itself."""

import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import attrs
import pytest

from pdflow import CacheError, InputError
from pdflow_cache.request import Completion, Entry
from pdflow_cache.store import Store
from support import entry

ENTRY = entry()
KEY = ENTRY.request.key


@pytest.fixture
def folder(tmp_path):
    with Store(tmp_path / "cache") as store:
        store.add([ENTRY, entry("Another")])
    return tmp_path / "cache"


def sql(folder, statement, *values):
    with closing(sqlite3.connect(folder / "cache.db")) as database, database:
        return database.execute(statement, values).fetchall()


def test_the_first_answer_stays_and_the_loser_is_given_it(folder):
    rival = Entry(ENTRY.request, Completion(scores=(-1.0, -2.0)))
    with Store(folder) as one, Store(folder) as other:
        assert one.add([rival, entry("New")]) == [ENTRY, entry("New")]
        assert other.get(ENTRY.request) == ENTRY.completion
        assert other.get(entry("Absent").request) is None


def test_a_row_is_the_one_that_diskcache_would_write(folder):
    with Store(folder) as store:
        store.open_for_writing().add("theirs", ENTRY.encode())
    query = "SELECT * FROM Cache WHERE key = ?"
    ours, theirs = (
        [type(cell) if cell == key or type(cell) is float else cell for cell in row[1:]]
        for key in (KEY, "theirs")
        for row in sql(folder, query, key)
    )
    assert ours == theirs


def test_nothing_is_evicted_whatever_the_database_says(folder):
    settings = {"size_limit": 1, "eviction_policy": "least-recently-stored", "cull_limit": 10}
    for key, value in settings.items():
        sql(folder, "UPDATE Settings SET value = ? WHERE key = ?", value, key)
    with Store(folder) as store:
        store.open_for_writing().size_limit = 1
        store.add(entry(str(number)) for number in range(30))
        assert len(list(store.entries())) == 32


@pytest.mark.parametrize("setting", ["_directory", "sqlite_query_only", "disk_fetch", "get"])
def test_stored_settings_are_not_applied(folder, setting):
    sql(folder, "INSERT INTO Settings VALUES (?, 1)", setting)
    with Store(folder) as store:
        store.add([entry("New")])
        assert store.get(ENTRY.request) == ENTRY.completion


def test_a_long_odd_text_is_kept_exactly_and_inline(folder):
    long = entry("é\r\n\ud83d\0" * 20_000)
    with Store(folder) as store:
        store.add([long])
        assert store.get(long.request) == long.completion
    assert [path.name for path in folder.iterdir()] == ["cache.db"]


class Touch:
    """Leaves a file if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_neither_a_value_nor_a_key_is_unpickled(folder, tmp_path):
    pickled = pickle.dumps(Touch(tmp_path / "unpickled"))
    sql(folder, "UPDATE Cache SET mode = 4, value = ? WHERE key = ?", pickled, KEY)
    sql(folder, "INSERT INTO Cache (key, raw, mode, value) VALUES (?, 0, 1, '')", pickled)
    with Store(folder) as store:
        assert store.damaged() == (1, [KEY])
    assert not (tmp_path / "unpickled").exists()


def test_a_rows_file_name_is_neither_read_nor_removed(folder, tmp_path):
    (tmp_path / "outside").write_text(ENTRY.encode())
    sql(folder, "UPDATE Cache SET mode = 3, filename = '../outside' WHERE key = ?", KEY)
    with Store(folder) as store:
        with pytest.raises(CacheError, match="damaged"):
            store.get(ENTRY.request)
        store.drop([KEY])
    assert (tmp_path / "outside").exists()


@pytest.mark.parametrize(
    "value",
    [
        None,
        7,
        b"",
        b"null",
        b"[" * 100_000,
        ENTRY.encode()[:-9].encode(),
        ENTRY.encode().replace("[-", "[-1").encode(),
        ENTRY.encode().replace("Yes", "Yep").encode(),
        ENTRY.encode().encode().replace(b"Yes", b"Y\xe5s"),
        entry("Another").encode().encode(),
        attrs.evolve(ENTRY, completion=Completion(scores=(-1.0,))).encode().encode(),
    ],
    ids=range(11),
)
def test_damage_is_an_error_that_names_the_entry_and_the_repair(folder, value):
    sql(folder, "UPDATE Cache SET value = CAST(? AS TEXT) WHERE key = ?", value, KEY)
    with Store(folder) as store, pytest.raises(CacheError, match=f"{KEY} is damaged.*--repair"):
        store.get(ENTRY.request)


def test_a_row_that_the_index_has_lost_is_found_by_verifying(folder):
    data = (folder / "cache.db").read_bytes()
    place = data.rindex(KEY.encode())
    (folder / "cache.db").write_bytes(data[:place] + b"x" + data[place + 1 :])
    with Store(folder) as store, pytest.raises(CacheError, match="is damaged"):
        store.damaged()


def test_a_file_that_is_no_database(folder):
    (folder / "cache.db").write_text("not a database" * 100)
    with pytest.raises(CacheError, match=r"is damaged.*cache import"):
        Store(folder)


def test_a_batch_is_stored_whole_or_not_at_all(folder):
    def batch():
        yield entry("New")
        raise OSError("No space left on device")

    with Store(folder) as store:
        with pytest.raises(CacheError, match="No space left"):
            store.add(batch())
        assert store.get(entry("New").request) is None


def test_a_newer_format_asks_for_an_upgrade(folder):
    with Store(folder) as store:
        store.remember("format", 4)
    with pytest.raises(CacheError, match="Upgrade pdflow"):
        Store(folder)


def test_looking_at_a_mistyped_path_creates_nothing(tmp_path):
    with pytest.raises(InputError, match="holds no cache"):
        Store(tmp_path / "typo", create=False)
    assert not (tmp_path / "typo").exists()


def test_a_file_in_the_caches_place(folder):
    with pytest.raises(InputError, match="cannot hold a cache"):
        Store(folder / "cache.db")


def test_a_cache_is_created_by_its_first_entry_and_not_by_reading(tmp_path):
    with Store(tmp_path / "new") as store:
        store.remember("place", "here")
        assert (store.get(ENTRY.request), store.note("place")) == (None, "here")
    assert not (tmp_path / "new").exists()
    with Store(tmp_path / "new") as early, Store(tmp_path / "new") as store:
        store.remember("place", "here")
        store.add([ENTRY])
        assert (early.get(ENTRY.request), early.note("place")) == (ENTRY.completion, "here")


def test_a_cache_whose_creation_was_cut_short_is_empty(tmp_path):
    sql(tmp_path, "CREATE TABLE Settings (key TEXT NOT NULL UNIQUE, value)")
    with Store(tmp_path) as store:
        assert (store.get(ENTRY.request), store.damaged()) == (None, (0, []))
        assert store.add([ENTRY]) == [ENTRY]


@pytest.mark.parametrize("older", [1, 2])
def test_an_older_cache_keeps_its_format_until_it_is_written_to(folder, older):
    with Store(folder) as store:
        assert store.note("format") == 3
        store.remember("format", older)
    with Store(folder) as store:
        assert store.get(ENTRY.request) == ENTRY.completion
    with Store(folder) as store:
        assert store.note("format") == older
        store.add([entry("Short")])
        assert store.note("format") == 3
        assert store.get(ENTRY.request) == ENTRY.completion


def test_a_repair_puts_back_the_note_of_the_format(folder):
    sql(folder, "UPDATE Cache SET value = '' WHERE key = 'note/format'")
    with Store(folder, checked=False) as store:
        store.drop(store.damaged()[1])
        assert store.note("format") == 3
