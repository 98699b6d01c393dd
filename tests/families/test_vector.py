import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from statsmodels.miscmodels.ordinal_model import OrderedModel

import locallik_pm as ll
from tests.oracles import find_map

LABELS = np.array(["ash", "birch", "cedar"])


def probabilities(x):
    return special.softmax([0 * x, np.sin(4 * x), 2 * x - 1], axis=0).T


def labelled(rng, size):
    x = rng.random(size)
    return x, LABELS[(rng.random((size, 1)) > probabilities(x).cumsum(axis=1)).sum(axis=1)]


def pairs(rng, size):
    x, noise = rng.random(size), rng.normal(size=(2, size))
    return x, pd.DataFrame(
        {"a": np.sin(3 * x) + noise[0], "b": x + (x - 0.3) * noise[0] + 0.5 * noise[1]}
    )


def test_global_categorical_equals_multinomial_logit(rng):
    x, y = labelled(rng, 500)
    expected = sm.MNLogit(y, sm.add_constant(x)).fit(disp=0, tol=1e-12).predict([[1, 0.3]])
    fit = ll.LocalLikelihood(x, y, "categorical", degree=1, bandwidth=np.inf).fit([0.3])
    np.testing.assert_allclose(fit.params["p"].sel(category=LABELS), expected, atol=1e-8)
    np.testing.assert_allclose(fit.pdf(["cedar", "ash"]), expected[:, [2, 0]], atol=1e-8)
    np.testing.assert_allclose(fit.log_likelihood(["birch"]), np.log(expected[:, 1]), atol=1e-8)
    with pytest.raises(ValueError, match="no order"):
        fit.cdf(["ash"])
    with pytest.raises(ValueError, match="levels that the data do not"):
        fit.pdf(["oak"])


def test_categorical_recovers_its_truth_with_bands_and_draws(rng):
    at = np.linspace(0.1, 0.9, 5)
    fit = ll.LocalLikelihood(*labelled(rng, 20_000), "categorical", span=0.5).fit(at)
    band, drawn = fit.band("p", 0.99, simultaneous=True), fit.sample(1000, random_seed=1)
    assert ((band.lower < probabilities(at)) & (probabilities(at) < band.upper)).all()
    assert (band.upper - band.lower).max() < 0.12
    np.testing.assert_allclose(drawn.posterior["p"].sum("category"), 1)
    np.testing.assert_allclose(
        (drawn.posterior_predictive["y"] == 2).mean(["chain", "draw"]),
        probabilities(at)[:, 2],
        atol=0.05,
    )


@pytest.mark.parametrize("link", [None, "natural"])
def test_global_multivariate_normal_is_the_sample_mean_and_covariance(rng, link):
    x, y = pairs(rng, 300)
    fit = ll.LocalLikelihood(
        x, y, "multivariate_normal", degree=0, bandwidth=np.inf, link=link
    ).fit([0.5])
    np.testing.assert_allclose(fit.params["mu"][0], y.mean(), atol=1e-8)
    np.testing.assert_allclose(fit.params["cov"][0], y.cov(ddof=0), atol=1e-8)
    expected = stats.multivariate_normal(y.mean(), y.cov(ddof=0)).logpdf(y[:5])
    np.testing.assert_allclose(fit.logpdf(y[["b", "a"]][:5])[0], expected, atol=1e-7)
    np.testing.assert_allclose(fit.var()[0], y.var(ddof=0), atol=1e-8)


def test_local_covariance_follows_its_truth_and_every_draw_is_valid(rng):
    at = np.array([0.1, 0.5, 0.9])
    fit = ll.LocalLikelihood(
        *pairs(rng, 10_000), "multivariate_normal", span=0.5, degree={"cov": 1}
    ).fit(at)
    band = fit.band("cov", 0.999).sel(component="a", component_bis="b")
    assert (
        (band.lower < at - 0.3) & (at - 0.3 < band.upper) & (band.upper - band.lower < 0.3)
    ).all()
    drawn = fit.sample(200, random_seed=1)
    assert (np.linalg.eigvalsh(drawn.posterior["cov"]) > 0).all()
    assert drawn.posterior_predictive["y"].shape == (2, 200, 3, 2)


