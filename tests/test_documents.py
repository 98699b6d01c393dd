"""The manual's code and the examples run, and give what the data say by other means.

Where a document gives its window, a peer gives the exact answer. Where the window is automatic,
the tolerance is the sampling error of a raw average or of the fit, whatever window is chosen.
"""

import re
import runpy

import libpysal
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from tests.manual import GUIDES, ROOT, Page, agree
from tests.oracles import local_glm

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *GUIDES]
    if "```python" in page.read_text()
]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
CHECKS = {}


def checks(*documents):
    """Register a function as the check of some documents."""

    def register(function):
        CHECKS.update(dict.fromkeys(documents, function))
        return function

    return register


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


@pytest.mark.parametrize("path", PAGES, ids=name_of)
def test_a_pages_code_prints_what_the_page_shows_and_gives_what_its_data_say(path):
    page = Page(path)
    assert len(page.blocks) == page.text.count("```python")
    for block in page.blocks:
        written, noise = block.written["output"] or "", float(block.written["noise"] or 0)
        assert agree(written, block.printed, noise), f"{written}\nis now\n{block.printed}"
        if path in GUIDES:
            assert bool(block.written["picture"]) == (block.figure is not None)
    CHECKS[name_of(path)](page)


@pytest.mark.parametrize(
    ("written", "printed", "noise", "expected"),
    [
        ("mu  0.59", "mu 0.60", 0, True),
        ("-0.0", "0.0", 0, True),
        ("-1087.6", "-1087.9", 0, True),
        ("3.1", "3.3", 0.2, True),
        ("0.59", "0.61", 0, False),
        ("0.5", "-0.5", 0, False),
        ("3.1", "3.4", 0.2, False),
        ("degree 1", "degree 2", 1, False),
        ("gamma 1.0", "normal 1.0", 0, False),
        ("1.0", "NaN", 0, False),
        ("", "1.0", 0, False),
    ],
)
def test_output_may_differ_only_by_rounding_and_its_stated_noise(written, printed, noise, expected):
    assert agree(written, printed, noise) == expected


def test_every_picture_and_script_is_named_and_every_one_that_is_named_exists():
    named = set()
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        text = page.read_text()
        named |= {page.parent / name for name in re.findall(r"\]\((\S+\.png)\)", text)}
        named |= {ROOT / name for name in re.findall(r"examples/\S+\.py", text)}
    gallery = re.findall(r"`(\w+\.py)`", (ROOT / "docs/index.md").read_text())
    named |= {ROOT / "examples" / name for name in gallery}
    assert not [path for path in named if not path.exists()]
    assert named >= {*ROOT.glob("docs/**/*.png"), *EXAMPLES}


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.name)
def test_an_example_reports_and_draws_what_its_data_say(script, tmp_path, capsys):
    CHECKS[script.name](runpy.run_path(str(script)))
    assert capsys.readouterr().out
    assert (tmp_path / f"{script.stem}.png").exists() == ("savefig" in script.read_text())


def assert_near_raw_means(found, x, y, at, reach):
    """Allow three standard errors of the mean of the rows within reach of each target."""
    for value, target in zip(np.asarray(found), at, strict=True):
        near = np.asarray(y, float)[abs(np.asarray(x) - target) <= reach]
        assert value == pytest.approx(near.mean(), abs=3 * stats.sem(near))


def assert_follows_the_crash(found, data, at):
    assert_near_raw_means(found, data["times"], data["accel"], at, reach=2)


def assert_near_kaplan_meier(found, data, age, days):
    """Allow three of Greenwood's standard errors, for the patients within ten years of the age."""
    near = data[abs(data["age"] - age) <= 10]
    times = stats.CensoredData.right_censored(near["time"], near["status"] == 0)
    interval = stats.ecdf(times).sf.confidence_interval(0.997, method="log-log")
    assert (interval.low.evaluate(days) < found).all()
    assert (found < interval.high.evaluate(days)).all()


@checks("mcycle.py")
def the_head_is_still_then_thrown_back_then_rebounds(names):
    fit, data = names["fit"], names["data"]
    times, mu, sigma = (fit.to_dataframe()[name] for name in ("times", "mu", "sigma"))
    assert_follows_the_crash(np.interp([7, 21, 31, 44], times, mu), data, [7, 21, 31, 44])
    for start, stop in [(0, 10), (33, 45)]:
        raw = data["accel"][data["times"].between(start, stop)].std()
        assert 0.5 < sigma[times.between(start, stop)].median() / raw < 2


