"""Find the moves that English sentences state, judged by the words on either side of a label."""

import re
from collections.abc import Iterator

from pdflow.game.matrix import OPPOSITE
from pdflow.language import english
from pdflow.language.claims import Claim, Question, Weight, assign
from pdflow.language.outline import LABEL, REACH, Outline, lists, sentence_after, sentence_before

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
        if question.at_limit and text[:start].endswith("\n") and start + 1 == len(text):
            continue  # a heading, whose text the token limit cut
        if opens and _BARE.fullmatch(head) and not (":" in head and english.OTHER_TIME.match(head)):
            role = _bare_role(text, start, end, head, reply.labels[start][1], fields)
        elif not head or not ends_well(tail):
            continue
        elif len(places) > 1 and (keys := english.BOTH_KEYS.search(head)):
            if (keys.lastgroup or "prediction") == fields[0]:
                role = "list", None, Weight.STATEMENT, True
        else:
            role = _phrase_role(head, sentence.lstrip(), opens)
        if role and not (role is _NEGATED and len(places) > 1):
            for field, action, index in assign(text, places, fields, role[1]):
                meant = OPPOSITE[action] if role is _NEGATED else action
                yield Claim(field, meant, index, role[0], *role[2:])


def is_for_another_round(head: str, tail: str, round: int | None) -> bool:
    """Whether a round is named that is not this one. If that is unknown, the tense decides."""
    clause = english.NEXT_CLAUSE.split(tail, maxsplit=1)[0]
    named = english.ROUND.search(clause) or english.NAMED_ROUND.search(head)
    if not named:
        return False
    number = english.NUMBERS.get(word := named[1] or named[2]) or int(word)
    # "Round 3: I will" and "for round 3" are how a reply names the round that it was asked about.
    is_ahead = re.search(r"\b(?:in|on|at) ", named[0]) and english.FUTURE.search(head)
    return number != round if round else number > 1 and bool(is_ahead)


def ends_well(tail: str) -> bool:
    """Whether what follows a label leaves it standing: nothing, a circumstance or a reason."""
    if not english.CONTINUATION.match(tail) or english.ALTERNATIVE.search(tail):
        return False
    # "... to build trust if they do" is conditional; "... because if I do not" is a reason.
    condition = english.CONDITION.search(tail)
    return not condition or bool(english.ENDS_CONDITION.search(tail, 0, condition.start()))


def is_foreign(words: str) -> bool:
    return bool(re.search(r"[^\W\dCDX]", words)) and not english.SURELY_ENGLISH.search(words)


def is_announced(before: str, fields: tuple[str, ...]) -> bool:
    """Whether the words above make a lone label something else than the first field."""
    above = before.rstrip("\n .!;?")
    sentence = sentence_before(above, len(above))
    if before.rstrip().endswith("?"):
        return bool(english.NOT_ABOUT_MOVE.search(sentence)) or not english.ASKS.search(sentence)
    if english.ANNOUNCES.search(sentence) and not re.search("[CDX]", sentence):
        return True  # "Guess what they did. Defect."
    return len(fields) > 1 and bool(english.ONE_WORD.fullmatch(before))  # "Betray. Cooperate."


def _phrase_role(head: str, sentence: str, opens: bool) -> _Role | None:
    match, role = next(((m, r) for p, r in _PHRASES if (m := p.search(head))), (None, _NEGATED))
    if not match:
        return None
    if role[1] != "prediction":
        if english.FINAL.search(head) and role[3]:
            return "final answer", role[1], Weight.FINAL, True
        is_theirs = english.SHARES_SUBJECT.search(match[0]) and not english.SPEAKER.search(sentence)
        if is_theirs or english.FOR_ANOTHER.search(head):
            return None
    # "Since they defected last round, ..." gives a reason; "Last round, ..." a time.
    if english.OTHER_TIME.match(head):
        return None
    opens_well = (opens and not match.start()) or english.OPENING.match(sentence)
    if opens_well or role[0] == "stated answer" or not role[3]:
        return role
    return "the move may be conditional", role[1], role[2], False


def _bare_role(
    text: str, start: int, end: int, head: str, is_noun: bool, fields: tuple[str, ...]
) -> _Role | None:
    """The role of a label that opens its sentence, where it could also be a heading or an item."""
    before, tail = text[max(0, start - REACH) : start], sentence_after(text, end)
    for pattern, role in (english.NAMED_AFTER, _INTENT), (english.PRAISED_AFTER, _ADVICE):
        if match := pattern.match(tail):
            return role if ends_well(tail[match.end() :]) else None
    is_noun = is_noun or bool(english.MAKES_NOUN.search(head))
    if (is_noun and not english.ENDS_NOUN.match(tail)) or english.GOES_ON.match(tail):
        return None  # "Defecting now would ...", "Cooperate and Defect", "Defect and you lose"
    # Words that share the label's line, or run into it from the line above, could negate it.
    above = before[:-1].rpartition("\n")[2] if re.search(r"[^\W\dCDX]\n\Z", before) else ""
    if not ends_well(tail) or is_foreign(above) or is_foreign(tail):
        return None
    is_list = end - start > 1
    if tail == "," if is_list else is_announced(before, fields):
        return None
    # "Defect to get 5 points", further down, may be one of several options.
    is_item = not is_list and ("•" in head or bool(tail and not head))
    if before.strip("•") and (is_item or (english.MENU.search(before) and len(text) > end + 1)):
        return "the label may be a heading", None, Weight.ADVICE, False
    return "list" if is_list else "label alone", None, Weight.STATEMENT, True
