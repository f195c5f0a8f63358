"""A model's chat template, compiled once, and with a fixed day for those that ask for today's."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache, cached_property, lru_cache
from typing import Any

import attrs

# `apply_chat_template` prepares the template and its variables anew for each prompt, which takes
# several times as long as rendering. A test holds the two together.
from transformers.utils.chat_template_utils import _compile_jinja_template

from pdflow_cache.request import Message, TemplateOptions


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._variables = cache(self._variables_of)

    @cached_property
    def _compiled(self) -> Any:
        """In transformers' sandbox."""
        return _compile_jinja_template(self._tokenizer.get_chat_template())

    def _variables_of(self, options: TemplateOptions) -> dict[str, Any]:
        return {
            **self._compiled.globals,
            **self._tokenizer.special_tokens_map,
            **attrs.asdict(options),
            "tools": None,
            "documents": None,
            "strftime_now": lambda format: _formatted(options.date_string, format),
        }

    def render(
        self, messages: Sequence[Message], options: TemplateOptions, asking: bool = True
    ) -> str:
        turns = [{"role": message.role, "content": message.content} for message in messages]
        variables = self._variables(options) | {"messages": turns, "add_generation_prompt": asking}
        context = self._compiled.new_context(variables, shared=True)
        return "".join(self._compiled.root_render_func(context))


@lru_cache(maxsize=64)
def _formatted(date: str, format: str) -> str:
    parts = format.split("%%")
    for code, value in _codes(date):
        parts = [part.replace(code, value) for part in parts]
    return "%".join(parts)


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
