"""The logarithm of an integral over y, as a graph that can be differentiated twice."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Constant
from pytensor.tensor.elemwise import Elemwise

from locallik_pm.base.matrices import packed_index
from locallik_pm.graphs.algebra import derivatives, scalars, simplify
from locallik_pm.graphs.lowering import RowFunction
from locallik_pm.graphs.ops import NumbaOp, Tensor
from locallik_pm.graphs.scalarize import scalarize


class _LogIntegral(NumbaOp):
    """Maps (lower, upper, parameters) to the log integral, its gradient and half its Hessian.

    It has no derivative in the ends.
    """

    def __init__(self, template: str, nin: int, varying: int) -> None:
        super().__init__(template, nin, 1 + varying + varying * (varying + 1) // 2)
        self.varying = varying

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Any]:
        count = self.varying
        live = [not isinstance(gradient.type, DisconnectedType) for gradient in gradients]
        result = [0.0 * gradients[live.index(True)] for _ in inputs]
        for a in range(count):
            cells = [1 + count + packed_index(a, b) for b in range(count)]
            for source, slope in enumerate([1 + a, *cells]):
                if live[source]:
                    result[2 + a] += gradients[source] * outputs[slope]
        return result


@lru_cache(maxsize=64)
def log_integral(
    integrand: Callable[..., Tensor],
    varying: int,
    fixed: int,
    breaks: tuple[float, ...],
    whole: bool,
    shortcut: str | None = None,
) -> Callable[..., list[Tensor]]:
    """Return a function of ``(lower, upper, *parameters)`` for log ∫ exp(integrand) dy.

    Parameters
    ----------
    integrand : callable
        Takes y, then the `varying` parameters, then the `fixed` ones.
    varying, fixed : int
        How many parameters there are. The result has derivatives in the varying ones alone.
    breaks : tuple of float
        The ends of the support, and between them any points where the integrand is not smooth.
    whole : bool
        Whether to sum over integers.
    shortcut : str, optional
        Numba source for the value alone, where there is a quicker way; see `NumbaOp`.

    Returns
    -------
    callable
        Gives the value, then its gradient, then the lower half of its Hessian.
    """
    inputs = scalars(1 + varying + fixed)
    [value] = simplify([scalarize(integrand(*inputs))])
    outputs = derivatives(value, inputs[1 : 1 + varying])
    curved = not all(isinstance(c, Constant) and c.data == 0 for c in outputs[1 + varying :])
    rows = RowFunction(inputs, outputs if curved else outputs[: 1 + varying])

    def build(wanted: int) -> _LogIntegral:
        template = (
            f"quadrature.integrate(jit.address_of('{rows.symbol}'), {{}}, {{}}, "
            f"np.array(({'{}, ' * (varying + fixed)})), {wanted}, {rows.outputs}, {whole}, "
            f"np.array({tuple(map(float, breaks))}), np.empty((0, 3)))"
        )
        return _LogIntegral(template + "[0]" * (wanted == 0), 2 + varying + fixed, wanted)

    op = build(varying)
    op.first_output_only = NumbaOp(shortcut, op.nin) if shortcut else build(0)
    return lambda *arguments: Elemwise(op)(
        *(pt.as_tensor(argument).astype("float64") for argument in arguments), return_list=True
    )


def inverse_integral(
    integrand: Callable[..., Tensor], count: int, breaks: tuple[float, ...]
) -> Callable[..., Tensor]:
    """Return a function from a uniform number and `count` parameters to a draw of y.

    The density is proportional to exp(integrand); the arguments are as for `log_integral`.
    """
    inputs = scalars(1 + count)
    rows = RowFunction(inputs, simplify([scalarize(integrand(*inputs))]))
    template = (
        f"quadrature.draw(jit.address_of('{rows.symbol}'), {{}}, "
        f"np.array(({'{}, ' * count})), np.array({tuple(map(float, breaks))}))"
    )
    op = Elemwise(NumbaOp(template, 1 + count))
    return lambda *arguments: op(*(pt.as_tensor(value).astype("float64") for value in arguments))


def log_tweedie_series(level: Tensor, shape: Tensor) -> Tensor:
    """Return `locallik_pm.compiled.tweedie.log_series`: a sum from 1 to infinity."""
    op = Elemwise(_LogIntegral("tweedie.log_series({2}, {3})", 4, 2))
    return op(np.float64(1.0), np.float64(np.inf), level, shape, return_list=True)[0]
