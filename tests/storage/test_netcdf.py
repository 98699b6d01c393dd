import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr

import locallik_pm as ll
from tests.oracles import local_glm

RNG = np.random.default_rng(4)
X, W = RNG.random((2, 150))
Y = RNG.gamma(4, np.exp(np.sin(6 * X)) / 4)
DATES = pd.Series(
    pd.Timestamp("2021-01-01", tz="Europe/Paris") + pd.to_timedelta((X * 9000).round(), "h"),
    name="when",
)
MODELS = {
    "automatic": lambda: ll.LocalLikelihood(X, Y, "gamma", shared=["alpha"], adaptive=True),
    "dates": lambda: ll.LocalLikelihood(
        DATES, Y, bandwidth=np.timedelta64(90, "D"), period=pd.Timedelta(days=365)
    ),
    "labels": lambda: ll.LocalLikelihood(
        {"a/b": X, "é <i>": np.where(W > 0.5, "NA", "")},
        np.where(Y > 1, "up", "down"),
        "categorical",
        degree=0,
    ),
    "rows": lambda: ll.LocalLikelihood(
        np.where(W > 0.95, np.nan, X),
        Y.clip(max=3),
        "weibull",
        span=0.8,
        weights=W.round(1),
        offset=W,
        censored=(None, 3),
        dropna=True,
        prior={"beta": pm.StudentT.dist(4, mu=0, sigma=2)},
        link={"alpha": "softplus"},
    ),
}


def assert_same(a, b):
    first = next(iter(a.eta))
    assert repr(a) == repr(b)
    assert a.params.identical(b.params)
    assert a.band(first, simultaneous=True).identical(b.band(first, simultaneous=True))
    assert a.sample(20, random_seed=1).identical(b.sample(20, random_seed=1))
    assert a.model.fit().params.identical(b.model.fit().params)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_or_unpickled_fit_is_identical(name, tmp_path):
    fit = MODELS[name]().fit()
    fit.save(tmp_path / "fit.nc")
    assert_same(fit, ll.load(tmp_path / "fit.nc"))
    assert_same(fit, pickle.loads(pickle.dumps(fit)))


def test_conditions_are_kept(tmp_path):
    fit = ll.LocalLikelihood(X, Y, span=0.8, regressors=W, known={"sigma": 1 + W}).fit(
        [0.2, 0.4], regressors=[1, 2], known={"sigma": 3}
    )
    fit.save(tmp_path / "fit.nc")
    assert ll.load(tmp_path / "fit.nc").pdf([1.0]).identical(fit.pdf([1.0]))


def test_the_users_functions_are_asked_for_by_name_and_checked(tmp_path):
    def triangle(u):
        return np.maximum(1 - abs(u[:, 0]), 0)

    family = ll.ExponentialFamily(
        "mine",
        lambda y: [y],
        None,
        lambda eta: -pt.log(-eta[0]),
        lambda eta: eta[0] < 0,
        ll.Interval(0, np.inf),
    )
    fit = ll.LocalLikelihood(X, Y, family, span=0.5, kernel=triangle).fit([0.3])
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match=r"your own family, 'mine'.*load\(path, family=\.\.\.\)"):
        ll.load(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="your own kernel, 'triangle'"):
        ll.load(tmp_path / "fit.nc", family=family)
    with pytest.raises(ValueError, match="does not give the saved fit"):
        ll.load(tmp_path / "fit.nc", family=family, kernel=lambda u: triangle(u) ** 2)
    assert_same(fit, ll.load(tmp_path / "fit.nc", family=family, kernel=triangle))
    assert_same(fit, pickle.loads(pickle.dumps(fit)))


