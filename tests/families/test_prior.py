import numpy as np
import pymc as pm
import pytest
from scipy import stats

import locallik_pm as ll
from tests.oracles import find_map, maximise, tricube


def effective(weights):
    return weights * weights.sum() / (weights**2).sum()


PRIORS = [
    (pm.Normal.dist(0.2, 0.1), stats.norm(0.2, 0.1)),
    (pm.StudentT.dist(3, mu=0, sigma=0.5), stats.t(3, 0, 0.5)),
    (pm.Laplace.dist(0.1, 0.02), stats.laplace(0.1, 0.02)),
    (pm.Gamma.dist(3, 4), stats.gamma(3, scale=0.25)),
    (pm.HalfNormal.dist(1), stats.halfnorm()),
    (pm.Uniform.dist(-0.3, 1.2), stats.uniform(-0.3, 1.5)),
]


@pytest.mark.parametrize(
    ("prior", "theirs"), PRIORS, ids=[theirs.dist.name for _, theirs in PRIORS]
)
def test_any_prior_gives_the_penalised_maximum(counts, prior, theirs):
    x, y = counts
    z = (x - 0.5) / 0.3
    z, y = z[abs(z) < 1], y[abs(z) < 1]

    def objective(t):
        return (
            effective(tricube(z)) @ stats.poisson(np.exp(np.polyval(t[::-1], z))).logpmf(y)
            + theirs.logpdf(t).sum()
        )

    model = ll.LocalLikelihood(
        *counts, "poisson", bandwidth=0.3, prior=prior, weights=np.full(200, 50)
    )
    found = model.fit([0.49, 0.5]).coef["mu"].values[1]
    rivals = [maximise(objective, start) for start in ([1, 0.2, 0.2], found + 1e-3 * (found < 1))]
    assert objective(found) >= max(map(objective, rivals)) - 1e-7
    if theirs.dist.name in ("norm", "t", "gamma"):
        np.testing.assert_allclose(
            find_map(model.to_pymc([0.5]))["local_mu_coef"][0], found, atol=1e-5
        )


def test_a_named_or_discrete_prior_is_refused(counts):
    with pm.Model(), pytest.raises(ValueError, match="must be unnamed"):
        ll.LocalLikelihood(*counts, "poisson", prior=pm.Normal.dist(0, pm.HalfNormal("tau")))
    with pytest.raises(ValueError, match="continuous"):
        ll.LocalLikelihood(*counts, "poisson", prior=pm.Poisson.dist(1))
