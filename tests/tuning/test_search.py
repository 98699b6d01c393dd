import numpy as np
import pandas as pd
import pytest

import locallik_pm as ll


@pytest.fixture
def grouped(rng):
    frame = pd.DataFrame({"g": rng.choice(["b", "a", "c"], 400), "x": rng.random(400)})
    return frame, rng.poisson(np.exp(frame["x"] + (frame["g"] == "a")))


def test_borrowing_is_chosen_by_leave_one_out(grouped, rng):
    frame, y = grouped
    borrow = ll.LocalLikelihood(
        frame.assign(noise=rng.choice(["u", "v"], 400)), y, "poisson"
    ).borrow
    assert borrow["g"] <= 0.1 < 0.6 <= borrow["noise"]


def test_awkward_designs_do_not_break_the_span_search(rng):
    x = np.round(rng.random((300, 2)), 1)
    dummy, w = 1.0 * (x[:, 0] > 0.6), rng.normal(size=300)
    y = rng.normal(np.sin(4 * x[:, 1]) + dummy, 0.3)
    assert (ll.LocalLikelihood(x, y, degree=0, regressors=dummy).fit().status == "ok").all()
    with pytest.warns(ll.FitWarning, match="300 rank_deficient"):
        ll.LocalLikelihood(x, y, degree=0, regressors=np.c_[w, 2 * w]).fit()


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
