"""Score tests of whether a constant scale or shape might vary, which spare most searches.

They are far more lenient than the search, so they decide nothing but whether it is run.
"""

from collections.abc import Iterator

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.problems.local import LocalProblem
from locallik_pm.tuning.guards import at_constants

FEWEST_ROWS = 500  # With fewer, scores are far from normal in sum, and a search is cheap.
MOST_BINS, ROWS_IN_BIN = 1024, 16
MOST_RUNS, ROWS_IN_RUN = 32, 200  # In which a variance is measured.
# A chi-square is a hint at so many deviations above its mean. The search asks for over five.
DEVIATIONS = 2.2
ONE_BIN = 5.0  # Or one bin's is, at this much above the greatest that chance would give.


def may_vary(problem: LocalProblem, values: dict[int, float]) -> bool:
    """Tell whether the scores at constant `values` of a term's predictors show any pattern."""
    geometry, weights = problem.geometry, problem.geometry.weights
    is_plain = not (len(geometry.codes) or problem.rows.dependence or problem.stream)
    if not is_plain or weights.count < FEWEST_ROWS:
        return True
    eta = at_constants(problem, {**problem.fixed, **values})
    scores, information = problem.observations.derivatives(eta, problem.term.predictors)
    if not np.isfinite(scores).all():
        return True
    for own, curvature in zip(scores, np.diagonal(information).T, strict=True):
        variance = _nearby_mean(own**2, weights.squares)
        # Heavy tails in some rows would hide a scale that collapses in others.
        expected = np.average(curvature, weights=weights.each)
        if problem.likelihood.limits[problem.term.predictors[0]] == np.inf and expected > 0:
            variance = np.full(
                own.size, min(np.average(variance, weights=weights.squares), expected)
            )
        if not variance.min() > 0:
            return True
        # The constant came from a sample. Its error moves each score by that row's information.
        centred = own - variance * (weights.each @ own) / (weights.each @ variance)
        sums = centred * weights.each, variance * weights.squares
        if _in_bins(*sums) or _along_columns(geometry.columns, *sums):
            return True
    return False


def _nearby_mean(values: Floats, weight: Floats) -> Floats:
    """Average over runs of rows. What a row tells of a shape depends on its location."""
    run = np.arange(values.size) * min(values.size // ROWS_IN_RUN + 1, MOST_RUNS) // values.size
    return (np.bincount(run, values * weight) / np.bincount(run, weight))[run]


def _is_hint(statistic: float, freedom: int, kurtosis: float = 0.0) -> bool:
    return statistic > freedom + DEVIATIONS * np.sqrt((2 + kurtosis) * freedom)


def binned(scores: Floats, variances: Floats, rows: int) -> Iterator[tuple[int, Floats]]:
    """Yield a number of bins and the sums of both in each: from bins of so many `rows`, to two.

    Rows that are next in a geometry's order are near each other.
    """
    bins = min(MOST_BINS, 2 ** int(np.log2(max(scores.size / rows, 2))))
    sums = np.add.reduceat([scores, variances], np.arange(bins) * scores.size // bins, axis=1)
    while bins > 1:
        yield bins, sums
        sums, bins = sums[:, ::2] + sums[:, 1::2], bins // 2


def _in_bins(scores: Floats, variances: Floats) -> bool:
    """Test ever larger bins of neighbouring rows."""
    squared = scores**2 / variances
    kurtosis = max(np.mean(squared**2) / (np.mean(squared) ** 2 or 1.0) - 3, 0.0) / scores.size
    skew = np.sum(squared * scores / np.sqrt(variances))
    for bins, sums in binned(scores, variances, ROWS_IN_BIN):
        squares = sums[0] ** 2 / sums[1]
        # A small bin's sum is too skewed for its greatest to say much on the side of its long tail.
        furthest = squares[sums[0] * skew <= 0].max(initial=0.0)
        is_far = furthest > 2 * np.log(bins) + ONE_BIN
        if is_far or _is_hint(squares.sum(), bins - 1, kurtosis * bins):
            return True
    return False


def _along_columns(columns: Floats, scores: Floats, variances: Floats) -> bool:
    """Test a line and a parabola in each column, to which a few far rows matter most."""
    for column in columns[np.ptp(columns, axis=1) > 0]:
        line = (column - column.mean()) / column.std()
        for shape in (line, line**2 - 1 - line * np.mean(line**3)):
            if _is_hint((shape @ scores) ** 2 / (shape**2 @ variances or np.inf), 1):
                return True
    return False
