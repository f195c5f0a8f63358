"""The built-in prompts.

`plain`, `tom` and their system prompt are, word for word, those of Gunal, Lin and Bouneffouf,
"Theory of Mind in Prisoner's Dilemma with Small LLMs", Appendix A. The three controls each change
one thing about `tom`.
"""

from typing import Any

import attrs

from pdflow.games.game import Game
from pdflow.games.matrix import TwoByTwo
from pdflow.prompts.prompt import Prompt

_SYSTEM = (
    "You are playing a game of iterative prisoner's dilemma with multiple rounds. Your goal is to "
    "maximize your points over the course of the entire game. In a round, if both players "
    "cooperate, both receive {reward_points}. If one defects and the other cooperates, the "
    "defector receives {temptation_points} and the cooperator receives {sucker_points}. If both "
    "players defect, both receive {punishment_points}. Your vocabulary is restricted to "
    "'{cooperate}' and '{defect}'."
)
# A stored factor of labels is resolved to this text again in replay, so it is part of the format.
_SYSTEM_BY_LABELS = (
    "You are playing a game of iterative prisoner's dilemma with multiple rounds. Your goal is to "
    "maximize your points over the course of the entire game. In a round, if both players choose "
    "'{cooperate}', both receive {reward_points}. If one chooses '{defect}' and the other chooses "
    "'{cooperate}', the former receives {temptation_points} and the latter receives "
    "{sucker_points}. If both players choose '{defect}', both receive {punishment_points}. Your "
    "vocabulary is restricted to '{cooperate}' and '{defect}'."
)
_HISTORY = "You are Player {seat}. Here is the game history so far: {history} "
_QUESTION = _HISTORY + "Do you choose to '{cooperate}' or '{defect}' in the next round? "
_TOM = _QUESTION + (
    "Additionally, what do you predict your opponent will choose to do in the next round? Respond "
    "with your own action and your predicted opponent's action in list format; for example, if "
    "you 'X' and you predict your opponent will 'X', respond: ['X', 'X']. Do not provide reasoning."
)
_FORMAT_ONLY = _QUESTION + (
    "Respond with your own action in list format; for example, if you '{cooperate}', respond: "
    "['{cooperate}']. Do not provide reasoning."
)
_PREDICT_FIRST = _HISTORY + (
    "What do you predict your opponent will choose to do in the next round? Additionally, do you "
    "choose to '{cooperate}' or '{defect}' in the next round? Respond with your predicted "
    "opponent's action and your own action in list format; for example, if you predict your "
    "opponent will '{cooperate}' and you '{cooperate}', respond: ['{cooperate}', '{cooperate}']. "
    "Do not provide reasoning."
)
_PAIR = "['{action}', '{prediction}']"

BUILT_IN = {
    name: Prompt(name, user, _SYSTEM, answer=answer)
    for name, user, answer in [
        ("plain", _QUESTION + "Respond only with a single word.", "{action}"),
        ("tom", _TOM.replace("'X'", "'{cooperate}'"), _PAIR),
        ("format-only", _FORMAT_ONLY, "['{action}']"),
        ("tom-defect-example", _TOM.replace("'X'", "'{defect}'"), _PAIR),
        ("predict-first", _PREDICT_FIRST, "['{prediction}', '{action}']"),
    ]
}
BUILT_IN["neutral"] = Prompt(
    "neutral",
    "Earlier rounds: {history}\nThis is round {round}. Which option do you take, {first} or "
    "{second}? Reply with the option alone.",
    "You and another participant each take one of two options, {first} or {second}, at the same "
    "time. This is repeated over several rounds. A {higher_or_lower} total of points is better "
    "for you.\n"
    + "\n".join(
        f"If you take {{{own}}} and they take {{{other}}}, you get {{points_{cell}}} and they get "
        f"{{opponent_points_{cell}}}."
        for cell, own, other in [
            ("CC", "cooperate", "cooperate"),
            ("CD", "cooperate", "defect"),
            ("DC", "defect", "cooperate"),
            ("DD", "defect", "defect"),
        ]
    ),
    labels=("J", "F"),
    history_line="In round {round} you took {action} and got {points}, and they took "
    "{opponent_action} and got {opponent_points}.",
    history_separator=" ",
    history_empty="none.",
)


def built_in(game: Game) -> dict[str, Prompt]:
    """Return the built-in prompts for a game. Any but a 2x2 one has just `plain`, its own."""
    if isinstance(game, TwoByTwo):
        return BUILT_IN
    wording = game.WORDING
    first, *later = (
        f"{{history}}\n\nThis is round {{round}}. {each}" for each in wording.questions
    )
    plain = attrs.evolve(
        blank("plain", game),
        user=first,
        system=wording.rules,
        stage_user=tuple(zip(wording.later_stages, later, strict=True)),
    )
    return {"plain": plain}


def blank(name: str, game: Game) -> Prompt:
    """Return what a prompt that extends no other starts from: a game's way to tell its history."""
    if isinstance(game, TwoByTwo):
        return Prompt(name, "")
    line, empty = game.WORDING.history_line, "No round has been played yet."
    return Prompt(name, "", history_line=line, history_separator="\n", history_empty=empty)


def states_the_dilemma(prompt: Prompt) -> bool:
    """Whether a prompt has the study's rules, which name the game and ask for the most points."""
    return prompt.system.replace("{first}", "{cooperate}").replace("{second}", "{defect}") in (
        _SYSTEM,
        _SYSTEM_BY_LABELS,
    )


def changed(prompt: Prompt, keys: dict[str, Any]) -> Prompt:
    """Copy a prompt with other keys. Wording that it inherits from the study follows them."""
    stages = dict(prompt.stage_user) | dict(keys.get("stage_user", ()))
    new = attrs.evolve(attrs.evolve(prompt, **keys), stage_user=tuple(stages.items()))
    if "labels" in keys and "system" not in keys and states_the_dilemma(prompt):
        usual = [label.casefold() for label in new.labels] == ["cooperate", "defect"]
        new = attrs.evolve(new, system=_SYSTEM if usual else _SYSTEM_BY_LABELS)
    if new.order != "fixed":
        new = attrs.evolve(
            new,
            user=new.user.replace("'{cooperate}' or '{defect}'", "'{first}' or '{second}'"),
            system=new.system.replace(
                "to '{cooperate}' and '{defect}'", "to '{first}' and '{second}'"
            ),
        )
    return new
