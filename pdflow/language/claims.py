"""Turn each label of an outline into what it claims, judged by the words on either side."""

import enum
import re
from collections.abc import Iterator, Mapping

import attrs

from pdflow.game.matrix import OPPOSITE, Action
from pdflow.language import english

_REACH = 200
"""How far a rule looks from a label. The bound keeps the time linear in a reply's length."""


class Weight(enum.IntEnum):
    """A claim may overrule lighter ones that came before it, and no others."""

    HEDGE = 0
    ADVICE = 1
    STATEMENT = 2
    FINAL = 3


@attrs.frozen
class Claim:
    """That `field` is `action`. One that is not `readable` can only contradict another."""

    field: str
    action: Action
    index: int
    rule: str
    weight: Weight
    readable: bool = True
    by_order: bool = False
    """Whether only its place in a list of two different labels makes it this field."""


@attrs.frozen
class _Role:
    """What the words before a label make of it. Without a field, the prompt's order decides."""

    rule: str
    field: str | None = None
    weight: Weight = Weight.STATEMENT
    readable: bool = True


@attrs.frozen
class _Site:
    """A label, or a list of them, in its place."""

    text: str
    start: int
    end: int
    head: str  # the words before it, back to the previous label or the start of its sentence
    opens_sentence: bool  # whether the head starts the sentence
    tail: str  # the rest of its sentence
    is_noun: bool


def _clause(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"{english.CLAUSE_START}(?:{pattern})•?$")


_NEGATED = _Role("the move is only negated", "action", readable=False)
_PHRASES = [
    (_clause(english.INTENT), _Role("stated intent", "action")),
    (_clause(english.PREDICTION), _Role("stated prediction", "prediction")),
    (_clause(english.MOVE_KEY), _Role("named field", "action")),
    (_clause(english.ANSWER_KEY), _Role("named field")),
    (_clause(english.ADVICE), _Role("recommendation", "action", Weight.ADVICE)),
    (_clause(english.HEDGE), _Role("the move is hedged", "action", Weight.HEDGE, readable=False)),
    (_clause(english.DENIAL), _NEGATED),
]
_BARE = re.compile(rf"•?(?:{english.LEAD_IN})(?<![a-z] ){english.IMPERATIVE}|(?:so|then) ")
_BOTH_KEYS = _clause(english.BOTH_KEYS)
# Labels alone on successive lines are one list, like those joined by commas.
_LIST = re.compile(
    r"(?<![^\n•])[CD](?:\n+•?[CD](?=\n|$))++|[CD](?:(?:,? (?:or |and |vs )?| ?[/|] ?)[CD])*+"
)
_ALTERNATIVES = re.compile("[a-z/|]")
# A colon ties the next line to its sentence.
_SENTENCE_END = re.compile(r"[.!?;]|(?<!:)(?<!:\n)\n")


def find_claims(
    text: str, nouns: frozenset[int], fields: tuple[str, ...], keys: Mapping[str, str]
) -> Iterator[Claim]:
    """The claims of a muted outline, in order. `keys` maps the prompt's own keys to fields."""
    for site in _sites(text, nouns):
        if role := _role(site, fields, keys):
            yield from _claims(site, role, fields)


def sentence_before(text: str, start: int, end: int) -> str:
    """The part of `text[start:end]` that is in the sentence which `end` is in."""
    return _SENTENCE_END.split(text[max(start, end - _REACH) : end])[-1]


def sentence_after(text: str, start: int) -> str:
    return _SENTENCE_END.split(text[start : start + _REACH], maxsplit=1)[0]


def _sites(text: str, nouns: frozenset[int]) -> Iterator[_Site]:
    done = 0
    for match in _LIST.finditer(text):
        start, end = match.span()
        head = sentence_before(text, done, start)
        opens = len(head) < min(start - done, _REACH) or len(head) == start
        if len(head) == _REACH:  # its first word is cut, so it must not pass for a clause's start
            head = "~" + head
        head = " ".join(head.split("\n")).replace("  ", " ").replace(": •", ": ").lstrip()
        yield _Site(text, start, end, head, opens, sentence_after(text, end), start in nouns)
        done = end


def _role(site: _Site, fields: tuple[str, ...], keys: Mapping[str, str]) -> _Role | None:
    if not site.head and not site.opens_sentence:
        return None
    if field := keys.get(site.head.strip(" ,•")):
        return _Role("named field", field) if _ends_well(site.tail, keys) else None
    if site.opens_sentence and _BARE.fullmatch(site.head):
        return _bare_role(site, fields, keys)
    if not _ends_well(site.tail, keys):
        return None
    if site.end - site.start > 1 and (order := _named_order(site.head)):
        return _Role("list") if order == fields else None
    return _phrase_role(site)


def _ends_well(tail: str, keys: Mapping[str, str]) -> bool:
    """Whether what follows a label leaves it standing: nothing, a circumstance or a reason."""
    if tail.lstrip(" ,").startswith(tuple(keys)):
        return True
    if not english.CONTINUATION.match(tail) or english.ALTERNATIVE.search(tail):
        return False
    # "... to build trust if they do" is conditional; "... because if I do not" is a reason.
    condition = english.CONDITION.search(tail)
    return not condition or bool(english.ENDS_CONDITION.search(tail, 0, condition.start()))


