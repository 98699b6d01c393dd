"""What the loops over windows of dependent rows share: their room, and a sketch of many terms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import LARGE_PIECE, Floats, in_pieces
from locallik_pm.compiled.jit import compiled, inlined
from locallik_pm.problems.local import LocalProblem
from locallik_pm.smoothing.basis import Basis, fill_design
from locallik_pm.smoothing.geometry import Kernel, Space
from locallik_pm.smoothing.windows import Window, custom_weights, fill_window, gather, make_window

# Those of the SplitMix64 generator (Steele, Lea and Flood, 2014).
MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


class Frame(NamedTuple):
    """Some targets of one problem, and room for the window and design of each in turn."""

    space: Space
    basis: Basis
    regressors: Floats
    targets: Floats
    custom: Floats
    window: Window
    gathered: Floats
    design: Floats


def frames(problem: LocalProblem, basis: Basis, points: Floats) -> Iterator[tuple[slice, Frame]]:
    """Yield a problem's points in pieces."""
    targets = problem.geometry.targets(points, problem.smoothing)
    regressors = np.ascontiguousarray(problem.observations.regressors)
    return frames_in(problem.space, problem.smoothing.kernel, regressors, basis, targets)


def frames_in(
    space: Space, kernel: Kernel, regressors: Floats, basis: Basis, targets: Floats
) -> Iterator[tuple[slice, Frame]]:
    """Yield targets in pieces. A kernel of the user's own has a weight for every row in each."""
    size = space.x.shape[1]
    room = make_window(space, size), np.empty(regressors.shape), np.empty((basis.owner.size, size))
    for piece in in_pieces(len(targets), size * callable(kernel), LARGE_PIECE):
        custom = np.empty((len(targets[piece]), 0))
        if callable(kernel):
            custom = np.array([custom_weights(space, kernel, each) for each in targets[piece]])
        yield piece, Frame(space, basis, regressors, targets[piece], custom, *room)


@compiled
def fill_frame(frame: Frame, t: int) -> int:
    """Fill the window and design of the t-th target, and return the number of its rows."""
    size = fill_window(frame.space, frame.targets[t], frame.custom[t], frame.window)
    gather(frame.regressors, frame.window.rows, size, frame.gathered)
    fill_design(frame.basis, frame.window.z, frame.gathered, size, frame.design)
    return size


@inlined
def sketch(into: Floats, source: int, salt: int, value: float) -> None:
    """Add a loading on one source of noise to that source's bucket, with that source's sign."""
    if into.size:
        mixed = (np.uint64(source) + np.uint64(salt) * MIXERS[2]) * MIXERS[0]
        mixed = (mixed ^ (mixed >> np.uint64(30))) * MIXERS[1]
        mixed = (mixed ^ (mixed >> np.uint64(27))) * MIXERS[2]
        # Sources in a row take buckets in a row, so that a few of them never collide.
        turn = source // into.size
        bucket = (source + (turn * turn + salt) * 97) % into.size
        into[bucket] += value if mixed >> np.uint64(63) else -value
