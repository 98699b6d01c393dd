"""A formula's terms one at a time: coefficients, curves with their errors, and sizes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from locallik_pm.additive.model import Place
from locallik_pm.base.arrays import Floats, Ints, check_size
from locallik_pm.base.messages import choose, probability
from locallik_pm.base.status import OK, warn
from locallik_pm.inference import bands
from locallik_pm.inference.covariance import METHODS
from locallik_pm.problems.terms import Local
from locallik_pm.results.formula import FormulaState
from locallik_pm.results.labels import Labels
from locallik_pm.results.view import SUMMARIES, View

STILL_MOVING = 0.3  # A further step on a log scale. Towards infinity, each is about 1.


class Curve(NamedTuple):
    """A term at some targets, with its loadings shaped (target, source)."""

    status: Ints
    values: Floats
    loadings: Floats


def predictor_names(state: FormulaState) -> list[str]:
    """Name each predictor by its parameter, and by its entry if that is a vector."""
    labels = Labels(state.specification, state.specification.covariates.columns)
    return [
        f"{block.name}[{entry}]" if block.vector else block.name
        for block in state.specification.likelihood.blocks
        for entry in next(iter(labels.block_axes(block).values()), [None])
    ]


def by_name(state: FormulaState) -> dict[str, Local]:
    """Return each local term under its label, with its parameter unless that is the first."""
    own, names = state.specification, predictor_names(state)
    first = "" if own.likelihood.blocks[0].vector else names[0]
    return {
        f"{names[smooth.predictor]}: " * (names[smooth.predictor] != first)
        + term.full_label: chosen
        for smooth, term, chosen in zip(
            own.smooths, own.local, state.problem.fitted.terms, strict=True
        )
    }


@dataclass(frozen=True, eq=False)
class TermsOf:
    """The terms of one predictor, with errors under one method."""

    state: FormulaState
    predictor: int
    method: str = "default"

    @staticmethod
    def named(state: FormulaState, parameter: str | None, covariance: str = "default") -> "TermsOf":
        """Return those of the parameter that the user named, or else of the first."""
        names = predictor_names(state)
        j = names.index(choose(parameter, names, "parameter")) if parameter else 0
        return TermsOf(state, j, choose(covariance, METHODS, "covariance"))

    @cached_property
    def smooths(self) -> dict[str, list[int]]:
        """The positions of the local terms under each label: one, or one for each level."""
        found: dict[str, list[int]] = {}
        own = self.state.specification
        for k, (smooth, term) in enumerate(zip(own.smooths, own.local, strict=True)):
            if smooth.predictor == self.predictor:
                found.setdefault(term.label, []).append(k)
        return found

    @property
    def _own(self) -> Any:
        return self.state.specification.terms[self.predictor]

    @property
    def _start(self) -> int:
        return int(self.state.specification.additive.starts[self.predictor])

    @property
    def _loadings(self) -> Floats:
        return self.state.problem.errors(self.method).loadings

    def carrier(self, k: int) -> int | None:
        """Return the coefficient that was added to carry a local term's mean, if one was."""
        first = next(iter(self.smooths.values()))[0]
        if k - first not in self._own.carried:
            return None
        return self._start + len(self._own.linear.names) + self._own.carried.index(k - first)

    def _mean(self, label: str) -> tuple[float, Floats]:
        """Return a term's mean over the rows, which the intercept shows, and its loadings."""
        state, fitted, total = self.state, self.state.problem.fitted, 0.0
        copies, loadings = (
            state.problem.observations.weights.copies,
            np.zeros(self._loadings.shape[1]),
        )
        for k in self.smooths[label] if self._own.linear.line.has_intercept else ():
            place = state.specification.smooths[k].place
            if place.by is None:
                shares = copies[place.which] / copies.sum()
                if k not in state.means:
                    state.means[k] = np.nan_to_num(fitted.term_at(k, place.points).values) @ shares
                total += state.means[k]
                if (carrier := self.carrier(k)) is not None:
                    total += shares.sum() * fitted.linear[carrier]
                    loadings += shares.sum() * self._loadings[carrier]
        return total, loadings

    def curve(self, label: str, places: dict[int, Place], count: int) -> Curve:
        """Return a local term at so many targets. With a numeric ``by``, it is the coefficient."""
        problem = self.state.problem
        if problem.fitted.status != OK:
            return Curve(
                np.full(count, problem.fitted.status),
                np.full(count, np.nan),
                np.full((count, 1), np.nan),
            )
        (mean, moves), errors = self._mean(label), problem.errors(self.method)
        check_size("The band", targets=count, sources=moves.size)
        found = Curve(np.full(count, OK), np.full(count, -mean), np.tile(-moves, (count, 1)))
        for k, (which, points, _) in places.items():
            if len(points):
                found.status[which], values, _ = problem.fitted.term_at(k, points)
                found.values[which] += values
                found.loadings[which] += errors.term_at(k, points)
                if (carrier := self.carrier(k)) is not None:
                    found.values[which] += problem.fitted.linear[carrier]
                    found.loadings[which] += errors.loadings[carrier]
        if any(self.state.specification.smooths[k].place.by is not None for k in places):
            return found
        plain = partial(replace(self, method="model").curve, label, places, count)
        return found._replace(
            loadings=errors.limited(self.predictor, found.loadings, lambda: plain().loadings)
        )

    def linear_part(self, values: Floats) -> Floats:
        """Return the linear terms' entries of some coefficients, for the user's own columns."""
        linear = self._own.linear
        own = values[self._start + np.arange(len(linear.names))]
        own[:1] -= linear.centres @ own
        return own

    @cached_property
    def coefficients(self) -> Curve:
        """The linear terms' coefficients, in the place of targets."""
        fitted, linear = self.state.problem.fitted, self._own.linear
        own, status = (
            self._start + np.arange(len(linear.names)),
            np.full(len(linear.names), fitted.status),
        )
        if fitted.status != OK:
            return Curve(status, np.full(own.size, np.nan), np.full((own.size, 1), np.nan))
        values, loadings = self.linear_part(fitted.linear), self.linear_part(self._loadings)
        if linear.line.has_intercept:
            for mean, moves in map(self._mean, self.smooths):
                values[0], loadings[0] = values[0] + mean, loadings[0] + moves
        return Curve(status, values, loadings)

    def names(self) -> dict[str, str]:
        """Return all that `at` takes, each with its own name."""
        written = {
            text: term.label for term in self._own.local for text in (term.syntax.text, term.label)
        }
        return {name: name for name in (*self._own.linear.names, *self._own.linear.terms)} | written

    def at(self, name: str, points: Floats) -> Curve:
        """Return a local term, a coefficient, or the sum of a linear term's columns."""
        count, linear = len(points), self._own.linear
        if name in linear.names:
            position = list(linear.names).index(name)
            return Curve._make(each[[position] * count] for each in self.coefficients)
        places = self.state.specification.locate(points)
        if name in self.smooths:
            return self.curve(name, {k: places.local[k] for k in self.smooths[name]}, count)
        own, (status, values, loadings) = (
            np.flatnonzero(np.isin(linear.terms, name)),
            self.coefficients,
        )
        matrix = places.linear[self.predictor][:, own].toarray() + linear.centres[own]
        return Curve(status[:1].repeat(count), matrix @ values[own], matrix @ loadings[own])


