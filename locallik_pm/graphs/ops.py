"""Special functions as PyTensor operations, with two derivatives and accurate tails."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.scalar import ScalarOp
from pytensor.tensor.elemwise import Elemwise

from locallik_pm.graphs.backend import scalar_function, teach_pytensor

type Tensor = Any
SHAPE_STEP = 1e-4  # Balances truncation against rounding, for second differences too.


class NumbaOp(ScalarOp):
    """A scalar operation on float64 that is defined by one line of Numba source."""

    first_output_only: "NumbaOp | None" = None  # A cheaper operation, where there is one.

    def __init__(self, template: str, nin: int, nout: int = 1) -> None:
        self.template, self.nin, self.nout = template, nin, nout
        self.name = template.partition("(")[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NumbaOp) and self.template == other.template

    def __hash__(self) -> int:
        return hash(self.template)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        teach_pytensor(NumbaOp)  # A spawned worker gets a graph without having built it.

    def source(self, arguments: Sequence[str]) -> str:
        """Return the expression that applies the operation."""
        return self.template.format(*arguments)

    def resolve_dtypes(self, input_dtypes: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Take and give float64 alone."""
        return ("float64",) * self.nin, ("float64",) * self.nout

    def impl(self, *inputs: float) -> Any:
        """Evaluate at one point, as PyTensor does to fold constants."""
        return scalar_function(self)[0](*map(float, inputs))


class Special(NumbaOp):
    """A function of `locallik_pm.compiled.special`."""

    def __init__(self, name: str, nin: int, partials: Callable[..., list[Tensor]] | None) -> None:
        super().__init__(f"special.{name}({', '.join(['{}'] * nin)})", nin)
        self.partials = partials

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Any]:
        """Apply the chain rule to the partial derivatives, which are written on tensors."""
        if self.partials is None:
            raise NotImplementedError(f"{self.name} has no further derivative")
        tensors = map(pt.tensor_from_scalar, (*inputs, *outputs))
        return [gradients[0] * _as_scalar(partial) for partial in self.partials(*tensors)]


def _as_scalar(tensor: Tensor) -> Any:
    """Rebuild an elementwise graph from the scalar operations inside it."""
    if tensor.owner is None:
        return pt.get_scalar_constant_value(tensor).astype("float64")[()]
    if not isinstance(tensor.owner.op, Elemwise):
        return tensor.owner.inputs[0]
    return tensor.owner.op.scalar_op(*map(_as_scalar, tensor.owner.inputs))


def _special(name: str, nin: int, partials: Callable[..., list[Tensor]] | None) -> Any:
    return Elemwise(Special(name, nin, partials))


def _shape_slope(function: Callable[[Tensor], Tensor], shape: Tensor) -> Tensor:
    """Differentiate in a shape parameter by central differences: there is no closed form."""
    step = SHAPE_STEP * shape / pt.sqrt(1.0 + shape)
    return (function(shape + step) - function(shape - step)) / (2.0 * step)


def _gamma_partials(a: Tensor, x: Tensor, upper: Tensor, value: Tensor) -> list[Tensor]:
    density = pt.exp((a - 1.0) * pt.log(x) - x - pt.gammaln(a) - value)
    in_shape = _shape_slope(lambda a: log_incomplete_gamma(a, x, upper), a)
    return [in_shape, (1.0 - 2.0 * upper) * density, 0.0 * upper]


def _beta_partials(a: Tensor, b: Tensor, odds: Tensor, value: Tensor) -> list[Tensor]:
    log_beta = pt.gammaln(a) + pt.gammaln(b) - pt.gammaln(a + b)
    return [
        _shape_slope(lambda a: log_incomplete_beta(a, b, odds), a),
        _shape_slope(lambda b: log_incomplete_beta(a, b, odds), b),
        pt.exp((a - 1.0) * pt.log(odds) - (a + b) * pt.log1p(odds) - log_beta - value),
    ]


stirling_curvature = _special("stirling_curvature", 1, None)
stirling_slope = _special("stirling_slope", 1, lambda x, _: [stirling_curvature(x)])
stirling = _special("stirling", 1, lambda x, _: [stirling_slope(x)])
log_i0e_slope = _special("log_i0e_slope", 1, lambda x, d: [-d * (2.0 + d) - (1.0 + d) / x])
log_i0e = _special("log_i0e", 1, lambda x, _: [log_i0e_slope(x)])
log_incomplete_gamma = _special("log_incomplete_gamma", 3, _gamma_partials)
log_incomplete_beta = _special("log_incomplete_beta", 3, _beta_partials)
log_ndtr = _special("log_ndtr", 1, lambda x, _: [inverse_mills(x)])
inverse_mills: Any = _special("inverse_mills", 1, lambda x, ratio: [-ratio * (x + ratio)])
