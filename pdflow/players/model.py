"""A model as a kind of player: its keys, and what its stored decisions must look like."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.games.game import Game, Round
from pdflow.games.matrix import TwoByTwo
from pdflow.games.view import Setting
from pdflow.models.source import NEUTRAL, SOURCE_KEYS, Source, locate
from pdflow.players.agent import Decision, StepRecord
from pdflow.players.context import Agent
from pdflow.players.decoding import Decoding, Role
from pdflow.players.player import Entrant, Player, Surroundings
from pdflow.players.prompted import prompted
from pdflow.prompts.builtin import changed
from pdflow.prompts.prompt import Prompt, Step, stored_prompt
from pdflow.prompts.rendering import Asked, preview
from pdflow_cache.canonical import added
from pdflow_cache.request import Entry

DECODING_KEYS = values.keys(Decoding)
SERVED_DECODING: dict[str, Any] = {"mode": "generate", "on_invalid": "random"}
"""The defaults of a served model, where they are not those of a local one."""


@attrs.frozen(kw_only=True)
class ModelPlayer(Player):
    """A model that is prompted for each move."""

    KEY = "model"
    KEYS: ClassVar = (*SOURCE_KEYS, *DECODING_KEYS, "prompt")
    """The keys that only a player with a model has."""
    deliberates = True

    decoding: Decoding
    prompt: Prompt | None = added(None)
    """A prompt of its own, in place of the tournament's."""
    unvaried: tuple[str, ...] = added(())
    """The decoding keys that it sets for itself, and that a factor would otherwise change."""

    @classmethod
    def enter(cls, table: Mapping[str, Any], around: Surroundings) -> Entrant:
        checks = values.keys(cls) | SOURCE_KEYS | DECODING_KEYS
        checks["prompt"] = lambda name: around.prompts[values.one_of(*around.prompts)(name)]
        keys = values.table(table, checks, {**around.misplaced, "says": "Only a strategy has it."})
        if "model" not in keys:
            raise InputError("model: give a Hub id or a folder.")
        source = locate({key: keys[key] for key in SOURCE_KEYS if key in keys}, around.folder)
        # What a server is not sent is recorded at a value that claims nothing of what it does.
        unsent = {key: value for key, value in NEUTRAL.items() if key in source.omit}
        own = {key: keys[key] for key in DECODING_KEYS if key in keys}
        given = {**around.decoding, **own}
        served = SERVED_DECODING if source.base_url else {}
        keys["name"] = keys.get("name") or _name_of(source)
        player = cls(
            **{key: keys[key] for key in values.keys(cls) if key in keys},
            decoding=Decoding(**served | given | unsent),
            prompt=keys.get("prompt"),
            unvaried=tuple(k for k in DECODING_KEYS if k in own | unsent and k in around.varied),
        )
        chosen = "on_invalid" in (*given, *around.varied)
        return Entrant(
            player,
            source,
            warnings=list(_unsent_warnings(player.name, source, given, around)),
            flips_unasked=player.decoding.on_invalid == "random" and not chosen,
        )

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self | None:
        if "decoding" not in stored:
            return None
        return values.build(
            cls,
            stored,
            decoding=lambda given: values.build(Decoding, given),
            prompt=stored_prompt,
            unvaried=values.several(values.one_of(*DECODING_KEYS), 0, 100),
        )

    @property
    def agent(self) -> Agent | None:
        return prompted

    @property
    def reads_prompts(self) -> bool:
        """Whether the tournament's prompts reach it."""
        return not (self.prompt or self.is_custom)

    def role(self, prompt: Prompt, varied: Mapping[str, Any]) -> Role:
        """Return its prompt and decoding. What it sets for itself stands, whatever is varied."""
        wording = tuple((key, varied[key]) for key in values.keys(Prompt) if key in varied)
        own = {k: varied[k] for k in DECODING_KEYS if k in varied and k not in self.unvaried}
        return Role(_reworded(self.prompt or prompt, wording), attrs.evolve(self.decoding, **own))

    def draws(self, role: Role | None) -> bool | None:
        """Never tell False: a greedy model may still draw, among tied scores or in a fallback."""
        assert role
        decoding = role.decoding
        one_token = decoding.mode != "choice" and (decoding.top_k == 1 or decoding.top_p == 0)
        samples = decoding.temperature and not one_token
        return True if samples or role.prompt.order == "shuffled" else None

    @staticmethod
    def preview(role: Role, setting: Setting, history: Sequence[Round]) -> Asked:
        return preview(role.prompt, setting, history)

    def could_make(self, decision: Decision, role: Role | None, game: Game) -> bool:
        assert role
        d, prompt = decision, role.prompt
        turn = game.turn_at[game.stages[d.stage].name, d.seat]
        steps = prompt.steps if turn == game.first_turns[d.seat] else ()
        if not d.attempts or not all(attempt.reading for attempt in d.attempts[:-1]):
            return False
        predicted = [
            each for each in (d.prediction, *(s.action for s in d.steps)) if each is not None
        ]
        if predicted and not all(each in game.predictable(turn) for each in predicted):
            return False
        if d.prediction is not None and not prompt.asks_prediction:
            return False
        if len(d.steps) != len(steps) or not all(map(_fits, d.steps, steps)):
            return False
        reading = d.attempts[-1].reading
        has_p = isinstance(game, TwoByTwo) and (not reading or bool(reading.chances))
        if (d.p_cooperate is not None) != has_p or not Player.could_make(self, d, role, game):
            return False
        if reading:
            return d.valid_mass is None and d.chances == reading.chances
        if d.valid_mass is None or (d.draw is None and isinstance(game, TwoByTwo)):
            return False
        return d.valid_mass >= 0 and (bool(d.prediction) or not prompt.form.predicts)

    def could_ask(self, decision: Decision, role: Role, entries: Mapping[str, Entry]) -> bool:
        for _, asked in decision.asked:
            is_scored = {attempt.key: not attempt.reading for attempt in asked.attempts}
            is_scored |= {asked.low_scores: True} if asked.low_scores else {}
            if any(bool(entries[key].completion.scores) != each for key, each in is_scored.items()):
                return False
        scores = entries[decision.attempts[-1].key].completion.scores
        is_two_by_two = scores and decision.p_cooperate is not None
        return not is_two_by_two or len(scores or ()) == len(role.prompt.form.answers)