def ends_of(state: FormulaState, curve: Curve, prob: float, simultaneous: bool = False) -> Floats:
    """Return the lower end, the estimate and the upper end of a band on a term."""
    values = np.where(curve.status == OK, curve.values, np.nan)
    gaussian = state.problem.around(curve.status, values[:, None], curve.loadings[:, None])
    return bands.band(gaussian, [bands.Curve(lambda theta: theta[..., 0])], prob, simultaneous)


def term_band(
    terms: TermsOf,
    what: str,
    prob: float,
    simultaneous: bool,
    view: View,
    minus: View | None = None,
) -> tuple[xr.Dataset, Ints]:
    """Do the work of `Fit.band` for a term."""
    names, others = terms.names(), [*view.distribution.family.by_name, *SUMMARIES]
    if (name := names.get(choose(what, [*names, *others], "term or quantity"), "")) == "":
        raise ValueError(f"parameter= goes with a term, one of {list(names)}, not with {what}")
    curve, prob = terms.at(name, view.estimate.points), probability(prob, "prob")
    if minus:
        other = terms.at(name, minus.estimate.points)
        status = np.where(curve.status == OK, other.status, curve.status)
        curve = Curve(status, curve.values - other.values, curve.loadings - other.loadings)
    return view.labels.band(ends_of(terms.state, curve, prob, simultaneous), prob), curve.status


