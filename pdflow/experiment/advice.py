"""The refusals and warnings for a new experiment whose findings would mislead.

None binds a stored run, so a rule here can be added or changed freely.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from operator import eq

import attrs

from pdflow import values
from pdflow.errors import InputError
from pdflow.experiment.checks import check_playable, model_matchups, variable_names
from pdflow.experiment.design import Condition, Design
from pdflow.experiment.factors import level_keys, nearest_key
from pdflow.games.game import Game
from pdflow.games.matrix import Matrix
from pdflow.players.decoding import Decoding, Role
from pdflow.prompts.builtin import states_the_dilemma
from pdflow.prompts.placeholders import CELLS, OPPONENT, SYMMETRIC
from pdflow.prompts.prompt import Prompt
from pdflow.template import parse


def check_new(design: Design) -> Design:
    """Refuse a design that cannot be played, misstates its game, or compares what cannot differ."""
    check_playable(design)
    with values.under("vary"):
        _check_factors(design)
    for condition in design.conditions.values():
        under = f", under {condition.name}" if design.factors else ""
        for role in (role for role in condition.roles.values() if not role.is_free):
            with values.under(f"prompt.{role.prompt.name}{under}"):
                _check_role(role, condition.rules.game)
    seated = {name for group in design.groups for name in group}
    for name in (name for name in design.player if design.schedule.groups and name not in seated):
        raise InputError(f"groups: {name} is in none of them. Give it a seat, or remove it.")
    if not any(player.is_custom for player in design.players):  # An agent sees every variable.
        _check_variables_are_used(design)
    _check_prompts_differ(design)
    for factor in design.factors:
        with values.under(f"vary: {factor.name}"):
            _check_levels_differ(design, factor.name)
    return design


def _check_role(role: Role, game: Game) -> None:
    if role.prompt.mixed and role.decoding.mode == "choice":
        raise InputError('mixed: the model must write its probabilities. Remove mode = "choice".')
    if isinstance(game, Matrix):
        remedy = 'Use the prompt "neutral", which states any game, or {points_CD} and its like.'
        if not game.is_symmetric and SYMMETRIC.keys() & role.prompt.placeholders:
            raise InputError(f"it states one set of payoffs, and the seats' differ. {remedy}")
        if game.lower_is_better and states_the_dilemma(role.prompt):
            raise InputError(f"it asks for the most points, but lower_is_better. {remedy}")
    elif role.decoding.on_invalid in ("cooperate", "defect"):
        raise InputError(f'on_invalid: {game.NAME} has no such action. Use "random", or another.')
    if len(game.stages[0].seats) == 1:
        shown = parse(role.prompt.user).names + parse(role.prompt.first_user or "").names
        for name in (name for name in role.prompt.message_names if OPPONENT + name in shown):
            raise InputError(
                f"user: {{{OPPONENT}{name}}} would always be empty. Only the first mover reads "
                f"`user`, and in {game.NAME} the other seat speaks after that move. Show the "
                "message in `stage_user`."
            )


def _check_factors(design: Design) -> None:
    """Refuse a factor that reaches nobody, which would be reported as having no effect."""
    for name in (name for factor in design.factors for name in factor.keys):
        if name in variable_names(design):
            raise InputError(f"{name}: it is both a key and a variable. Rename the variable.")
        if name in values.keys(Decoding) | values.keys(Prompt) and all(
            name in model.unvaried for model in design.models.values()
        ):
            why = "every model sets its own" if design.models else "no model plays"
            raise InputError(f"{name}: it would change nothing, since {why}.")
    for name in (name for factor in design.factors for name in factor.variables):
        if all(name in player.variables for player in design.players):
            raise InputError(f"{name}: it would change nothing, since every player has its own.")


def settings_by_player(design: Design, condition: Condition) -> dict[str, list[object]]:
    """Return, for each player, all of a condition that bears on how it is asked and paid."""
    roles = {name: _role_as_played(role, design) for name, role in condition.roles.items()}
    rules, prompts = condition.rules, [role.prompt for role in roles.values()]
    used = {name for prompt in prompts for name in prompt.placeholders}
    looks_back = used & {"history", "rounds_shown"} or any(p.conversation for p in prompts)
    hides = looks_back and (rules.history_window or rules.rounds) < rules.rounds - 1
    if not hides and "history_window" not in used:
        rules = attrs.evolve(rules, history_window=None)
    settings: dict[str, list[object]] = {name: [rules, roles.get(name)] for name in design.player}
    for player in (player for player in design.players if player.is_custom):
        settings[player.name] += condition.levels, condition.variables, condition.rules
    for reader, opponent in model_matchups(design):
        # A variable counts only where the model reads it.
        given = condition.variables_of(design.player[reader], design.player[opponent])
        settings[reader].append([given.get(name) for name in roles[reader].prompt.placeholders])
    return settings


def _role_as_played(role: Role, design: Design) -> Role:
    """Reset the decoding keys and templates that have no say in what the model is asked."""
    decoding, idle = role.decoding, set[str]()
    if decoding.mode == "choice" and not role.writes:
        idle |= {"max_new_tokens", "retries", "on_invalid"}
        idle |= set() if decoding.thinking else {"top_p", "top_k"}
    if not (decoding.temperature or role.is_free):
        idle |= {"top_p", "top_k", "retries"}
    usual = {name: getattr(Decoding(), name) for name in idle}
    prompt = _prompt_as_read(role.prompt, design.questions)
    return Role(prompt, attrs.evolve(decoding, **usual), role.is_free)


@lru_cache(maxsize=256)
def _prompt_as_read(prompt: Prompt, questions: frozenset[str]) -> Prompt:
    """Leave out a prompt's name, each question that is never asked, and a history never shown."""
    later = tuple((kind, text) for kind, text in prompt.stage_user if kind in questions)
    prompt = attrs.evolve(prompt, name="", stage_user=later)
    if questions == dict(later).keys():
        prompt = attrs.evolve(prompt, user="", first_user=None)
    if "history" not in prompt.placeholders:
        prompt = attrs.evolve(prompt, history_line="", history_separator="", history_empty="")
    return prompt


