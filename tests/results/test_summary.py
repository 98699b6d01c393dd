import numpy as np
import pandas as pd
import pytest

import locallik_pm as ll

NAME = r"<script>$\cost$ & _x"


@pytest.fixture
def fit(noisy):
    model = ll.LocalLikelihood(
        pd.Series(noisy[0], name=NAME), pd.Series(noisy[1], name="height"), bandwidth=0.3
    )
    with pytest.warns(ll.FitWarning):
        return model.fit(np.r_[np.linspace(0.02, 1.1, 40), 3])


def test_names_stay_text_in_html_and_columns(fit):
    for html in (fit._repr_html_(), fit.model._repr_html_()):
        assert "<script>" not in html
        assert "&lt;script&gt;" in html
    assert list(fit.to_dataframe()) == [NAME, "mu", "sigma", "status", "extrapolated"]
    assert fit.summary().loc["sigma", "max"] == fit.params["sigma"].max()
    assert "40 ok, 1 empty" in repr(fit)
