"""What makes a search quick must leave its choice as good as that of exact fits at every row."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy import stats

import locallik_pm as ll
from locallik_pm.fitting.leave_out import fit_rows
from locallik_pm.fitting.profile import is_blind_to
from locallik_pm.fitting.runs import runs_of
from locallik_pm.fitting.scores import log_scores, rough_scores
from locallik_pm.tuning import judge, trial, windows


def part_of(*data, **options):
    return ll.LocalLikelihood(*data, **options)._state.problem.parts[0]


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("even", [True, False])
def test_rough_fits_are_within_a_sixth_of_a_standard_error(rng, columns, even):
    x = rng.random((3000, columns)) if even else rng.lognormal(-1.2, 0.5, (3000, columns))
    part = part_of(x, rng.poisson(np.exp(1 + np.sin(4 * x).mean(axis=1))), "poisson", span=0.3)
    exact, rough = (fit_rows(p, False) for p in (replace(part, exact=True), part.roughly()))
    errors = (rough.eta[0] - exact.eta[0]) ** 2 @ np.exp(exact.eta[0]) / exact.leverage.sum()
    assert 0 < errors < (1 / 6) ** 2
    assert rough.leverage.min() > 0
    assert rough.leverage.sum() == pytest.approx(exact.leverage.sum(), rel=0.06)


@pytest.mark.parametrize("decimals", [2, 12])
def test_runs_of_rows_score_a_free_form_density_as_the_rows_do(rng, decimals):
    x = rng.random(1500).round(decimals)
    y = rng.gamma(3, np.exp(np.sin(6 * x) / 2))
    part = part_of(x, y, "log_spline", span=0.3, penalty=0.1)
    exact = log_scores(part.observations, fit_rows(part, True))[0].sum()
    rough = rough_scores(part.roughly(), fit_rows(part.roughly(), True))[0].sum()
    assert 0 < abs(rough - exact) < 2


def test_a_row_without_a_fit_costs_the_rest_of_its_run_nothing(rng):
    x = rng.random(1500)
    part = part_of(x, rng.gamma(3, 1 + x), "log_spline", span=0.3, penalty=0.1).roughly()
    runs, eta = runs_of(part), fit_rows(part, False).eta
    middle = (runs.starts[9] + runs.ends[9]) // 2
    eta[:, middle] = np.nan
    assert np.flatnonzero(~np.isfinite(runs.near(part, eta))).tolist() == [middle]


@pytest.mark.parametrize("columns", [1, 2])
def test_turning_every_angle_changes_no_choice(rng, columns):
    x = rng.random((1200, columns))
    y = rng.vonmises(np.sin(6 * x[:, 0]), 20)
    plain, turned = (ll.LocalLikelihood(x, y + turn, "von_mises") for turn in (0, np.pi))
    assert turned.degree == plain.degree
    assert turned.span == pytest.approx(plain.span, rel=0.1)
    kappas = [model.fit(x[:3]).params["kappa"] for model in (turned, plain)]
    np.testing.assert_allclose(*kappas, rtol=0.02)


@pytest.mark.parametrize(
    "scale",
    [
        lambda x: np.exp(0.35 * x),
        lambda x: np.exp(0.3 * np.sin(40 * x)),
        lambda x: np.where(abs(x - 0.4) < 0.02, 0.01, 1.0),
    ],
    ids=["weak trend", "many cycles", "short collapse"],
)
def test_no_varying_scale_is_screened_out(rng, scale):
    x = rng.random(2000)
    model = ll.LocalLikelihood(x, x + scale(x) * rng.normal(size=x.size))
    assert np.corrcoef(model.fit(x).eta["sigma"], np.log(scale(x)))[0, 1] > 0.6


def test_a_constant_scale_is_seldom_searched_for(rng):
    with mock.patch.object(windows, "search", wraps=windows.search) as search:
        for x in rng.random((20, 1000)):
            ll.LocalLikelihood(x, rng.normal(x)).fit([0.5])
    assert 20 <= search.call_count <= 30  # One for each location.


@pytest.mark.parametrize(
    ("family", "constant", "blind"),
    [("normal", "sigma", True), ("gamma", "alpha", True), ("negative_binomial", "alpha", False)],
)
def test_only_a_dispersion_leaves_the_location_as_it_is(rng, family, constant, blind):
    x = rng.random(400)
    y = 1 + rng.negative_binomial(2, 2 / (2 + np.exp(1 + 2 * x)))
    model = ll.LocalLikelihood(x, y, family, span=0.5, shared=[constant])
    assert is_blind_to(model._state.problem, 0, 0) is blind


def test_a_choice_does_not_depend_on_threads_or_workers(client, rng):
    x = rng.random(3000)
    y = np.sin(9 * x) + np.exp(x) * rng.standard_t(4, x.size) / 4

    def chosen(**options):
        with ll.options(**options), mock.patch.object(judge, "WORTH_SHARING", 0.0):
            return ll.LocalLikelihood(x, y, "student_t").fit([0.2, 0.7]).eta.to_dataarray()

    with mock.patch.object(client, "submit", wraps=client.submit) as submit:
        remote = chosen(client=client)
    assert sum(call.args[1] is judge._tried_on for call in submit.call_args_list) >= 15
    np.testing.assert_array_equal(chosen(threads=3), alone := chosen(threads=1))
    np.testing.assert_allclose(remote, alone, rtol=0, atol=1e-8)


def test_a_bounded_tail_on_many_rows_is_followed(rng):
    x = rng.random(24_000)
    y = stats.genpareto(-0.2, scale=np.exp(np.sin(6 * x))).rvs(random_state=rng)
    # The greatest row is one that a sample of every other row lacks.
    y[np.argsort(x)[6281]] = 0.97 * 5 * np.e
    fit = ll.LocalLikelihood(x, y, "generalized_pareto", known={"mu": 0}).fit([0.1, 0.5, 0.8])
    np.testing.assert_allclose(fit.eta["sigma"], np.sin(6 * np.array([0.1, 0.5, 0.8])), atol=0.08)


def test_a_few_amounts_among_zeros_keep_one_shape(rng):
    x, y = rng.random(400), np.zeros(400)
    y[::40] = rng.gamma(3, size=10)
    with mock.patch.object(judge, "tried", wraps=trial.tried) as tried:
        fit = ll.LocalLikelihood(x, y, "hurdle_gamma").fit([0.2, 0.8])
    assert {call.args[0].term.predictors for call in tried.call_args_list} == {(0,)}
    np.testing.assert_allclose(fit.params["psi"], 10 / 400, rtol=1e-3)


@pytest.mark.parametrize("span", [None, 0.7, np.inf])
def test_a_box_cox_median_may_have_an_identity_link(rng, span):
    x = rng.random(600)
    y = (2 + x) * rng.lognormal(0, 0.3, x.size)
    model = ll.LocalLikelihood(x, y, "box_cox_normal", link={"mu": "identity"}, span=span)
    assert model.fit([0.5]).params["mu"].item() == pytest.approx(2.5, abs=0.15)
