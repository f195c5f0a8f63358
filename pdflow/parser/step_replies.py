"""Read the reply to a step, and mark the answer to a question."""

import re
from decimal import Decimal
from itertools import filterfalse

import attrs

from pdflow.parser.english import WITHDRAWAL
from pdflow.parser.outline import fold, sentence_after, sentence_before
from pdflow.parser.parser import (
    CUT_OFF,
    EMPTY_REPLY,
    TAKEN_BACK,
    UNFINISHED_THOUGHT,
    Form,
    Reading,
    Reply,
)
from pdflow.parser.thoughts import hide_tokens, own_turn

# All the words that may stand before a label, on its line, if it is to be taken for a prediction.
_NEUTRAL = re.compile(
    r"(?:(?:so|then|my|the|final|answer|response|is|boxed|i|think|believe|guess|d|would|say)\b ?)*"
)
# And all that may stand before an option in its sentence, if it is to be taken for the message.
_OFFERS = re.compile(
    r"(?:(?:so|then|ok|okay|sure|here|s|my|the|final|is|be|i|ll|d|will|would|to|with|go|choose|pick"
    r"|select|send|say|write|tell|them|other|player|answer|response|reply|message|note|option"
    r"|choice|chosen|selected|text)\b ?)*"
)
_KEY = r"""[\s*#{"']*+(?:(?:my|the|final)[ _])*(?:answer|message|note|reply|response)[*"']*+:"""
# A whole answer that opens a reply: an object, a tag, or a line that is keyed, quoted or one word.
_OPENING = re.compile(
    rf"""(?i)(?:```\w*\s*)?\{{[^{{}}]*\}}|<(\w+)>[^<]*</\1>|(?:{_KEY}(?=.*\w).*+|["“[].*["”\]]"""
    r"|[*#` -]*+(?!think|thought|reason|analy|ok|hm|well)[\w.]+(?: points?)?[*`.]*+)(?=\n)"
)
_REASON = re.compile(r"(?:because|since|as|so|to)\b|$")
_OWN_HEADING = re.compile(r"(?i)\b(?:move|action|choice|decision)\W*:\W*\Z")
_OWN_MOVE = Reading.unread("it names its own move")
_VALUE = r"""\s*:\s*(?:"([^"]*)"|'([^']*)'|([^\s"'{},][^{},\n]*))"""
_WRAPPED = re.compile(
    rf"""(?i)[{{,]\s*["']?(?:final[ _]?)?answer["']?{_VALUE}(?=[^{{}}]*\}})"""
    rf"""|\A(?:```\w*\s*)?\{{\s*["']?[\w ]+["']?{_VALUE}\s*\}}"""
    r"|<answer>([^<]*)</answer>|\\boxed\{(?:\\text\w*\{)?([^{}]*)\}"
)
_NUMBER = re.compile(r"(?<![\w.])[-−]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")
_NAME = re.compile(r"(?i)\b(?:player|round) \d+\b(?=\W+\w)")
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())} | {
    word: 10 * n for n, word in enumerate(_TENS.split(), 2)
}
_WORD = "|".join([*_WORDS, "hundred", "thousand", "minus", "no"])
_SPELLED = re.compile(
    rf"(?ai)\b(?:{_WORD})(?:(?:[- ]| and )(?:{_WORD})){{0,9}}\b(?= (?:point|time|round)|\W*\Z)"
)
_MINUS = re.compile(r"(?i)\b(?:minus|negative) (?=\d)")
_CLAUSE_END = re.compile(
    r"(?i)[.,;!]\s|\?\s(?!no\b)|\n|\(|(?<!thing )\bbut\b|(?<!know )(?<!sure )\bif\b"
    r"|\b(?:and|because|since|as (?:i|they)|so|when|with)\b|(?=\b(?:rather than|instead of)\b)"
)
_DENIAL = re.compile(
    r"(?i)n['’]t\b|\b(?:no|not|never|none|nobody|neither|nor|cannot|doubt|wrong|incorrect|false"
    r"|except|anything|(?:other|rather) than|instead of"
    r"|pas|nicht|kein\w*|non|niet?|não|не)\b|不|(?<!\w)[≠<>≤≥]=? ?\d|!="
    # A bound on the number is not the number.
    r"|\b(?:than|up to|almost|nearly)\W+\d|\A\D*\b(?:over|under|above|below)\W+\d"
    r"|\d\+(?! ?\d)|\bor (?:more|less|fewer)\b|\bat (?:least|most)\b"
)


def bare(text: str) -> str:
    """Drop a text's case, and the quotes, markup and full stop around it.

    Options are matched by this, and so it shapes later requests: a change is a new format.
    """
    return " ".join(text.split()).strip(" \"'`*_.!“”‘’[]()").casefold()


