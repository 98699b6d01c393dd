import arviz as az
import numpy as np
import pymc as pm
import pytest

import locallik_pm as ll
from tests.oracles import CASES


def refitted(x, y, family, rows=(), **options):
    """Score each row under a model built without it."""
    scores = []
    for i in range(len(y)):
        rest = {name: np.delete(value, i, 0) for name, value in dict(rows).items()}
        own = {name: value[[i]] for name, value in dict(rows).items() if name != "weights"}
        fit = ll.LocalLikelihood(
            np.delete(x, i, 0), np.delete(y, i), family, **rest, **options
        ).fit(x[[i]])
        scores.append(fit.log_likelihood(y[[i]], **own).item())
    return np.array(scores)


@pytest.mark.parametrize(
    ("family", "options", "extras"),
    [
        ("poisson", {"span": 0.4}, ["weights", "offset"]),
        ("bernoulli", {"span": 0.8, "degree": 1}, []),
        ("normal", {"span": 0.5, "degree": {"sigma": 1}}, []),
        ("normal", {"bandwidth": 0.7, "link": "natural", "degree": {"sigma": 0}}, []),
        ("gamma", {"neighbors": 90}, ["regressors"]),
        ("weibull", {"span": 0.6, "censored": (None, 4.0)}, []),
    ],
)
def test_scores_match_brute_force_refits(rng, family, options, extras):
    x = np.r_[rng.random(199), 1.25]  # The last row has high leverage.
    y = CASES[family].draw(rng, 0.5 * np.sin(4 * x))
    y, rows = (
        y.clip(max=4) if "censored" in options else y,
        {name: rng.uniform(0.5, 1.5, 200) for name in extras},
    )
    expected = (
        refitted(x, y, family, rows, **options)
        * rows.get("weights", 1)
        / np.mean(rows.get("weights", 1))
    )
    found = ll.LocalLikelihood(x, y, family, **rows, **options).loo()
    assert found.elpd == pytest.approx(expected.sum(), abs=0.5)
    np.testing.assert_allclose(found.elpd_i, expected, atol=0.02)


def test_rows_that_tie_in_x_stay_in(counts):
    x, y = counts[0].round(1), counts[1]
    np.testing.assert_allclose(
        ll.LocalLikelihood(x, y, "poisson", span=0.6).loo().elpd_i,
        refitted(x, y, "poisson", span=0.6),
        atol=0.01,
    )


def test_interpolated_scores_match_exact_ones(rng):
    x = rng.random(5000)
    y = rng.poisson(np.exp(np.sin(6 * x)))
    quick, exact = (
        ll.LocalLikelihood(x, y, "poisson", span=0.3, exact=e).loo().elpd for e in (False, True)
    )
    assert quick != exact
    assert quick == pytest.approx(exact, abs=0.1)


def test_arviz_ranks_it_against_a_pymc_model(counts):
    with pm.Model():
        pm.Poisson("y", pm.Gamma("mu", 2, 1), observed=counts[1])
        flat = pm.compute_log_likelihood(
            pm.sample(400, tune=200, chains=2, cores=1, random_seed=1, progressbar=False),
            progressbar=False,
        )
    constant = ll.LocalLikelihood(*counts, "poisson", degree=0, bandwidth=np.inf).loo()
    table = az.compare(
        {
            "pymc": az.loo(flat, pointwise=True),
            "constant": constant,
            "local": ll.LocalLikelihood(*counts, "poisson").loo(),
        }
    )
    assert table.index[0] == "local"
    assert az.loo(flat).elpd == pytest.approx(constant.elpd, abs=1)
