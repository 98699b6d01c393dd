"""An additive solution as results see any other: a constant for each predictor at each target."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from locallik_pm.additive.errors import Errors
from locallik_pm.additive.model import Places
from locallik_pm.additive.rows import AtRows
from locallik_pm.additive.solution import Fitted
from locallik_pm.base.arrays import LARGE_PIECE, Floats, Ints, Mask, check_size, in_pieces
from locallik_pm.base.status import INVALID, OK
from locallik_pm.fitting.assessment import Assessment
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.fitting.leave_out import RowFits
from locallik_pm.inference.gaussian import Gaussian
from locallik_pm.inference.together import Uncertainty
from locallik_pm.problems.problem import Problem

NEAR_LIMIT = 2.0  # On a shape's link scale.


@dataclass(frozen=True, eq=False, kw_only=True)
class AdditiveProblem(Problem):
    """A problem of degree 0 whose targets are found from a solution.

    Attributes
    ----------
    fitted : Fitted
    locate : callable
        From points, which hold every column of the formula, to their `Places`.
    """

    fitted: Fitted
    locate: Callable[[Floats], Places]
    _errors: dict[str, Errors] = field(default_factory=dict)

    @cached_property
    def rows(self) -> AtRows:
        """The solution at the rows."""
        return AtRows(self.fitted)

    def errors(self, method: str) -> Errors:
        """Return the loadings under a method."""
        return self._errors.setdefault(method, Errors(self.rows, method))

    @cached_property
    def rows_for_each(self) -> float:
        """The rows, or the groups if those are fewer, that each degree of freedom rests on."""
        dependence = self.statement.dependence
        return min(self.rows.for_each_df, (dependence and dependence.group_count) or np.inf)

    def estimate(self, points: Floats) -> Estimate:
        """Fit at the points."""
        status, eta, between = self.fitted.at(self.locate(points))
        valid = self.likelihood.valid(eta, self.observations.typical_known)
        if not self.statement.offsets:  # An offset may yet make them valid.
            status[(status == OK) & ~valid] = INVALID
        coef = np.where(status == self.fitted.status, eta, np.nan).T
        nothing = np.full((len(points), 1), np.nan)
        return Estimate(self, points, status, coef, nothing[..., None], nothing, between)

    def extrapolated(self, points: Floats, further: Any = ()) -> Mask:
        """Tell which points lie outside the rows, or in a gap, for any local term."""
        found = np.zeros(len(points), bool)
        for smooth, place in zip(
            self.fitted.design.model.smooths, self.locate(points).local, strict=True
        ):
            if len(place.points):
                found[place.which] |= smooth.geometry.extrapolated(place.points)
        return found

    def gaussian(self, estimate: Estimate, chosen: Ints, method: str, joint: bool) -> Gaussian:
        """Return the normal approximation to the predictors, with all the terms' errors in it."""
        count, errors = len(estimate.points), self.errors(method)
        if self.fitted.status != OK:
            return self.around(
                estimate.status, estimate.coef, np.full((count, chosen.size, 1), np.nan)
            )
        sources = errors.loadings.shape[1]
        check_size("The errors", targets=count, numbers=chosen.size * (sources if joint else 1))
        pieces = []
        for piece in in_pieces(count, chosen.size * sources, 8 * LARGE_PIECE):
            loadings = self.loadings_at(
                self.locate(estimate.points[piece]), estimate.coef[piece], method
            )
            pieces.append(loadings if joint else np.linalg.qr(loadings.mT, "r").mT)
        return self.around(estimate.status, estimate.coef, np.concatenate(pieces))

    def loadings_at(self, places: Places, centre: Floats, method: str = "default") -> Floats:
        """Return the predictors' loadings, shaped (target, predictor, source)."""
        errors, here = self.errors(method), self.fitted.here
        found, plain = errors.at(places), cache(lambda: self.errors("model").at(places))
        for j, own in enumerate(centre.T):
            found[:, j] = errors.limited(j, found[:, j], lambda j=j: plain()[:, j])  # type: ignore[misc]
            if self.likelihood.limits[j] < np.inf and not here.is_held[j]:
                # Where a shape is at its extreme it has no curvature, so squared scores stand in.
                rows, targets = (
                    abs(self.likelihood.to_limit(v, j)) < NEAR_LIMIT for v in (here.eta[j], own)
                )
                if rows.any():
                    least = (here.scores[j, rows] ** 2).sum() ** -0.5
                    found[targets, j, -1] = np.hypot(found[targets, j, -1], least)
        return found

    def around(self, status: Ints, centre: Floats, loadings: Floats) -> Gaussian:
        """Return the normal vector at each target that has these loadings."""
        covariance = np.where(status[:, None, None] == OK, loadings @ loadings.mT, np.nan)
        nothing = np.zeros((*centre.shape, 0))
        rows = self.rows_for_each if self.fitted.status == OK else 1.0
        found = Uncertainty(
            status,
            np.full(status.size, rows),
            covariance,
            covariance,
            loadings,
            nothing,
            nothing[:, 0],
        )
        return Gaussian(self, np.arange(centre.shape[1]), centre, found)


@dataclass(frozen=True, eq=False)
class AdditiveAssessment(Assessment):
    """The fits at the rows, from the whole system."""

    problem: AdditiveProblem

    def _fits(self, leave_out: bool) -> RowFits:
        return self.problem.rows.fits(leave_out)
