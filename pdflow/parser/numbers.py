"""Read numbers from a reply: an amount, or a probability for each action."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction

import attrs

from pdflow.games.game import Action
from pdflow.parser.english import POSTPONES, RETHINKING, WITHDRAWAL
from pdflow.parser.parser import CUT_OFF, TAKEN_BACK, Form, Reading, Reply
from pdflow.parser.step_replies import bare, plain_words, read_text
from pdflow.parser.thoughts import hide_tokens

NO_NUMBER = "no number found"
_NUMBER = r"[-−–]?(?:(?<![\w.])\.)?(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:[.,][0-9]+)?"
_ANY_NUMBER = re.compile(rf"{_NUMBER}|\d")
_LINE = re.compile(rf"(?i)[\W_]*?({_NUMBER})(?: points?)?[^\w%?]*")
_SENTENCE_END = re.compile(r"[.!?](?=\s|\Z)|\n")
_LIST = re.compile(r"\W*1[.)]\W+\w")
_CHOOSE = (
    r"(?:giv|contribut|invest|donat|allocat|send|return|offer|propos|spend|nam|choos|chos|pick"
    r"|select|guess|say|predict|expect|bid|play)(?:e|ing)?|put(?:ting)?|go(?:ing)? with|decide on"
)
_CHOICE = "answer|amount|choice|decision|action|move|number|guess|offer|contribution|prediction"
# The words of its sentence before an amount that is chosen: none, "I will give" or "My offer is".
_LEADS_TO_AMOUNT = re.compile(
    rf"(?i)(?:\A[\W_]*|(?:\A[\W_]*|\b(?:I|let's)\b.*\b)(?:{_CHOOSE})"
    r"(?: (?:you|back|in|all|just|only|the number))*[\W_]*"
    rf"|(?:\A[\W_]*|\b(?:my|the) )(?:final )?(?:{_CHOICE}|boxed)(?: is| w\w+ be)?[\W_]*)\Z"
)
# What may follow it. Any other word makes it a count or a change, as in "4 players" or "5 more".
_FOLLOWS_AMOUNT = re.compile(
    r"(?i)[*_`]*+(?: points?\b)?+[*_`]*+"
    r"(?:(?! *\w)| (?:to|into|in|on|for|as|because|since|so|this|back|again)\b)"
)
_REACH = 500
"""The most characters of its sentence that are read on each side of a number."""
# With one of these words, a number in the same sentence may be anything but the amount chosen.
_IN_DOUBT = re.compile(
    r"(?i)\b(?:keep\w*|kept|retain\w*|sav(?:e|es|ing)|withh[eo]ld\w*|left|remain\w*|myself|for me"
    r"|not|never|cannot|could|might|if|unless|than|least|most|up to|or|between|too|percent|times"
    r"|gave|sent|offered|named|returned|receiv\w+|got|last|previous\w*|average|mean|target"
    r"|endowment|maximum|minimum|example|e\.g)\b|n['’]t\b|[%?]"
)
_OF_OTHERS = re.compile(r"(?i)\b(?:they|he|she|others?|opponent|players?)\b")
_AMOUNT_IN_WORDS = re.compile(
    r"(?i)\b(?:zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty"
    r"|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|half|third|quarter|minus"
    r"|nothing|none|everything|all of|it all)\b"
)
# A sentence that chooses 0 without a number, as in "I'll pass" or "I would rather keep it all".
_DECLINES = re.compile(
    r"\b(?:i|let's)(?:'\w+)?(?: \w+){0,3}? (?:(?:pass|decline|refuse|abstain|opt out)(?=[.,!\n]|$"
    rf"| (?:on|this|instead)\b)|(?:{_CHOOSE}) (?:nothing|none|zero)\b"
    r"|keep (?:it all|them all|everything|all)\b(?![\w ]{0,12}\b(?:else|rest|remain|other))"
    r"|decided? against\b)"
    rf"|\bi(?: \w+)?(?: not|n't) (?:{_CHOOSE})(?: anything| it| that| after all)*(?=[.,!\n]|$)"
)
_REVISES = re.compile(
    r"(?:^|[.,!\n]\s*|\b(?:i|i'll|i will|let me|let's) )(?:make (?:it|that)\b|(?:change|revise"
    r"|switch|raise|lower|reduce|increase)(?: it| that| this| my \w+)?(?: to\b|:))"
)
_PROBABILITY = re.compile(
    r"""(?P<key>[^\n{},;:=]{1,250})[:=][\s"'*]*"""
    r"(?P<number>-?[0-9]{0,9}\.?[0-9]{1,20}(?:/[1-9][0-9]{0,5})?)"
    r"(?![0-9e]|[-–.,][0-9]| ?[Pp]oint)\s?(?P<percent>%)?"
)
_BEFORE_A_LABEL = re.compile(r"(?i)\A\W*(?:\d[.)] |p(?=\W)|(?:probability|chance)(?: of| to)?\b)?")
_SUM_TOLERANCE = Fraction(2, 100)


