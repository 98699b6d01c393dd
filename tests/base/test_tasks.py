import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import locallik_pm as ll
from locallik_pm.base.settings import settings
from locallik_pm.base.tasks import on_threads
from locallik_pm.engine import run


@pytest.fixture
def model(rng):
    x = rng.random((4000, 2))
    return ll.LocalLikelihood(x, rng.poisson(np.exp(x.sum(axis=1))), "poisson", span=0.2)


def coefficients(model):
    return model.fit(np.random.default_rng(0).random((500, 2))).coef["mu"].values


def test_results_do_not_depend_on_the_number_of_threads(model):
    results = []
    for threads in (1, 2, 7):
        with ll.options(threads=threads):
            results.append(coefficients(model))
    np.testing.assert_array_equal(results[1:], results[:1] * 2)


def test_options_hold_on_threads():
    seen = []
    with ll.options(threads=2, progress=False):
        on_threads(lambda _: seen.append(settings().progress), range(4), "")
    assert seen == [False] * 4


def test_threads_can_share_a_model(model):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(coefficients, [model] * 4))
    np.testing.assert_array_equal(results, [coefficients(model)] * 4)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_fit(model):
    expected = coefficients(model)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(coefficients, [model]).get(120), expected)


def test_ctrl_c_stops_the_work_and_leaves_the_model_sound(model, rng):
    expected, solve, started, once = coefficients(model), run.solve_targets, [], threading.Lock()

    def interrupting(*arguments):
        started.append(arguments[5].size)
        solve(*arguments)
        if once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)

    with (
        ll.options(threads=2),
        mock.patch.object(run, "solve_targets", interrupting),
        pytest.raises(KeyboardInterrupt),
    ):
        model.fit(rng.random((5000, 2)))
    assert sum(started) < 5000
    np.testing.assert_array_equal(coefficients(model), expected)


def test_dask_workers_give_the_local_results(client, model, counts):
    def work():
        table = ll.select(*counts, "poisson", degree=[1, 2]).table
        fit = ll.LocalLikelihood(*counts, "poisson", span=0.5).fit([0.3, 0.6])
        drawn = fit.sample(50, "nuts", random_seed=1, tune=100, progressbar=False, cores=1)
        return coefficients(model), table["elpd"], drawn.posterior["mu"]

    with (
        ll.options(client=client),
        mock.patch.object(client, "submit", wraps=client.submit) as submit,
    ):
        remote = work()
    assert submit.call_count >= 8
    for found, expected in zip(remote, work(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)


def test_threads_can_be_first_to_use_a_family(noisy):
    family = ll.ExponentialFamily("fresh", lambda y: [y], None, lambda eta: 0.5 * eta[0] ** 2)
    together = threading.Barrier(6)

    def fit(_):
        together.wait()
        return (
            ll.LocalLikelihood(*noisy, family, degree=0, bandwidth=np.inf)
            .fit([0.5])
            .params["eta"]
            .item()
        )

    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_allclose(list(pool.map(fit, range(6))), noisy[1].mean())
