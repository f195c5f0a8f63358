"""What must hold between the parts of a design.

A file and a stored run both pass `check`. Only a new experiment must pass `check_comparisons`.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import combinations
from operator import eq

import attrs

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.experiment.conditions import Condition, Role
from pdflow.experiment.design import Design
from pdflow.experiment.factors import KEYS, nearest_key
from pdflow.games.rules import Rules
from pdflow.players.player import Decoding, StrategyPlayer
from pdflow.prompts.builtin import states_the_dilemma
from pdflow.prompts.lengths import longest_prompt
from pdflow.prompts.placeholders import OPPONENT, SYMMETRIC
from pdflow.prompts.prompt import Prompt

MAX_CONDITIONS = 1_000
MAX_GAMES = 1_000_000
MAX_ROUNDS = 20_000_000
MAX_MODEL_ROUNDS = 10_000
MAX_HISTORY_CHARACTERS = 1_000_000


def check(design: Design) -> Design:
    for kind, named in ("players", design.players), ("prompts", design.prompts):
        if twice := _repeated(each.name.casefold() for each in named):
            raise InputError(f"{kind}: two are named {twice!r}. Give each a name of its own.")
    if not design.pairs:
        raise InputError(
            "players: no two of them meet. Add a player, or change pairings or self_play."
        )
    if design.baseline not in (None, *design.prompt):
        remedy = suggest(str(design.baseline), design.prompt)
        raise InputError(f"baseline: {design.baseline!r} is not among `prompts`. {remedy}")
    _check_size(design)
    with values.under("vary"):
        _check_factors(design)
    _check_conditions(design)
    _check_variables_are_used(design)
    with values.under("vary"):
        for factor in design.factors:
            with values.under(factor.name):
                _check_levels_differ(design, factor.name, _as_written)
    return design


def check_comparisons(design: Design) -> None:
    """Refuse a comparison whose sides cannot differ, since it would be reported as no change."""
    _check_prompts_differ(design)
    with values.under("vary"):
        for factor in design.factors:
            with values.under(factor.name):
                _check_levels_differ(design, factor.name, _as_played)


def variable_names(design: Design) -> list[str]:
    """The variables that are defined anywhere: for all, by a factor, or for some player."""
    groups = (each.variables for each in (design, *design.factors, *design.players))
    return list(dict.fromkeys(name for group in groups for name in group))


def _repeated(names: Iterable[str]) -> str | None:
    listed = list(names)
    return next((name for name in listed if listed.count(name) > 1), None)


def _check_size(design: Design) -> None:
    """Before any condition is resolved, so that a huge product is refused at once."""
    sizes = [len(design.prompts), *(len(factor.levels) for factor in design.factors)]
    if (count := math.prod(sizes)) > MAX_CONDITIONS:
        raise InputError(
            f"vary: the prompts and levels make {' x '.join(map(str, sizes))} = {count:,} "
            f"conditions, past the limit of {MAX_CONDITIONS:,}. Remove a factor or some levels."
        )
    games = count * len(design.pairs) * design.schedule.games
    if games > MAX_GAMES or design.round_count > MAX_ROUNDS:
        raise InputError(
            f"games: {games:,} games{f' in {count:,} conditions' * bool(design.factors)}, with "
            f"{design.round_count:,} rounds in all, pass the limit of {MAX_GAMES:,} games and "
            f"{MAX_ROUNDS:,} rounds in a run. Lower games or rounds"
            f"{', or vary less' * bool(design.factors)}."
        )
    if len(design.conditions) < count:
        raise InputError("prompts: two conditions get one name. Leave , and = out of a prompt's.")


def _check_factors(design: Design) -> None:
    """A factor that reaches nobody would be reported as having no effect."""
    if twice := _repeated(factor.name.casefold() for factor in design.factors):
        raise InputError(f"two factors are named {twice!r}. Rename one.")
    if twice := _repeated(name for factor in design.factors for name in factor.keys):
        raise InputError(f"two factors set {twice}. Leave it to one of them.")
    for name in (name for factor in design.factors for name in factor.keys):
        if name in KEYS and name in variable_names(design):
            raise InputError(f"{name}: it is both a key and a variable. Rename the variable.")
        if name in values.keys(Decoding) | values.keys(Prompt) and all(
            name in model.unvaried for model in design.models.values()
        ):
            why = "every model sets its own" if design.models else "no model plays"
            raise InputError(f"{name}: it would change nothing, since {why}.")
        if name not in KEYS and all(name in player.variables for player in design.players):
            raise InputError(f"{name}: it would change nothing, since every player has its own.")


def _as_written(design: Design, condition: Condition) -> Iterator[object]:
    """Yield a condition's settings. A variable counts only where some model reads it."""
    yield condition.rules, condition.roles
    for reader, opponent in _meetings(design):
        given = condition.variables_of(design.player[reader], design.player[opponent])
        yield [given.get(name) for name in condition.roles[reader].prompt.placeholders]


