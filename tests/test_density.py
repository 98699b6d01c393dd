import pickle

import numpy as np
import pytest
from scipy import integrate, stats

import locallik_pm as ll


def test_a_gaussian_kernel_at_degree_0_is_the_kernel_density(rng):
    x, at = rng.normal(size=300), np.linspace(-2, 2, 9)
    fit = ll.LocalDensity(x, degree=0, kernel="gaussian", bandwidth=0.3).fit(at)
    np.testing.assert_allclose(
        fit.density, stats.norm(x, 0.3).pdf(at[:, None]).mean(axis=1), rtol=1e-4
    )
    np.testing.assert_allclose(fit.intensity, 300 * fit.density)


def test_a_global_quadratic_is_the_normal_fit(rng):
    x = rng.multivariate_normal([0, 1e4], [[1, 50], [50, 1e4]], 400)
    expected = stats.multivariate_normal(x.mean(axis=0), np.cov(x.T, ddof=0)).pdf(x[:9])
    np.testing.assert_allclose(
        ll.LocalDensity(x, bandwidth=np.inf).fit(x[:9]).density, expected, rtol=0.02
    )


def test_a_bounded_support_has_no_boundary_bias(rng):
    at = np.array([0, 0.5, 2])
    band = (
        ll.LocalDensity(rng.exponential(size=3000), support=(0, None), degree=1, span=0.5)
        .fit(at)
        .band()
    )
    assert (
        (band.lower < np.exp(-at)) & (np.exp(-at) < band.upper) & (band.upper < 1.4 * band.lower)
    ).all()


def test_the_automatic_span_resolves_two_modes(rng):
    at = np.linspace(-4, 4, 161)
    fit = ll.LocalDensity(rng.normal(rng.choice([-2, 2], 1000), 0.7)).fit(at)
    assert (
        integrate.trapezoid(
            abs(fit.density - stats.norm([[-2], [2]], 0.7).pdf(at).mean(axis=0)), at
        )
        < 0.12
    )


def test_points_outside_the_support_are_refused():
    with pytest.raises(ValueError, match=r"x has 1 point outside the support \(row 0\)"):
        ll.LocalDensity([-1, 1, 2], support=(0, None))


@pytest.mark.parametrize("seed", [1, 5])
def test_the_default_finds_the_peak_of_a_heavy_tailed_density(seed):
    x = np.random.default_rng(seed).standard_cauchy(500)
    assert ll.LocalDensity(x).fit([0]).density.item() == pytest.approx(1 / np.pi, rel=0.25)


def test_one_far_point_does_not_flatten_the_default(rng):
    fit = ll.LocalDensity(np.r_[rng.normal(size=500), 1e4]).fit([0])
    assert fit.density.item() == pytest.approx(stats.norm.pdf(0), rel=0.15)


@pytest.mark.parametrize("centre", [12, 0])
def test_a_period_far_longer_than_the_spread_changes_nothing(rng, centre):
    x, at = rng.normal(centre, 0.001, 500), centre + np.array([0, 0.001])
    round_, plain = (ll.LocalDensity(x, span=0.5, period=p).fit(at).density for p in (24, None))
    np.testing.assert_allclose(round_, plain, rtol=1e-3)


def test_a_support_holds_within_a_period(rng):
    x, options = 12 * rng.random(500), {"support": np.array([0, 12]), "span": 0.3}
    round_, plain = (ll.LocalDensity(x, period=p, **options).fit([0.01]) for p in (24, None))
    np.testing.assert_allclose(round_.density, plain.density, rtol=1e-3)


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [("uniform", stats.uniform(-1, 2)), (lambda u: np.exp(-0.5 * u[:, 0] ** 2), stats.norm)],
)
def test_degree_0_is_the_kernel_density_beyond_the_points_and_at_a_far_one(rng, kernel, shape):
    x, at = np.r_[rng.random(500), 5000], np.array([0.5, 1.0, 1.15, 5000.1])
    fit = ll.LocalDensity(x, bandwidth=0.2, degree=0, kernel=kernel).fit(at)
    expected = shape.pdf((at[:, None] - x) / 0.2).mean(axis=1) / 0.2
    np.testing.assert_allclose(fit.density, expected, rtol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"support": (np.nan, 5)}, "lower end below its upper"),
        ({"support": 0}, r"support must be \(lower, upper\)"),
        ({"bandwidth": np.inf, "degree": 0}, "no finite mass"),
        ({"weights": [1, -1, 1, 1]}, r"weights has 1 negative value \(row 1\).*at least 0"),
        ({"weights": [0, 0, 0, 0]}, "weights are all zero; give at least one"),
        ({"weights": [1, 2]}, "weights has 2 rows, but x has 4"),
        ({"weights": [1, np.nan, 1, 1]}, "weights has 1 missing value.*dropna=True"),
        ({"weights": [0, 1, 1, 1], "support": (0.5, 3)}, r"1 point outside the support \(row 3\)"),
        ({"counts": [1, 0.5, 1, 1]}, "counts has 1 negative, fractional.*use weights"),
        ({"counts": [1, 10**9, 1, 1]}, "counts add up to.*pass them as weights"),
    ],
)
def test_a_density_that_cannot_be_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ll.LocalDensity([0, 1, 2, 4], **options)


