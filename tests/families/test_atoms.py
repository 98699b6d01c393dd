import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import locallik_pm as ll
from tests.oracles import WithZeros, maximise


@pytest.fixture(scope="module")
def rain():
    rng = np.random.default_rng(4)
    return rng.random(1500), rng.gamma(4, 0.5, 1500) * (rng.random(1500) < 0.4)


@pytest.fixture(scope="module")
def fit(rain):
    return ll.LocalLikelihood(*rain, "hurdle_gamma", degree=0, bandwidth=np.inf).fit([0.5])


@pytest.fixture(scope="module")
def wet(rain):
    shape, _, scale = stats.gamma.fit(rain[1][rain[1] > 0], floc=0)
    return stats.gamma(shape, scale=scale), np.mean(rain[1] > 0)


def test_an_atom_is_the_first_mode_and_a_point_of_every_region(fit, wet):
    amounts, share = wet
    mode = (amounts.args[0] - 1) * amounts.kwds["scale"]
    np.testing.assert_allclose(fit.modes()[0], [0, mode], rtol=1e-5)
    lower, upper = fit.hdr(0.9).to_dataarray()[:, 0].values
    assert lower[0] == upper[0] == 0
    assert share * np.diff(amounts.cdf([lower[1], upper[1]])) == pytest.approx(
        share - 0.1, abs=1e-3
    )
    assert fit.hdr(0.3).upper.values.tolist() == [[0]]


def test_quantiles_hazards_and_scores_count_the_atom(fit, wet):
    amounts, share = wet
    for distribution in (fit, fit.predictive()):
        np.testing.assert_allclose(
            distribution.ppf([0.2, 1 - share / 2])[0], [0, amounts.median()], rtol=0.01
        )
    assert fit.hazard([0]).item() == pytest.approx(1 - share)
    assert fit.zscore([0]).item() == pytest.approx(stats.norm.ppf((1 - share) / 2))
    assert fit.zscore([3]).item() == pytest.approx(stats.norm.isf(share * amounts.sf(3)))
    band = fit.band("ppf", q=[0.2, 1 - share])
    assert band.upper[0, 0] == band.lower[0, 1] == 0 < band.upper[0, 1]


@pytest.mark.parametrize("family", ["hurdle_gamma", "tweedie"])
def test_pit_values_are_uniform_through_the_atom(rng, family):
    y = rng.gamma(rng.poisson(0.1 if family == "hurdle_gamma" else 1, 800) * 2.0, 1.0)
    pit = (
        ll.LocalLikelihood(rng.random(800), y, family, degree=0, bandwidth=np.inf).diagnostics().pit
    )
    assert stats.kstest(pit, "uniform").pvalue > 0.01


def test_a_row_censored_below_may_be_a_zero(rain):
    y = np.maximum(rain[1], 1)

    def objective(t):
        d = WithZeros(stats.lognorm(np.exp(t[1]), scale=np.exp(t[0])), 1 / (1 + np.exp(-t[2])))
        return np.where(y > 1, d.logpdf(y), np.log(d.cdf(1))).mean()

    local = ll.LocalLikelihood(
        rain[0], y, "hurdle_lognormal", censored=(1, None), degree=0, bandwidth=np.inf
    )
    np.testing.assert_allclose(
        local.fit([0]).eta.to_dataarray()[:, 0], maximise(objective, [0.5, -0.7, 0]), atol=1e-4
    )


def test_the_density_plot_shows_the_mass_apart(fit, wet):
    ax = fit.plot_density()
    assert ax.lines[0].get_xdata().min() > 0
    assert ax.texts[0].get_text().startswith(f"P(0) = {1 - wet[1]:.2f}")
    plt.close("all")


def test_masses_are_not_compared_with_densities(rain):
    with pytest.raises(ValueError, match="tweedie, which gives probability masses, with normal"):
        ll.select(*rain, ["tweedie", "normal"])


@pytest.mark.parametrize("family", ["zero_inflated_poisson", "hurdle_lognormal"])
def test_no_zeros_at_all_is_a_fit(rng, family):
    fit = ll.LocalLikelihood(rng.random(200), 1 + rng.poisson(8, 200), family).fit([0.5])
    assert fit.params["psi"].item() == pytest.approx(1)
    assert fit.band("mean").lower.item() > 7
