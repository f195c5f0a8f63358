"""Random damage to bytes and to nested values, for the fuzzers."""

import copy
import json

ODD_VALUES = (
    *(None, True, False, 0, 1, 2, 3, -1, 10**6, 2**63, 10**400, -(10**400)),
    *(0.0, -0.0, 0.5, 1.0, 5e-324, 1e308, -1e308, float("inf"), float("nan")),
    *("", " ", "C", "D", "CD", "a/b", "..", "~", "~nobody-of-this-name", "\0", "\ud800", "é", "-"),
    *("{", "{0}", "{history}", "{action}", "{prediction}", "x" * 300, "\x1b[2J", "²", "sha256:"),
    *("ok", "fallback", "choice", "generate", "error", "python", "memory-one", "tom", "served"),
    *("http://127.0.0.1:9/v1", "http://[", "http://a:x"),
    *([], [[]], [None], [0, 1], ["C", "D"], [1, 1, 0, 1, 0], {}, {"": {}}, {"C": 1, "D": 2}),
    json.loads("[" * 200 + "]" * 200),
)
ODD_BYTES = (
    *(bytes([each]) for each in b"\0\n\r\t \"'\\[]{},.:=#-0e\xff"),
    *(b"\xef\xbb\xbf", "“".encode(), b'"""', b"null", b"NaN", b"1e999", b"9" * 5000, b"[" * 600),
    *(b"\\u0000", b"\\ud800", b"0x" + b"f" * 5000, b"1979-05-27", b"\n[[players]]\n"),
)


def mutate_bytes(data, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice([0, 0, 1, 1, 5, 50, len(data)])
        source = chance.randrange(len(data) + 1)
        piece = chance.choice([b"", data[source : source + 40], *chance.sample(ODD_BYTES, 3)])
        data = data[:start] + piece + data[end:]
    return data


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def mutate_value(value, chance):
    """A copy of a list or dict with a few of its parts replaced, swapped, dropped or added."""
    value = json.loads(json.dumps(value))
    places = list(_places(value))
    for holder, key in chance.sample(places, chance.choice([1, 1, 1, 2, 3])):
        other, other_key = chance.choice(places)
        try:
            new = chance.choice([other[other_key], *chance.sample(ODD_VALUES, 3)])
            match chance.randrange(8):
                case 0:
                    del holder[key]
                case 1 if isinstance(holder, list):
                    holder.insert(key, copy.deepcopy(holder[key]))
                case 1:
                    holder[str(other_key)] = copy.deepcopy(new)
                case _:
                    holder[key] = copy.deepcopy(new)
        except LookupError:
            continue  # an earlier change took this place away
    return value
