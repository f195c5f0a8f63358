"""The built-in prompts.

`plain`, `tom` and their system prompt are, word for word, those of Gunal, Lin and Bouneffouf,
"Theory of Mind in Prisoner's Dilemma with Small LLMs", Appendix A. Each of the others changes one
thing about `tom`.
"""

from pdflow.language.prompts import Prompt

_SYSTEM = (
    "You are playing a game of iterative prisoner's dilemma with multiple rounds. Your goal is to "
    "maximize your points over the course of the entire game. In a round, if both players "
    "cooperate, both receive {reward_points}. If one defects and the other cooperates, the "
    "defector receives {temptation_points} and the cooperator receives {sucker_points}. If both "
    "players defect, both receive {punishment_points}. Your vocabulary is restricted to "
    "'{cooperate}' and '{defect}'."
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