def _each_predictor(state: FormulaState, covariance: str) -> Iterator[tuple[str, TermsOf]]:
    return ((name, TermsOf.named(state, name, covariance)) for name in predictor_names(state))


def coefficient_table(state: FormulaState, prob: float, covariance: str) -> pd.DataFrame:
    """Do the work of `Fit.coefficients`."""
    radius, tables = ndtri(0.5 + probability(prob, "prob") / 2), {}
    for name, terms in _each_predictor(state, covariance):
        _, estimate, loadings = terms.coefficients
        se, index = (
            np.linalg.norm(loadings, axis=1),
            state.specification.terms[terms.predictor].linear.names,
        )
        columns = {
            "estimate": estimate,
            "se": se,
            "lower": estimate - radius * se,
            "upper": estimate + radius * se,
        }
        tables[name] = pd.DataFrame(columns, list(index))
    return pd.concat(tables, names=["parameter", "term"])


def warn_if_unbounded(state: FormulaState) -> None:
    """Warn of linear coefficients that are running off, as that of a level without events does."""
    fitted, own = state.problem.fitted, state.specification
    for j in np.flatnonzero(own.likelihood.unit_free & np.isinf(own.likelihood.limits)).tolist():
        if len(names := own.terms[j].linear.names) < 2 or fitted.status != OK:
            continue
        equations, here = fitted.equations, fitted.here
        step = equations.solved(equations.residuals(here.pull, here.coef, fitted.fits))
        moves = abs(step[own.additive.starts[j] :][: len(names)])
        moves *= abs(own.linear[j]).max(axis=0).toarray()[: len(names)]
        if lost := [name for name, move in zip(names, moves, strict=True) if move > STILL_MOVING]:
            warn(
                f"The coefficients of {', '.join(lost[:5])} have no finite maximum, as where a "
                "level has no events; merge such levels, or drop the term"
            )


def term_table(state: FormulaState) -> pd.DataFrame:
    """Return each term's window and degrees of freedom, by parameter and term."""
    problem, own, records = state.problem, state.specification, {}
    design, is_fitted = problem.fitted.design, problem.fitted.status == OK
    shares = problem.rows.by_coefficient if is_fitted else np.full(design.size, np.nan)
    for name, terms in _each_predictor(state, "default"):
        linear = own.terms[terms.predictor].linear.terms
        for label in dict.fromkeys(linear):
            records[name, label] = {"df": float(linear.count(label))}
        for k in (k for each in terms.smooths.values() for k in each):
            term, is_carried = problem.fitted.terms[k], terms.carrier(k) is not None
            sizes = {
                key: getattr(term.smoothing, key) for key in ("span", "neighbors", "bandwidth")
            }
            if (widths := sizes["bandwidth"]) and len(widths) == 1:
                sizes["bandwidth"] = widths[0]
            df = round(max(shares[design.blocks[k]].sum(), 0.0), 6) + is_carried
            records[name, own.local[k].full_label] = sizes | {"degree": term.degrees[0], "df": df}
    table = pd.DataFrame(
        list(records.values()), pd.MultiIndex.from_tuples(records, names=["parameter", "term"])
    )
    table = table.reindex(columns=["span", "neighbors", "bandwidth", "degree", "df"])
    unused = [key for key in ("neighbors", "bandwidth") if table[key].isna().all()]
    return table.drop(columns=unused).astype({"span": float, "degree": "Int64"})
