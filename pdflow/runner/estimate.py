"""Estimate what a run would ask of its models, from the cache and with no model."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import accumulate, chain, groupby
from operator import attrgetter
from pathlib import Path

import attrs

from pdflow.errors import InputError, PlayError
from pdflow.experiment.design import Design, GameId
from pdflow.experiment.loading import Setup
from pdflow.games.draws import Draws
from pdflow.games.game import Round
from pdflow.games.rules import Rules
from pdflow.games.view import Setting
from pdflow.models.identity import identify
from pdflow.models.served.truncation import tested_first
from pdflow.players.decoding import Role
from pdflow.prompts.rendering import Asked
from pdflow.runner.driver import Lineup, play
from pdflow.runner.worst_case import all_requests, longest_requests
from pdflow_cache.errors import MissError
from pdflow_cache.request import Completion, ModelIdentity, Request
from pdflow_cache.store import Store

_BYTES_A_TOKEN = 4
_TOKENS_A_MESSAGE = 4
_QUOTED_AT_MOST = 100
"""The tokens that a step's free text is taken to have where a later prompt holds it."""
_COLD = 16
"""The number of a pair's games in a row that the cache lacks, after which no more are looked up."""


@attrs.define
class Estimate:
    """The requests and tokens that one model player would take."""

    cached: int = 0
    requests_at_most: int = 0
    prompt_tokens: int = 0
    """The prompts' tokens, if each reply is read at once and `auto` has every decision written."""
    reply_tokens: int = 0
    """The replies' tokens on the same terms, if each reply is as long as its limit."""


async def estimate(setup: Setup, cache_folder: Path) -> dict[str, Estimate]:
    """Estimate each player's cost. A game is followed through the cache up to its first miss."""
    design = setup.design
    found = {name: Estimate() for name in design.models}
    served = {name for name, source in setup.sources.items() if source.base_url}
    with Store(cache_folder) as store:
        walk = _Walk(setup, store, found) if Store.exists(cache_folder) else None
        for (condition, group), games in groupby(design.plan(), attrgetter("condition", "players")):
            cost = cache(partial(_cost, design, condition, served))
            seats = [(name, n, group[n == 1]) for n, name in enumerate(group, 1) if name in found]
            cold = 0
            for game in games if seats else ():
                done, hits = await walk.follow(game) if walk and cold < _COLD else (0, Counter())
                cold = 0 if done or hits else cold + 1
                rounds = _length(design, game)
                for name, seat, opponent in seats if done < rounds else ():
                    cost(name, seat, opponent).add(found[name], done, rounds, hits.pop(name, 0))
    for name in served:
        if found[name].requests_at_most:
            found[name].requests_at_most += _checks(design, name)
    return found


def _length(design: Design, game: GameId) -> int:
    """Return a game's number of rounds. The draws that end it are known beforehand."""
    rules = design.conditions[game.condition].rules
    if not (end := rules.end_probability):
        return rules.rounds
    draws = Draws(rules.seed, game.players, game.game)
    ends = (round for round in range(1, rules.rounds) if draws.happens(end, round, 0, "end"))
    return next(ends, rules.rounds)


def _checks(design: Design, name: str) -> int:
    """Count a server's requests before the first move: long prompts, and one set of answers."""
    longest = longest_requests(design, name, _placeholder(name, is_served=True))
    scored = next((request.answers for request in longest if request.answers), ())
    writes = any(each.sampling for each in longest)
    return 2 * len(tested_first(longest)) + (len(scored) if writes else 0)


def _placeholder(name: str, *, is_served: bool = False) -> ModelIdentity:
    return ModelIdentity("served" if is_served else "hub", name, "unknown", None, None)