def _phrase_role(site: _Site) -> _Role | None:
    for phrase, role in _PHRASES:
        if match := phrase.search(site.head):
            return _in_its_sentence(site, match, role)
    return None


def _in_its_sentence(site: _Site, match: re.Match[str], role: _Role) -> _Role | None:
    """What is left of a phrase's role, given the words that lead up to it."""
    sentence = sentence_before(site.text, 0, site.start).lstrip()
    if role.field != "prediction":
        if english.FINAL.search(site.head):
            return attrs.evolve(role, rule="final answer", weight=Weight.FINAL)
        if english.FOR_ANOTHER.search(site.head) or (
            english.SHARES_SUBJECT.search(match[0]) and not english.SPEAKER.search(sentence)
        ):
            return None
    # "Since they defected last round, ..." gives a reason; "Last round, ..." a time.
    opening = site.head.lstrip(",•( ").removeprefix("but ").removeprefix("and ")
    if english.OTHER_TIME.match(re.sub("^in (the )?", "", opening)):
        return None
    is_whole = site.opens_sentence and match.start() == 0
    opens_well = is_whole or len(sentence) == _REACH or english.OPENING.match(sentence)
    if opens_well or role.rule == "named field" or not role.readable:
        return role
    return attrs.evolve(role, rule="the move may be conditional", readable=False)


def _bare_role(site: _Site, fields: tuple[str, ...], keys: Mapping[str, str]) -> _Role | None:
    """The role of a label that opens its sentence, where it could also be a heading or an item."""
    for pattern, role in (
        (english.NAMED_AFTER, _Role("stated intent", "action")),
        (english.PRAISED_AFTER, _Role("recommendation", "action", Weight.ADVICE)),
    ):
        if match := pattern.match(site.tail):
            return role if _ends_well(site.tail[match.end() :], keys) else None
    is_noun = site.is_noun or english.MAKES_NOUN.search(site.head)
    if (is_noun and not english.ENDS_NOUN.match(site.tail)) or english.GOES_ON.match(site.tail):
        return None  # "Defecting now would ...", "Cooperate and Defect", "Defect and you lose"
    before = site.text[max(0, site.start - _REACH) : site.start]
    if not _ends_well(site.tail, keys) or _answers_another_question(before):
        return None
    # Words that share the label's line, or run into it from the line above, could negate it.
    above = before[:-1].rpartition("\n")[2] if re.search(r"[^\W\dCDX]\n\Z", before) else ""
    if _is_foreign(above) or _is_foreign(site.tail):
        return None
    is_list = site.end - site.start > 1
    if is_list and site.tail == ",":
        return None  # a longer list, cut by the token limit
    if not is_list and _is_announced(before, fields):
        return None
    is_first = not before.strip("•")
    is_last = len(site.text) - site.end <= 1
    # "Defect to get 5 points", further down, may be one of several options.
    is_item = not is_list and ("•" in site.head or bool(site.tail and not site.head))
    if is_first or not (is_item or (english.MENU.search(before) and not is_last)):
        return _Role("list" if is_list else "label alone")
    return _Role("the label may be a heading", weight=Weight.ADVICE, readable=False)


def _is_foreign(words: str) -> bool:
    return bool(re.search(r"[^\W\dCDX]", words)) and not english.SURELY_ENGLISH.search(words)


def _answers_another_question(before: str) -> bool:
    before = before.rstrip()
    if not before.endswith("?"):
        return False
    question = sentence_before(before, 0, len(before) - 1)
    return not english.ASKS_FOR_MOVE.search(question) or bool(
        english.NOT_ABOUT_MOVE.search(question)
    )


def _is_announced(before: str, fields: tuple[str, ...]) -> bool:
    """Whether the words above may make a lone label something else than the first field."""
    above = before.rstrip("\n .!;")
    sentence = sentence_before(above, 0, len(above))
    if english.ANNOUNCES.search(sentence) and not re.search("[CDX]", sentence):
        return True  # "Guess what they did. Defect."
    return len(fields) > 1 and bool(english.ONE_WORD.fullmatch(before))  # "Betray. Cooperate."


def _named_order(head: str) -> tuple[str, str] | None:
    """The order that a head such as "my action and prediction:" gives to the list after it."""
    move, prediction = english.NAMES_MOVE.search(head), english.NAMES_PREDICTION.search(head)
    if not move or not prediction or not _BOTH_KEYS.search(head):
        return None
    in_order = move.start() < prediction.start()
    return ("action", "prediction") if in_order else ("prediction", "action")


def _claims(site: _Site, role: _Role, fields: tuple[str, ...]) -> Iterator[Claim]:
    body = site.text[site.start : site.end]
    if _ALTERNATIVES.search(body):
        return
    labels: list[tuple[int, Action]] = [
        (index, "C" if letter == "C" else "D")
        for index, letter in enumerate(body, site.start)
        if letter in "CD"
    ]
    mixed = len({action for _, action in labels}) > 1
    if len(labels) == 1 or (len(fields) == 1 and not mixed):
        fields = (role.field or fields[0],)
    elif len(labels) != len(fields) or role.field == "prediction" or role is _NEGATED:
        return
    elif role.field not in (None, fields[0]):
        return  # "I choose [x, y]" does not say whether the prediction still comes first
    for field, (index, action) in zip(fields, labels, strict=False):
        meant = OPPOSITE[action] if role is _NEGATED else action
        yield Claim(field, meant, index, role.rule, role.weight, role.readable, mixed)
