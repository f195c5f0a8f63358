"""A paragraph that says how a run was made, for a manuscript, and its headline."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter

import attrs

from pdflow.analyses.loading import logged_seats
from pdflow.analyses.result import Row
from pdflow.analyses.results import Results, grouped, is_forced
from pdflow.analyses.study import study_prompts
from pdflow.experiment.design import Condition, Design
from pdflow.games.matrix import OUTCOMES, Matrix
from pdflow.players.decoding import ENOUGH_MASS, Decoding
from pdflow.players.player import Player
from pdflow.presentation.text import counted, few, listed
from pdflow.prompts.prompt import Prompt
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Entry, ModelIdentity

_MOST_MODELS = 8
_MOST_GROUPS = 12
_ON_INVALID = {
    "choice": "the valid answers were scored instead",
    "random": "the move was drawn at random",
    "cooperate": "the move was the first option",
    "defect": "the move was the second option",
    "error": "the run would have stopped",
}


def dilemma_payoffs(matrix: Matrix) -> str:
    reward, sucker, temptation, punishment = matrix.payoffs(1)
    return f"T = {temptation}, R = {reward}, P = {punishment} and S = {sucker}"


def _payoffs(design: Design, condition: Condition, game: Row) -> str:
    matrix = condition.rules.game
    if not isinstance(matrix, Matrix):
        games = dict.fromkeys(each.rules.game for each in design.conditions.values())
        # A factor may add a stage, which its first level would leave untold.
        fullest = max(games, key=lambda each: len(each.stages))
        said = [matrix.description]
        if len(fullest.stages) > len(matrix.stages):
            levels = next(c.name for c in design.conditions.values() if c.rules.game == fullest)
            said.append(f"Under {levels}: {fullest.description.removeprefix(said[0]).strip()}")
        if meanings := [each.meaning for each in fullest.figures]:
            said.append(f"We measured {listed(meanings)}.")
        return " ".join(said)
    kind = "penalties, of which less is better," if matrix.lower_is_better else "payoffs"
    if matrix.is_symmetric and game["cooperation"]:
        return f"The {kind} were {dilemma_payoffs(matrix)}."
    label = dict(zip("CD", game["labels"], strict=True))
    cells = (
        f"{first} and {second} for {label[a]} against {label[b]}"
        for (a, b), (first, second) in zip(map(tuple, OUTCOMES), matrix.cells, strict=True)
    )
    return f"The {kind} of seats 1 and 2 were {'; '.join(cells)}."


def _has_groups(design: Design) -> bool:
    return bool(design.schedule.groups) or len(design.rules.game.seats) > 2


def _protocol(design: Design, first: Condition, game: Row) -> Iterator[str]:
    rules = first.rules
    pairs = "pair" if design.schedule.seats == "first" else "ordered pair"
    if in_groups := _has_groups(design):
        pairs = "group"
    elif design.schedule.pairings == "all":
        pairs += f" of players, {'with' if design.schedule.self_play else 'without'} self-play,"
    else:
        pairs += " of a model and a strategy"
    length = counted(rules.rounds, "round")
    if rules.end_probability:
        length = f"at most {length}, ending with probability {rules.end_probability} after each,"
    under = (
        f"{'each of the prompts' if design.prompts[1:] else 'the prompt'} {listed(design.prompt)}"
    )
    if design.factors:
        levels = (f"{f.name} ({', '.join(each.name for each in f.levels)})" for f in design.factors)
        under += (
            f", crossed with {listed(levels)}, in {counted(len(design.conditions), 'condition')}"
        )
    yield (
        f"Each {pairs} played {counted(design.schedule.games, 'game')} of {length} under {under} "
        f"({counted(design.game_count, 'game')} in all)."
    )
    if in_groups:
        groups = [f"({', '.join(group)})" for group in design.groups]
        were = "groups were" if groups[1:] else "group was"
        yield f"In seat order, the {were} {few(groups, 'group', _MOST_GROUPS)}."
    if design.factors:
        yield "Where a factor changes a setting, this paragraph gives that of its first level."
    yield _payoffs(design, first, game)
    if design.schedule.seats == "first" and not in_groups:
        yield "The player listed first in the experiment took seat 1."
    if rules.noise:
        did = "flipped" if isinstance(rules.game, Matrix) else "replaced by another legal one"
        yield f"Each move was {did} with probability {rules.noise}."
    if rules.history_window and design.models:
        who = "Prompted models" if any(each.is_custom for each in design.players) else "Models"
        yield f"{who} saw the last {counted(rules.history_window, 'round')} only."
    if theirs := study_prompts(design):
        yield (
            f"The wording of {listed(theirs)} is that of Gunal, Lin and Bouneffouf "
            "(Theory of Mind in Prisoner's Dilemma with Small LLMs)."
        )


def _prompt(prompt: Prompt) -> Iterator[str]:
    if steps := [f"{s.name} (a {'given ' if s.given else ''}{s.kind})" for s in prompt.steps]:
        yield f"Under {prompt.name}, each move came after {listed(steps)}."
    for step in (step for step in prompt.steps if step.turns):
        yield f"In {step.name}, the seats spoke in turn, {counted(step.turns or 0, 'time')} each."
    if prompt.mixed:
        yield (
            f"Under {prompt.name}, a written reply stated a probability for each action, and the "
            "move was drawn from those."
        )
    if prompt.raw:
        yield f"Under {prompt.name}, models continued plain text, with no chat template."
    if prompt.conversation:
        yield f"Under {prompt.name}, each game was one chat."
    if prompt.order != "fixed":
        yield f"Under {prompt.name}, the order in which the options were named was {prompt.order}."


def _readings(replies: Sequence[Row], *, is_auto: bool) -> Iterator[str]:
    """How many of one model's moves were its own."""
    n, name = sum(row["n"] for row in replies), replies[0]["player"] if replies else ""
    written, asked, fallbacks = (
        sum(round(row.get(key, 0) * row["n"]) for row in replies)
        for key in ("written_rate", "asked_rate", "fallback_rate")
    )
    if is_auto and n:
        yield f"It wrote {written:,} of its {n:,} moves."
    if asked:
        yield f"It named {asked:,} of its {n:,} moves only when asked for the label alone."
    if fallbacks:
        yield (
            f"Of the {n:,} moves of {name}, {fallbacks:,} ({100 * fallbacks / n:.3g}%) were such "
            "fallbacks, and not its own."
        )


