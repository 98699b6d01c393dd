"""What each group adds to a window's estimate: the step that leaving it out would take back.

The rows' log-likelihoods are taken as quadratics, so one pass over a window serves all its groups.
"""

from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, check_size
from locallik_pm.compiled.jit import compiled
from locallik_pm.compiled.vectors import pair
from locallik_pm.engine.dependent.frame import Frame, fill_frame, frames, sketch
from locallik_pm.engine.linear import cholesky, solve_factored
from locallik_pm.problems.local import LocalProblem

# The share of a group's own curvature that is taken out. All of it gives the jackknife, CR3. The
# other is close to Bell and McCaffrey's (2002) CR2 up to a leverage of 0.7, and is never singular.
WHOLE, UNBIASED = 1.0, 0.6
ROUNDING = 1e-11  # Of the curvature: what the other groups have, if one holds the whole window.


class Quadratics(NamedTuple):
    """Each row's log-likelihood in a term's predictors, and the prior's in its coefficients."""

    slope: Floats  # At 0, shaped (row, predictor).
    curvature: Floats  # Negated, shaped (row, predictor, predictor).
    prior_slope: Floats
    prior_curvature: Floats


class Clustered(NamedTuple):
    """The cluster-robust covariance of some coefficients; NaN where there is none."""

    covariance: Floats
    projections: Floats
    moments: Floats  # Sums of the squares and fourth powers of the groups' shares in each.


class _Sums(NamedTuple):
    """Room for the sums over each group in a window: its score, then half its curvature."""

    groups: Ints
    slot: Ints  # By group, its row of the table; -1 if it is not in the window.
    present: Ints
    table: Floats
    place: Ints  # Of each coefficient's predictor, among the term's.
    whole: Floats  # The window's curvature,
    factor: Floats  # and room to factor it.


