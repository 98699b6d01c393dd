import numpy as np

import locallik_pm as ll


def test_adaptive_windows_help_with_a_spike(rng):
    def truth(x):
        return x + 3 * np.exp(-(((x - 0.5) / 0.02) ** 2))

    x, at = rng.random(1000), np.linspace(0, 1, 201)
    y = rng.normal(truth(x), 0.3)
    plain, adaptive = (ll.LocalLikelihood(x, y, adaptive=a).fit(at) for a in (False, True))
    errors = [np.sqrt(np.mean((fit.mean().values - truth(at)) ** 2)) for fit in (plain, adaptive)]
    assert errors[1] < 0.85 * errors[0]
    assert adaptive.radius[100] < 0.5 * adaptive.radius[40]
