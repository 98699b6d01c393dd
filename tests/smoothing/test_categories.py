import numpy as np
import pandas as pd
import polars as pl
import pytest

import locallik_pm as ll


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
