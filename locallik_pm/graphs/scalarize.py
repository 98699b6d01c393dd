"""Rewriting a graph of small tensors, such as a mixture's, as elementwise operations on scalars."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, Elemwise

from locallik_pm.graphs import ops
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.stable import build_stably

# Operations that only move entries about, by the inputs that hold the entries.
ALL, FIRST = slice(None), slice(1)
MOVERS = {
    "MakeVector": ALL,
    "Join": ALL,
    **dict.fromkeys(["DimShuffle", "Reshape", "SpecifyShape", "Alloc", "Subtensor"], FIRST),
    **dict.fromkeys(["AdvancedSubtensor", "Split", "SplitDims", "JoinDims"], FIRST),
}
IDENTITIES = {"ScalarFromTensor", "TensorFromScalar", "DeepCopyOp", "ViewOp", "ZeroGrad"}

# PyTensor's versions of these have at most one derivative, or underflow in the tails.
REPLACEMENTS = {
    "GammaInc": lambda a, x: pt.exp(ops.log_incomplete_gamma(a, x, 0.0)),
    "GammaIncC": lambda a, x: pt.exp(ops.log_incomplete_gamma(a, x, 1.0)),
    "BetaInc": lambda a, b, x: pt.exp(ops.log_incomplete_beta(a, b, x / (1.0 - x))),
    "I0e": lambda x: pt.exp(ops.log_i0e(pt.abs(x))),
    "I0": lambda x: pt.exp(ops.log_i0e(pt.abs(x)) + pt.abs(x)),
    "Erfcx": lambda x: pt.exp(0.5 * math.log(2 / math.pi)) / ops.inverse_mills(-math.sqrt(2) * x),
}


def scalarize(output: Tensor, failed: float = -np.inf) -> Tensor:
    """Return an elementwise graph equal to `output`, or to `failed` where its checks fail."""
    checks: list[Tensor] = []
    [entries] = _expand([pt.as_tensor(output)], {}, checks)
    if entries.size != 1:
        raise ValueError(f"Expected one number for each y, but the graph gives {entries.shape}")
    value = pt.as_tensor(entries[(0,) * entries.ndim]).astype("float64")
    return pt.switch(reduce(pt.and_, checks), value, failed) if checks else value


def flatten(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Return elementwise graphs for scalars that hold no checks, and keep what they share."""
    return [pt.as_tensor(entries[(0,) * entries.ndim]) for entries in _expand(outputs, {}, [])]


def _expand(outputs: Sequence[Tensor], given: dict[Tensor, Any], checks: list[Tensor]) -> list[Any]:
    """Run the graph on arrays whose entries are symbolic scalars, or plain numbers."""
    known = dict(given)

    def entries(variable: Tensor) -> Any:
        if variable in known:
            return known[variable]
        if isinstance(variable, Constant):
            return variable.data
        if hasattr(variable, "get_value"):
            return variable.get_value()
        return np.fromiter([variable], object).reshape(())

    for node in toposort(outputs):
        results = _apply(node, [entries(variable) for variable in node.inputs], checks)
        known.update(zip(node.outputs, results, strict=True))
    return [np.asarray(entries(variable)) for variable in outputs]


def _perform(node: Any, inputs: Sequence[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]


def _apply(node: Any, inputs: list[Any], checks: list[Tensor]) -> list[Any]:
    op, kind = node.op, type(node.op).__name__
    symbolic = [getattr(value, "dtype", None) == np.dtype(object) for value in inputs]
    if isinstance(op, CheckAndRaise):
        checks.extend(pt.neq(entry, 0) for test in inputs[1:] for entry in np.ravel(test))
        return inputs[:1]
    if isinstance(op, OpFromGraph):
        return _expand(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)), checks)
    if kind in IDENTITIES or kind == "DisconnectedGrad":
        return inputs[:1]
    if isinstance(op, Elemwise | ps.ScalarOp) and (any(symbolic) or isinstance(op, ps.ScalarOp)):
        scalar_op = getattr(op, "scalar_op", op)
        function = REPLACEMENTS.get(type(scalar_op).__name__, partial(build_stably, scalar_op))
        return _map(function, inputs, len(node.outputs))
    if isinstance(getattr(op, "scalar_op", None), ps.Reciprocal):
        # PyTensor may use NumPy's, which keeps integers whole.
        return [np.asarray(1.0 / inputs[0])]
    if not any(symbolic) or kind in ("Shape", "Shape_i"):
        return _perform(node, inputs)
    if isinstance(op, CAReduce):
        axes = range(inputs[0].ndim) if op.axis is None else op.axis
        return [_fold(Elemwise(op.scalar_op), inputs[0], list(axes))]
    if kind == "Dot":
        [products] = _map(pt.mul, [inputs[0][:, :, None], inputs[1][None]], 1)
        return [_fold(pt.add, products, [1])]
    if kind == "CumOp" and op.mode == "add":
        return [np.cumsum(inputs[0], axis=op.axis)]
    if kind in MOVERS:
        holders = range(len(inputs))[MOVERS[kind]]
        indexes = [k for k, held in enumerate(symbolic) if held and k not in holders]
        return (
            _looked_up(node, inputs, holders, indexes[0])
            if indexes
            else _move(node, inputs, holders)
        )
    raise NotImplementedError(
        f"The log density uses {op}, which cannot be compiled row by row; "
        "write it with elementwise operations, sums and stacks"
    )


def _map(function: Any, inputs: list[Any], count: int) -> list[Any]:
    arrays = np.broadcast_arrays(*inputs)
    results = [np.empty(arrays[0].shape, object) for _ in range(count)]
    for index in np.ndindex(arrays[0].shape):
        values = function(*(array[index] for array in arrays))
        for result, value in zip(results, values if count > 1 else [values], strict=True):
            result[index] = value
    return results


def _fold(function: Any, array: np.ndarray, axes: list[int]) -> np.ndarray:
    moved = np.moveaxis(array, axes, range(len(axes)))
    flat = moved.reshape(-1, *moved.shape[len(axes) :])
    layers = [flat[i, ...] for i in range(len(flat))]
    return reduce(lambda total, layer: _map(function, [total, layer], 1)[0], layers)


def _looked_up(node: Any, inputs: list[Any], holders: range, position: int) -> list[Any]:
    """Index by one unknown whole number, as a categorical's y is, by trying each in turn."""
    index, found = inputs[position], np.array(np.nan)
    for k in range(max(np.shape(inputs[0]))):
        tried = [np.full(index.shape, k) if j == position else v for j, v in enumerate(inputs)]
        is_it = np.fromiter([pt.eq(index.item(), k)], object).reshape(())
        [found] = _map(pt.switch, [is_it, _move(node, tried, holders)[0], found], 1)
    return [found]


def _move(node: Any, inputs: list[Any], holders: range) -> list[Any]:
    """Run the operation on the entries' serial numbers, to see where each one goes."""
    pool: list[Tensor] = []
    numbered = list(inputs)
    for position in holders:
        array = np.asarray(inputs[position])
        numbered[position] = (len(pool) + np.arange(array.size, dtype=float)).reshape(array.shape)
        pool.extend(array.flat)
    table = np.fromiter(pool, object)
    places = [np.asarray(moved).astype(int) for moved in _perform(node, numbered)]
    return [table[place.ravel()].reshape(place.shape) for place in places]
