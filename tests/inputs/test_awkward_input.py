import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import locallik_pm as ll
from locallik_pm.sklearn import LocalLikelihoodRegressor

X, Y = np.arange(20), np.array([0, 1, 1, 0, 1] * 4)


def mean(x=X, y=Y, at=(3, 11), family="poisson", **options):
    return ll.LocalLikelihood(x, y, family, **{"bandwidth": 9} | options).fit(at).mean().values


def read_only(values):
    return np.broadcast_to(values, values.shape)


@pytest.mark.parametrize(
    "hold",
    [
        list,
        tuple,
        read_only,
        np.ma.array,
        pd.Series,
        pd.DataFrame,
        pd.Index,
        xr.DataArray,
        pl.Series,
        pa.array,
        lambda v: v.astype(np.float32),
        lambda v: v.astype(np.uint8),
        lambda v: v.astype(">f8"),
        lambda v: v.astype(object),
        lambda v: v[:, None],
        lambda v: np.repeat(v, 2)[::2],
        lambda v: pd.Series(v, dtype="Int64"),
        lambda v: pd.Series(v, dtype="double[pyarrow]"),
        lambda v: pl.DataFrame({"v": v}),
        lambda v: pa.table({"v": v}),
        lambda v: [decimal.Decimal(int(k)) for k in v],
    ],
)
def test_any_container_gives_the_float64_result(hold):
    found = mean(hold(X), hold(Y), hold(np.array([3, 11])), weights=hold(X + 1), offset=hold(Y))
    np.testing.assert_array_equal(found, mean(X * 1.0, Y * 1.0, weights=X + 1.0, offset=Y * 1.0))


@pytest.mark.parametrize(
    "hold", [np.array, list, pl.Series, lambda v: pd.Series(v, dtype="boolean")]
)
def test_booleans_are_numbers(hold):
    np.testing.assert_array_equal(
        mean(y=hold(Y == 1), family="BERNOULLI", kernel="Tricube"), mean(family="bernoulli")
    )


@pytest.mark.parametrize(
    "hold",
    [
        lambda v: np.where(X == 4, np.nan, v),
        lambda v: [None if i == 4 else k for i, k in enumerate(v.tolist())],
        lambda v: [pd.NA if i == 4 else k for i, k in enumerate(v.tolist())],
        lambda v: pd.Series(v, dtype="Int64").mask(X == 4),
        lambda v: np.ma.array(v, mask=X == 4),
        lambda v: pl.Series(v).scatter(4, None),
    ],
)
@pytest.mark.parametrize("name", ["x", "y", "weights", "offset"])
def test_a_missing_value_is_named_or_dropped_from_every_argument(hold, name):
    clean = {"x": X, "y": Y, "weights": X + 1, "offset": X % 3}
    given = clean | {name: hold(clean[name])}
    with pytest.raises(ValueError, match=rf"{name} has 1 missing value \(row 4\).*dropna=True"):
        mean(**given)
    np.testing.assert_array_equal(
        mean(**given, dropna=True), mean(**{k: np.delete(v, 4) for k, v in clean.items()})
    )


def changed(values, row, value):
    return np.where(row == X, value, values)


BAD = [
    (
        {"y": changed(Y, 14, -4)},
        r"y has 1 negative value \(row 14\), but the poisson family needs counts 0, 1, 2, \.\.\.",
    ),
    ({"y": changed(Y, 3, 2.5)}, r"1 fractional value \(row 3\)"),
    ({"y": changed(changed(Y, 0, np.nan), 7, -1), "dropna": True}, r"\(row 7\)"),
    ({"y": changed(Y, 3, 2), "family": "bernoulli"}, r"\(row 3\).*needs 0 or 1"),
    ({"y": changed(Y, 3, 6), "family": "binomial", "known": {"n": 5}}, r"\(row 3\).*from 0 to n"),
    ({"y": changed(Y + 1, 3, 0), "family": "gamma"}, r"\(row 3\).*positive"),
    ({"family": "binomial"}, "needs n; pass known="),
    ({"family": "normal", "known": {"sigma": -1}}, r"known\['sigma'\] is -1"),
    ({"y": ["a", "b"] * 10}, "y holds labels"),
    ({"x": X.astype(str)}, "pd.to_numeric"),
    ({"x": X + 1j}, "x holds complex"),
    ({"x": changed(X, 2, np.inf), "dropna": True}, r"x has 1 infinite value \(row 2\)"),
    ({"x": pd.Series(X), "y": pd.Series(Y, X[::-1])}, "x and y have different indexes"),
    (
        {"x": pd.Series(X), "weights": pd.Series(X + 1, X + 1)},
        "x and weights have different indexes",
    ),
    ({"y": Y[:-1]}, "y has 19 rows, but x has 20"),
    ({"weights": [1.0]}, "weights has 1 rows, but x has 20"),
    ({"x": [], "y": []}, "x has no rows"),
    ({"x": np.ones((20, 2, 2))}, "x must be a column or a table"),
    ({"weights": X - 1}, r"weights has 1 negative value \(row 0\)"),
    ({"weights": 0 * X}, "weights are all zero"),
    ({"bandwidth": 0}, "bandwidth must be positive"),
    ({"bandwidth": np.nan}, "bandwidth must be positive"),
    ({"bandwidth": datetime.timedelta(1)}, "bandwidth must be a number"),
    ({"bandwidth": None, "neighbors": 21}, "neighbors is 21, but there are only 20 rows"),
    ({"bandwidth": None, "span": 30}, "span must be a share"),
    ({"span": 0.5}, "only one of span, neighbors and bandwidth"),
    ({"degree": 1.5}, "degree must be a whole number"),
    ({"family": "poison"}, "Did you mean 'poisson'"),
    ({"kernel": "tricub"}, "Did you mean 'tricube'"),
    ({"link": "natrual"}, "Did you mean 'natural'"),
    ({"link": {"mu": "logg"}}, "Did you mean 'log'"),
    ({"family": "normal", "degree": {"sgima": 0}}, "Did you mean 'sigma'"),
    ({"family": "normal", "shared": ["sgima"]}, "Did you mean 'sigma'"),
    ({"family": "cauchy", "link": "natural"}, "needs an exponential family"),
    ({"kernel": lambda u: -u[:, 0]}, "kernel returned a negative"),
    ({"kernel": lambda u: 1.0}, "one weight per row"),
]


