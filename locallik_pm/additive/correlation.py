"""The rows' correlation in an additive model, found as for one term with the others held."""

from dataclasses import replace

import numpy as np

from locallik_pm.additive.solution import Fitted
from locallik_pm.problems.dependence import Correlations
from locallik_pm.problems.local import Arranged, LocalProblem
from locallik_pm.problems.terms import Local
from locallik_pm.smoothing.geometry import Geometry, Smoothing
from locallik_pm.tuning.correlation import Residuals, correlations_in, residuals_of, telling_blocks
from locallik_pm.tuning.dependent import search
from locallik_pm.tuning.guards import guard_for
from locallik_pm.tuning.judge import Judge


def correlations_of(fitted: Fitted) -> Correlations:
    """Return them. A term in time is chosen again on the way, as it may have followed the noise."""
    model, dependence = fitted.design.model, fitted.design.model.statement.dependence
    if dependence is None:
        return {}
    blocks, k = telling_blocks(model.likelihood), _term_in_time(fitted)
    if k is None:
        return correlations_in(_plain_residuals(fitted), blocks)
    part, plan = fitted.parts[k], model.smooths[k].plan
    part = replace(part, rows=replace(part.rows, dependence=dependence.take(model.orders[k])))
    if plan.automatic:
        part = replace(part, term=replace(plan.first_candidate(), guard=guard_for(part, [])))
        judge = Judge(part, follow=False)
        term = search(judge, plan, part.term)
        part = replace(judge.problem, term=term)
    later = [block for block in blocks if block.predictors[0] not in part.correlations]
    return correlations_in(residuals_of(part), later) if later else part.correlations


def _term_in_time(fitted: Fitted) -> int | None:
    """Return the location's local term whose one column runs as the times do."""
    dependence = fitted.design.model.statement.dependence
    if dependence is None or (times := dependence.times) is None:
        return None
    for k, smooth in enumerate(fitted.design.model.smooths):
        geometry, place = smooth.geometry, smooth.place
        is_plain = not (smooth.predictor or geometry.period.any()) and place.by is None
        is_whole = place.points.shape == (times.size, 1)
        if is_plain and is_whole and (np.diff(times[geometry.order]) >= 0).all():
            return k
    return None


def _plain_residuals(fitted: Fitted) -> Residuals:
    """Return the scores as those of a constant, in the order of time."""
    here, model = fitted.here, fitted.design.model
    dependence, weights = model.statement.dependence, model.observations.weights
    assert dependence is not None
    order = dependence.cells().of_row.argsort(stable=True)
    geometry = Geometry.on_line(np.arange(order.size, dtype=float), weights.take(order))
    rows = Arranged(model.observations.take(order), geometry, {}, dependence.take(order))
    scores = here.scores / model.weight * np.sqrt(weights.own)
    problem = LocalProblem(rows, Local((0,), (0,), Smoothing(span=np.inf)))
    return Residuals(problem, scores[:, order], np.ones(order.size, bool))
