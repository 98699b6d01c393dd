"""The covariance of one local term, where rows are in groups or serially correlated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.matrices import outer
from locallik_pm.engine.dependent import clusters, series
from locallik_pm.engine.driver import BUCKETS, Solution
from locallik_pm.fitting import robust
from locallik_pm.fitting.groups import quadratics, with_ridge
from locallik_pm.fitting.leave_out import fit_rows
from locallik_pm.problems.dependence import Correlation
from locallik_pm.problems.local import LocalProblem

# A window's residuals lack this share of the noise for each coefficient, times the design effect
# beyond 1, over the effective rows. It is the mean leverage under a kernel's weights.
ABSORBED, MOST_ABSORBED = 0.7, 0.6
# The share of a group's curvature that the default takes out: between CR2 and the jackknife, as a
# window that was chosen to suit a few groups lies closer to them than one that was given.
CURVATURE = 0.75


def working_variances(
    problem: LocalProblem, chosen: Ints, points: Floats, joint: bool
) -> series.Variances:
    """Return the variances of the chosen coefficients under the working correlation."""
    basis, found = problem.basis, series.room_for(len(points), chosen.size, BUCKETS * joint)
    for j in np.unique(basis.owner[chosen]):
        own = np.flatnonzero(basis.owner[chosen] == j)
        each = series.of_windows(problem, j, chosen[own] - basis.starts[j], points, BUCKETS * joint)
        found.plain[:, *np.ix_(own, own)], found.dependent[:, *np.ix_(own, own)] = each[:2]
        found.projections[:, own] = each.projections
    return found


def unabsorbed(problem: LocalProblem, fit: Solution, effects: Floats, chosen: Ints) -> Solution:
    """Return the fit with its effective rows, and with the noise that its residuals lack."""
    owners = problem.basis.owner[chosen]
    of_level = effects[:, [np.argmax(owners == j) for j in owners]]
    absorbed = (
        ABSORBED * np.diff(problem.basis.starts)[owners] * (of_level - 1) / fit.n_eff[:, None]
    )
    covariance = fit.covariance / outer(np.sqrt(1 - absorbed.clip(0, MOST_ABSORBED)))
    return fit._replace(covariance=covariance, n_eff=fit.n_eff / of_level[:, 0].clip(1))


@dataclass(frozen=True, eq=False)
class Dependent:
    """Corrects the covariances of a term's fits, and those of its fallbacks."""

    problem: LocalProblem

    @cached_property
    def _rows(self) -> clusters.Quadratics:
        return quadratics(self.problem, fit_rows(self.problem, leave_out=False).eta)

    def corrected(
        self,
        own: LocalProblem,
        points: Floats,
        fit: Solution,
        working: series.Variances,
        chosen: Ints,
        plain: bool,
    ) -> tuple[Solution, Floats]:
        """Return the fit with its covariance, and the degrees of freedom of each variance.

        A `plain` one for groups is the jackknife alone.
        """
        # The levels come first, so that each has one variance whatever else is chosen.
        order = np.argsort(own.basis.parent[chosen] >= 0, stable=True)
        ranked = (each[:, *np.ix_(order, order)] for each in (fit.covariance, *working[:2]))
        covariance = robust.carried(*ranked)[:, *np.ix_(order.argsort(), order.argsort())]
        projections = _rescaled(working.projections, covariance)
        known = [own.correlations.get(j, Correlation()).freedom for j in own.basis.owner[chosen]]
        freedom = np.broadcast_to(np.maximum(known, robust.FEWEST_FREEDOM), working.effects.shape)
        if own.rows.dependence and (groups := own.rows.dependence.group_count):
            rows, share = with_ridge(self._rows, own), clusters.WHOLE if plain else CURVATURE
            found = clusters.clustered(own, rows, chosen, points, share, projections.shape[2])
            weight, freedom = robust.blend(found.covariance, found.moments, groups)
            if plain:
                weight = np.isfinite(np.diagonal(found.covariance, axis1=1, axis2=2)) * 1.0
            covariance = robust.blended(found.covariance, covariance, weight)
            projections *= np.sqrt(1 - weight)[..., None]
            projections += np.sqrt(weight)[..., None] * np.nan_to_num(found.projections)
        covariance[np.isnan(fit.covariance)] = np.nan
        return fit._replace(covariance=covariance, projections=projections), freedom


def _rescaled(projections: Floats, covariance: Floats) -> Floats:
    size = np.linalg.norm(projections, axis=2)
    errors = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    return projections * (errors / np.where(size > 0, size, 1.0))[..., None]
