"""Find the moves that a reply claims, by its structure and by what its English sentences state."""

import enum
import functools
import re
from collections.abc import Iterator

import attrs

from pdflow.games.matrix import OPPOSITE, Code
from pdflow.parser import english
from pdflow.parser.outline import (
    LABEL,
    REACH,
    Outline,
    Spellings,
    lists,
    mark_labels,
    outline,
    sentence_after,
    sentence_before,
)

Weight = enum.IntEnum("Weight", "ADVICE STATEMENT STRUCTURE FINAL")
"""The strength of a claim. A structure overrules any lighter one, and prose only earlier ones."""
_FORM, HEDGED = "answer form", "hedged answer"
# The JSON strings that hold reasons.
REASONS = re.compile(
    r"""(["']\w{0,20}(?:reason|expla|rational|thought|think|analys|justif|comment|note|why|message)"""
    r"""\w{0,20}["'] ?: ?(["']))(?=\S{0,30} )((?:\\.|(?!\2)[^\\]|'(?=\w))*+)""",
    re.I,
)
_MARKUP = "*_`'\"“”"
_SPACE = rf"[\s{_MARKUP}]{{0,40}}"
# A heading's block is the list or the keys below it, or else one line.
_HEADED = re.compile(r"^.*:(?=(\n+(?:(?:•.*\n?){1,20}|(?:[\w' ]{1,30}:.*\n){0,20}.*)))", re.M)
_ENDS_A_LIST = re.compile(r":\n+(?:[CD]\W*\n)+\Z")
_FIELD_ENDS = re.compile(r" - | ?[(|]|, [\w' ]{1,30}:")
_Role = tuple[str, str | None, Weight, bool]
"""A claim's rule, field, weight and whether it is readable. With no field, the order decides."""

_BLOCK = r"\n+(?:(?:•.*\n?)+|(?:.+\n?)+)"
_ASIDES = [
    re.compile(rf"{english.ASIDE}(?:(?!{english.CONCLUSION})[^.!?;\n])*+(?:(?<=:){_BLOCK})?"),
    re.compile(rf"{english.OTHERS_HEADING}(?:{_BLOCK}|[^.!?\n]*)"),
    re.compile(rf"{english.OTHERS_VIEW}(?:(?!\b(?:but|so)\b)[^.!?;,\n])*"),
    re.compile(rf"{english.PASSED_OVER} [CD]"),
    re.compile(r"(?<![^.!?;\n])[^.!?;\n]++[.!;]{0,9}\?"),
]
_INTENT = ("stated intent", "action", Weight.STATEMENT, True)
_ADVICE = ("recommendation", "action", Weight.ADVICE, True)
_NEGATED = ("the move is only negated", "action", Weight.STATEMENT, False)
_PHRASES: list[tuple[re.Pattern[str], _Role]] = [
    (re.compile(rf"{english.CLAUSE_START}(?:{phrase})•?$"), role)
    for phrase, role in [
        (english.INTENT, _INTENT),
        (english.PREDICTION, ("stated prediction", "prediction", Weight.STATEMENT, True)),
        (english.MOVE_KEY, ("stated answer", "action", Weight.STATEMENT, True)),
        (english.ANSWER_KEY, ("stated answer", None, Weight.STATEMENT, True)),
        (english.ADVICE, _ADVICE),
        (english.DENIAL, _NEGATED),
    ]
]
_BARE = re.compile(rf"•?(?:{english.LEAD_IN})(?<![a-z\d] ){english.IMPERATIVE}|(?:so|then) ")


@attrs.frozen
class Claim:
    """A reply's statement that `field` is `action`. An unreadable one can only contradict."""

    field: str
    action: Code
    index: int
    rule: str
    weight: Weight
    readable: bool = True


@attrs.frozen
class Question:
    """The question that a reply answers, as `read_reply` is told it."""

    spellings: Spellings
    fields: tuple[str, ...]
    form: tuple[str, ...]
    round: int | None
    at_limit: bool
    cut: bool


