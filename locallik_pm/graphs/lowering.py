"""From a graph of scalars to a C function that loops over rows.

The loop's body is straight-line code, which LLVM turns into vector instructions.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from llvmlite import binding
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort

from locallik_pm.base.arrays import Floats
from locallik_pm.base.jit import CHUNK, ROW_SIGNATURE, STRIDE, call_rows, compiled
from locallik_pm.graphs import backend
from locallik_pm.graphs.ops import NumbaOp, Tensor

INFIX = {
    "Add": "+", "Sub": "-", "Mul": "*", "TrueDiv": "/", "Mod": "%", "IntDiv": "//",
    "LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "==", "NEQ": "!=",
    "AND": "&", "OR": "|", "XOR": "^",
}  # fmt: skip
ELEMENTARY = ["Exp", "Expm1", "Log", "Log1p", "Log1mexp", "Sigmoid", "Softplus", "Sin", "Cos"]
NUMPY = ["Sqrt", "Floor", "Ceil", "Trunc", "Sign", "IsNan", "IsInf", "Tan", "Sinh", "Cosh", "Tanh"]
NUMPY += ["ArcSin", "ArcCos", "ArcTan", "ArcSinh", "ArcCosh", "ArcTanh", "Log2", "Log10"]
TEMPLATES = {
    **{name: f"elementary.{name.lower()}({{0}})" for name in ELEMENTARY},
    **{name: f"np.{name.lower()}({{0}})" for name in NUMPY},
    "GammaLn": "special.gammaln({0})",
    "Psi": "special.digamma({0})",
    "TriGamma": "special.trigamma({0})",
    "Erf": "math.erf({0})",
    "Erfc": "math.erfc({0})",
    "ArcTan2": "math.atan2({0}, {1})",
    "Pow": "math.pow({0}, {1})",
    "Abs": "abs({0})",
    "Neg": "-{0}",
    "Sqr": "{0} * {0}",
    "Reciprocal": "1.0 / {0}",
    "Identity": "{0}",
    "Second": "{1}",
    "Invert": "not {0}",
    "Switch": "jit.select({0}, {1}, {2})",
    "Maximum": "jit.select({0} < {1}, {1}, {0})",
    "Minimum": "jit.select({0} > {1}, {1}, {0})",
    "Clip": "jit.select({0} < {1}, {1}, jit.select({0} > {2}, {2}, {0}))",
}

_COMPILED: dict[str, Any] = {}
_LOCK = threading.RLock()


class RowFunction:
    """A compiled function from input slots to output slots. Equal graphs share one compilation."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.inputs, self.outputs = len(inputs), len(outputs)
        source, borrowed = _write(inputs, outputs)
        self.symbol = backend.fingerprint(source)
        with _LOCK:
            if self.symbol not in _COMPILED:
                _COMPILED[self.symbol] = backend.compile_source(source, ROW_SIGNATURE, borrowed)
                binding.add_symbol(self.symbol, _COMPILED[self.symbol].address)
        self.address: int = _COMPILED[self.symbol].address

    def __call__(self, *columns: Any) -> Floats:
        """Evaluate on arrays that broadcast. The result has one leading entry per output."""
        shape = np.broadcast_shapes(*map(np.shape, columns))
        table = np.empty((self.inputs, *shape))
        for slot, column in enumerate(columns):
            table[slot] = column
        result = np.empty((self.outputs, *shape))
        flat = table.reshape(self.inputs, -1), result.reshape(self.outputs, -1)
        _run(self.address, *flat, np.empty((self.inputs + self.outputs, STRIDE)))
        return result


@compiled
def _run(address: int, table: Floats, result: Floats, work: Floats) -> None:
    for start in range(0, table.shape[1], CHUNK):
        size = min(CHUNK, table.shape[1] - start)
        for slot in range(len(table)):
            source = table[slot, start:]
            for i in range(size):
                work[slot, i] = source[i]
        call_rows(address, size, work)
        for slot in range(len(result)):
            target = result[slot, start:]
            for i in range(size):
                target[i] = work[len(table) + slot, i]


def _write(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> tuple[str, dict[str, Any]]:
    """Return the loop's source, and any functions that it borrows from PyTensor."""
    names: dict[Tensor, str] = {}
    steps: dict[str, str] = {}
    costly: dict[str, str] = {}
    borrowed: dict[str, Any] = {}

    def compute(expression: str) -> str:
        """Return the name of an expression's value, which is computed only once."""
        return steps.setdefault(expression, f"v{len(steps)}")

    def name(variable: Tensor) -> str:
        if isinstance(variable, Constant):
            return f"({(bool if variable.dtype == 'bool' else float)(variable.data)!r})"
        return names[variable]

    for slot, variable in enumerate(inputs):
        names[variable] = compute(
            f"work[{slot * STRIDE} + i]" + " != 0.0" * (variable.dtype == "bool")
        )
    for node in toposort(outputs, blockers=inputs):
        expression = _expression(node, [name(variable) for variable in node.inputs], borrowed)
        result = compute(expression)
        if len(node.outputs) > 1:
            costly[result] = ", ".join(map(name, node.inputs))
        for position, variable in enumerate(node.outputs):
            names[variable] = compute(f"{result}[{position}]") if len(node.outputs) > 1 else result
    before, lines = [], []
    for expression, value in steps.items():
        if arguments := costly.get(value):  # An integral: a row like the last one reuses it.
            before += [f"{value}, {value}_at = np.empty(0), np.empty(0)"]
            lines += [f"at = np.array(({arguments}))", f"if not np.array_equal(at, {value}_at):"]
            lines += [f"    {value}, {value}_at = {expression}, at"]
        else:
            lines += [f"{value} = {expression}"]
    for slot, variable in enumerate(outputs, len(inputs)):
        lines.append(f"work[{slot * STRIDE} + i] = {name(variable)}")
    body = [*before, "for i in range(size):", *(f"    {line}" for line in lines)]
    return "\n    ".join(["def generated(size, work):", *body]), borrowed


def _expression(node: Any, arguments: list[str], borrowed: dict[str, Any]) -> str:
    op = node.op.scalar_op
    kind = type(op).__name__
    if isinstance(op, NumbaOp):
        return op.source(arguments)
    if isinstance(op, ps.Cast):
        dtype = np.dtype(node.outputs[0].dtype).kind
        return {"b": "{} != 0", "f": "1.0 * {}"}.get(dtype, "np.trunc(1.0 * {})").format(*arguments)
    if kind == "Pow" and isinstance(node.inputs[1], Constant) and node.inputs[1].data % 1 == 0:
        power = int(node.inputs[1].data)
        return f"{'1.0 / ' * (power < 0)}{arguments[0]} ** {abs(power)}"
    if kind in INFIX:
        return f" {INFIX[kind]} ".join(arguments)
    if kind in ("Maximum", "Minimum") and len(arguments) > 2:
        return f"{kind[:3].lower()}({', '.join(arguments)})"
    if kind in TEMPLATES:
        return TEMPLATES[kind].format(*arguments)
    label = f"{kind}_{len(borrowed)}"
    borrowed[label] = backend.borrow(node)
    return f"{label}({', '.join(arguments)})"
