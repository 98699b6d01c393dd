"""The expressions inside a formula, such as ``np.log(dose + 1)``.

They are read as a syntax tree and worked out here, from a closed list of functions. None is run as
Python, so a formula from a file can do nothing but arithmetic on its columns.
"""

import ast
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from locallik_pm.base.messages import choose
from locallik_pm.inputs.columns import Column

STATEFUL = ("bs", "cc", "cr", "cs", "center", "poly", "scale", "standardize")
CONTRASTS = ("Treatment", "Poly", "Sum", "Helmert", "Diff")
UFUNCS = {name: value for name, value in vars(np).items() if isinstance(value, np.ufunc)}
NUMBERS = {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf, "inf": np.inf}
OPERATORS: dict[type, Any] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.Pow: np.float_power,
    ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or, ast.Invert: np.logical_not,
    ast.USub: np.negative, ast.UAdd: np.positive, ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


@cache
def _constants() -> dict[str, Any]:
    """Return the names that are no columns. formulaic is slow to import, so this waits."""
    from formulaic.transforms import TRANSFORMS

    kinds = {f"contr.{k}": v for k, v in vars(TRANSFORMS["contr"]).items() if isinstance(v, type)}
    return {name: TRANSFORMS[name] for name in CONTRASTS} | kinds | NUMBERS


@cache
def _functions() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS

    in_numpy = UFUNCS | {"where": np.where, "clip": np.clip}
    return {
        **{name: TRANSFORMS[name] for name in (*STATEFUL, "C", "I")},
        **{name: value for name, value in _constants().items() if name not in NUMBERS},
        **UFUNCS,
        **{f"np.{name}": each for name, each in in_numpy.items()},
    }


@dataclass(frozen=True, eq=False)
class Expression:
    """A syntax tree, in which each name is a column's own, backticks or not."""

    tree: ast.expr

    @staticmethod
    def parse(text: str) -> "Expression":
        """Read some text that formulaic would run."""
        from formulaic.utils.code import sanitize_variable_names

        aliases: dict[str, str] = {}
        try:
            tree = ast.parse(sanitize_variable_names(text, {}, aliases), mode="eval")
        except SyntaxError as error:
            raise ValueError(f"formula cannot read {text!r}: {error.msg}") from None
        return Expression(_Unquoted(aliases).visit(tree).body)

    def __str__(self) -> str:
        return ast.unparse(self.tree)

    @property
    def name(self) -> str | None:
        """The column that it is, if it is no more than that."""
        return self.tree.id if isinstance(self.tree, ast.Name) else None

    def call_of(self, function: str) -> tuple[list["Expression"], dict[str, "Expression"]] | None:
        """Return its arguments and keywords, if it is a call of this function."""
        if not (isinstance(self.tree, ast.Call) and ast.unparse(self.tree.func) == function):
            return None
        keywords = {str(each.arg): Expression(each.value) for each in self.tree.keywords}
        return [*map(Expression, self.tree.args)], keywords

    @property
    def names(self) -> list[str]:
        """The columns that it reads."""
        return list(_names(self.tree))


class _Unquoted(ast.NodeTransformer):
    def __init__(self, aliases: Mapping[str, str]) -> None:
        self.aliases = aliases

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(self.aliases.get(node.id, node.id))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        text = ast.unparse(node)  # R's columns often have dots in their names.
        is_name = all(map(str.isidentifier, text.split("."))) and not text.startswith(
            ("np.", "contr.")
        )
        return ast.Name(text) if is_name else node

    def visit_Call(self, node: ast.Call) -> Any:
        if ast.unparse(node.func) == "Q" and [type(arg) for arg in node.args] == [ast.Constant]:
            return ast.Name(str(ast.literal_eval(node.args[0])))
        function = node.func
        self.generic_visit(node)
        node.func = function
        return node


def _names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and node.id not in _constants():
        yield node.id
    elif not isinstance(node, ast.Attribute):
        for child in ast.iter_child_nodes(node):
            yield from () if child is getattr(node, "func", None) else _names(child)