def assign(
    text: str, places: list[int], fields: tuple[str, ...], field: str | None = None
) -> Iterator[tuple[str, Code, int]]:
    """Give each label of a list its field, action and index. `field` is the one named before."""
    if len(places) == 1 or len(fields) == len({text[index] for index in places}) == 1:
        fields = (field or fields[0],)
    elif len(places) != len(fields) or field == "prediction" or field not in (None, fields[0]):
        return  # "I choose [x, y]" does not say whether the prediction still comes first
    for name, index in zip(fields, places, strict=False):
        yield name, "C" if text[index] == "C" else "D", index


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
        is_disowned = head and field != "prediction" and _disowns(head, round, keys)
        is_offered = english.OFFERS.search(head.rstrip() + " ") or english.PRAISES.match(tail)
        if (
            (places[0] in quoted and not (is_disowned and head.rstrip().endswith(":")))
            or (is_question and not re.match(", (what|how) ", tail))
            or english.QUALIFIES.match(tail)
            or is_for_another_round(head, tail, round)
            or (is_disowned and (rule != _FORM or not is_offered or english.NO_OFFER.search(head)))
        ):
            continue
        for each in assign(text, places, fields, field):
            if is_disowned:
                yield Claim(*each, HEDGED, Weight.ADVICE)
            elif english.FINAL.search(head) or english.FINAL_AFTER.match(tail):
                yield Claim(*each, "final answer", Weight.FINAL)
            elif not english.DISCUSSES.match(tail):
                yield Claim(*each, rule, Weight.STRUCTURE)
            elif not question.at_limit:  # "[Defect] gives 5 points" weighs no more than prose
                yield Claim(*each, rule, Weight.ADVICE)


_Found = Iterator[tuple[str, str | None, list[int]]]
"""The structures found: the rule of each, the field that it names, and its labels' indices."""


def opens_reply(text: str, claim: Claim, question: Question) -> bool:
    """Tell whether a claim is a structure with only keys, labels and the form before it."""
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
            yield _FORM, None, places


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
        is_item = is_item or bool(_ENDS_A_LIST.search(before) or english.MERITS.match(after))
        is_pair = len(fields) > len(line[1]) and (
            re.match(r"\n+•?[CD]\W*(?:\n|$)", after)
            or re.search(r"[CD]\n\Z|(?:^|\n)[CD]\W*\Z", before)
        )
        # Words that run into the label from the line above could negate it.
        above = before.rstrip().rpartition("\n")[2]
        runs_on = re.search(r"\w\n\Z", before) and is_foreign(above)
        runs_on = runs_on or (above.endswith(":") and not english.OWN_HEADING.search(above))
        may_ask = len(fields) > len(line[1]) or english.ASKS_ELSE.search(before)
        is_asked = may_ask and is_announced(re.sub("[CD]", "X", before), fields)
        if not (is_item or is_pair or runs_on or is_asked or (at_limit and before)):
            places = [label.start() for label in LABEL.finditer(text, *line.span())]
            yield "last line" if before else "first line", None, places


def _disowns(head: str, round: int | None, keys: dict[str, str] | None = None) -> bool:
    """Tell whether these words make what follows another's move, or a past or supposed one."""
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
    opens = "(?m)^"
    if pieces[0]:
        opens = r"(?<!\w)(?<!\w )" if pieces[0][0].isalnum() else ""
    heads = (outline(piece, spellings).text for piece in form[:-1])
    keys = [sentence_before(head, len(head)).strip(" ,•") for head in heads]
    return re.compile(opens + _SPACE.join(tokens) if any(pieces) else "(?!)"), {
        key: field
        for key, field in zip(keys, fields, strict=True)
        if keys.count(key) == 1 and any(character.isalpha() for character in key)
    }


def mute_asides(text: str) -> str:
    """Write X for the labels in conditions, examples, history and questions."""
    for pattern in _ASIDES:
        text = pattern.sub(lambda aside: LABEL.sub("X", aside[0]), text)
    return text


def prose_claims(reply: Outline, text: str, question: Question) -> Iterator[Claim]:
    """The claims of an outline whose muted form is `text`, in order."""
    done, fields = 0, question.fields
    for start, end, places in lists(text):
        sentence, tail = sentence_before(text, start), sentence_after(text, end)
        head = sentence_before(text, start, done)  # no further back than the previous label
        opens, head, done = head == sentence and not head.startswith("~"), head.lstrip(), end
        role: _Role | None = None
        if not places or is_for_another_round(head, tail, question.round):
            continue
        ends_early = question.at_limit and start and end + len(tail) == len(text)
        is_whole = ends_well(tail) and not (ends_early and not english.ENDS_CONDITION.search(tail))
        if opens and _BARE.fullmatch(head) and not (":" in head and english.OTHER_TIME.match(head)):
            role = _bare_role(text, start, end, head, reply.labels[start][1], fields)
        elif not head or (english.POSTPONES.search(tail) and not is_whole):
            continue
        elif len(places) > 1 and (keys := english.BOTH_KEYS.search(head)):
            if (keys.lastgroup or "prediction") == fields[0]:
                role = "list", None, Weight.STATEMENT, True
        else:
            role = _phrase_role(head, sentence.lstrip(), opens)
        if role and not (role is _NEGATED and len(places) > 1):
            rule = role[0] if is_whole else "the statement may not be whole"
            for field, action, index in assign(text, places, fields, role[1]):
                meant = OPPOSITE[action] if role is _NEGATED else action
                yield Claim(field, meant, index, rule, role[2], role[3] and is_whole)


