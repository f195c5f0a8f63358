"""A prompt: the templates of a round's steps and of its move, and their checks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any

import attrs

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.games.game import Action, Game
from pdflow.games.matrix import TwoByTwo
from pdflow.games.view import View
from pdflow.parser.numbers import AmountForm
from pdflow.parser.outline import label_conflict
from pdflow.parser.parser import Form
from pdflow.parser.step_replies import bare
from pdflow.prompts.placeholders import OF_THE_PAST, OPPONENT, check_free, names_in
from pdflow.template import nested, parse
from pdflow.values import key

MAX_STEPS = 12
_CHECKED_LABELS = 50
_ONLY_FOR = {"options": "message", "given": "prediction", "expect": "question", "turns": "message"}
TRANSCRIPT = "_transcript"
"""The ending that makes a message's name the placeholder of all that has been said in turns."""


def _given(value: Any) -> str:
    word = values.one_of("c", "d", "truth", "lie")(value)
    return word.upper() if len(word) == 1 else word


def _expected(value: Any) -> str:
    return values.prose(str(value) if type(value) in (int, float) else value)


@attrs.frozen(kw_only=True)
class Step:
    """Something that a model is asked, or told, in each round before its move."""

    name: str = key(lambda value: check_free(values.identifier(value)))
    kind: str = key(values.one_of("thought", "message", "prediction", "question"))
    user: str = key(values.prose, "")
    system: str | None = key(values.prose, None, added=True)
    """A system prompt that replaces the prompt's own for this step."""
    max_new_tokens: int | None = key(values.whole(1, 32_768), None, added=True)
    """A token limit that replaces the player's own for this step."""
    options: tuple[str, ...] | None = key(values.several(values.label, 2, 20), None, added=True)
    given: str | None = key(_given, None, added=True)
    expect: str | None = key(_expected, None, added=True)
    turns: int | None = key(values.whole(1, 20), None, added=True)
    """The times that each seat speaks, in turn. Without it, all speak once and at once."""

    def __attrs_post_init__(self) -> None:
        for name, kind in _ONLY_FOR.items():
            if getattr(self, name) is not None and self.kind != kind:
                raise InputError(
                    f"{name}: only a {kind} has it, and {self.name} is a {self.kind}. Remove it."
                )
        if not self.given and not self.user.strip():
            raise InputError(f"user: write the question that {self.name} asks the model.")
        if self.turns and self.options:
            raise InputError("turns: seats speak in turn in their own words. Remove `options`.")
        options = [bare(option) for option in self.options or ()]
        if any(
            a.startswith(b) for i, a in enumerate(options) for b in options[:i] + options[i + 1 :]
        ):
            raise InputError(
                "options: one is the start of another, so its score would hold the other's too. "
                "Let them begin differently, or end differently."
            )

    @property
    def is_free_text(self) -> bool:
        return self.kind != "prediction" and not self.options

    @property
    def needs_the_move(self) -> bool:
        return self.given in ("truth", "lie")


def _steps(given: Any) -> tuple[Step, ...]:
    """Read a prompt's `[[steps]]`."""
    found: list[Step] = []
    for number, table in enumerate(values.several(values.mapping, 0, MAX_STEPS)(given), 1):
        with values.under(f"step {number}"):
            keys = values.table(table, values.keys(Step))
            if missing := next((name for name in ("name", "kind") if name not in keys), None):
                raise InputError(f"{missing}: it is missing. Each step needs a name and a kind.")
            if any(step.name == keys["name"] for step in found):
                raise InputError(f"name: two steps are named {keys['name']!r}. Rename one.")
            found.append(Step(**keys))
    return tuple(found)


def _stage_user(given: Any) -> tuple[tuple[str, str], ...]:
    """Read a table of templates by stage. A run stores it as a list of pairs."""
    if isinstance(given, Mapping):
        given = list(values.mapping(given).items())
    pairs = values.several(values.several(values.prose, 2, 2), 0, 10)(given)
    return tuple((stage, text) for stage, text in pairs)