@attrs.define
class _Served:
    """What a served model's completions show of how its server treated the requests."""

    names: set[str] = attrs.Factory(set)
    servers: Counter[str | None] = attrs.Factory(Counter)
    """The free replies, by the server whose samplers were turned off for them, or None."""
    refused: set[str] = attrs.Factory(set)
    too_long: list[int] = attrs.Factory(list)
    uncounted: int = 0

    def add(self, entry: Entry) -> None:
        done, sampling = entry.completion, entry.request.sampling
        self.names.update(filter(None, [done.served_model]))
        # A filter's error and an error for running out of tokens hold no sampled text.
        if sampling and (done.text or done.reasoning):
            self.servers[done.server] += 1
            self.refused |= {*done.omitted} & {"temperature", "top_p"}
            self.uncounted += not (done.prompt_tokens and done.reply_tokens)
            if (done.reply_tokens or 0) > sampling.max_new_tokens:
                self.too_long.append(done.reply_tokens or 0)

    def sentences(self, model: ModelIdentity) -> Iterator[str]:
        if self.names:
            yield f"The server answered as {few(sorted(self.names), 'model')}."
        if None in self.servers:
            yield (
                "Whether the server applied a top-k, min-p or repetition penalty of its own is "
                "not known."
            )
        elif known := sorted(filter(None, self.servers)):
            yield f"The server was {listed(known)}, with its own samplers turned off."
        if self.refused:
            yield f"It refused {listed(sorted(self.refused))}, so its own value applied."
        if self.too_long and "max_tokens" not in model.omit:
            yield (
                f"It ignored the token limit in {len(self.too_long):,} of "
                f"{self.servers.total():,} replies, the longest of which had "
                f"{max(self.too_long):,} tokens."
            )
        if self.uncounted:
            yield (
                f"It gave no token counts for {self.uncounted:,} of {self.servers.total():,} "
                "replies, so whether it read those prompts whole and kept to the limit is not "
                "known."
            )


