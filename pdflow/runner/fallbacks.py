"""Stop a run in which a coin, and not the model, would make the moves."""

import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterable, Iterator

import attrs

from pdflow.errors import FallbackError
from pdflow.experiment.design import Design, GameId
from pdflow.games.matrix import TwoByTwo
from pdflow.parser.parser import EMPTY_REPLY, NO_LABEL, ONLY_THOUGHT, UNFINISHED_THOUGHT
from pdflow.players.context import FILTERED
from pdflow.runner.driver import Match, Move, Transcript, play
from pdflow_cache.request import Completion, Entry

TRIAL_DECISIONS = 64
TRIAL_ROUNDS = 8
_GOLDEN = 0.618034


def trial_games(design: Design, models: Iterable[str]) -> list[GameId]:
    """Pick a few of each model's games from all over the plan. The run reuses their replies."""
    conditions, games = list(design.conditions), design.schedule.games
    rounds = min(
        TRIAL_ROUNDS, max(each.rules.expected_rounds for each in design.conditions.values())
    )
    chosen: dict[GameId, None] = {}
    for name in models:
        pairs = [pair for pair in design.groups if name in pair]
        total = len(conditions) * len(pairs) * games
        count = min(total, round(TRIAL_DECISIONS / rounds))
        for n in range(count):
            # Evenly spaced, and shifted so as not to keep step with the number of opponents.
            place, number = divmod(int((n + n * _GOLDEN % 1) * (total // count)), games)
            condition, pair = divmod(place, len(pairs))
            chosen[GameId(conditions[condition], pairs[pair], number + 1)] = None
    return list(chosen)


def opening_rounds(match: Match) -> AsyncIterator[list[Move]]:
    """Play only the first `TRIAL_ROUNDS` rounds of a game."""
    rules = attrs.evolve(match.rules, rounds=min(match.rules.rounds, TRIAL_ROUNDS))
    return play(attrs.evolve(match, rules=rules))


@attrs.define
class _Count:
    decisions: int = 0
    fallbacks: int = 0
    replies: int = 0
    causes: Counter[str] = attrs.Factory(Counter)
    examples: dict[str, tuple[GameId, str, Entry]] = attrs.Factory(dict)
    steps: Counter[str] = attrs.Factory(Counter)
    cut_steps: Counter[tuple[str, int]] = attrs.Factory(Counter)
    """The steps left unanswered by a model that was still thinking, by name and token limit."""


class FallbackMonitor:
    """A count of the unreadable replies of the models whose coin flips nobody asked for."""

    def __init__(self, design: Design, models: Collection[str]) -> None:
        self._design, self._counts = design, {name: _Count() for name in models}

    def add(self, transcript: Transcript) -> None:
        game = transcript.record
        if self._counts.keys().isdisjoint(game.players):
            return
        replies, played = transcript.entries, self._design.conditions[game.condition].rules.game
        suffixes, has_labels = list(played.suffixes.values()), isinstance(played, TwoByTwo)
        for decision in game.decisions:
            if not (count := self._counts.get(game.players[decision.seat - 1])):
                continue
            count.decisions += 1
            count.fallbacks += decision.status == "fallback"
            count.replies += len(decision.attempts)
            for attempt in decision.attempts:
                if attempt.reading and not attempt.reading.has_move:
                    reply = replies[attempt.key]
                    cause = _cause(reply.completion, attempt.reading.rule, has_labels)
                    count.causes[cause] += 1
                    where = game.decision_id(
                        decision.round, decision.seat, suffixes[decision.stage]
                    )
                    count.examples.setdefault(cause, (game, where, reply))
            for step in decision.steps:
                count.steps[step.name] += 1
                if step.status == "unread" and (reading := step.attempts[0].reading):
                    first = replies[step.attempts[0].key]
                    if _cause(first.completion, reading.rule, has_labels) == _THINKING:
                        count.cut_steps[step.name, _limit(first)] += 1

    def check(self) -> None:
        """Raise a `FallbackError` that names every model at fault, so one edit mends them all."""
        if faults := [fault for each in self._counts.items() for fault in self._faults(*each)]:
            raise FallbackError(
                "\n".join(faults) + "\nThe run has stopped, and its replies are cached. To play on "
                'with marked coin flips, set on_invalid = "random".'
            )

    def _faults(self, name: str, count: _Count) -> Iterator[str]:
        """Describe a model's faults. Retries that mend nearly every decision are no fault."""
        if count.causes.total() > count.replies / 2 and count.fallbacks > count.decisions / 10:
            yield self._message(name, count)
        for (step, limit), cut in count.cut_steps.items():
            if cut > count.steps[step] / 2:
                yield (
                    f"{name}: {cut:,} of {count.steps[step]:,} times the step {step} got no "
                    f"answer: {_THINKING.format(setting='max_new_tokens', limit=limit)} A step's "
                    "own limit comes before the player's."
                )

    def _message(self, name: str, count: _Count) -> str:
        [(cause, _)] = count.causes.most_common(1)
        game, where, entry = count.examples[cause]
        completion, setting, limit = entry.completion, "max_new_tokens", _limit(entry)
        if own := json.loads(entry.request.model.extra_body or "{}").get("max_completion_tokens"):
            setting, limit = "max_completion_tokens in extra_body", own
        role = self._design.conditions[game.condition].roles[name]
        words = {"labels": role.prompt.labels, "refusal": completion.refusal or "content_filter"}
        why = cause.format(setting=setting, limit=limit, **words)
        return (
            f"{name}: {count.causes.total():,} of {count.replies:,} replies could not be read, so "
            f"a coin would make {count.fallbacks / count.decisions:.0%} of its moves.\n"
            f"The reply at {where}: {(completion.text or '')[:300]!r}\n"
            f"Likely cause: {why}"
        )


_ASK = 'on_invalid = "ask", which asks the model for the label alone'
_THINKING = (
    "it was cut off while thinking. Raise {setting} from {limit}: a model that reasons may "
    "need thousands."
)
_CUT = "it was cut off before it answered. Raise {setting} from {limit}."
_FILTER = "a content filter withheld it ({refusal}). Reword the prompt, or use another service."
_LANGUAGE = f"it answers in another language. Give the prompt `aliases` in it, or set {_ASK}."
_LABELS = (
    "it answers with words other than {labels[0]!r} and {labels[1]!r}. Add them to the prompt's "
    f"`aliases`, or set {_ASK}."
)
_NO_ACTION = f"it names none of the game's actions. Name them in the prompt, or set {_ASK}."
_PROSE = f"it does not state one move plainly. Ask for a fixed form, or set {_ASK}."
_NOTHING = "it gives no answer. Check that the server runs a chat model, or raise {setting}."
_ALL_REASONING = (
    "the server sent its whole reply as reasoning. Turn off its reasoning parser, and give the "
    "player a new revision."
)
_OTHER_LETTER = re.compile(r"(?![A-Za-z])[^\W\d_]")


def _limit(entry: Entry) -> int:
    return entry.request.sampling.max_new_tokens if entry.request.sampling else 0


def _cause(completion: Completion, rule: str, has_labels: bool) -> str:
    """Return the template of the advice for a reply that could not be read.

    `has_labels` tells whether the prompt may have labels and aliases, as only in a 2x2 game.
    """
    if rule == FILTERED:
        return _FILTER
    text, cut = completion.text or "", completion.finish_reason == "length"
    if rule == UNFINISHED_THOUGHT or (cut and rule in (EMPTY_REPLY, ONLY_THOUGHT)):
        return _THINKING
    if completion.reasoning and rule == EMPTY_REPLY:
        return _ALL_REASONING
    if rule in (EMPTY_REPLY, ONLY_THOUGHT):
        return _NOTHING
    if rule == NO_LABEL and not has_labels:
        return _CUT if cut else _NO_ACTION
    if rule == NO_LABEL and _OTHER_LETTER.search(text):
        # A model may think in one language and answer in another.
        return f"{_CUT} If that is not enough, {_LANGUAGE}" if cut else _LANGUAGE
    return _CUT if cut else _LABELS if rule == NO_LABEL else _PROSE
