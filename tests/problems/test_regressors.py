import libpysal
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import locallik_pm as ll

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
