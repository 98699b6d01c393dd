"""One step in the shared values, and their uncertainty, by the profile likelihood."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from locallik_pm.base.arrays import Floats, Mask, thinned
from locallik_pm.base.matrices import outer
from locallik_pm.base.status import OK, RANK_DEFICIENT, UNBOUNDED
from locallik_pm.engine.dependent import series
from locallik_pm.fitting import profile, robust
from locallik_pm.fitting.constants import failure, fit_constants, telling_rows
from locallik_pm.fitting.leave_out import RowFits
from locallik_pm.fitting.profile import NUDGE, VAGUE, Profile, Slopes, Sums
from locallik_pm.problems.dependence import Correlation
from locallik_pm.problems.problem import Problem
from locallik_pm.problems.terms import Shared

LONGEST_STEP = 1.0  # Of any row's logarithm.
NEGLIGIBLE = 1e-3  # A share of the information about a value, that the local terms take from it.
TRUSTED_ROWS = 20  # The family's variance of a constant counts as so many rows of the sandwich.
GREATEST_SKEW = 0.35  # Times a standard error: that of a normal's scale from four residuals.
COLLINEAR = 1e-8  # What the local terms leave of it, where a regressor is a smooth function of x.
SEPARATED = 30.0  # The standard error of a row's logarithm, as a coefficient runs off to infinity.
SINGULAR = 1e-10  # An eigenvalue of a correlation matrix that is rounding.


def next_shared(
    problem: Problem, fits: RowFits, halfway: Floats, whole_slopes: Callable[[Problem], Slopes]
) -> Shared:
    """Return the values after one step, from the rows' fits in the neutral order.

    The constants go to their best values with the local terms held, which is safe from any start.
    A Newton step on the profile likelihood follows. Constants see the `halfway` predictors.
    """
    before, rows = problem.shared, telling_rows(problem.observations, fits)
    assert before is not None
    values, count = before.values.copy(), before.values.size
    if not rows.size:
        return failure(int(fits.status.max()), count)
    linear = np.arange(count) >= len(problem.constants)
    if problem.constants:
        offsets = problem.statement.offsets | {j: halfway[j] for j in problem.degrees}
        prior, start = problem.statement.prior, values[~linear] if before.inverse.any() else None
        held = fit_constants(problem.observations, rows, problem.constants, offsets, prior, start)
        if held.status != OK:
            return failure(held.status, count)
        values[~linear] = held.values

    change, logarithm = values - before.values, profile.is_logarithm(problem)
    # The local terms' answer to a long move is not linear; the next round finds it.
    near = not (logarithm & (abs(change) > LONGEST_STEP / 2)).any()
    followed = near and before.coupled and profile.nudges(problem).any()
    direct = profile.direct_slopes(problem)
    slopes = whole_slopes(problem) if followed else direct
    whole = Profile(problem, rows, halfway, slopes).moved(change)
    sums, plain = whole.sums(values), replace(whole, slopes=direct)
    information, coupled = np.diag(plain.sums(values).hessian), before.coupled
    if followed and not linear.any():
        coupled = not np.allclose(np.diag(sums.hessian), information, NEGLIGIBLE, 0)
    if linear.any():  # A coefficient needs no correction for leverage.
        sums.gradient[linear] = (
            replace(whole, eta=fits.eta).moved(change).sums(values).gradient[linear]
        )

    free = profile.is_free(problem, values)
    inverse = _inverse(sums, free)
    if (
        np.isnan(inverse).any()
        or (linear & (abs(np.diag(sums.hessian)) < COLLINEAR * information)).any()
    ):
        return failure(RANK_DEFICIENT, count)
    if _is_separated(whole, inverse, linear):
        return failure(UNBOUNDED, count)
    vague = logarithm & (np.diag(inverse) > VAGUE**2)
    values = _stepped(whole, sums, values, linear | (free & ~vague & followed & coupled))
    covariance = _covariance(whole, fits.leverage, inverse, sums.squares, free)
    if problem.correlations and (problem.parts[0].is_grouped or any(problem.correlations.values())):
        covariance = _for_dependence(whole, covariance, inverse, free)
    unlimited = logarithm & np.isinf(problem.likelihood.limits[problem.shared_owners])
    skew = _skew(plain, np.sqrt(np.diag(covariance)), unlimited)
    return Shared(OK, values, inverse, covariance, skew, coupled)


def _inverse(sums: Sums, free: Mask) -> Floats:
    """Invert the Hessian of the free values. At a bound, the squared scores stand in for it."""
    information = np.where(np.outer(free, free), sums.hessian, np.diag(np.diag(sums.squares)))
    for matrix in (information, sums.squares):
        size = np.sqrt(abs(np.diag(matrix))) + np.finfo(float).tiny
        scaled = matrix / size / size[:, None]
        if np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > SINGULAR:
            return np.linalg.inv(scaled) / size / size[:, None]
    return np.full(information.shape, np.nan)


def _is_separated(around: Profile, inverse: Floats, linear: Mask) -> bool:
    if not (linear.any() and around.problem.likelihood.unit_free[0]):
        return False
    errors = np.sqrt(np.diag(inverse)) * abs(around.slopes[0]).max(axis=1)
    return bool((errors[linear] > SEPARATED).any())


def _stepped(around: Profile, sums: Sums, values: Floats, moving: Mask) -> Floats:
    """Return the values after a Newton step in those that are `moving`."""
    step = np.nan_to_num(_inverse(sums, moving) @ (sums.gradient * moving)) * moving
    logarithms = (own for j, own in around.slopes.items() if around.problem.likelihood.unit_free[j])
    longest = max((abs(step @ own)[around.rows].max() for own in logarithms), default=0.0)
    return np.clip(
        values + step / max(longest / LONGEST_STEP, 1.0), *profile.bounds_of(around.problem)
    )


def _covariance(
    around: Profile, leverage: Floats, inverse: Floats, squares: Floats, free: Mask
) -> Floats:
    """Return a sandwich, drawn towards the family's own variance where there are few rows."""
    problem, weights = around.problem, around.problem.observations.weights.take(around.rows)
    count, spent = weights.effective.sum(), np.nansum(leverage[around.rows] * weights.copies)
    trust = np.where(free, TRUSTED_ROWS / (count + TRUSTED_ROWS), 1.0)
    dispersion = np.ones(free.size)
    for k in range(len(problem.constants), free.size):
        # A regressor may be told by few rows, and its variance is the family's only up to a factor.
        shares = around.slopes[0][k, around.rows] ** 2
        telling = (shares @ weights.copies) ** 2 / (shares**2 @ weights.copies)
        trust[k] = TRUSTED_ROWS / (telling + TRUSTED_ROWS)
        dispersion[k] = problem.observations.dispersion(around.eta, [0], around.rows)
    covariance = inverse * outer(np.sqrt(trust * dispersion))
    covariance += inverse @ squares @ inverse * outer(np.sqrt(1 - trust))
    # Halfway residuals have the right size, but are fewer than they seem.
    used = np.where(np.arange(free.size) < len(problem.constants), spent, free.size)
    lost = np.sqrt(count / np.maximum(count - used, 1.0))
    return covariance * np.outer(lost, lost)


