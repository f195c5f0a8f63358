"""Read numbers from a reply: an amount, or a probability for each action."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction

import attrs

from pdflow.games.game import Action
from pdflow.parser.parser import CUT_OFF, Form, Reading, Reply
from pdflow.parser.step_replies import bare, read_text
from pdflow.parser.thoughts import hide_tokens

NO_NUMBER = "no number found"
_NUMBER = r"[-−–]?(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:[.,][0-9]+)?"
_ANY_NUMBER = re.compile(rf"{_NUMBER}|\d")
_LINE = re.compile(rf"(?i)[\W_]*?({_NUMBER})(?: points?)?[^\w%?]*")
_SENTENCE_END = re.compile(r"[.!?](?=\s|\Z)|\n")
# With one of these words, a number in the same sentence may be anything but the amount chosen.
_IN_DOUBT = re.compile(
    r"(?i)\b(?:keep\w*|kept|retain\w*|sav(?:e|es|ing)|withh[eo]ld\w*|left|remain\w*|myself|not|never"
    r"|cannot|if|unless|than|least|most|up to|or|between|too|percent|times|gave|sent|offered|named"
    r"|returned|receiv\w+|got|last|previous\w*|they|he|she|others?|opponent|average|mean|target"
    r"|endowment|maximum|minimum|example|e\.g)\b|n['’]t\b|[%?]"
    r"|\b(?:round|player|step|level|have|has|of(?: my| the| your)?)\W{1,3}\d|\d(?:st|nd|rd|th)\b"
)
_AMOUNT_IN_WORDS = re.compile(
    r"(?i)\b(?:zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty"
    r"|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|half|third|quarter|minus"
    r"|nothing|none|everything|all of|it all)\b"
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
                return Reading(None, None, "several numbers" if found else NO_NUMBER, None)
            if reply.at_limit:
                return Reading(None, None, CUT_OFF, None)
            if _IN_DOUBT.search(_sentence(text, *found[0])) or _AMOUNT_IN_WORDS.search(text):
                return Reading(None, None, "the number may not be the amount", None)
        numbers = {re.sub(r",(?=\d{3})|\.0+\Z", "", text[a:b]) for a, b in found}
        if len(numbers) > 1:
            return Reading(None, None, "several numbers", None)
        if (number := numbers.pop()) not in self.labels:
            return Reading(None, None, "not a legal amount", None)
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
                if not _IN_DOUBT.search(_sentence(text, *each.span()).replace(each[0], ""))
            ]
        else:
            lines = list(re.finditer(".+", text))
            alone = (_LINE.fullmatch(text, *line.span()) for line in lines)
            found = [each.span(1) for each in alone if each]
            # A line of its own amid others may head a list, or be a step of a sum.
            if not any(a < lines[0].end() or a >= lines[-1].start() for a, _ in found):
                found = []
        return [span for span in found if not (at_limit and span[1] == len(text))]


def _sentence(text: str, start: int, end: int) -> str:
    """Return the sentence that holds a span, with the mark that ends it."""
    begins = max((mark.end() for mark in _SENTENCE_END.finditer(text, 0, start)), default=0)
    ends = _SENTENCE_END.search(text, end)
    return text[begins : ends.end() if ends else len(text)]


def read_chances(reply: Reply, spellings: Mapping[Action, Sequence[str]]) -> Reading:
    """Read a probability for each action, from JSON or from lines such as `Cooperate: 70%`.

    An action that is not named gets none. The numbers must nearly sum to 1, or to 100.
    """
    said = read_text(reply)
    if not said.span:
        return said
    known = {bare(word): action for action, words in spellings.items() for word in words}
    stated: dict[Action, Fraction] = {}
    has_percent = False
    for match in _PROBABILITY.finditer(hide_tokens(reply.text), *said.span):
        named = known.get(
            bare(match["key"]), known.get(bare(_BEFORE_A_LABEL.sub("", match["key"])))
        )
        if named is not None:
            if reply.at_limit and reply.text[match.end("number") :] in ("", ".", "/"):
                return Reading(None, None, CUT_OFF, None)  # 1 may be the start of 15%
            over, _, under = match["number"].partition("/")
            number = Fraction(over) / int(under or 1)
            if stated.setdefault(named, number) != number:
                return Reading(None, None, "conflicting probabilities", None)
            has_percent |= bool(match["percent"])
    if not stated:
        return Reading(None, None, "no probabilities found", None)
    total = sum(stated.values(), Fraction())
    wholes = (100,) if has_percent else (1, 100)
    if min(stated.values()) < 0 or all(abs(total / whole - 1) > _SUM_TOLERANCE for whole in wholes):
        return Reading(None, None, "the probabilities do not sum to 1 or 100", None)
    chances = tuple((each, float(stated[each] / total)) for each in spellings if each in stated)
    return Reading(None, None, "stated probabilities", said.span, chances)
