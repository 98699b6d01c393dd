"""Finding that a family is a mixture whose two labels can be exchanged."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats

# With more, there are too many pairings; and points to test each at.
MOST_PREDICTORS, TRIES = 7, 12

type Swap = tuple[tuple[int, float], ...]


def find_swap(density: Callable[[Floats], Floats], links: Sequence[Any]) -> Swap:
    """Return a partner and a sign for each predictor that leave the density as it is, or nothing.

    The first predictor must change places. One that stays may change sign, as a log odds does.
    """
    count = len(links)
    if count > MOST_PREDICTORS:
        return ()
    eta = np.random.default_rng(0).uniform(-1, 1, (count, TRIES))
    here = density(eta)
    if not (finite := np.isfinite(here)).any():
        return ()
    for partners in _pairings(list(range(count)), links):
        order = [partners[j] for j in range(count)]
        choices = [(1.0, -1.0) if j == k else (1.0,) for j, k in enumerate(order)]
        for signs in product(*choices) if order[0] else ():
            there = density(eta[order] * np.array(signs)[:, None])
            if np.allclose(there[finite], here[finite], 1e-9, 1e-9):
                return tuple(zip(order, signs, strict=True))
    return ()


def _pairings(left: list[int], links: Sequence[Any]) -> Iterator[dict[int, int]]:
    if not left:
        yield {}
        return
    for other in left:
        if links[other] == links[left[0]]:
            rest = [j for j in left[1:] if j != other]
            yield from ({left[0]: other, other: left[0]} | more for more in _pairings(rest, links))
