"""One predictor's terms, as columns and places at any rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from locallik_pm.additive.model import Place
from locallik_pm.base.arrays import Floats
from locallik_pm.base.messages import refuse_rows
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.covariates import check_latitude
from locallik_pm.inputs.formulas.expressions import Expression, Frame
from locallik_pm.inputs.formulas.syntax import Line, LocalSyntax

DENSE = 0.5  # A column with more of its values not 0 is centred, which keeps a year well scaled.


def numbers(frame: Frame, expression: Expression, role: str) -> Floats:
    """Return an expression that must be one finite number for each row."""
    value = frame.value(expression)
    if (
        not isinstance(value, pd.Series | np.ndarray)
        or value.dtype.kind not in "biuf"
        or value.ndim > 1
    ):
        raise ValueError(f"formula has {expression} {role}, which needs numbers or dates")
    value = np.asarray(value, float)
    _refuse_infinite(~np.isfinite(value), str(expression), frame)
    return value


def _refuse_infinite(bad: Any, name: str, frame: Frame) -> None:
    remedy = f"; check the range of its columns in {frame.argument}"
    refuse_rows(bad, name, "missing or infinite value{s}", remedy)


@dataclass(frozen=True, eq=False)
class LocalTerm:
    """An ``lp`` term under its `label`, at one `level` if its ``by`` has categories."""

    syntax: LocalSyntax
    label: str
    level: Any = None

    @property
    def full_label(self) -> str:
        """The label, with any level."""
        return self.label if self.level is None else f"{self.label}[{self.level}]"

    def columns(self, frame: Frame) -> list[Column]:
        """Return its columns at all the rows. A plain date stays one, for its settings' sake."""
        role = f"in {self.label}; for a curve at each level use by=. It is a column"
        return [
            frame.columns[e.name]
            if e.name and frame.columns[e.name].coding.kind != "label"
            else Column(str(e), numbers(frame, e, role))
            for e in self.syntax.columns
        ]

    def place(self, frame: Frame) -> Place:
        """Return where the rows lie."""
        points, by = np.array([c.values for c in self.columns(frame)]).T, self.syntax.by
        if self.syntax.settings.get("distance") == "great_circle":
            check_latitude(points[:, -1], frame.argument)
        if by is None:
            return Place(slice(None), points, None)
        if self.level is None:
            return Place(slice(None), points, numbers(frame, by, f"as by in {self.label}"))
        which = np.flatnonzero(categories(frame, by) == self.level)
        return Place(which, points[which], None)


def categories(frame: Frame, expression: Expression) -> Any:
    """Return an expression's values if they are categories, and otherwise None."""
    value = frame.value(expression)
    value = getattr(value, "__wrapped__", value)
    return value if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype) else None


def local_terms(line: Line, frame: Frame) -> list[LocalTerm]:
    """List a line's local terms. Those that differ in their settings alone are labelled by them."""
    found, shorts = [], [syntax.short for syntax in line.local]
    for syntax in line.local:
        label = syntax.short if shorts.count(syntax.short) == 1 else syntax.text
        values = categories(frame, syntax.by) if syntax.by else None
        found += [
            LocalTerm(syntax, label, level)
            for level in ([None] if values is None else values.cat.categories)
        ]
    return found


def carrier_of(place: Place, size: int) -> Any:
    """Return the linear column that a local term's mean multiplies."""
    column = np.zeros(size)
    column[place.which] = 1.0 if place.by is None else place.by
    return sparse.csr_array(column[:, None])


@dataclass(frozen=True, eq=False)
class LinearTerms:
    """formulaic's columns for a line.

    Attributes
    ----------
    line : Line
    spec : formulaic.ModelSpec, optional
        None for an intercept alone.
    names, terms : sequence of str
        Each column's, and its term's.
    centres : ndarray
        What is taken from each column, and so is in the intercept.
    """

    line: Line
    spec: Any
    names: Sequence[str]
    terms: Sequence[str]
    centres: Floats

    @staticmethod
    def learn(line: Line, frame: Frame) -> tuple["LinearTerms", Any]:
        """Return the terms, and their matrix at the first rows."""
        if not line.factors:
            names = ["Intercept"] * line.has_intercept
            own = LinearTerms(line, None, names, names, np.zeros(len(names)))
            return own, own.matrix(frame)
        matrix = _materialised(line.linear, line, frame)
        spec, values = matrix.model_spec, sparse.csc_array(matrix.__wrapped__)
        terms = [
            "Intercept" if str(t) == "1" else str(t)
            for t, own in spec.term_indices.items()
            for _ in own
        ]
        centres = (
            values.mean(axis=0) * (np.diff(values.indptr) > DENSE * frame.size) * line.has_intercept
        )
        centres[:1] = 0.0
        own = LinearTerms(line, spec, spec.column_names, terms, centres)
        return own, own._centred(values, frame)

    def matrix(self, frame: Frame) -> Any:
        """Return the sparse matrix at some rows."""
        if self.spec is None:
            count = len(self.names)
            starts = count * np.arange(frame.size + 1, dtype=np.int32)
            return sparse.csr_array(
                (np.ones(starts[-1]), np.zeros(starts[-1], np.int32), starts), (frame.size, count)
            )
        return self._centred(
            sparse.csc_array(_materialised(self.spec, self.line, frame).__wrapped__), frame
        )

    def _centred(self, values: Any, frame: Frame) -> Any:
        for column in np.flatnonzero(~np.isfinite(values.sum(axis=0))).tolist():
            _refuse_infinite(~np.isfinite(values[:, column].toarray()), self.terms[column], frame)
        if self.centres.any():
            ones = sparse.csc_array(np.ones((frame.size, 1)))
            values = values - ones @ sparse.csc_array(self.centres[None])
        return values.tocsr()


def _materialised(formula: Any, line: Line, frame: Frame) -> Any:
    def factor(expression: Expression) -> Any:
        value = frame.value(expression)
        is_test = type(value) in (pd.Series, np.ndarray) and value.dtype == bool
        if not (isinstance(value, dict) or np.ndim(value)):
            raise ValueError(f"formula has the term {expression}, which has no value for each row")
        return value.astype(float) if is_test else value

    context = {name: factor(expression) for name, expression in line.factors.items()}
    rows = pd.DataFrame(index=range(frame.size))
    return formula.get_model_matrix(rows, context=context, output="sparse", na_action="ignore")
