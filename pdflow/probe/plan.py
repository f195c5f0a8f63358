"""The plan of a probe: which seats are unfolded, and how many requests that takes."""

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import product

import attrs

from pdflow.errors import InputError
from pdflow.experiment.advice import check_new
from pdflow.experiment.design import Condition, Design
from pdflow.experiment.factors import Level
from pdflow.experiment.loading import Setup
from pdflow.games.matrix import OUTCOMES, SEATS, Matrix
from pdflow.players.decoding import Role
from pdflow.players.player import Player
from pdflow.prompts.placeholders import OPPONENT
from pdflow.prompts.rendering import Notes
from pdflow.template import parse
from pdflow.values import under

MAX_REQUESTS = 100_000
MAX_STRATEGY_MOVES = 300_000
_COUNTED_ROUNDS = 30
FIRST_ROUND = "start"
History = tuple[str, ...]
"""A seat's outcomes so far, as in `OUTCOMES`."""


@attrs.frozen
class Impression:
    """The text that a model reads of an opponent, but for its moves."""

    variables: tuple[tuple[str, str], ...] = ()
    hears: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Everything that the opponent may say, for each message that the model reads."""


@attrs.frozen
class Seating:
    """A player in one seat of one condition, against opponents that it cannot tell apart."""

    condition: Condition
    player: str
    seat: int
    opponents: tuple[str, ...]
    impression: Impression = Impression()
    told_apart: bool = False
    """Whether other opponents give this player another impression."""

    def __str__(self) -> str:
        place = f"{self.condition.name}/{self.player}/{self.seat}"
        return f"{place}/{self.opponents[0]}" if self.told_apart else place

    def decision_id(self, history: History) -> str:
        return f"{self}/{'-'.join(history) or FIRST_ROUND}"

    @property
    def is_model(self) -> bool:
        return self.player in self.condition.roles

    @property
    def role(self) -> Role:
        return self.condition.roles[self.player]

    @cached_property
    def _remembered(self) -> frozenset[str]:
        """The answers of a round that are kept apart in later ones.

        If any is, all messages are: they tell an opponent something of what the model keeps.
        """
        prompt = self.role.prompt
        messages = {*prompt.message_names, *(OPPONENT + name for name, _ in self.impression.hears)}
        answers = messages | {step.name for step in prompt.steps if not step.given}
        shown = answers if prompt.conversation else answers & {*parse(prompt.history_line).names}
        return frozenset(shown | messages if shown else ())

    def memory(self, notes: Notes) -> Hashable:
        """Return what later rounds show of a round's notes. Branches that agree in it join."""
        answers = tuple(item for item in notes.answers.items() if item[0] in self._remembered)
        return answers, notes.turns

    def _breadth(self) -> tuple[int, int]:
        """The requests of one decision, and the most decisions that follow it in the next round."""
        if not self.is_model:
            return 1, len(OUTCOMES)
        prompt, hears = self.role.prompt, dict(self.impression.hears)
        branches = orders = 2 if prompt.order == "shuffled" else 1
        requests, children = 0, len(OUTCOMES)
        for step in prompt.steps:
            if not step.given:
                requests += branches
                own = len(step.options or prompt.labels)  # a probe's steps are all scored
                answers = own * len(hears.get(step.name, [""]))
                branches *= answers
                children *= answers if step.name in self._remembered else 1
            branches *= 2 if step.needs_the_move else 1
        if prompt.conversation:  # its own turns show the order, its prediction and what it meant
            children *= orders * (1 + prompt.form.predicts) * (1 + bool(self.condition.rules.noise))
        return requests + branches, children

    def decisions(self, rounds: int = _COUNTED_ROUNDS) -> int:
        """Count the most decisions that the first `rounds` can have."""
        children: int = self._breadth()[1]
        return sum(children**n for n in range(min(rounds, self.condition.rules.rounds)))

    def requests(self, rounds: int = _COUNTED_ROUNDS) -> int:
        """Count the most requests that the first `rounds` take. Equal ones are computed once."""
        return self._breadth()[0] * self.decisions(rounds)


def _impression(design: Design, condition: Condition, player: str, opponent: str) -> Impression:
    if player not in design.models:
        return Impression()
    prompt, other = condition.roles[player].prompt, design.player[opponent]
    variables = condition.variables_of(design.player[player], other)
    steps = condition.roles[opponent].prompt.steps if opponent in design.models else ()
    options = {step.name: step.options for step in steps}
    return Impression(
        tuple(item for item in sorted(variables.items()) if item[0] in prompt.placeholders),
        tuple(
            (name, options.get(name) or (other.message,))
            for name in prompt.message_names
            if OPPONENT + name in prompt.placeholders
        ),
    )


