"""Which of a player's conditions are compared with which."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import attrs

from pdflow.analyses.group import Group, Row

PROMPT = "prompt"
"""The prompts count as a factor of this name, which no other can have."""

Pair = tuple[Group, Group]
"""Before and after: two conditions that differ in one factor."""


@attrs.frozen
class Contrast:
    factor: str
    baseline: str
    level: str


@attrs.frozen
class Comparison:
    """The mean change within `pairs`. An interaction takes away that within `less`."""

    contrast: Contrast
    pairs: Sequence[Pair]
    other: Contrast | None = None
    """An interaction's second factor: `pairs` are at its level, and `less` at its baseline."""
    less: Sequence[Pair] = ()

    @property
    def groups(self) -> list[Group]:
        return [group for pair in (*self.pairs, *self.less) for group in pair]

    @property
    def label(self) -> Row:
        """Its condition, prompt and factors are those that all its changes lead to."""
        first, *rest = (after.condition for _, after in self.pairs)
        levels = first.factors.items()
        other = attrs.asdict(self.other) if self.other else {}
        return {
            "condition": None if rest else first.name,
            "prompt": None if any(c.prompt != first.prompt for c in rest) else first.prompt,
            "player": self.pairs[0][0].name,
            "factors": {k: v for k, v in levels if all(c.factors[k] == v for c in rest)},
            **attrs.asdict(self.contrast),
            **{f"other_{key}": name for key, name in other.items()},
            **self.pairs[0][0].omission,
        }


def _levels(group: Group) -> dict[str, str]:
    return {PROMPT: group.condition.prompt, **group.condition.factors}


def _prompts(names: Sequence[str], baseline: str | None) -> list[tuple[str, str]]:
    """Unless one is named: all against `plain` (or the first), and the rest against `tom` too."""
    base = baseline or next((name for name in ("plain", "tom") if name in names), names[0])
    others = [name for name in names if name != base]
    controls = [name for name in others if name != "tom" and "tom" in others and not baseline]
    return [(base, name) for name in others] + [("tom", name) for name in controls]


def _contrasts(groups: Sequence[Group], baseline: str | None) -> Iterator[list[Contrast]]:
    """Factor by factor."""
    asking = groups[0].player.asking
    for factor in _levels(groups[0]):
        names = list(dict.fromkeys(_levels(group)[factor] for group in groups))
        if factor != PROMPT:
            yield [Contrast(factor, names[0], name) for name in names[1:]]
        elif asking and not asking.own_prompt:
            yield [Contrast(factor, *pair) for pair in _prompts(names, baseline)]


def _can_differ(one: Group, other: Group) -> bool:
    return one.player.setting is None or one.player.setting != other.player.setting


def _of_player(groups: Sequence[Group], baseline: str | None) -> Iterator[Comparison]:
    at = {tuple(_levels(group).values()): group for group in groups}
    place = {factor: index for index, factor in enumerate(_levels(groups[0]))}

    def before(group: Group, contrast: Contrast) -> Group | None:
        """A run that is not finished may lack it."""
        levels = list(_levels(group).values())
        levels[place[contrast.factor]] = contrast.baseline
        return at.get(tuple(levels))

    factors = list(_contrasts(groups, baseline))
    pairs = {
        contrast: {
            after: old
            for levels, after in at.items()
            if levels[place[contrast.factor]] == contrast.level and (old := before(after, contrast))
        }
        for contrasts in factors
        for contrast in contrasts
    }
    # The conditions in which a contrast reaches the player. Elsewhere it would dilute the change.
    reached = {
        contrast: {new: old for new, old in olds.items() if _can_differ(old, new)}
        for contrast, olds in pairs.items()
    }
    for contrast, olds in reached.items():
        if olds:
            yield Comparison(contrast, [(old, after) for after, old in olds.items()])
    for contrast, other in (both for two in combinations(factors, 2) for both in product(*two)):
        olds = pairs[contrast]
        corners = [(new, twin) for new, twin in pairs[other].items() if {new, twin} <= olds.keys()]
        if corners and reached[contrast] and reached[other]:
            more, less = ([(olds[g], g) for g in side] for side in zip(*corners, strict=True))
            yield Comparison(contrast, more, other, less)


def comparisons(groups: Sequence[Group], baseline: str | None = None) -> Iterator[Comparison]:
    """For each player: each level against its factor's first, and then each two factors."""
    by_player: dict[str, list[Group]] = {}
    for group in groups:
        by_player.setdefault(group.name, []).append(group)
    for its in by_player.values():
        yield from _of_player(its, baseline)
