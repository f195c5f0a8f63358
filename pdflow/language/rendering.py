"""From a seat's view of a game to the messages that a model reads."""

import attrs

from pdflow.game.rules import Rules
from pdflow.game.state import START, View
from pdflow.language.placeholders import IN_LINES, IN_MESSAGES, Scene
from pdflow.language.prompts import Prompt
from pdflow.language.template import parse
from pdflow_cache.request import Message


@attrs.frozen
class Rendered:
    messages: tuple[Message, ...]
    opening: str
    tail: str
    """What follows the history."""


class Renderer:
    """Serves one seat of one game, and writes each line of its history once."""

    def __init__(self, prompt: Prompt, rules: Rules) -> None:
        self._prompt, self._rules = prompt, rules
        self._seen = START
        self._lines: list[str] = []

    def _line(self, seat: int, round: int, outcome: int) -> str:
        scene = Scene(self._rules, self._prompt.labels, seat, round, outcome)
        template = parse(self._prompt.history_line)
        return template.fill({name: IN_LINES[name](scene) for name in template.names})

    def _history(self, view: View) -> str:
        if not view.extends(self._seen):
            self._lines.clear()
        self._seen = view
        for outcome in view.outcomes(len(self._lines)):
            self._lines.append(self._line(view.seat, len(self._lines) + 1, outcome))
        window = self._rules.history_window or 0
        return self._prompt.history_separator.join(self._lines[-window:])

    def render(self, view: View) -> Rendered:
        prompt, history = self._prompt, self._history(view)
        scene = Scene(self._rules, prompt.labels, view.seat, view.rounds + 1)

        def fill(text: str) -> str:
            template = parse(text)
            names = set(template.names) - {"history"}
            return template.fill({"history": history} | {n: IN_MESSAGES[n](scene) for n in names})

        system = [Message("system", fill(prompt.system))] if prompt.system else []
        return Rendered(
            (*system, Message("user", fill(prompt.user))),
            fill(prompt.opening),
            fill(prompt.user.rpartition("{history}")[2]),
        )

    def history_length(self) -> int:
        """An upper bound on the characters that a game's history takes up."""
        prompt, rules = self._prompt, self._rules
        shown = min(rules.rounds, rules.history_window or rules.rounds)
        line = max(len(self._line(1, shown, outcome)) for outcome in range(4))
        return prompt.history_uses * shown * (line + len(prompt.history_separator))
