"""A tokenizer's chat template and encoding, made fast for prompts that repeat each other."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from functools import cache, cached_property, lru_cache, partial
from itertools import chain
from string import ascii_letters, digits
from typing import Any

import attrs
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import _compile_jinja_template

from pdflow_cache.request import Message, TemplateOptions


class ChatTemplate:
    """A chat template, compiled once, and with a fixed day for those that ask for today's.

    `apply_chat_template` lets no clock in, and prepares its variables anew for each prompt, which
    takes several times as long as rendering. The tests hold the two to the same text.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._variables = cache(self._variables_of)

    def render(
        self, messages: Sequence[Message], options: TemplateOptions, asking: bool = True
    ) -> str:
        turns = [{"role": message.role, "content": message.content} for message in messages]
        variables = self._variables(options) | {"messages": turns, "add_generation_prompt": asking}
        context = self._compiled.new_context(variables, shared=True)
        return "".join(self._compiled.root_render_func(context))

    @cached_property
    def _compiled(self) -> Any:
        """The template in transformers' own sandbox."""
        return _compile_jinja_template(self._tokenizer.get_chat_template())

    def _variables_of(self, options: TemplateOptions) -> dict[str, Any]:
        return {
            **self._compiled.globals,
            **self._tokenizer.special_tokens_map,
            **attrs.asdict(options),
            "tools": None,
            "documents": None,
            "strftime_now": partial(_formatted, options.date_string),
        }


@lru_cache(maxsize=64)
def _formatted(date: str, format: str) -> str:
    """Format a date as `strftime` does on Linux, with the codes and flags that Windows lacks."""
    day = datetime.strptime(date, "%d %b %Y")
    values = {code: day.strftime(f"%{code}") for code in "aAbBcCdDefFgGhHIjmMnprRStTuUVwWxXyYzZ%"}
    values |= {"k": f"{day.hour:2}", "l": f"{int(values['I']):2}", "P": values["p"].lower()}

    def written(code: re.Match[str]) -> str:
        value = values[code[2]]
        bare = str(int(value)) if value.strip().isdigit() else value
        padded = {"_": bare.rjust(len(value)), "0": bare.rjust(len(value), "0")}
        return {"": value, "-": bare, "^": value.upper(), **padded}[code[1]]

    return re.sub(f"%([-^_0]?)([{''.join(values)}])", written, format)


_WORD_ENDS = ascii_letters + digits + ",.:;?"
_CUT = re.compile(f"(?= )(?<=[{_WORD_ENDS}])")
"""The place between the end of a word and a space."""
_TO_LAST_CUT = re.compile(f"(?s).*{_CUT.pattern}")
_STRETCH = 256
"""The characters of a stretch, roughly. Texts that start alike are cut into the same ones."""
_SPACE = "▁"

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*"
_BLANKS = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
# Llama 3, Qwen 2, Qwen 3.5, Tekken and gpt-oss. No match goes on from a word's end to a space, or
# looks behind it, and every character is matched.
SPLITS = [
    rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*{_BLANKS}",
    rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*{_BLANKS}",
    rf"{_CONTRACTION}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}"
    rf"| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*{_BLANKS}",
    rf"{_CASED[0]}|{_CASED[1]}|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{_BLANKS}",
    rf"{_CASED[0]}{_CONTRACTION}?|{_CASED[1]}{_CONTRACTION}?|\p{{N}}{{1,3}}"
    rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{_BLANKS}",
]


