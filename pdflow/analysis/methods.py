"""A paragraph that says how a run was made, for a manuscript."""

from collections.abc import Iterable

from pdflow.analysis.study import study_prompts
from pdflow.experiment.design import Design
from pdflow.experiment.players import Decoding, StrategyPlayer
from pdflow.review.stored import StoredRun
from pdflow_cache.request import ModelIdentity

_ON_INVALID = {
    "choice": "the valid answers were scored instead",
    "random": "the move was drawn at random",
    "cooperate": "the move was to cooperate",
    "defect": "the move was to defect",
    "error": "the run would have stopped",
}


def listed(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _protocol(design: Design) -> str:
    pairs = "pair" if design.schedule.seats == "first" else "ordered pair"
    if design.schedule.pairings == "all":
        pairs += f" of players, {'with' if design.schedule.self_play else 'without'} self-play,"
    else:
        pairs += " of a model and a strategy"
    length = counted(design.rules.rounds, "round")
    if design.rules.end_probability:
        length = (
            f"at most {length}, ending with probability {design.rules.end_probability} after each,"
        )
    reward, sucker, temptation, punishment = design.rules.payoffs.payoffs(1)
    text = (
        f"Each {pairs} played {counted(design.schedule.games, 'game')} of {length} under "
        f"{'each of the prompts' if len(design.prompts) > 1 else 'the prompt'} "
        f"{listed(design.prompt)} ({counted(design.game_count, 'game')} in all). The payoffs were "
        f"T = {temptation}, R = {reward}, P = {punishment} and "
        f"S = {sucker}."
    )
    if design.schedule.seats == "first":
        text += " The player listed first in the experiment took seat 1."
    if design.rules.noise:
        text += f" Each move was flipped with probability {design.rules.noise}."
    if design.rules.history_window and design.models:
        text += f" Models saw the last {counted(design.rules.history_window, 'round')} only."
    if design.models and (theirs := study_prompts(design)):
        text += (
            f" The wording of {listed(theirs)} is that of Gunal, Lin and Bouneffouf "
            "(Theory of Mind in Prisoner's Dilemma with Small LLMs)."
        )
    return text


def _model(name: str, model: ModelIdentity, decoding: Decoding) -> str:
    source = {
        "hub": f"{model.name} at commit {model.revision}",
        "folder": f"a local model with the digest {model.revision}",
        "served": f"{model.name} on a server, identified as {model.revision}",
    }[model.source]
    text = f"The player {name} was {source}{f', in {model.dtype}' if model.dtype else ''}. "
    if decoding.mode == "choice":
        how = f"one was drawn at temperature {decoding.temperature}"
        return text + (
            "Each valid answer was scored by its log-probability, and "
            f"{how if decoding.temperature else 'the best was taken'}."
        )
    how = "greedily"
    if decoding.temperature:
        how = (
            f"at temperature {decoding.temperature} (top-p {decoding.top_p}, "
            f"{f'top-k {decoding.top_k}' if decoding.top_k else 'no top-k'})"
        )
    attempts = counted(decoding.retries + 1 if decoding.temperature else 1, "attempt")
    return text + (
        f"It wrote replies of up to {counted(decoding.max_new_tokens, 'token')} {how}; if "
        f"{attempts} gave no readable move, {_ON_INVALID[decoding.on_invalid]}."
    )


def _strategy(player: StrategyPlayer) -> str:
    rule = player.strategy
    if player.probabilities:
        rule += " with " + ", ".join(map(str, player.probabilities))
    return player.name if rule == player.name else f"{player.name} ({rule})"


def headline(run: StoredRun) -> tuple[str, list[str]]:
    """Who played, and the run's size in a few words."""
    design = run.design
    players = counted(len(design.players), "player")
    return listed(design.models) if 0 < len(design.models) < 4 else players, [
        players,
        counted(len(design.prompts), "prompt"),
        counted(len(run.games), "game"),
        counted(run.decisions, "decision"),
        f"seed {design.rules.seed}",
    ]


def methods(run: StoredRun, *, tests: int) -> str:
    design, version = run.design, run.manifest.versions.get("pdflow", "")
    parts = [
        f"We ran iterated prisoner's dilemma tournaments with pdflow {version}".strip() + ".",
        _protocol(design),
        *(_model(n, run.manifest.models[n], p.decoding) for n, p in design.models.items()),
    ]
    if strategies := [_strategy(p) for p in design.players if isinstance(p, StrategyPlayer)]:
        parts.append(
            f"The {'strategies were' if strategies[1:] else 'strategy was'} {listed(strategies)}."
        )
    if design.schedule.games > 1:
        parts.append(
            "Intervals are 95% Korn-Graubard intervals with the game as the unit and the pairs "
            "as fixed strata, widened where a pair's games showed no variation."
        )
    if tests:
        strata = ", stratified by pair of players" * (design.schedule.games > 1)
        parts.append(
            f"Prompts were compared by a t-test on games paired by their random draws{strata}, "
            "with p no lower than a sign test could give and Holm's correction over "
            f"{counted(tests, 'test')}."
        )
    parts.append(f"The seed was {design.rules.seed}, and the run's digest is {run.digest}.")
    return " ".join(parts)