def _as_played(design: Design, condition: Condition) -> Iterator[object]:
    """Yield a condition's settings, less those that bear on no game."""
    roles = {name: _role_as_played(role) for name, role in condition.roles.items()}
    rules, prompts = condition.rules, [role.prompt for role in roles.values()]
    used = {name for prompt in prompts for name in prompt.placeholders}
    looks_back = used & {"history", "rounds_shown"} or any(p.conversation for p in prompts)
    hides = looks_back and (rules.history_window or rules.rounds) < rules.rounds - 1
    if not hides and "history_window" not in used:
        rules = attrs.evolve(rules, history_window=None)
    return _as_written(design, attrs.evolve(condition, rules=rules, roles=roles))


def _role_as_played(role: Role) -> Role:
    """Reset the decoding keys and templates that have no say in what the model is asked."""
    decoding, idle = role.decoding, set[str]()
    if decoding.mode == "choice" and not role.writes:
        idle |= {"max_new_tokens", "retries", "on_invalid"}
        idle |= set() if decoding.thinking else {"top_p", "top_k"}
    if not decoding.temperature:
        idle |= {"top_p", "top_k", "retries"}
    usual = {name: getattr(Decoding(), name) for name in idle}
    return Role(_prompt_as_read(role.prompt), attrs.evolve(decoding, **usual))


@lru_cache(maxsize=256)
def _prompt_as_read(prompt: Prompt) -> Prompt:
    """Leave out a prompt's name, and the templates of a history that it never shows."""
    if "history" not in prompt.placeholders:
        prompt = attrs.evolve(prompt, history_line="", history_separator="", history_empty="")
    return attrs.evolve(prompt, name="")


def _check_prompts_differ(design: Design) -> None:
    """Prompts are compared at each level, for each model that has no prompt of its own."""
    reader = next((name for name, _ in _meetings(design) if not design.models[name].prompt), None)
    if reader is None:
        return
    seen: dict[object, str] = {}
    for condition in design.conditions.values():
        prompt = _prompt_as_read(condition.roles[reader].prompt)
        first = seen.setdefault((prompt, *condition.levels.values()), condition.prompt)
        if first == condition.prompt:
            continue
        both = f"{first!r} and {condition.prompt!r}"
        one, other = (_prompt_as_read(design.prompt[name]) for name in (first, condition.prompt))
        if one == other:
            raise InputError(
                f"prompts: {both} are the same prompt, so comparing them can show nothing. "
                "Change or remove one."
            )
        keys = [key for key in values.keys(Prompt) if getattr(one, key) != getattr(other, key)]
        raise InputError(
            f"vary: under {condition.name.partition(',')[2]}, the prompts {both} become the same, "
            f"since [vary] overwrites what tells them apart: {', '.join(keys)}. List one prompt, "
            "or vary a variable that both templates hold."
        )


def _check_levels_differ(
    design: Design, factor: str, settings: Callable[[Design, Condition], Iterator[object]]
) -> None:
    """Two levels may be written differently, and still make the same games."""
    under: dict[str, list[Condition]] = {}
    for condition in design.conditions.values():
        under.setdefault(condition.levels[factor], []).append(condition)
    for one, other in combinations(under, 2):
        sides = (
            (part for condition in under[level] for part in settings(design, condition))
            for level in (one, other)
        )
        if all(map(eq, *sides)):
            raise InputError(
                f"the levels {one!r} and {other!r} make the same games: what they set is already "
                "so, has no say in this experiment, or players' own values stand in its place. "
                "Change or remove one."
            )


def _meetings(design: Design) -> Iterator[tuple[str, str]]:
    """Each model, with each of its opponents."""
    return ((a, b) for pair in design.pairs for a, b in (pair, pair[::-1]) if a in design.models)


