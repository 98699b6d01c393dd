import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import locallik_pm as ll
from tests.oracles import CASES

FAMILIES = ["poisson", "binomial", "normal", "gamma", "lognormal", "weibull", "beta"]
KERNELS = ["tricube", "epanechnikov", "bisquare", "triangular", "uniform", "gaussian"]


@st.composite
def problems(draw, families=FAMILIES):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    family, columns = draw(st.sampled_from(families)), draw(st.integers(1, 3))
    x = rng.random((150, columns))
    options = {
        "family": family,
        "known": CASES[family].known,
        "kernel": draw(st.sampled_from(KERNELS)),
        "degree": {next(iter(CASES[family].free)): draw(st.integers(0, 2))},
        "span": draw(st.floats(0.6, 1)),
    }
    return (
        rng,
        x,
        CASES[family].draw(rng, 0.5 * np.sin(3 * x.sum(axis=1))),
        rng.random((25, columns)),
        options,
    )


def eta(x, y, at, **options):
    return ll.LocalLikelihood(x, y, **options).fit(at).eta.to_dataarray().values


def assert_same(a, b, tolerance=1e-7):
    np.testing.assert_allclose(a, b, rtol=0, atol=tolerance, equal_nan=False)


@given(problems())
def test_order_of_rows_and_choice_of_targets_do_not_matter(problem):
    rng, x, y, at, options = problem
    rows, some = rng.permutation(150), rng.choice(25, 7)
    assert_same(eta(x[rows], y[rows], at[some], **options), eta(x, y, at, **options)[:, some])


@given(problems(), st.sampled_from([(1e-9, 0), (1e8, 0), (-3, 7), (1e3, 1e9)]))
def test_units_of_x_do_not_matter(problem, change):
    rng, x, y, at, options = problem
    factor = change[0] * rng.uniform(1, 9, x.shape[1])
    assert_same(
        eta(x * factor + change[1], y, at * factor + change[1], **options), eta(x, y, at, **options)
    )


@given(problems(), st.sampled_from([1e-200, 1e-3, 1e200]))
def test_scale_of_weights_and_rows_of_weight_zero_do_not_matter(problem, factor):
    rng, x, y, at, options = problem
    weights = rng.uniform(0.5, 2, 150)
    padded = eta(
        np.r_[x, 5 * x], np.r_[y, y], at, weights=factor * np.r_[weights, 0 * weights], **options
    )
    assert_same(padded, eta(x, y, at, weights=weights, **options))


@given(
    problems(["normal", "quantile", "gamma", "weibull", "wald", "exponential"]),
    st.sampled_from([1e-9, 1e9]),
)
def test_quantiles_and_their_bands_follow_the_units_of_y(problem, factor):
    _, x, y, at, options = problem
    shift = 1000 * (options["family"] in ("normal", "quantile"))
    plain, scaled = (
        ll.LocalLikelihood(x, v, **options).fit(at[:3]).band("ppf", q=0.8).to_dataarray()
        for v in (y, factor * (y + shift))
    )
    np.testing.assert_allclose(scaled / factor - shift, plain, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(scaled[1] / factor - shift, plain[1], rtol=1e-6, atol=1e-6)


@given(problems(), st.floats(1e-9, 1 - 1e-9))
def test_cdf_and_ppf_invert_each_other(problem, q):
    _, x, y, at, options = problem
    fit = ll.LocalLikelihood(x, y, **options).fit(at[:1])
    value = fit.ppf(q).item()
    if fit.model.family.support.discrete:
        assert fit.cdf(value - 1) < q <= fit.cdf(value) + 1e-9
        assert fit.ppf(fit.cdf(value).item()) == value
    else:
        assert_same(fit.cdf(value), q)
