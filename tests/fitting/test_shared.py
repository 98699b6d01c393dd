import numpy as np
import pytest

import locallik_pm as ll


def test_a_shared_alpha_has_no_plug_in_bias(rng):
    found = []
    for _ in range(25):
        x = rng.random(400)
        y = rng.negative_binomial(3, 3 / (3 + np.exp(2 + np.sin(6 * x))))
        found.append(
            ll.LocalLikelihood(x, y, "negative_binomial", span=0.3, shared=["alpha"])
            .fit([0.5])
            .params["alpha"]
            .item()
        )
    assert 2.75 < np.mean(found) < 3.15


def test_a_shared_sigma_is_the_leave_one_out_error_whatever_the_grid(noisy):
    x, y = noisy
    residuals = [
        y[i]
        - ll.LocalLikelihood(np.delete(x, i), np.delete(y, i), span=0.5)
        .fit(x[i])
        .params["mu"]
        .item()
        for i in range(200)
    ]
    model = ll.LocalLikelihood(x, y, span=0.5, shared=["sigma"])
    few, many = (model.fit(np.linspace(0, 1, count)) for count in (20, 80))
    np.testing.assert_allclose(
        many.params["sigma"], np.sqrt(np.mean(np.square(residuals))), rtol=1e-6
    )
    assert (
        few.standard_errors()["sigma"][0]
        == many.standard_errors()["sigma"][0]
        == pytest.approx(1 / np.sqrt(400), rel=0.2)
    )
    assert not np.ptp(many.sample(20).posterior["sigma"].values, axis=2).any()


def test_a_shared_value_without_a_maximum_fails_every_target():
    model = ll.LocalLikelihood(
        np.arange(60), np.arange(60) % 2 + 3, "negative_binomial", shared=["alpha"]
    )
    with pytest.warns(ll.FitWarning, match="200 unbounded"):
        assert np.isnan(model.fit().params.to_dataarray()).all()


@pytest.mark.parametrize("far", [1.2, 3, 10])
def test_an_isolated_row_does_not_inflate_a_shared_scale(rng, far):
    x = rng.random(500)
    y = rng.normal(np.sin(12 * x), 0.3)
    fit = ll.LocalLikelihood(np.r_[x, far], np.r_[y, 0], span=0.2, shared=["sigma"]).fit([0.5])
    assert fit.params["sigma"].item() == pytest.approx((y - np.sin(12 * x)).std(), rel=0.05)
