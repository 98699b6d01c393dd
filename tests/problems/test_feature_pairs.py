"""Every pair of options works, and neither is ignored; or an error says that they conflict."""

from copy import copy
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import locallik_pm as ll
from tests.large_data import direct
from tests.oracles import interpreted, link_with_numba, maximise, tricube

RNG = np.random.default_rng(5)
X, W, OFFSET, WEIGHT = RNG.random((4, 120))
GROUP, Y = RNG.choice(["a", "b"], 120), RNG.gamma(6, np.exp(X) / 6).clip(0.5, 3)
FEATURES = {
    "weights": {"weights": WEIGHT},
    "offset": {"offset": OFFSET},
    "regressors": {"regressors": W},
    "known": {"known": {"alpha": 4.0}},
    "shared": {"shared": ["alpha"]},
    "natural": {"link": "natural"},
    "prior": {"prior": {"mu": pm.Normal.dist(0, 0.3)}},
    "period": {"period": {"x": 1}},
    "censored": {"censored": (None, 3)},
    "truncated": {"truncated": (0.4, None)},
    "kernel": {"kernel": lambda u: np.exp(-abs(u[:, 0]))},
    "groups": {"borrow": 0.3},
    "adaptive": {"adaptive": True},
}
CONFLICTS = {("known", "shared"): "known or shared", ("shared", "natural"): "cannot be combined"}


@cache
def model(*features):
    options = {key: value for feature in features for key, value in FEATURES[feature].items()}
    x = pd.DataFrame({"x": X, "g": GROUP}) if "groups" in features else pd.DataFrame({"x": X})
    return ll.LocalLikelihood(
        x,
        Y,
        "gamma",
        degree={"mu": 1} | ({} if {"known", "shared"} & set(features) else {"alpha": 0}),
        bandwidth=0.45,
        **options,
    )


class ByHand:
    """The local likelihood at x = 0.2, in group a, with SciPy's gamma and finite differences.

    A row has two predictors, for mu and alpha; the second is left out where alpha is not local.
    """

    def __init__(self, features, fit):
        self.features, self.alpha = features, fit.params["alpha"].item()
        # Under truncation, the mean moves with a shared shape.
        self.is_coupled = {"shared", "truncated"} <= set(features)
        self.alpha_error = fit.standard_errors()["alpha"].item() if self.is_coupled else 0
        gap = (X - 0.2 + 0.5) % 1 - 0.5 if "period" in features else X - 0.2
        z = gap / fit.radius.item()
        w = np.exp(-abs(z)) if "kernel" in features else tricube(z)
        w *= WEIGHT if "weights" in features else 1
        w *= np.where(("groups" in features) & (GROUP == "b"), 0.3, 1)
        used = w > 0
        self.y, self.weights = Y[used], w[used] * w.sum() / (w @ w)
        self.offset = OFFSET[used] if "offset" in features else 0

        local = ["mu"] if {"known", "shared"} & set(features) else ["mu", "alpha"]
        self.found = np.concatenate([fit.coef[name].values[0] for name in local])
        self.terms = 4 if "regressors" in features else 2
        self.precision = np.zeros(self.found.size)
        self.precision[: self.terms] = 0.3**-2 * ("prior" in features)

        def design(z, regressor):
            rows = np.zeros((len(z), len(local), self.found.size))
            rows[:, 0, : self.terms] = np.c_[z**0, z, regressor, regressor * z][:, : self.terms]
            rows[:, 1:, -1] = 1
            return rows

        self.design, self.target = design(z[used], W[used]), design(np.zeros(1), 0.5)[0]

    def shape_and_scale(self, eta, offset=0):
        first, natural = eta[..., 0] + offset, "natural" in self.features
        if eta.shape[-1] == 1:
            alpha = self.alpha
        else:
            alpha = eta[..., 1] + 1 if natural else np.exp(eta[..., 1])
        return alpha, -1 / first if natural else np.exp(first) / alpha

    def rows(self, eta):
        alpha, scale = self.shape_and_scale(eta, self.offset)
        each = stats.gamma.logpdf(self.y, alpha, scale=scale)
        if "censored" in self.features:
            each = np.where(self.y == 3, stats.gamma.logsf(3, alpha, scale=scale), each)
        if "truncated" in self.features:
            each -= stats.gamma.logsf(0.4, alpha, scale=scale)
        return each

    def objective(self, coef):
        return self.weights @ self.rows(self.design @ coef) - self.precision @ coef**2 / 2

    def covariance(self, kind):
        """Return the sandwich for the predictors at the target. A prior counts as data."""
        eta, design, w = self.design @ self.found, self.design, self.weights

        def slopes(function, eta, step=3e-4):
            steps = step * np.eye(eta.shape[1])
            return np.stack([function(eta + s) - function(eta - s) for s in steps], -1) / (2 * step)

        scores = np.einsum("i,ij,ijc->ic", w, slopes(self.rows, eta), design)
        curvature = -slopes(lambda eta: slopes(self.rows, eta), eta)
        hessians = np.einsum("i,ijk,ijc,ikd->icd", w, curvature, design, design)
        hessian = hessians.sum(axis=0) + np.diag(self.precision)
        bread = self.target @ np.linalg.inv(hessian)
        own = bread @ (np.tensordot(w, hessians, 1) + np.diag(self.precision)) @ bread.T
        if kind == "hc3":  # Each row's move is one Newton step of the fit without it.
            moves = self.target @ np.linalg.solve(hessian - hessians, scores[..., None])[..., 0].T
            own = moves @ moves.T
        if not self.is_coupled:
            return own
        other = copy(self)
        other.alpha *= np.exp(1e-3)
        response = bread @ np.einsum("i,ij,ijc->c", w, slopes(other.rows, eta), design) / 1e-3
        return own + np.outer(response, response) * self.alpha_error**2

    def band(self, kind):
        """Return the least, central and greatest mean over the 95% ellipse."""
        centre, angles = self.target @ self.found, np.linspace(0, 2 * np.pi, 3601)
        circle = stats.norm.ppf(0.975) * np.c_[np.cos(angles), np.sin(angles)][:, : centre.size]
        edge = centre + circle @ np.linalg.cholesky(self.covariance(kind)).T
        means = np.multiply(*self.shape_and_scale(edge))
        return means.min(), np.multiply(*self.shape_and_scale(centre)), means.max()


