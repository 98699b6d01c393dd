"""What the engine has worked out about some rows, kept for as long as those rows are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from locallik_pm.base.arrays import Floats
from locallik_pm.engine.compression.blocks import Blocks
from locallik_pm.problems.local import Arranged


@dataclass
class Cache:
    """Starts and best constants, by the predictors that are free; and trees, by those too."""

    starts: dict[tuple[bool, ...], tuple[Floats, Floats]] = field(default_factory=dict)
    best: dict[tuple[int, ...], Floats] = field(default_factory=dict)
    trees: dict[object, tuple[Mapping[int, float], tuple[Blocks, Blocks]]] = field(
        default_factory=dict
    )


_CACHES: WeakKeyDictionary[Arranged, Cache] = WeakKeyDictionary()


def cache_of(rows: Arranged) -> Cache:
    """Return the rows' cache, which is empty at first."""
    return _CACHES.setdefault(rows, Cache())
