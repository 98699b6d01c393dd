import numpy as np
from scipy.optimize import minimize

from locallik_pm.inference.ascent import Reading, greatest


def test_the_peak_of_a_narrow_ridge_is_found_inside_the_ball_or_on_its_edge(rng):
    peaks, stretch = rng.normal(size=(1, 30, 3)), np.array([[8, 3, 0], [0, 1, 0], [1, 0, 0.5]])

    def read(point):
        away = (point - peaks) @ stretch.T
        return Reading(-(away**2).sum(axis=-1), lambda _: -2 * away @ stretch)

    centre = read(np.zeros_like(peaks))
    slope = centre.slope(None)
    first = 2 * slope / np.linalg.norm(slope, axis=-1, keepdims=True)
    found = greatest(read, centre.value, slope, first, 2.0, stepped=False)
    ball = {"type": "ineq", "fun": lambda z: 4 - z @ z}
    expected = [
        -minimize(
            lambda z, p=p: ((stretch @ (z - p)) ** 2).sum(), np.zeros(3), constraints=ball
        ).fun
        for p in peaks[0]
    ]
    np.testing.assert_allclose(found[0] - centre.value[0], expected - centre.value[0], rtol=5e-3)