def _served(run: StoredRun) -> dict[ModelIdentity, _Served]:
    found = {m: _Served() for m in run.manifest.models.values() if m.source == "served"}
    for entry in run.entries.values() if found else ():
        if served := found.get(entry.request.model):
            served.add(entry)
    return found


def _on_a_server(model: ModelIdentity, models: Iterable[ModelIdentity]) -> str:
    """Name a served model. Without a revision of the user's, it has only its address's digest."""
    revisions = (each.revision for each in models if each.source == "served")
    addresses = list(dict.fromkeys(each for each in revisions if each.startswith("sha256:")))
    if model.revision not in addresses:
        return f"{model.name} on a server, at revision {model.revision}"
    server = f"server {addresses.index(model.revision) + 1}" if addresses[1:] else "a server"
    return f"{model.name} on {server}"


def _model(name: str, model: ModelIdentity, models: Iterable[ModelIdentity]) -> str:
    source = {
        "hub": f"{model.name} at commit {model.revision}",
        "folder": f"a local model with the digest {model.revision}",
        "served": _on_a_server(model, models),
    }[model.source]
    source += f" with the LoRA adapter {model.adapter}" if model.adapter else ""
    text = f"The player {name} was {source}{f', in {model.dtype}' if model.dtype else ''}. "
    if model.omit:
        text += (
            f"Its requests left out {listed(model.omit)}, so the server's own applied in place of "
            "any value given here. "
        )
    if model.extra_body:
        text += f"Its requests added the fields {model.extra_body}. "
    return text.strip()


def _decoding(
    model: ModelIdentity, decoding: Decoding, served: _Served | None, cooperation: bool
) -> str:
    text = ""
    if decoding.thinking:
        text += (
            f"Before each answer it wrote a thought of up to {decoding.thought_tokens:,} tokens, "
            f"at temperature {decoding.temperature}. "
        )
    drawn = "the best was taken"
    if decoding.temperature:
        drawn = f"one was drawn at temperature {decoding.temperature}"
    if decoding.mode == "choice":
        return f"{text}Each valid answer was scored by its log-probability, and {drawn}."
    if decoding.mode == "auto" and not decoding.cuts_the_tail:
        text += (
            "Each valid answer was scored by its log-probability. Where these held at least "
            f"{ENOUGH_MASS:.0%} of the probability, {drawn}. Elsewhere it"
        )
    else:
        text += "It"
    how = "greedily"
    if decoding.temperature:
        top_k = f", top-k {decoding.top_k}" if decoding.top_k else ", no top-k"
        is_unknown = served and None in served.servers and not decoding.top_k
        if is_unknown or "top_k" in (*model.omit, *json.loads(model.extra_body or "{}")):
            top_k = ""
        how = f"at temperature {decoding.temperature} (top-p {decoding.top_p}{top_k})"
    attempts = counted(decoding.retries + 1 if decoding.temperature else 1, "attempt")
    remedy = _ON_INVALID[decoding.last_resort(model.source == "served")]
    if decoding.on_invalid in ("cooperate", "defect") and cooperation:
        remedy = f"the move was to {decoding.on_invalid}"
    if decoding.on_invalid == "ask":
        remedy = f"it was shown its reply and asked for the label alone, and failing that {remedy}"
    limit = counted(decoding.max_new_tokens, "token")
    writing = "was asked for" if served else "wrote"
    return text + (
        f" {writing} replies of up to {limit} {how}; if {attempts} gave no readable move, {remedy}."
    )


def _strategy(player: Player) -> str:
    rule = player.description
    return player.name if rule == player.name else f"{player.name} ({rule})"


