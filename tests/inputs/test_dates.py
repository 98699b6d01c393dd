import numpy as np
import pandas as pd
import polars as pl
import pytest

import locallik_pm as ll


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
