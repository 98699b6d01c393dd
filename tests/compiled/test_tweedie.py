import numpy as np
import pytest
from scipy import special, stats

from locallik_pm.compiled.tweedie import log_tail


@pytest.mark.parametrize("rate", [0.01, 3, 90, 400, 20_000])
@pytest.mark.parametrize("shape", [0.0101, 1, 9])
def test_a_tail_is_the_sum_of_all_its_terms(rate, shape):
    j = np.arange(1, 3 * rate + 3000)
    weights = j * np.log(rate) - special.gammaln(j + 1)
    mean, deviation = rate * shape, np.sqrt(rate * shape * (1 + shape))
    for scaled in np.maximum(mean + deviation * np.array([-8, -1, 0, 2, 15]), 1e-3 * mean):
        for upper, tail in enumerate([stats.gamma.logcdf, stats.gamma.logsf]):
            expected = special.logsumexp(weights + tail(scaled, j * shape))
            found = log_tail(np.log(rate), float(shape), scaled, float(upper))
            assert found == pytest.approx(expected, abs=1e-8)
