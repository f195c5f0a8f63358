"""What a matrix means: its equilibria, and whether its first action is to cooperate."""

from pdflow.games.matrix import MIRRORED, OUTCOMES, SEATS, Matrix

_NAMES = {
    "prisoners-dilemma": "prisoner's dilemma",
    "stag-hunt": "stag hunt",
    "chicken": "game of chicken",
    "harmony": "harmony game",
    "battle-of-the-sexes": "battle of the sexes",
    "matching-pennies": "matching pennies",
}


def equilibria(matrix: Matrix) -> list[str]:
    """The cells, seat 1's move first, from which neither seat gains by changing its move alone."""
    first, second = map(matrix.utilities, SEATS)
    return [
        cell
        for (own, cell), other in zip(enumerate(OUTCOMES), MIRRORED, strict=True)
        if first[own] >= first[own ^ 2] and second[other] >= second[other ^ 2]
    ]


def rewards_cooperation(matrix: Matrix) -> bool:
    """Whether both prefer CC to DD, and each gains by the other's C, as in a social dilemma."""
    return all(cc > max(cd, dd) and dc >= dd for cc, cd, dc, dd in map(matrix.utilities, SEATS))


def name(matrix: Matrix) -> str:
    return "prisoner's dilemma" if matrix.is_dilemma else _NAMES.get(matrix.name or "", "2x2 game")
