import sys
from itertools import combinations, pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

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
        "mean",
        "95% confidence band",
        "extrapolated",
        "quantiles",
        "data",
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
    assert [label.strip() for label in legend(ax)] == ["_a", "b", "95% confidence band"]
    assert "Feb" in [label.get_text() for label in ax.get_xticklabels()]


@pytest.mark.parametrize(
    ("module", "extra"), [("matplotlib.pyplot", "plot"), ("h5netcdf", "netcdf")]
)
def test_a_missing_extra_is_named(fit, monkeypatch, tmp_path, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'pip install "locallik-pm\[{extra}\]"'):
        fit.plot() if extra == "plot" else fit.save(tmp_path / "fit.nc")


@pytest.fixture
def line(rng):
    """A fit that is least squares, and NumPy's own line."""
    x = rng.uniform(0, 100, 400)
    y = 3 + 0.5 * x + rng.normal(size=400)
    fit = ll.LocalLikelihood(x, y, degree={"mu": 1}, bandwidth=np.inf, known={"sigma": 1}).fit()
    return fit, np.poly1d(np.polyfit(x, y, 1))


def boxes(ax):
    ax.figure.canvas.draw()
    return {text.get_text(): text.get_window_extent() for text in ax.texts}


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("funnel", [-4, 0, 4])
def test_each_quantile_has_its_own_colour_and_a_label_on_it(rng, funnel, scale):
    x = rng.random(500)
    y = 50 + np.exp(funnel * (x - (funnel > 0))) * rng.normal(0, 8, 500)
    ax = ll.LocalLikelihood(x, y, degree=1, span=np.inf).fit().plot_centiles([0.9, 0.1, 0.5])
    ax.set_yscale(scale)
    found = boxes(ax)
    assert len({str(curve.get_color()) for curve in ax.lines[:3]}) == 3
    assert not any(a.overlaps(b) for a, b in combinations(found.values(), 2))
    for curve, name in zip(ax.lines, ["90%", "10%", "50%"], strict=False):
        across, up = ax.transData.transform(curve.get_xydata()).T
        assert found[name].y0 < np.interp(found[name].intervalx.mean(), across, up) < found[name].y1


def test_the_labels_of_quantiles_that_coincide_stack_in_order(rng):
    fit = ll.LocalLikelihood(rng.random(200), rng.poisson(0.2, 200), "poisson", span=1).fit()
    found = list(boxes(fit.plot_centiles()).values())
    assert len(found) == 7
    assert all(below.y1 <= above.y0 for below, above in pairwise(found))


def test_a_plot_takes_the_arguments_of_a_band(line):
    fit, truth = line
    x, found = fit.plot("cdf", y=[20, 30]).lines[1].get_xydata().T
    np.testing.assert_allclose(found, stats.norm(truth(x)).cdf(30), atol=1e-6)
    ax = fit.plot("ppf", q=0.9, offset=2.0, simultaneous=True, prob=0.8)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), stats.norm(truth(x) + 2).ppf(0.9))
    assert (ax.get_ylabel(), legend(ax)[1]) == ("90% quantile of y", "80% simultaneous band")
    np.testing.assert_allclose(fit.plot("mu", derivative=1).lines[0].get_ydata(), truth[1])
    change = fit.plot(minus=fit.model.fit([10]), covariance="model")
    np.testing.assert_allclose(change.lines[0].get_ydata(), truth[1] * (x - 10), atol=1e-6)
    assert change.get_ylabel() == "difference in mean of y"
    with pytest.raises(ValueError, match="go with a quantity"):
        fit.plot(q=0.5)


def test_one_term_of_a_formula_is_plotted(rng):
    data = pd.DataFrame(rng.random((300, 2)), columns=["a", "b"])
    data["y"] = 4 * data["a"] + data["b"] + rng.normal(0, 0.05, 300)
    ax = ll.LocalLikelihood.from_formula("y ~ lp(a) + lp(b)", data).fit().plot("lp(a)")
    x, term = ax.lines[1].get_xydata().T
    np.testing.assert_allclose(term, 4 * (x - data["a"].mean()), atol=0.05)


def test_the_axis_follows_the_data_and_not_a_far_band(counts):
    x, y = counts
    fit = ll.LocalLikelihood(x, y, "poisson", span=0.5).fit(np.linspace(0, 2, 100))
    low, high = fit.plot().get_ylim()
    assert fit.band("mean").upper.max() > 10 * y.max()
    assert -0.5 * y.max() < low < 0 < y.max() < high < 1.5 * y.max()


def test_a_far_row_is_counted_and_does_not_flatten_the_curve(rng):
    x, y = rng.random(500), np.r_[1000, rng.normal(size=499)]
    ax = ll.LocalLikelihood(x, y, "cauchy", span=1, degree=0).fit().plot()
    assert ax.get_ylim()[1] < 10
    assert "data (1 off the axis)" in legend(ax)


