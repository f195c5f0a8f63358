"""Read a move from a model's reply, or say why none can be read.

A wrong move is worse than none. The rules, in order: the exact answer; then, outside any thought,
an answer marked as final, the reply's structure, and last its prose.
"""

import re
from collections.abc import Sequence, Sized
from functools import cached_property
from itertools import chain, product

import attrs

from pdflow.errors import InputError
from pdflow.games.game import Action
from pdflow.games.matrix import ACTIONS, OPPOSITE
from pdflow.parser import claims as find
from pdflow.parser import english
from pdflow.parser.claims import HEDGED, Claim, Question, Weight
from pdflow.parser.outline import (
    LABEL,
    fold,
    label_conflict,
    outline,
    sentence_after,
    sentence_before,
)
from pdflow.parser.thoughts import hide_tokens, left_open, own_turn
from pdflow.template import Template, parse
from pdflow_cache.canonical import ADDED

PARSER_VERSION = 3
"""The version that runs store. Raise it whenever some reply would be read differently."""

UNFINISHED_THOUGHT = "unfinished thought"
ONLY_THOUGHT = "no answer given"
EMPTY_REPLY = "empty reply"
NO_LABEL = "no label found"
CONFLICTING_STRUCTURES = "conflicting structures"
CONFLICTING_MOVES = "conflicting moves"
CUT_OFF = "cut off before an answer"
TAKEN_BACK = "the move is taken back"
_MOST_NAMED = 20
"""The most labels that a reply may name and still be read."""
# As in "Reply [Cooperate]", which the token limit cut before "or [Defect]".
_TOLD = re.compile(r"(?:reply|respond) |.*\byour\b")
# "[Defect] If they..." starts a sentence, which only the capital shows.
_UNMARKED_STOP = re.compile(r"(\][*`]{0,3}) (?=(?!(?:Only|Or|But|Unless)\b)[A-Z][a-z]+ )")
_KEY = re.compile(r"""(?:action|move|choice|decision)["'] ?:""", re.I)


@attrs.frozen
class Reply:
    """A model's reply, with the circumstances that bear on how it is read."""

    text: str
    before: str = ""
    """The end of what the model read, which may have opened a thought."""
    round: int | None = None
    """The round being decided, counted from 1."""
    at_limit: bool = False
    """Whether the token limit ended it."""
    cut: bool = False
    """Whether a served reply ended at the token limit, and so may be thinking with no tag."""


@attrs.frozen
class Reading:
    """The move and the prediction that were read from a reply.

    `rule` names the rule that read the action or, if there is none, the reason. `span` is where
    the action's label stands in the reply.
    """

    action: Action | None
    prediction: Action | None
    rule: str
    span: tuple[int, int] | None
    chances: tuple[tuple[Action, float], ...] = attrs.field(default=(), repr=False, metadata=ADDED)
    """The probability that a reply states for each action, in place of one action."""

    @classmethod
    def unread(cls, reason: str) -> "Reading":
        return cls(None, None, reason, None)

    @property
    def has_move(self) -> bool:
        return self.action is not None or bool(self.chances)


def parse_reply(
    text: str,
    *,
    prediction: bool = False,
    labels: tuple[str, str] = ("Cooperate", "Defect"),
    answer: str | None = None,
    aliases: Sequence[Sequence[str]] | None = None,
) -> Reading:
    """Read the move from a reply and, with `prediction`, the move it expects of its opponent.

    `labels` are the words for cooperating and defecting, and `aliases` two lists of other
    spellings of them. `answer` is the form that the prompt asked for, such as "[{action}]"; if it
    holds `{prediction}`, that is read too. A bad argument raises `InputError`. No text raises:
    what is not clearly stated is read as `None`.
    """
    aliases = ((), ()) if aliases is None else aliases
    are_lists = isinstance(aliases, list | tuple) and all(_holds(x, str) for x in aliases)
    for name, value, is_right, expected in [
        ("text", text, isinstance(text, str), "a string"),
        ("prediction", prediction, not isinstance(prediction, Sized), "True or False"),
        ("labels", labels, _holds(labels, str) and len(labels) == 2, "two strings"),
        ("answer", answer, isinstance(answer, str | None), "a string"),
        ("aliases", aliases, are_lists and len(aliases) == 2, "two lists of strings"),
    ]:
        if not is_right:
            raise InputError(f"{name}: expected {expected}, got {value!r:.100}")
    if conflict := label_conflict(labels, aliases):
        name = "labels" if label_conflict(labels) else "aliases"
        raise InputError(f"{name}: {conflict}. Choose words that a reply cannot confuse.")
    if answer is None:
        answer = "['{action}', '{prediction}']" if prediction else "{action}"
    form = parse(answer)
    valid = [["action", "prediction"]] if prediction else [["action"], ["action", "prediction"]]
    if sorted(form.names) not in valid:
        also = "and {prediction} once" if prediction else "and at most one {prediction} beside it"
        raise InputError(f"answer: expected {{action}} once, {also}, got {answer!r:.100}")
    if "" in form.literals[1:-1]:
        raise InputError("answer: put some text between {action} and {prediction}.")
    return read_reply(Reply(text), form, labels, aliases)