def test_many_points_give_the_true_density(rng):
    at = np.linspace(-2, 2, 9)
    band, truth = (
        ll.LocalDensity(rng.gumbel(size=200_000)).fit(at).band(0.995),
        stats.gumbel_r.pdf(at),
    )
    assert ((band.lower < truth) & (truth < band.upper) & (band.upper - band.lower < 0.025)).all()


def test_the_default_is_smooth_on_a_correlated_normal(rng):
    truth = stats.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]])
    x = truth.rvs(1000, rng)
    errors = ll.LocalDensity(x).fit(x[:100]).density / truth.pdf(x[:100]) - 1
    assert np.median(abs(errors)) < 0.08


def correlated(correlation):
    return stats.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]])


def normal_fit(x, weights=None):
    covariance = np.cov(x.T, ddof=0, aweights=weights)
    return stats.multivariate_normal(np.average(x, axis=0, weights=weights), covariance)


def typical_error(x, at, truth, **options):
    return np.median(abs(ll.LocalDensity(x, **options).fit(at).density / truth - 1))


@pytest.mark.parametrize("correlation", [0.999, -0.99999])
def test_the_default_is_right_on_a_thin_ridge(rng, correlation):
    x = correlated(correlation).rvs(2000, rng)
    ratio = ll.LocalDensity(x).fit(x[:100]).density / correlated(correlation).pdf(x[:100])
    np.testing.assert_allclose(np.quantile(ratio, [0.05, 0.95]), 1, atol=0.15)


@pytest.mark.parametrize(
    "size", [{"span": np.inf}, {"bandwidth": 400}, {"bandwidth": [np.inf, 400]}]
)
def test_a_wide_window_on_a_thin_ridge_is_the_weighted_normal_fit(rng, size):
    x, weights = correlated(0.999).rvs(400, rng) * [1, -3] + [2000, 5], rng.random(400)
    fit = ll.LocalDensity(x, weights=weights, **size).fit(x[:20])
    np.testing.assert_allclose(fit.density, normal_fit(x, weights).pdf(x[:20]), rtol=0.005)


def test_the_default_parts_two_thin_ridges(rng):
    along, across = rng.normal(size=3000), rng.normal(rng.choice([-0.04, 0.04], 3000), 0.014)
    truth = stats.norm.pdf(along) * stats.norm([[-0.04], [0.04]], 0.014).pdf(across).mean(axis=0)
    x = np.c_[along, along + across]
    assert typical_error(x, x[:100], truth[:100]) < 0.15


def test_a_support_cuts_a_thin_ridge(rng):
    x, at = correlated(0.999).rvs(10_000, rng), [[0.01, 0.01], [0.05, 0], [0, 0.05], [1, 1]]
    fit = ll.LocalDensity(x[(x > 0).all(axis=1)], support=[(0, None)] * 2, span=0.7).fit(at)
    quadrant = 1 / 4 + np.arcsin(0.999) / (2 * np.pi)
    np.testing.assert_allclose(fit.density, correlated(0.999).pdf(at) / quadrant, rtol=0.12)


def test_round_clusters_in_a_row_are_no_ridge(rng):
    x = rng.normal(size=(600, 2)) + 8 * rng.integers(6, size=(600, 1))
    default, upright = (ll.LocalDensity(x, span=0.2, scale=s) for s in (True, x.std(axis=0)))
    np.testing.assert_allclose(default.fit(x[:9]).density, upright.fit(x[:9]).density, rtol=1e-6)


def test_a_far_point_is_no_ridge(rng):
    x = rng.normal(size=(500, 2))
    truth = stats.norm.pdf(x[:50]).prod(axis=1)
    assert typical_error(np.r_[x, [[1e4, 1e4]]], x[:50], truth) < 0.15


def test_a_heavy_tail_in_one_column_does_not_make_the_default_rough():
    rng = np.random.default_rng(0)
    x = np.c_[rng.standard_t(2, 1000), rng.normal(size=1000)]
    truth = stats.t.pdf(x[:100, 0], 2) * stats.norm.pdf(x[:100, 1])
    assert typical_error(x, x[:100], truth) < 0.15


