"""Evaluating a graph of scalars on NumPy arrays, with nothing to compile for the usual steps."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
import scipy.special
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from locallik_pm.base.arrays import PIECE, Floats, in_pieces
from locallik_pm.graphs.algebra import scalars
from locallik_pm.graphs.lowering import RowFunction
from locallik_pm.graphs.ops import Tensor


class ArrayFunction:
    """A function of arrays that broadcast. Unlike `pytensor.function`, threads can share it."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._inputs, self._outputs = list(inputs), list(outputs)
        nodes = list(toposort(outputs, blockers=inputs))
        used = {*outputs, *(value for node in nodes for value in node.inputs)}
        self._steps = [(_step(_cheapest(node, used)), node) for node in nodes]
        self._constants = {
            value: value.data.astype(bool if value.dtype == "bool" else float)
            for value in used
            if isinstance(value, Constant)
        }

    @property
    def is_first_input(self) -> bool:
        """Whether it would only copy that input."""
        return self._outputs == self._inputs[:1]

    def __call__(self, *columns: Any) -> Floats:
        """Return an array with one leading entry per output."""
        arrays = [np.asarray(column, float) for column in columns]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        result = np.empty((len(self._outputs), *shape))
        if result.size <= PIECE * len(result):
            self._fill(result, arrays)
            return result
        axis = int(np.argmax(shape))
        arrays = [a.reshape((1,) * (len(shape) - a.ndim) + a.shape) for a in arrays]
        for cut in in_pieces(shape[axis], result[0].size / shape[axis]):
            piece = (slice(None),) * axis + (cut,)
            parts = [array[piece] if array.shape[axis] > 1 else array for array in arrays]
            self._fill(result[:, *piece], parts)
        return result

    def _fill(self, result: Floats, arrays: Sequence[Floats]) -> None:
        values = self._constants | dict(zip(self._inputs, arrays, strict=True))
        with np.errstate(all="ignore"):
            for step, node in self._steps:
                made = step(*(values[variable] for variable in node.inputs))
                values.update(zip(node.outputs, made, strict=False))
        for slot, variable in enumerate(self._outputs):
            result[slot] = values[variable]


def _cheapest(node: Any, used: set[Tensor]) -> Any:
    lighter = getattr(node.op.scalar_op, "first_output_only", None)
    return lighter if lighter and used.isdisjoint(node.outputs[1:]) else node.op.scalar_op


@cache
def _step(scalar_op: Any) -> Callable[..., Any]:
    """Return a function from an elementwise operation's inputs to its list of outputs."""
    if isinstance(scalar_op, ps.Second):
        return lambda _, value: [value]
    if isinstance(scalar_op, ps.Cast):
        return lambda value: [np.asarray(value).astype(scalar_op.o_type.dtype)]
    if spec := getattr(scalar_op, "nfunc_spec", None):
        module = scipy.special if spec[0].startswith("scipy.special.") else np
        function = getattr(module, spec[0].rpartition(".")[2])
        if spec[1] == 2:
            return lambda *values: [reduce(function, values)]
        return lambda *values: [function(*values)]
    inputs = scalars(scalar_op.nin)
    outputs = Elemwise(scalar_op)(*inputs, return_list=True)
    compiled = cache(lambda: RowFunction(inputs, outputs))  # NumPy lacks it: compile on first use.
    return lambda *values: compiled()(*values)