def _seatings(design: Design) -> Iterator[Seating]:
    """Seat each model, and each strategy that meets one and has no state machine."""
    unknown = (player.name for player in design.players if not player.machine)
    met: dict[str, list[tuple[int, str]]] = {name: [] for name in (*design.models, *unknown)}
    for seat in SEATS:
        for pair in design.groups:
            if pair[seat - 1] in met and not design.models.keys().isdisjoint(pair):
                met[pair[seat - 1]].append((seat, pair[2 - seat]))
    for condition in design.conditions.values():
        for player, matchups in met.items():
            alike: dict[tuple[int, Impression], list[str]] = {}
            for seat, opponent in matchups:
                impression = _impression(design, condition, player, opponent)
                alike.setdefault((seat, impression), []).append(opponent)
            told_apart = len({impression for _, impression in alike}) > 1
            for (seat, impression), opponents in alike.items():
                yield Seating(condition, player, seat, tuple(opponents), impression, told_apart)


def plan(design: Design) -> list[Seating]:
    """List the seatings in canonical order. Refuse what has no exact answer, or is too large."""
    if not isinstance(design.rules.game, Matrix):
        raise InputError("game: a probe is for 2x2 games. Use `payoffs` in place of [game].")
    for condition, player in product(design.conditions.values(), design.players):
        if reason := _why_inexact(player, condition.roles.get(player.name)):
            raise InputError(f"player {player.name}: {reason}")
    seatings = list(_seatings(design))
    if not seatings:
        raise InputError("players: a probe asks a model for its policy, and none plays. Add one.")
    _check_size([each for each in seatings if each.is_model], MAX_REQUESTS, "requests")
    strategies = [each for each in seatings if not each.is_model]
    _check_size(strategies, MAX_STRATEGY_MOVES, "moves of strategies")
    return seatings


def _why_inexact(player: Player, role: Role | None) -> str | None:
    needs = "a probe needs the exact probability of each answer"
    if player.is_custom:
        return f"{needs} at every history, which an agent's own code cannot give. Remove it."
    if not role:
        return None
    if role.prompt.mixed:
        return f"{needs}, and mixed = true has the model write. Remove that key."
    if role.decoding.mode != "choice":
        return (
            f'{needs}, and mode = "generate" gives none. Set mode = "choice", which a local model, '
            "llama.cpp and vLLM can play, or remove this player."
        )
    if role.decoding.thinking:
        return f"{needs}, and a thought is free text. Set thinking = false."
    if step := next((step for step in role.prompt.steps if step.is_free_text), None):
        remedy = "Give it `options`, or remove it" if step.kind == "message" else "Remove it"
        return (
            f"{needs}, and the step {step.name!r} of the prompt {role.prompt.name!r} is free "
            f"text. {remedy}."
        )
    return None


def _check_size(seatings: Sequence[Seating], limit: int, unit: str) -> None:
    def size(rounds: int) -> int:
        return sum(seating.requests(rounds) for seating in seatings)

    if (total := size(_COUNTED_ROUNDS)) <= limit:
        return
    rounds = max(seating.condition.rules.rounds for seating in seatings)
    count = f"up to {total:,}"
    if rounds > _COUNTED_ROUNDS or total > 10**24:
        count = f"more than 10^{math.floor(math.log10(total))}"
    fitting = next(n for n in range(_COUNTED_ROUNDS) if size(n + 1) > limit)
    remedy = f"Use --rounds {fitting} or less, or fewer" if fitting else "Use fewer"
    raise InputError(
        f"rounds: a probe of {rounds:,} rounds takes {count} {unit}, past the limit of {limit:,}. "
        f"{remedy} players, conditions or steps."
    )


def planned(setup: Setup, rounds: int | None) -> tuple[Setup, list[Seating]]:
    """Fit an experiment to a probe of `rounds`, which has no seed and no number of games."""
    design = _scoring(setup.design)
    with under(setup.origin):
        if rounds and any("rounds" in factor.keys for factor in design.factors):
            raise InputError("vary: it sets rounds, and so does --rounds. Leave one of them out.")
        design = attrs.evolve(
            design,
            rules=attrs.evolve(design.rules, seed=0, rounds=rounds or design.rules.rounds),
            schedule=attrs.evolve(design.schedule, games=1),
        )
        seatings = plan(design)
        return attrs.evolve(setup, design=check_new(design)), seatings


def _scoring(design: Design) -> Design:
    """Return the design with `choice` wherever it has `auto`, since a probe always scores."""
    scoring = {
        name: attrs.evolve(model, decoding=attrs.evolve(model.decoding, mode="choice"))
        for name, model in design.models.items()
        if model.decoding.mode == "auto"
    }

    def level(each: Level) -> Level:
        is_auto = each.keys.get("mode") == "auto"
        return attrs.evolve(each, keys={**each.keys, "mode": "choice"}) if is_auto else each

    factors = (attrs.evolve(f, levels=tuple(map(level, f.levels))) for f in design.factors)
    return attrs.evolve(
        design, players=tuple((design.player | scoring).values()), factors=tuple(factors)
    )