class Encoder:
    """An encoder that tokenises only what is new in a text, with exactly the tokens of the whole.

    A text is cut into pieces whose tokens are remembered, but only for the kinds of tokenizer that
    cannot see across such a cut. No start token is added: a rendered prompt already has it.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._cuts = may_cut(tokenizer)
        self._word = lru_cache(2**14)(lambda word: self._whole([word])[0])
        self._stretch = lru_cache(2**14)(
            lambda text: tuple(chain.from_iterable(map(self._word, _CUT.split(text))))
        )

    def settled(self, text: str) -> int:
        """Count the first characters that may be encoded apart, whatever is added to `text`."""
        found = _TO_LAST_CUT.match(text) if self._cuts else None
        return found.end() if found else 0

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return list(map(self._in_stretches, texts)) if self._cuts else self._whole(texts)

    def _whole(self, texts: Sequence[str]) -> list[list[int]]:
        if not texts:
            return []
        encoded = self._tokenizer(list(texts), add_special_tokens=False, verbose=False)
        tokens: list[list[int]] = encoded["input_ids"]
        return tokens

    def _in_stretches(self, text: str) -> list[int]:
        tokens: list[int] = []
        start = 0
        while start < len(text):
            cut = _CUT.search(text, start + _STRETCH)
            stretch = text[start : cut.start() if cut else None]
            # In a script without spaces, whole prompts would be remembered.
            is_short = len(stretch) < 2 * _STRETCH
            tokens += self._stretch(stretch) if is_short else self._whole([stretch])[0]
            start += len(stretch)
        return tokens


def may_cut(tokenizer: Any) -> bool:
    """Tell whether any text's tokens are those of its parts, cut before a space after a word."""
    kind, usual = type(tokenizer), PreTrainedTokenizerFast
    if any(getattr(kind, way) is not getattr(usual, way) for way in ("__call__", "_encode_plus")):
        return False
    backend = tokenizer.backend_tokenizer
    added = backend.get_added_tokens_decoder().values()
    if getattr(backend.model, "dropout", None) or any(
        token.single_word or _spans(token.content + (" " if token.rstrip else ""))
        for token in added
    ):
        return False
    steps = _steps(backend.normalizer, "normalizers") + _steps(
        backend.pre_tokenizer, "pretokenizers"
    )
    return _splits_at_cuts(steps) or (_only_marks_spaces(steps) and _never_merges_at_cuts(backend))


def _steps(stage: Any, listed: str) -> list[dict[str, Any]]:
    described = json.loads(stage.__getstate__()) if stage else {listed: []}
    return list(described.get(listed, [described]))


def _spans(token: str) -> bool:
    return bool(_CUT.search(token.replace(_SPACE, " ")))


def _splits_at_cuts(steps: list[dict[str, Any]]) -> bool:
    """Tell whether these steps split a text at every cut before the vocabulary sees it."""
    match steps:
        case [{"type": "NFC" | "Digits"}, *rest]:
            return _splits_at_cuts(rest)
        case [{"type": "ByteLevel", "use_regex": True}]:
            return True
        case [{"type": "Split", "pattern": {"Regex": pattern}} as split, {"type": "ByteLevel"}]:
            keeps = (split["behavior"], split["invert"]) in (("Isolated", False), ("Removed", True))
            return keeps and pattern in SPLITS
    return False


def _only_marks_spaces(steps: list[dict[str, Any]]) -> bool:
    """Tell whether these steps only mark spaces, as SentencePiece does, and add none to one."""
    match steps:
        case [{"type": "Metaspace", "replacement": "▁"}]:
            return True
        case [{"type": "Replace", "pattern": {"String": " "}, "content": "▁"}, *rest]:
            # Gemma's then splits at spaces, of which none is left.
            return all(
                (step["type"], step.get("pattern"), step.get("invert"))
                == ("Split", {"String": " "}, False)
                for step in rest
            )
    return False


def _never_merges_at_cuts(backend: Any) -> bool:
    """Tell whether no token spans a cut, so that merges on either side are independent."""
    model = backend.model
    if type(model).__name__ != "BPE" or model.ignore_merges:
        return False
    if model.continuing_subword_prefix or model.end_of_word_suffix:
        return False
    vocabulary = backend.get_vocab(with_added_tokens=False)
    return vocabulary.keys() >= {*_WORD_ENDS, _SPACE} and not _spans("\n".join(vocabulary))
