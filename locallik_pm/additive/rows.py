"""An additive model's fit at each row, with and without that row or its group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from locallik_pm.additive import noise
from locallik_pm.additive.kernels import by_row
from locallik_pm.additive.solution import Fitted
from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK
from locallik_pm.engine.dependent.clusters import WHOLE
from locallik_pm.engine.leverage import without_own_row
from locallik_pm.fitting.effects import MOST_ABSORBED
from locallik_pm.fitting.leave_out import LONGEST_FOR_GROUP, SLIGHTEST, RowFits, towards_fresh

GREATEST_LEVERAGE = 0.99  # A row with a coefficient of its own has no fit without itself.


@dataclass(frozen=True, eq=False)
class AtRows:
    """What each row does to its own fit, by one Newton step of the whole system."""

    fitted: Fitted

    @cached_property
    def _influence(self) -> Floats:
        """Each row's predictors in the scores of one of its copies."""
        design = self.fitted.design
        found = design.influence_at_rows(self.fitted.equations.influence)
        return found / design.model.observations.weights.copies

    @cached_property
    def _hat(self) -> Floats:
        here = self.fitted.here
        hat = np.einsum("abr,bcr->acr", here.steady, self._influence)
        return hat / (np.diagonal(hat).max(axis=1) / GREATEST_LEVERAGE).clip(1)

    @property
    def leverage(self) -> Floats:
        """That of one copy of each row."""
        return np.trace(self._hat)

    @cached_property
    def scores(self) -> Floats:
        """Each row's scores at the fit without it."""
        return without_own_row(self._hat, self.fitted.here.scores)

    @cached_property
    def by_coefficient(self) -> Floats:
        """The degrees of freedom that each coefficient has."""
        return (self.fitted.equations.influence * self.fitted.here.hessian).sum(axis=1)

    @property
    def for_each_df(self) -> float:
        """The rows that each degree of freedom rests on."""
        return float(self.fitted.design.model.weight.sum() / max(self.by_coefficient.sum(), 1.0))

    @cached_property
    def absorbed(self) -> tuple[Floats, Floats]:
        """The share of each predictor's noise that the fit follows: alone, and if correlated."""
        here, design = self.fitted.here, self.fitted.design
        shares = [self.by_coefficient] * 2
        if any(self.fitted.correlations.values()):
            variances = noise.expected(here, np.ones(len(here.eta)))
            covariance = noise.working(design, variances, self.fitted.correlations)
            shares[1] = (self.fitted.equations.influence * covariance).sum(axis=1)
        own, whole = (
            np.bincount(design.owners, each) / design.model.weight.sum() for each in shares
        )
        return own.clip(SLIGHTEST, MOST_ABSORBED), whole.clip(SLIGHTEST, MOST_ABSORBED)

    def groups(self, share: float) -> Any:
        """Return each group's score, with that `share` of its own curvature out of the fit."""
        leverage = self.leverage * self.fitted.design.model.observations.weights.copies
        return noise.by_group(self.fitted.here, self.fitted.equations.influence, leverage, share)

    def fits(self, leave_out: bool) -> RowFits:
        """Return the fits, in the neutral order."""
        fitted, model = self.fitted, self.fitted.design.model
        status, eta = np.full(model.observations.size, fitted.status), fitted.here.eta
        if fitted.status != OK:
            return RowFits(status, np.full(eta.shape, np.nan), np.full(status.size, np.nan))
        if leave_out:
            step = self._steps()
            is_logarithm = model.likelihood.unit_free[:, None]
            step = np.where(is_logarithm, step.clip(-LONGEST_FOR_GROUP, LONGEST_FOR_GROUP), step)
            eta = model.within_limits(eta - step * ~fitted.here.is_held[:, None])
        return RowFits(status, eta, self.leverage)

    def _steps(self) -> Floats:
        design, dependence = self.fitted.design, self.fitted.design.model.statement.dependence
        if dependence and dependence.groups is not None:
            scores, influence = self.groups(WHOLE), self.fitted.equations.influence
            return np.array(
                [by_row(own, influence, scores, dependence.groups) for own in design.matrices]
            )
        step, (own, whole) = np.einsum("abr,br->ar", self._influence, self.scores), self.absorbed
        step[0] *= 1 + towards_fresh(own[0], whole[0])
        return step