def test_two_columns_without_a_density_are_refused(rng):
    x = rng.normal(size=(50, 2))
    with pytest.raises(ValueError, match=r"one straight line.*give one column"):
        ll.LocalDensity(x[:, :1] * [1, 3] + 1)
    with pytest.raises(ValueError, match="no finite mass"):
        ll.LocalDensity(x, degree=0, bandwidth=[1, np.inf])


@pytest.mark.parametrize("bandwidth", [1e4, 1e6, 1e200])
def test_a_vast_bandwidth_is_the_global_fit(rng, bandwidth):
    x, at = rng.exponential(size=300), np.array([0.1, 1, 2])

    def found(**options):
        return ll.LocalDensity(x, bandwidth=bandwidth, **options).fit(at).density

    np.testing.assert_allclose(found(kernel="gaussian"), normal_fit(x).pdf(at), rtol=1e-4)
    np.testing.assert_allclose(found(degree=0, support=(0, 20)), 1 / 20, rtol=1e-4)
    exponential = stats.expon(scale=x.mean()).pdf(at)
    np.testing.assert_allclose(found(degree=1, support=(0, None)), exponential, rtol=1e-4)


def test_weights_give_the_weighted_kernel_density_and_its_sandwich(rng):
    x, weights, at = rng.random(500), 7 * rng.lognormal(size=500), np.array([0.3, 0.5])
    options = {"degree": 0, "kernel": "gaussian", "bandwidth": 0.05}
    fit = ll.LocalDensity(x, weights=weights, **options).fit(at)
    terms = stats.norm(x, 0.05).pdf(at[:, None]) * weights
    np.testing.assert_allclose(fit.intensity, terms.sum(axis=1), rtol=1e-4)
    np.testing.assert_allclose(fit.density, terms.sum(axis=1) / weights.sum(), rtol=1e-4)
    error = np.log(fit.band().upper / fit.density) / stats.norm.ppf(0.975)
    # The allowance for bias can only widen it, and a flat density needs little.
    ratio = error / (np.linalg.norm(terms, axis=1) / terms.sum(axis=1))
    assert ((ratio > 1) & (ratio < 1.3)).all()


@pytest.mark.parametrize("columns", [1, 2])
def test_whole_weights_are_repeated_points_at_a_bandwidth(rng, columns):
    x, times = rng.normal(size=(200, columns)), rng.integers(4, size=200)
    weighted = ll.LocalDensity(x, weights=times, bandwidth=2.5).fit(x[:5])
    repeated = ll.LocalDensity(x.repeat(times, axis=0), bandwidth=2.5).fit(x[:5])
    np.testing.assert_allclose(weighted.intensity, repeated.intensity, rtol=1e-3)


def test_counts_are_repeated_points_in_the_span_and_the_band_too(rng):
    x, times, weights = rng.gumbel(size=200), rng.integers(4, size=200), rng.random(200)
    counted = ll.LocalDensity(x, weights=weights, counts=times).fit()
    repeated = ll.LocalDensity(x.repeat(times), weights=weights.repeat(times)).fit()
    assert counted.band().equals(repeated.band())
    assert counted.intensity.equals(repeated.intensity)


def test_weights_of_any_scale_tilt_the_default_and_its_band_covers(rng):
    x, at = rng.normal(size=6000), np.array([-1, 0.5, 2])
    band, scaled = (
        ll.LocalDensity(x, weights=unit * np.exp(x / 2)).fit(at).band(0.99) for unit in (1, 1e-9)
    )
    truth = stats.norm(0.5).pdf(at)
    assert ((band.lower < truth) & (truth < band.upper) & (band.upper < 1.5 * band.lower)).all()
    np.testing.assert_allclose(scaled.to_dataarray(), band.to_dataarray(), rtol=1e-6)


def test_a_point_of_no_weight_is_not_there(rng):
    x, options = rng.random((200, 2)), {"support": [(0, 1)] * 2, "span": 0.7}
    fit = ll.LocalDensity(np.r_[x, [[9, 9]]], weights=np.r_[np.ones(200), 0], **options).fit()
    assert fit.intensity.equals(ll.LocalDensity(x, **options).fit().intensity)


def test_a_pickle_keeps_the_weights_and_the_leaning_windows(rng):
    x = correlated(0.999).rvs(300, rng)
    model = ll.LocalDensity(x, weights=rng.random(300), span=0.6)
    fresh, fit = pickle.dumps(model), model.fit(x[:5])
    settled, kept = pickle.loads(pickle.dumps((model, fit)))
    for again in (pickle.loads(fresh).fit(x[:5]), settled.fit(x[:5]), kept):
        np.testing.assert_allclose(again.band().to_dataarray(), fit.band().to_dataarray())
