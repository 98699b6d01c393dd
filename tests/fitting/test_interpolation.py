import numpy as np
import pytest

import locallik_pm as ll
from locallik_pm.inference import covariance
from tests.large_data import SIZE


@pytest.mark.parametrize("columns", [1, 2])
def test_interpolation_errs_far_below_the_standard_error(rng, columns):
    x = rng.random((SIZE, columns))
    model = ll.LocalLikelihood(
        x, rng.poisson(np.exp(np.sin(5 * x).sum(axis=1))), "poisson", span=0.3
    )
    many, few = model.fit(x), model.fit(x[:300])
    assert many.interpolated.mean() > 0.5
    assert not few.interpolated.any()
    errors = few.standard_errors("model")["mu"].values
    assert (abs(many.eta["mu"].values[:300] - few.eta["mu"].values) < 0.05 * errors).all()
    np.testing.assert_allclose(many.standard_errors("model")["mu"][:300], errors, rtol=0.02)


def test_statuses_stay_truthful_among_many_targets(rng):
    x = np.r_[rng.uniform(0, 0.4, 10_000), rng.uniform(0.7, 1, 10_000)]
    y, at = rng.poisson(np.where(x > 0.85, 0, 3)), np.linspace(0, 1, 6000)
    with pytest.warns(ll.FitWarning):
        quick, exact = (
            ll.LocalLikelihood(x, y, "poisson", degree=1, bandwidth=0.1, exact=e).fit(at)
            for e in (False, True)
        )
    assert quick.interpolated.any()
    assert not exact.interpolated.any()
    assert {"empty", "unbounded"} < set(exact.status.values)
    np.testing.assert_array_equal(quick.status, exact.status)


def test_interpolation_reaches_a_dense_centre_between_far_tails(rng):
    x = np.r_[rng.random(SIZE), -1e9, 1e9]
    model = ll.LocalLikelihood(x, rng.poisson(3, x.size), "poisson", span=0.2, degree=0)
    many, few = model.fit(x), model.fit(x[:300])
    assert many.interpolated.mean() > 0.99
    assert (abs(many.eta["mu"][:300] - few.eta["mu"]) < 0.05 * few.standard_errors()["mu"]).all()


def test_a_long_stretch_of_failures_is_not_fitted_row_by_row(rng):
    x = rng.random(SIZE)
    model = ll.LocalLikelihood(x, rng.poisson(3.0 * (x > 0.7)), "poisson", degree=0, span=0.2)
    with pytest.warns(ll.FitWarning):
        many, few = model.fit(x), model.fit(x[:200])
    assert many.interpolated[many.status == "unbounded"].mean() > 0.9
    np.testing.assert_array_equal(many.status[:200], few.status)
    np.testing.assert_array_equal(np.isnan(many.mean()), many.status != "ok")


def test_leverage_is_interpolated_accurately_beside_a_far_row(rng):
    x = np.r_[9999, rng.random(3000)]
    y = rng.normal(size=x.size)
    models = [ll.LocalLikelihood(x, y, span=1, known={"sigma": 1}, exact=e) for e in (False, True)]
    with pytest.warns(ll.FitWarning, match="1 of 3001 leave-one-out fits"):
        quick, exact = (model.diagnostics()["leverage"] for model in models)
    np.testing.assert_allclose(quick, exact, rtol=0.01)


def test_large_windows_of_dependent_rows_take_any_number_of_targets(noisy, rng, monkeypatch):
    monkeypatch.setattr(covariance, "DEAR_WINDOW", 10)
    model = ll.LocalLikelihood(*noisy, span=0.5, groups=rng.integers(0, 20, 200))
    band = model.fit(np.linspace(0, 1, covariance.FEW_TARGETS + 1)).band("mu")
    assert (band.lower < band.upper).all()
