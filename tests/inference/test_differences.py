import numpy as np
import pandas as pd
import pytest

import locallik_pm as ll
from tests.oracles import tricube


def half_width(band):
    return ((band.upper - band.lower) / 2 / 1.959964).values


def test_a_difference_along_a_global_line_has_the_slopes_error(noisy):
    x, y = noisy
    model = ll.LocalLikelihood(x, y, bandwidth=np.inf, degree=1, known={"sigma": 0.3})
    at = np.array([0.1, 0.45, 0.5, 2.0])
    band = model.fit(at).band("mu", minus=model.fit([0.5]), covariance="model")
    np.testing.assert_allclose(band.estimate, np.polyfit(x, y, 1)[0] * (at - 0.5), atol=1e-10)
    hc3 = model.fit(at).band("mu", minus=model.fit([0.5]), covariance="hc3")
    slope = model.fit([0.5]).band("mu", derivative=1, covariance="hc3")
    np.testing.assert_allclose(half_width(hc3), half_width(slope) * abs(at - 0.5), 0.02, 1e-6)


def test_a_difference_agrees_with_joint_draws(mcycle):
    model = ll.LocalLikelihood(mcycle["times"], mcycle["accel"])
    first, second = [20, 20, 10], [20.2, 30, 40]
    band = model.fit(first).band("mu", minus=model.fit(second))
    draws = model.fit(first + second).sample(4000, random_seed=0).posterior["mu"].values
    np.testing.assert_allclose(half_width(band), (draws[..., :3] - draws[..., 3:]).std((0, 1)), 0.1)
    joint = model.fit(first).band("mu", simultaneous=True, minus=model.fit(second))
    assert (half_width(joint) / half_width(band) > 1.1).all()


def test_each_side_keeps_its_conditions(noisy, rng):
    treated = rng.integers(0, 2, 200)
    fit = ll.LocalLikelihood(
        noisy[0], noisy[1] + treated, span=0.6, regressors={"t": treated}
    ).fit()
    band = fit.given(regressors=1).band("mean", minus=fit.given(regressors=0))
    np.testing.assert_allclose(band.to_dataarray(), fit.band("t").to_dataarray(), rtol=1e-5)


def test_borrowing_does_not_hide_a_difference_between_groups(rng):
    at, covered, widths = np.linspace(0.1, 0.9, 5), [], []
    for x in rng.random((40, 400)):
        group = rng.choice(["a", "b"], 400)
        y = rng.normal(np.sin(4 * x) + 0.15 * (group == "b"), 0.5)
        model = ll.LocalLikelihood(pd.DataFrame({"x": x, "g": group}), y)
        a, b = (model.fit({"x": at, "g": [level] * 5}) for level in "ab")
        band = b.band("mu", minus=a)
        covered.append((band.lower < 0.15) & (band.upper > 0.15))
        widths.append(half_width(band))
    assert np.mean(covered) > 0.92
    assert 0.04 < np.min(widths) < np.mean(widths) < 0.2


def test_only_a_fit_of_the_same_model_can_be_subtracted(noisy):
    model, other = (ll.LocalLikelihood(noisy[0], y, span=0.5) for y in (noisy[1], -noisy[1]))
    with pytest.raises(ValueError, match="same model"):
        model.fit([0.5]).band("mu", minus=other.fit([0.5]))
    with pytest.raises(ValueError, match="minus has 2 targets"):
        model.fit([0.1, 0.2, 0.3]).band("mu", minus=model.fit([0.5, 0.6]))
    with pytest.raises(TypeError, match="minus must be a Fit"):
        model.fit([0.5]).band("mu", minus=0.3)


def test_directions_differ_by_the_shorter_way_round(rng):
    x = rng.random(400)
    model = ll.LocalLikelihood(x, rng.vonmises(2.7 + x, 20), "von_mises", span=0.8)
    band = model.fit([0.9]).band("mu", minus=model.fit([0.1]))
    assert 0.6 < band.lower < 0.8 < band.upper < 1


@pytest.mark.parametrize("span", [0.5, {"mu": 0.3, "sigma": 0.9}])
def test_near_targets_move_together_where_rows_are_pooled(rng, span):
    x = rng.random(50_000)
    model = ll.LocalLikelihood(x, rng.normal(x), degree={"mu": 1}, span=span)
    at, own = np.array([0.3, 0.47, 0.7]), span["mu"] if isinstance(span, dict) else span
    band = model.fit(at).band("mu", minus=model.fit([0.5]), covariance="hc3")
    kernels = tricube((x - np.r_[at, 0.5][:, None]) / (own / 2))
    kernels /= kernels.sum(axis=1, keepdims=True)
    expected = np.linalg.norm(kernels[:-1] - kernels[-1], axis=1)
    np.testing.assert_allclose(half_width(band), expected, rtol=0.15)
