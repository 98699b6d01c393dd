"""Whether the rows hold detail that is finer than a term's nodes, such as many cycles."""

import numpy as np

from locallik_pm.additive.expansion import Expansion
from locallik_pm.tuning.hints import binned

FEWEST_BINS = 16  # The first nodes resolve any fewer.
FEWEST_ROWS = 6  # In a bin.
# A bin costs 2 in chi-square, as in AIC. Chance then leaves a gain of under this.
CLEAR = 20.0
DF_IN_A_WINDOW = (4.0, 8.0, 14.0)  # About the degrees of freedom times the span, by columns.


def span_for_detail(here: Expansion, k: int) -> float | None:
    """Return the span at which bins of a term's neighbouring rows clearly have scores left."""
    model = here.design.model
    smooth, order = model.smooths[k], model.orders[k]
    scores = here.scores[smooth.predictor][order]
    if smooth.place.by is not None:
        scores = scores * smooth.place.by[smooth.geometry.order]
    variances = scores**2 / smooth.geometry.weights.copies
    # Where a bin has no events its own squares are slight, so it has at least the mean.
    gains = {
        bins: (sums[0] ** 2 / np.maximum(sums[1], sums[1].mean() or 1.0)).sum() - 2 * bins
        for bins, sums in binned(scores, variances, FEWEST_ROWS)
        if bins >= FEWEST_BINS
    }
    if max(gains.values(), default=0.0) < CLEAR:
        return None
    return DF_IN_A_WINDOW[len(smooth.geometry.columns) - 1] / max(gains, key=gains.__getitem__)
