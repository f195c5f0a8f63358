"""Find and read an experiment file."""

import re
import tomllib
from os import PathLike
from pathlib import Path
from typing import Any

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.values import user_path

MAX_FILE_BYTES = 1_000_000
PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.toml"))}

# What people type that TOML forbids, and the remedy.
_CAUSES = {
    "\r.": "Lines end in a bare CR: save the file with LF or CRLF line ends.",
    "^ *```": "Remove the ``` lines that were copied with the text.",
    "[“”‘’„«»]": 'Replace the curly quotes by straight ones (").',
    r'"[^"]*\\': "A backslash in double quotes is an escape: write a path with / or in 'quotes'.",
    "[\xa0\u200b\u202f]": "The line holds a non-breaking or invisible space: type it again.",
    r"= *(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"= *-?\d+,\d": "Write decimals with a point.",
    r"= *\.\d": "Write a 0 before the decimal point.",
    r"= *(?!true\b|false\b)[^\W\d]": "Put text in quotes.",
    r"^ *\[players\]": "Each player starts with [[players]], in double brackets.",
}
_TWICE = "A key may stand only once in a table. Is a [[players]] line missing above it?"
# tomllib takes quadratic time and memory over a key such as a.a.a.a and so on.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){30}""")


def read_toml(source: str | PathLike[str]) -> tuple[dict[str, Any], Path]:
    """Read a file, or else a preset of that name. Return its keys and its path."""
    try:
        path = user_path(source)
        if not path.is_file() and not path.is_fifo():
            word = values.spelling(str(source))
            if word not in PRESETS:
                kind = "a folder, not a file" if path.is_dir() else "neither a file nor a preset"
                raise InputError(f"{source} is {kind}. {suggest(word, PRESETS)}")
            path = PRESETS[word]
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error}.") from None
    with values.under(source):
        return parse_toml(data), path.absolute()


def parse_toml(data: bytes) -> dict[str, Any]:
    """Parse TOML. An error names the likely cause, such as curly quotes or UTF-16."""
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"an experiment file may have {MAX_FILE_BYTES:,} bytes. Is it one?")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not UTF-8, which TOML requires. The file may be UTF-16 or in a "
            "Windows code page: save it as UTF-8."
        ) from None
    if long_key := _LONG_KEY.search(text):
        line = text.count("\n", 0, long_key.start()) + 1
        raise InputError(f"line {line} joins over 30 words by dots, and no key is that long.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        culprit = (
            text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        )
        causes = (remedy for form, remedy in _CAUSES.items() if re.search(form, culprit[:500]))
        remedy = "It looks like UTF-16: save it as UTF-8." if "\0" in text else next(causes, "")
        if "Cannot overwrite" in str(error):
            remedy = _TWICE
        raise InputError(f"it is not valid TOML: {error}. {remedy}".rstrip()) from None
