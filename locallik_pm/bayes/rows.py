"""The rows' state, their predictors and then their known parameters, as arrays or tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import OK
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.fitting.leave_out import RowFits
from locallik_pm.fitting.response import Changes
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.portable import on_tensors
from locallik_pm.problems.observations import Observations


def filled(fits: RowFits) -> Floats:
    """Return the rows' predictors, with the others' median for a row that has no fit."""
    good = fits.status == OK
    return np.where(good, fits.eta, np.median(fits.eta[:, good], axis=1, keepdims=True))


def moved(state: Sequence[Any], changes: Changes) -> list[Any]:
    """Return the rows' predictors and known parameters after some changes."""
    return [changes[p] + value if p in changes else value for p, value in enumerate(state)]


def of_rows(
    graphs: Sequence[Tensor], likelihood: Likelihood, data: Sequence[Any], state: Sequence[Any]
) -> list[Tensor]:
    """Apply graphs of one row to all, with the known parameters of `state` and not of `data`."""
    inputs = dict(zip(likelihood.data, data, strict=True))
    inputs |= dict(zip([*likelihood.eta, *likelihood.given], state, strict=True))
    return on_tensors(graphs, list(inputs), list(inputs.values()))


def known_of(observations: Observations, tensors: Mapping[str, Tensor]) -> list[Any]:
    """Return the known parameters, with tensors in place of some."""
    pairs = zip(observations.likelihood.known, observations.known, strict=True)
    return [tensors.get(name, values) for name, values in pairs]


def taken(columns: Sequence[Any], rows: Ints) -> list[Any]:
    """Return some rows of each column that is not a single value."""
    return [column[rows] if column.ndim else column for column in columns]
