"""Text with `{placeholders}`. Nothing in it is ever evaluated."""

import re
from collections.abc import Mapping
from functools import lru_cache

import attrs

# Wider than a name, so that `{seat!r}` and `{opponent seat}` are refused, not shown to a model.
_NAME = r" {0,3}[^\W\d](?:[^{}\"',\s]{0,60} {0,3}|[\w +-]{0,60})|\d{1,3}"
_TOKEN = re.compile(rf"\{{({_NAME})\}}|\{{\{{|[{{}}]")


@attrs.frozen
class Template:
    """A text split at its placeholders."""

    literals: tuple[str, ...]
    """The text before, between and after the placeholders."""
    names: tuple[str, ...]

    def fill(self, values: Mapping[str, object]) -> str:
        pieces = [self.literals[0]]
        for name, text in zip(self.names, self.literals[1:], strict=True):
            pieces += f"{values[name]}", text
        return "".join(pieces)


@lru_cache(maxsize=1024)
def parse(text: str) -> Template:
    """Split a text at its placeholders.

    Braces around anything but a name are literal, so JSON needs no escaping.
    `{{` stands for `{` as in Python, and then the brace that closes it is written `}}`.
    """
    literals, names = [""], []
    doubled: list[bool] = []
    position = 0
    while token := _TOKEN.search(text, position):
        literals[-1] += text[position : token.start()]
        position = token.end()
        if token[1] is not None:
            names.append(token[1])
            literals.append("")
            continue
        literals[-1] += token[0][0]
        if token[0] != "}":
            doubled.append(token[0] == "{{")
        elif (not doubled or doubled.pop()) and text.startswith("}", position):
            position += 1
    literals[-1] += text[position:]
    return Template(tuple(literals), tuple(names))


def escaped(text: str) -> str:
    """Return the template that gives a text as it stands."""
    is_literal = parse(text).literals == (text,)
    return text if is_literal else text.replace("{", "{{").replace("}", "}}")


def nested(text: str, inner: Mapping[str, str]) -> str:
    """Return a template with other templates in place of some of its placeholders."""

    def written(template: Template, inner: Mapping[str, str]) -> str:
        literals = (each.replace("{", "{{").replace("}", "}}") for each in template.literals)
        pieces = {
            n: written(parse(inner[n]), {}) if n in inner else f"{{{n}}}" for n in template.names
        }
        return Template(tuple(literals), template.names).fill(pieces)

    return text if inner.keys().isdisjoint(parse(text).names) else written(parse(text), inner)
