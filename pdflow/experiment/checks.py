"""The checks that a design must pass to be played, in a new file and in a stored run alike."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import permutations
from typing import TypeVar

from pdflow import values
from pdflow.errors import InputError, suggest
from pdflow.experiment.design import Condition, Design, Primary
from pdflow.games.game import Game
from pdflow.games.matrix import TwoByTwo
from pdflow.games.rules import Rules
from pdflow.prompts.placeholders import OPPONENT
from pdflow.prompts.prompt import Prompt
from pdflow.prompts.rendering import longest_prompt
from pdflow.template import parse

H = TypeVar("H", bound=Hashable)
MAX_CONDITIONS = 1_000
MAX_GAMES = 1_000_000
MAX_ROUNDS = 20_000_000
MAX_MODEL_ROUNDS = 10_000
MAX_HISTORY_CHARACTERS = 1_000_000


def check_playable(design: Design) -> Design:
    """Refuse a design that cannot be played at all, or that passes a limit."""
    for kind, named in ("players", design.players), ("prompts", design.prompts):
        if twice := _repeated(each.name.casefold() for each in named):
            raise InputError(f"{kind}: two are named {twice!r}. Give each a name of its own.")
    with values.under("groups"):
        _check_groups(design)
    if not design.groups:
        raise InputError(
            "players: no two of them meet. Add a player, or change pairings or self_play."
        )
    if design.baseline not in (None, *design.prompt):
        remedy = suggest(str(design.baseline), design.prompt)
        raise InputError(f"baseline: {design.baseline!r} is not among `prompts`. {remedy}")
    _check_size(design)
    if twice := _repeated(factor.name.casefold() for factor in design.factors):
        raise InputError(f"vary: two factors are named {twice!r}. Rename one.")
    if twice := _repeated(name for f in design.factors for name in (*f.keys, *f.variables)):
        raise InputError(f"vary: two factors set {twice}. Leave it to one of them.")
    for game in dict.fromkeys(each.rules.game for each in design.conditions.values()):
        for player in design.players:
            with values.under(f"player {player.name}"):
                player.check(game)
    _check_conditions(design)
    with values.under("across"):
        _check_across(design)
    if design.primary:
        with values.under("primary"):
            _check_primary(design, design.primary)
    return design


def _levels_of(factor: str, design: Design) -> list[str]:
    """Return the levels of a factor that a key names. There must be something to compare."""
    if factor not in design.levels:
        remedy = suggest(factor, design.levels) if design.factors else "Define it under [vary]."
        raise InputError(f"{factor!r} is no factor. {remedy}")
    if len(design.levels[factor]) < 2:
        raise InputError(f"{factor} has only the level {design.levels[factor][0]!r}. Add more.")
    return design.levels[factor]


def _check_across(design: Design) -> None:
    for factor in design.across:
        _levels_of(factor, design)
    if twice := _repeated(design.across):
        raise InputError(f"{twice!r} stands twice. List it once.")
    treatments = [f for f, names in design.levels.items() if names[1:] and f not in design.across]
    if design.across and not treatments:
        raise InputError(
            "it names all that varies, which leaves no effect to estimate across it. Add a "
            "second prompt, or another factor."
        )


def compared_measures(game: Game) -> list[str]:
    """List the keys of the measures whose changes a report gives, the leading one first."""
    of_moves = ["p_cooperate", "coordination_rate"] if isinstance(game, TwoByTwo) else []
    return [*of_moves, *game.compared, "points_per_round"]


def _check_primary(design: Design, primary: Primary) -> None:
    with values.under("factor"):
        baseline, *levels = _levels_of(primary.factor, design)
        if primary.factor in design.across:
            raise InputError(
                f"{primary.factor} is in `across`, so it has no effect of its own. Name another."
            )
    if primary.level == baseline:
        raise InputError(
            f"level: {baseline!r} is the baseline of {primary.factor}. Name the level that is "
            f"compared with it, such as {levels[0]!r}."
        )
    if primary.level not in levels:
        remedy = suggest(primary.level, levels)
        raise InputError(f"level: {primary.level!r} is no level of {primary.factor}. {remedy}")
    first, *rest = (compared_measures(each.rules.game) for each in design.conditions.values())
    known = [measure for measure in first if all(measure in its for its in rest)]
    if primary.measure not in known:
        remedy = suggest(primary.measure, known)
        raise InputError(f"measure: {primary.measure!r} is not compared in this game. {remedy}")


def _check_groups(design: Design) -> None:
    size, groups = len(design.rules.game.seats), design.schedule.groups or ()
    for group in groups:
        if len(group) != size:
            raise InputError(f"{list(group)} has {len(group)} seats, and the game has {size}.")
        for name in (name for name in group if name not in design.player):
            raise InputError(f"{name!r} is no player. {suggest(name, design.player)}")
    if twice := _repeated(groups):
        raise InputError(f"{list(twice)} stands twice. List it once, and raise `games`.")


def variable_names(design: Design) -> list[str]:
    """List the variables that are defined anywhere: for all, by a factor, or for some player."""
    groups = (
        design.variables,
        *(f.variables for f in design.factors),
        *(p.variables for p in design.players),
    )
    return list(dict.fromkeys(name for group in groups for name in group))


def _repeated(items: Iterable[H]) -> H | None:
    """Return the first item that occurs twice, if any does."""
    return next((item for item, count in Counter(items).items() if count > 1), None)


def _check_size(design: Design) -> None:
    """Check the limits before any condition is resolved, so a huge product is refused at once."""
    sizes = [len(design.prompts), *(len(factor.levels) for factor in design.factors)]
    if (count := math.prod(sizes)) > MAX_CONDITIONS:
        raise InputError(
            f"vary: the prompts and levels make {' x '.join(map(str, sizes))} = {count:,} "
            f"conditions, past the limit of {MAX_CONDITIONS:,}. Remove a factor or some levels."
        )
    games = count * len(design.groups) * design.schedule.games
    if games > MAX_GAMES or design.decision_count > 2 * MAX_ROUNDS:
        spread = f" in {count:,} conditions" if design.factors else ""
        raise InputError(
            f"games: {games:,} games{spread}, with {design.round_count:,} rounds in all, pass the "
            f"limit of {MAX_GAMES:,} games and {MAX_ROUNDS:,} rounds of two moves in a run. Lower "
            f"games or rounds{', or vary less' if design.factors else ''}."
        )
    if len(design.conditions) < count:
        raise InputError("prompts: two conditions get one name. Leave , and = out of a prompt's.")


def model_matchups(design: Design) -> Iterator[tuple[str, str]]:
    """Return each model with each player that it meets, once."""
    pairs = (pair for group in design.groups for pair in permutations(group, 2))
    return iter(dict.fromkeys(pair for pair in pairs if pair[0] in design.models))


def _check_conditions(design: Design) -> None:
    names, seen = variable_names(design), set[object]()
    if not design.models:
        for prompt in design.prompts:
            with values.under(f"prompt.{prompt.name}"):
                prompt.check(design.rules.game, names)
    matchups = list(model_matchups(design))
    for condition in design.conditions.values():
        lengths = _lengths(design, condition)
        under = f", under {condition.name}" if design.factors else ""
        for role in (role for role in condition.roles.values() if not role.is_free):
            if (alike := (role.prompt, condition.rules, *lengths.items())) in seen:
                continue
            seen.add(alike)
            with values.under(f"prompt.{role.prompt.name}{under}"):
                role.prompt.check(condition.rules.game, names)
            _check_length(role.prompt, condition.rules, lengths)
        if names or any(role.prompt.steps for role in condition.roles.values()):
            for reader, opponent in matchups:
                _check_matchup(design, condition, names, reader, opponent)


def _lengths(design: Design, condition: Condition) -> dict[str, int]:
    """Return the length of the longest text that each placeholder can have, for any player."""
    says = max(len(player.message) for player in design.players)
    found: dict[str, int] = {}

    def note(name: str, length: int) -> None:
        found[name] = max(found.get(name, 0), length)

    tables = condition.variables, *(player.variables for player in design.players)
    for name, text in (item for table in tables for item in table.items()):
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
        also = ", or shorten the variables and messages that it shows"
        raise InputError(
            f"rounds: a model's game may have {MAX_MODEL_ROUNDS:,} rounds, and its history "
            f"{MAX_HISTORY_CHARACTERS:,} characters. Lower rounds, or set history_window"
            f"{also if any(lengths.values()) else ''}."
        )


def _check_matchup(
    design: Design, condition: Condition, names: list[str], reader: str, opponent: str
) -> None:
    """Check that a model's prompt has its values, and that two models' steps fit together."""
    prompt = condition.roles[reader].prompt
    given = condition.variables_of(design.player[reader], design.player[opponent])
    written = {**condition.variables, **design.player[reader].variables}
    others = {**condition.variables, **design.player[opponent].variables}
    written |= {OPPONENT + name: text for name, text in others.items()}
    for used in prompt.placeholders:
        name = used.removeprefix(OPPONENT)
        if name in names and name != used and len(condition.rules.game.seats) > 2:
            raise InputError(f"prompt.{prompt.name}: {{{used}}} needs a game of two seats.")
        if name in names and parse(written.get(used, "")).names:
            raise InputError(
                f"prompt.{prompt.name}: {{{used}}} holds placeholders, so only its own player's "
                "templates can use it, and no other variable."
            )
        if name in names and used not in given:
            raise InputError(
                f"prompt.{prompt.name}: {{{used}}} has no value, since "
                f"{reader if name == used else opponent} has no {name}. Give that player one, or "
                "all of them one under [variables]."
            )
    if opponent not in condition.roles:
        return
    theirs = condition.roles[opponent].prompt
    where = f"{reader} and {opponent} meet under {condition.name}"
    talks = ([(s.name, s.turns) for s in p.steps if s.kind == "message"] for p in (prompt, theirs))
    if any(a != b for a, b in zip(*talks, strict=False)):
        raise InputError(
            f"steps: {where}, and their messages differ in name, order or turns. Give their "
            "prompts the same ones."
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
