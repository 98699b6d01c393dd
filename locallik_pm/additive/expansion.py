"""The rows' log-likelihood to second order, around some coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from locallik_pm.additive.design import Design
from locallik_pm.base.arrays import Floats, Mask, check_size
from locallik_pm.base.matrices import packed_index

ORTHOGONAL = 0.05  # A correlation between predictors that is too slight to change a step.
LEAST_KEPT = 0.3  # Of the positive curvature, however much of the rest cancels it.
MOST_CORRELATED = 0.98
AT_LIMIT = 1e-6
TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Expansion:
    """Scores and curvatures at `coef`, with each row's weight in them.

    Attributes
    ----------
    design : Design
    coef : ndarray
    shift : ndarray, optional
        Moves each row's location about halfway to where it would be without that row. Scales and
        shapes are fitted there, as in `locallik_pm.fitting.leave_out.fit_halfway`.
    """

    design: Design
    coef: Floats
    shift: Floats | None = None

    @cached_property
    def eta(self) -> Floats:
        """The rows' predictors."""
        return self.design.model.within_limits(self.design.predictors(self.coef))

    def _evaluated(self, eta: Floats) -> Floats:
        model = self.design.model
        check_size("formula", rows=eta.shape[1], numbers=4 * len(eta) ** 2)
        with np.errstate(all="ignore"):
            outputs = model.observations.evaluate(eta)
            return outputs if model.observations.weights.case is None else outputs * model.weight

    @cached_property
    def _outputs(self) -> Floats:
        return self._evaluated(self.eta)

    @cached_property
    def value(self) -> float:
        """The log-likelihood, up to a constant; -inf unless its derivatives are finite too."""
        with np.errstate(all="ignore"):
            totals = self._outputs.sum(axis=1)
        return float(totals[0]) if np.isfinite(totals).all() else -np.inf

    @property
    def scores(self) -> Floats:
        """Each row's, in each predictor."""
        return self._outputs[1 : 1 + len(self.eta)]

    @cached_property
    def gradient(self) -> Floats:
        """The score in the coefficients."""
        return self.design.summed(self.scores)

    @cached_property
    def pull(self) -> Floats:
        """The same, with scales and shapes at the shifted location."""
        if self.shift is None:
            return self.gradient
        scores = self._evaluated(np.r_[[self.eta[0] + self.shift], self.eta[1:]])[
            1 : 1 + len(self.eta)
        ]
        scores[0] = self.scores[0]
        return self.design.summed(np.where(np.isfinite(scores), scores, self.scores))

    @cached_property
    def observed(self) -> Floats:
        """Each row's negated Hessian, shaped (predictor, predictor, row)."""
        count = len(self.eta)
        cells = np.array([[packed_index(a, b) for b in range(count)] for a in range(count)])
        return -self._outputs[1 + count + cells]

    @cached_property
    def steady(self) -> Floats:
        """Curvatures with about the same sums, but none that is negative in any direction."""
        model, observed, count = self.design.model, self.observed, len(self.eta)
        own = np.diagonal(observed).T
        is_cornered = model.likelihood.family.cornered
        minors = (
            observed[a, b] ** 2 <= own[a] * own[b] * (1 + AT_LIMIT)
            for a in range(count)
            for b in range(a)
        )
        if own.min() >= 0 and not is_cornered and all(each.all() for each in minors):
            return observed
        positive = own.clip(0) + TINY
        positive *= (own.sum(axis=1) / positive.sum(axis=1)).clip(LEAST_KEPT)[:, None]
        for j in np.flatnonzero(own.sum(axis=1) <= 0):  # As at a saddle, or at a shape's limit.
            positive[j] += self.scores[j] ** 2 / model.weight
        if is_cornered:  # Few rows lie in the corner, so they all share it.
            information = model.observations.score_moments(self.eta, [0], slice(None))[1]
            positive[0] = information * model.weight
        roots = np.sqrt(positive)
        correlation = observed.sum(axis=2) / (roots @ roots.T).clip(TINY)
        correlation *= (abs(correlation) > ORTHOGONAL) * (1 - np.eye(count))
        correlation *= MOST_CORRELATED / max(-np.linalg.eigvalsh(correlation)[0], MOST_CORRELATED)
        return (correlation + np.eye(count))[..., None] * roots * roots[:, None]

    @cached_property
    def information(self) -> Floats:
        """The `steady` curvature in the coefficients."""
        return self.design.gram(self.steady)

    @cached_property
    def is_held(self) -> Mask:
        """Which predictors are shapes at their extreme in every row."""
        likelihood = self.design.model.likelihood
        return np.array(
            [
                likelihood.limits[j] < np.inf and abs(likelihood.to_limit(row, j)).max() < AT_LIMIT
                for j, row in enumerate(self.eta)
            ]
        )

    @cached_property
    def curvature(self) -> Floats:
        """The curvature at each row for errors: that which was observed, where it has a meaning."""
        if self.design.model.likelihood.family.cornered:
            return self.steady
        observed = self.observed.copy() if self.is_held.any() else self.observed
        for j in np.flatnonzero(self.is_held):
            observed[j], observed[:, j] = 0.0, 0.0
            observed[j, j] = self.scores[j] ** 2 / self.design.model.weight
        return observed

    @cached_property
    def hessian(self) -> Floats:
        """That curvature in the coefficients."""
        return (
            self.information if self.curvature is self.steady else self.design.gram(self.curvature)
        )

    def at_nodes(self, k: int) -> Floats:
        """Return the information that each node of a local term has."""
        block = self.design.blocks[k]
        return self.information[block, block].sum(axis=1)

    @cached_property
    def dispersion(self) -> Floats:
        """Each predictor's squared scores over its information: 1 if the family is right."""
        model = self.design.model
        each = model.weight / model.observations.weights.copies
        squares = self.scores**2 @ (1 / model.observations.weights.copies)
        return (squares / (np.diagonal(self.steady).T @ each).clip(TINY)).clip(1e-100)
