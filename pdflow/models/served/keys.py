"""Reading a server's key, and keeping every key out of what the server says."""

import os
import re

import attrs

from pdflow.errors import InputError
from pdflow.models.served import shaping
from pdflow.models.source import Source

_PIECE = 8
"""Fewer of a key's characters than this could be any word."""


@attrs.frozen(repr=False)
class Keys:
    bearer: str = ""
    in_body: tuple[str, ...] = ()
    """What `extra_body` names as keys."""
    possible: tuple[str, ...] = ()
    """All of its texts that may be keys, and the parts of `base_url` that may be."""

    @classmethod
    def of(cls, source: Source) -> "Keys":
        if shaping.has_stand_ins(body := source.extra_body):
            raise InputError(
                f"extra_body: a run records {shaping.HIDDEN} or a digest in place of a text that "
                "could be a key. Put the text itself back."
            )
        possible = (*shaping.unrecorded(body), *source.hidden_path)
        return cls(_read(source.api_key_env), (*shaping.keys_in(body),), possible)

    def quoted(self, text: str) -> str:
        """One short line of a server's words, without a key or any long piece of one."""
        shown = list(text[:2000])
        for key in filter(None, (self.bearer, *self.possible)):
            width = min(len(key), _PIECE)
            for start in range(len(shown)):
                if len(piece := text[start : start + width]) == width and piece in key:
                    shown[start : start + width] = "\0" * width
        return " ".join(re.sub("\0+", shaping.HIDDEN, "".join(shown)).split())[:400]

    def recordable(self, value: object) -> str | None:
        if not isinstance(value, str):
            return None
        # Cutting out a stand-in such as "x" could change what a reply says.
        for key in (self.bearer, *self.in_body):
            value = value.replace(key, shaping.HIDDEN) if len(key) >= _PIECE else value
        return value


def _read(variable: str | None) -> str:
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(f"api_key_env: {variable} is unset or empty. Put the server's key in it.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            f"api_key_env: {variable} holds a line break or a character outside ASCII. "
            "Put only the key in it."
        )
    return key
