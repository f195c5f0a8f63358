"""A model in a seat: from the history to requests, and from their completions to a move."""

import math
from collections.abc import Callable

import attrs

from pdflow.errors import PlayError
from pdflow.experiment.design import Decoding, Design, Game
from pdflow.game.draws import Draws, mass, pick, shares
from pdflow.game.rules import ACTIONS, Action, History
from pdflow.language.parser import Reading
from pdflow.tournament.records import Attempt, Decision, Status
from pdflow_cache.request import Complete, Completion, Entry, Hint, ModelIdentity, Request, Sampling

Read = Callable[[str, int, int, int], Reading]
"""Reads a reply, given its round, seat and attempt."""


@attrs.frozen
class Move:
    action: Action
    decision: Decision | None = None
    entries: tuple[Entry, ...] = ()


@attrs.frozen
class ModelSeat:
    design: Design
    game: Game
    seat: int
    model: ModelIdentity
    draws: Draws
    complete: Complete
    read: Read

    @property
    def decoding(self) -> Decoding:
        return self.design.models[self.game.players[self.seat - 1]].decoding

    async def decide(self, history: History) -> Move:
        round, decoding = len(history.own) + 1, self.decoding
        prompt = self.design.prompt[self.game.prompt]
        text = prompt.render(
            self.design.rule_values, self.seat, history, self.design.history_window
        )
        entries: list[Entry] = []
        attempts: list[Attempt] = []

        async def ask(answers: tuple[str, ...] | None, sampling: Sampling | None) -> Completion:
            request = Request(self.model, text.messages, text.opening, answers, sampling)
            request = request.hinted(Hint(self.game.id, text.tail))
            entries.append(Entry(request, await self.complete(request)))
            return entries[-1].completion

        def move(
            action: Action,
            prediction: Action | None,
            status: Status,
            draw: float | None = None,
            p_cooperate: float | None = None,
            valid_mass: float | None = None,
        ) -> Move:
            decision = Decision(
                round, self.seat, tuple(attempts), status, draw, p_cooperate, valid_mass, prediction
            )
            return Move(action, decision, tuple(entries))

        for number, sampling in enumerate(self._samplings(round), 1):
            reply = (await ask(None, sampling)).text or ""
            reading = self.read(reply, round, self.seat, number)
            attempts.append(Attempt(entries[-1].request.key, reading))
            if reading.action:
                partial = prompt.asks_prediction and reading.prediction is None
                return move(reading.action, reading.prediction, "partial" if partial else "ok")

        draw = self.draws.uniform(round, self.seat, "move")
        match decoding.on_invalid if attempts else "choice":
            case "choice":
                scores = (await ask(tuple(a.text for a in prompt.answers), None)).scores or ()
                status: Status = "fallback" if attempts else "ok"
                attempts.append(Attempt(entries[-1].request.key, None))
                answer = prompt.answers[pick(shares(scores, decoding.temperature), draw)]
                p_cooperate = min(1.0, math.fsum(shares(scores)[: len(scores) // 2]))
                return move(
                    answer.action, answer.prediction, status, draw, p_cooperate, mass(scores)
                )
            case "random":
                return move(ACTIONS[draw >= 0.5], None, "fallback", draw)
            case "cooperate" | "defect" as fixed:
                return move(ACTIONS[fixed == "defect"], None, "fallback")
        raise PlayError(
            f"the reply {reply[:200]!r} could not be read ({reading.rule}), and on_invalid is "
            '"error". Raise retries or max_new_tokens, or choose another on_invalid.'
        )

    def _samplings(self, round: int) -> list[Sampling]:
        """One for each free reply that may be asked for."""
        d = self.decoding
        if d.mode == "choice":
            return []
        if d.temperature == 0:
            return [Sampling(0, 1, 0, d.max_new_tokens, seed=None, attempt=None)]
        seeds = (self.draws.seed(round, self.seat, f"reply-{n}") for n in range(1, d.retries + 2))
        return [
            Sampling(d.temperature, d.top_p, d.top_k, d.max_new_tokens, seed, attempt)
            for attempt, seed in enumerate(seeds, 1)
        ]
