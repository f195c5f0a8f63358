"""A model's source: where it is kept, and how its server is asked.

A source is never part of a key or a run. Its `omit` and `extra_body` are, with secrets taken out.
"""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import attrs

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.values import key
from pdflow_cache.canonical import depth, sha256

Names = tuple[str, ...]
"""The names of the tables that lead to a value, and the value's own."""

HIDDEN = "[key]"
NEUTRAL: dict[str, Any] = {"temperature": 1.0, "top_p": 1.0, "top_k": 0}
"""The decoding keys that can be left out, each with the value that asks for nothing."""

_OPTIONAL = (*NEUTRAL, "n", "seed", "max_tokens", "max_completion_tokens")
_OWN = {
    **dict.fromkeys(("model", "temperature", "top_p"), "Set it as a key of the player instead."),
    **dict.fromkeys(("seed", "random_seed"), "One seed would make every game the same sample."),
    "max_tokens": "Set the player's max_new_tokens instead.",
    **dict.fromkeys(
        ("messages", "n", "stream", "continue_final_message", "prompt_logprobs"), "Remove it."
    ),
}
_KEY_NAME = re.compile(
    r"(?i).*((api|access|secret|subscription).?key|client.?secret|passw(or)?d|credential"
    r"|authorization|(access|api|auth|bearer|hf|refresh|session).?token)s?"
)
"""A value directly under such a name only lets the request in, and cannot change its answer."""
_DOUBTFUL_NAME = re.compile(
    r"(?i).*(key|token|auth|secret|pwd|pass|passphrase|bearer|jwt|signature|cookie|header)s?"
)
"""A name whose value may be a key, or a setting such as a token to favour."""
_SHORT = 15
"""The characters of a text that is recorded as it is. A longer one could be a key."""
_STAND_IN = re.compile(rf"{re.escape(HIDDEN)}|sha256:[0-9a-f]{{64}}")
_MOST = 20_000


def _omit(given: Any) -> tuple[str, ...]:
    names = values.several(values.line, 0, 20)([given] if isinstance(given, str) else given)
    for name in names:
        if name not in _OPTIONAL:
            raise InputError(f"{name[:40]!r} is no optional field. {suggest(name, _OPTIONAL)}")
    return tuple(sorted({name.replace("_completion", "") for name in names}))


