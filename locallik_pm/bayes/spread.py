"""A fit and its uncertainty at a term's targets and nodes, as the arrays that its graph holds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import NOT_CONVERGED, OK
from locallik_pm.bayes.calibration import Calibration
from locallik_pm.fitting.estimate import estimate
from locallik_pm.fitting.nodes import Nodes
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inference.gaussian import OWN_NOISE, Gaussian, row_sizes
from locallik_pm.problems.problem import Problem


@dataclass(frozen=True, eq=False)
class Spread:
    """The fit at some targets and then at any nodes, with the loadings of all on one noise.

    Attributes
    ----------
    problem : Problem
    targets : ndarray
    nodes : Nodes, optional
    calibrate : bool
    inflation : ndarray, optional
        Where the smooth answers the user's tensors, a factor on each predictor's errors.
    """

    problem: Problem
    targets: Floats
    nodes: Nodes | None = None
    calibrate: bool = True
    inflation: Floats | None = None

    @cached_property
    def gaussian(self) -> Gaussian:
        """The normal approximation to all the coefficients."""
        problem, points = self.problem, self.targets
        if self.nodes:
            points = np.r_[points, self.nodes.points]
        everything, method = (
            np.arange(problem.basis.owner.size),
            "default" if self.calibrate else "model",
        )
        joint = self.calibrate or self.nodes is not None
        gaussian = Gaussian.around(estimate(problem, points), everything, method, joint)
        if self.inflation is None:
            return gaussian
        factor, own = self.inflation[problem.basis.owner], gaussian.uncertainty
        return replace(
            gaussian, uncertainty=own._replace(covariance=own.covariance * np.outer(factor, factor))
        )

    @cached_property
    def status(self) -> Ints:
        """How each target ended. One that failed has no maximum to sample around."""
        own = self.gaussian.take(slice(len(self.targets))).uncertainty
        unknown = np.isnan(own.covariance if self.calibrate else own.inverse).any(axis=(1, 2))
        return np.where((own.status == OK) & unknown, NOT_CONVERGED, own.status)

    @cached_property
    def centre(self) -> Floats:
        """The coefficients."""
        return self.gaussian.centre[:, : self.problem.basis.owner.size]

    @cached_property
    def loadings(self) -> Floats:
        """How they move with the noise; not at all, where they have no covariance."""
        return np.nan_to_num(self.gaussian.local_loadings)

    @property
    def drift(self) -> Floats:
        """The bias that each shared value may have at each target."""
        if not (self.problem.drifts and self.calibrate):
            return np.zeros((len(self.targets), len(self.problem.shared_terms)))
        return self.gaussian.uncertainty.drift[: len(self.targets)]

    def at_nodes(self, array: Floats) -> Floats:
        """Return the nodes' levels from an array shaped (point, coefficient, ...)."""
        return np.nan_to_num(array[len(self.targets) :, self.problem.levels])

    def following(self, shared: Tensor) -> Tensor:
        """Return how far the coefficients move, to suit these shared values."""
        response = np.nan_to_num(self.gaussian.uncertainty.response)
        if not (self.problem.shared and response.any()):
            return pt.zeros(self.centre.shape)
        return (response * (shared - self.problem.shared.values)).sum(axis=2)

    def around(self, targets: Ints, owners: Ints) -> Calibration:
        """Return the calibration of some targets. The user's coefficients have the owner -1."""
        own, (room, bounds) = self.gaussian.uncertainty, self._ends(self.centre[targets], owners)
        is_level, covariance, loadings = self.problem.basis.parent < 0, None, None
        if self.calibrate:
            loadings = (
                self._unscaled_loadings(targets) if owners.min() < 0 else self.loadings[targets]
            )
            covariance = loadings @ loadings.mT
        room = np.where(is_level, room, np.inf)
        return Calibration(
            self.centre[targets],
            own.inverse[targets],
            covariance,
            loadings,
            room,
            bounds,
            is_level,
        )

    def _unscaled_loadings(self, targets: Ints) -> Floats:
        """Return the rows' own influences, and any allowance beyond them on further noise.

        Scaling each target apart would make contrasts look known that are not, and a user who ties
        targets together would seem to learn from those.
        """
        whole, influences = self.loadings[targets], self.gaussian.uncertainty.projections[targets]
        influences = np.nan_to_num(influences)
        beyond = 1 - (influences**2).sum(axis=2, keepdims=True) / row_sizes(whole) ** 2
        return np.dstack([influences, whole * np.sqrt(beyond.clip(OWN_NOISE**2))])

    @property
    def around_shared(self) -> Calibration | None:
        """That of the shared values. Beside the user's variables, they too trust the family."""
        shared, owners = self.problem.shared, np.array(self.problem.shared_owners, int)
        if not shared or shared.status != OK:
            return None
        covariance = shared.covariance[None] if self.calibrate and self.inflation is None else None
        return Calibration(
            shared.values[None],
            shared.inverse[None],
            covariance,
            None,
            *self._ends(shared.values[None], owners),
            owners >= 0,
        )

    def _ends(self, centre: Floats, owners: Ints) -> tuple[Floats, Floats]:
        prior, none = self.problem.statement.prior, np.full((owners.size, 2), [-np.inf, np.inf]).T
        bounds = np.where(owners < 0, none, prior.bounds(owners)) if prior else none
        return np.where(
            owners < 0, np.inf, self.problem.likelihood.to_limit(centre, owners)
        ), bounds
