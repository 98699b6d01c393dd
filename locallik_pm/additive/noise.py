"""The covariance of the coefficients' scores: under the family, or from the rows and groups."""

from typing import Any

import numpy as np
import scipy
from scipy import sparse
from scipy.linalg import solve_banded

from locallik_pm.additive.design import Design
from locallik_pm.additive.expansion import TINY, Expansion
from locallik_pm.additive.kernels import gram
from locallik_pm.base.arrays import LARGE_PIECE, Floats, Ints, in_pieces
from locallik_pm.engine.dependent.clusters import ROUNDING
from locallik_pm.engine.dependent.series import process_of
from locallik_pm.problems.dependence import Correlation, Correlations

NEIGHBOURS = 101  # Rows of a series whose squared scores give a row's variance.
SLIGHT = 0.05  # A group of less leverage has scores that its own fit has hardly changed.


def expected(here: Expansion, dispersion: Floats) -> Floats:
    """Return each row's covariance of scores under the family, with this dispersion."""
    model, root = here.design.model, np.sqrt(dispersion)
    each = model.weight / model.observations.weights.copies
    return here.steady * each * np.outer(root, root)[..., None]


def along_time(here: Expansion, variances: Floats) -> Floats:
    """Return the rows' covariances, scaled to the squared scores of their neighbours in time."""
    model = here.design.model
    assert model.statement.dependence is not None
    order = model.statement.dependence.cells().of_row.argsort(stable=True)
    sizes = here.scores**2 / model.observations.weights.copies, np.diagonal(variances).T
    seen, usual = (
        abs(scipy.ndimage.uniform_filter1d(each[:, order], NEIGHBOURS)) for each in sizes
    )
    # Half stays as it is, lest a stretch without events look certain.
    root = np.sqrt((1 + seen / usual.clip(TINY)) / 2)[:, order.argsort()]
    return variances * root * root[:, None]


def working(design: Design, variances: Floats, correlations: Correlations) -> Floats:
    """Return the covariance, for rows with these `variances` and correlations."""
    total = design.gram(variances)
    for j, correlation in correlations.items():
        if correlation:
            own = np.flatnonzero(design.owners == j)
            total[np.ix_(own, own)] += _between_rows(design, j, variances[j, j], correlation)
    return total


def _between_rows(design: Design, j: int, variance: Floats, correlation: Correlation) -> Floats:
    dependence = design.model.statement.dependence
    matrix = design.matrices[j][:, design.owners == j]
    assert dependence is not None
    spread = np.sqrt(variance * design.model.observations.weights.copies)
    total = -(correlation.share + correlation.lasting) * gram(matrix, matrix, variance)
    if correlation.lasting:
        sums = summed_by(dependence.groups, spread, matrix)
        total += correlation.lasting * (sums.T @ sums).toarray()
    if correlation.share:
        process = process_of(dependence, correlation)
        sums, factors = summed_by(process.cells.of_row, spread, matrix).tocsc(), process.factors
        factors = (factors if correlation.frequency else factors.real)[process.cells.gap]
        recursion, earlier = np.array([np.ones(factors.size), np.r_[-factors[1:], 0]]), []
        for piece in in_pieces(sums.shape[1], factors.size, 4 * LARGE_PIECE):
            states = solve_banded((1, 0), recursion, sums[:, piece].toarray(), check_finite=False)
            earlier.append(sums.T @ states.real)
        before = np.hstack(earlier)
        total += correlation.share * (before + before.T - (sums.T @ sums).toarray())
    return total


def summed_by(labels: Any, values: Floats, matrix: Any) -> Any:
    """Return the sums of a sparse matrix's rows, times their values, for each label."""
    return sparse.csr_array((values, (labels, np.arange(labels.size)))) @ matrix


def by_group(here: Expansion, influence: Floats, leverage: Floats, share: float) -> Any:
    """Return each group's score, with that `share` of its own curvature out of the fit."""
    design, dependence = here.design, here.design.model.statement.dependence
    assert dependence is not None and dependence.groups is not None
    groups: Ints = dependence.groups
    pairs = zip(here.scores, design.matrices, strict=True)
    scores: Any = sum(summed_by(groups, own, matrix) for own, matrix in pairs)
    scores, leverages = scores.tocsr(), np.bincount(groups, leverage)
    order, ends = groups.argsort(stable=True), np.r_[0, np.bincount(groups).cumsum()]
    for g in np.flatnonzero(leverages > SLIGHT):
        entries = slice(*scores.indptr[g : g + 2])
        cells = np.ix_(*[scores.indices[entries]] * 2)
        own = design.gram(here.curvature, order[ends[g] : ends[g + 1]])[cells] @ influence[cells]
        # A column that is this group's alone has no fit without it, and stays as it is.
        rest = np.eye(len(own)) - share * own
        scores.data[entries] = np.linalg.lstsq(rest, scores.data[entries], ROUNDING**0.5)[0]
    scores.data *= np.where(leverages > SLIGHT, 1.0, 1 + share * leverages).repeat(
        np.diff(scores.indptr)
    )
    return scores
