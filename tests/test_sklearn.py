import numpy as np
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


def test_a_global_regressor_is_least_squares(noisy):
    x, y = noisy
    regressor = LocalLikelihoodRegressor(degree={"mu": 1}, bandwidth=np.inf).fit(x[:, None], y)
    line = np.polyval(np.polyfit(x, y, 1), x)
    expected = stats.norm(line, (y - line).std())
    np.testing.assert_allclose(regressor.predict(x[:, None]), line, atol=1e-8)
    np.testing.assert_allclose(
        regressor.predict_quantiles(x[:, None], [0.9])[:, 0], expected.ppf(0.9), atol=1e-8
    )
    assert regressor.log_density_score(x[:, None], y) == pytest.approx(expected.logpdf(y).mean())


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
