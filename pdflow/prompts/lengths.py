"""How long a prompt can grow, worked out without writing it."""

from collections.abc import Mapping

from pdflow.games.rules import Rules
from pdflow.prompts.placeholders import IN_LINES, Scene
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.template import parse


def longest_prompt(prompt: Prompt, rules: Rules, lengths: Mapping[str, int]) -> int:
    """About the most characters that a game's past takes up, with the texts of `lengths`.

    Those go by placeholder. What the models write is not counted.
    """
    shown = min(rules.rounds, rules.history_window or rules.rounds)
    history = shown * (_longest_line(prompt, rules, shown, lengths) + len(prompt.history_separator))

    def put_in(text: str, history: int) -> int:
        return sum(history if n == "history" else lengths.get(n, 0) for n in parse(text).names)

    asked = [(prompt.system, prompt.user, prompt.opening)]
    asked += [(prompt.system if s.system is None else s.system, s.user, "") for s in prompt.steps]
    last = max(sum(put_in(text, history) for text in texts) for texts in asked)
    if not prompt.conversation:
        return last
    turns = (text for _, *texts in asked for text in texts)
    return last + (shown - 1) * sum(len(text) + put_in(text, history // 2) for text in turns)


def _longest_line(prompt: Prompt, rules: Rules, round: int, lengths: Mapping[str, int]) -> int:
    line = parse(prompt.history_line)
    scenes = (Scene(rules, prompt.labels, 1, round, (rules.rounds,) * 4, n) for n in range(4))
    own = max(sum(len(str(IN_LINES[n](s))) for n in line.names if n in IN_LINES) for s in scenes)
    return own + sum(map(len, line.literals)) + sum(lengths.get(n, 0) for n in line.names)
