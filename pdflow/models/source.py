"""Where a model is kept. This is never part of a key or a run."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.models.served import shaping
from pdflow.values import key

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
    model: str = key(_model)
    """A Hub id, a served model's name, or the folder as it was written."""
    folder: Path | None = None
    base_url: str | None = key(_url, None)
    api_key_env: str | None = key(_variable, None)
    revision: str | None = key(values.line, None)
    dtype: str = key(values.one_of(*DTYPES), "float32")
    """Not chosen by device, since it changes the answers and the device must not."""
    adapter: str | None = key(_model, None)
    """A Hub id, with `@revision` or without, or the folder as it was written."""
    adapter_folder: Path | None = None
    rate_limit: float | None = key(values.number(0.001, 1_000_000), None)
    omit: tuple[str, ...] = key(shaping.omit, ())
    extra_body: str = attrs.field(default="{}", repr=False, metadata={"check": shaping.extra_body})
    """As JSON. It may hold a key."""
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
        """`base_url` as it may be printed."""
        url, hidden = urlsplit(self.base_url or ""), self.hidden_path
        path = "/".join("..." if part in hidden else part for part in url.path.split("/"))
        return self.base_url and url._replace(path=path).geturl()


SOURCE_KEYS = values.keys(Source)


def _folder(name: str, path: str, base: Path) -> tuple[Path, bool]:
    """Where the key `name` points, and whether a folder is there."""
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
    """The source that a player's keys describe. Relative folders start at `base`."""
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
        if len(secret) >= 8 and secret in (shaping.recorded(source.extra_body) or ""):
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
