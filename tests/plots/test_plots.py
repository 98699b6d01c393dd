import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import locallik_pm as ll

NAME = r"<script>$\cost$ & _x"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def fit(noisy):
    model = ll.LocalLikelihood(
        pd.Series(noisy[0], name=NAME), pd.Series(noisy[1], name="height"), bandwidth=0.3
    )
    with pytest.warns(ll.FitWarning):
        return model.fit(np.r_[np.linspace(0.02, 1.1, 40), 3])


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_plot_tells_its_parts_apart(fit):
    ax = plt.gca()
    assert fit.plot(ax=ax) is ax
    assert legend(ax) == [
        "data",
        "95% confidence band",
        "mean",
        "extrapolated",
        "5%, 95% quantiles of y",
        "failed",
    ]
    assert ax.get_ylabel() == "height"
    np.testing.assert_allclose(ax.lines[0].get_ydata()[:30], fit.mean()[:30])


def test_density_slices_are_the_pdf(fit):
    ax = fit.plot_density(targets=[3, 40], y=[0.0, 0.5])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), fit.pdf([0, 0.5])[3])
    assert legend(ax)[1].endswith("= 3 (empty)")
    assert legend(fit.plot_density("heatmap")) == ["extrapolated", "failed"]


def test_diagnostics_name_their_axes_and_a_selection_plots_its_table(fit, counts):
    assert [ax.get_ylabel()[:8] for ax in fit.plot_diagnostics()] == [
        "quantile",
        "quantile",
        "leverage",
    ]
    chosen = ll.select(*counts, "poisson", span=[0.4, 1.0])
    np.testing.assert_allclose(
        chosen.plot().containers[0].lines[0].get_xdata().astype(float), chosen.table["elpd_diff"]
    )


def test_a_map_shows_the_effects_and_curves_name_their_levels_and_dates(rng):
    x, w, y = rng.random((100, 2)), rng.normal(size=100), rng.normal(size=100)
    fit = ll.LocalLikelihood(x, y, regressors={"w": w}, degree=0, span=0.8).fit()
    np.testing.assert_allclose(fit.plot("w").collections[0].get_array(), fit.effects["mu"][:, 1])
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=100), "g": ["_a", "b"] * 50})
    ax = ll.LocalLikelihood(frame, y, span=1, borrow=0).fit().plot()
    assert [label.strip() for label in legend(ax)] == ["_a", "b"]
    assert "Feb" in [label.get_text() for label in ax.get_xticklabels()]


@pytest.mark.parametrize(
    ("module", "extra"), [("matplotlib.pyplot", "plot"), ("h5netcdf", "netcdf")]
)
def test_a_missing_extra_is_named(fit, monkeypatch, tmp_path, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'pip install "locallik-pm\[{extra}\]"'):
        fit.plot() if extra == "plot" else fit.save(tmp_path / "fit.nc")
