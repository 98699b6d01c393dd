import gc
import weakref

import locallik_pm as ll


def test_the_last_fit_does_not_keep_a_dropped_model_s_rows_alive(counts):
    model = ll.LocalLikelihood(*counts, "poisson")
    model.fit([0.5])
    rows = weakref.ref(model._state.problem.parts[0].rows)
    gc.collect()
    gc.disable()
    try:
        del model
        assert rows() is None
    finally:
        gc.enable()
