import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import locallik_pm as ll
from locallik_pm.sklearn import LocalLikelihoodClassifier, LocalLikelihoodRegressor


@pytest.mark.filterwarnings("ignore::locallik_pm.FitWarning")
@parametrize_with_checks([LocalLikelihoodRegressor(), LocalLikelihoodClassifier()])
def test_passes_the_estimator_checks(estimator, check):
    check(estimator)


def test_a_global_regressor_is_least_squares(rng):
    x = rng.random(200)
    y = rng.normal(2 * x, 0.5)
    regressor = LocalLikelihoodRegressor(degree={"mu": 1}, bandwidth=np.inf).fit(x[:, None], y)
    line = np.polyval(np.polyfit(x, y, 1), x)
    design = np.vander(x, 2)
    leverage = (design @ np.linalg.inv(design.T @ design) * design).sum(axis=1)
    expected = stats.t(198, line, (y - line).std(ddof=2) * np.sqrt(1 + leverage))
    np.testing.assert_allclose(regressor.predict(x[:, None]), line, atol=1e-8)
    found = regressor.predict_quantiles(x[:, None], [0.9])[:, 0]
    np.testing.assert_allclose(found - line, expected.ppf(0.9) - line, rtol=0.05)
    density = regressor.log_density_score(x[:, None], y)
    assert density == pytest.approx(expected.logpdf(y).mean(), abs=0.01)


def test_grid_search_over_a_pipeline_with_two_jobs(noisy):
    pipeline = make_pipeline(StandardScaler(), LocalLikelihoodRegressor(degree=0))
    search = GridSearchCV(pipeline, {"locallikelihoodregressor__span": [0.15, 1.0]}, n_jobs=2, cv=3)
    assert search.fit(noisy[0][:, None], noisy[1]).best_params_ == {
        "locallikelihoodregressor__span": 0.15
    }


def test_predict_warns_where_it_falls_back(noisy):
    regressor = LocalLikelihoodRegressor(bandwidth=0.3).fit(noisy[0][:, None], noisy[1])
    with pytest.warns(ll.FitWarning, match=r"1 of 2 rows had no local fit \(empty\)"):
        assert np.isfinite(regressor.predict([[0.5], [9]])).all()
    classifier = LocalLikelihoodClassifier(span=0.5).fit(
        noisy[0][:, None], np.where(noisy[0] > 0.5, "high", "low")
    )
    with pytest.warns(ll.FitWarning, match="unbounded"):
        assert classifier.predict([[0.1], [0.9]]).tolist() == ["low", "high"]


ESTIMATORS = [LocalLikelihoodRegressor, LocalLikelihoodClassifier]


def predicted(estimator, x):
    return getattr(estimator, "predict_proba", estimator.predict)(x)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_dates_mean_the_same_in_any_unit(kind, rng):
    days, y = np.arange(200), rng.integers(0, 2, 200)
    dates = pd.DataFrame({"when": np.datetime64("2020-01-01", "us") + days.astype("m8[D]")})
    expected = predicted(kind(bandwidth=60).fit(days[:, None], y), days[:9, None])
    estimator = kind(bandwidth={"when": pd.Timedelta("60D")}).fit(dates, y)
    for at in (dates[:9].astype("M8[s]"), pl.from_pandas(dates[:9])):
        np.testing.assert_allclose(predicted(estimator, at), expected, rtol=1e-7)
    with pytest.raises(ValueError, match="must hold what it held in fit"):
        estimator.predict(pd.DataFrame({"when": [3.0]}))
    with pytest.raises(ValueError, match="60 has no unit"):
        kind(bandwidth=60).fit(dates, y)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_columns_are_matched_by_name_and_rows_never_by_position(kind, rng):
    x, y = pd.DataFrame(rng.random((99, 2)), columns=["a", "b"]), pd.Series(rng.integers(0, 2, 99))
    estimator = kind(span=1).fit(x, y)
    np.testing.assert_array_equal(predicted(estimator, x[["b", "a"]]), predicted(estimator, x))
    with pytest.raises(ValueError, match="X and y have different indexes"):
        kind().fit(x, y[::-1])
    with pytest.raises(ValueError, match="X and weights have different indexes"):
        kind().fit(x, y, weights=y[::-1] + 1)
    with pytest.raises(ValueError, match="y contains NaN"):
        kind().fit(x, np.ma.array(y, mask=np.arange(99) == 4))


@pytest.mark.parametrize("hold", [list, pd.Series, lambda v: v.astype(np.float32), lambda v: v > 0])
def test_the_classifier_reads_any_labels(hold, counts):
    x, y = counts[0][:, None], 1 * (counts[1] > 2)
    expected = ll.LocalLikelihood(x, y, "bernoulli", span=1).fit(x).mean()
    found = LocalLikelihoodClassifier(span=1).fit(x.tolist(), hold(y)).predict_proba(x)
    np.testing.assert_allclose(found[:, 1], expected)


def test_the_regressor_predicts_a_line_without_noise(noisy):
    regressor = LocalLikelihoodRegressor().fit(noisy[0][:, None], 2 * noisy[0] + 1)
    with pytest.warns(ll.FitWarning, match="unbounded"):
        np.testing.assert_allclose(regressor.predict([[0], [1]]), [1, 3])


def test_a_dummy_column_does_not_spoil_the_default(noisy, rng):
    x = np.c_[noisy[0], rng.integers(0, 2, 200)]
    errors = LocalLikelihoodRegressor().fit(x, noisy[1]).predict(x) - np.sin(5 * noisy[0])
    assert errors.std() < 0.15