def test_bad_files_are_named(tmp_path):
    path = tmp_path / "fit.nc"
    ll.LocalLikelihood(X, Y, span=0.5).fit().save(path)
    whole = path.read_bytes()
    for content in (
        b"",
        b"x,y\n1,2\n",
        whole[: len(whole) // 2],
        whole.replace(Y[:2].tobytes(), bytes(16)),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged, or not a netCDF file"):
            ll.load(path)
    for attributes, message in (
        ({}, "not a saved fit"),
        ({"locallik_pm_format": 99}, "upgrade locallik-pm"),
    ):
        xr.Dataset({"a": ("b", [1])}, attrs=attributes).to_netcdf(path, engine="h5netcdf")
        with pytest.raises(ValueError, match=message):
            ll.load(path)


def test_a_file_of_format_1_still_opens():
    x, y, at = np.arange(30.0), np.arange(30) * 7 % 5, [5.0, 20.0]
    fit = ll.load(Path(__file__).parents[1] / "data" / "format-1.nc")
    expected = [
        local_glm(x, y, "poisson", t, 10, weights=1 + x % 2, offset=x / 30).params for t in at
    ]
    np.testing.assert_allclose(fit.coef["mu"], expected, atol=1e-8)
    np.testing.assert_allclose(
        fit.model.fit(fit.params["day"].values).coef["mu"], expected, atol=1e-8
    )
    assert fit.params["day"][0] == np.datetime64("2020-01-06")


def test_a_file_of_format_2_keeps_its_windows_and_shared_effect():
    # It was fitted to 200 rows of sin(6x) + t, with noise of deviation 0.1 exp(2x).
    fit, at = ll.load(Path(__file__).parents[1] / "data" / "format-2.nc"), np.array([0.2, 0.8])
    again = fit.model.fit(at, regressors={"t": 0})
    np.testing.assert_allclose(again.params.to_dataarray(), fit.params.to_dataarray(), rtol=1e-8)
    np.testing.assert_allclose(fit.params["mu"], np.sin(6 * at), atol=0.15)
    np.testing.assert_allclose(fit.params["sigma"], 0.1 * np.exp(2 * at), rtol=0.2)
    assert fit.band("t").lower.max() < 1 < fit.band("t").upper.min()


def test_a_file_of_format_3_keeps_its_groups_and_correlation():
    # It was fitted to 300 steps of sin(2πx) in AR(1) noise of 0.6, in ten groups.
    fit = ll.load(Path(__file__).parents[1] / "data" / "format-3.nc")
    band = fit.model.fit([0.25, 0.75]).band("mu")
    np.testing.assert_allclose(band.estimate, fit.params["mu"], rtol=1e-8)
    assert (band.lower < [1, -1]).all() and (band.upper > [1, -1]).all()
    assert fit.model.serial == pytest.approx(0.6, abs=0.1)
    assert "10, with cluster-robust bands" in repr(fit)


def test_binned_labels_are_saved(noisy, tmp_path):
    x = pd.DataFrame({"x": noisy[0], "bin": pd.cut(noisy[1], 2)})
    fit = ll.LocalLikelihood(x, noisy[1], span=0.5, borrow=0.5).fit(x[:5])
    fit.save(tmp_path / "fit.nc")
    assert ll.load(tmp_path / "fit.nc").model.fit(x[:5]).params.identical(fit.params)


DAYS = pd.date_range("2020-03-01", periods=200)


@pytest.mark.parametrize(
    "column",
    [
        DAYS.tz_localize("dateutil/Europe/London"),
        DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3), "Brasilia")),
        pd.date_range("1700", periods=200, freq="800D").as_unit("ns"),
        pd.Categorical(DAYS.date[np.arange(200) % 2]),
        pd.Categorical(DAYS.tz_localize("Europe/Paris")[np.arange(200) % 2 * 90]),
        pd.cut(np.arange(200), 2),
    ],
)
def test_dates_and_levels_of_any_kind_are_kept(column, noisy, tmp_path):
    x = pd.DataFrame({"when": column})
    fit = ll.LocalLikelihood(x, noisy[1], span=0.5, serial=False).fit(x[::99])
    fit.save(tmp_path / "fit.nc")
    found = ll.load(tmp_path / "fit.nc").model.fit(x[::99]).to_dataframe()
    assert [*map(str, found["when"])] == [*map(str, x["when"][::99])]
    np.testing.assert_allclose(found["mu"], fit.params["mu"])
    fit.sample(5).to_netcdf(tmp_path / "draws.nc")
    assert xr.load_datatree(tmp_path / "draws.nc", decode_times=False).posterior["mu"].shape == (
        2,
        5,
        3,
    )


def test_a_failed_write_is_an_error_and_leaves_the_old_file(noisy, tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    (path := tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        ll.LocalLikelihood(*noisy, span=0.5).fit([0.5]).save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("a", "b"), [(3, 7), (0, 1)])
def test_whole_numbers_may_name_columns(noisy, a, b):
    x = pd.DataFrame({a: noisy[0], b: noisy[0][::-1]})
    named, listed = (
        ll.LocalLikelihood(x, noisy[1], bandwidth=h).fit(x[:3]) for h in ({b: 2, a: 0.5}, [0.5, 2])
    )
    np.testing.assert_allclose(named.mean(), listed.mean())
