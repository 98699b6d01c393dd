import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import locallik_pm as ll

AT = np.array([0.2, 0.8])


@pytest.mark.parametrize("rows", [6, 12, 20])
def test_intervals_hold_new_rows_however_few_were_seen(rows, rng):
    held = []
    for x in rng.random((150, rows)):
        at = rng.random(10)
        fit = ll.LocalLikelihood(x, rng.normal(1 + 5 * x, 2)).fit(at)
        ends = fit.predictive().ppf([0.05, 0.95]).values
        held.append(np.diff(stats.norm(1 + 5 * at[:, None], 2).cdf(ends)))
    assert 0.865 < np.mean(held) < 0.935


def test_a_known_scale_gives_the_normal_convolution(noisy):
    fit = ll.LocalLikelihood(*noisy, span=0.3, known={"sigma": 0.3}).fit(AT)
    spread = np.hypot(0.3, fit.standard_errors()["mu"].values)
    expected, new = stats.norm(fit.params["mu"].values[:, None], spread[:, None]), fit.predictive()
    y, q = np.array([-1, 0, 0.9]), [0, 0.01, 0.5, 0.9, 1]
    np.testing.assert_allclose(new.pdf(y), expected.pdf(y), rtol=1e-6)
    np.testing.assert_allclose(new.cdf(y), expected.cdf(y), rtol=1e-6)
    np.testing.assert_allclose(new.ppf(q), expected.ppf(q), rtol=1e-6)
    np.testing.assert_allclose(new.log_likelihood(y[:2]), expected.logpdf(y[:2]).diagonal(), 1e-6)
    censored = new.log_likelihood([0.9, 0.9], censored=(None, 0.9))
    np.testing.assert_allclose(censored, expected.logsf(0.9)[:, 0], rtol=1e-6)
    assert (new.pdf(y).dims, new.ppf(q).dims) == (fit.pdf(y).dims, fit.ppf(q).dims)


def test_a_constant_fit_is_near_students_t(rng):
    y = rng.normal(size=12)
    fit = ll.LocalLikelihood(np.zeros(12), y).fit([0])
    exact = stats.t(11, y.mean(), y.std(ddof=1) * np.sqrt(1 + 1 / 12))
    np.testing.assert_allclose(fit.predictive().ppf([0.05, 0.95])[0], exact.interval(0.9), 0.05)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma", "log_spline"])
def test_it_is_the_distribution_of_the_predictive_draws(family, counts):
    x, y = counts[0][:60], counts[1][:60] + 0.5 * (family in ("gamma", "log_spline"))
    fit = ll.LocalLikelihood(x, y, family, span=0.7).fit(AT)
    drawn, new = fit.sample(10_000, random_seed=1).posterior_predictive["y"], fit.predictive()
    for value in (1, 3, 8):
        expected = (drawn <= value).mean(["chain", "draw"])
        np.testing.assert_allclose(new.cdf(value)[:, 0], expected, atol=0.015)
    median = new.ppf(0.5).values[:, 0]
    assert (new.cdf(median).values.diagonal() >= 0.5 - 1e-8).all()
    assert (new.cdf(median - 1e-3).values.diagonal() < 0.5).all()


def test_it_takes_conditions_and_labels(counts, rng):
    fit = ll.LocalLikelihood(*counts, "poisson", span=0.7).fit(AT)
    values, error = np.arange(200), fit.standard_errors()["mu"]
    mean = fit.predictive().pdf(values, offset=1.0) @ xr.DataArray(values, dims="y")
    np.testing.assert_allclose(mean, fit.mean() * np.exp(1 + error**2 / 2))
    labels = ll.LocalLikelihood(counts[0], rng.choice(list("abc"), 200), "categorical").fit(AT)
    np.testing.assert_allclose(labels.predictive().pdf(list("abc")).sum("y"), 1)


def test_the_mean_and_variance_have_the_estimates_error_in_them(noisy):
    x, y = noisy
    fit = ll.LocalLikelihood(x, np.exp(y), "lognormal", span=0.3, known={"sigma": 0.3}).fit(AT)
    spread = np.hypot(0.3, fit.standard_errors()["mu"].values)
    expected, new = stats.lognorm(spread, scale=np.exp(fit.params["mu"].values)), fit.predictive()
    np.testing.assert_allclose(new.mean(), expected.mean(), rtol=1e-8)
    np.testing.assert_allclose(new.var(), expected.var(), rtol=1e-8)
    np.testing.assert_allclose(new.mean(offset=1.0), np.e * expected.mean(), rtol=1e-8)
    assert new.mean().dims == ("target",)


def test_angles_have_circular_moments(rng):
    y = rng.vonmises(3.1, 4, 40)
    fit = ll.LocalLikelihood(rng.random(40), y, "von_mises", span=1, known={"kappa": 4}).fit(AT)
    length = special.i1(4) / special.i0(4)
    np.testing.assert_allclose(fit.band("sd").estimate, np.sqrt(-2 * np.log(length)))
    length *= np.exp(-(fit.standard_errors()["mu"].values ** 2) / 2)
    np.testing.assert_allclose(fit.predictive().var(), 1 - length, rtol=1e-6)
    np.testing.assert_allclose(fit.predictive().mean(), fit.params["mu"], rtol=1e-6)


def test_a_band_on_the_standard_deviation(counts):
    fit = ll.LocalLikelihood(*counts, "poisson", span=0.5).fit(AT)
    reach = stats.norm.ppf(0.975) * fit.standard_errors()["mu"].values * [[-1], [0], [1]]
    expected = np.exp((fit.eta["mu"].values + reach) / 2)
    np.testing.assert_allclose(fit.band("sd").to_dataarray(), expected, rtol=1e-6)
    assert fit.plot("sd").get_ylabel() == "standard deviation of y"


def test_an_undefined_mean_is_explained(noisy):
    with pytest.warns(ll.FitWarning, match="no finite mean at 2 of 2 targets, as the cauchy"):
        assert np.isnan(ll.LocalLikelihood(*noisy, "cauchy", span=0.5).fit(AT).mean()).all()