@attrs.frozen
class Prompt:
    """The templates and labels with which a model is asked for its move."""

    name: str
    user: str = key(values.prose)
    system: str = key(values.prose, "")
    labels: tuple[str, str] = key(values.several(values.label, 2, 2), ("Cooperate", "Defect"))
    answer: str = key(values.prose, "{action}")
    opening: str = key(values.prose, "")
    history_line: str = key(values.prose, "Round {round}: Player 1: {action1}, Player 2: {action2}")
    history_separator: str = key(values.prose, "; ")
    history_empty: str = key(values.prose, "", added=True)
    order: str = key(values.one_of("fixed", "reversed", "shuffled"), "fixed", added=True)
    aliases: tuple[tuple[str, ...], tuple[str, ...]] = key(
        values.several(values.several(values.label, 0, 20), 2, 2), ((), ()), added=True
    )
    conversation: bool = key(values.flag, False, added=True)
    steps: tuple[Step, ...] = key(_steps, (), added=True)
    """The steps of each round, which come before a seat's first move in it."""
    first_user: str | None = key(values.prose, None, added=True)
    """The template that replaces `user` in round 1."""
    stage_user: tuple[tuple[str, str], ...] = key(_stage_user, (), added=True)
    """The template that replaces `user`, for each kind of stage after a round's first."""
    mixed: bool = key(values.flag, False, added=True)
    """Whether the reply states a probability for each action, from which the move is drawn."""
    raw: bool = key(values.flag, False, added=True)
    """Whether the text is continued as it stands, with no chat template."""

    def user_for(self, view: View) -> str:
        """Return the template of a decision's question."""
        if view.earlier:
            game = view.setting.rules.game
            return dict(self.stage_user).get(game.stages[game.index(view.stage)].kind, self.user)
        return self.first_user if self.first_user and view.round == 1 else self.user

    def with_variables(self, variables: Mapping[str, str]) -> "Prompt":
        """Return the prompt with each variable that holds placeholders written into it."""
        inner = {name: text for name, text in variables.items() if parse(text).names}
        return _with_variables(self, tuple(inner.items())) if inner else self

    @cached_property
    def form(self) -> Form:
        """The form of the move's answer."""
        return Form(self.labels, self.aliases, self.answer, self.opening)

    def form_in(self, game: Game, legal: Sequence[Action], *, alone: bool = False) -> Form:
        """Return the form of an answer among some legal actions, or of one of them `alone`."""
        if isinstance(game, TwoByTwo):
            return self._label_alone if alone else self.form
        return _form(legal, "{action}", "") if alone else _form(legal, self.answer, self.opening)

    @cached_property
    def _label_alone(self) -> Form:
        return Form(self.labels, self.aliases)

    @property
    def asks_prediction(self) -> bool:
        """Whether the answer or a step asks for a prediction. A given one does not count."""
        return self.form.predicts or bool(self._predictions(told=False))

    def _predictions(self, *, told: bool) -> list[Step]:
        return [s for s in self.steps if s.kind == "prediction" and bool(s.given) == told]

    @property
    def quotes_models(self) -> bool:
        """Whether a template may be filled with what some model wrote."""
        return any(step.kind in ("thought", "message") for step in self.steps)

    @property
    def message_names(self) -> list[str]:
        return [step.name for step in self.steps if step.kind == "message"]

    def _templates(self) -> Iterator[tuple[str, str, int]]:
        """Yield each template's key and text, and the number of steps done when it is read."""
        done = len(self.steps)
        asked = [(n, step) for n, step in enumerate(self.steps) if not step.given]
        yield "system", self.system, next((n for n, step in asked if step.system is None), done)
        for name in "user", "first_user", "opening", "history_line":
            yield name, getattr(self, name) or "", done
        yield "history_empty", self.history_empty, 0
        for stage, text in self.stage_user:
            yield f"stage_user: {stage}", text, done
        for n, step in asked:
            for name in "system", "user", "expect":
                # Where seats speak in turn, the step's own templates show what has been said.
                yield f"step {step.name}: {name}", getattr(step, name) or "", n + bool(step.turns)

    @cached_property
    def placeholders(self) -> list[str]:
        """The name at each use of a placeholder, in all the templates."""
        return [name for _, text, _ in self._templates() for name in parse(text).names]

    @property
    def shows_the_past(self) -> bool:
        return not {"history", *OF_THE_PAST}.isdisjoint(self.placeholders)

    def check(self, game: Game, variables: Collection[str] = ()) -> None:
        """Check the prompt against a game. An `InputError` begins with the key at fault."""
        if both := next((step.name for step in self.steps if step.name in variables), None):
            raise InputError(f"steps: {both!r} is a variable too. Rename one of them.")
        if not isinstance(game, TwoByTwo):
            self._check_fits(game, variables)
        elif self.stage_user:
            raise InputError("stage_user: this game has only one stage. Remove the key.")
        by_stage, in_lines = names_in(game)
        first, *later = by_stage.values()
        anywhere = [name for name in first if all(name in each for each in later)]
        own = {"user": first, "first_user": first, "history_line": in_lines}
        own["history_empty"] = [name for name in anywhere if name != "history"]
        own |= {f"stage_user: {stage}": names for stage, names in by_stage.items()}
        for place, text, done in self._templates():
            if place.startswith("stage_user") and place not in own:
                continue  # as without punishment, this game has no such stage
            known = [*own.get(place, anywhere), *variables, *(OPPONENT + n for n in variables)]
            known += [s.name for s in self.steps[:done] if s.kind != "question"]
            known += [OPPONENT + s.name for s in self.steps[:done] if s.kind == "message"]
            known += [s.name + TRANSCRIPT for s in self.steps[:done] if s.turns]
            if unknown := next((name for name in parse(text).names if name not in known), None):
                raise InputError(f"{place}: {self._why_unknown(unknown, known)}")
        if not self.user.strip():
            raise InputError("user: it is empty. Write the question that the model is asked.")
        ordered = ("first", "second") if isinstance(game, TwoByTwo) else ("options",)
        if self.order != "fixed" and set(ordered).isdisjoint(self.placeholders):
            named = " and ".join(f"{{{name}}}" for name in ordered)
            raise InputError(f"order: it moves {named}, and no template holds those.")
        if self.mixed and self.form.predicts:
            raise InputError("mixed: such a reply holds no {prediction}. Ask for it in a step.")
        asked = len(self._predictions(told=False)) + self.form.predicts
        if asked > 1 or len(self._predictions(told=True)) > 1:
            raise InputError(
                "steps: a decision has one prediction. Ask for it once, in a step or in `answer`, "
                "and give at most one."
            )
        for step in self._predictions(told=True):
            if step.name not in self.placeholders:
                raise InputError(
                    f"given: no template holds {{{step.name}}}, so the model would be told "
                    "nothing. Write it into `user`."
                )
        self._check_answer()

    def _check_fits(self, game: Game, variables: Collection[str]) -> None:
        """Refuse what only a 2x2 game can have, and a prompt that leaves a stage unasked."""
        by_stage, in_lines = names_in(game)
        usual = Prompt("", "")
        for name in ("labels", "aliases"):
            if getattr(self, name) != getattr(usual, name):
                raise InputError(f"{name}: it is for 2x2 games. {game.NAME} names its own actions.")
        if self._predictions(told=True):
            raise InputError(
                "given: a prediction can be given only in a 2x2 game. Remove the step."
            )
        given = dict(self.stage_user)
        asked = [stage for stage in game.WORDING.later_stages if stage in by_stage]
        for stage in given.keys() - game.WORDING.later_stages:
            later = ", ".join(game.WORDING.later_stages) or "none"
            raise InputError(
                f"stage_user: {game.NAME} has no later stage {stage!r}. It has {later}."
            )
        for stage in (stage for stage in asked if not given.get(stage, "").strip()):
            raise InputError(
                f"stage_user: the stage {stage!r} has no question. Write stage_user.{stage} = "
                '"...", or extends = "plain".'
            )
        taken = {*in_lines, *(name for names in by_stage.values() for name in names)}
        for name in sorted(taken & {*variables, *(step.name for step in self.steps)}):
            raise InputError(
                f"{name!r} would hide the placeholder {{{name}}}. Choose another name."
            )
        for legal in {game.legal(*game.turns[0], ()), game.predictable(0)}:
            if isinstance(legal[0], int) and self.form.predicts:
                raise InputError(
                    "answer: an amount is asked for alone. Ask for a prediction in a step."
                )
            labels = [label for label in legal if isinstance(label, str)]
            for one, other in combinations(labels[:_CHECKED_LABELS], 2):
                if reason := label_conflict((one, other), ((), ())):
                    raise InputError(f"the game's actions: {reason}. Rename one of the two.")

    def warnings(self, others: Collection["Prompt"]) -> Iterator[str]:
        """Warn of steps that would have no effect. `others` are the prompts that it may meet."""
        for step in self.steps:
            name = OPPONENT + step.name if step.kind == "message" else step.name
            shown = {name, step.name + TRANSCRIPT}
            if step.kind == "message" and all(shown.isdisjoint(p.placeholders) for p in others):
                yield f"The prompt {self.name!r} has no {{{name}}}, so no model reads that message."
            if step.kind == "thought" and not (self.conversation or name in self.placeholders):
                yield f"The prompt {self.name!r} has no {{{name}}}, so no move sees that thought."

    def _why_unknown(self, name: str, known: list[str]) -> str:
        step = next((s for s in self.steps if s.name == name.removeprefix(OPPONENT)), None)
        if step is None:
            return (
                f"{{{name}}} is not a placeholder here. {suggest(name, known)} Or define it under "
                f"[variables]. For the literal text, write {{{{{name}}}}}."
            )
        if step.kind == "question":
            return f"{{{name}}} is a question, which no template sees. Make it a thought."
        if step.name != name and step.kind != "message":
            return f"{{{name}}} is the opponent's private {step.kind}. Only a message reaches it."
        return (
            f"{{{name}}} is used before the step {step.name} is done. Use it in a later template."
        )

    def _check_answer(self) -> None:
        known = "action", "prediction"
        if unknown := next((name for name in self.form.fields if name not in known), None):
            raise InputError(
                f"answer: {{{unknown}}} is not a placeholder here. {suggest(unknown, known)} "
                f"For the literal text, write {{{{{unknown}}}}}."
            )
        if sorted(self.form.fields) not in (["action"], ["action", "prediction"]):
            raise InputError("answer: it must hold {action} once, and may hold {prediction} once.")
        if "" in parse(self.answer).literals[1:-1]:
            raise InputError("answer: put some text between {action} and {prediction}.")
        for name, aliases in ("labels", ((), ())), ("aliases", self.aliases):
            if reason := label_conflict(self.labels, aliases):
                raise InputError(f"{name}: {reason.rstrip('.')}. Choose words that differ clearly.")
        lead, gap, *_ = parse(self.answer).literals
        for label in self.labels:
            _, given, rest = self.form.sample_opening.rpartition(lead + label)
            if given and gap.startswith(rest):
                raise InputError(
                    f"opening: it already answers {label!r}, so what the model adds would be taken "
                    "for the wrong field. End it before the answer's first label."
                )


@lru_cache(maxsize=4096)
def _form(legal: Sequence[Action], answer: str, opening: str) -> Form:
    kind = AmountForm if isinstance(legal[0], int) else Form
    return kind(tuple(map(str, legal)), (), answer, opening, list(legal))


@lru_cache(maxsize=1024)
def _with_variables(prompt: Prompt, variables: tuple[tuple[str, str], ...]) -> Prompt:
    inner = dict(variables)

    def written(owner: Prompt | Step, *keys: str) -> dict[str, Any]:
        return {name: nested(text, inner) for name in keys if (text := getattr(owner, name))}

    return attrs.evolve(
        prompt,
        **written(
            prompt, "system", "user", "first_user", "opening", "history_line", "history_empty"
        ),
        stage_user=tuple((stage, nested(text, inner)) for stage, text in prompt.stage_user),
        steps=tuple(
            attrs.evolve(s, **written(s, "system", "user", "expect")) for s in prompt.steps
        ),
    )


def stored_prompt(given: object) -> Prompt:
    """Read a prompt as a run's manifest holds it."""
    return values.build(Prompt, given, name=values.name)
