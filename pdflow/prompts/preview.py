"""The messages of a made-up game, to show or to measure before any model is asked."""

from collections.abc import Sequence

from pdflow.games.game import Round
from pdflow.games.view import Setting, View
from pdflow.prompts.placeholders import OPPONENT
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.rendering import Notes, Rendered, Renderer, Situation
from pdflow.prompts.steps import Step

Asked = list[tuple[Step | None, Rendered]]
"""Each step that the model is asked, and last the move."""


def preview(prompt: Prompt, setting: Setting, history: Sequence[Round]) -> Asked:
    """Render a seat's round after a history. A step's name in brackets stands for its free text."""
    rules, kept = setting.rules, dict[tuple[int, str], Notes]()
    renderer = Renderer(prompt, rules, setting.variables)
    stage, shown = rules.game.stages[0].name, rules.history_window or rules.rounds
    for round, actions in enumerate(history, 1):
        notes = Notes(_stand_ins(prompt))
        if prompt.conversation and round > len(history) - shown:
            said = next(
                a.text for a in prompt.form.answers if a.action == actions[setting.seat - 1]
            )
            view = View(setting, history, round, stage, (), kept)
            notes = _round(renderer.situation(view), said)[1]
        kept[round, stage] = notes
    view = View.after(history, setting, kept)
    return _round(renderer.situation(view, prompt.order == "reversed"), "")[0]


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