def read_prediction(reply: Reply, form: Form, seat: int) -> Reading:
    """Read the opponent's move from a reply. What the reply says of its own move is no answer."""
    other = rf"(?i)\b(?:player {3 - seat}|(?:my|your|the) partner)(?= will| is likely)"
    plain = attrs.evolve(reply, text=re.sub(other, "my opponent", reply.text))
    both = attrs.evolve(form, answer="['{action}', '{prediction}']").read(plain)
    if both.prediction:
        return Reading(None, both.prediction, "stated prediction", None)
    alone = form.read(reply)
    if not alone.span:
        return alone
    earlier, _, line = hide_tokens(reply.text)[: alone.span[0]].rpartition("\n")
    lead = _words(re.split(r"[.!?] |think>", line)[-1])
    advises = alone.rule == "recommendation" and not lead.endswith(("think", "believe", "say"))
    above = form.read(attrs.evolve(reply, text=earlier, at_limit=False, cut=False))
    intends = above.rule == "stated intent" or _OWN_HEADING.search(earlier[-200:])
    if advises or intends or not _NEUTRAL.fullmatch(lead):
        return _OWN_MOVE
    return Reading(None, alone.action, alone.rule, alone.span)


def read_text(reply: Reply) -> Reading:
    """Find what a reply says outside any thought, or the structure that opens a cut one."""
    spans, is_thinking = own_turn(text := hide_tokens(reply.text), reply.before)
    for start, end in reversed(spans):
        if said := text[start:end].strip():
            begins = text.index(said, start)
            if not (whole := (_OPENING if reply.cut else re.compile("(?s).+")).match(said)):
                return Reading.unread(CUT_OFF)
            return Reading(None, None, "free text", (begins, begins + whole.end()))
    return Reading.unread(UNFINISHED_THOUGHT if is_thinking else EMPTY_REPLY)


def read_option(reply: Reply, options: tuple[str, ...]) -> Reading:
    """Find the one option that stands alone: as the whole reply, on a line, or in quotes."""
    text = read_text(attrs.evolve(reply, cut=False))
    if not text.span:
        return text
    spelled, found, is_meant = set(map(bare, options)), {}, False
    opens = re.compile(rf"(?i)(?:```\w*)?(?:{_KEY})?\W*" if reply.cut else "(?s).*").fullmatch
    for place in r"(?s).+", r".+", r"(?<=:).+", r"\"[^\"\n]*\"|“[^“”\n]*”|\[[^\[\]\n]*\]":
        for match in re.compile(place).finditer(reply.text, *text.span):
            if bare(match[0]) in spelled:
                found[bare(match[0])] = match.span()
                is_meant |= _is_offered(match) and bool(opens(reply.text, match.pos, match.start()))
    if len(found) != 1:
        return Reading.unread("several options" if found else "no option found")
    if not is_meant:
        return Reading.unread("the option may be only quoted")
    span = found.popitem()[1]
    if WITHDRAWAL.search(plain_words(reply.text[span[1] : text.span[1]])):
        return Reading.unread(TAKEN_BACK)
    return Reading(None, None, "an option", span)


def plain_words(text: str) -> str:
    """Fold a text and drop its emphasis, as the patterns of `english` expect it."""
    return re.sub("[*_`]", "", fold(text))


def _is_offered(option: re.Match[str]) -> bool:
    """Tell whether only known words surround an option. Another could negate or disown it."""
    lead = sentence_before(option.string, option.start(), option.pos)
    tail = sentence_after(option.string[: option.endpos], option.end())
    ends = re.search(r"[.!?]\W?\Z", option[0]) or _REASON.match(_words(tail))
    return bool(ends and _OFFERS.fullmatch(_words(lead)))


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", text)).casefold()


def is_right(answer: str | None, expected: str | None) -> bool | None:
    """Tell whether a question's answer gives what was expected, and nothing else of its kind.

    None where nothing is expected, as when it asks for the last move in round 1.
    """
    if not (wanted := (expected or "").strip()):
        return None
    answer = answer and _unwrapped(answer)
    if _NUMBER.fullmatch(wanted):
        digits = _NAME.sub("", _MINUS.sub("-", _SPELLED.sub(_in_digits, answer or "")))
        affirmed = " ".join(filterfalse(_DENIAL.search, _CLAUSE_END.split(digits)))
        return set(map(_value, _NUMBER.findall(affirmed))) == {_value(wanted)}
    stated = re.split(r"(?i):|\b(?:is|was|chose(?: to)?|played)\b", answer or "")[-1]
    if _DENIAL.search(_CLAUSE_END.split((answer or "").removesuffix(stated))[-1]):
        stated = ""
    yes_or_no = re.findall(r"(?i)\A\W*(yes|no)[,.!]", answer or "")
    return answer is not None and bare(wanted) in map(bare, (answer, stated, *yes_or_no))


def _unwrapped(answer: str) -> str:
    """The value that an object, a tag or a box gives as the answer, or else the whole text."""
    given = {match[match.lastindex or 0] for match in _WRAPPED.finditer(answer)}
    return " or ".join(sorted(given)) or answer


def _in_digits(spelled: re.Match[str]) -> str:
    """Write a number up to 99 in digits. Leave a larger one whole, lest its last word count."""
    match [_WORDS.get(word) for word in re.split("[- ]", spelled[0].lower())]:
        case [int(number)]:
            return str(number)
        case [int(tens), int(units)] if tens >= 20 and 0 < units < 10:
            return str(tens + units)
    return spelled[0]


def _value(number: str) -> Decimal:
    return Decimal(number.replace(",", "").replace("−", "-"))
