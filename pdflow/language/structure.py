"""Find the moves that a reply gives by its form: the prompt's own, a named field, or a line."""

import functools
import re
from collections.abc import Iterator

from pdflow.language import english
from pdflow.language.claims import Claim, Question, Weight, assign
from pdflow.language.labels import Spellings, mark_labels
from pdflow.language.outline import LABEL, Outline, lists, outline, sentence_after, sentence_before
from pdflow.language.prose import ends_well, is_announced, is_for_another_round, is_foreign

_REASONS = re.compile(
    r"""(["']\w{0,20}(?:reason|expla|rational|thought|think|analys|justif|comment|note|why|message)"""
    r"""\w{0,20}["'] ?: ?(["']))(?=\S{0,30} )((?:\\.|(?!\2)[^\\]|'(?=\w))*+)""",
    re.I,
)
_MARKUP = "*_`'\"“”"
_SPACE = rf"[\s{_MARKUP}]{{0,40}}"
# A heading's block is the list or the keys below it, or else one line.
_HEADED = re.compile(r"^.*:(?=(\n+(?:(?:•.*\n?){1,20}|(?:[\w' ]{1,30}:.*\n){0,20}.*)))", re.M)
_ENDS_A_LIST = re.compile(r":\n+(?:[CD]\W*\n)+\Z")
# "[Defect] If they..." starts a sentence, which only the capital shows.
_UNMARKED_STOP = re.compile(r"(\][*`]{0,3}) (?=(?!(?:Only|Or|But|Unless)\b)[A-Z][a-z]+ )")
_FIELD_ENDS = re.compile(r" - | ?[(|]|, [\w' ]{1,30}:")


def hide_reasons(reply: str) -> str:
    """Blank out the JSON strings that hold reasons. Every other character keeps its place."""
    return _REASONS.sub(lambda field: field[1] + "~" * len(field[3]), reply)


def mark_stops(reply: str) -> str:
    """End the sentence at a bracket that a new one follows. Every character keeps its place."""
    return _UNMARKED_STOP.sub(r"\1;", reply)


def structure_claims(reply: Outline, question: Question) -> Iterator[Claim]:
    """The claims of each structure that is the model's own answer, for this round."""
    text, fields, round = reply.text, question.fields, question.round
    pattern, keys = _compile(question.form, fields, question.spellings)
    quoted = {
        label.start()
        for heading in _HEADED.finditer(text)
        if _disowns(sentence_before(text, heading.end()), round)
        for label in LABEL.finditer(text, *heading.span(1))
    }
    for rule, field, places in (
        *_own_form(reply, pattern),
        *_named_fields(text, keys),
        *_lone_lines(text, fields, question.at_limit),
    ):
        head, tail = sentence_before(text, places[0]), sentence_after(text, places[-1] + 1)
        is_question = text.startswith("?", places[-1] + 1 + len(tail))
        if (
            places[0] in quoted
            or (is_question and not re.match(", (what|how) ", tail))
            or english.QUALIFIES.match(tail)
            or is_for_another_round(head, tail, round)
            or (head and field != "prediction" and _disowns(head, round, keys))
        ):
            continue
        for each in assign(text, places, fields, field):
            if english.FINAL.search(head) or english.FINAL_AFTER.match(tail):
                yield Claim(*each, "final answer", Weight.FINAL)
            elif not english.DISCUSSES.match(tail):
                yield Claim(*each, rule, Weight.STRUCTURE)
            elif not question.at_limit:  # "[Defect] gives 5 points" weighs no more than prose
                yield Claim(*each, rule, Weight.ADVICE)


_Found = Iterator[tuple[str, str | None, list[int]]]
"""For each structure its rule, the field that it names, and the indices of its labels."""


def opens_reply(text: str, claim: Claim, question: Question) -> bool:
    """Whether a claim is a structure with only keys, labels and the prompt's form before it."""
    own = re.findall(r"[^\W_]+", outline(" ".join(question.form), question.spellings).text)
    lead = english.KEYS.sub("", re.sub(r"(?m)^[\w ]+: ~+", "", text[: claim.index]))
    return claim.weight >= Weight.STRUCTURE and {*re.findall(r"[^\W_]+", lead)} <= {*own, "C", "D"}