@checks("results.md")
def a_saved_fit_and_the_regressor_follow_the_crash(page):
    the_head_is_still_then_thrown_back_then_rebounds(page)
    data = page["data"]
    assert_follows_the_crash(page.shown("ll.load").mean(), data, [20])
    low, high = page.shown("predict_quantiles").T
    inside = data["accel"].between(low, high).sum()
    assert stats.binomtest(inside, len(data), 0.8).pvalue > 0.003


@checks("uncertainty.md")
def draws_follow_the_crash_and_densities_have_mass_one(page):
    centres = page["posterior"].posterior["mu"].mean(["chain", "draw"])
    assert_follows_the_crash(centres, page["data"], [20, 30, 40])
    band = page.shown("simultaneous=True")
    assert_allclose(band.estimate.integrate("y"), 1, atol=0.1)  # The grid cuts off one tail.


@checks("README.md")
def all_three_uses_follow_the_crash(page):
    data, band = page["data"], page.shown("band(")
    assert ((band.lower <= band.estimate) & (band.estimate <= band.upper)).all()
    assert band.estimate.idxmax("y").values.tolist() == [-100, 0]
    centres = page["trace"].posterior["crash_mu"].mean(["chain", "draw"])
    assert_follows_the_crash(centres, data, [20, 30])
    assert_follows_the_crash(page.shown("ppf(").squeeze(), data, [20, 30])


@checks("pymc.md")
def the_maximum_of_the_potential_follows_the_crash(page):
    assert_follows_the_crash(page["best"].posterior["crash_mu"].squeeze(), page["data"], [20, 30])
    assert {"late", "sigma", "own"} <= {variable.name for variable in page["model"].free_RVs}


@checks("covariates.md")
def the_simulated_truths_come_back(page):
    data, sales = page["data"], page["sales"]
    effects = page.shown("fit.effects")
    assert effects.sel(regressor="price").median() == pytest.approx(-0.3, abs=0.05)
    hours = np.linspace(data["hour"].min(), data["hour"].max(), 200)
    errors = np.log(page.shown("fit.mean").values) - (1.7 + np.sin(hours * np.pi / 12))
    assert np.sqrt(np.mean(errors**2)) < 0.1

    level, slope, _ = local_glm(np.arange(600), sales, "poisson", 0, 200).params
    assert page.shown("fit.derivative")[0] == pytest.approx(np.exp(level) * slope / 200, rel=1e-6)

    density = page["fit"].density
    assert integrate.trapezoid(abs(density - np.exp(-density["x"])), density["x"]) < 0.15


@checks("families.md")
def eruptions_last_two_or_four_minutes_and_survival_is_kaplan_meiers(page):
    near = page["geyser"].query("80 <= waiting <= 90")["duration"]
    medians = near.groupby(near > 3).median()
    assert_allclose(np.sort(page.shown("fit.modes")[0, :2]), medians, atol=0.3)
    assert_near_kaplan_meier(page.shown("fit.survival").values[0], page["heart"], 40, [365, 730])


@checks("large-data.md")
def a_sine_and_a_rising_chance_come_back(page):
    x = np.linspace(0, 1, 1000)
    y = np.sin(6 * x) + np.cos(1e4 * x)
    expected = local_glm(x, y, "normal", 0, x[299]).params[0]
    assert page.shown("span=0.3").mean()[0] == pytest.approx(expected, abs=1e-8)

    # The peer fits the true chances. A window's 400,000 rows have a standard error near 0.001.
    x, band = np.linspace(0, 1, 4001), page.shown("fit.band")
    for target, radius in [(0, 0.2), (50, 0.1), (100, 0.1), (199, 0.2)]:
        expected = special.expit(local_glm(x, x, "bernoulli", target / 199, radius).params[0])
        assert band.estimate[target] == pytest.approx(expected, abs=0.004)


@checks("guides/first-density.md")
def mileage_has_its_raw_means_and_shares(page):
    power, mpg, at = page["cars"]["horsepower"], page["cars"]["mpg"], [70, 100, 150]
    assert_near_raw_means(page["three"].mean(), power, mpg, at, reach=3)
    assert_near_raw_means(page["three"].survival(25)[:2, 0], power, mpg > 25, at[:2], reach=5)
    assert stats.kstest(page["model"].diagnostics().pit, "uniform").pvalue > 0.003


