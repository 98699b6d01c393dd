import numpy as np
import pytest

import locallik_pm as ll
from tests.oracles import tricube


@pytest.mark.parametrize("columns", [2, 3, 5])
@pytest.mark.parametrize("scale", [True, False])
def test_the_tree_finds_the_brute_force_window(rng, columns, scale):
    x = np.round(rng.standard_t(3, (900, columns)) * np.arange(1, columns + 1), 1)
    y, at = rng.normal(size=900), np.r_[x[:30], 10 * rng.normal(size=(30, columns))]
    unit = x.std(axis=0) if scale else np.ones(columns)
    distance = np.linalg.norm((x - at[:, None]) / unit, axis=2)
    radius = np.sort(distance)[:, [49]]
    fit = ll.LocalLikelihood(x, y, known={"sigma": 1}, degree=0, neighbors=50, scale=scale).fit(at)
    np.testing.assert_allclose(fit.radius, radius * unit)
    np.testing.assert_allclose(
        fit.params["mu"], np.average([y] * 60, 1, tricube(distance / radius)), atol=1e-9
    )


def test_an_infinite_bandwidth_ignores_that_column(rng):
    x, y = rng.random((200, 2)), rng.normal(size=200)
    both = ll.LocalLikelihood(x, y, degree=0, bandwidth=[0.2, np.inf]).fit(x[:9])
    np.testing.assert_allclose(
        both.params["mu"],
        ll.LocalLikelihood(x[:, 0], y, degree=0, bandwidth=0.2).fit(x[:9, 0]).params["mu"],
    )


@pytest.mark.parametrize("smoothing", [{"neighbors": 60}, {"bandwidth": 4000}])
def test_great_circle_equals_the_haversine(rng, smoothing):
    x, y = np.c_[rng.uniform(-180, 180, 500), rng.uniform(-90, 90, 500)], rng.normal(size=500)
    at = np.array([[179.9, 0], [-20, 89.9], [40, -35]])
    (lon, lat), (lon0, lat0) = np.radians(x.T), np.radians(at.T[:, :, None])
    km = (
        2
        * 6371.0088
        * np.arcsin(
            np.sqrt(
                np.sin((lat - lat0) / 2) ** 2
                + np.cos(lat) * np.cos(lat0) * np.sin((lon - lon0) / 2) ** 2
            )
        )
    )
    radius = smoothing.get("bandwidth", np.sort(km)[:, [59]])
    fit = ll.LocalLikelihood(x, y, degree=0, distance="great_circle", **smoothing).fit(at)
    np.testing.assert_allclose(
        fit.params["mu"], np.average([y] * 3, 1, tricube(km / radius)), atol=1e-9
    )


@pytest.mark.parametrize("smoothing", [{"span": 0.3}, {"bandwidth": [5, 0.6]}, {}])
def test_a_periodic_fit_rotates_and_is_continuous(rng, smoothing):
    x = rng.random((300, 2)) * [24, 1]
    y, at = (
        rng.normal(np.cos(x[:, 0] * np.pi / 12) + x[:, 1], 0.3),
        np.array([[1e-9, 0.5], [24 - 1e-9, 0.5], [7, 0.2]]),
    )
    plain, turned = (
        ll.LocalLikelihood(x + s, y, period=[24, None], **smoothing).fit(at + s).params["mu"].values
        for s in ([0, 0], [-31.7, 0])
    )
    np.testing.assert_allclose(turned, plain, atol=1e-7)
    assert plain[0] == pytest.approx(plain[1], abs=1e-7)
    assert plain[0] == pytest.approx(1.5, abs=0.25)


@pytest.mark.parametrize("wrapped", [False, True])
def test_extrapolation_is_judged_across_the_date_line(rng, wrapped):
    x = np.c_[rng.uniform(170, 190, 300), rng.uniform(40, 60, 300)]
    x[:, 0] -= 360 * (wrapped & (x[:, 0] > 180))
    model = ll.LocalLikelihood(x, x[:, 1], distance="great_circle", span=1, degree=0)
    fit = model.fit([[180, 50], [-175, 50], [185, 50], [0, 50], [180, 70], [0, -50]])
    assert fit.extrapolated.values.tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize("size", [400, 20_000])
def test_a_row_opposite_the_target_does_not_depend_on_rounding(rng, size):
    hours, at = rng.integers(0, 24, size), np.arange(24)
    y = rng.poisson(np.exp(np.sin(hours / 4)))
    exact, rounded = (
        ll.LocalLikelihood(hours * unit, y, "poisson", period=24 * unit, bandwidth=np.inf).fit(
            at * unit
        )
        for unit in (1, 0.1)
    )
    np.testing.assert_allclose(rounded.mean(), exact.mean(), rtol=1e-7)
