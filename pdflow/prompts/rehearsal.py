"""The messages of a made-up game, to show or to measure before any model is asked."""

from collections.abc import Mapping

from pdflow.games.rules import Rules
from pdflow.games.view import State, View
from pdflow.prompts.placeholders import OPPONENT
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.rendering import Notes, Rendered, Renderer, Situation
from pdflow.prompts.steps import Step

Asked = list[tuple[Step | None, Rendered]]
"""Each step that the model is asked, and last the move."""


def rehearse(
    prompt: Prompt, rules: Rules, variables: Mapping[str, str], own: str, other: str, seat: int = 1
) -> Asked:
    """A seat's round after these moves. A step's name in brackets stands for its free text."""
    renderer, state = Renderer(prompt, rules, variables), State()
    shown = rules.history_window or rules.rounds
    for round, moves in enumerate(zip(own, other, strict=True)):
        notes = Notes(_stand_ins(prompt))
        if prompt.conversation and round >= len(own) - shown:
            said = next(each.text for each in prompt.form.answers if each.action == moves[0])
            notes = _round(renderer.situation(View(state, seat)), said)[1]
        state = state.child(moves[seat - 1], moves[2 - seat], (notes, notes))
    return _round(renderer.situation(View(state, seat), prompt.order == "reversed"), "")[0]


def _stand_ins(prompt: Prompt) -> dict[str, str]:
    answers = {}
    for step in prompt.steps:
        labels = prompt.labels[step.given == "D" :] if step.kind == "prediction" else None
        for name in step.name, OPPONENT + step.name:
            answers[name] = (labels or step.options or [f"[{name}]"])[0]
    return answers


def _round(situation: Situation, move: str) -> tuple[Asked, Notes]:
    prompt, asked = situation.prompt, Asked()
    notes = Notes(_stand_ins(prompt))
    for step in (*(step for step in prompt.steps if not step.given), None):
        asked.append((step, text := situation.render(notes, step)))
        if prompt.conversation and not (step and step.kind == "question"):
            notes = notes.after(text, notes.answers[step.name] if step else text.opening + move)
    return asked, notes
