import libpysal
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

import locallik_pm as ll
from tests.oracles import tricube

REGRESSORS = ["OCC_TEC", "OWNH", "POP65", "UNEMP"]


def test_equals_gwr4_on_tokyo_mortality():
    data = pd.read_csv(libpysal.examples.get_path("Tokyomortality.csv"))
    gwr4 = pd.read_csv(
        libpysal.examples.get_path("tokyo_BS_NN_OFF_listwise.csv"), skipinitialspace=True
    )
    model = ll.LocalLikelihood(
        data[["X_CENTROID", "Y_CENTROID"]],
        data["db2564"],
        "poisson",
        offset=np.log(data["eb2564"]),
        regressors=data[REGRESSORS],
        kernel="bisquare",
        neighbors=100,
        degree=0,
        scale=False,
    )
    fit, checks, names = model.fit(), model.diagnostics(), ["Intercept", *REGRESSORS]
    np.testing.assert_allclose(
        fit.effects["mu"].sel(regressor=names), gwr4[[f"est_{n}" for n in names]], atol=1e-4
    )
    np.testing.assert_allclose(
        fit.standard_errors("model")["mu"], gwr4[[f"se_{n}" for n in names]], atol=1e-3
    )
    np.testing.assert_allclose(
        fit.mean(regressors=data, offset=np.log(data["eb2564"])), gwr4["yhat"], rtol=1e-4
    )
    np.testing.assert_allclose(
        [checks.df, checks.deviance, checks.deviance_aicc],
        [25.145091, 311.245301, 367.110273],
        atol=2e-3,
    )
    with pytest.raises(ValueError, match="pass regressors="):
        fit.mean()


@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("georgia_BS_NN_listwise.csv", {"kernel": "bisquare", "neighbors": 90}),
        ("georgia_GS_F_listwise.csv", {"kernel": "gaussian", "bandwidth": 87308.298}),
    ],
)
def test_equals_gwr4_on_georgia(output, options):
    data = pd.read_csv(libpysal.examples.get_path("GData_utm.csv"))
    gwr4 = pd.read_csv(libpysal.examples.get_path(output), skipinitialspace=True)
    names = ["PctRural", "PctPov", "PctBlack"]
    model = ll.LocalLikelihood(
        data[["X", "Y"]], data["PctBach"], regressors=data[names], degree=0, scale=False, **options
    )
    expected = gwr4[[f"est_{name}" for name in ["Intercept", *names]]]
    np.testing.assert_allclose(model.fit().effects["mu"], expected, atol=1e-4)


def test_varying_coefficients_are_recovered_within_their_bands(rng):
    x, w, at = rng.random(4000), rng.normal(size=4000), np.linspace(0.1, 0.9, 5)
    fit = ll.LocalLikelihood(
        x, rng.gamma(4, np.exp(x + np.cos(3 * x) * w) / 4), "gamma", regressors={"w": w}
    ).fit(at)
    band = fit.band("w", 0.99, simultaneous=True)
    assert (
        (band.lower < np.cos(3 * at))
        & (np.cos(3 * at) < band.upper)
        & (band.upper - band.lower < 0.25)
    ).all()
    np.testing.assert_allclose(
        fit.band("effects").estimate.sel(regressor="Intercept"), at, atol=0.06
    )


def test_regressors_act_on_every_category(rng):
    x, w, y = rng.random(300), rng.normal(size=300), rng.integers(0, 3, 300)
    fit = ll.LocalLikelihood(x, y, "categorical", regressors=w, degree=0, bandwidth=np.inf).fit(
        [0.5]
    )
    np.testing.assert_allclose(
        fit.effects["p"][0].T, sm.MNLogit(y, sm.add_constant(w)).fit(disp=0).params, atol=1e-7
    )


@pytest.mark.parametrize("columns", [2, 3, 5])
@pytest.mark.parametrize("scale", [True, False])
def test_the_tree_finds_the_brute_force_window(rng, columns, scale):
    x = np.round(rng.standard_t(3, (900, columns)) * np.arange(1, columns + 1), 1)
    y, at = rng.normal(size=900), np.r_[x[:30], 10 * rng.normal(size=(30, columns))]
    unit = x.std(axis=0) if scale else np.ones(columns)
    distance = np.linalg.norm((x - at[:, None]) / unit, axis=2)
    radius = np.sort(distance)[:, [49]]
    fit = ll.LocalLikelihood(x, y, known={"sigma": 1}, degree=0, neighbors=50, scale=scale).fit(at)
    np.testing.assert_allclose(fit.radius, radius * unit)
    np.testing.assert_allclose(
        fit.params["mu"], np.average([y] * 60, 1, tricube(distance / radius)), atol=1e-9
    )


