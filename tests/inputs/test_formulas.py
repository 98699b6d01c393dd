import builtins
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import locallik_pm as ll

from_formula = ll.LocalLikelihood.from_formula
FORMULA = "np.log(y) ~ lp(age) + lp(`my dose`) + C(year) + region + poly(z, 2) + I(z > 0.5)"


@pytest.fixture
def data(rng):
    data = pd.DataFrame(
        {"age": rng.integers(18, 80, 400), "my dose": rng.random(400), "z": rng.random(400)}
    )
    data = data.assign(year=rng.integers(2001, 2004, 400), region=rng.choice(["N", "S"], 400))
    return data.assign(y=np.exp(np.sin(data["age"] / 10) + 0.2 * rng.normal(size=400)))


@pytest.mark.parametrize(
    "held",
    [
        lambda d: d.to_dict("list"),
        lambda d: d.convert_dtypes(),
        lambda d: d.iloc[:, ::-1].rename(columns=str.upper),
        pl.from_pandas,
    ],
)
def test_data_as_people_hold_it_gives_one_result(data, held):
    expected = from_formula(FORMULA, data).fit(data[:5]).mean()
    assert_allclose(from_formula(FORMULA, held(data)).fit(held(data[:5])).mean(), expected, 1e-9)


def test_new_rows_have_the_levels_and_transforms_of_the_data(data):
    model = from_formula(FORMULA, data)
    assert model.fit(data.iloc[7]).mean().item() == pytest.approx(model.fit().mean()[7].item())
    assert ("mu", "C(year)[T.2003]") in model.fit().coefficients().index


def test_the_order_of_terms_and_rows_does_not_matter(data):
    first = from_formula("y ~ lp(age, span=0.3) + lp(z, span=0.5) + region", data)
    second = from_formula("y ~ region + lp(z, span=0.5) + lp(age, span=0.3)", data[::-1])
    assert_allclose(first.fit(data).mean(), second.fit(data).mean(), atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lp(agge)", "Unknown column of data 'agge'. Did you mean 'age'"),
        ("y ~ lp(age) + age", r"lp\(age\) overlaps with age"),
        ("y ~ lp(age) + lp(age, z)", r"lp\(age, z\) overlaps with lp\(age\)"),
        ("y ~ lp(age) + lp(age, by=region)", r"by=region\) overlaps with lp\(age\)"),
        ("y ~ lp(year) + C(year)", r"lp\(year\) overlaps with C\(year\)"),
        ("y ~ z + I(2 * z)", "overlaps with z"),
        ("y ~ lp(I(0 * z))", "does not vary enough"),
        ("y ~ lp(region)", "use by="),
        ("y ~ lp(age, spam=0.3)", "Did you mean 'span'"),
        ("y ~ lp(age, span=3)", r"In lp\(age\), span must be a share"),
        ("y ~ lp(age, 0.3)", "named settings"),
        ("y ~ lp(age):region", r"use lp\(..., by=...\)"),
        ("y ~ s(age)", "a smooth term is written lp"),
        ("y ~ lgo(age)", "Unknown function in formula 'lgo'"),
        ("y ~ np.log(z - 0.5)", r"np.log\(z - 0.5\) has \d+ missing or infinite"),
        ("y ~ lp(age", "cannot be read"),
        ("lp(age)", "needs one ~"),
        (["y ~ z", "sigm ~ z"], "Did you mean 'sigma'"),
        (["y ~ z", "mu ~ z"], "mu already has a formula"),
        ("y ~ I(z.mean())", "runs no Python"),
    ],
)
def test_a_bad_formula_is_named(data, formula, message):
    with pytest.raises(ValueError, match=message):
        from_formula(formula, data)


def test_missing_values_and_unseen_levels_are_named(data):
    model = from_formula(FORMULA, data)
    for column, value, message in [
        ("region", "W", r"at\['region'\] has levels that the data do not: \['W'\]"),
        ("year", 1999, r"at\['year'\] has levels that the data do not: \[1999\]"),
        ("z", np.nan, r"at\['z'\] has 3 missing values"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(data[:3].assign(**{column: value}))
    holed = data.assign(z=data["z"].where(data.index != 4))
    with pytest.raises(ValueError, match=r"data\['z'\] has 1 missing value \(row 4\)"):
        from_formula(FORMULA, holed)
    dropped = from_formula(FORMULA, holed, dropna=True).fit().mean()
    assert_allclose(dropped, from_formula(FORMULA, data.drop(4)).fit().mean())


def test_a_stored_fit_opens_whole_and_its_formula_is_never_run(data, tmp_path, monkeypatch):
    fit = from_formula([FORMULA, "sigma ~ lp(z)"], data, weights="my dose").fit(data[:6])
    fit.save(tmp_path / "fit.nc")
    for other in ll.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        xr.testing.assert_allclose(other.model.fit(data[:6]).band("mean"), fit.band("mean"))
        pd.testing.assert_frame_equal(other.coefficients(), fit.coefficients())
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "eval", None)
        ll.load(tmp_path / "fit.nc").model.fit(data[:6])
    stored, mark = xr.load_dataset(tmp_path / "fit.nc"), tmp_path / "ran"
    stored.attrs["content"] = stored.content.replace("I(z > 0.5)", f"I(open('{mark}', 'w'))")
    stored.to_netcdf(tmp_path / "edited.nc", engine="h5netcdf")
    with pytest.raises(ValueError, match="Unknown function in formula 'open'"):
        ll.load(tmp_path / "edited.nc")
    assert not mark.exists()


def test_a_formula_stored_in_format_3_opens():
    # It was fitted to 300 rows of sin(6a) + b² + 0.5 [g = v], with noise of deviation 0.2.
    fit = ll.load(Path(__file__).parents[1] / "data" / "format-3-formula.nc")
    new = {"a": [0.25, 0.75], "b": 0.5, "g": ["u", "v"]}
    assert_allclose(fit.model.fit(new).mean(), fit.mean(), 1e-8)
    assert_allclose(fit.mean(), np.sin([1.5, 4.5]) + np.array([0.25, 0.75]), atol=0.1)


def test_names_may_have_dots(data):
    dotted = from_formula("y ~ lp(my.z, span=inf)", data.rename(columns={"z": "my.z"})).fit().mean()
    assert_allclose(dotted, np.polyval(np.polyfit(data["z"], data["y"], 2), data["z"]))
