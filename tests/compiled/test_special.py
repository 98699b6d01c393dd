import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from locallik_pm.graphs import ops
from locallik_pm.graphs.algebra import scalars
from locallik_pm.graphs.lowering import RowFunction

POSITIVE = np.geomspace(1e-12, 1e12, 4001)
SIGNED = np.r_[-np.geomspace(1e-12, 700, 2000), np.geomspace(1e-12, 700, 2000)]
EDGES = np.array([0.0, np.inf, -np.inf, np.nan, 1e-310, -1.0, 1e308, -800.0, 800.0])


def compiled(graph, *values):
    inputs = scalars(len(values))
    return RowFunction(inputs, [graph(*inputs)])(*values)[0]


@pytest.mark.parametrize(
    ("graph", "exact", "values", "floor"),
    [
        (pt.exp, np.exp, SIGNED, 0),
        (pt.expm1, np.expm1, SIGNED, 0),
        (pt.log, np.log, POSITIVE, 0),
        (pt.log1p, np.log1p, POSITIVE, 0),
        (pt.sigmoid, special.expit, SIGNED, 0),
        (pt.softplus, lambda x: np.logaddexp(0, x), SIGNED, 0),
        (pt.sinh, np.sinh, SIGNED, 0),
        (pt.cosh, np.cosh, SIGNED, 0),
        (pt.arcsinh, np.arcsinh, SIGNED, 0),
        (pt.gammaln, special.gammaln, -np.arange(0.13, 30, 0.2), 1e-12),
        (pt.psi, special.psi, -np.arange(0.13, 30, 0.2), 1e-11),
        (pt.sin, np.sin, SIGNED, 1e-15),
        (pt.cos, np.cos, SIGNED, 1e-15),
        (pt.gammaln, special.gammaln, POSITIVE, 2e-14),
        (pt.psi, special.psi, POSITIVE, 1e-14),
        (pt.tri_gamma, lambda x: special.polygamma(1, x), POSITIVE, 0),
        (ops.log_i0e, lambda x: np.log(special.i0e(x)), POSITIVE, 1e-13),
        (ops.log_i0e_slope, lambda x: special.i1e(x) / special.i0e(x) - 1, POSITIVE, 1e-12),
        (ops.log_ndtr, special.log_ndtr, SIGNED, 1e-16),
    ],
)
def test_compiled_function_equals_scipy(graph, exact, values, floor):
    np.testing.assert_allclose(compiled(graph, values), exact(values), rtol=1e-13, atol=floor)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p"])
def test_special_values_equal_numpy(name):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            compiled(getattr(pt, name), EDGES), getattr(np, name)(EDGES), rtol=1e-14
        )


def test_incomplete_integrals_equal_scipy():
    a, q = np.geomspace(0.05, 1e5, 25)[:, None], special.expit(np.linspace(-25, 25, 21))
    x = stats.gamma(a).ppf(q)
    np.testing.assert_allclose(
        compiled(ops.log_incomplete_gamma, a, x, 0.0), stats.gamma(a).logcdf(x), rtol=1e-8
    )
    np.testing.assert_allclose(
        compiled(ops.log_incomplete_gamma, a, x, 1.0), stats.gamma(a).logsf(x), rtol=1e-8
    )
    x = stats.beta(a, 3.5).ppf(q)
    np.testing.assert_allclose(
        compiled(ops.log_incomplete_beta, a, 3.5, x / (1 - x)),
        stats.beta(a, 3.5).logcdf(x),
        rtol=1e-7,
    )


@pytest.mark.parametrize("a", [2e8, 1e12])
def test_a_huge_gamma_shape_follows_its_edgeworth_series(a):
    z = np.r_[np.linspace(-3, 3, 13), 1e-3, 0.02]
    expected = stats.norm.cdf(z) - stats.norm.pdf(z) * (z**2 - 1) / (3 * np.sqrt(a))
    below, above = (compiled(ops.log_incomplete_gamma, a, a + z * a**0.5, up) for up in (0.0, 1.0))
    np.testing.assert_allclose(np.exp([below, above]), [expected, 1 - expected], atol=1e-7)