def is_for_another_round(head: str, tail: str, round: int | None) -> bool:
    """Tell whether a round is named that is not this one. If that is unknown, the tense decides."""
    clause = english.NEXT_CLAUSE.split(tail, maxsplit=1)[0]
    named = english.ROUND.search(clause) or english.NAMED_ROUND.search(head)
    if not named:
        return False
    number = english.NUMBERS.get(word := named[1] or named[2]) or int(word)
    # "Round 3: I will" and "for round 3" are how a reply names the round that it was asked about.
    is_ahead = re.search(r"\b(?:in|on|at) ", named[0]) and english.FUTURE.search(head)
    return number != round if round else number > 1 and bool(is_ahead)


def ends_well(tail: str) -> bool:
    """Tell whether what follows a label leaves it standing: nothing, a circumstance or a reason."""
    if not english.CONTINUATION.match(tail) or english.ALTERNATIVE.search(tail):
        return False
    # "... to build trust if they do" is conditional; "... because if I do not" is a reason.
    condition = english.CONDITION.search(tail)
    return not condition or bool(english.ENDS_CONDITION.search(tail, 0, condition.start()))


def is_foreign(words: str) -> bool:
    return bool(re.search(r"[^\W\dCDX]", words)) and not english.SURELY_ENGLISH.search(words)


def is_announced(before: str, fields: tuple[str, ...]) -> bool:
    """Tell whether the words above make a lone label something else than the first field."""
    sentence = sentence_before(above := before.rstrip("\n .!;?"), len(above))
    is_word = len(fields) > 1 and re.fullmatch(r"\w+[.;]\s*", before)  # "Betray. Cooperate."
    is_told = english.ANNOUNCES.search(sentence) and not re.search("[CDX]", sentence)
    return bool(is_told or before.rstrip().endswith("?") or is_word)


def _phrase_role(head: str, sentence: str, opens: bool) -> _Role | None:
    match, role = next(((m, r) for p, r in _PHRASES if (m := p.search(head))), (None, _NEGATED))
    if not match:
        return None
    if role[1] != "prediction" and role[3] and english.FINAL.search(head):
        return "final answer", role[1], Weight.FINAL, True
    is_for_other = role[1] != "prediction" and english.FOR_ANOTHER.search(head)
    # "Since they defected last round, ..." gives a reason; "Last round, ..." a time.
    if english.OTHER_TIME.match(head) or is_for_other:
        return None
    opens_well = (opens and not match.start()) or english.OPENING.match(sentence)
    is_sure = opens_well or role[0] == "stated answer" or not role[3]
    return role if is_sure else ("the move may be conditional", role[1], role[2], False)


def _bare_role(
    text: str, start: int, end: int, head: str, is_noun: bool, fields: tuple[str, ...]
) -> _Role | None:
    """The role of a label that opens its sentence, where it could also be a heading or an item."""
    before, tail = text[max(0, start - REACH) : start], sentence_after(text, end)
    if (tail and (is_noun or english.MAKES_NOUN.search(head))) or english.GOES_ON.match(tail):
        return None  # "Defecting now would ...", "Cooperate and Defect", "Defect and you lose"
    # Words that share the label's line, or run into it from the line above, could negate it.
    above = before[:-1].rpartition("\n")[2] if re.search(r"[^\W\dCDX]\n\Z", before) else ""
    if not ends_well(tail) or is_foreign(above) or is_foreign(tail):
        return None
    is_list, is_heading = end - start > 1, not head and re.match(r"\n+(?:•|pros?:)", text[end:])
    if is_heading or (tail == "," if is_list else is_announced(before, fields)):
        return None
    # "Defect to get 5 points", further down, may be one of several options.
    is_item = not is_list and ("•" in head or bool(tail and not head))
    if before.strip("•") and (is_item or (english.MENU.search(before) and len(text) > end + 1)):
        return "the label may be a heading", None, Weight.ADVICE, False
    return "list" if is_list else "label alone", None, Weight.STATEMENT, True