def test_an_infinite_bandwidth_ignores_that_column(rng):
    x, y = rng.random((200, 2)), rng.normal(size=200)
    both = ll.LocalLikelihood(x, y, degree=0, bandwidth=[0.2, np.inf]).fit(x[:9])
    np.testing.assert_allclose(
        both.params["mu"],
        ll.LocalLikelihood(x[:, 0], y, degree=0, bandwidth=0.2).fit(x[:9, 0]).params["mu"],
    )


@pytest.mark.parametrize("smoothing", [{"neighbors": 60}, {"bandwidth": 4000}])
def test_great_circle_equals_the_haversine(rng, smoothing):
    x, y = np.c_[rng.uniform(-180, 180, 500), rng.uniform(-90, 90, 500)], rng.normal(size=500)
    at = np.array([[179.9, 0], [-20, 89.9], [40, -35]])
    (lon, lat), (lon0, lat0) = np.radians(x.T), np.radians(at.T[:, :, None])
    km = (
        2
        * 6371.0088
        * np.arcsin(
            np.sqrt(
                np.sin((lat - lat0) / 2) ** 2
                + np.cos(lat) * np.cos(lat0) * np.sin((lon - lon0) / 2) ** 2
            )
        )
    )
    radius = smoothing.get("bandwidth", np.sort(km)[:, [59]])
    fit = ll.LocalLikelihood(x, y, degree=0, distance="great_circle", **smoothing).fit(at)
    np.testing.assert_allclose(
        fit.params["mu"], np.average([y] * 3, 1, tricube(km / radius)), atol=1e-9
    )


@pytest.mark.parametrize("smoothing", [{"span": 0.3}, {"bandwidth": [5, 0.6]}, {}])
def test_a_periodic_fit_rotates_and_is_continuous(rng, smoothing):
    x = rng.random((300, 2)) * [24, 1]
    y, at = (
        rng.normal(np.cos(x[:, 0] * np.pi / 12) + x[:, 1], 0.3),
        np.array([[1e-9, 0.5], [24 - 1e-9, 0.5], [7, 0.2]]),
    )
    plain, turned = (
        ll.LocalLikelihood(x + s, y, period=[24, None], **smoothing).fit(at + s).params["mu"].values
        for s in ([0, 0], [-31.7, 0])
    )
    np.testing.assert_allclose(turned, plain, atol=1e-7)
    assert plain[0] == pytest.approx(plain[1], abs=1e-7)
    assert plain[0] == pytest.approx(1.5, abs=0.25)


@pytest.fixture
def grouped(rng):
    frame = pd.DataFrame({"g": rng.choice(["b", "a", "c"], 400), "x": rng.random(400)})
    return frame, rng.poisson(np.exp(frame["x"] + (frame["g"] == "a")))


@pytest.mark.parametrize("smoothing", [{"span": 0.5}, {"neighbors": 60}, {"bandwidth": 0.4}])
def test_no_borrowing_is_separate_fits_and_full_borrowing_is_pooled(grouped, smoothing):
    (frame, y), at = grouped, pd.DataFrame({"x": [0.1, 0.6], "g": "a"})
    for borrow, rows in ((0, frame["g"] == "a"), (1, frame["g"] != "")):
        found = ll.LocalLikelihood(frame, y, "poisson", borrow=borrow, **smoothing).fit(at)
        expected = ll.LocalLikelihood(frame["x"][rows], y[rows], "poisson", **smoothing).fit(
            at["x"]
        )
        np.testing.assert_allclose(found.coef["mu"], expected.coef["mu"], atol=1e-8)


def test_borrowing_is_chosen_by_leave_one_out(grouped, rng):
    frame, y = grouped
    borrow = ll.LocalLikelihood(
        frame.assign(noise=rng.choice(["u", "v"], 400)), y, "poisson"
    ).borrow
    assert borrow["g"] <= 0.1 < 0.6 <= borrow["noise"]


@pytest.mark.parametrize(
    ("column", "weights"),
    [
        (
            pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True),
            [1, 0.5, 0.25],
        ),
        (pl.Series(["low", "mid", "high"], dtype=pl.Enum(["low", "mid", "high"])), [1, 0.5, 0.25]),
        (pl.Series(["low", "mid", "high"], dtype=pl.Categorical), [1, 0.5, 0.5]),
        (["low", "mid", "high"], [1, 0.5, 0.5]),
    ],
)
def test_ordered_levels_borrow_less_with_distance(column, weights):
    model = ll.LocalLikelihood(column, [1, 4, 9], "poisson", borrow=0.5)
    assert model.fit(["low"]).params["mu"].item() == pytest.approx(
        np.average([1, 4, 9], weights=weights)
    )
    with pytest.raises(ValueError, match=r"levels that the data do not: \['top'\]"):
        model.fit(["top"])


