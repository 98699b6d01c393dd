"""A window and a degree for each parameter."""

import numpy as np
import pytest
from scipy import stats

import locallik_pm as ll
from tests.oracles import find_map, tricube

AT = np.array([0.1, 0.5, 0.9])


@pytest.fixture
def spreading(rng):
    x = rng.random(600)
    return x, rng.normal(np.sin(10 * x), 0.1 * np.exp(2 * x))


def test_a_constant_scale_stays_constant(rng):
    spans = []
    for x in rng.random((30, 200)):
        model = ll.LocalLikelihood(x, rng.normal(np.sin(6 * x), 0.3))
        spans.append((model.spans["sigma"], model.degree["sigma"]) == (np.inf, 0))
    assert np.mean(spans) >= 0.9


def test_a_changing_scale_gets_a_smoother_term_than_the_mean(spreading):
    model = ll.LocalLikelihood(*spreading)
    assert model.span == model.spans["mu"] < 0.6 <= model.spans["sigma"]
    np.testing.assert_allclose(model.fit(AT).params["sigma"], 0.1 * np.exp(2 * AT), rtol=0.15)


def test_what_was_chosen_can_be_given_back(spreading):
    chosen = ll.LocalLikelihood(*spreading)
    given = ll.LocalLikelihood(*spreading, span=chosen.spans, degree=chosen.degree)
    assert given.spans == chosen.spans
    np.testing.assert_allclose(*(m.fit(AT).eta.to_dataarray() for m in (chosen, given)), atol=5e-3)


def test_own_windows_equal_backfitting_by_hand(spreading):
    x, y = spreading

    def smoother(at, span, degree, precision):
        z = x - at[:, None]
        z /= np.sort(abs(z))[:, [int(span * x.size) - 1]]
        design = z[..., None] ** np.arange(degree + 1)
        weighted = design.swapaxes(1, 2) * (tricube(z) * precision)[:, None]
        return np.linalg.solve(weighted @ design, weighted)[:, 0]

    variance = np.ones(x.size)
    for _ in range(10):
        hat = smoother(x, 0.3, 2, 1 / variance)
        squares = (y - hat @ y) ** 2 / (1 - hat.diagonal())
        variance = smoother(x, 0.8, 0, 1) @ squares
    fit = ll.LocalLikelihood(x, y, span={"mu": 0.3, "sigma": 0.8}).fit(AT)
    np.testing.assert_allclose(fit.params["mu"], smoother(AT, 0.3, 2, 1 / variance) @ y, atol=3e-4)
    np.testing.assert_allclose(fit.params["sigma"] ** 2, smoother(AT, 0.8, 0, 1) @ squares, 1e-3)
    assert (fit.radii["sigma"] > 2 * fit.radii["mu"]).all()
    assert fit.radii["mu"].equals(fit.radius.rename("mu"))


def test_a_span_that_is_left_out_is_chosen(spreading):
    model = ll.LocalLikelihood(*spreading, span={"sigma": 0.5})
    assert model.spans["sigma"] == 0.5
    assert 0.1 < model.span < 0.6


@pytest.mark.parametrize("family", ["normal", "negative_binomial", "student_t", "weibull"])
def test_the_potential_defines_every_estimate_even_where_a_target_falls_back(family, rng):
    x = np.r_[rng.random(300), 3]
    signal, spread = 2 + np.sin(6 * x), 0.1 * np.exp(2 * x.clip(max=1))
    y = {
        "negative_binomial": rng.poisson(np.exp(signal)),
        "weibull": np.exp(signal) * stats.weibull_min(1 / spread).rvs(random_state=rng),
    }.get(family, rng.normal(signal, spread))
    model, at = ll.LocalLikelihood(x, y, family), [0.3, 0.7, 2.0]
    found = find_map(model.to_pymc(at))
    for name, value in model.fit(at).params.items():
        if name not in ("nu", "alpha") or family == "weibull":
            np.testing.assert_allclose(found[f"local_{name}"], value, rtol=1e-4)


def test_a_line_is_fitted_as_one_and_still_has_every_derivative(rng):
    x = rng.random(300)
    y = rng.normal(2 * x, 0.1)
    fit = ll.LocalLikelihood(x, y).fit(AT)
    assert (fit.model.degree["mu"], fit.model.span) == (1, np.inf)
    np.testing.assert_allclose(fit.derivative("mu"), np.polyfit(x, y, 1)[0])
    np.testing.assert_allclose(fit.derivative("mu", order=2), 2 * np.polyfit(x, y, 2)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"span": {"sigm": 0.5}}, "Did you mean 'sigma'"),
        ({"span": {"mu": 30}}, r"span\['mu'\] must be a share"),
        ({"span": {"sigma": 0.5}, "shared": "sigma"}, "known or shared"),
        ({"span": {"mu": 0.5}, "link": "natural"}, "give one span"),
        ({"span": {"mu": 0.5}, "bandwidth": 1}, "only one of"),
    ],
)
def test_bad_spans_are_named(options, message, noisy):
    with pytest.raises(ValueError, match=message):
        ll.LocalLikelihood(*noisy, **options)