def _room(problem: LocalProblem) -> _Sums:
    assert problem.rows.dependence
    groups = problem.rows.dependence.groups
    assert groups is not None
    count, size = int(groups.max()) + 1, problem.basis.owner.size
    check_size("groups", groups=count, numbers=size * (size + 3) // 2)
    table = np.empty((count, size * (size + 3) // 2))
    place = np.searchsorted(problem.term.predictors, problem.basis.owner)
    slots = np.full(count, -1), np.empty(count, np.int64)
    return _Sums(groups, *slots, table, place, *np.empty((2, size, size)))


def clustered(
    problem: LocalProblem,
    rows: Quadratics,
    chosen: Ints,
    points: Floats,
    share: float,
    buckets: int,
) -> Clustered:
    """Return the covariance at the points, with that `share` of each group's curvature out."""
    shapes = (chosen.size, chosen.size), (chosen.size, buckets), (chosen.size, 2)
    out = Clustered(*(np.zeros((len(points), *shape)) for shape in shapes))
    for piece, frame in frames(problem, problem.basis, points):
        _covariances(
            frame, rows, _room(problem), chosen, share, Clustered(*(a[piece] for a in out))
        )
    return out


def fill_steps(
    problem: LocalProblem,
    rows: Quadratics,
    nodes: Floats,
    share: float,
    nearest: Floats,
    steps: Floats,
) -> None:
    """Write the step in each row's predictors for its own group, from the window of a node.

    A row takes it if that node is of its categories, and nearer than its `nearest` squared z yet.
    The step is NaN where the other groups cannot fit the window.
    """
    for _, frame in frames(problem, problem.basis, nodes):
        _steps(frame, rows, _room(problem), share, nearest, steps)


@compiled
def _sum_groups(frame: Frame, rows: Quadratics, sums: _Sums, size: int) -> tuple[int, bool]:
    """Sum a window's rows by group. Return the number of groups, and whether it has a maximum."""
    design, place, count, found = frame.design, sums.place, sums.place.size, 0
    for i in range(size):
        row, weight = frame.window.rows[i], frame.window.weight[i]
        group = sums.groups[row]
        if sums.slot[group] < 0:
            sums.slot[group], sums.present[found] = found, group
            for c in range(sums.table.shape[1]):
                sums.table[found, c] = 0.0
            found += 1
        g, c = sums.slot[group], count
        for a in range(count):
            weighted = weight * design[a, i]
            sums.table[g, a] += weighted * rows.slope[row, place[a]]
            for b in range(a + 1):
                sums.table[g, c] += (
                    weighted * design[b, i] * rows.curvature[row, place[a], place[b]]
                )
                c += 1
    total = np.zeros(sums.table.shape[1])
    for g in range(found):
        for c in range(total.size):
            total[c] += sums.table[g, c]
    coef, c = total[:count] + rows.prior_slope, count
    for a in range(count):
        for b in range(a + 1):
            sums.whole[a, b] = total[c] + (rows.prior_curvature[a] if a == b else 0.0)
            sums.factor[a, b] = sums.whole[a, b]
            c += 1
    if not cholesky(sums.factor, np.ones(count, np.bool_), ROUNDING):
        return found, False
    solve_factored(sums.factor, coef)
    for g in range(found):  # From the slope at 0 to the score at the maximum.
        c = count
        for a in range(count):
            for b in range(a + 1):
                sums.table[g, a] -= sums.table[g, c] * coef[b]
                sums.table[g, b] -= sums.table[g, c] * coef[a] if a != b else 0.0
                c += 1
    return found, True


@compiled
def _to_step(line: Floats, whole: Floats, share: float, factor: Floats, moving: Floats) -> None:
    """Replace a group's score by its step."""
    count = c = len(whole)
    for a in range(count):
        for b in range(a + 1):
            factor[a, b] = whole[a, b] - share * line[c]
            c += 1
        factor[a, a] -= ROUNDING * whole[a, a]
    if cholesky(factor, moving, ROUNDING):
        solve_factored(factor, line[:count])
    else:
        line[:count] = np.nan


@compiled
def _covariances(
    frame: Frame, rows: Quadratics, sums: _Sums, chosen: Ints, share: float, out: Clustered
) -> None:
    count, table = sums.place.size, sums.table
    bread, moving = np.empty((chosen.size, count)), np.ones(count, np.bool_)
    for t in range(len(frame.targets)):
        found, fitted = _sum_groups(frame, rows, sums, fill_frame(frame, t))
        out.covariance[t] = 0.0 if fitted else np.nan
        bread[:] = 0.0
        for m in range(chosen.size if fitted else 0):
            bread[m, chosen[m]] = 1.0
            solve_factored(sums.factor, bread[m])
        for g in range(found):
            sums.slot[sums.present[g]] = -1
        for g in range(found if fitted else 0):
            _to_step(table[g], sums.whole, share, sums.factor, moving)
            for m, a in enumerate(chosen):
                part = 0.0
                for b in range(count):
                    part += bread[m, b] * table[g, count + pair(a, b)]
                out.moments[t, m, 0] += part**2
                out.moments[t, m, 1] += part**4
                sketch(out.projections[t, m], sums.present[g], 0, table[g, a])
                for k, b in enumerate(chosen):
                    out.covariance[t, m, k] += table[g, a] * table[g, b]


@compiled
def _steps(
    frame: Frame, rows: Quadratics, sums: _Sums, share: float, nearest: Floats, steps: Floats
) -> None:
    window, codes, columns = frame.window, frame.space.codes, frame.space.metric.size
    count, table = sums.place.size, sums.table
    moving, solved = np.ones(count, np.bool_), np.zeros(sums.slot.size, np.bool_)
    for t in range(len(frame.targets)):
        size = fill_frame(frame, t)
        found, fitted = _sum_groups(frame, rows, sums, size)
        for i in range(size):
            row, distance = window.rows[i], 0.0
            for j in range(columns):
                distance += window.z[j, i] ** 2 if frame.space.metric[j] > 0 else 0.0
            for j in range(len(codes)):
                distance += 0.0 if codes[j, row] == frame.targets[t, columns + j] else np.inf
            if not distance < nearest[row]:
                continue
            nearest[row], g = distance, sums.slot[sums.groups[row]]
            if fitted and not solved[g]:
                _to_step(table[g], sums.whole, share, sums.factor, moving)
                solved[g] = True
            for j in range(len(steps)):
                steps[j, row] = 0.0 if fitted else np.nan
            for a in range(count):
                steps[sums.place[a], row] += table[g, a] * frame.design[a, i]
        for g in range(found):
            sums.slot[sums.present[g]], solved[g] = -1, False
