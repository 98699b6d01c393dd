"""Pairs of the options that change the model or its rows' meaning, through each entry point.

Each model is a line on the log scale, so SciPy can find the same maximum. A forest cannot be held
to a line, so its band must hold the true one.
"""

import pickle
from functools import cache
from itertools import combinations

import dask.array as da
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import locallik_pm as ll
from locallik_pm.sklearn import LocalLikelihoodRegressor
from tests.oracles import interpreted, maximise

RNG, SIZE, TOP = np.random.default_rng(3), 150, 7.0
X, OFFSET, WEIGHT = RNG.random((3, SIZE))
NOISE, WET = RNG.gamma(6, 1 / 6, SIZE), RNG.random(SIZE) < 0.8
AT = pd.DataFrame({"x": [0.3, 0.7]})
FEATURES = {
    "formula": {},
    "forest": {"kernel": "forest"},
    "dask": {},
    "hurdle": {"family": "hurdle_gamma"},
    "serial": {"serial": RNG.permutation(SIZE)},
    "groups": {"groups": RNG.integers(30, size=SIZE)},
    "censored": {"censored": (None, TOP)},
    "weights": {"weights": WEIGHT},
    "counts": {"counts": RNG.integers(1, 3, SIZE)},
    "offset": {"offset": OFFSET - 0.5},
    "prior": {"prior": {"mu": pm.Normal.dist(0, 1)}},
    "shared": {"shared": ["alpha"]},
}
CONFLICTS = {
    ("formula", "forest"): (ValueError, "takes all the columns together"),
    ("formula", "prior"): (ValueError, "prior cannot be combined with a formula"),
    ("formula", "shared"): (ValueError, "shared cannot be combined with a formula"),
}
PAIRS = [pair for pair in combinations(FEATURES, 2) if pair not in CONFLICTS]
IN_ESTIMATOR = {"forest", "hurdle", "serial", "groups", "weights", "prior", "shared"}


def each(pairs):
    return pytest.mark.parametrize("pair", pairs, ids="+".join)


def given(pair):
    """Return y and the options, as NumPy arrays."""
    options = {"family": "gamma"} | {k: v for name in pair for k, v in FEATURES[name].items()}
    y = np.exp(1 + X + options.get("offset", 0)) * NOISE * (WET if "hurdle" in pair else 1)
    if not {"formula", "forest"} & set(pair):
        options |= {"span": np.inf, "degree": {"mu": 1}}
    return y.clip(max=TOP) if "censored" in pair else y, options


def arguments(pair):
    def held(value):
        is_cut = "dask" in pair and isinstance(value, np.ndarray)
        return da.from_array(value, 60) if is_cut else value

    y, options = given(pair)
    first = (["y ~ x"], {"x": X, "y": y}) if "formula" in pair else (held(X), held(y))
    return first, {name: held(value) for name, value in options.items()}


@cache
def fitted(pair):
    first, options = arguments(pair)
    build = ll.LocalLikelihood.from_formula if "formula" in pair else ll.LocalLikelihood
    return build(*first, **options).fit(AT, offset=[0, 0] if "offset" in pair else None)


def by_hand(pair, target):
    """Return mu at a target. The prior is on the level there, and the slope over x's range."""
    y, options = given(pair)
    weight, copies = options.get("weights", 1.0), options.get("counts", np.ones(SIZE))
    weight = copies * weight * (copies * weight).sum() / (copies * weight**2).sum()

    def objective(theta):
        mu = np.exp(theta[0] + theta[1] * (X - target) / np.ptp(X) + options.get("offset", 0))
        shape = {"a": np.exp(theta[2]), "scale": mu / np.exp(theta[2])}
        rows = stats.gamma.logpdf(np.where(y > 0, y, 1), **shape)
        rows = np.where(y == TOP, stats.gamma.logsf(TOP, **shape), rows)
        return weight @ (rows * (y > 0)) - ("prior" in pair) * theta[:2] @ theta[:2] / 2

    return np.exp(maximise(objective, np.array([1 + target, 1, 2]))[0])


@each(CONFLICTS)
def test_a_conflicting_pair_is_refused(pair):
    with pytest.raises(CONFLICTS[pair][0], match=CONFLICTS[pair][1]):
        fitted(pair)


@pytest.mark.parametrize(
    "option", [FEATURES["prior"], FEATURES["shared"], {"regressors": WEIGHT}, {"period": 1}]
)
def test_select_does_not_ignore_an_option_that_a_formula_cannot_have(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} cannot be combined with a formula"):
        ll.select(["y ~ lp(x)"], {"x": X, "y": NOISE}, "gamma", **option)


@each([pair for pair in PAIRS if "forest" not in pair])
def test_a_pair_reaches_the_maximum(pair):
    # A shared shape allows for the fitted line, and the mean feels that if it is not alone.
    is_coupled = "shared" in pair and {"censored", "prior"} & set(pair)
    found = fitted(pair).params["mu"][0]
    assert found == pytest.approx(by_hand(pair, AT["x"][0]), rel=2e-3 if is_coupled else 1e-5)


@each(PAIRS)
def test_a_pairs_band_holds_the_truth_and_its_draws(pair):
    band, truth = fitted(pair).band("mu", 0.99), np.exp(1 + AT["x"].to_numpy())
    assert ((band.lower < truth) & (truth < band.upper) & (band.upper < 2 * band.lower)).all()
    band, mu = fitted(pair).band("mu", 0.8), fitted(pair).sample(500, random_seed=0).posterior["mu"]
    assert ((band.lower < mu) & (mu < band.upper)).mean() == pytest.approx(0.8, abs=0.05)


@each(PAIRS)
def test_a_stored_pair_keeps_its_band_and_select_gives_its_score(pair, tmp_path):
    fit, (first, options) = fitted(pair), arguments(pair)
    fit.save(tmp_path / "fit.nc")
    stored = ll.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))
    for again in stored:
        np.testing.assert_allclose(again.band("mu").upper, fit.band("mu").upper)
    [score] = ll.select(*first, **options).table["elpd"]
    assert score == pytest.approx(stored[0].model.loo().elpd)


@each([pair for pair in PAIRS if set(pair) <= IN_ESTIMATOR])
def test_the_regressor_gives_a_pairs_mean(pair):
    y, options = given(pair)
    rows = {name: options.pop(name) for name in ("weights", "groups", "serial") if name in options}
    regressor = LocalLikelihoodRegressor(**options).fit(pd.DataFrame({"x": X}), y, **rows)
    np.testing.assert_allclose(regressor.predict(AT), fitted(pair).mean())


# Each graph takes a while to build, so each option is in one pair.
@each(
    [
        ("formula", "groups"),
        ("forest", "weights"),
        ("dask", "offset"),
        ("hurdle", "serial"),
        ("censored", "shared"),
        ("counts", "prior"),
    ]
)
def test_a_pairs_potential_starts_at_its_estimate(pair):
    fit = fitted(pair)
    with fit.model.to_pymc(AT) as term, interpreted():
        outputs = [term.logp(), *term.replace_rvs_by_values([term["local_mu"]])]
        function = term.compile_fn(outputs, inputs=term.value_vars, on_unused_input="ignore")
        logp, mu = function(term.initial_point())
    assert np.isfinite(logp)
    np.testing.assert_allclose(mu, fit.params["mu"], rtol=0.01)
