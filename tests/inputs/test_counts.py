"""With counts, every result is that of the rows repeated."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import locallik_pm as ll

RNG = np.random.default_rng(2)
X, W = RNG.random((2, 90))
COUNTS, GROUP = RNG.integers(0, 6, 90), RNG.choice(["a", "b"], 90)
Y = RNG.gamma(5, np.exp(np.sin(5 * X)) / 5)
CASES = {
    "span": {"x": X, "span": 0.4},
    "automatic": {"x": X},
    "weights": {"x": X, "neighbors": 100, "weights": W},
    "period": {"x": X, "span": 0.5, "period": 1},
    "shared": {"x": X, "bandwidth": 0.4, "shared": ["alpha", "regressor0"], "regressors": W},
    "own windows": {"x": X, "span": {"mu": 0.5, "alpha": 0.9}},
    "two columns": {"x": np.c_[X, W], "span": 0.7},
    "groups": {"x": pd.DataFrame({"x": X, "g": GROUP}), "span": 0.7, "borrow": 0.3},
}


def repeated(value, counts=COUNTS):
    if isinstance(value, pd.DataFrame):
        return value.loc[value.index.repeat(counts)].reset_index(drop=True)
    return value.repeat(counts, axis=0) if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_results_equal_those_of_repeated_rows(options):
    options = options | {"y": Y, "family": "gamma"}
    models = [
        ll.LocalLikelihood(**options, counts=COUNTS),
        ll.LocalLikelihood(**{name: repeated(value) for name, value in options.items()}),
    ]
    assert models[0].spans == models[1].spans
    for result in (
        lambda m: m.fit(options["x"][:7]).eta.to_dataarray(),
        lambda m: m.fit(options["x"][:7]).standard_errors().to_dataarray(),
        lambda m: m.fit(options["x"][:7]).effective_size,
        lambda m: m.loo().elpd_i,
        lambda m: m.diagnostics()[["df", "aicc", "deviance"]].to_dataarray(),
    ):
        np.testing.assert_allclose(*map(result, models), rtol=1e-4, atol=1e-6)


def test_a_table_of_bernoulli_rows_equals_the_rows(rng):
    rows = pd.DataFrame({"x": rng.integers(0, 100, 20_000) / 100})
    rows["y"] = rng.random(20_000) < special.expit(np.sin(6 * rows["x"]))
    table = rows.value_counts().reset_index()
    fits = [
        ll.LocalLikelihood(table["x"], table["y"], "bernoulli", counts=table["count"]).fit(),
        ll.LocalLikelihood(rows["x"], rows["y"], "bernoulli").fit(),
    ]
    np.testing.assert_allclose(*(fit.band("p").to_dataarray() for fit in fits), rtol=2e-3)
    widths = [np.diff(f.band("p", simultaneous=True).to_dataarray()[::2], axis=0) for f in fits]
    np.testing.assert_allclose(*widths, rtol=0.05)


def test_a_census_costs_what_its_table_does():
    x, chance = np.repeat(np.arange(50.0), 2), special.expit(np.arange(50) / 10 - 2)
    counts = np.round(1e10 * np.c_[chance, 1 - chance].ravel())
    fit = ll.LocalLikelihood(x, np.tile([1, 0], 50), "bernoulli", counts=counts).fit([20])
    assert fit.params["p"].item() == pytest.approx(0.5, abs=1e-8)
    assert 1e-6 < fit.standard_errors()["p"].item() < 2e-5


@pytest.mark.parametrize("bad", [-1, 0.5])
def test_counts_must_be_whole(bad):
    with pytest.raises(ValueError, match=r"counts has 1 .* \(row 3\).*use weights"):
        ll.LocalLikelihood(X, Y, counts=np.where(np.arange(90) == 3, bad, 1))
