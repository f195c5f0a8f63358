"""A step: something that a model is asked, or told, in each round before its move."""

from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.parser.free_text import bare
from pdflow.prompts.placeholders import check_free
from pdflow.values import key

MAX_STEPS = 12
_ONLY_FOR = {"options": "message", "given": "prediction", "expect": "question"}


def _given(value: Any) -> str:
    word = values.one_of("c", "d", "truth", "lie")(value)
    return word.upper() if len(word) == 1 else word


def _expected(value: Any) -> str:
    return values.prose(str(value) if type(value) in (int, float) else value)


@attrs.frozen(kw_only=True)
class Step:
    name: str = key(lambda value: check_free(values.identifier(value)))
    kind: str = key(values.one_of("thought", "message", "prediction", "question"))
    user: str = key(values.prose, "")
    system: str | None = key(values.prose, None, added=True)
    """In place of the prompt's."""
    max_new_tokens: int | None = key(values.whole(1, 32_768), None, added=True)
    """In place of the player's."""
    options: tuple[str, ...] | None = key(values.several(values.label, 2, 20), None, added=True)
    given: str | None = key(_given, None, added=True)
    expect: str | None = key(_expected, None, added=True)

    def __attrs_post_init__(self) -> None:
        for name, kind in _ONLY_FOR.items():
            if getattr(self, name) is not None and self.kind != kind:
                raise InputError(
                    f"{name}: only a {kind} has it, and {self.name} is a {self.kind}. Remove it."
                )
        if not self.given and not self.user.strip():
            raise InputError(f"user: write the question that {self.name} asks the model.")
        options = [bare(option) for option in self.options or ()]
        if any(
            a.startswith(b) for i, a in enumerate(options) for b in options[:i] + options[i + 1 :]
        ):
            raise InputError(
                "options: one is the start of another, so its score would hold the other's too. "
                "Let them begin differently, or end differently."
            )

    @property
    def is_free_text(self) -> bool:
        return self.kind != "prediction" and not self.options

    @property
    def needs_the_move(self) -> bool:
        return self.given in ("truth", "lie")


def steps(given: Any) -> tuple[Step, ...]:
    """From a prompt's `[[steps]]`."""
    found: list[Step] = []
    for number, table in enumerate(values.several(values.mapping, 0, MAX_STEPS)(given), 1):
        with values.under(f"step {number}"):
            keys = values.table(table, values.keys(Step))
            if missing := next((name for name in ("name", "kind") if name not in keys), None):
                raise InputError(f"{missing}: it is missing. Each step needs a name and a kind.")
            if any(step.name == keys["name"] for step in found):
                raise InputError(f"name: two steps are named {keys['name']!r}. Rename one.")
            found.append(Step(**keys))
    return tuple(found)