PAIRS = [pair for pair in combinations(FEATURES, 2) if pair not in CONFLICTS]
every_pair = pytest.mark.parametrize("pair", PAIRS, ids="+".join)


@cache
def fitted(pair):
    regressors = [0.5] if "regressors" in pair else None
    fit = model(*pair).fit({"x": [0.2], "g": ["a"]}, regressors=regressors)
    return fit, ByHand(pair, fit)


@pytest.mark.parametrize("pair", CONFLICTS, ids="+".join)
def test_a_conflicting_pair_is_refused(pair):
    with pytest.raises(ValueError, match=CONFLICTS[pair]):
        model(*pair)


@every_pair
def test_a_pair_reaches_the_maximum(pair):
    _, hand = fitted(pair)
    best = maximise(hand.objective, hand.found - 0.01)
    assert hand.objective(hand.found) >= hand.objective(best) - 1e-6


@every_pair
def test_a_pairs_band_is_the_range_of_the_mean_over_the_sandwichs_ellipse(pair):
    fit, hand = fitted(pair)
    # Under a prior, HC3 is blended with the family's variance, and is no longer the jackknife.
    for kind in ["model"] if "prior" in pair else ["model", "hc3"]:
        band = fit.band("mean", covariance=kind)[["lower", "estimate", "upper"]]
        np.testing.assert_allclose(
            band.to_dataarray()[:, 0], hand.band(kind), rtol=1e-4 if hand.is_coupled else 1e-5
        )
    band = fit.band("mean")
    assert band.lower < band.estimate < band.upper