def _holds(value: object, kind: type) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, kind) for item in value)


def read_reply(
    reply: Reply, asked: Template, labels: tuple[str, str], aliases: Sequence[Sequence[str]]
) -> Reading:
    """Read a reply to a prompt that `asked` for a form. A cut reply must open with its answer."""
    text, before, fields, form = reply.text, reply.before, asked.names, asked.literals
    # A label or a form may itself look like a mark, so the whole reply is tried first.
    if not left_open(before) and (reading := _exact_form(text, 0, labels, fields, form)):
        return reading
    spans, is_thinking = own_turn(text := hide_tokens(text), before)
    spellings = tuple((label, *others) for label, others in zip(labels, aliases, strict=True))
    for start, end in reversed(spans):
        part, ends_early = text[start:end], (reply.at_limit or reply.cut) and end == len(text)
        question = Question(spellings, fields, form, reply.round, ends_early, reply.cut)
        exact = _exact_form(part, start, labels, fields, form)
        if reading := exact or _read(part, start, question):
            return reading
    if is_thinking or any(text[start:end].strip() for start, end in spans):
        return Reading.unread(UNFINISHED_THOUGHT if is_thinking else NO_LABEL)
    return Reading.unread(ONLY_THOUGHT if text.strip() else EMPTY_REPLY)


def _exact_form(
    text: str, offset: int, labels: tuple[str, str], fields: tuple[str, ...], form: tuple[str, ...]
) -> Reading | None:
    """Compare characters only, so that no label or form can confuse this rule."""
    for actions in product(ACTIONS, repeat=len(fields)):
        words = [labels[action == "D"] for action in actions]
        pieces = [*chain(*zip(form, [*words, ""], strict=True))]
        if text.strip() == "".join(pieces).strip():
            place, read = fields.index("action"), dict(zip(fields, actions, strict=True))
            rest = "".join(pieces[2 * place + 1 :]).strip()
            start = offset + len(text.rstrip()) - len(rest)
            span = start, start + len(words[place].strip())
            return Reading(read["action"], read.get("prediction"), "exact form", span)
    return None


def _read(text: str, offset: int, question: Question) -> Reading | None:
    text = _UNMARKED_STOP.sub(r"\1;", text)
    hidden = find.REASONS.sub(lambda field: field[1] + "~" * len(field[3]), text)
    reply = outline(hidden, question.spellings)
    claims = list(find.structure_claims(reply, question)) if reply.labels else []
    # Reasons are read last, and never in place of a key that holds something else than a label.
    named = {claim.field for claim in claims}
    if hidden != text and named != {*question.fields} and (named or not _KEY.search(hidden)):
        reply = outline(text, question.spellings)
        claims = list(find.structure_claims(reply, question)) if named else []
    if not reply.labels:
        return None
    words, taken = reply.text, {claim.index for claim in claims if claim.weight > Weight.ADVICE}
    if len(taken) < len(reply.labels):
        words = find.mute_asides(words)
        claims += (c for c in find.prose_claims(reply, words, question) if c.index not in taken)
    claims = sorted(_without_hedged(claims, reply.text), key=lambda claim: claim.index)
    foreseen = _settle(claims, "prediction", words) if "prediction" in question.fields else None
    prediction = foreseen.action if isinstance(foreseen, Claim) else None
    move = _settle(claims, "action", words)
    if question.cut:
        opening = {
            (c.field, c.action) for c in claims[:4] if find.opens_reply(reply.text, c, question)
        }
        prediction = prediction if ("prediction", prediction) in opening else None
        move = move if isinstance(move, str) or ("action", move.action) in opening else CUT_OFF
    if isinstance(move, str):
        return Reading(None, None if move == CONFLICTING_STRUCTURES else prediction, move, None)
    head = sentence_before(words, move.index).lstrip()
    if question.at_limit and move.index == len(words) - 1 and _TOLD.match(head):
        return Reading.unread("it may repeat the question")
    if _may_be_reversed(move, claims, words):
        return Reading.unread("the list may be in the other order")
    start, end = reply.labels[move.index][0]
    return Reading(move.action, prediction, move.rule, (start + offset, end + offset))