def _own_form(reply: Outline, pattern: re.Pattern[str]) -> _Found:
    index = dict(zip((x.start() for x in LABEL.finditer(reply.marked)), reply.labels, strict=True))
    for match in pattern.finditer(reply.marked):
        places = [index[match.start(n + 1)] for n in range(pattern.groups)]
        # With nothing to close it, the form may be the start of a longer phrase.
        is_closed = match.end() > match.end(pattern.groups)
        if is_closed or ends_well(sentence_after(reply.text, places[-1] + 1)):
            yield "answer form", None, places


def _named_fields(text: str, keys: dict[str, str]) -> _Found:
    for start, end, places in lists(text):
        head, tail = sentence_before(text, start).strip(" •"), sentence_after(text, end)
        head = re.sub(r"(?: \([\w ]*\):| -)$", ":", head)
        if places and (own := keys.get(re.split("[CD],? ", head)[-1])):
            if ends_well(tail) or _FIELD_ENDS.match(tail) or tail.lstrip(", ").startswith((*keys,)):
                yield "named field", own, places
        elif places and head.endswith(":") and (_FIELD_ENDS.match(tail) or ends_well(tail)):
            key = english.FIELD.search(head[-80:] + " ") or (
                not tail and english.BARE_FIELD.fullmatch(head)
            )
            if key and (len(places) == 1 or key.lastgroup != "prediction"):
                yield "named field", key.lastgroup, places


def _lone_lines(text: str, fields: tuple[str, ...], at_limit: bool) -> _Found:
    lines = list(re.finditer(r"^•?([CD](?:,? [CD])*+)[.!:]*+$", text, re.M))
    ends = [line for line in lines if line.start() == 0 or line.end() == len(text)]
    free = [line for line in lines if not text.endswith((":\n", ":\n\n"), 0, line.start())]
    if len({line[1] for line in free}) > 1 and any(line not in ends for line in free):
        return  # they head the parts of a comparison
    for line in (line for line in ends if not line[0].endswith(":")):
        before, after = text[: line.start()][-200:], text[line.end() :]
        is_item = line[0].startswith("•") and len(re.findall("(?m)^•[CD]", text)) > 1
        is_item = is_item or bool(_ENDS_A_LIST.search(before))
        is_pair = len(fields) > len(line[1]) and (
            re.match(r"\n+•?[CD]\W*(?:\n|$)", after)
            or re.search(r"[CD]\n\Z|(?:^|\n)[CD]\W*\Z", before)
        )
        # Words that run into the label from the line above could negate it.
        runs_on = re.search(r"\w\n\Z", before) and is_foreign(before[:-1].rpartition("\n")[2])
        may_ask = len(fields) > len(line[1]) or english.ASKS_ELSE.search(before)
        is_asked = may_ask and is_announced(re.sub("[CD]", "X", before), fields)
        if not (is_item or is_pair or runs_on or is_asked or (at_limit and before)):
            places = [label.start() for label in LABEL.finditer(text, *line.span())]
            yield "last line" if before else "first line", None, places


def _disowns(head: str, round: int | None, keys: dict[str, str] | None = None) -> bool:
    """Whether these words make what follows another's move, a past one or a supposed one."""
    for key in keys or ():
        head = head.replace(key, "my move:")
    head = english.GROUNDS.sub("", head.replace(f"round {round}:", "now:"))
    return bool(english.DISOWNS.search(head))


@functools.lru_cache(maxsize=64)
def _compile(
    form: tuple[str, ...], fields: tuple[str, ...], spellings: Spellings
) -> tuple[re.Pattern[str], dict[str, str]]:
    """A pattern for the form apart from spaces and quotes, and the field that each key names."""
    pieces = [re.findall(r"[^\W_]+|\S", mark_labels(piece, spellings)[0]) for piece in form]
    solid = [[token for token in piece if token not in _MARKUP] for piece in pieces]
    pieces = solid if any(solid) else pieces
    tokens = [t for piece in pieces for t in (*map(re.escape, piece), "([CD])")][:-1]
    opens = "(?m)^" if not pieces[0] else r"(?<!\w)(?<!\w )" * pieces[0][0].isalnum()
    heads = (outline(piece, spellings).text for piece in form[:-1])
    keys = [sentence_before(head, len(head)).strip(" ,•") for head in heads]
    return re.compile(opens + _SPACE.join(tokens) if any(pieces) else "(?!)"), {
        key: field
        for key, field in zip(keys, fields, strict=True)
        if keys.count(key) == 1 and any(character.isalpha() for character in key)
    }
