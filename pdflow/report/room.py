"""Keeping the page within a number of bytes."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import attrs


def size(text: str) -> int:
    return len(text.encode(errors="backslashreplace"))


def as_json(data: object) -> str:
    """With no "<" in it, a reply cannot end the script element that holds it."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


@attrs.define
class Room:
    left: int

    def fitting(self, render: Callable[[Any], str], items: Sequence[Any]) -> list[str]:
        """The first items, rendered. They leave half of the room to what comes after them."""
        parts, floor = [], self.left // 2
        for part in map(render, items):
            if self.left - size(part) < floor:
                break
            self.left -= size(part)
            parts.append(part)
        return parts