@every_pair
def test_a_pairs_draws_surround_the_maximum_and_y_follows_them(pair):
    fit, hand = fitted(pair)
    drawn = fit.sample(2000, random_seed=1)
    mu, y = drawn.posterior["mu"].values.ravel(), drawn.posterior_predictive["y"].values.ravel()
    alpha = drawn.posterior["alpha"].values.ravel() if "alpha" in drawn.posterior else hand.alpha
    assert np.isfinite(y).all()
    assert stats.kstest(stats.gamma.cdf(y, alpha, scale=mu / alpha), "uniform").pvalue > 1e-4

    first = -alpha / mu if "natural" in pair else np.log(mu)
    assert np.median(first) == pytest.approx(hand.target[0] @ hand.found, abs=0.1 * first.std())
    # The allowance for bias can only widen the sandwich. 4,000 draws give its root to about 1%.
    kinds = ["model", "hc3"] if "prior" in pair else ["hc3"]
    assert first.std() > 0.95 * min(hand.covariance(kind)[0, 0] for kind in kinds) ** 0.5
    band = fit.band("mean")
    assert np.mean((band.lower.item() < mu) & (mu < band.upper.item())) == pytest.approx(
        0.95, abs=0.02
    )


@pytest.mark.parametrize("feature", FEATURES)
def test_the_potential_and_leave_one_out_see_each_option(feature):
    whole, at = model(feature), {"x": [0.2], "g": ["a"]}
    with whole.to_pymc(at) as term, interpreted():
        link_with_numba(term)
        found = pm.find_MAP(progressbar=False, jitter=False, return_inferencedata=False)[
            "local_mu_coef"
        ]
    np.testing.assert_allclose(found, whole.fit(at).coef["mu"], rtol=1e-4, atol=1e-5)

    row = int(np.argmax(Y))
    options = {
        name: np.delete(value, row) if isinstance(value, np.ndarray) else value
        for name, value in FEATURES[feature].items()
    }
    options.pop("adaptive", None)  # Its radius, like a shared value, is chosen once and then held.
    x = pd.DataFrame({"x": X, "g": GROUP})[["x", "g"] if feature == "groups" else ["x"]]
    bandwidth, degree = whole.fit(x.iloc[[row]]).radius.item(), whole.degree
    if feature == "shared":
        options = {"known": {"alpha": whole.fit(at).params["alpha"].item()}}
    rest = ll.LocalLikelihood(
        x.drop(row).reset_index(drop=True),
        np.delete(Y, row),
        "gamma",
        degree=degree,
        bandwidth=bandwidth,
        **options,
    )
    given = {k: FEATURES[k][k][[row]] for k in ("offset", "regressors") if k == feature}
    expected = rest.fit(x.iloc[[row]], **given).log_likelihood(Y[[row]]).item()
    expected *= WEIGHT[row] / WEIGHT.mean() if feature == "weights" else 1
    assert whole.loo().elpd_i[row].item() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("feature", [name for name in FEATURES if name not in ("period", "kernel")])
def test_on_the_equator_great_circles_are_a_line(feature):
    x = pd.DataFrame({"lon": X, "lat": 0.0, "g": GROUP}).iloc[:, : 2 + (feature == "groups")]
    km, options = np.radians(6371.0088), {"degree": 0, **FEATURES[feature]}
    sphere = ll.LocalLikelihood(
        x, Y, "gamma", bandwidth=0.45 * km, distance="great_circle", **options
    )
    line = ll.LocalLikelihood(x.drop(columns="lat"), Y, "gamma", bandwidth=0.45, **options)
    found, expected = (each.fit(x[:9]).coef["mu"].values for each in (sphere, line))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    assert sphere.loo().elpd == pytest.approx(line.loo().elpd, rel=1e-5)


def test_a_period_on_a_sphere_is_refused():
    with pytest.raises(ValueError, match="with no period"):
        ll.LocalLikelihood(np.c_[X, W], Y, distance="great_circle", period=[1, None])


@pytest.mark.parametrize(
    "feature", [name for name in FEATURES if name not in ("groups", "adaptive")]
)
def test_compression_serves_each_option_or_stands_aside(feature, rng):
    x, at = rng.random(12_000), np.linspace(0, 1, 30)
    y = rng.gamma(6, np.exp(x) / 6).clip(0.5, 3)
    options = {
        name: rng.random(x.size) if isinstance(value, np.ndarray) else value
        for name, value in FEATURES[feature].items()
    }

    def results():
        return (
            ll.LocalLikelihood(x, y, "gamma", bandwidth=0.45, **options).fit(at).eta.to_dataarray()
        )

    found = results()
    with direct():
        np.testing.assert_allclose(found, results(), rtol=1e-5 * (feature == "shared"), atol=1e-7)