@dataclass(frozen=True, eq=False)
class Frame:
    """Some rows, by the names in a formula.

    Attributes
    ----------
    columns : mapping
    size : int
    argument : str
        What an error calls them.
    learned : dict
        What transforms learned from the first rows that they saw, such as knots and levels.
    """

    columns: Mapping[str, Column]
    size: int
    argument: str = "data"
    learned: dict[str, Any] = field(default_factory=dict)

    def value(self, expression: Expression) -> Any:
        """Work an expression out. Dates are in days."""
        try:
            with np.errstate(all="ignore"):
                return self._of(expression.tree)
        except (TypeError, KeyError, IndexError) as error:
            raise ValueError(f"formula cannot work out {expression}: {error}") from error

    def _of(self, node: ast.expr) -> Any:
        match node:
            case ast.Name() | ast.Attribute() if ast.unparse(node) in _constants():
                return _constants()[ast.unparse(node)]
            case ast.Name(name):
                column = self.columns[name]
                if column.coding.kind != "label":
                    return pd.Series(column.values)
                codes = np.nan_to_num(column.values, nan=-1).astype(int)
                return self.levels(
                    name, pd.Categorical.from_codes(codes, column.coding.levels, True)
                )
            case ast.Constant(value):
                return value
            case ast.List(entries) | ast.Tuple(entries):
                return [self._of(entry) for entry in entries]
            case ast.Dict(keys, entries) if all(keys):
                return {self._of(k): self._of(v) for k, v in zip(keys, entries, strict=True) if k}
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return OPERATORS[type(op)](self._of(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in OPERATORS
            ):
                return OPERATORS[type(op)](self._of(left), self._of(right))
            case ast.Call(function) if ast.unparse(function) in _functions():
                return self._called(node)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            if node.func.id in ("lp", "offset"):
                raise ValueError(
                    f"formula has {ast.unparse(node)} inside another term; add it alone"
                )
            if node.func.id in ("s", "te", "ti", "pb", "lo"):
                raise ValueError(
                    f"formula has {ast.unparse(node)}; a smooth term is written lp(...)"
                )
            choose(
                node.func.id,
                ["lp", "offset", "C", "I", *STATEFUL, "log", "exp", "sqrt"],
                "function in formula",
            )
        raise ValueError(
            f"formula cannot work out {ast.unparse(node)}, as it runs no Python; use arithmetic, "
            "NumPy's elementwise functions and formulaic's transforms, or add a column to data"
        )

    def _called(self, node: ast.Call) -> Any:
        name, arguments = ast.unparse(node.func), [self._of(each) for each in node.args]
        keywords = {str(each.arg): self._of(each.value) for each in node.keywords}
        if name == "C":
            arguments[0] = self.levels(ast.unparse(node.args[0]), arguments[0])
        elif name in STATEFUL:
            keywords["_state"] = self.learned.setdefault(ast.unparse(node), {})
        elif isinstance(_functions()[name], np.ufunc) and (
            keywords or len(arguments) != _functions()[name].nin
        ):
            raise TypeError(f"{name} takes just {_functions()[name].nin} values")
        return _functions()[name](*arguments, **keywords)

    def levels(self, name: str, values: Any) -> pd.Series:
        """Return values as categories, of which new rows may have only those that the first had."""
        own = pd.Series(values).astype("category").cat.remove_unused_categories().cat
        if own.categories.dtype.kind == "f" and not (own.categories.to_numpy() % 1).any():
            own = own.rename_categories(own.categories.astype(int)).cat
        levels = self.learned.setdefault(f"levels of {name}", own.categories)
        if unseen := own.categories.difference(levels).tolist():
            raise ValueError(
                f"{self.argument}[{name!r}] has levels that the data do not: {unseen[:5]}; "
                f"use those that were seen: {levels[:20].tolist()}"
            )
        return own.set_categories(levels)
