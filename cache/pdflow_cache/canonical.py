"""One spelling for each JSON value, its hash, and where two values differ."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
from cattrs.gen import make_dict_unstructure_fn, override

T = TypeVar("T")
ADDED = {"added": True}
"""The metadata of a field that `added` makes."""
_ENCODER = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False
)


def dumps(value: object) -> str:
    """Write JSON as sorted, compact ASCII, to survive any locale, line end or lone surrogate."""
    return _ENCODER.encode(value)


def sha256(value: object) -> str:
    return text_sha256(dumps(value))


def text_sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def loads(text: str, **options: Any) -> Any:
    """Parse JSON; all that is wrong with it is a `ValueError`."""
    try:
        return json.loads(text, **options)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def depth(value: object) -> int:
    """Count the levels of a JSON value, without recursion."""
    level, levels = [value], 0
    while level := [each for each in level if isinstance(each, dict | list)]:
        level = [i for each in level for i in (each.values() if isinstance(each, dict) else each)]
        levels += 1
    return levels


def _exactly(value: object, kind: type) -> object:
    # cattrs would coerce: "7" to 7, and None to "None".
    if kind is float:
        # json.loads lets NaN, infinity and integers beyond any float through.
        if isinstance(value, int | float) and not isinstance(value, bool):
            if abs(value) <= sys.float_info.max:
                return value
            raise ValueError
    elif type(value) is kind:
        return value
    raise TypeError


def _is_tuple(kind: object) -> bool:
    return get_origin(kind) is tuple


def _from_list(kind: Any) -> Callable[[object, Any], tuple[Any, ...]]:
    """Structure a tuple from a list alone. cattrs would take a text or an object too."""
    kinds = [each for each in get_args(kind) if each is not ...]
    hooks = [(_converter.get_structure_hook(each), each) for each in kinds]
    repeated = ... in get_args(kind)

    def structure(value: object, _: Any) -> tuple[Any, ...]:
        if not isinstance(value, list):
            raise TypeError
        if repeated:
            ((hook, each),) = hooks
            return tuple([hook(item, each) for item in value]) if value else ()
        if len(hooks) == len(value) == 2:  # most are pairs, and a loop takes twice as long
            (first, one), (second, other) = hooks
            return first(value[0], one), second(value[1], other)
        return tuple([hook(item, each) for (hook, each), item in zip(hooks, value, strict=True)])

    return structure


def _is_optional(kind: object) -> bool:
    return get_origin(kind) in (Union, UnionType) and get_args(kind)[1:] == (NoneType,)


def _or_none(kind: Any) -> Callable[[object, Any], object]:
    """Structure an optional value with one hook. cattrs would look for it again at every value."""
    inner = get_args(kind)[0]
    hook = _converter.get_structure_hook(inner)
    return lambda value, _: None if value is None else hook(value, inner)


def _is_plain_union(kind: object) -> bool:
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else ()
    plain = [each for each in members if each in (str, int, bool) or _is_tuple(each)]
    return len(plain) > 1 and len(plain) + (NoneType in members) == len(members)


def _by_type(kind: Any) -> Callable[[object, Any], object]:
    """Structure a union such as `str | int` by the type that the JSON value has."""
    members = {get_origin(each) or each: each for each in get_args(kind)}

    def structure(value: object, _: Any) -> object:
        member = members.get(tuple if isinstance(value, list) else type(value))
        if member is None:
            raise TypeError
        return _converter.structure(value, member) if isinstance(value, list) else value

    return structure


def added(default: Any) -> Any:
    """A field that came after a release. It is left out at its default, so released hashes hold."""
    return attrs.field(default=default, metadata=ADDED)


def _to_dict(kind: Any) -> Callable[[Any], dict[str, Any]]:
    """Unstructure a class. A field that takes no part in its equality is never written."""
    sparse: dict[str, Any] = {
        field.name: override(
            omit=None if field.eq else True, omit_if_default="added" in field.metadata
        )
        for field in attrs.fields(kind)
    }
    return make_dict_unstructure_fn(kind, _converter, **sparse)


_converter = cattrs.Converter(forbid_extra_keys=True, unstruct_collection_overrides={tuple: list})
for _kind in (str, int, float, bool):
    _converter.register_structure_hook(_kind, _exactly)
_converter.register_structure_hook_factory(_is_plain_union, _by_type)
_converter.register_structure_hook_factory(_is_tuple, _from_list)
_converter.register_structure_hook_factory(_is_optional, _or_none)
_converter.register_unstructure_hook_factory(attrs.has, _to_dict)


def to_json(value: object) -> Any:
    """An attrs value as dicts and lists."""
    return _converter.unstructure(value)


def from_json(value: object, kind: type[T]) -> T:
    """Make an attrs value from JSON. A `ValueError` names the first field that does not fit."""
    try:
        return _converter.structure(value, kind)
    except (cattrs.BaseValidationError, cattrs.ForbiddenExtraKeysError) as error:
        raise ValueError(cattrs.transform_error(error)[0]) from None
    except (TypeError, AttributeError):
        raise ValueError("a JSON object is expected") from None


@attrs.frozen
class Difference:
    field: str
    left: object
    right: object

    def excerpts(self) -> tuple[str, str]:
        """Both values in short, cut around the first character at which they part."""
        left, right = (json.dumps(side, default=str) for side in (self.left, self.right))
        start = max(0, shared_length(left, right) - 40)

        def cut(text: str) -> str:
            before, after = "..." if start else "", "..." if len(text) > start + 100 else ""
            return before + text[start : start + 100] + after

        return cut(left), cut(right)


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """Measure the common start of two texts or lists, by bisection."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def differences(left: object, right: object, field: str = "") -> Iterator[Difference]:
    """The leaves at which two JSON values differ, in the order of `right`. Lists count from 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        for name in right | left:
            inner = f"{field}.{name}" if field else name
            yield from differences(left.get(name, "(absent)"), right.get(name, "(absent)"), inner)
    elif isinstance(left, list | tuple) and isinstance(right, list | tuple):
        for number, pair in enumerate(zip(left, right, strict=False), 1):
            yield from differences(*pair, f"{field}[{number}]")
        if len(left) != len(right):
            yield Difference(f"{field} (length)", len(left), len(right))
    elif left != right or type(left) is not type(right):
        yield Difference(field, left, right)
