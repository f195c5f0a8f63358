"""A text as pieces of an earlier one: each piece is new text, or `[start, end]` of the old."""

from collections.abc import Iterator, Sequence
from typing import Any

from pdflow_cache.canonical import shared_length

Pieces = list[Any]

_SHORTEST = 32
"""The length of the shortest stretch that is worth a reference."""


def splice(old: str, new: str) -> Pieces:
    """Write `new` as pieces of `old` and new text."""
    # Most often one text is the other with something put in, and the search finds nothing to do.
    start = shared_length(old, new)
    start = start if start >= _SHORTEST else 0
    end = shared_length(old[start:][::-1], new[start:][::-1])
    end = end if end >= _SHORTEST else 0
    between = _stretches(old, new, start, len(old) - end, start, len(new) - end, depth=12)
    pieces: Pieces = []
    done = 0
    for source, target, length in (0, 0, start), *between, (len(old) - end, len(new) - end, end):
        pieces += [new[done:target], [source, source + length] if length else None]
        done = target + length
    return [piece for piece in pieces if piece]


def _stretches(
    old: str, new: str, a: int, b: int, c: int, d: int, depth: int
) -> Iterator[tuple[int, int, int]]:
    """Find the stretches that `old[a:b]` and `new[c:d]` share: the start in each, and the length.

    difflib would take quadratic time.
    """
    if depth and (found := _longest(old[a:b], new[c:d])):
        length, source, target = found[0], a + found[1], c + found[2]
        yield from _stretches(old, new, a, source, c, target, depth - 1)
        yield source, target, length
        yield from _stretches(old, new, source + length, b, target + length, d, depth - 1)


def _longest(old: str, new: str) -> tuple[int, int, int] | None:
    """The longest shared stretch that a few anchors find: its length, and its start in each."""
    if min(len(old), len(new)) < _SHORTEST:
        return None
    # Long anchors first, since a history's lines are nearly alike, and a short one fits many.
    for size in (max(_SHORTEST, len(old) // share) for share in (8, 64, 512)):
        found = []
        for source in ((len(old) - size) * eighths // 8 for eighths in (0, 4, 2, 6, 8)):
            if (target := new.find(old[source : source + size])) >= 0:
                before = shared_length(old[:source][::-1], new[:target][::-1])
                length = before + shared_length(old[source:], new[target:])
                found.append((length, source - before, target - before))
                if 2 * length > len(old):
                    break
        if found or size == _SHORTEST:
            break
    return max(found, default=None)


def parts(old: Sequence[Any], pieces: object) -> Iterator[Any]:
    """The pieces, with each reference replaced by its stretch of `old`.

    References must ascend, so that a small file cannot unfold into a huge one by repeating them.
    """
    if not isinstance(pieces, list):
        raise ValueError("a list of pieces is expected")
    done = 0
    for piece in pieces:
        match piece:
            case [int(start), int(end)] if done <= start < end <= len(old):
                yield old[start:end]
                done = end
            case list():
                raise ValueError("a piece refers to no stretch that is left")
            case _:
                yield piece