def test_slices_fall_at_round_values_or_where_asked(line):
    fit, truth = line
    assert all(int(name.removeprefix("x = ")) % 10 == 0 for name in legend(fit.plot_density()))
    ax = fit.given(offset=1.0).plot_density(at=[12.5, 40])
    y, density = ax.lines[0].get_xydata().T
    np.testing.assert_allclose(density, stats.norm(truth(12.5) + 1).pdf(y), atol=1e-6)
    assert legend(ax) == ["x = 12.5", "x = 40"]
    with pytest.raises(ValueError, match="differ from target to target"):
        fit.given(offset=np.arange(200)).plot_density(at=3)


def test_slices_fall_at_observed_doses_and_at_new_years(rng):
    doses, y = np.repeat([0.5, 1.25, 3.0, 7.75], 30), rng.normal(size=120)
    ax = ll.LocalLikelihood(doses, y, degree=1, span=np.inf).fit().plot_density()
    assert legend(ax) == ["x = 0.5", "x = 1.25", "x = 3", "x = 7.75"]
    months = pd.date_range("2001-03-15", periods=120, freq="30D", tz="Europe/Paris")
    fit = ll.LocalLikelihood(months, y, span=1, serial=False).fit()
    assert all(name.endswith("-01-01") for name in legend(fit.plot_density()))
    assert legend(fit.plot_density(at=months[:1])) == ["x = 2001-03-15"]


def test_negative_leverage_is_marked_and_lies_where_the_density_is_convex(rng):
    x, y = rng.random(200), rng.standard_cauchy(200)
    fit = ll.LocalLikelihood(x, y, "cauchy", known={"beta": 1}, degree=0, span=np.inf).fit()
    ax, centre = fit.plot_diagnostics()[2], stats.cauchy.fit(y, fscale=1)[0]
    marked = ax.collections[1].get_offsets()[:, 0]
    np.testing.assert_allclose(np.sort(marked), np.sort(x[abs(y - centre) > 1]))
    assert "not concave" in legend(ax)[0]


def test_labels_with_dollar_signs_stay_text(rng):
    levels = [r"$\bad$", r"$5 to $\10", "_c"]
    labels = pd.Series(pd.Categorical(rng.choice(levels, 150), levels, ordered=True), name=NAME)
    numbers = pd.Series(rng.random(150), name=NAME + "$")
    of_labels = ll.LocalLikelihood(numbers, labels, "ordinal", span=1).fit()
    by_labels = ll.LocalLikelihood(labels, numbers).fit()
    drawn = [of_labels.plot(), of_labels.plot_density(), of_labels.plot_density("heatmap")]
    drawn += [by_labels.plot(), by_labels.plot_density(), by_labels.plot_diagnostics()[0]]
    for ax in drawn:
        ax.figure.canvas.draw()  # Mathematics that cannot be parsed raises here.


def test_a_single_target_shows_its_interval(line):
    fit, truth = line
    ax = fit.model.fit([50]).plot(covariance="model")
    [(lower, upper)] = [segment[:, 1] for segment in ax.collections[1].get_segments()]
    np.testing.assert_allclose([lower, upper], truth(50) + np.array([-1.96, 1.96]) / 20, atol=0.002)


@pytest.mark.parametrize("loc", ["left", "center"])
@pytest.mark.parametrize("layout", [None, "constrained"])
def test_a_title_stands_just_above_the_legend(line, loc, layout):
    ax = line[0].plot(ax=plt.subplots(figsize=(4, 4), layout=layout)[1])
    title = ax.set_title("A title", loc=loc)
    ax.figure.canvas.draw()
    box = title.get_window_extent()
    assert 0 <= box.y0 - ax.get_legend().get_window_extent().y1 < box.height
    assert ax.figure.axes == [ax]


def test_the_lowest_label_clears_the_axis(rng):
    x = rng.random(300)
    fit = ll.LocalLikelihood(x, rng.gamma(8, np.exp(-5 * x)), "gamma", span=1).fit()
    ax = fit.plot_centiles()
    assert boxes(ax)["3%"].y0 >= ax.bbox.y0


def test_residuals_are_left_out_where_they_would_flatten_a_term(rng):
    data = pd.DataFrame(rng.random((2000, 2)), columns=["a", "b"])
    data["y"] = 10 * data["a"] + 0.3 * data["b"] + rng.normal(size=2000)
    fit = ll.LocalLikelihood.from_formula("y ~ lp(a, span=1) + lp(b, span=1)", data).fit()

    def has_dots(**options):
        return [len(ax.collections[-1].get_offsets()) == 2000 for ax in fit.plot_terms(**options)]

    assert has_dots() == [True, False]
    assert has_dots(residuals=True) == [True, True]
    assert has_dots(residuals=False) == [False, False]


def test_the_leverage_label_counts_shared_values_apart(noisy, rng):
    z = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    shared = [*z, "sigma"]
    model = ll.LocalLikelihood(*noisy, regressors=z, shared=shared, degree=1, span=np.inf)
    ax = model.fit([0.5]).plot_diagnostics()[2]
    assert ax.collections[0].get_offsets()[:, 1].sum() == pytest.approx(2)  # Those of a line.
    assert ax.get_ylabel() == "leverage (sum 2.0, + 4 shared)"
