"""Where we chose the smoothing, a target whose estimate is not sound falls back on a safer one.

Each fallback widens the window a little, and shrinks the polynomial a little further towards a
constant, as in the ridging of Seifert and Gasser (2000). A target takes the first that is sound, so
the curve leaves the plain estimate gradually, and no target depends on another.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.base.status import EMPTY, OK, RANK_DEFICIENT
from locallik_pm.engine.driver import Solution
from locallik_pm.engine.run import Job, fill, taken
from locallik_pm.fitting.streaming.windows import solve_on_all_rows
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Local
from locallik_pm.smoothing.geometry import Smoothing

FALLBACKS = 42
WIDENING, QUICKENING = 0.04, 0.003  # The k-th multiplies the span by exp(a k + b k²), up to 1,000.
# The first ridge allows a slope of four spreads across a radius, which changes almost nothing.
FIRST_SHRINKAGE, SHRINKING, FULL_SHRINKAGE = 1 / 16, 2**0.5, 1e12
# Far out along a line or towards a probability of 0, an error may be this share of the way.
TAIL_SHARE = 1 / 3
# Leave-one-out never tests the curve between rows, so this far from one, in radii, a location may
# have only this share of the usual error.
FAR_FROM_ROWS, STRICT = 0.2, 0.5
BEYOND_TIES = 1.5  # Times the distance to the furthest x that a polynomial needs, so it counts.

type Groups = list[tuple[LocalProblem, Ints]]


def solve_soundly(problem: LocalProblem, points: Floats, job: Job) -> tuple[Solution, Groups]:
    """Fit at every point, and tell which problem each was fitted under.

    With a guard, the job's chosen coefficients must be the levels.
    """
    out, pending = solve_on_all_rows(problem, points, job), np.arange(len(points))
    groups, solved = _across_ties(problem, points, job, out), out
    if groups:
        pending = np.delete(pending, groups[0][1])
        solved = taken(out, pending)
    for fallback in _fallbacks(problem):
        sound = _is_sound(problem, points[pending], solved)
        if sound.all():
            break
        groups.append((problem, pending[sound]))
        problem, pending = fallback, pending[~sound]
        solved = solve_on_all_rows(problem, points[pending], job.part(pending))
        fill(out, pending, solved)
    return out, [group for group in (*groups, (problem, pending)) if group[1].size]


def _across_ties(problem: LocalProblem, points: Floats, job: Job, out: Solution) -> Groups:
    """Fit again where a window lacked distinct x, not rows, in one that reaches enough of them."""
    geometry, term = problem.geometry, problem.term
    lacking = np.flatnonzero((out.status == EMPTY) | (out.status == RANK_DEFICIENT))
    is_ours = term.guard and term.smoothing.span and not (term.smoothing.forest or problem.stream)
    if not (lacking.size and is_ours and geometry.on_a_line) or geometry.period[0]:
        return []
    values, degree = geometry.distinct[0][:, 0], min((max(term.degrees), *term.powers))
    if not (needed := max(degree + 1, 2)) <= values.size < geometry.weights.count:
        return []
    reach = partial(_reach, values, needed)
    wider = problem.with_term(
        smoothing=Smoothing(term.smoothing.kernel, bandwidth=(1.0,), stretch=reach)
    )
    solved = solve_on_all_rows(wider, points[lacking], job.part(lacking))
    sound = _is_sound(wider, points[lacking], solved)
    fill(out, lacking[sound], taken(solved, sound))
    return [(wider, lacking[sound])]


def _reach(values: Floats, count: int, points: Floats) -> Floats:
    """Return a radius at each point, that gives weight to so many of the sorted values."""
    around = np.searchsorted(values, points[:, :1]) + np.arange(2 * count)
    distances = abs(np.pad(values, count, constant_values=np.inf)[around] - points[:, :1])
    return BEYOND_TIES * np.sort(distances, axis=1)[:, count - 1]


def sound_fit(problem: LocalProblem, points: Floats) -> tuple[Solution, Groups]:
    """Return `solve_soundly` for the levels. A band on the last fit made finds it kept."""
    kept, solved, groups = problem.kept.get("fit", (None, None, ()))
    if kept is None or not np.array_equal(kept, points):
        solved, groups = solve_soundly(problem, points, Job(chosen=problem.levels))
        # A problem that held itself would keep its rows alive until the next full collection.
        groups = [(None if own is problem else own, targets) for own, targets in groups]
        problem.kept["fit"] = points.copy(), solved, groups
    return solved, [(own or problem, targets) for own, targets in groups]


def groups_of(problem: LocalProblem, points: Floats) -> Groups:
    """Tell which problem each point is fitted under."""
    if problem.term.guard is None:
        return [(problem, np.arange(len(points)))]
    return sound_fit(problem, points)[1]


def _fallbacks(problem: LocalProblem) -> Iterator[LocalProblem]:
    guard, span = problem.term.guard, problem.smoothing.span
    if guard and problem.smoothing.forest:
        size, ridge = problem.smoothing.neighbors or 1, problem.term.ridge
        while size < problem.geometry.weights.count:
            size, ridge = 2 * size, 2 * ridge + FIRST_SHRINKAGE
            yield problem.with_smoothing(neighbors=size).with_term(ridge=ridge)
        yield problem.with_smoothing(neighbors=size).with_term(shrinkage=FULL_SHRINKAGE)
    if guard is None or span is None:
        return
    for k in range(guard.stride, FALLBACKS + 1, guard.stride):
        wider = max(span, min(span * np.exp(WIDENING * k + QUICKENING * k**2), 1.0))
        shrinkage = FIRST_SHRINKAGE * SHRINKING ** (k - 1)
        yield problem.with_term(
            smoothing=replace(problem.smoothing, span=wider), shrinkage=shrinkage
        )
    for widest in sorted({max(span, 1.0), np.inf}):
        yield problem.with_smoothing(span=widest).with_term(shrinkage=FULL_SHRINKAGE)


def has_fallen_back(term: Local) -> bool:
    """Tell whether a term is one of the fallbacks."""
    return term.shrinkage >= FIRST_SHRINKAGE


def _is_sound(problem: LocalProblem, points: Floats, solved: Solution) -> Mask:
    """Tell which estimates exist, are not too noisy, and are not beyond what the rows support."""
    guard, moments, sound = problem.term.guard, problem.rows.moments, solved.status == OK
    if guard is None or problem.term.shrinkage == FULL_SHRINKAGE:  # A local constant is never wild.
        return sound
    owners, (low, high) = problem.basis.owner[problem.levels], problem.geometry.limits
    columns = points[:, : low.size]
    outside = ((columns < low) | (columns > high))[:, problem.geometry.period == 0].any(axis=1)
    leniency = _leniency(problem, points, solved.radius)
    for k, j in enumerate(problem.term.predictors):
        own = np.flatnonzero(owners == j)
        products = moments[: own.size, : own.size]
        value = solved.coef[:, problem.levels[own]] @ products[0]
        variance = (solved.inverse[:, own][:, :, own] * products).sum(axis=(1, 2)) / own.size
        away = value - guard.centre[k]
        open_side = np.isinf(np.where(away < 0, guard.lowest[k], guard.highest[k]))
        if j == 0 and max(problem.term.degrees) <= 1 and not problem.likelihood.unit_free[0]:
            open_side |= outside  # A line may go on for ever.
        noisiest = guard.noisiest[k] * (leniency if j == 0 else 1.0)
        noisiest = np.fmax(noisiest, TAIL_SHARE * abs(away) * open_side)
        sound &= ~(variance * (problem.term.dispersion or 1.0) > noisiest**2)
        # A trend in the location may go on beyond the data.
        supported = (guard.lowest[k] <= value) & (value <= guard.highest[k])
        sound &= supported | (outside & (j == 0))
    return sound


def _leniency(problem: LocalProblem, points: Floats, radius: Floats) -> Floats:
    x, geometry = problem.geometry.columns[0], problem.geometry
    if len(geometry.columns) > 1 or geometry.period[0]:
        return np.array((1 + STRICT) / 2)
    after = np.searchsorted(x, points[:, 0]).clip(max=x.size - 1)
    distance = np.minimum(
        abs(x[after] - points[:, 0]), abs(points[:, 0] - x[np.maximum(after - 1, 0)])
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.interp(np.nan_to_num(distance / radius[:, 0]), [0, FAR_FROM_ROWS], [1, STRICT])