def _extra_body(given: Any) -> str:
    """Check an `extra_body`, and give it as JSON. No error repeats a value, which may be a key."""
    if not isinstance(given, dict):
        raise InputError('write a table, such as { reasoning_effort = "low" }.')
    try:
        text = json.dumps(given, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        raise InputError("it holds a value that JSON lacks. Put a date in quotes.") from None
    if len(text) > _MOST or depth(given) > 20:
        raise InputError(f"it may have {_MOST:,} characters and 20 levels. Shorten it.")
    for name in given.keys() & _OWN.keys():
        raise InputError(f"{name} is pdflow's to set. {_OWN[name]}")
    return text


def recorded(body: str) -> str | None:
    """Give an `extra_body` as keys and runs hold it, so that a new secret makes no new model."""
    fields = _shown(json.loads(body), (), [])
    return json.dumps(fields, separators=(",", ":")) if fields else None


def has_stand_ins(body: str) -> bool:
    """Tell whether a body was copied from a run: it finds cached answers, but cannot be sent."""
    return bool(re.search(rf'(?<!\\)"(?:{_STAND_IN.pattern})"', body))


def secrets(body: str) -> dict[str, bool]:
    """Map each value that could be a key to whether it surely is, and is no word for a model."""
    hidden: list[tuple[Names, Any]] = []
    _shown(json.loads(body), (), hidden)
    sure = {
        str(value)
        for names, value in hidden
        if _under(_KEY_NAME, names) or (_under(_DOUBTFUL_NAME, names) and len(value) > _SHORT)
    }
    return {str(value): str(value) in sure for _, value in hidden}


def _shown(value: Any, names: Names, hidden: list[tuple[Names, Any]]) -> Any:
    """Replace each possible key by its stand-in, and add it to `hidden`."""
    if isinstance(value, dict):
        # A model writes a schema's properties in their order, so there the order counts.
        order = list(value) if names[-1:] == ("properties",) else sorted(value)
        return {name: _shown(value[name], (*names, name), hidden) for name in order}
    if isinstance(value, list):
        return [_shown(each, names, hidden) for each in value]
    if stand_in := _stand_in(names, value):
        hidden.append((names, value))
    return stand_in or value


def _stand_in(names: Names, value: Any) -> str | None:
    """Return what a run records in place of a possible key, or None for a harmless value.

    That is a digest wherever the value could change an answer, so that two values share no cache.
    """
    if isinstance(value, bool | None) or _STAND_IN.fullmatch(str(value)):
        return None
    if _under(_KEY_NAME, names[-1:]):
        return HIDDEN
    is_doubtful = isinstance(value, str) and (len(value) > _SHORT or _under(_DOUBTFUL_NAME, names))
    return f"sha256:{sha256(value)}" if is_doubtful or _under(_KEY_NAME, names) else None


def _under(pattern: re.Pattern[str], names: Names) -> bool:
    return any(map(pattern.fullmatch, names))


HUB_ID = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", re.ASCII)
DTYPES = ("float32", "bfloat16", "float16")
_PLAIN_PATH = re.compile(r"v\d(alpha|beta)?\d?|api|openai|inference|engines|ollama|")
"""The parts of a URL's path that are surely no token."""
_WORD = re.compile(r"[A-Z]{0,15}\d{0,4}[A-Z]{0,2}|[a-z]{0,15}\d{0,4}[a-z]{0,2}|([A-Z]+[a-z]+){1,3}")
"""One word of a variable's name. A key mixes cases and digits, or runs on for longer."""


def _url(value: Any) -> str:
    url = values.line(value).rstrip("/")
    # Checked first and never echoed, since the URL may hold a secret.
    if "@" in url or "?" in url or "#" in url:
        raise InputError(
            "it may hold no credentials, query or fragment. Put the key in an environment "
            "variable, and name that variable in api_key_env."
        )
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url:
        raise InputError("it is no web address. Write one such as http://127.0.0.1:8000/v1.")
    return parts._replace(netloc=parts.netloc.lower()).geturl()


def _variable(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(
        r"[A-Za-z_]\w{0,63}", value.strip(), re.ASCII
    ):
        raise InputError("write the name of an environment variable, such as MY_KEY, not the key.")
    # Refused here, so that nothing later prints a key that was pasted in place of the name.
    name = value.strip()
    if name not in os.environ and not all(
        len(word) < 16 and _WORD.fullmatch(word) for word in name.split("_")
    ):
        raise InputError(
            "the variable that it names is unset, and the name looks like a key. Put the key in a "
            "variable such as MY_KEY, and write that name here."
        )
    return name


def _model(value: Any) -> str:
    return values.line(str(value) if isinstance(value, Path) else value)


@attrs.frozen(kw_only=True)
class Source:
    """A player's keys that say where its model is, and how to reach it."""

    model: str = key(_model)
    """A Hub id, a served model's name, or the folder as it was written."""
    folder: Path | None = None
    base_url: str | None = key(_url, None)
    api_key_env: str | None = key(_variable, None)
    revision: str | None = key(values.line, None)
    dtype: str = key(values.one_of(*DTYPES), "float32")
    """The weights' precision. It changes the answers, so the device must not choose it."""
    adapter: str | None = key(_model, None)
    """A Hub id, with `@revision` or without, or the folder as it was written."""
    adapter_folder: Path | None = None
    rate_limit: float | None = key(values.number(0.001, 1_000_000), None)
    omit: tuple[str, ...] = key(_omit, ())
    extra_body: str = attrs.field(default="{}", repr=False, metadata={"check": _extra_body})
    """More fields for each request, as JSON. They may hold a key."""
    timeout: float = key(values.number(0.001, 86_400), 300)
    """Seconds for a whole reply, which includes its time in the server's queue."""
    patience: float = key(values.number(0, 604_800), 600)
    """Seconds for which a busy server is waited for."""

    @property
    def hidden_path(self) -> list[str]:
        """The parts of the path of `base_url` that could be a token."""
        parts = urlsplit(self.base_url or "").path.split("/")
        return [part for part in parts if not _PLAIN_PATH.fullmatch(part)]

    @property
    def address(self) -> str | None:
        """The `base_url` as it may be printed."""
        url, hidden = urlsplit(self.base_url or ""), self.hidden_path
        path = "/".join("..." if part in hidden else part for part in url.path.split("/"))
        return self.base_url and url._replace(path=path).geturl()


SOURCE_KEYS = values.keys(Source)


def _folder(name: str, path: str, base: Path) -> tuple[Path, bool]:
    """Resolve the path under the key `name`, and tell whether a folder is there."""
    try:
        folder = (base / Path(path).expanduser()).resolve()
        return folder, folder.is_dir()
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{name}: it is no usable path: {error}.") from None


def _adapter_folder(adapter: str, base: Path) -> Path | None:
    folder, found = _folder("adapter", adapter, base)
    if not (found or HUB_ID.fullmatch(adapter.partition("@")[0])):
        raise InputError(f"adapter: there is no folder {folder}. Give a folder or a Hub id.")
    return folder if found else None


def locate(keys: dict[str, Any], base: Path) -> Source:
    """Make the source that a player's keys describe. Relative folders start at `base`."""
    source = Source(**keys)
    if source.base_url:
        if "dtype" in keys:
            raise InputError("dtype: the server chooses it. Remove the key.")
        if source.adapter:
            raise InputError("adapter: the server loads it. Give its name there as model.")
        if "max_completion_tokens" in json.loads(source.extra_body) and (
            "max_tokens" not in source.omit
        ):
            raise InputError(
                "extra_body: max_completion_tokens would overrule max_new_tokens. Set that: it "
                'goes by this name to a server that asks for it. Or add omit = ["max_tokens"].'
            )
        secret = os.environ.get(source.api_key_env or "", "").strip()
        # A shorter one is a stand-in such as "EMPTY", and could be any word.
        if len(secret) >= 8 and secret in (recorded(source.extra_body) or ""):
            raise InputError("extra_body: it holds the key, which the run would record. Remove it.")
        return source
    for name in ("api_key_env", "omit", "extra_body", "timeout", "patience"):
        if name in keys:
            raise InputError(f"{name}: it is for a served model. Add base_url, or remove it.")
    if source.adapter:
        source = attrs.evolve(source, adapter_folder=_adapter_folder(source.adapter, base))
    folder, found = _folder("model", source.model, base)
    # With its digest given, a folder's cached answers can be used where the folder is absent.
    if found or (source.revision or "").startswith("sha256:"):
        return attrs.evolve(source, folder=folder)
    if not HUB_ID.fullmatch(source.model):
        raise InputError(
            f"model: there is no folder {folder}. Give a model's folder, or a Hub id such as "
            "HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    return source
