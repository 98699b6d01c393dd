"""Identities that undo a link inside a logarithm, applied as each step of a graph is built.

PyTensor has these too, but its canonical forms hide some of them before they can match.
"""

from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.tensor.elemwise import Elemwise

from locallik_pm.graphs.ops import Tensor


def _inputs_of(value: Any, kind: type) -> list[Tensor]:
    owner = getattr(value, "owner", None)
    return owner.inputs if owner and isinstance(getattr(owner.op, "scalar_op", None), kind) else []


def _equals(value: Any, number: float) -> bool:
    value = pt.as_tensor(value)
    return isinstance(value, Constant) and bool(value.data == number)


def _negated_sigmoid(value: Any) -> list[Tensor]:
    """Return [x] if the value is -sigmoid(x)."""
    factors = _inputs_of(value, ps.Mul)
    negated = len(factors) == 2 and _equals(factors[0], -1)
    inner = factors[1:] if negated else _inputs_of(value, ps.Neg)
    return _inputs_of(inner[0], ps.Sigmoid) if inner else []


def build_stably(op: Any, *inputs: Any) -> Any:
    """Apply a scalar operation to tensors, in a form that keeps its digits in the tails."""
    first, last = inputs[0], inputs[-1]
    if isinstance(op, ps.Log) and (x := _inputs_of(first, ps.Exp)):
        return x[0]
    if isinstance(op, ps.Log) and (x := _inputs_of(first, ps.Sigmoid)):
        return -pt.softplus(-x[0])
    if isinstance(op, ps.Log1p) and (x := _negated_sigmoid(first)):
        return -pt.softplus(x[0])
    if isinstance(op, ps.Sub | ps.Add) and len(inputs) == 2 and _equals(first, 1):
        x = _inputs_of(last, ps.Sigmoid) if isinstance(op, ps.Sub) else _negated_sigmoid(last)
        if x:
            return pt.sigmoid(-x[0])
    return Elemwise(op)(*inputs)