def _as_sent(prompt: Prompt) -> Prompt:
    """Leave out the keys that the model never sees, since they say only how its reply is read."""
    return attrs.evolve(prompt, answer="", aliases=((), ()))


def _check_prompts_differ(design: Design) -> None:
    """Refuse two prompts that are alike at some level, for a model that has none of its own."""
    readers = (name for name, _ in model_matchups(design) if design.models[name].reads_prompts)
    if (reader := next(readers, None)) is None:
        return
    seen: dict[object, str] = {}
    for condition in design.conditions.values():
        prompt = _as_sent(_prompt_as_read(condition.roles[reader].prompt, design.questions))
        first = seen.setdefault((prompt, *condition.levels.values()), condition.prompt)
        if first == condition.prompt:
            continue
        both = f"{first!r} and {condition.prompt!r}"
        written = design.prompt[first], design.prompt[condition.prompt]
        one, other = (_prompt_as_read(each, design.questions) for each in written)
        if one == other:
            raise InputError(
                f"prompts: {both} are the same prompt in all that a model reads, so comparing them "
                "can show nothing. Change or remove one."
            )
        if _as_sent(one) == _as_sent(other):
            continue  # They were written to compare two forms of the answer.
        keys = [key for key in values.keys(Prompt) if getattr(one, key) != getattr(other, key)]
        raise InputError(
            f"vary: under {condition.name.partition(',')[2]}, the prompts {both} become the same, "
            f"since [vary] overwrites what tells them apart: {', '.join(keys)}. List one prompt, "
            "or vary a variable that both templates hold."
        )


def _check_levels_differ(design: Design, factor: str) -> None:
    """Refuse two levels that make the same games, however differently they are written."""
    under: dict[str, list[Condition]] = {}
    for condition in design.conditions.values():
        under.setdefault(condition.levels[factor], []).append(condition)
    for one, other in combinations(under, 2):
        sides = (
            (settings_by_player(design, condition) for condition in under[level])
            for level in (one, other)
        )
        if all(map(eq, *sides)):
            raise InputError(
                f"the levels {one!r} and {other!r} make the same games: what they set is already "
                "so, has no say in this experiment, or players' own values stand in its place. "
                "Change or remove one."
            )


def _check_variables_are_used(design: Design) -> None:
    prompts = {r.prompt for each in design.conditions.values() for r in each.roles.values()}
    # A variable that holds placeholders is no longer named in the prompts that it is written into.
    prompts |= {
        model.prompt or prompt for model in design.models.values() for prompt in design.prompts
    }
    used = {name.removeprefix(OPPONENT) for prompt in prompts for name in prompt.placeholders}
    varied = (v for f in design.factors for level in f.levels for v in level.keys.values())
    used |= {name for text in varied if isinstance(text, str) for name in parse(text).names}
    for name in (name for name in variable_names(design) if name not in used):
        unused = "used by no prompt that a model plays. "
        remedy = f"Write {{{name}}} in a template, or remove it."
        if not any(name in factor.variables for factor in design.factors):
            raise InputError(f"variables: {name}: it is {unused}{remedy}")
        near = nearest_key(name, level_keys(design.rules.game))
        raise InputError(f"vary: {name}: it is no key, and is {unused}{near}{remedy}")


def design_warnings(design: Design) -> list[str]:
    """Return the warnings about every condition, each once."""
    found = (warning for each in design.conditions.values() for warning in _warnings(each))
    return list(dict.fromkeys(found))


def _warnings(condition: Condition) -> Iterator[str]:
    for name, role in condition.roles.items():
        if not role.writes and (role.decoding.top_p < 1 or role.decoding.top_k):
            yield f"{name} is in choice mode, where top_p and top_k have no effect."
        yield from role.prompt.warnings([each.prompt for each in condition.roles.values()])
        if not role.prompt.shows_the_past:
            seen = (
                "none of their opponent's moves" if role.prompt.conversation else "no earlier round"
            )
            yield f"The prompt {role.prompt.name!r} has no {{history}}, so models see {seen}."
    if not isinstance(payoffs := condition.rules.game, Matrix):
        return
    prompts = [role.prompt for role in condition.roles.values()]
    if payoffs.lower_is_better and (game := Matrix(payoffs.cells).name):
        yield (
            f"With lower_is_better, the points of {game} are read as penalties, which makes "
            "another game. To keep the game, write its four cells as penalties."
        )
    # Numbers under the names of a dilemma are likely meant as one, unless the game is told.
    other_game = (
        payoffs.name
        or payoffs.lower_is_better
        or not payoffs.is_symmetric
        or any(CELLS.keys() & prompt.placeholders for prompt in prompts)
    )
    called_one = any(map(states_the_dilemma, prompts))
    if not payoffs.is_dilemma and (called_one or not other_game):
        yield (
            "These payoffs make no prisoner's dilemma, which needs temptation > reward > "
            "punishment > sucker and 2 x reward > temptation + sucker."
            + (' The prompt calls the game one: "neutral" does not.' if called_one else "")
        )