def _for_dependence(around: Profile, covariance: Floats, inverse: Floats, free: Mask) -> Floats:
    """Return the covariance where the rows are in groups, or serially correlated."""
    problem, rows, owners = around.problem, around.rows, np.array(around.problem.shared_owners)
    dependence, weights = problem.statement.dependence, problem.observations.weights.take(rows)
    assert dependence is not None
    correlations = [problem.correlations.get(j, Correlation()) for j in owners]
    lines = np.array([around.slopes[j][k, rows] for k, j in enumerate(owners)]) * weights.each
    plain, working = np.zeros((2, *covariance.shape))
    for j in np.unique(owners):
        own = np.flatnonzero(owners == j)
        found = series.of_sums(dependence, correlations[own[0]], rows, lines[own], weights.copies)
        plain[np.ix_(own, own)], working[np.ix_(own, own)] = found[:2]
    # Were the lines correlated, one value's score would be no guide to its own error.
    to_values = np.linalg.pinv(plain, hermitian=True)
    working = robust.carried(covariance, to_values, to_values @ working @ to_values)
    freedom = np.maximum([each.freedom for each in correlations], robust.FEWEST_FREEDOM)
    if dependence.groups is not None:
        groups = dependence.groups[rows]
        information = (to_values @ lines) * lines / weights.copies
        shares = np.array([np.bincount(groups, each) for each in information])
        steps = inverse @ [np.bincount(groups, each) for each in around.scores()]
        steps /= np.sqrt(1 - shares.clip(0, 1 - 1 / dependence.group_count**2))
        moments = np.stack([(shares**power).sum(axis=1) for power in (2, 4)], axis=1)
        weight, freedom = robust.blend(steps @ steps.T, moments, dependence.group_count)
        working = robust.blended(steps @ steps.T, working, weight * free)
    return working * outer(robust.student_factor(freedom))


def _skew(around: Profile, errors: Floats, wanted: Mask) -> Floats:
    """Return half the rate at which each value's log information falls as the value rises."""
    around, skew = replace(around, rows=thinned(around.rows)), np.zeros(errors.size)
    for k in np.flatnonzero(wanted):
        change = NUDGE * np.eye(errors.size)[k]
        below, above = (around.moved(side).sums().hessian[k, k] for side in (-change, change))
        most = GREATEST_SKEW / errors[k]
        skew[k] = (
            np.clip(np.log(below / above) / (4 * NUDGE), -most, most) if below * above > 0 else 0
        )
    return skew
