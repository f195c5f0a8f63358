"""What the methods paragraph says of strategy shares, evolution and people."""

from collections.abc import Iterator, Mapping, Sequence

from pdflow.analyses.evolution import GENERATIONS, RESAMPLES
from pdflow.analyses.group import Row
from pdflow.analyses.methods import listed
from pdflow.analyses.people import SOURCE


def strategy_methods(found: Mapping[str, Sequence[Row]]) -> Iterator[str]:
    if shares := found["strategies"]:
        candidates = sorted({name for row in shares for name in row["candidates"]})
        units = " or ".join(sorted({row["unit"] for row in shares}, reverse=True))
        yield (
            f"The shares of {listed(candidates)} were fitted by maximum likelihood (Dal Bó and "
            f"Fréchette 2011), with one strategy for each {units}"
            + " and profile-likelihood intervals" * any(row["share_ci"] for row in shares)
            + "."
        )
    if evolution := found["evolution"]:
        resampled = any(row["survival"] is not None for row in evolution)
        yield (
            f"Evolution is the discrete replicator dynamic over {GENERATIONS:,} generations"
            + f", repeated on {RESAMPLES} resamples of the games" * resampled
            + "."
        )
    if found["people"]:
        yield f"The people's figures are those of {SOURCE}."