def _without_hedged(claims: list[Claim], text: str) -> list[Claim]:
    """Drop the hedged answers, unless theirs is the only move that is claimed or offered."""
    firm = [claim for claim in claims if claim.rule != HEDGED]
    moves = {claim.action for claim in claims if claim.field == "action"}
    labels = LABEL.finditer(text) if firm != claims else ()
    offered = {x[0] for x in labels if english.OFFERS.search(sentence_before(text, x.start()))}
    return claims if len(moves | offered) == 1 else firm


def _may_be_reversed(move: Claim, claims: list[Claim], text: str) -> bool:
    """Tell whether the move is one of a mixed pair, and prose only predicts it."""
    pair = text[max(0, move.index - 3) : move.index + 4]
    said = {(c.field, c.action) for c in claims if c.rule.startswith("stated") and c != move}
    return bool(re.search("C,?\\sD|D,?\\sC", pair)) and said == {("prediction", move.action)}


def _settle(claims: list[Claim], field: str, text: str) -> Claim | str:
    """The claim that decides a field, or the reason that none does."""
    rivals = [claim for claim in claims if claim.field == field]
    readable = [claim for claim in rivals if claim.readable]
    if not readable:
        return rivals[-1].rule if rivals else "no move stated"
    best = max(readable, key=lambda claim: claim.weight)
    against = [claim for claim in rivals if claim.action != best.action]
    if best.weight >= Weight.STRUCTURE:
        if any(claim.weight == best.weight for claim in against):
            return CONFLICTING_STRUCTURES
        # After a colon, a last line ends a sentence, which may be about anything.
        ends_prose = best.rule == "last line" and sentence_before(text, best.index).strip(" •")
        if ends_prose and any(c.readable and c.weight == Weight.STATEMENT for c in against):
            return CONFLICTING_MOVES
        rest = max(claim.index for claim in readable if claim.weight == best.weight) + 1
        # "Actually, I will defect": the other move, stated just after a change of mind.
        later = (c.index for c in against if c.readable and c.index > rest)
        spans = ((max(rest, i - len(sentence_before(text, i)) - 12), i) for i in later)
        rethought = any(english.RETHINKING.search(text, *span) for span in spans)
        return TAKEN_BACK if rethought or english.WITHDRAWAL.search(text[rest:]) else best
    if any(claim.weight >= best.weight or claim.index > best.index for claim in against):
        return CONFLICTING_MOVES
    rest = readable[-1].index + 1
    if english.RETHINKING.search(text, rest) or english.WITHDRAWAL.search(text[rest:]):
        return TAKEN_BACK
    objections = english.OBJECTION.finditer(text, rest)
    if best.weight == Weight.ADVICE and any(best.rule != HEDGED or x[1] for x in objections):
        return "the move is hedged"
    # The other label, later and for no known reason, may be a change of mind.
    claimed = {claim.index for claim in claims}
    for label in re.compile(OPPOSITE[best.action]).finditer(text, rest):
        words = sentence_before(text, label.start(), rest) + sentence_after(text, label.start())
        is_explained = english.EXPLANATION.search(words) and not english.PREFERENCE.search(words)
        if field == "action" and label.start() not in claimed and not is_explained:
            return "the other label follows"
    return best


_WORD = re.compile(r"\w+|\W")
# Latin, Greek and Cyrillic. Other scripts may join their words.
_WANTS_SPACE = re.compile(r"[0-9A-Za-z\u00c0-\u052f:;,.!?]\Z")


@attrs.frozen
class Answer:
    """One valid answer, as it is scored, with what it means."""

    text: str
    action: Action
    prediction: Action | None


