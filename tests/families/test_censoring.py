import numpy as np
import pytest
from scipy import stats

import locallik_pm as ll
from tests.oracles import find_map, maximise


def constant(y, family, **options):
    size = len(y.low if isinstance(y, ll.Between) else y)
    return ll.LocalLikelihood(
        np.arange(size), y, family, degree=0, bandwidth=np.inf, **options
    ).fit([0])


@pytest.mark.parametrize(
    ("family", "y", "known", "expected"),
    [
        ("gamma", [1.0, 3.0], {"alpha": 2}, np.log(61) - 60),
        ("poisson", [1, 3], {}, np.logaddexp.reduce(stats.poisson(2).logpmf(np.arange(61, 200)))),
        ("weibull", [1.0, 1.0], {"alpha": 2}, -3600),
        ("normal", [-1.0, 1.0], {}, stats.norm.logsf(60)),
    ],
)
def test_survival_is_accurate_far_into_the_tail(family, y, known, expected):
    assert constant(y, family, known=known).logsurvival(60).item() == pytest.approx(
        expected, rel=1e-8
    )


def test_right_censored_exponential_is_events_over_exposure(rng):
    time, stop = rng.exponential(2, 100), rng.uniform(0, 4, 100)
    fit = constant(np.minimum(time, stop), "exponential", censored=(None, stop))
    rate = (time < stop).sum() / np.minimum(time, stop).sum()
    np.testing.assert_allclose(fit.hazard([0.1, 5, 5000]), rate)
    np.testing.assert_allclose(fit.log_likelihood([3.0], censored=(None, 3.0)), -3 * rate)


def test_intervals_of_every_kind_equal_an_independent_fit(rng):
    y = rng.gamma(3, 1, 200)
    low, high = np.floor(y), np.floor(y) + 1
    low[:20], high[20:40], low[40:60], high[40:60] = -np.inf, np.inf, y[40:60], y[40:60]

    def objective(t):
        d = stats.gamma(t[1], scale=t[0] / t[1])
        return np.log(np.where(low == high, d.pdf(y), d.cdf(high) - d.cdf(low))).mean()

    fit = constant(ll.Between(low, high), "gamma")
    np.testing.assert_allclose(
        fit.params.to_dataarray()[:, 0], maximise(objective, [3, 3]), rtol=1e-5
    )


def test_a_row_censored_far_out_counts_in_full(rng):
    y = np.r_[rng.normal(size=3000), 60.0]
    expected = maximise(
        lambda t: stats.norm(*t).logpdf(y[:-1]).sum() + stats.norm(*t).logsf(60), [0, 1]
    )
    np.testing.assert_allclose(
        constant(y, "normal", censored=(None, 60)).params.to_dataarray()[:, 0], expected, atol=1e-6
    )


def test_find_map_equals_a_censored_local_fit(rng):
    x = rng.random(200)
    model = ll.LocalLikelihood(
        x, rng.gamma(3, 1 + x).clip(max=6), "gamma", span=0.8, censored=(None, 6)
    )
    np.testing.assert_allclose(
        find_map(model.to_pymc([0.5]), compiled=True)["local_alpha"],
        model.fit([0.5]).params["alpha"],
        rtol=1e-5,
    )


def test_a_window_of_censored_rows_alone_is_unbounded():
    with pytest.warns(ll.FitWarning, match="unbounded"):
        assert (
            constant([1.0, 2.0, 3.0], "exponential", censored=(None, [1, 2, 3])).status
            == "unbounded"
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censored": (None, 2)}, r"1 value beyond the censored bounds \(row 2\)"),
        ({"truncated": (1.5, None)}, r"1 value beyond the truncated bounds \(row 0\)"),
        ({"censored": (None, [np.nan, 2, np.nan]), "dropna": True}, "use np.inf"),
        ({"censored": (3, 1)}, "lower at or above upper"),
        ({"censored": [True, False, True]}, r"a pair \(lower, upper\)"),
    ],
)
def test_bad_bounds_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        constant([1.0, 2.0, 3.0], "gamma", **options)
