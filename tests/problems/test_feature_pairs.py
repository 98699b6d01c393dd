"""Every pair of options works, and neither is ignored; or an error says that they conflict."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import locallik_pm as ll
from tests.large_data import direct
from tests.oracles import maximise, tricube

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


def by_hand(features, fit):
    """Maximise the local likelihood at x = 0.2, in group a, with SciPy."""
    gap = (X - 0.2 + 0.5) % 1 - 0.5 if "period" in features else X - 0.2
    z = gap / fit.radius.item()
    w = np.exp(-abs(z)) if "kernel" in features else tricube(z)
    w = (
        w
        * (WEIGHT if "weights" in features else 1)
        * np.where(("groups" in features) & (GROUP == "b"), 0.3, 1)
    )
    design = np.c_[z**0, z, W, W * z] if "regressors" in features else np.c_[z**0, z]
    fixed, count, used = {"known", "shared"} & set(features), design.shape[1], w > 0

    def objective(t):
        eta = (design @ t[:count] + (OFFSET if "offset" in features else 0))[used]
        alpha = (
            fit.params["alpha"].item()
            if fixed
            else t[-1] + 1
            if "natural" in features
            else np.exp(t[-1])
        )
        d, y = (
            stats.gamma(alpha, scale=-1 / eta if "natural" in features else np.exp(eta) / alpha),
            Y[used],
        )
        each = np.where((y == 3) & ("censored" in features), d.logsf(3), d.logpdf(y))
        each -= d.logsf(0.4) if "truncated" in features else 0
        prior = stats.norm(0, 0.3).logpdf(t[:count]).sum() if "prior" in features else 0
        return w[used] @ each * w.sum() / (w @ w) + prior

    found = np.concatenate(
        [value.values[0] for name, value in fit.coef.items() if name == "mu" or not fixed]
    )
    return found, objective(found), objective(maximise(objective, found - 0.01))


@pytest.mark.parametrize("pair", list(combinations(FEATURES, 2)), ids="+".join)
def test_a_pair_gives_the_maximum_its_band_and_its_draws(pair):
    if pair in CONFLICTS:
        with pytest.raises(ValueError, match=CONFLICTS[pair]):
            model(*pair)
        return
    fit = model(*pair).fit(
        {"x": [0.2], "g": ["a"]}, regressors=[0.5] if "regressors" in pair else None
    )
    _, reached, best = by_hand(pair, fit)
    assert reached >= best - 1e-6
    band = fit.band("mean")
    assert band.lower < band.estimate < band.upper
    assert np.isfinite(fit.sample(5).posterior_predictive["y"]).all()


@pytest.mark.parametrize("feature", FEATURES)
def test_the_potential_and_leave_one_out_see_each_option(feature):
    whole, at = model(feature), {"x": [0.2], "g": ["a"]}
    with whole.to_pymc(at):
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
