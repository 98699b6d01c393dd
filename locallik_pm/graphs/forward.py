"""Two derivatives of a large graph of scalars, carried forward one step at a time.

Differentiating the whole twice gives a graph that takes minutes to rewrite. This one needs no
rewriting: it has no terms that are zero, and a branch that is not taken cannot leak NaN.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, toposort

from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.scalarize import flatten

# By the variables that they are taken in: (a,) or (a, b) with a >= b. Those left out are 0.
type Derivatives = dict[tuple[int, ...], Tensor]

ZERO, ONE = (pt.constant(value, dtype="float64") for value in (0.0, 1.0))


def forward_derivatives(value: Tensor, variables: Sequence[Tensor]) -> list[Tensor]:
    """Return the gradient, then the lower half of the Hessian, row by row."""
    known: dict[Tensor, Derivatives] = {v: {(a,): ONE} for a, v in enumerate(variables)}
    used = set(ancestors([value]))
    for node in toposort([value]):
        for output in node.outputs:
            if (
                output in used
                and output.dtype.startswith("float")
                and any(map(known.get, node.inputs))
            ):
                known[output] = _through(output, [known.get(v, {}) for v in node.inputs])
    axes = range(len(variables))
    cells = [*((a,) for a in axes), *((a, b) for a in axes for b in range(a + 1))]
    return [known.get(value, {}).get(cell, ZERO) for cell in cells]


def _through(output: Tensor, inner: list[Derivatives]) -> Derivatives:
    """Apply the chain rule at one step."""
    node, terms = output.owner, defaultdict(list)
    if isinstance(node.op.scalar_op, ps.Switch):
        _, yes, no = inner
        return {c: pt.switch(node.inputs[0], yes.get(c, ZERO), no.get(c, ZERO)) for c in yes | no}
    for (i, *other), partial in _partials(
        output, [k for k, own in enumerate(inner) if own]
    ).items():
        if not other:
            for cell, derivative in inner[i].items():
                terms[cell].append(_times(partial, derivative))
            continue
        for a, b in product(inner[i], inner[other[0]]):
            if len(a) == len(b) == 1 and a >= b:
                terms[a + b].append(_times(partial, inner[i][a], inner[other[0]][b]))
    return {cell: pt.add(*own) if len(own) > 1 else own[0] for cell, own in terms.items()}


def _partials(output: Tensor, live: list[int]) -> Derivatives:
    """Return one step's first and second derivatives in its `live` inputs, in every order."""
    node = output.owner
    if isinstance(node.op.scalar_op, ps.Add):
        return {(i,): ONE for i in live}
    free = {i: pt.dscalar() for i in live}
    step = node.op(*(free.get(i, v) for i, v in enumerate(node.inputs)), return_list=True)

    def slopes(graph: Tensor) -> dict[int, Tensor]:
        found = pt.grad(graph, list(free.values()), disconnected_inputs="ignore")
        return {i: own for i, own in zip(free, _tidied(found, {}), strict=True) if not _is(own, 0)}

    first = slopes(step[output.index])
    found: Derivatives = {(i,): own for i, own in first.items()}
    found |= {(i, j): own for i, slope in first.items() for j, own in slopes(slope).items()}
    actual = _tidied(list(found.values()), {v: node.inputs[i] for i, v in free.items()})
    return dict(zip(found, actual, strict=True))


def _tidied(graphs: list[Tensor], replaced: dict[Tensor, Tensor]) -> list[Tensor]:
    """Rebuild small graphs with some inputs replaced, less the ones and zeros of autodiff."""
    graphs, new = flatten(graphs), dict(replaced)
    for node in toposort(graphs):
        inputs, op = [new.get(v, v) for v in node.inputs], node.op.scalar_op
        if isinstance(op, ps.Second):
            made = [inputs[1]]
        elif isinstance(op, ps.Mul):
            made = [_times(*inputs)]
        elif isinstance(op, ps.Add):
            kept = [v for v in inputs if not _is(v, 0)] or [ZERO]
            made = [pt.add(*kept) if len(kept) > 1 else kept[0]]
        elif isinstance(op, ps.Neg | ps.TrueDiv) and _is(inputs[0], 0):
            made = [ZERO]
        else:
            made = node.op(*inputs, return_list=True)
        new.update(zip(node.outputs, made, strict=True))
    return [pt.as_tensor(new.get(graph, graph)).astype("float64") for graph in graphs]


def _is(value: Any, number: float) -> bool:
    return isinstance(value, Constant) and bool(np.all(value.data == number))


def _times(*factors: Tensor) -> Tensor:
    if any(_is(factor, 0) for factor in factors):
        return ZERO
    kept = [factor for factor in factors if not _is(factor, 1)] or [ONE]
    return pt.mul(*kept) if len(kept) > 1 else kept[0]
