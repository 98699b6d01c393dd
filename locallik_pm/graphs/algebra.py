"""Simplifying and differentiating graphs of scalars."""

import threading
from collections.abc import Iterable, Sequence

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.graph.utils import MethodNotDefined

from locallik_pm.graphs.forward import forward_derivatives
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.scalarize import flatten

CHEAP = (ps.Add, ps.Sub, ps.Mul, ps.Neg, ps.Switch, ps.Cast, ps.LogicalComparison, ps.BinaryBitOp)
LARGE_GRAPH = 40  # Steps. Rewriting the derivatives of more takes seconds, and gains little.
_REWRITING = threading.Lock()  # PyTensor's rewriters are shared, and keep state.


def scalars(count: int) -> list[Tensor]:
    """Return new symbolic scalars."""
    return [pt.dscalar() for _ in range(count)]


def simplify(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Apply the rewrites that PyMC applies before it differentiates, such as log(exp(x)) = x."""
    with _REWRITING:
        rewritten = rewrite_graph(list(outputs), include=("canonicalize", "stabilize"), clone=True)
    return flatten(rewritten)  # A rewrite can bring in a compound operation.


def slopes(value: Tensor, variables: Sequence[Tensor]) -> list[Tensor]:
    """Return the derivative of a scalar in each variable."""
    return pt.grad(value, list(variables), disconnected_inputs="ignore") if variables else []


def derivatives(value: Tensor, variables: Sequence[Tensor]) -> list[Tensor]:
    """Return a scalar, its gradient, and the lower half of its Hessian, row by row."""
    try:
        if sum(1 for _ in toposort([value])) > LARGE_GRAPH:
            return [value, *forward_derivatives(value, variables)]
        gradient = simplify(flatten(slopes(value, variables)))
        half = [
            cell for a, slope in enumerate(gradient) for cell in slopes(slope, variables[: a + 1])
        ]
    except (MethodNotDefined, NullTypeGradError) as error:
        raise NotImplementedError(
            f"The log density needs two derivatives, but PyTensor lacks one in it: {error}. "
            "Write it with other elementwise operations"
        ) from error
    return simplify([value, *gradient, *flatten(half)])


def depends(value: Tensor, variables: Iterable[Tensor]) -> bool:
    """Tell whether any of the variables enters the value."""
    return not set(variables).isdisjoint(ancestors([value]))


def split_terms(value: Tensor, variables: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Split a sum into the terms that hold any of the variables, and those that hold none."""
    zero = pt.constant(0.0, dtype="float64")
    if not depends(value, variables):
        return zero, value
    if value.owner and isinstance(value.owner.op.scalar_op, ps.Add | ps.Sub):
        parts = [split_terms(term, variables) for term in value.owner.inputs]
        varying, constant = zip(*parts, strict=True)
        return value.owner.op(*varying), value.owner.op(*constant)
    return value, zero


def data_inputs(outputs: Sequence[Tensor], variables: Sequence[Tensor]) -> list[Tensor]:
    """Return what a loop over the variables needs of the data, with costly steps done already."""
    varying, costly = set(variables), set[Tensor]()
    nodes = list(toposort(outputs))
    for node in nodes:
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
        elif not isinstance(node.op.scalar_op, CHEAP) or costly.intersection(node.inputs):
            costly.update(node.outputs)
    needed = ancestors(outputs, blockers=costly)
    leaves = (v for v in needed if v in costly or (v.owner is None and v not in varying))
    return [leaf for leaf in leaves if not isinstance(leaf, Constant)]


def constants(value: Tensor) -> list[float]:
    """Return the numbers that a graph of scalars holds."""
    return [float(leaf.data) for leaf in ancestors([value]) if isinstance(leaf, Constant)]


def substitute(
    outputs: Sequence[Tensor], old: Sequence[Tensor], new: Sequence[Tensor]
) -> list[Tensor]:
    """Return graphs of scalars with some inputs replaced by other scalars."""
    return graph_replace(flatten(outputs), dict(zip(old, new, strict=True)), strict=False)