@checks("ethanol.py")
def nitrogen_oxides_peak_where_the_greatest_readings_are(names):
    data, mean = names["data"], names["fit"].mean().values.reshape(40, 60)
    greatest = data.nlargest(10, "NOx")
    peaks = names["richness"][0, mean.argmax(axis=1)]
    assert np.median(peaks) == pytest.approx(greatest["E"].median(), abs=0.05)
    assert np.median(mean.max(axis=1)) == pytest.approx(greatest["NOx"].mean(), rel=0.15)


@checks("flights.py")
def the_chance_of_delay_is_a_weighted_logistic_regression(names):
    rows = names["x"].assign(late=names["late"], own=names["x"]["carrier"] == "EV")
    cells = rows.groupby(["hour", "own"], as_index=False)["late"].agg(["mean", "size"])
    weights = (cells["size"] * np.where(cells["own"], 1, 0.01)).to_numpy()
    for target in (0, 30, 60):
        gaps = (cells["hour"].to_numpy() - names["hours"][target] + 12) % 24 - 12
        expected = local_glm(gaps, cells["mean"].to_numpy(), "bernoulli", 0, 4, weights=weights)
        assert names["fit"].eta["p"][target] == pytest.approx(expected.params[0], abs=1e-6)


@checks("geyser.py")
def the_chance_of_a_long_eruption_is_the_raw_share(names):
    data = names["data"]
    for wait, chance in zip([55, 75, 88], names["slices"].survival(3).values[:, 0], strict=True):
        long = data["duration"][abs(data["waiting"] - wait) <= 3] > 3
        assert stats.binomtest(long.sum(), long.size, chance).pvalue > 0.003


@checks("inside_pymc.py")
def the_posterior_centres_on_weighted_glms_and_keeps_the_users_prior(names):
    drawn, rows = names["trace"].posterior, names["data"][["time", "value"]].to_numpy(float).T
    levels = [local_glm(*rows, "poisson", year, 30).params[0] for year in (1885, 1950)]
    logs = np.log(drawn["rate_mu"])
    assert (abs(logs.median(["chain", "draw"]) - levels) < 0.3 * logs.std(["chain", "draw"])).all()
    assert drawn["share_recorded"].mean() == pytest.approx(0.8, abs=0.02)


@checks("guides/own-family.md")
def the_best_family_follows_the_raw_means_of_the_wind(names):
    data, at = names["data"], [65, 78, 88]
    assert_near_raw_means(names["chosen"].best.fit(at).mean(), data["Temp"], data["Wind"], at, 3)
    # A Rayleigh's spread is 52% of its mean, not 35%.
    assert names["chosen"].table["family"].iloc[-1] == "rayleigh"


@checks("survival.py")
def survival_is_kaplan_meiers_at_each_age(names):
    curves = names["band"].estimate.sel(y=[361, 731]).values
    for age, curve in zip(names["ages"], curves, strict=True):
        assert_near_kaplan_meier(curve, names["data"], age, [361, 731])


@checks("tokyo.py")
def the_effects_are_those_of_gwr4(names):
    path = libpysal.examples.get_path("tokyo_BS_NN_OFF_listwise.csv")
    gwr4, effects = pd.read_csv(path, skipinitialspace=True), names["fit"].effects["mu"]
    assert_allclose(effects, gwr4[[f"est_{n}" for n in effects["regressor"].values]], atol=1e-4)


@checks("guides/pymc.md")
def quitting_adds_what_a_regression_on_a_cubic_in_age_says(names):
    data, drawn = names["data"], names["trace"].posterior["quitting"]
    peer = smf.ols("wt82_71 ~ qsmk + age + I(age**2) + I(age**3)", data).fit(cov_type="HC1")
    assert drawn.mean() == pytest.approx(peer.params["qsmk"], abs=0.5 * peer.bse["qsmk"])
    assert drawn.std() == pytest.approx(peer.bse["qsmk"], rel=0.2)
    expected = peer.get_prediction(pd.DataFrame({"age": names["ages"], "qsmk": 0}))
    curve = names["smoked"].mean(["chain", "draw"])
    assert (abs(curve - expected.predicted_mean) < 2 * expected.se_mean).all()


@checks("growth_curve.py")
def the_boys_spread_as_their_own_lines_do(names):
    drawn = names["trace"].posterior
    lines = np.array(
        [np.polyfit(b["age"], b["height"], 1) for _, b in names["data"].groupby("Subject")]
    )
    assert_allclose(
        [drawn["pace_spread"].median(), drawn["height_spread"].median()],
        lines.std(axis=0),
        rtol=0.15,
    )
    assert drawn["height_mu"].sel(height_target=0).std() == pytest.approx(
        stats.sem(lines[:, 1]), rel=0.3
    )