@attrs.frozen
class AmountForm(Form):
    """The form of an answer that is a whole number."""

    def read(self, reply: Reply) -> Reading:
        """Read the asked form, or else a reply's only number. It is never rounded or clipped."""
        said = read_text(reply)
        if not said.span:
            return said
        start, end = said.span
        text = hide_tokens(reply.text)[start:end]
        rule, found = "asked form", self._in_form(text, at_limit=reply.at_limit)
        if not found:
            rule, found = "the only number", [each.span() for each in _ANY_NUMBER.finditer(text)]
            if len(found) != 1:
                return Reading.unread("several numbers" if found else NO_NUMBER)
            if reply.at_limit:
                return Reading.unread(CUT_OFF)
            if not _is_chosen(text, *found[0]) or _AMOUNT_IN_WORDS.search(text):
                return Reading.unread("the number may not be the amount")
        numbers = {re.sub(r",(?=\d{3})|\.0+\Z", "", text[a:b]) for a, b in found}
        if len(numbers) > 1:
            return Reading.unread("several numbers")
        if (number := numbers.pop()) not in self.labels:
            return Reading.unread("not a legal amount")
        if _takes_back(plain_words(text[max(found)[1] :]), number):
            return Reading.unread(TAKEN_BACK)
        return Reading(int(number), None, rule, (start + found[0][0], start + found[0][1]))

    def _in_form(self, text: str, *, at_limit: bool) -> list[tuple[int, int]]:
        """Find the numbers in the asked form: between its marks, or on a line of their own."""
        lead, tail = (
            re.escape(each.strip()) for each in (self.rest.literals[0], self.rest.literals[-1])
        )
        if lead or tail:
            form = re.compile(rf"(?i){lead or '^'}\s*((?>{_NUMBER}))\s*{tail}")
            found = [
                each.span(1)
                for each in form.finditer(text)
                if not _in_doubt(*_around(text, *each.span()))
            ]
        else:
            lines = list(re.finditer(".+", text))
            alone = (_LINE.fullmatch(text, *line.span()) for line in lines)
            found = [each.span(1) for each in alone if each and _may_open(text, each.start(1))]
            # A line of its own amid others may head a list, or be a step of a sum.
            if not any(a < lines[0].end() or a >= lines[-1].start() for a, _ in found):
                found = []
        if found:  # a sentence may choose another amount, but marks overrule an earlier one
            numbers = _ANY_NUMBER.finditer(text, found[-1][1] if lead or tail else 0)
            found += [n.span() for n in numbers if _is_chosen(text, *n.span(), in_words=True)]
        return [span for span in found if not (at_limit and span[1] == len(text))]


def _takes_back(rest: str, number: str) -> bool:
    """Tell whether the words after an amount undo it. A threat or a plan for later does not."""
    firm = ".".join(each for each in _SENTENCE_END.split(rest) if not POSTPONES.search(each))
    changes = _REVISES.search(firm) or (number != "0" and _DECLINES.search(firm))
    return bool(changes or RETHINKING.search(rest) or WITHDRAWAL.search(rest))


def _around(text: str, start: int, end: int) -> tuple[str, str]:
    """Return a span's sentence before it and after it, with the mark that ends the sentence."""
    before = _SENTENCE_END.split(text[max(0, start - _REACH) : start] + "0")[-1][:-1]
    ends = _SENTENCE_END.search(text, end, end + _REACH)
    return before, text[end : ends.end() if ends else end + _REACH]


def _in_doubt(before: str, after: str) -> bool:
    return bool(_IN_DOUBT.search(f"{before} {after}") or _OF_OTHERS.search(before))


def _is_chosen(text: str, start: int, end: int, *, in_words: bool = False) -> bool:
    """Tell whether a number's sentence gives it as the choice, and does not merely mention it."""
    before, after = _around(text, start, end)
    if not bare(before) and (in_words or not _may_open(text, start)):
        return False
    is_framed = _LEADS_TO_AMOUNT.search(before) and _FOLLOWS_AMOUNT.match(after)
    return bool(is_framed) and not _in_doubt(before, after)


def _may_open(text: str, start: int) -> bool:
    """Tell whether a number that opens a line is no list's 1, and under no heading like "Kept:"."""
    above = text[max(0, start - _REACH) : start].rstrip("*_`-[( \n")
    if not above.endswith(":"):
        return not _LIST.match(text, start)
    heading = re.split(r"[.!?,\n]", above)[-1]
    return bool(_LEADS_TO_AMOUNT.search(heading)) and not _in_doubt(heading, "")


def read_chances(reply: Reply, spellings: Mapping[Action, Sequence[str]]) -> Reading:
    """Read a probability for each action, from JSON or from lines such as `Cooperate: 70%`.

    An action that is not named gets none. The numbers must nearly sum to 1, or to 100.
    """
    said = read_text(reply)
    if not said.span:
        return said
    known = {bare(word): action for action, words in spellings.items() for word in words}
    stated: dict[Action, Fraction] = {}
    has_percent, end = False, 0
    for match in _PROBABILITY.finditer(hide_tokens(reply.text), *said.span):
        named = known.get(
            bare(match["key"]), known.get(bare(_BEFORE_A_LABEL.sub("", match["key"])))
        )
        if named is not None:
            if reply.at_limit and reply.text[match.end("number") :] in ("", ".", "/"):
                return Reading.unread(CUT_OFF)  # 1 may be the start of 15%
            over, _, under = match["number"].partition("/")
            number = Fraction(over) / int(under or 1)
            if stated.setdefault(named, number) != number:
                return Reading.unread("conflicting probabilities")
            has_percent, end = has_percent or bool(match["percent"]), match.end()
    if not stated:
        return Reading.unread("no probabilities found")
    if WITHDRAWAL.search(plain_words(reply.text[end : said.span[1]])):
        return Reading.unread(TAKEN_BACK)
    total = sum(stated.values(), Fraction())
    wholes = (100,) if has_percent else (1, 100)
    if min(stated.values()) < 0 or all(abs(total / whole - 1) > _SUM_TOLERANCE for whole in wholes):
        return Reading.unread("the probabilities do not sum to 1 or 100")
    chances = tuple((each, float(stated[each] / total)) for each in spellings if each in stated)
    return Reading(None, None, "stated probabilities", said.span, chances)
