"""A row's score were it left out of the fit: (I - hat)⁻¹ score, by Woodbury's identity."""

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.compiled.jit import entry
from locallik_pm.engine.linear import add_product, scale


@entry
def eliminate(system: Floats, score: Floats, size: int, least_pivot: float) -> None:
    """Solve each row's system in place, by Gauss-Jordan elimination on all rows at once.

    Rows are on the last axis. The reciprocals of the pivots are left on the diagonal.
    """
    for a in range(len(system)):
        pivot = system[a, a]
        for i in range(size):
            pivot[i] = 1.0 / (least_pivot if pivot[i] < least_pivot else pivot[i])
        for j in range(a + 1, len(system)):
            scale(pivot, system[a, j], size)
        scale(pivot, score[a], size)
        for b in range(len(system)):
            if b != a:
                for j in range(a + 1, len(system)):
                    add_product(-1.0, system[b, a], system[a, j], system[b, j], size)
                add_product(-1.0, system[b, a], score[a], score[b], size)


def without_own_row(hat: Floats, score: Floats) -> Floats:
    """Return (I - hat)⁻¹ score, for `hat` shaped (k, k, row) and `score` shaped (k, row)."""
    if len(hat) == 1:
        return score / (1.0 - hat[0])
    system = np.subtract(np.eye(len(hat))[..., None], hat, order="C")
    solved = np.array(score, float, order="C")
    eliminate(system, solved, solved.shape[1], -np.inf)
    return solved