@checks("discontinuity.py")
def the_jump_is_that_between_two_lines_near_the_cut(names):
    near = names["data"].eval("margin = lagdemvoteshare - 0.5").query("abs(margin) < 0.1")
    peer = smf.ols("demvoteshare ~ won * margin", near.eval("won = 1.0 * (margin > 0)")).fit()
    assert names["trace"].posterior["jump"].mean() == pytest.approx(
        peer.params["won"], abs=peer.bse["won"]
    )


@checks("guides/centiles.md")
def the_centiles_hold_their_shares_of_the_children(names):
    data = names["data"]
    scores = names["model"].fit(data["Age"]).zscore(data["GAG"])
    assert stats.kstest(scores, "norm").pvalue > 0.05
    labels = [text.get_text() for text in names.shown("plot_centiles").texts]
    assert labels == ["3%", "25%", "50%", "75%", "97%"]


@checks("rainfall.py")
def dry_days_and_mean_rain_are_the_raw_ones(names):
    day, rain, seasons = names["day"], names["rain"], names["seasons"]
    assert_near_raw_means(seasons.cdf([0])[:, 0], day, rain == 0, [15, 166], reach=12)
    assert_near_raw_means(seasons.mean(), day, rain, [15, 166], reach=12)


@checks("sea_level.py")
def the_return_levels_are_those_of_coles(names):
    # Coles (2001, section 3.4.1) has 4.30 and 4.69, with profile intervals to 4.45 and 5.27.
    levels = names["levels"].isel(target=0, q=[1, 2])
    assert_allclose(levels.estimate, [4.30, 4.69], atol=0.01)
    assert_allclose(levels.upper, [4.45, 5.27], rtol=0.06)


@checks("trend_and_season.py")
def the_law_saves_what_a_structural_model_says(names):
    # With a random walk for the trend, Commandeur and Koopman (2007, chapter 7) find 21%.
    law = names["law"]
    assert -40 < law.lower < -21 < law.upper < -10
    assert names["model"].serial > 0.1


@checks("guides/dependent.md")
def the_boys_mean_has_the_error_of_their_own_means(page):
    assert page["model"].serial > 0.6  # The AR(1) fit about a line has 0.78.
    means = page["boys"].groupby("Subject")["height"].mean()
    band = page["grouped"].fit([0]).band("mean")
    assert (band.upper - band.lower).item() / 4 == pytest.approx(stats.sem(means), rel=0.2)


@checks("guides/formulas.md")
def education_pays_what_a_regression_on_splines_says(names):
    peer = smf.ols("np.log(wage) ~ bs(age, 5) + year + education", names["data"]).fit()
    ours = names["fit"].coefficients().loc["mu"].filter(like="education", axis=0)
    assert len(ours) == 4
    assert_allclose(ours["estimate"], peer.params[ours.index], atol=0.015)


@checks("multiscale_map.py")
def the_map_predicts_better_than_one_regression_and_has_its_effects(names):
    data, fit = names["data"], names["fit"]
    peer = smf.ols("PctBach ~ PctFB + PctBlack + PctRural", data).fit()
    left_out = stats.norm.logpdf(peer.get_influence().resid_press, 0, np.sqrt(peer.scale))
    assert names["model"].loo().elpd > left_out.sum()
    rural = fit.band("lp(X, Y, by=PctRural)").estimate.mean()
    assert rural == pytest.approx(peer.params["PctRural"], abs=2 * peer.bse["PctRural"])


@checks("guides/many-covariates.md")
def the_forest_beats_a_regression_and_its_intervals_hold_their_share(page):
    x, price, new = page["x"], page["price"], page["new"]
    inside = price[new].between(page["low"], page["high"]).sum()
    assert stats.binomtest(inside, new.sum(), 0.9).pvalue > 0.003
    design = pd.get_dummies(x, dtype=float).to_numpy()
    linear = design[new] @ np.linalg.lstsq(design[~new], np.log(price[~new]))[0]
    errors = np.array([np.log(page["middle"]), linear]) - np.log(price[new].to_numpy())
    assert abs(errors[0]).mean() < abs(errors[1]).mean()
    ranked = page["model"].importance()["mu"].sort_values().index
    assert ranked[-1] == "Gr_Liv_Area"
    assert "Mo_Sold" in ranked[:2]
    along = page["model"].fit_along("Gr_Liv_Area").mean()
    assert along[-1] > 1.5 * along[0]
