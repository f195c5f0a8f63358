"""A model as a policy: from a view to requests, and from their completions to a choice."""

import math
from collections.abc import Callable
from functools import lru_cache

import attrs

from pdflow.errors import CacheError, DivergenceError, PlayError
from pdflow.experiment.conditions import Condition
from pdflow.experiment.design import Game
from pdflow.game.draws import Draws, mass, shares
from pdflow.game.drivers import Move
from pdflow.game.matrix import ACTIONS, Action
from pdflow.game.policy import Choice
from pdflow.game.state import View
from pdflow.language.parser import Reading
from pdflow.language.rendering import Renderer
from pdflow.tournament.records import Attempt, Decision, Status
from pdflow_cache.request import Complete, Entry, Hint, ModelIdentity, Request, Sampling

Reread = Callable[[Reading, int, int, str], Reading]
"""The reading to play, given the parser's own and the reply's round, seat and key."""


@attrs.frozen
class Call:
    entry: Entry
    reading: Reading | None


@attrs.frozen(kw_only=True)
class ModelChoice(Choice):
    """A choice, with the calls that led to it."""

    calls: tuple[Call, ...]
    status: Status
    predictions: tuple[Action | None, ...] = (None, None)
    """Of each answer."""

    def decision(self, round: int, seat: int, move: Move) -> Decision:
        scores = self.calls[-1].entry.completion.scores
        p_cooperate, valid_mass = _summed(tuple(scores)) if scores else (None, None)
        return Decision(
            round,
            seat,
            tuple(Attempt(call.entry.request.key, call.reading) for call in self.calls),
            self.status,
            move.draw,
            p_cooperate,
            valid_mass,
            self.predictions[move.answer],
        )


# Exact arithmetic is slow, and many games meet the same scores.
@lru_cache(maxsize=4096)
def _summed(scores: tuple[float, ...]) -> tuple[float, float]:
    return min(1.0, math.fsum(shares(scores)[: len(scores) // 2])), mass(scores)


class ModelPolicy:
    waits = True

    def __init__(
        self,
        condition: Condition,
        game: Game,
        seat: int,
        model: ModelIdentity,
        complete: Complete,
        reread: Reread | None = None,
    ) -> None:
        role = condition.roles[game.players[seat - 1]]
        self._prompt, self._decoding = role.prompt, role.decoding
        self._renderer = Renderer(role.prompt, condition.rules)
        self._draws = Draws(condition.rules.seed, game.players, game.game)
        self._game, self._model, self._complete, self._reread = game, model, complete, reread

    @property
    def draws(self) -> bool | None:
        """A greedy model may still draw: among tied scores, or in a fallback."""
        d = self._decoding
        one_token = d.mode == "generate" and (d.top_k == 1 or d.top_p == 0)
        return True if d.temperature and not one_token else None

    async def decide(self, view: View) -> ModelChoice:
        """Its errors name the decision."""
        try:
            return await self._choose(view)
        except DivergenceError as e:
            where = self._game.decision_id(view.rounds + 1, view.seat)
            raise DivergenceError(e.file, where, e.field, e.recorded, e.expected) from None
        except (CacheError, PlayError) as error:
            where = self._game.decision_id(view.rounds + 1, view.seat)
            raise type(error)(f"{where}: {error}") from error

    async def _choose(self, view: View) -> ModelChoice:
        prompt, decoding, round = self._prompt, self._decoding, view.rounds + 1
        text, calls = self._renderer.render(view), []

        async def ask(answers: tuple[str, ...] | None, sampling: Sampling | None) -> Entry:
            request = Request(self._model, text.messages, text.opening, answers, sampling)
            request = request.hinted(Hint(self._game.id, text.tail))
            return Entry(request, await self._complete(request))

        for sampling in self._samplings(round, view.seat):
            entry = await ask(None, sampling)
            reading = prompt.read(reply := entry.completion.text or "")
            if self._reread:
                reading = self._reread(reading, round, view.seat, entry.request.key)
            calls.append(Call(entry, reading))
            if reading.action:
                partial = prompt.asks_prediction and reading.prediction is None
                return ModelChoice(
                    (reading.action,),
                    calls=tuple(calls),
                    status="partial" if partial else "ok",
                    predictions=(reading.prediction,),
                )

        match decoding.on_invalid if calls else "choice":
            case "choice":
                entry = await ask(tuple(answer.text for answer in prompt.answers), None)
                return ModelChoice(
                    tuple(answer.action for answer in prompt.answers),
                    tuple(shares(entry.completion.scores or (), decoding.temperature)),
                    calls=(*calls, Call(entry, None)),
                    status="fallback" if calls else "ok",
                    predictions=tuple(answer.prediction for answer in prompt.answers),
                )
            case "random":
                return ModelChoice(ACTIONS, (0.5, 0.5), calls=tuple(calls), status="fallback")
            case "cooperate" | "defect" as fixed:
                action = ACTIONS[fixed == "defect"]
                return ModelChoice((action,), (1.0,), calls=tuple(calls), status="fallback")
        raise PlayError(
            f"the reply {reply[:200]!r} could not be read ({reading.rule}), and on_invalid is "
            '"error". Raise retries or max_new_tokens, or choose another on_invalid.'
        )

    def _samplings(self, round: int, seat: int) -> list[Sampling]:
        """One for each free reply that may be asked for."""
        d = self._decoding
        if d.mode == "choice":
            return []
        if d.temperature == 0:
            return [Sampling(0, 1, 0, d.max_new_tokens, seed=None, attempt=None)]
        seeds = (self._draws.seed(round, seat, f"reply-{n}") for n in range(1, d.retries + 2))
        return [
            Sampling(d.temperature, d.top_p, d.top_k, d.max_new_tokens, seed, attempt)
            for attempt, seed in enumerate(seeds, 1)
        ]
