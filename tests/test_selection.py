import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm
from scipy import stats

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


def test_a_failed_row_is_never_dropped(counts):
    x, y = np.r_[counts[0], 2.0], np.r_[counts[1], 3]
    with pytest.warns(ll.FitWarning, match="1 of 201 leave-one-out fits failed"):
        assert ll.LocalLikelihood(x, y, "poisson", bandwidth=0.3).loo().elpd == -np.inf
    table = ll.select(x, y, "poisson", bandwidth=[0.3, 5]).table
    assert table[["bandwidth", "failed"]].values.tolist() == [[5, 0], [0.3, 1]]
    assert table["elpd"][1] == -np.inf


def test_select_picks_the_negative_binomial_on_overdispersed_counts(rng):
    x = rng.random(400)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(2 + np.sin(5 * x))))
    for options in ({}, {"shared": ["alpha"], "span": [0.4, 0.8]}):
        chosen = ll.select(x, y, ["poisson", "Negative Binomial"], degree=[1, 2], **options)
        assert chosen.best.family.name == "negative_binomial"
    scores = [model.loo().elpd_i for model in (chosen.best, chosen.models[-1])]
    assert chosen.table["elpd_diff"].iloc[-1] == pytest.approx((scores[1] - scores[0]).sum())
    assert chosen.table["dse"].iloc[-1] == pytest.approx(20 * (scores[1] - scores[0]).std())


def test_select_refuses_to_compare_masses_with_densities(counts):
    with pytest.raises(ValueError, match="cannot be compared"):
        ll.select(*counts, ["poisson", "normal"])


def test_the_span_is_near_global_for_a_polynomial_and_small_for_a_wiggle(rng):
    x = rng.random((10, 400))
    spans = [ll.select(row, rng.normal(row**2, 0.2)).best.span for row in x]
    assert np.mean(np.array(spans) >= 0.8) >= 0.7
    assert ll.LocalLikelihood(x[0], rng.normal(np.sin(60 * x[0]), 0.2)).span < 0.12


def test_the_choice_ignores_units_and_row_order(mcycle, rng):
    model, rows = ll.LocalLikelihood(mcycle["times"], mcycle["accel"]), rng.permutation(133)
    assert (
        ll.LocalLikelihood(
            1e6 * mcycle["times"].values[rows] + 5, 1e-9 * mcycle["accel"].values[rows]
        ).span
        == model.span
    )
    assert f"span {model.span}" in repr(model)
    assert (model.neighbors, model.bandwidth) == (None, None)


def test_an_irrelevant_column_is_smoothed_away(rng):
    x = rng.random((500, 2)) * [1, 50]
    scale = ll.LocalLikelihood(x, rng.normal(np.sin(10 * x[:, 0]), 0.3)).scale
    assert scale["x1"] / 50 >= 8 * scale["x0"]


def test_defaults_do_not_collapse_on_held_out_mcycle(mcycle):
    x, y = mcycle["times"].to_numpy(), mcycle["accel"].to_numpy()
    for seed in range(3):
        folds = np.array_split(np.random.default_rng(seed).permutation(133), 5)
        scores = [
            ll.LocalLikelihood(np.delete(x, k), np.delete(y, k)).fit(x[k]).log_likelihood(y[k])
            for k in folds
        ]
        assert np.concatenate(scores).mean() > -4.4


def test_adaptive_windows_help_with_a_spike(rng):
    def truth(x):
        return x + 3 * np.exp(-(((x - 0.5) / 0.02) ** 2))

    x, at = rng.random(1000), np.linspace(0, 1, 201)
    y = rng.normal(truth(x), 0.3)
    plain, adaptive = (ll.LocalLikelihood(x, y, adaptive=a).fit(at) for a in (False, True))
    errors = [np.sqrt(np.mean((fit.mean().values - truth(at)) ** 2)) for fit in (plain, adaptive)]
    assert errors[1] < 0.85 * errors[0]
    assert adaptive.radius[100] < 0.5 * adaptive.radius[40]


def test_global_diagnostics_equal_a_glms(counts):
    x, y = counts
    glm = sm.GLM(y, np.vander(x, 3), sm.families.Poisson()).fit(tol=1e-13)
    model = ll.LocalLikelihood(x, y, "poisson", bandwidth=np.inf)
    checks = model.diagnostics()
    np.testing.assert_allclose(checks.leverage, glm.get_influence().hat_matrix_diag, rtol=1e-4)
    np.testing.assert_allclose(
        [checks.df, checks.deviance, checks.aicc], [3, glm.deviance, glm.aic + 24 / 196], rtol=1e-5
    )
    np.testing.assert_allclose(model.fit().effective_size, 200)


@pytest.mark.parametrize(
    ("family", "options"),
    [("bernoulli", {}), ("poisson", {"truncated": (3, 9)}), ("gamma", {"censored": (1, 4)})],
)
def test_pit_values_are_uniform_under_the_right_family(rng, family, options):
    x = rng.random(1500)
    y = CASES[family].draw(rng, np.sin(4 * x) / 2).clip(*options.get("censored", (0, None)))
    low, high = options.get("truncated", (0, np.inf))
    checks = ll.LocalLikelihood(
        x[(y >= low) & (y <= high)], y[(y >= low) & (y <= high)], family, span=0.6, **options
    ).diagnostics()
    assert stats.kstest(checks.pit, "uniform").pvalue > 0.01
    np.testing.assert_allclose(checks.residual, stats.norm.ppf(checks.pit), atol=1e-6)


def test_the_global_test_holds_its_size_and_has_power(rng, counts):
    x, rejected = rng.random(60), 0
    with warnings.catch_warnings(action="ignore", category=ll.FitWarning):
        for seed in range(150):
            rejected += (
                ll.LocalLikelihood(x, rng.poisson(np.exp(1 + x)), "poisson")
                .test_global(9, seed)
                .pvalue
                <= 0.1
            )
    assert stats.binomtest(int(rejected), 150, 0.1).pvalue > 0.01
    assert ll.LocalLikelihood(*counts, "poisson", degree=1).test_global(99, 0).pvalue == 0.01


def test_a_peak_in_a_few_rows_is_not_smoothed_away(rng):
    x = np.arange(2000)
    y = rng.poisson(20 + 200 * np.exp(-0.5 * ((x - 300) / 4) ** 2))
    assert ll.LocalLikelihood(x, y, "poisson").fit([300]).mean().item() == pytest.approx(
        220, rel=0.15
    )


@pytest.mark.parametrize("x", [1.2, 3, 100])
def test_one_isolated_row_does_not_choose_the_span(rng, x):
    xs, at = rng.random(500), np.linspace(0.05, 0.6, 50)
    model = ll.LocalLikelihood(np.r_[xs, x], np.r_[rng.normal(np.sin(12 * xs), 0.3), 0])
    assert np.sqrt(np.mean((model.fit(at).mean() - np.sin(12 * at)) ** 2)) < 0.1


def test_a_shared_name_reaches_only_the_families_that_have_it(noisy):
    x, y = noisy[0], np.exp(noisy[1])
    assert len(ll.select(x, y, ["normal", "gamma"], span=0.5, shared="sigma").table) == 2