def _name_of(source: Source) -> str:
    """Name a player after its model as written: draws go by name, not by where a link points."""
    last_part = Path(source.model).name
    if source.folder and last_part in ("", ".."):
        last_part = source.folder.name
    with values.under("name"):
        return values.name(last_part)


@lru_cache(maxsize=256)
def _reworded(prompt: Prompt, keys: tuple[tuple[str, Any], ...]) -> Prompt:
    """Return one object for equal prompts, since it keeps what is worked out of it."""
    return changed(prompt, dict(keys)) if keys else prompt


def _fits(done: StepRecord, step: Step) -> bool:
    told, answered = done.status == "told", done.answer is not None
    return (
        done.name == step.name
        and told == bool(step.given) == (not done.attempts)
        and answered == (done.status != "unread")
        and (done.action is not None) == (answered and step.kind == "prediction")
        and (done.expected is None) == (step.expect is None)
    )


def _unsent_warnings(
    name: str, source: Source, given: Mapping[str, Any], around: Surroundings
) -> Iterator[str]:
    for key, neutral in NEUTRAL.items():
        if key in source.omit and (key in around.varied or given.get(key, neutral) != neutral):
            yield f"{name} omits {key}, so it plays at its server's own, and not at the one given."
    if "max_tokens" in source.omit:
        yield (
            f"{name} omits max_tokens, so max_new_tokens does not limit its replies, and they may "
            "take more tokens than a dry run says."
        )


def check_served(name: str, source: Source, role: Role) -> None:
    """Refuse what an experiment cannot ask of a served model."""
    if role.decoding.thinking:
        raise InputError(
            f"player {name}: thinking: it is for a local model. Set thinking = false for this "
            "player, and ask its server for reasoning in extra_body."
        )
    if role.decoding.top_k and "top_k" in json.loads(source.extra_body):
        raise InputError(f"player {name}: top_k is in extra_body too. Remove it there.")
    if role.prompt.opening and role.decoding.mode != "choice" and not role.prompt.raw:
        raise InputError(
            f"opening: {name} is served, and a server cannot be given one for a free reply."
        )
