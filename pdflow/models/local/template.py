"""A model's chat template, compiled once, and with a fixed day for those that ask for today's.

`apply_chat_template` prepares the template and its variables anew for each prompt, which takes
several times as long as rendering. The compiler is private to transformers, so it is tried first,
and used only if it gives the same text.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import cache, cached_property, lru_cache
from typing import Any

import attrs

from pdflow_cache.request import Message, TemplateOptions

Turns = list[dict[str, str]]
# `apply_chat_template` lets only plain data in, so there a macro does the work of `_formatted`.
# Jinja trims the line break after it, and would otherwise trim the template's own.
_PIN_CLOCK = (
    "{% macro strftime_now(format) %}{% for part in format.split('%%') %}"
    "{% set day = namespace(text=part) %}{% for code, value in pinned_day %}"
    "{% set day.text = day.text.replace(code, value) %}{% endfor %}"
    "{{ day.text }}{{ '' if loop.last else '%' }}{% endfor %}{% endmacro %}\n"
)


def _compile(source: str) -> Any:
    """In transformers' sandbox."""
    from transformers.utils.chat_template_utils import _compile_jinja_template

    return _compile_jinja_template(source)


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._variables = cache(self._variables_of)

    def render(
        self, messages: Sequence[Message], options: TemplateOptions, asking: bool = True
    ) -> str:
        turns = [{"role": message.role, "content": message.content} for message in messages]
        return (self._directly if self._is_direct else self._applied)(turns, options, asking)

    @cached_property
    def _is_direct(self) -> bool:
        sample = [{"role": "user", "content": "Well?"}], TemplateOptions(), True
        try:
            return self._directly(*sample) == self._applied(*sample)
        except Exception:  # a fault of the template's own comes again in `render`
            return False

    def _applied(self, turns: Turns, options: TemplateOptions, asking: bool) -> str:
        rendered: str = self._tokenizer.apply_chat_template(
            turns,
            chat_template=_PIN_CLOCK + self._tokenizer.get_chat_template(),
            tokenize=False,
            add_generation_prompt=asking,
            pinned_day=_codes(options.date_string),
            **attrs.asdict(options),
        )
        return rendered

    def _directly(self, turns: Turns, options: TemplateOptions, asking: bool) -> str:
        variables = self._variables(options) | {"messages": turns, "add_generation_prompt": asking}
        context = self._compiled.new_context(variables, shared=True)
        return "".join(self._compiled.root_render_func(context))

    @cached_property
    def _compiled(self) -> Any:
        return _compile(self._tokenizer.get_chat_template())

    def _variables_of(self, options: TemplateOptions) -> dict[str, Any]:
        return {
            **self._compiled.globals,
            **self._tokenizer.special_tokens_map,
            **attrs.asdict(options),
            "tools": None,
            "documents": None,
            "strftime_now": lambda format: _formatted(options.date_string, format),
        }


@lru_cache(maxsize=64)
def _formatted(date: str, format: str) -> str:
    parts = format.split("%%")
    for code, value in _codes(date):
        parts = [part.replace(code, value) for part in parts]
    return "%".join(parts)


@cache
def _codes(date: str) -> list[tuple[str, str]]:
    """Each code of `strftime`, with its value. Those that Windows lacks are worked out."""
    day = datetime.strptime(date, "%d %b %Y")
    values = {code: day.strftime(f"%{code}") for code in "aAbBcCdDefFgGhHIjmMnprRStTuUVwWxXyYzZ"}
    values |= {"k": f"{day.hour:2}", "l": f"{int(values['I']):2}", "P": values["p"].lower()}
    codes = []
    for code, value in values.items():
        bare = str(int(value)) if value.strip().isdigit() else value
        padded = {"_": bare.rjust(len(value)), "0": bare.rjust(len(value), "0")}
        flagged = {"": value, "-": bare, "^": value.upper(), **padded}
        codes += [(f"%{flag}{code}", text) for flag, text in flagged.items()]
    return codes