def _tests(design: Design, found: Mapping[str, Sequence[Row]]) -> Iterator[str]:
    tests, interactions = (
        sum(row["p_value"] is not None for row in found[part])
        for part in ("effects", "interactions")
    )
    primary = sum("primary" in row and row["p_value"] is not None for row in found["effects"])
    if tests:
        lineup = "group" if _has_groups(design) else "pair of players"
        strata = f", stratified by {lineup}" if design.schedule.games > 1 else ""
        compared = "Prompts were compared" + (f" with {design.baseline}" if design.baseline else "")
        if design.factors:
            compared = (
                "Each level was compared with its factor's first"
                + (f", and each prompt with {design.baseline}" if design.baseline else "")
                + ", averaged over all other factors and prompts in which it reached the player,"
            )
        yield (
            f"{compared} by a t-test on games paired by their random draws{strata}, with p no "
            "lower than a sign test could give and Holm's correction over "
            f"{counted(tests - primary, 'test')}."
        )
    if primary and (named := design.primary):
        players = f", but for Holm's over {primary} players" if primary > 1 else ""
        yield (
            f"The primary comparison, {named.measure} with {named.factor} = {named.level}, was "
            f"tested with no correction{players}."
        )
    if found["expected"]:
        yield (
            "Expected values subtract each round's luck under the known probabilities of the "
            "moves, in the manner of AIVAT (Burch et al. 2018), with baselines fitted on other "
            "games. Their t-intervals and tests also allow for the baselines' error and for "
            "branches that no game took."
        )
    if interactions:
        yield (
            "Interactions of two factors were tested likewise as differences of changes, with a "
            f"correction of their own over {counted(interactions, 'test')}."
        )
    if any(row["fallback_rate"] for row in found["replies"]):
        yield (
            "Fallback moves count in the figures, and predictions that they drew do not. A change "
            "or a rank is stated only if it holds whatever had been played from each game's first "
            "fallback on, and another finding only if fallbacks are few; otherwise the run cannot "
            "tell."
        )
    for rows in grouped(filter(is_forced, found["replies"]), "player"):
        least = min(rows, key=itemgetter("valid_mass"))
        yield (
            f"The valid answers held as little as {100 * least['valid_mass']:.2g}% of the "
            f"probability of {least['player']} (the mean under {least['condition']})."
        )


def _of_experiment(run: StoredRun, found: Mapping[str, Sequence[Row]]) -> str:
    design, version = run.design, run.manifest.versions.get("pdflow", "")
    first, games = next(iter(design.conditions.values())), found["conditions"]
    names = list(dict.fromkeys(row["game"] for row in games))
    ran = f"iterated {listed(names)} tournaments"
    if not isinstance(first.rules.game, Matrix):
        ran = f"a repeated {listed(names)}"
    parts = [
        f"We ran {ran} with pdflow {version}".strip() + ".",
        *_protocol(design, first, games[0]),
    ]
    prompts = {
        role.prompt.name: role.prompt
        for each in design.conditions.values()
        if each.levels == first.levels
        for role in each.roles.values()
        if not role.is_free
    }
    parts += (sentence for prompt in prompts.values() for sentence in _prompt(prompt))
    served = _served(run)
    for name, player in design.models.items():
        model, decoding = run.manifest.models[name], first.roles[name].decoding
        parts.append(_model(name, model, run.manifest.models.values()))
        if player.is_custom:
            parts.append(
                f"The agent {player.label} asked it, at temperature {decoding.temperature} unless "
                "its code set another, and chose each move."
            )
        else:
            if first.roles[name].prompt.mixed:
                decoding = attrs.evolve(decoding, mode="generate")
            parts.append(_decoding(model, decoding, served.get(model), games[0]["cooperation"]))
        replies = [row for row in found["replies"] if row["player"] == name]
        parts += _readings(replies, is_auto=decoding.mode == "auto")
        if player.prompt:
            parts.append(f"It kept the prompt {player.prompt.name} in every condition.")
        if player.variables:
            parts.append(f"It had a {listed(player.variables)} of its own.")
        if model in served:
            parts += served[model].sentences(model)
    others = [player for player in design.players if player.name not in design.models]
    for agent in (each for each in others if each.is_custom):
        parts.append(f"The player {agent.name} was the agent {agent.label}, with no model.")
    if strategies := [_strategy(player) for player in others if not player.is_custom]:
        parts.append(
            f"The {'strategies were' if strategies[1:] else 'strategy was'} {listed(strategies)}."
        )
    if design.schedule.games > 1:
        unit, lineup = "the game", "pair"
        if _has_groups(design):
            unit, lineup = "a group's whole game", "group"
        parts.append(
            f"Intervals are 95% Korn-Graubard intervals with {unit} as the unit and the {lineup}s "
            f"as fixed strata, widened where a {lineup}'s games showed no variation."
        )
    parts += _tests(design, found)
    parts.append(f"The seed was {first.rules.seed}, and the run's digest is {run.digest}.")
    return " ".join(parts)


