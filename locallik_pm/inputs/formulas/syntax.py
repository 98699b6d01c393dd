"""The lines of a formula: what each explains, and its linear, local and given terms."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from locallik_pm.base.messages import choose
from locallik_pm.inputs.formulas.expressions import Expression, Frame

SETTINGS = ("span", "neighbors", "bandwidth", "degree", "period", "distance", "scale")
MOST_COLUMNS = 2  # In a local term. A mesh in three would be too coarse to judge a window.


@dataclass(frozen=True, eq=False)
class LocalSyntax:
    """One ``lp`` term. Its `text` has the settings too."""

    columns: Sequence[Expression]
    by: Expression | None
    settings: dict[str, Any]
    text: str

    @property
    def short(self) -> str:
        """The term without its settings."""
        return f"lp({', '.join(map(str, self.columns))}{f', by={self.by}' if self.by else ''})"


@dataclass(frozen=True, eq=False)
class Line:
    """One formula.

    Attributes
    ----------
    left : sequence of Expression
    linear : formulaic.formula.SimpleFormula
        Its factors are names to look up, so formulaic has nothing to run.
    factors : dict
        The expression behind each of those names.
    local, offsets : sequence
    """

    left: Sequence[Expression]
    linear: Any
    factors: dict[str, Expression]
    local: Sequence[LocalSyntax]
    offsets: Sequence[Expression]

    @property
    def expressions(self) -> list[Expression]:
        """All that the right side works out."""
        local = (e for term in self.local for e in (*term.columns, term.by) if e)
        return [*local, *self.factors.values(), *self.offsets]

    @property
    def has_intercept(self) -> bool:
        """Whether the first linear term is 1."""
        return [str(term) for term in self.linear][:1] == ["1"]


def is_formula(value: Any) -> bool:
    """Tell whether a value is a formula, or a list that starts with one."""
    if isinstance(value, list | tuple) and value:
        return is_formula(value[0])
    return isinstance(value, str) and "~" in value


def read_lines(formula: Any) -> tuple[str, ...]:
    """Return one formula or several as a tuple."""
    lines = [formula] if isinstance(formula, str) else formula
    if not (isinstance(lines, list | tuple) and lines and all(isinstance(s, str) for s in lines)):
        raise TypeError(
            f'formula must be text such as "y ~ lp(x)", or a list of it, not {formula!r}'
        )
    return tuple(lines)


@lru_cache(maxsize=256)
def parse(text: str) -> Line:
    """Read one line. formulaic is slow to import, so that waits until now."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError
    from formulaic.formula import SimpleFormula
    from formulaic.parser.types import Term

    try:
        whole: Any = Formula(text)
    except (FormulaicError, SyntaxError) as error:
        reason = re.split(r"\n|(?<=\.) ", str(error))[0]
        remedy = " For a random effect, see groups=" * ("|" in text)
        raise ValueError(f"formula {text!r} cannot be read: {reason}{remedy}") from None
    if not all(isinstance(getattr(whole, side, None), SimpleFormula) for side in ("lhs", "rhs")):
        raise ValueError(f'formula {text!r} needs one ~ and no |, as in "y ~ lp(x) + z"')
    left = [_expression(factor) for term in whole.lhs for factor in term.factors]
    linear, factors, local, offsets = [], dict[str, Expression](), [], []
    for term in whole.rhs:
        named = {f.expr: _expression(f) for f in term.factors if f.eval_method.value != "literal"}
        calls = [e for e in named.values() if e.call_of("lp") or e.call_of("offset")]
        if calls and len(term.factors) > 1:
            raise ValueError(f"formula multiplies {calls[0]} by another term; use lp(..., by=...)")
        if not calls:
            factors |= named
            linear.append(Term([_looked_up(factor) for factor in term.factors]))
        elif given := calls[0].call_of("offset"):
            offsets += given[0]
        else:
            local.append(_local(calls[0]))
    if not (left and (linear or local)):
        raise ValueError(f"formula {text!r} has an empty side; write 1 for a constant")
    return Line(left, SimpleFormula(linear), factors, local, offsets)


def _expression(factor: Any) -> Expression:
    is_name = factor.eval_method.value == "lookup"
    return Expression(ast.Name(factor.expr)) if is_name else Expression.parse(factor.expr)


def _looked_up(factor: Any) -> Any:
    from formulaic.parser.types import Factor

    is_number = factor.eval_method.value == "literal"
    return factor if is_number else Factor(factor.expr, eval_method="lookup")


def _local(call: Expression) -> LocalSyntax:
    columns, keywords = call.call_of("lp") or ([], {})
    if not 0 < len(columns) <= MOST_COLUMNS or not all(column.names for column in columns):
        raise ValueError(
            f"formula has {call}, but lp takes one or two columns, then named settings such as "
            "span=0.3; give further columns terms of their own"
        )
    named = {choose(key, [*SETTINGS, "by"], "setting of lp"): v for key, v in keywords.items()}
    by = named.pop("by", None)
    if by and isinstance(by.tree, ast.Constant):  # A name in quotes, or None.
        by = Expression(ast.Name(str(by.tree.value))) if by.tree.value else None
    if unknown := [name for value in named.values() for name in value.names]:
        raise ValueError(f"formula has {unknown[0]} among the settings of {call}; write its value")
    settings = {key: Frame({}, 0).value(value) for key, value in named.items()}
    return LocalSyntax(columns, by, settings, str(call))
