"""How an additive model's terms err together: their loadings on one vector of unit noise.

The default has the allowances of `locallik_pm.inference.allowance`, and each passes through the
system, so that one term's bias reaches the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from locallik_pm.additive import noise
from locallik_pm.additive.equations import Equations
from locallik_pm.additive.expansion import TINY
from locallik_pm.additive.mesh import richer
from locallik_pm.additive.model import Places
from locallik_pm.additive.rows import AtRows
from locallik_pm.additive.solution import Fitted
from locallik_pm.base.arrays import Floats
from locallik_pm.base.matrices import square_root
from locallik_pm.engine.dependent.clusters import WHOLE
from locallik_pm.fitting.interpolate import MANY_TARGETS
from locallik_pm.fitting.robust import FEWEST_FREEDOM, TRUSTED_GROUPS, student_factor
from locallik_pm.inference.allowance import (
    BEYOND_FAMILY,
    DOUBT,
    INFLATION,
    LEVEL_BIAS,
    TRUSTED_ROWS,
    WIDEST_LOCATION,
    WIDEST_SCALE,
)
from locallik_pm.inference.bias import GREATEST_BIAS, NOISE_IN_BIAS
from locallik_pm.inference.dependent import CURVATURE
from locallik_pm.problems.terms import Local

NEGLIGIBLE = 2e-4  # The share of a node's variance that may go with the least sources of noise.
EXACT = 1e5  # A linear coefficient counts as so many nodes' errors, so that it loses none.
WIDEST = 3.0  # In spreads of the rows: the error of a location that has fallen back.


@dataclass(frozen=True, eq=False)
class Errors:
    """The loadings under one of the methods of `locallik_pm.inference.covariance`."""

    rows: AtRows
    method: str

    @property
    def fitted(self) -> Fitted:
        """The solution."""
        return self.rows.fitted

    @cached_property
    def _of_scores(self) -> Floats:
        """The covariance of the coefficients' scores."""
        here, correlations = self.fitted.here, self.fitted.correlations
        design, dependence = here.design, here.design.model.statement.dependence
        if self.method == "model":
            each = design.model.weight / design.model.observations.weights.copies
            return design.gram(here.curvature * each)
        expected = noise.expected(here, here.dispersion / (1 - self.rows.absorbed[1]))
        if dependence and (groups := dependence.group_count):
            scores = self.rows.groups(WHOLE if self.method == "hc3" else CURVATURE)
            robust, share = (scores.T @ scores).toarray(), groups / (groups + TRUSTED_GROUPS)
            if self.method == "hc3":
                return robust
            total = share * robust + (1 - share) * noise.working(design, expected, correlations)
            return total * student_factor(np.array(max(groups - 2, FEWEST_FREEDOM))) ** 2
        if any(correlations.values()):
            local = noise.along_time(here, noise.expected(here, here.dispersion))
            freedom = max(min(each.freedom for each in correlations.values()), FEWEST_FREEDOM)
            root = np.sqrt(1 - self.rows.absorbed[1])[design.owners] / student_factor(
                np.array(freedom)
            )
            return noise.working(design, local, correlations) / np.outer(root, root)
        scores, weights = self.rows.scores, design.model.observations.weights
        robust = scores * scores[:, None] / weights.copies
        rows = self.rows.for_each_df
        share = 1.0 if self.method == "hc3" else rows / (rows + TRUSTED_ROWS)
        return design.gram(share * robust + (1 - share) * expected)

    @property
    def _allows(self) -> bool:
        return self.method == "default" and bool(self.fitted.terms)

    def _smoother(self, k: int, points: Floats | None = None) -> Floats:
        """Return a term's smoother. One that we chose simple gets part of a richer one's noise."""
        term, own = self.fitted.terms[k], self.fitted.smoother(k, points)
        if self._allows and _is_simple(term):
            own += np.sqrt(DOUBT) * (self.fitted.smoother(k, points, rich=True) - own)
        return own

    @cached_property
    def _equations(self) -> Equations:
        smoothers = [self._smoother(k) for k in range(len(self.fitted.terms))]
        return Equations(self.fitted.design, self.fitted.here.hessian, smoothers, final=True)

    @cached_property
    def _sources(self) -> tuple[Floats, Floats]:
        """The loadings of the scores, and of the coefficients, on the sources that matter."""
        root = square_root(self._of_scores * (INFLATION if self._allows else 1.0))
        loadings = self._equations.influence @ root
        standard = loadings / np.linalg.norm(loadings, axis=1, keepdims=True).clip(TINY)
        if not self.fitted.terms or np.isnan(standard).any():
            return root, loadings
        standard[: self.fitted.design.linear] *= EXACT**0.5
        variances, axes = np.linalg.eigh(standard.T @ standard)
        axes = axes[:, variances.cumsum() > NEGLIGIBLE * len(standard)]
        return root @ axes, loadings @ axes

    @cached_property
    def _biases(self) -> Floats:
        """Each local term's bias at its nodes with the others held, as a column of residuals."""
        fitted, design = self.fitted, self.fitted.design
        found = np.zeros((design.size, len(fitted.terms) * self._allows))
        for k, block in enumerate(design.blocks if self._allows else ()):
            plain, rich = fitted.equations.smoothers[k], fitted.smoother(k, rich=True)
            covariance = self._of_scores[block, block]
            own, richer = (
                (each @ covariance * each).sum(axis=1).clip(TINY) for each in (plain, rich)
            )
            bias = (plain - rich) @ fitted.equations.partial(k, fitted.here.pull, fitted.here.coef)
            bias /= np.sqrt(((richer / own - 1) / NOISE_IN_BIAS).clip(1))
            limit = GREATEST_BIAS * np.sqrt(own)
            self._equations.place(k, bias.clip(-limit, limit) * np.sqrt(LEVEL_BIAS), found[:, k])
        return found

    @cached_property
    def loadings(self) -> Floats:
        """Those of all the coefficients, shaped (coefficient, source)."""
        return (
            np.c_[self._sources[1], self._equations.solved(self._biases)]
            if self._allows
            else self._sources[1]
        )

    def term_at(self, k: int, points: Floats) -> Floats:
        """Return those of a local term at some points."""
        mesh, block = self.fitted.design.meshes[k], self.fitted.design.blocks[k]
        found, (root, loadings) = mesh.carry(points) @ self.loadings[block], self._sources
        # Between many targets the nodes will do, but they know nothing of gaps or of the outside.
        exact: Any = (
            slice(None)
            if len(points) <= MANY_TARGETS
            else mesh.smooth.geometry.extrapolated(points)
        )
        if len(points[exact]):
            curvature = self.fitted.here.hessian[block]
            partial = root[block] - curvature @ loadings + curvature[:, block] @ loadings[block]
            smoother = self._smoother(k, points[exact]) - mesh.shares @ self._equations.smoothers[k]
            found[exact, : root.shape[1]] = smoother @ partial
            if self._allows:
                own = np.arange(len(points))[exact][self.fitted.fallen_back(k, points[exact])]
                bias = found[own, root.shape[1] + k]
                hidden = self._hidden(k, points[own], partial) - (found[own] ** 2).sum(axis=1)
                found[own, root.shape[1] + k] = np.copysign(np.sqrt(bias**2 + hidden.clip(0)), bias)
        return found

    def _hidden(self, k: int, points: Floats, partial: Floats) -> Floats:
        """Return the variance of a term in its own window, which a fallback only turns to bias."""
        fitted, term = self.fitted, self.fitted.terms[k]
        if not (len(points) and term.guard):
            return np.empty(0)
        mesh, nodes = fitted.design.meshes[k], fitted.here.at_nodes(k)
        smoother = mesh.smoother(term, nodes, points, 0.0)
        if _is_simple(term):
            smoother += np.sqrt(DOUBT) * (
                mesh.smoother(richer(term), nodes, points, 0.0) - smoother
            )
        is_logarithm = fitted.design.model.likelihood.unit_free[term.predictors[0]]
        widest = self._widest(term.predictors[0]) if is_logarithm else WIDEST * term.guard.spread[0]
        return ((smoother @ partial) ** 2).sum(axis=1).clip(max=widest**2)

    def _widest(self, j: int) -> float:
        likelihood = self.fitted.design.model.likelihood
        if not (self._allows and likelihood.unit_free[j]) or likelihood.limits[j] < np.inf:
            return np.inf
        return WIDEST_LOCATION if j in likelihood.blocks[0].predictors else WIDEST_SCALE

    def limited(self, j: int, loadings: Floats, plain: Callable[[], Floats]) -> Floats:
        """Hold a logarithm's error within limits, or near that of its `plain` loadings."""
        errors, widest = np.linalg.norm(loadings, axis=-1, keepdims=True), self._widest(j)
        if not (errors > widest).any():
            return loadings
        most = np.maximum(widest, BEYOND_FAMILY * np.linalg.norm(plain(), axis=-1, keepdims=True))
        return loadings * np.minimum(most / errors.clip(TINY), 1.0)

    def at(self, places: Places) -> Floats:
        """Return those of the predictors, shaped (target, predictor, source)."""
        model = self.fitted.design.model
        linear = np.split(self.loadings[: model.starts[-1]], model.starts[1:-1])
        found = np.stack(
            [own @ each for own, each in zip(places.linear, linear, strict=True)], axis=1
        )
        for k, (which, points, by) in enumerate(places.local):
            if len(points):
                own = self.term_at(k, points)
                found[which, model.smooths[k].predictor] += own if by is None else own * by[:, None]
        return found


def _is_simple(term: Local) -> bool:
    """Tell whether we chose a global polynomial, or lines in a window of all the rows."""
    span = term.smoothing.span or 0.0
    return bool(term.guard) and (span == np.inf or (span == 1 and term.degrees[0] == 1))
