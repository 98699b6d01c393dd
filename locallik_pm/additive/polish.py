"""From a fit on nodes to the solution, in which each local term is the engine's own fit."""

from dataclasses import replace

import numpy as np

from locallik_pm.additive.equations import Equations, smoother_of
from locallik_pm.additive.expansion import Expansion
from locallik_pm.additive.noise import expected, working
from locallik_pm.additive.scoring import length_of, stepped, with_constants
from locallik_pm.additive.solution import Fitted
from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import NOT_CONVERGED
from locallik_pm.fitting.effects import with_neighbours
from locallik_pm.problems.dependence import Correlations
from locallik_pm.tuning.guards import guard_for

POLISHINGS = 12  # Rounds of exact fits. Two or three are usual.
# A step's squared length in standard errors, for each row: one that is the last; and one after
# which the system is not set up again.
CLOSELY, RENEWED = 1e-7, 1e-3
NEGLIGIBLE = 1e-3  # A step, as a share of the location's range.
GREATEST_LEVERAGE = 0.9  # Nearer to 1, a row's shift would grow without bound.


def polish(fitted: Fitted) -> Fitted:
    """Return the solution in the windows that were chosen."""
    return _stepped_to_fits(_guarded(_shifted(fitted)))


def _shifted(fitted: Fitted) -> Fitted:
    """Return the fit with the shift at which its scales and shapes see the location."""
    here, likelihood = fitted.here, fitted.design.model.likelihood
    if len(likelihood.blocks) == 1 or likelihood.blocks[0].vector or likelihood.links is None:
        return fitted
    smoothers = [smoother_of(here, k, term) for k, term in enumerate(fitted.terms)]
    influence = Equations(here.design, here.information, smoothers).influence
    own = (
        here.design.influence_at_rows(influence)[0, 0]
        / here.design.model.observations.weights.copies
    )
    leverage = (own * here.steady[0, 0]).clip(0, GREATEST_LEVERAGE)
    absorbed = with_neighbours(leverage, _design_effect(here, influence, fitted.correlations))
    # A residual r becomes r / √(1 - absorbed).
    growth = np.divide(
        (1 - absorbed) ** -0.5 - 1, leverage, where=leverage > 0, out=np.full(own.size, 0.5)
    )
    shift = -own * here.scores[0] * growth
    shift = shift.clip(-1, 1) if likelihood.unit_free[0] else shift
    return replace(fitted, here=with_constants(replace(here, shift=shift)))


def _design_effect(here: Expansion, influence: Floats, correlations: Correlations) -> Floats:
    if not any(correlations.values()):
        return np.ones(1)
    variances, own = expected(here, np.ones(len(here.eta))), here.design.owners == 0
    dependent, plain = (working(here.design, variances, each) for each in (correlations, {}))
    return np.array([(influence * dependent)[own].sum() / (influence * plain)[own].sum()])


def _guarded(fitted: Fitted) -> Fitted:
    """Give a guard to each term whose window was ours."""
    model, terms = fitted.design.model, list(fitted.terms)
    for k, (smooth, part) in enumerate(zip(model.smooths, replace(fitted).parts, strict=True)):
        if smooth.plan.automatic:
            # The location is judged against all that the other terms leave of y.
            free = [j for j in part.fixed if model.likelihood.unit_free[j] and not smooth.predictor]
            held = {j: np.full(part.size, v) for j, v in part.fixed.items() if j not in free}
            rows = replace(part.rows, offsets={**part.rows.offsets, **held})
            dispersion = float(fitted.here.dispersion[smooth.predictor])
            guard = guard_for(replace(part, rows=rows), free)
            terms[k] = replace(terms[k], guard=guard, dispersion=dispersion)
    return replace(fitted, terms=tuple(terms))


def _stepped_to_fits(fitted: Fitted) -> Fitted:
    """Step until each term is the engine's own fit, and return the nearest that we came."""
    best, least, rows = fitted.here.coef, np.inf, fitted.design.model.weight.sum()
    for _ in range(POLISHINGS):
        if least > rows * RENEWED:
            equations = fitted.equations
        here = fitted.here
        step = equations.solved(equations.residuals(here.pull, here.coef, fitted.fits))
        step[here.is_held[here.design.owners]] = 0.0
        if (length := length_of(here, step)) < least:
            best, least, best_step = here.coef, length, step.copy()
        else:  # A node that falls back in one round and not in the next would swing for ever.
            step /= 2
        if length < CLOSELY * rows or length == np.inf:
            break
        if (there := stepped(here, step, equations.curvature)) is None:
            break
        fitted = replace(fitted, here=there)
    fitted = fitted if best is fitted.here.coef else fitted.moved(best)
    # Beyond a standard error in each node the terms are not one solution, unless there is so
    # little noise that it is all the nodes' own error.
    if fitted.design.size <= least < np.inf:
        move = abs(fitted.design.moved(best_step)[0]).max()
        least *= move > NEGLIGIBLE * np.ptp(fitted.here.eta[0])
    return fitted if least < fitted.design.size else replace(fitted, status=NOT_CONVERGED)
