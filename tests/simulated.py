"""Simulated logs, in which each subject keeps a known strategy."""

import random

from pdflow.analyses.moves import ConditionInfo, PlayerInfo, Stratum, groups, tabulate
from pdflow.games.matrix import NAMED, OUTCOMES
from pdflow.players.classics import CLASSICS


def play(strategy, rounds, error, chance):
    """One game against an opponent who cooperates at random, two times in three."""
    own, other, memory = [], [], 0
    for _ in range(rounds):
        cooperates = chance.random() < strategy.p_cooperate[memory]
        own.append("DC"[cooperates != (chance.random() < error)])
        other.append(chance.choice("CCD"))
        memory = strategy.after[memory][OUTCOMES.index(own[-1] + other[-1])]
    return "".join(own), "".join(other)


def log(names, games=1, rounds=(10, 10), error=0, seed=0):
    """Each game, and its subject. `names` has a strategy for each subject."""
    chance, names = random.Random(seed), list(names)
    subjects = [subject for subject in range(len(names)) for _ in range(games)]
    played = [play(CLASSICS[names[s]], chance.randint(*rounds), error, chance) for s in subjects]
    return played, subjects


def group_of(games, players=("p", "q"), matrix=NAMED["prisoners-dilemma"], draws=True, **keys):
    """The moves of the first player."""
    everyone = dict.fromkeys(players, PlayerInfo(draws))
    condition = ConditionInfo(name="plain", prompt="plain", game=matrix, players=everyone)
    keys = {"numbers": range(1, len(games) + 1), "actions": games, "intended": games} | keys
    return next(
        groups(tabulate([condition], [Stratum(condition="plain", players=players, **keys)]))
    )