def _of_log(log: StoredRun, summary: Sequence[Row]) -> str:
    version = log.manifest.versions.get("pdflow", "")
    fewest, most = (pick(game.rounds for game in log.games) for pick in (min, max))
    parts = [
        f"We imported a log of {counted(log.decisions, 'move')} into pdflow {version}".strip()
        + f": {counted(len(log.games), 'game')} of {f'{fewest:,} to ' if fewest < most else ''}"
        f"{counted(most, 'round')}."
    ]
    one_sided = [g.origin for g in log.games if g.origin and len(g.origin.seats) == 1]
    if one_sided:
        parts.append("A game counts once for each player whose own rows record it.")
    played, *others = {each.rules.game for each in log.conditions.values()}
    if isinstance(played, Matrix) and played.is_symmetric and not others:
        parts.append(f"The payoffs were {dilemma_payoffs(played)}.")
    else:
        parts.append(
            "The points are the log's own."
            if log.log and log.log.log.has_points
            else "It has no points."
        )
    if any(origin.points for origin in one_sided):
        parts.append("Where it records one side of a game, the other side's points are unknown.")
    if played.lower_is_better:
        parts.append("Points are penalties, of which less is better.")
    units = dict.fromkeys(
        "the subject as the unit"
        if "subjects" in row
        else "the game as the unit and the pairs as fixed strata"
        for row in summary
        if row["p_cooperate_ci"]
    )
    if units:
        parts.append(
            f"Intervals are 95% Korn-Graubard intervals with {' or, by player, '.join(units)}, "
            "widened where the units showed no variation."
        )
    parts.append(f"The digest of the imported games is {log.digest}.")
    return " ".join(parts)


def methods_of(run: StoredRun, results: Results) -> str:
    return _of_log(run, results["summary"]) if run.log else _of_experiment(run, results)


def _how_asked(name: str, design: Design, model: ModelIdentity) -> str:
    """Name a model with its id, and every mode and temperature that the conditions give it."""
    decodings = [each.roles[name].decoding for each in design.conditions.values()]
    how = " or ".join(dict.fromkeys(each.mode for each in decodings)) + " mode"
    if (player := design.player[name]).is_custom:
        how = f"asked by the agent {player.label}"
    temperatures = " or ".join(dict.fromkeys(f"{each.temperature:g}" for each in decodings))
    return f"{name}: {model.name or 'a local model'}, {how}, temperature {temperatures}"


def headline(run: StoredRun, results: Results) -> tuple[str, list[str]]:
    """Return who played, and what was run in a few words each."""
    game = listed(dict.fromkeys(row["game"] or "repeated game" for row in results["conditions"]))
    if all(row["lower_is_better"] for row in results["conditions"]):
        game += " with penalties"
    games, conditions = counted(len(run.games), "game"), counted(len(run.conditions), "condition")
    if run.log:
        names = sorted(
            {game.players[seat - 1] for game in run.games for seat in logged_seats(game)}
        )
        facts = ["imported log", game, counted(len(names), "player")]
        if len(run.conditions) > 1:
            facts.append(conditions)
        return few(names, "player", 3), [*facts, games, counted(run.decisions, "move")]
    design = run.design
    players = counted(len(design.players), "player")
    rules = [condition.rules for condition in design.conditions.values()]
    lengths = sorted({each.rounds for each in rules})
    rounds = " or ".join([*map(str, lengths[:-1]), counted(lengths[-1], "round")])
    models = [_how_asked(name, design, run.manifest.models[name]) for name in design.models]
    if more := models[_MOST_MODELS:]:
        models[_MOST_MODELS:] = [counted(len(more), "more model")]
    return listed(design.models) if 0 < len(design.models) < 4 else players, [
        *models,
        game,
        players,
        conditions if design.factors else counted(len(design.prompts), "prompt"),
        f"{games} of {'up to ' if any(each.end_probability for each in rules) else ''}{rounds}",
        f"seed {design.rules.seed}",
    ]
