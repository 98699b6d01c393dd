"""How the rows move a window's estimate: inverse Hessian, sandwich, and random projections."""

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import CHUNK, inner
from locallik_pm.compiled.vectors import add_multiple, copy, dot, multiply, pair
from locallik_pm.engine.leverage import eliminate
from locallik_pm.engine.linear import add_product, cholesky, from_working, solve_factored
from locallik_pm.engine.state import Model, Penalty, Request, Workspace
from locallik_pm.engine.sums import evaluate_rows, log_prior, slopes_along, subtract_outer

LEAST_PIVOT = 0.05  # Caps the jackknife's inflation of a row that the fit all but interpolates.
AT_CAP = 0.999 / LEAST_PIVOT  # An inflation that met that cap, to rounding.
TRUST_PER_SHARE = 4.0  # A prior with a quarter of the precision leaves residuals no say.


@inner
def invert(work: Workspace, chosen: Ints, block: Floats) -> None:
    """Invert the Hessian, and write its `chosen` rows and columns for the monomials to `block`."""
    count = work.step.size
    for a in range(count):
        copy(work.here.information[a], work.factor[a], a + 1)
    if not cholesky(work.factor, work.free, 0.0):
        work.factor[:] = np.nan
    work.inverse[:] = 0.0
    for a in range(count):
        work.inverse[a, a] = 1.0
        solve_factored(work.factor, work.inverse[a])
        from_working(work.triangle, work.inverse[a], work.spare)
        for k in range(chosen.size):
            work.bread[k, a] = work.spare[chosen[k]]
    for k in range(chosen.size):
        from_working(work.triangle, work.bread[k], work.spare)
        for m in range(chosen.size):
            block[k, m] = work.spare[chosen[m]]


@inner
def _jackknife(model: Model, work: Workspace, first: int, size: int) -> None:
    """Replace each row's score s by (I + w C X H⁻¹ Xᵀ)⁻¹ s, for its weight w and Hessian C.

    That is its score were it left out, which gives HC3 (MacKinnon and White, 1985).
    """
    k, owner, design, line = model.base.size, model.basis.owner, work.design, work.line
    for cell in range(len(work.variances)):
        work.variances[cell, :size] = 0.0
    for a in range(owner.size):
        for j in range(owner[a] + 1):
            line[:size] = 0.0
            for b in range(model.basis.starts[j], model.basis.starts[j + 1]):
                add_multiple(work.inverse[a, b], design[b, first:], line, size)
            add_product(1.0, line, design[a, first:], work.variances[pair(owner[a], j)], size)
    for a in range(k):
        for b in range(k):
            work.system[a, b, :size] = 1.0 if a == b else 0.0
            for j in range(k):
                multiply(work.hessians[pair(a, j)], work.variances[pair(j, b)], line, size)
                add_product(1.0, line, work.window.single[first:], work.system[a, b], size)
    eliminate(work.system, work.scores, size, LEAST_PIVOT)


@inner
def sandwich(
    model: Model, penalty: Penalty, work: Workspace, request: Request, into: Floats, sums: Floats
) -> None:
    """Write the covariance of the coefficients chosen in `invert`: HC3, or else model-based.

    `sums`, unless empty, gets the projections: the rows' influences, signed and summed by bucket.
    """
    count, window, scores = work.step.size, work.window, work.scores
    work.meat[:], sums[:] = 0.0, 0.0
    # The prior counts as data, which keeps a window without events from looking certain.
    copy(work.here.coef, work.trial.coef, count)
    log_prior(model, penalty, work, work.trial)
    for c in range(count):
        work.meat[c, c] = max(work.trial.information[c, c], 0.0)
    # Where the prior holds the level, as without events, residuals say little: trust the family.
    trust = min(TRUST_PER_SHARE * work.meat[0, 0] * work.inverse[0, 0], 1.0)
    for first in range(0, work.size[0], CHUNK):
        size = min(CHUNK, work.size[0] - first)
        evaluate_rows(model, work, work.here.coef, first, size)
        if request.robust:
            _jackknife(model, work, first, size)
            for a in range(len(scores)):
                for b in range(a + 1):
                    hessian, inflation = work.hessians[pair(a, b)], work.system[a, a]
                    for i in range(size):
                        # A row that is fitted exactly has no residual to tell of its variance.
                        blind = 1.0 if a == b and inflation[i] > AT_CAP else 0.0
                        seen = scores[a, i] * scores[b, i]
                        hessian[i] = max(trust, blind) * hessian[i] - (1.0 - trust) * seen
        subtract_outer(model, work, first, window.square, work.meat)
        for m in range(len(into) if sums.size else 0):
            slopes_along(model, work, work.bread[m], first, size)
            rows, weight, influence = window.rows[first:], window.weight[first:], work.line
            buckets, signs = request.buckets, request.signs
            for i in range(size):
                row = np.uint64(rows[i])
                sums[m, np.uint64(buckets[row])] += signs[row] * weight[i] * influence[i]
    for m in range(len(into)):
        for a in range(count):
            work.spare[a] = 0.0
            for b in range(count):
                work.spare[a] += work.meat[max(a, b), min(a, b)] * work.bread[m, b]
        for other in range(len(into)):
            into[m, other] = dot(work.spare, work.bread[other], count)