class _Walk:
    """A player of games from the cache alone, which counts each answer that it finds once."""

    def __init__(self, setup: Setup, store: Store, found: Mapping[str, Estimate]) -> None:
        self._store, self._found = store, found
        self._seen: set[str] = set()
        self._hits = Counter[str]()
        self._models = {name: _placeholder(name) for name in setup.sources}
        for name, source in setup.sources.items():
            with suppress(InputError):  # the run will say so
                self._models[name] = identify(source, store, offline=True)
        self._lineup = Lineup(setup.design, self._models, self._get, setup.code)
        self._players: dict[ModelIdentity, str] = {}

    async def _get(self, request: Request) -> Completion:
        if not (completion := self._store.get(request)):
            raise MissError
        name = self._players[request.model]
        self._hits[name] += 1
        self._found[name].cached += request.key not in self._seen
        self._seen.add(request.key)
        return completion

    async def follow(self, game: GameId) -> tuple[int, Counter[str]]:
        """Count a game's rounds that the cache holds whole, and each player's hits in the next."""
        self._players = {self._models[n]: n for n in game.players if n in self._models}
        done = 0
        self._hits.clear()
        with suppress(MissError, PlayError):
            async for _ in play(self._lineup.match(game)):
                done += 1
                self._hits.clear()
        return done, self._hits.copy()


@attrs.frozen
class _Cost:
    """The cost of one player's decisions against one opponent."""

    requests: int
    reply_tokens: int
    prompt_tokens: list[float]
    """The running total of prompt tokens after each round."""

    @classmethod
    @lru_cache(maxsize=64)
    def of(
        cls,
        preview: Callable[[Role, Setting, Sequence[Round]], Asked],
        role: Role,
        rules: Rules,
        seat: int,
        given: tuple[tuple[str, str], ...],
        is_served: bool,
    ) -> "_Cost":
        setting = Setting(rules, seat, variables=dict(given))
        model = _placeholder("", is_served=is_served)
        opening = preview(role, setting, [])
        calls = [all_requests(model, role, each) for each in opening]
        firsts = [_first_try(each) for each in calls]

        def tokens(played: int) -> float:
            past = rules.game.made_up(played, lambda round, seat: -(round % 2))
            asked = preview(role, setting, past)
            return sum(
                sum(map(_times_sent, first)) * _tokens(message.content, role)
                for first, (_, _, text) in zip(firsts, asked, strict=True)
                for message in text.messages
            )

        # Prompts grow evenly until the window is full.
        full = min(rules.rounds - 1, rules.history_window or rules.rounds)
        least, most = tokens(0), tokens(full)
        sizes = (least + (most - least) * min(1, n / (full or 1)) for n in range(rules.rounds))
        return cls(
            sum(_times_sent(request) for each in calls for request in each),
            sum(s.max_new_tokens for r in chain(*firsts) for s in (r.thought, r.sampling) if s),
            list(accumulate(sizes, initial=0.0)),
        )

    def add(self, to: Estimate, done: int, rounds: int, hits: int) -> None:
        """Add the rounds that are not `done`, less the `hits` that the cache has of the next."""
        to.requests_at_most += (rounds - done) * self.requests - hits
        to.reply_tokens += (rounds - done) * self.reply_tokens
        to.prompt_tokens += round(self.prompt_tokens[rounds] - self.prompt_tokens[done])


def _first_try(requests: list[Request]) -> list[Request]:
    """Keep the requests up to the first free reply, which under `auto` follows the scores."""
    return requests[: 1 + next((n for n, each in enumerate(requests) if each.sampling), 0)]


def _cost(design: Design, id: str, served: set[str], name: str, seat: int, opponent: str) -> _Cost:
    """Return a player's cost against an opponent. The many that are alike are worked out once."""
    condition = design.conditions[id]
    variables = condition.variables_of(design.player[name], design.player[opponent])
    rules = attrs.evolve(condition.rules, seed=0)
    return _Cost.of(
        type(design.player[name]).preview,
        condition.roles[name],
        rules,
        1 if rules.game.is_symmetric else seat,
        tuple(variables.items()),
        name in served,
    )


def _tokens(text: str, role: Role) -> float:
    """Estimate a text's tokens. A preview has a step's name in place of its free text."""
    quoted = sum(
        min(role.decoding.reply_tokens(step), _QUOTED_AT_MOST) * text.count(f"{step.name}]")
        for step in role.prompt.steps
        if step.is_free_text
    )
    return len(text.encode()) / _BYTES_A_TOKEN + _TOKENS_A_MESSAGE + quoted


def _times_sent(request: Request) -> int:
    """Count how often a request is sent: a server scores one answer at a time."""
    return len(request.answers) if request.answers and request.model.source == "served" else 1
