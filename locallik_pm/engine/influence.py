"""How the rows move a window's estimate: inverse Hessian, sandwich, and random projections."""

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.compiled.jit import CHUNK, inner, merged
from locallik_pm.compiled.vectors import add_multiple, copy, dot, multiply, pair
from locallik_pm.engine.linear import cholesky, from_working, set_identity, solve_factored
from locallik_pm.engine.state import Model, Penalty, Workspace
from locallik_pm.engine.sums import add_prior, evaluate_rows, subtract_outer

LEAST_PIVOT = 0.05  # Caps the jackknife's inflation of a row that the fit all but interpolates.
TRUST_PER_SHARE = 4.0  # Of the prior in the precision.


@inner
def invert(work: Workspace, chosen: Ints, block: Floats) -> None:
    """Invert the Hessian, and write its `chosen` rows and columns for the monomials to `block`."""
    count = work.step.size
    for a in range(count):
        copy(work.here.curvature[a], work.factor[a], a + 1)
    if not cholesky(work.factor, work.free, 0.0):
        work.factor[:] = np.nan
    set_identity(work.inverse)
    for a in range(count):
        solve_factored(work.factor, work.inverse[a])
        copy(work.inverse[a], work.step, count)
        from_working(work.triangle, work.step)
        for k in range(chosen.size):
            work.mapped[k, a] = work.step[chosen[k]]
    for k in range(chosen.size):
        copy(work.mapped[k], work.step, count)
        from_working(work.triangle, work.step)
        for m in range(chosen.size):
            block[k, m] = work.step[chosen[m]]


@merged
def _jackknife(model: Model, work: Workspace, first: int, size: int, out: int) -> None:
    """Replace each row's score s by (I - w C X H⁻¹ Xᵀ)⁻¹ s, its score were it left out (HC3).

    The pivots are left, inverted, on the diagonal of the system in ``work.lines``.
    """
    k, owner, design = model.base.size, model.basis.owner, work.design
    score, halves = work.slots[out + 1 :], work.slots[out + 1 + k :]
    line, product, spread, system = (
        work.lines[0],
        work.lines[1],
        work.lines[2:],
        work.lines[2 + k * k :],
    )
    for cell in range(k * k):
        spread[cell, :size] = 0.0
    for a in range(owner.size):
        for j in range(owner[a] + 1):
            line[:size] = 0.0
            for b in range(model.basis.starts[j], model.basis.starts[j + 1]):
                add_multiple(work.inverse[a, b], design[b, first:], line, size)
            multiply(line, design[a, first:], product, size)
            add_multiple(1.0, product, spread[pair(owner[a], j)], size)
    for a in range(k):
        for b in range(k):
            system[a * k + b, :size] = 1.0 if a == b else 0.0
            for j in range(k):
                multiply(halves[pair(a, j)], spread[pair(j, b)], line, size)
                multiply(line, work.window.single[first:], product, size)
                add_multiple(1.0, product, system[a * k + b], size)
    for a in range(k):  # Gauss-Jordan elimination, on all rows at once.
        pivot = system[a * k + a]
        for i in range(size):
            pivot[i] = 1.0 / max(pivot[i], LEAST_PIVOT)
        for b in range(k):
            if b != a:
                multiply(system[b * k + a], pivot, line, size)
                for j in range(a + 1, k):
                    multiply(line, system[a * k + j], product, size)
                    add_multiple(-1.0, product, system[b * k + j], size)
                multiply(line, score[a], product, size)
                add_multiple(-1.0, product, score[b], size)
    for a in range(k):
        multiply(score[a], system[a * k + a], line, size)
        copy(line, score[a], size)


@inner
def sandwich(
    model: Model,
    penalty: Penalty,
    work: Workspace,
    rows: int,
    robust: bool,
    covariance: Floats,
    buckets: Ints,
    signs: Floats,
    sketch: Floats,
) -> None:
    """Write the covariance of the coefficients chosen in `invert`: HC3, or else model-based.

    `sketch`, unless empty, gets the rows' influences, times their `signs`, summed by bucket.
    """
    k, count, window = model.base.size, work.step.size, work.window
    chosen = len(covariance)
    work.meat[:] = 0.0
    sketch[:] = 0.0
    # The prior counts as data, which keeps a window without events from looking certain.
    add_prior(model, penalty, work, work.here.coef, work.step, work.meat)
    for c in range(count):
        work.meat[c, c] = max(work.meat[c, c], 0.0)
    # Where the prior holds the level, as without events, residuals say little: trust the family.
    trust = min(TRUST_PER_SHARE * work.meat[0, 0] * work.inverse[0, 0], 1.0)
    for first in range(0, rows, CHUNK):
        size = min(CHUNK, rows - first)
        out = evaluate_rows(model, work, work.here.coef, first, size)
        score, halves = work.slots[out + 1 :], work.slots[out + 1 + k :]
        if robust:
            _jackknife(model, work, first, size, out)
            for a in range(k):
                for b in range(a + 1):
                    product = halves[pair(a, b)]
                    inflation = work.lines[2 + k * k + a * k + a]
                    for i in range(size):
                        # A row that is fitted exactly has no residual to tell of its variance.
                        blind = 1.0 if a == b and inflation[i] * LEAST_PIVOT > 0.999 else 0.0
                        seen = score[a, i] * score[b, i]
                        product[i] = max(trust, blind) * product[i] - (1.0 - trust) * seen
        subtract_outer(model, work, first, size, window.square, halves, work.meat)
        for m in range(chosen if sketch.size else 0):
            influence, line = work.lines[0], work.lines[1]
            index, weight = window.rows[first:], window.weight[first:]
            influence[:size] = 0.0
            for c in range(count):
                multiply(score[model.basis.owner[c]], work.design[c, first:], line, size)
                add_multiple(work.mapped[m, c], line, influence, size)
            for i in range(size):
                row = np.uint64(index[i])
                sketch[m, np.uint64(buckets[row])] += signs[row] * weight[i] * influence[i]
    for m in range(chosen):
        for a in range(count):
            work.step[a] = 0.0
            for b in range(count):
                work.step[a] += work.meat[max(a, b), min(a, b)] * work.mapped[m, b]
        for other in range(chosen):
            covariance[m, other] = dot(work.step, work.mapped[other], count)
