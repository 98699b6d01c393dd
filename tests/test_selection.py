import numpy as np
import pytest
from scipy import stats

import locallik_pm as ll


def test_a_failed_row_is_never_dropped(counts):
    x, y = np.r_[counts[0], 2.0], np.r_[counts[1], 3]
    with pytest.warns(ll.FitWarning, match="1 of 201 leave-one-out fits failed"):
        loo = ll.LocalLikelihood(x, y, "poisson", bandwidth=0.3).loo()
    assert loo.warning
    assert loo.elpd_i[-1].item() == pytest.approx(stats.poisson(y.mean()).logpmf(3))
    table = ll.select(x, y, "poisson", bandwidth=[0.3, 5]).table
    assert table[["bandwidth", "failed"]].values.tolist() == [[5, 0], [0.3, 1]]
    assert table["elpd"][1] == -np.inf


def test_select_picks_the_negative_binomial_on_overdispersed_counts(rng):
    x = rng.random(400)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(2 + np.sin(5 * x))))
    for options in ({}, {"shared": ["alpha"], "span": [0.4, 0.8]}):
        chosen = ll.select(x, y, ["poisson", "Negative Binomial"], degree=[1, 2], **options)
        assert chosen.best.family.name == "negative_binomial"
    scores = [model.loo().elpd_i for model in (chosen.best, chosen.models[-1])]
    assert chosen.table["elpd_diff"].iloc[-1] == pytest.approx((scores[1] - scores[0]).sum())
    assert chosen.table["dse"].iloc[-1] == pytest.approx(20 * (scores[1] - scores[0]).std())


def test_select_refuses_to_compare_masses_with_densities(counts):
    with pytest.raises(ValueError, match="cannot be compared"):
        ll.select(*counts, ["poisson", "normal"])


def test_a_shared_name_reaches_only_the_families_that_have_it(noisy):
    x, y = noisy[0], np.exp(noisy[1])
    assert len(ll.select(x, y, ["normal", "gamma"], span=0.5, shared="sigma").table) == 2
