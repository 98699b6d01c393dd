"""Array types, and how large a job, or a piece of one, may be."""

import math

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Mask = NDArray[np.bool_]

PIECE = 2**15  # Intermediate results are held for this many numbers at a time.
LARGE_PIECE = 2**20  # The same, where each piece has a fixed cost to repay.
THINNED = 4096  # Values enough for a quantile.
MAX_COEFFICIENTS = 500
MAX_RESULT_SIZE = 500_000_000


def in_pieces(length: int, width: float = 1, room: int = PIECE) -> list[slice]:
    """Cut a length into slices that each hold about `room` numbers, at `width` for each entry."""
    step = max(int(room / max(width, 1)), 1)
    return [slice(start, start + step) for start in range(0, length, step)]


def thinned[T: (np.float64, np.int64)](values: NDArray[T]) -> NDArray[T]:
    """Return a few thousand evenly spaced entries along the last axis: enough for a quantile."""
    return values[..., :: values.shape[-1] // THINNED + 1]


IN_PARTS = "ask for fewer, or work through them in parts"


def check_size(what: str, remedy: str = IN_PARTS, /, **lengths: float) -> None:
    """Refuse a result with more numbers than the limit, before it is allocated."""
    if math.prod(map(int, lengths.values())) > MAX_RESULT_SIZE:
        shape = " × ".join(f"{int(length):,} {name}" for name, length in lengths.items())
        raise ValueError(
            f"{what} would hold {shape}, over the limit of {MAX_RESULT_SIZE:,} numbers; " + remedy
        )