def _check_conditions(design: Design) -> None:
    names, seen = variable_names(design), set[object]()
    if not design.models:
        for prompt in design.prompts:
            with values.under(f"prompt.{prompt.name}"):
                prompt.check(names)
    meetings = list(_meetings(design))
    for condition in design.conditions.values():
        lengths = _lengths(design, condition)
        for role in condition.roles.values():
            place = f"prompt.{role.prompt.name}" + f", under {condition.name}" * bool(
                design.factors
            )
            if (alike := (role.prompt, condition.rules, *lengths.items())) in seen:
                continue
            seen.add(alike)
            with values.under(place):
                role.prompt.check(names)
                _check_states(role.prompt, condition.rules)
            _check_length(role.prompt, condition.rules, lengths)
        if names or any(role.prompt.steps for role in condition.roles.values()):
            for reader, opponent in meetings:
                _check_meeting(design, condition, names, reader, opponent)


def _check_states(prompt: Prompt, rules: Rules) -> None:
    remedy = 'Use the prompt "neutral", which states any game, or {points_CD} and its like.'
    if not rules.payoffs.is_symmetric and SYMMETRIC.keys() & prompt.placeholders:
        raise InputError(f"it states one set of payoffs, and the seats' differ. {remedy}")
    if rules.payoffs.lower_is_better and states_the_dilemma(prompt):
        raise InputError(f"it asks for the most points, but lower_is_better. {remedy}")


def _lengths(design: Design, condition: Condition) -> dict[str, int]:
    """By placeholder, of the longest text that the experiment itself gives it for any player."""
    says = max(len(p.says) if isinstance(p, StrategyPlayer) else 0 for p in design.players)
    found: dict[str, int] = {}

    def note(name: str, length: int) -> None:
        found[name] = max(found.get(name, 0), length)

    for name, text in (i for each in (condition, *design.players) for i in each.variables.items()):
        note(name, len(text))
        note(OPPONENT + name, len(text))
    for step in (step for role in condition.roles.values() for step in role.prompt.steps):
        note(step.name, max(map(len, step.options or [""])))
        note(OPPONENT + step.name, max(found[step.name], says))
    return found


def _check_length(prompt: Prompt, rules: Rules, lengths: dict[str, int]) -> None:
    if (
        rules.rounds > MAX_MODEL_ROUNDS
        or longest_prompt(prompt, rules, lengths) > MAX_HISTORY_CHARACTERS
    ):
        raise InputError(
            f"rounds: a model's game may have {MAX_MODEL_ROUNDS:,} rounds, and its history "
            f"{MAX_HISTORY_CHARACTERS:,} characters. Lower rounds, or set history_window"
            f"{', or shorten the variables and messages that it shows' * any(lengths.values())}."
        )


def _check_meeting(
    design: Design, condition: Condition, names: list[str], reader: str, opponent: str
) -> None:
    prompt = condition.roles[reader].prompt
    given = condition.variables_of(design.player[reader], design.player[opponent])
    for used in prompt.placeholders:
        if (name := used.removeprefix(OPPONENT)) in names and used not in given:
            raise InputError(
                f"prompt.{prompt.name}: {{{used}}} has no value, since "
                f"{reader if name == used else opponent} has no {name}. Give that player one, or "
                "all of them one under [variables]."
            )
    if opponent not in condition.roles:
        return
    theirs = condition.roles[opponent].prompt
    where = f"{reader} and {opponent} meet under {condition.name}"
    if any(a != b for a, b in zip(prompt.message_names, theirs.message_names, strict=False)):
        raise InputError(
            f"steps: {where}, and their messages differ in name or order. Both write each message "
            "at once, so give their prompts the same ones."
        )
    waits = next((n for n, step in enumerate(prompt.steps) if step.needs_the_move), None)
    if waits is None:
        return
    if any(step.needs_the_move for step in theirs.steps):
        raise InputError(
            f"given: {where}, and each would wait for the other's move, so the truth cannot be "
            'known first. Set pairings = "models-vs-classics", or give one a prompt of its own.'
        )
    if any(s.kind == "message" and s.name in theirs.message_names for s in prompt.steps[waits:]):
        raise InputError(
            f"given: {where}, and {opponent} moves only after a message that {reader} writes "
            "after being told that move. Put the prediction after the messages."
        )


def _check_variables_are_used(design: Design) -> None:
    prompts = {r.prompt for each in design.conditions.values() for r in each.roles.values()}
    used = {name.removeprefix(OPPONENT) for prompt in prompts for name in prompt.placeholders}
    for name in variable_names(design):
        if name not in used:
            varied = any(name in factor.keys for factor in design.factors)
            raise InputError(
                f"{'vary' if varied else 'variables'}: {name}: it is {'no key, and is ' * varied}"
                f"used by no prompt that a model plays. {nearest_key(name) * varied}"
                f"Write {{{name}}} in a template, or remove it."
            )
