"""From a graph of scalars to the source of a function that loops over rows.

Each loop's body is straight-line code, which LLVM turns into vector instructions.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort

from locallik_pm.compiled.jit import STRIDE
from locallik_pm.graphs import backend
from locallik_pm.graphs.ops import NumbaOp, Tensor

MOST_LOOPS = 50  # Twice as many compile for half a minute, and run only a tenth faster.
MOST_REPEATED = 600  # Lines that the loops may add, as each works its own arguments out again.
INFIX = {
    "Add": "+", "Sub": "-", "Mul": "*", "TrueDiv": "/", "Mod": "%", "IntDiv": "//",
    "LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "==", "NEQ": "!=",
    "AND": "&", "OR": "|", "XOR": "^",
}  # fmt: skip
ELEMENTARY = ["Exp", "Expm1", "Log", "Log1p", "Log1mexp", "Sin", "Cos", "Sinh", "Cosh", "ArcSinh"]
NUMPY = ["Sqrt", "Floor", "Ceil", "Trunc", "Sign", "IsNan", "IsInf", "Tan", "Tanh"]
NUMPY += ["ArcSin", "ArcCos", "ArcTan", "ArcCosh", "ArcTanh", "Log2", "Log10"]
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
VALUE, NEGATED = re.compile(r"\bv\d+\b"), re.compile(r"(?:-|\(-1\.0\) \* )(v\d+)")
SLOT = re.compile(r"work\[(\d+)")
LONG = re.compile(r"special\.|elementary\.(?!sigmoid|softplus)")


def write_source(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> tuple[str, dict[str, Any]]:
    """Return the source of ``generated(size, work)``, and what it borrows from PyTensor."""
    program = _Program()
    for slot, variable in enumerate(inputs):
        read = f"work[{slot * STRIDE} + i]" + " != 0.0" * (variable.dtype == "bool")
        program.names[variable] = program.value_of(read)
    for node in toposort(outputs, blockers=inputs):
        program.add(node)
    stores = {
        f"work[{slot * STRIDE} + i]": program.name(variable)
        for slot, variable in enumerate(outputs, len(inputs))
    }
    return "\n    ".join(["def generated(size, work):", *program.lines(stores)]), program.borrowed


class _Program:
    """Named values, in order, each computed once."""

    def __init__(self) -> None:
        self.names: dict[Tensor, str] = {}
        self.borrowed: dict[str, Any] = {}
        self._values: dict[str, str] = {}
        self._expressions: dict[str, str] = {}
        self._slots: dict[str, set[str]] = {}  # The inputs that each value depends on.
        self._integrals: dict[str, str] = {}

    def value_of(self, expression: str) -> str:
        value = self._values.setdefault(expression, f"v{len(self._values)}")
        self._expressions[value] = expression
        read = (self._slots[other] for other in VALUE.findall(expression))
        self._slots[value] = set(SLOT.findall(expression)).union(*read)
        return value

    def name(self, variable: Tensor) -> str:
        if isinstance(variable, Constant):
            return f"({(bool if variable.dtype == 'bool' else float)(variable.data)!r})"
        return self.names[variable]

    def add(self, node: Any) -> None:
        arguments, kind = list(map(self.name, node.inputs)), type(node.op.scalar_op).__name__
        if kind in ("Sigmoid", "Softplus"):
            negated = NEGATED.fullmatch(self._expressions.get(arguments[0], ""))
            small = self.value_of(f"elementary.decay({negated[1] if negated else arguments[0]})")
            value = self.value_of(f"elementary.{kind.lower()}({arguments[0]}, {small})")
        else:
            value = self.value_of(_expression(node, arguments, self.borrowed))
        if len(node.outputs) == 1:
            self.names[node.outputs[0]] = value
            return
        self._integrals[value] = ", ".join(arguments)
        for position, variable in enumerate(node.outputs):
            self.names[variable] = self.value_of(f"{value}[{position}]")

    def lines(self, stores: dict[str, str]) -> list[str]:
        """Give each long function a loop of its own: a processor overlaps short bodies better.

        If what it reads is the same in every row, as a shape of degree 0 is, it runs once.
        """
        lines = [f"{value}, {value}_at = np.empty(0), np.empty(0)" for value in self._integrals]
        pending, tested = dict(self._expressions), set[str]()
        long = [] if self._integrals else [v for v, text in pending.items() if LONG.match(text)]
        whole = lines + self._loop(pending, stores, "size")
        for value in long if len(long) <= MOST_LOOPS else ():
            slots = self._slots[value]
            lines += [
                f"same{k} = vectors.is_uniform(work, {k}, size)" for k in sorted(slots - tested)
            ]
            tested |= slots
            same = " & ".join(f"same{k}" for k in sorted(slots)) or "True"
            lines += [f"{value}_all, count = jit.scratch(), vectors.needed({same}, size)"]
            lines += self._loop(pending, {f"{value}_all[i]": value}, "count")
            lines += [f"vectors.repeat_first({value}_all, count, size)"]
            pending[value] = f"{value}_all[i]"
        lines += self._loop(pending, stores, "size")
        return lines if len(lines) - len(whole) <= MOST_REPEATED else whole

    def _loop(self, expressions: dict[str, str], stores: dict[str, str], count: str) -> list[str]:
        needed, body = set(stores.values()), [f"{to} = {value}" for to, value in stores.items()]
        for value, expression in reversed(expressions.items()):
            if value not in needed:
                continue
            needed.update(VALUE.findall(expression))
            if value in self._integrals:  # A row like the last one reuses its integral.
                needed.update(VALUE.findall(self._integrals[value]))
                body[:0] = [
                    f"at = np.array(({self._integrals[value]}))",
                    f"if not np.array_equal(at, {value}_at):",
                    f"    {value}, {value}_at = {expression}, at",
                ]
            else:
                body.insert(0, f"{value} = {expression}")
        return [f"for i in range({count}):", *(f"    {line}" for line in body)]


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
