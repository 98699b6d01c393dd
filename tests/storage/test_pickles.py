import gzip
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import locallik_pm as ll
from locallik_pm.sklearn import LocalLikelihoodRegressor

DATA, AT = Path(__file__).parents[1] / "data", [0.2, 0.7]
X = np.linspace(0, 1, 40) ** 2
Y = np.arange(40) * 7 % 5 + 1.0
MAKERS = {
    "model": (lambda: ll.LocalLikelihood(X, Y, "gamma"), lambda m: m.fit(AT).mean()),
    "fit": (lambda: ll.LocalLikelihood(X, Y, shared="sigma").fit(AT), lambda f: f.band("mu").upper),
    "density": (lambda: ll.LocalDensity(X), lambda d: d.fit(AT).density),
    "density fit": (lambda: ll.LocalDensity(X).fit(AT), lambda f: f.band().upper),
    "estimator": (
        lambda: LocalLikelihoodRegressor().fit(X[:, None], Y),
        lambda e: e.predict([[0.3]]),
    ),
}
INDEXES = {
    "range": pd.RangeIndex(3),
    "text": pd.Index(["a", "b", "c"]),
    "dates": pd.date_range("2020-01-01", periods=3, tz="Europe/Paris"),
    "levels": pd.MultiIndex.from_product([["a"], [1.5, 2, 3]]),
    "categories": pd.CategoricalIndex([3, 1, 2]),
    "periods": pd.period_range("2020-01", periods=3, freq="M"),
}


@pytest.fixture(scope="module")
def released():
    """Objects that release 0.2.0 pickled, and what they gave in that release."""
    return pickle.loads(gzip.decompress((DATA / "0.2.0.pickle.gz").read_bytes()))


def assert_as_released(fit, expected):
    np.testing.assert_allclose(fit.params.to_dataarray(), expected["params"], rtol=1e-12)
    np.testing.assert_allclose(fit.mean(), expected["mean"], rtol=1e-8)
    first = fit.standard_errors("hc3").to_dataarray()[0]
    np.testing.assert_allclose(first, expected["errors"][0], rtol=1e-7)
    assert fit.model.span == expected["span"]


@pytest.mark.parametrize("kind", MAKERS)
def test_a_pickle_names_one_function_of_ours_and_gives_the_same_results(kind):
    make, result = MAKERS[kind]
    thing = make()
    expected, pickled = result(thing), pickle.dumps(thing)
    texts = {text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)}
    assert {text for text in texts if "locallik_pm" in text} == {"locallik_pm"}
    assert b"locallik_pm." not in pickled
    np.testing.assert_array_equal(result(pickle.loads(pickled)), expected)


def test_a_pickle_from_a_later_release_is_refused():
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        ll.unpickle("model", 99, None)


@pytest.mark.parametrize("name", ["automatic", "adaptive", "labels", "from_pymc", "exponential"])
def test_released_fits_open_whole(name, released):
    fit, expected = released[0]["fits"][name], released[1][name]
    assert_as_released(fit, expected)
    assert_as_released(pickle.loads(pickle.dumps(fit)), expected)
    if name != "labels":
        assert_as_released(fit.model.fit(AT), expected)


def test_a_released_file_keeps_its_adaptive_windows_and_shared_value(released):
    fit = ll.load(DATA / "format-1-adaptive.nc")
    assert_as_released(fit, released[1]["adaptive"])
    assert_as_released(fit.model.fit(AT), released[1]["adaptive"])


def test_released_densities_estimators_and_selections_open_whole(released):
    objects, expected = released
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=2)})
    for each in (objects, pickle.loads(pickle.dumps(objects))):
        found = {
            "density": each["density"].fit(AT).density,
            "new density": each["new density"].fit(AT).density,
            "regressor": each["regressor"].predict(days),
            "classifier": each["classifier"].predict_proba([[0.2]]),
            "selection": each["selection"].best.fit(AT).mean(),
            "unchosen": each["unchosen"].fit(AT).mean(),
        }
        for name, values in found.items():
            np.testing.assert_allclose(values, expected[name], rtol=1e-8, err_msg=name)
        np.testing.assert_allclose(each["density fit"].band().estimate, expected["density"])
        assert each["test"].pvalue in (0.25, 0.5, 0.75, 1)


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_a_stored_fit_still_pairs_rows_by_index(index, tmp_path):
    fit = ll.LocalLikelihood(X, Y, "poisson", span=0.8).fit(pd.Series([0.1, 0.5, 0.9], index))
    fit.save(tmp_path / "fit.nc")
    offset = pd.Series([0.0, 1.0, 2.0], index)
    for stored in (ll.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(stored.mean(offset=offset), fit.mean() * np.exp([0, 1, 2]))
        with pytest.raises(ValueError, match="at and offset have different indexes"):
            stored.mean(offset=offset[::-1])
