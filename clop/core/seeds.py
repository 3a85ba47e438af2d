"""Seeds for the members of a committee, which would otherwise all make the same random draws."""

from collections.abc import Sequence
from itertools import count

from clop.core.settings import Path, Settings


def seeds_of(model: Settings) -> dict[Path, int | None]:
    """Every seed in it and in its members, ours or scikit-learn's; None where none was given."""
    return {
        path: seed for path, seed in model._leaves() if path[-1] == "seed" or str(path[-1]).endswith("random_state")
    }


def reseeded[Member: Settings](model: Member, seed: int) -> Member:
    """A copy whose seeds count up from this one."""
    return model._changed({path: (seed + i) % 2**32 for i, path in enumerate(seeds_of(model))})


def drawing_independently[Member: Settings](members: Sequence[Member]) -> list[Member]:
    """The members, with a number of its own for every seed that was not given."""
    seeds = [seeds_of(member) for member in members]
    given = {seed for own in seeds for seed in own.values()}
    unused = (seed for seed in count() if seed not in given)
    return [
        member._changed({path: next(unused) for path, seed in own.items() if seed is None})
        for member, own in zip(members, seeds, strict=True)
    ]
