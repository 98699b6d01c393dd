"""Our operations in a user's model, which any of PyTensor's backends may compile."""

import importlib.util
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from locallik_pm.compiled.special import SHIFT, STIRLING_SERIES
from locallik_pm.graphs import algebra, backend, ops
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.graphs.ops import NumbaOp, Tensor
from locallik_pm.graphs.scalarize import flatten

SERIES_TERMS = 5  # Beyond the shift, they leave an error under 1e-12.


def _stirling(x: Tensor) -> Tensor:
    """Return Stirling's remainder without gammaln, whose second derivative Numba lacks."""
    inverse = 1.0 / (x + SHIFT)
    square, series = inverse**2, 0.0
    for term in STIRLING_SERIES[SERIES_TERMS - 1 :: -1]:
        series = term + square * series
    # The factors of x (x + 1) ... (x + SHIFT - 1), paired from both ends and scaled.
    outer = x * (x + (SHIFT - 1)) * square
    rising = pt.mul(*(outer + k * (SHIFT - 1 - k) * square for k in range(SHIFT // 2)))
    return inverse * series + (x - 0.5) * pt.log1p(SHIFT / x) - SHIFT - pt.log(rising)


def portable(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Return graphs of scalars in PyTensor's own operations, wherever those serve."""
    outputs, rebuilt = flatten(outputs), dict[Tensor, Tensor]()
    for node in toposort(outputs):
        inputs = [rebuilt.get(value, value) for value in node.inputs]
        if node.op == ops.stirling:
            rebuilt[node.outputs[0]] = _stirling(*inputs)
        elif inputs != node.inputs:
            rebuilt.update(zip(node.outputs, node.op(*inputs, return_list=True), strict=True))
    return [rebuilt.get(output, output) for output in outputs]


def on_tensors(
    outputs: Sequence[Tensor], old: Sequence[Tensor], new: Sequence[Any]
) -> list[Tensor]:
    """Return graphs of scalars applied to tensors that broadcast, ready for PyMC to compile."""
    outputs = portable(outputs)
    if any(isinstance(node.op.scalar_op, NumbaOp) for node in toposort(outputs)):
        backend.teach_pytensor(NumbaOp)
        if importlib.util.find_spec("jax"):
            backend.teach_jax(NumbaOp, _for_jax)
    tensors = [pt.as_tensor(value).astype("float64") for value in new]
    return vectorize_graph(outputs, dict(zip(old, tensors, strict=True)))


@cache
def _for_jax(op: NumbaOp) -> Any:
    """Return a JAX function that calls back to the compiled operation, and to its derivatives."""
    import jax

    inputs = algebra.scalars(op.nin)
    outputs = Elemwise(op)(*inputs, return_list=True)

    def called(graphs: list[Tensor], arguments: Any) -> Any:
        function, arrays = ArrayFunction(inputs, graphs), jax.numpy.broadcast_arrays(*arguments)
        result = jax.ShapeDtypeStruct((*arrays[0].shape, len(graphs)), float)
        found = jax.pure_callback(
            lambda *values: np.moveaxis(function(*values), 0, -1),
            result,
            *arrays,
            vmap_method="broadcast_all",
        )
        return jax.numpy.moveaxis(found, -1, 0)

    @jax.custom_jvp
    def values(*arguments: Any) -> Any:
        return called(outputs, arguments)

    @values.defjvp
    def _(arguments: Any, tangents: Any) -> tuple[Any, Any]:
        slopes = flatten([slope for output in outputs for slope in algebra.slopes(output, inputs)])
        partials = jax.numpy.nan_to_num(called(slopes, arguments), posinf=0.0, neginf=0.0)
        return values(*arguments), sum(partials[k :: op.nin] * t for k, t in enumerate(tangents))

    def function(*arguments: Any) -> Any:
        found = values(*(jax.numpy.asarray(argument, float) for argument in arguments))
        return found[0] if op.nout == 1 else tuple(found)

    return function