def needs_end(answers: Sequence[str]) -> bool:
    """Tell whether an answer could go on into another, or a longer number, as 1 into 10."""
    texts = sorted(answers)
    return any(text[-1:].isdigit() for text in texts) or any(map(str.startswith, texts[1:], texts))


@attrs.frozen
class Form:
    """The form in which a question wants its answer of labels written."""

    labels: tuple[str, ...]
    aliases: tuple[tuple[str, ...], ...]
    answer: str = "{action}"
    opening: str = ""
    actions: Sequence[Action] = ACTIONS
    """The action that each label stands for. In a game other than a 2x2 one, it is a list."""

    @property
    def fields(self) -> tuple[str, ...]:
        """The placeholders of the answer, in order."""
        return parse(self.answer).names

    @property
    def predicts(self) -> bool:
        return "prediction" in self.fields

    @property
    def sample_opening(self) -> str:
        """The opening with its placeholders filled by the labels, or else by a 1."""
        labels = dict(
            zip(("cooperate", "defect", "first", "second"), 2 * self.labels[:2], strict=False)
        )
        opening = parse(self.opening)
        return opening.fill(dict.fromkeys(opening.names, "1") | labels)

    @cached_property
    def rest(self) -> Template:
        """The rest of the answer after the opening, which may have begun it, as `['` does."""
        opening, (lead, *rest) = parse(self.opening).literals[-1], parse(self.answer).literals
        # By whole words, or an opening that ends in "Answer" would take the r of "result".
        before, words = _WORD.findall(opening), _WORD.findall(lead)
        said = max(n for n in range(min(len(words), 100) + 1) if not n or before[-n:] == words[:n])
        left = "".join(words[said:])
        # Or "I choose to" would be scored with "toCooperate".
        if not said and not left[:1].isspace() and _WANTS_SPACE.search(self.sample_opening):
            left = " " + left
        return Template((left, *rest), self.fields)

    @cached_property
    def answers(self) -> tuple[Answer, ...]:
        """Every valid answer. Cooperation comes first, so a low draw cooperates in every prompt."""
        label = dict(zip(self.actions, self.labels, strict=True))
        predictions = self.actions if self.predicts else (None,)
        return tuple(
            Answer(
                self.rest.fill({"action": label[own], "prediction": label[other or own]}),
                own,
                other,
            )
            for own, other in product(self.actions, predictions)
        )

    @cached_property
    def spellings(self) -> dict[Action, tuple[str, ...]]:
        """Each action's label and aliases."""
        aliases = self.aliases or [()] * len(self.labels)
        words = zip(self.actions, self.labels, aliases, strict=True)
        return {action: (label, *others) for action, label, others in words}

    @cached_property
    def needs_end(self) -> bool:
        """Whether a score must hold the end of the turn. A 2x2 game's labels never need it."""
        return self.actions != ACTIONS and needs_end([answer.text for answer in self.answers])

    def read(self, reply: Reply) -> Reading:
        """Read a reply. Among more than two labels, each is read against all the others."""
        if self.actions == ACTIONS:
            return read_reply(reply, self.rest, (self.labels[0], self.labels[1]), self.aliases)
        text = fold(reply.text)
        named = [n for n, label in enumerate(self.labels) if fold(label) in text] or [0]
        if len(named) > _MOST_NAMED:
            return Reading.unread(CONFLICTING_MOVES)
        readings = {}
        for n in named:
            rest = [self.labels[other] for other in named if other != n] or [self.labels[n - 1]]
            labels = self.labels[n], rest[0]
            readings[self.actions[n]] = read_reply(reply, self.rest, labels, ((), rest[1:]))
        moves = [action for action, each in readings.items() if each.action == "C"]
        predicted = [action for action, each in readings.items() if each.prediction == "C"]
        prediction = predicted[0] if len(predicted) == 1 else None
        if len(moves) != 1:
            rule = next((r.rule for r in readings.values() if not r.action), CONFLICTING_MOVES)
            return Reading(None, prediction, rule, None)
        found = readings[moves[0]]
        # With two labels, to reject one is to take the other. With more it says nothing.
        if fold(reply.text[slice(*found.span or (0, 0))]).find(fold(str(moves[0]))) < 0:
            return Reading(None, prediction, CONFLICTING_MOVES, None)
        return Reading(moves[0], prediction, found.rule, found.span)
