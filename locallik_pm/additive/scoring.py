"""Local scoring (Hastie and Tibshirani, 1986): Newton steps on all the terms together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from locallik_pm.additive.design import Design
from locallik_pm.additive.equations import Equations, smoother_of
from locallik_pm.additive.expansion import Expansion
from locallik_pm.additive.kernels import gram
from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK
from locallik_pm.fitting.constants import enough_of, fit_constants
from locallik_pm.problems.terms import Local

STEPS, HALVINGS = 100, 30
LONGEST_STEP = 6.0  # In a logarithm. Further on, a link is far from its quadratic model.
NEAR = 1.0  # A step's squared length in standard errors, from which the Hessian can be trusted.
ROUNDING = 1e-11  # As a share of the log-likelihood.


def first_guess(design: Design) -> tuple[Expansion, int]:
    """Return the fit that ignores x, and its status."""
    model, coef = design.model, np.zeros(design.size)
    which, size = list(range(len(model.linear))), model.observations.size
    rows = enough_of(model.observations, np.arange(size))
    found = fit_constants(model.observations, rows, which, model.statement.offsets, None)
    for j, (own, value) in enumerate(zip(model.linear, found.values, strict=True)):
        products = gram(own, own, np.ones(size))
        sizes = np.sqrt(np.diag(products))
        ones = np.linalg.solve(products / sizes / sizes[:, None], own.sum(axis=0) / sizes) / sizes
        coef[model.starts[j] : model.starts[j + 1]] = ones * value
    return Expansion(design, coef), found.status


def with_constants(here: Expansion) -> Expansion:
    """Refit the constants where one is a shape, which steps would never take to infinity."""
    model = here.design.model
    if np.isinf(model.likelihood.limits[model.constants]).all():
        return here
    offsets = {j: eta for j, eta in enumerate(here.eta) if j not in model.constants}
    offsets |= {j: own for j, own in model.statement.offsets.items() if j in model.constants}
    if here.shift is not None and 0 not in model.constants:
        offsets[0] = offsets[0] + here.shift
    rows = np.arange(model.observations.size)
    found = fit_constants(model.observations, rows, model.constants, offsets, None)
    coef = here.coef.copy()
    coef[model.starts[model.constants]] = found.values
    return replace(here, coef=coef) if found.status == OK else here


def stepped(here: Expansion, step: Floats, curvature: Floats) -> Expansion | None:
    """Take as much of a step as the quadratic model holds for, or return None.

    The solution maximises no one objective, so the log-likelihood may rightly fall.
    """
    is_logarithm = here.design.model.likelihood.unit_free
    longest = abs(here.design.moved(step)[is_logarithm]).max(initial=0.0)
    step = step * min(LONGEST_STEP / (longest or 1.0), 1.0)
    for _ in range(HALVINGS):
        there = replace(here, coef=here.coef + step)
        promised = here.gradient @ step - abs(step @ curvature @ step)
        if there.value - here.value >= promised - ROUNDING * abs(here.value):
            return there
        step = step / 2
    return None


def length_of(here: Expansion, step: Floats) -> float:
    """Return a step's squared length in standard errors."""
    scaled = step / np.sqrt(here.dispersion.clip(None, 1.0))[here.design.owners]
    moved = here.design.moved(scaled)
    return float(np.nan_to_num(np.einsum("ar,abr,br", moved, here.steady, moved), nan=np.inf))


def converged(here: Expansion, terms: Sequence[Local], tolerance: float) -> tuple[Expansion, float]:
    """Step until one is shorter than the tolerance, and return the length of the last."""
    length = np.inf
    for _ in range(STEPS):
        smoothers = [smoother_of(here, k, term) for k, term in enumerate(terms)]
        if length < NEAR:
            step = _step(here, curvature := here.hessian, smoothers)
            if not step @ curvature @ step > 0 or length_of(here, step) > NEAR:
                length = np.inf
        if length >= NEAR:
            curvature = here.information + _damping(here)
            step = _step(here, curvature, smoothers)
        length = length_of(here, step)
        if not np.isfinite(step).all() or (there := stepped(here, step, curvature)) is None:
            break
        here = there
        if length < tolerance:
            break
    return here, length


def _step(here: Expansion, curvature: Floats, smoothers: Sequence[Floats]) -> Floats:
    equations = Equations(here.design, curvature, smoothers)
    step = equations.solved(equations.residuals(here.pull, here.coef))
    return np.where(here.is_held[here.design.owners], 0.0, step)


def _damping(here: Expansion) -> Floats:
    """Return curvature enough that no constant scale or shape steps by over 1."""
    model, damping = here.design.model, np.zeros(here.design.size)
    for j in np.flatnonzero(model.likelihood.unit_free[1:]) + 1:
        own = np.arange(model.starts[j], model.starts[j + 1])
        information = here.steady[j, j].sum()
        lacking = max(abs(here.scores[j].sum()) / (information or np.inf) - 1, 0.0)
        damping[own] = lacking * np.diag(here.information)[own]
    return np.diag(damping)
