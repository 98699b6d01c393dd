"""Reading a log density's graph for the ends of its support, and for its atoms.

Both stand where a line in y is compared with something that does not hold y.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort

from locallik_pm.base.arrays import Floats
from locallik_pm.graphs import algebra
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.graphs.ops import Tensor

TESTS = {ps.GT: (1, True), ps.GE: (1, False), ps.LT: (-1, True), ps.LE: (-1, False)}
TESTS |= {ps.EQ: (0, False), ps.NEQ: (0, False)}
STEPS = np.array([-30.0, -3.0, -1.0, 1.0, 3.0, 30.0])  # From a crossing: where the density is read.
BESIDE, JUMP = 1e-6, 1e-3  # How near to a possible atom it is read, and the least jump there.


class Crossing(NamedTuple):
    """A comparison in the graph, which changes at y = `root`."""

    test: Tensor
    root: Tensor
    rises: Tensor  # Positive if it holds above the root, and 0 for an equality.
    strict: bool


class Landmarks:
    """Those of the log `density` of `y`, judged at `tries` of its parameters, the `inputs`."""

    def __init__(self, density: Tensor, y: Tensor, inputs: Sequence[Tensor], tries: Floats) -> None:
        self.density, self.y, self.inputs, self.tries = density, y, list(inputs), tries[..., None]
        self.crossings = list(self._crossings())

    def _at(self, graph: Tensor, y: Floats | float = 0.0) -> Floats:
        return ArrayFunction([self.y, *self.inputs], [graph])(y, *self.tries)[0]

    def _crossings(self) -> Iterator[Crossing]:
        for node in toposort([self.density]):
            if type(node.op.scalar_op) in TESTS and algebra.depends(node.outputs[0], [self.y]):
                side, strict = TESTS[type(node.op.scalar_op)]
                gap = node.inputs[0].astype("float64") - node.inputs[1].astype("float64")
                along = self._at(gap, np.array([-7.0, -2.0, 3.0, 8.0]))
                with np.errstate(invalid="ignore"):
                    rises = np.diff(along[np.isfinite(along).all(axis=1)])
                if rises.any() and np.allclose(rises, rises[:, :1]):
                    here, there = (_with(gap, self.y, np.float64(y)) for y in (0, 1))
                    # A slope that is always the same is kept as a number, so the root stays exact.
                    slope = rises[0, 0] / 5 if np.allclose(rises, rises[0, 0]) else there - here
                    slope = np.round(slope, 12) if isinstance(slope, float) else slope
                    yield Crossing(
                        node.outputs[0], -here / slope, side * pt.as_tensor(slope), strict
                    )

    def probes(self, whole: bool) -> Floats:
        """Return values of y on each side of every crossing, shaped (try, value)."""
        roots = [np.zeros((self.tries.shape[1], 1)), *(self._at(c.root) for c in self.crossings)]
        steps = np.r_[STEPS, 0.0] if whole else np.r_[STEPS * np.pi / 3, STEPS / 100]
        probes = np.nan_to_num(np.hstack([root + steps for root in roots]), posinf=0, neginf=0)
        return probes.round() if whole else probes

    def ends(self, whole: bool) -> list[Tensor]:
        """Return the least and greatest y, from the comparisons that any density needs."""
        lowers, uppers = [pt.as_tensor(-np.inf)], [pt.as_tensor(np.inf)]
        probes = self.probes(whole)
        for crossing in self.crossings:
            for needed in (True, False):
                without = _with(self.density, crossing.test, np.bool_(not needed))
                if np.isfinite(self._at(without, probes)).any():
                    continue
                rises, root = crossing.rises * (1 if needed else -1), crossing.root
                lower, upper = root, root
                if whole:
                    strict = crossing.strict == needed
                    lower = pt.floor(root) + 1 if strict else pt.ceil(root)
                    upper = pt.ceil(root) - 1 if strict else pt.floor(root)
                lowers.append(pt.switch(rises > 0, lower, -np.inf))
                uppers.append(pt.switch(rises < 0, upper, np.inf))
        return algebra.simplify([reduce(pt.maximum, lowers), reduce(pt.minimum, uppers)])

    def atoms(self) -> list[Tensor]:
        """Return the roots of equalities at which the density is apart from both its sides."""
        found: list[Tensor] = []
        for crossing in self.crossings:
            root = self._at(crossing.root)
            if self._at(crossing.rises).any() or any(np.allclose(root, self._at(a)) for a in found):
                continue
            sides = root + (1 + abs(root)) * np.array([0, -BESIDE, BESIDE])
            here, *beside = self._at(self.density, sides).T
            with np.errstate(invalid="ignore"):
                apart = np.isfinite(here) & ~(abs(here - beside) < JUMP).any(axis=0)
            if apart.mean() > 0.5:
                found.append(crossing.root)
        return algebra.simplify(found) if found else []


def _with(graph: Tensor, old: Tensor, value: np.generic) -> Tensor:
    return graph_replace(graph, {old: pt.constant(value)}, strict=False)


def as_function(graphs: Sequence[Tensor], inputs: Sequence[Tensor]) -> Callable[..., list[Tensor]]:
    """Return graphs of some inputs as a function of any other scalars."""
    return lambda *values: algebra.substitute(
        graphs, inputs, [pt.as_tensor(value).astype("float64") for value in values]
    )