@pytest.mark.parametrize(("arguments", "message"), BAD)
def test_bad_input_is_named(arguments, message):
    arguments = {"x": X, "y": Y, "family": "poisson", "bandwidth": 9} | arguments
    with pytest.raises(ValueError, match=message):
        mean(**arguments)
    with pytest.raises(ValueError, match=message):
        ll.select(**arguments)


@pytest.mark.parametrize(
    ("arguments", "message"), [bad for bad in BAD if not {"x", "weights", "dropna"} & set(bad[0])]
)
def test_bad_input_is_named_by_the_regressor(arguments, message):
    options = {"y": Y, "family": "poisson", "bandwidth": 9} | arguments
    y = options.pop("y")
    with pytest.raises(ValueError, match=f"{message}|inconsistent numbers|convert string"):
        LocalLikelihoodRegressor(**options).fit(X[:, None], y).predict([[3]])


def test_targets_are_matched_by_name(rng):
    frame = pd.DataFrame(rng.random((80, 2)), columns=["a", "b"])
    model = ll.LocalLikelihood(frame, rng.normal(size=80), span=0.8)
    expected = model.fit(frame[:3].to_numpy()).params
    for at in (
        frame[["b", "a"]][:3],
        pl.from_pandas(frame[["b", "a"]][:3]),
        {"B": frame["b"][:3], "other": [0, 0, 0], "A": frame["a"][:3]},
    ):
        assert model.fit(at).params.identical(expected)
    assert model.fit(frame[["b", "a"]].iloc[0]).params["mu"].item() == pytest.approx(
        expected["mu"][0].item()
    )
    with pytest.raises(ValueError, match=r"at lacks the columns \['b'\]"):
        model.fit(frame[["a"]])
    with pytest.raises(ValueError, match=r"at\['b'\] has 1 missing value \(row 0\)"):
        model.fit([[0.5, np.nan]])


def test_the_model_keeps_its_own_copy():
    x, y, bandwidth = X * 1.0, Y * 1.0, [9.0]
    model = ll.LocalLikelihood(x, y, "poisson", bandwidth=bandwidth)
    x[:], y[:], bandwidth[0] = 0, 5, 1
    fit = model.fit([3, 11])
    for result in (fit.params["mu"], fit.eta["mu"], fit.coef["mu"], fit.radius, fit.effects["mu"]):
        result.values[:] = 0
    np.testing.assert_array_equal(fit.mean(), mean())
    assert model.bandwidth == [9.0]
    with pytest.raises(AttributeError, match="immutable"):
        model.span = 0.5


def test_a_column_may_share_a_name_with_a_result(rng):
    frame = pd.DataFrame(rng.random((80, 3)), columns=["y", "mu", "target"])
    fit = ll.LocalLikelihood(frame, rng.normal(size=80), degree=0, span=0.8).fit()
    np.testing.assert_array_equal(fit.pdf([0.0, 1.0])["y_"], frame["y"])
    np.testing.assert_array_equal(fit.sample(5).posterior["mu_"], frame["mu"])


def test_later_arguments_are_not_paired_by_position():
    x, y, at = pd.Series(X), pd.Series(Y), pd.Series([3, 11], ["a", "b"])
    model = ll.LocalLikelihood(x, y, bandwidth=9, regressors=x % 3)
    fit, backwards = model.fit(at, regressors=at), at[::-1]
    for name, call in {
        "at and offset": lambda: model.fit(at, offset=backwards),
        "at and regressors": lambda: fit.mean(regressors=backwards),
        "at and y": lambda: fit.log_likelihood(backwards),
        r"x and known\[sigma\]": lambda: model.to_pymc([3], known={"sigma": (x + 1)[::-1]}),
    }.items():
        with pytest.raises(ValueError, match=f"{name} have different indexes"):
            call()


@pytest.mark.parametrize("tiny", [1e-160, 1e-290])
@pytest.mark.parametrize("size", [200, 40_000])
def test_a_window_of_tiny_weights_fits_as_one_of_ordinary_weights(rng, tiny, size):
    x, y, at = rng.random(size), rng.poisson(3, size), np.linspace(0.6, 1, 40)
    weighted, plain = (
        ll.LocalLikelihood(x, y, "poisson", bandwidth=0.3, degree=1, weights=w).fit(at).band("mu")
        for w in (np.where(x < 0.2, 1, tiny), None)
    )
    xr.testing.assert_allclose(weighted, plain, rtol=1e-3)
