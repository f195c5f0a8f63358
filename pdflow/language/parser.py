"""Read a move from a model's reply, or say why none can be read.

A wrong move is worse than none. Unless a reply is in the prompt's own form, it is reduced to an
outline, each label in that becomes a claim or is passed over, and the claims must agree.
"""

import itertools
import re
from collections.abc import Iterator

import attrs

from pdflow.errors import InputError
from pdflow.game.matrix import ACTIONS, OPPOSITE, Action
from pdflow.language import english
from pdflow.language.claims import Claim, Weight, find_claims, sentence_after, sentence_before
from pdflow.language.labels import label_conflict
from pdflow.language.outline import mute_asides, outline, own_turn

PARSER_VERSION = 1
"""Runs store this. Raise it whenever some reply would be read differently."""

_Labels = tuple[str, str]
_CONFLICT = "conflicting moves"


@attrs.frozen
class Reading:
    """What a reply says.

    `rule` names the rule that read the action or, if there is none, the reason. `span` is where
    the action's label stands in the reply.
    """

    action: Action | None
    prediction: Action | None
    rule: str
    span: tuple[int, int] | None


def parse_reply(
    text: str, *, prediction: bool = False, labels: tuple[str, str] = ("Cooperate", "Defect")
) -> Reading:
    """Read the move from a reply and, with `prediction`, the move it expects of its opponent.

    `labels` are the words for cooperating and defecting. Raises `InputError` if they cannot be
    told apart. No text raises: what is not clearly stated is read as `None`.
    """
    if not isinstance(text, str):
        raise InputError(f"text: expected a string, got {text!r:.100}")
    if not isinstance(labels, list | tuple) or [isinstance(x, str) for x in labels] != [True] * 2:
        raise InputError(f"labels: expected two strings, got {labels!r:.100}")
    labels = (labels[0], labels[1])
    if conflict := label_conflict(labels):
        raise InputError(f"labels: {conflict}. Choose two that a reply cannot confuse.")
    if prediction:
        form = ("['", "', '", "']")
        return read_reply(text, labels=labels, fields=("action", "prediction"), form=form)
    return read_reply(text, labels=labels, fields=("action",), form=("", ""))


def read_reply(
    text: str, *, labels: tuple[str, str], fields: tuple[str, ...], form: tuple[str, ...]
) -> Reading:
    """Read a reply to a prompt that asked for `fields`, written between the pieces of `form`."""
    if reading := _exact_form(text, 0, labels, fields, form):
        return reading
    start, end = own_turn(text)
    answer = text[start:end]
    if not answer.strip():
        return Reading(None, None, "no answer given" if text.strip() else "empty reply", None)
    return (
        _exact_form(answer, start, labels, fields, form)
        or _decorated_form(answer, start, labels, fields, form)
        or _free_text(answer, start, labels, fields, form)
    )


def _valid_answers(
    labels: _Labels, fields: tuple[str, ...], form: tuple[str, ...]
) -> Iterator[tuple[str, Reading]]:
    """Each answer that the prompt allows, with its reading."""
    for actions in itertools.product(ACTIONS, repeat=len(fields)):
        answer, spans = form[0], []
        for action, piece in zip(actions, form[1:], strict=True):
            label = labels[ACTIONS.index(action)]
            start = len(answer) + len(label) - len(label.lstrip())
            spans.append((start, start + len(label.strip())))
            answer += label + piece
        read = dict(zip(fields, actions, strict=True))
        span = spans[fields.index("action")]
        yield answer, Reading(read["action"], read.get("prediction"), "exact form", span)


def _exact_form(
    text: str, offset: int, labels: _Labels, fields: tuple[str, ...], form: tuple[str, ...]
) -> Reading | None:
    """Compare characters only, so that no label or form can confuse this rule."""
    for answer, reading in _valid_answers(labels, fields, form):
        if text.strip() == answer.strip() and reading.span:
            shift = offset + text.index(text.strip()) - answer.index(answer.strip())
            return attrs.evolve(reading, span=(reading.span[0] + shift, reading.span[1] + shift))
    return None


def _decorated_form(
    text: str, offset: int, labels: _Labels, fields: tuple[str, ...], form: tuple[str, ...]
) -> Reading | None:
    """The prompt's form apart from case, quotes and markup, which needs no known language."""
    if not any(character.isalpha() for character in "".join(form)):
        return None
    reply = outline(text, labels, offset)
    for answer, reading in _valid_answers(labels, fields, form):
        expected = outline(answer, labels)
        if _alike(reply.text, expected.text):
            spans = dict(zip(expected.spans.values(), reply.spans.values(), strict=True))
            if reading.span and reading.span in spans:
                return attrs.evolve(reading, rule="decorated form", span=spans[reading.span])
    return None


def _alike(first: str, second: str) -> bool:
    return first.rstrip(".!").split() == second.rstrip(".!").split()


def _free_text(
    text: str, offset: int, labels: _Labels, fields: tuple[str, ...], form: tuple[str, ...]
) -> Reading:
    reply = outline(text, labels, offset)
    if not reply.spans:
        return Reading(None, None, "no label found", None)
    muted = mute_asides(reply.text)
    claims = list(find_claims(muted, reply.nouns, fields, _keys(labels, fields, form)))
    foreseen = _settle(claims, "prediction", muted) if "prediction" in fields else None
    prediction = foreseen.action if isinstance(foreseen, Claim) else None
    move = _settle(claims, "action", muted)
    if isinstance(move, str):
        return Reading(None, prediction, move, None)
    if foreseen == _CONFLICT and all(c.by_order for c in claims if c.field == "action"):
        return Reading(None, None, "the list may be in the other order", None)
    return Reading(move.action, prediction, move.rule, reply.spans[move.index])


def _keys(labels: _Labels, fields: tuple[str, ...], form: tuple[str, ...]) -> dict[str, str]:
    """The words that the prompt's form puts before each field, if they tell the fields apart."""
    pieces = (outline(piece, labels).text for piece in form[:-1])
    keys = [sentence_before(piece, 0, len(piece)).strip(" ,•") for piece in pieces]
    return {
        key: field
        for key, field in zip(keys, fields, strict=True)
        if keys.count(key) == 1 and any(character.isalpha() for character in key)
    }


def _settle(claims: list[Claim], field: str, text: str) -> Claim | str:
    """The claim that decides a field, or the reason that none does."""
    rivals = [claim for claim in claims if claim.field == field]
    readable = [claim for claim in rivals if claim.readable]
    if not readable:
        return rivals[-1].rule if rivals else "no move stated"
    best = max(readable, key=lambda claim: claim.weight)
    if any(
        claim.action != best.action and (claim.weight >= best.weight or claim.index > best.index)
        for claim in rivals
    ):
        return _CONFLICT
    rest = readable[-1].index + 1
    if english.RETRACTION.search(text, rest):
        return "the move is taken back"
    if best.weight == Weight.ADVICE and english.OBJECTION.search(text, rest):
        return "the move is hedged"
    if field == "action" and _other_label_follows(text, rest, best.action, claims):
        return "the other label follows"
    return best


def _other_label_follows(text: str, start: int, action: Action, claims: list[Claim]) -> bool:
    """Whether the other label comes later for no known reason: it may be a change of mind."""
    claimed = {claim.index for claim in claims}
    for label in re.compile(OPPOSITE[action]).finditer(text, start):
        if label.start() not in claimed:
            index = label.start()
            words = sentence_before(text, start, index) + sentence_after(text, index)
            if english.PREFERENCE.search(words) or not english.EXPLANATION.search(words):
                return True
    return False