@pytest.mark.parametrize(
    ("make", "family"), [(labelled, "categorical"), (pairs, "multivariate_normal")]
)
def test_find_map_equals_fit(rng, make, family):
    model = ll.LocalLikelihood(*make(rng, 400), family, span=0.7)
    found = find_map(model.to_pymc([0.3, 0.6]))
    for name, value in model.fit([0.3, 0.6]).params.items():
        np.testing.assert_allclose(found[f"local_{name}"], value, atol=1e-5)


@pytest.mark.parametrize("kind", ["numbers", "categories"])
def test_ordinal_equals_statsmodels(rng, kind):
    x = rng.random(400)
    codes = np.digitize(2 * x + rng.logistic(size=400), [0, 1, 2.5])
    labels = pd.Categorical.from_codes(codes, ["poor", "fair", "good", "best"], ordered=True)
    y, levels = (
        (codes + 1, [1, 2, 3, 4]) if kind == "numbers" else (labels, list(labels.categories))
    )
    fit = ll.LocalLikelihood(x, y, "ordinal", degree={"eta": 1}, bandwidth=np.inf).fit([0.2, 0.9])
    peer = OrderedModel(codes, x[:, None], distr="logit").fit(method="newton", disp=False)
    expected = peer.predict([[0.2], [0.9]])
    np.testing.assert_allclose(fit.pdf(levels), expected, atol=1e-5)
    np.testing.assert_allclose(fit.cdf(levels), expected.cumsum(axis=1), atol=1e-5)
    np.testing.assert_allclose(fit.mean(), expected @ np.arange(4) + (kind == "numbers"), atol=1e-5)
    assert fit.params["cutpoints"].shape == (2, 3)


def test_labels_in_no_order_are_not_ordinal():
    with pytest.raises(ValueError, match=r"labels in no order.*ordered"):
        ll.LocalLikelihood(range(9), list("abc") * 3, "ordinal")


def test_a_normal_mixture_equals_scikit_learns(rng):
    y = np.r_[rng.normal(5, 0.5, 300), rng.normal(0, 1.5, 200)]
    fit = ll.LocalLikelihood(rng.random(500), y, "normal_mixture", degree=0, bandwidth=np.inf).fit(
        [0]
    )
    peer = GaussianMixture(2, tol=1e-12, reg_covar=0, means_init=[[0], [5]], max_iter=500).fit(
        y[:, None]
    )
    np.testing.assert_allclose(fit.params["mu"][0], peer.means_[:, 0], atol=1e-5)
    np.testing.assert_allclose(fit.params["w"][0], peer.weights_, atol=1e-5)
    np.testing.assert_allclose(fit.logpdf(y)[0], peer.score_samples(y[:, None]), atol=1e-4)
    np.testing.assert_allclose(
        [fit.mean().item(), fit.var().item()], [y.mean(), y.var()], rtol=1e-6
    )


@pytest.mark.parametrize("family", ["ordinal", "normal_mixture"])
@pytest.mark.filterwarnings("ignore:The effect of Potentials", "ignore:.*object mode")
def test_a_family_with_constant_vectors_is_drawn_in_pymc_and_plotted(rng, family):
    codes = rng.choice(3, 300, p=[0.5, 0.2, 0.3])
    y = pd.Categorical.from_codes(codes, ["low", "middle", "high"], ordered=True)
    y, mean = (
        (y, codes.mean()) if family == "ordinal" else (z := rng.normal(4.0 * (codes > 0)), z.mean())
    )
    local = ll.LocalLikelihood(
        rng.random(300),
        y,
        family,
        span=np.inf,
        shared=["cutpoints" if family == "ordinal" else "sigma"],
    )
    assert pm.draw(local.to_pymc([0.5])["local_y"], 50, random_seed=1).mean() == pytest.approx(
        mean, abs=0.1
    )
    fit = local.fit([0.2, 0.8])
    for kind in ("slices", "heatmap"):
        assert fit.plot_density(kind).has_data()
    plt.close("all")