@pytest.mark.parametrize(
    "convert",
    [
        lambda hours: pd.Timestamp("2020-03-01") + hours,
        lambda hours: pd.Timestamp("2020-03-01", tz="America/New_York") + hours,
        lambda hours: (pd.Timestamp("1620-03-01").as_unit("s") + hours.as_unit("s")).to_numpy(),
        lambda hours: hours,
    ],
)
@pytest.mark.parametrize(
    "container",
    [
        pd.Series,
        lambda values: list(pd.Series(values)),
        lambda values: pl.from_pandas(pd.Series(values).dt.as_unit("us")),
    ],
)
def test_dates_give_the_fit_that_their_numbers_give(counts, convert, container):
    hours, y = (counts[0] * 2400).round(), counts[1]
    dates = convert(pd.to_timedelta(hours, "h"))
    fit = ll.LocalLikelihood(container(dates), y, "poisson", bandwidth=pd.Timedelta(days=20)).fit(
        dates[:5]
    )
    expected = ll.LocalLikelihood(hours / 24, y, "poisson", bandwidth=20).fit(hours[:5] / 24)
    np.testing.assert_allclose(fit.derivative("mu"), expected.derivative("mu"), atol=1e-9)
    assert list(fit.to_dataframe()["x"]) == list(pd.Series(dates[:5]))
    with pytest.raises(ValueError, match="must be a duration"):
        ll.LocalLikelihood(dates, y, "poisson", bandwidth=20)


def test_derivatives_are_exact_for_a_polynomial(rng):
    frame = pd.DataFrame(rng.random((100, 2)) * [5, 300], columns=["a", "b"])
    a, b = frame["a"], frame["b"]
    fit = ll.LocalLikelihood(
        frame, a**3 - 0.02 * a * b, known={"sigma": 1}, degree=3, span=0.7
    ).fit()
    np.testing.assert_allclose(fit.derivative("mu", "a"), 3 * a**2 - 0.02 * b, atol=1e-7)
    np.testing.assert_allclose(fit.derivative("mu", "b"), -0.02 * a, atol=1e-9)
    np.testing.assert_allclose(fit.derivative("mu", "a", order=2), 6 * a, atol=1e-7)
    through_link = ll.LocalLikelihood(
        a, np.exp(a - a**2 / 4), "gamma", known={"alpha": 3}, span=0.5
    ).fit(a)
    np.testing.assert_allclose(
        through_link.derivative("mu"), (1 - a / 2) * np.exp(a - a**2 / 4), atol=1e-7
    )


def test_a_derivatives_band_is_the_slopes_sandwich(noisy):
    x, y = noisy
    band = (
        ll.LocalLikelihood(x, y, known={"sigma": 1}, degree=1, bandwidth=np.inf)
        .fit([0.3])
        .band("mu", derivative=1, covariance="hc3")
    )
    expected = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC3").conf_int()[1]
    np.testing.assert_allclose([band.lower.item(), band.upper.item()], expected)


def test_awkward_designs_do_not_break_the_span_search(rng):
    x = np.round(rng.random((300, 2)), 1)
    dummy, w = 1.0 * (x[:, 0] > 0.6), rng.normal(size=300)
    y = rng.normal(np.sin(4 * x[:, 1]) + dummy, 0.3)
    assert (ll.LocalLikelihood(x, y, degree=0, regressors=dummy).fit().status == "ok").all()
    with pytest.warns(ll.FitWarning, match="300 rank_deficient"):
        ll.LocalLikelihood(x, y, degree=0, regressors=np.c_[w, 2 * w]).fit()


@pytest.mark.parametrize("wrapped", [False, True])
def test_extrapolation_is_judged_across_the_date_line(rng, wrapped):
    x = np.c_[rng.uniform(170, 190, 300), rng.uniform(40, 60, 300)]
    x[:, 0] -= 360 * (wrapped & (x[:, 0] > 180))
    model = ll.LocalLikelihood(x, x[:, 1], distance="great_circle", span=1, degree=0)
    fit = model.fit([[180, 50], [-175, 50], [185, 50], [0, 50], [180, 70], [0, -50]])
    assert fit.extrapolated.values.tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize("size", [400, 20_000])
def test_a_row_opposite_the_target_does_not_depend_on_rounding(rng, size):
    hours, at = rng.integers(0, 24, size), np.arange(24)
    y = rng.poisson(np.exp(np.sin(hours / 4)))
    exact, rounded = (
        ll.LocalLikelihood(hours * unit, y, "poisson", period=24 * unit, bandwidth=np.inf).fit(
            at * unit
        )
        for unit in (1, 0.1)
    )
    np.testing.assert_allclose(rounded.mean(), exact.mean(), rtol=1e-7)
