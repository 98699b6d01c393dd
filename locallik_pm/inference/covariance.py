"""The covariance of one local term: a sandwich, and an allowance for its bias."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.matrices import outer
from locallik_pm.base.status import OK
from locallik_pm.engine.driver import Solution
from locallik_pm.fitting.fallback import sound_fit
from locallik_pm.fitting.influence import Influences, Projector
from locallik_pm.fitting.interpolate import MANY_TARGETS, at_many
from locallik_pm.fitting.streaming.windows import solve_on_all_rows
from locallik_pm.inference.allowance import steadied, with_allowance
from locallik_pm.inference.bias import less_borrowing
from locallik_pm.inference.corner import has_corner, location_term, smooth_stand_in
from locallik_pm.inference.dependent import Dependent, unabsorbed, working_variances
from locallik_pm.problems.local import LocalProblem

METHODS = ("default", "hc3", "model")
AT_LIMIT = 1e-6
# In a larger window the family's variance has under 3% of the say, so its inverse Hessian will do.
AMPLE_ROWS = 4000
# Dependent rows cannot be compressed, so in windows this large even these are interpolated.
DEAR_WINDOW, FEW_TARGETS = 20_000, 40


class TermUncertainty(NamedTuple):
    """The uncertainty of some chosen coefficients at each target."""

    status: Ints
    coef: Floats
    radius: Floats
    n_eff: Floats
    inverse: Floats  # Of the Hessian.
    covariance: Floats
    projections: Floats


def term_uncertainty(
    problem: LocalProblem, points: Floats, fit: Solution, chosen: Ints, method: str, joint: bool
) -> TermUncertainty:
    """Return the uncertainty of a term's `fit`, with projections if it must be `joint`."""
    dependent = Dependent(problem) if method != "model" and problem.is_dependent else None
    projector = joint and (
        bool(dependent) or Influences(problem, chosen).projector(points, fit.radius, fit.n_eff)
    )
    stand_in = smooth_stand_in(problem) if method == "default" and has_corner(problem) else None

    def compute(at: Floats) -> TermUncertainty:
        fitted, groups = fit, [(problem, np.arange(len(at)))]
        if problem.term.guard or at is not points:
            fitted, groups = sound_fit(problem, at)
        pieces = []
        for own, targets in groups:
            # Pooled rows serve the plain windows alone.
            way = projector if own is problem else joint
            found = _of_group(
                own, at[targets], fitted.coef[targets], chosen, method, way, dependent
            )
            if stand_in:
                smooth = replace(stand_in, term=location_term(own.term))
                _use_stand_in(smooth, at[targets], chosen, joint, found)
            pieces.append((targets, found))
        found = _joined(pieces)
        return found._replace(status=np.where(fitted.status == OK, found.status, fitted.status))

    is_dear = dependent and np.median(fit.n_eff) > DEAR_WINDOW
    return at_many(problem, points, compute, chosen, FEW_TARGETS if is_dear else MANY_TARGETS)[0]


def _joined(pieces: list[tuple[Ints, TermUncertainty]]) -> TermUncertainty:
    if len(pieces) == 1:
        return pieces[0][1]
    order = np.concatenate([targets for targets, _ in pieces]).argsort()
    fields = zip(*(found for _, found in pieces), strict=True)
    return TermUncertainty._make(np.concatenate(field)[order] for field in fields)


def _of_group(
    problem: LocalProblem,
    points: Floats,
    coef: Floats,
    chosen: Ints,
    method: str,
    projector: Projector | bool,
    dependent: Dependent | None = None,
) -> TermUncertainty:
    """Return the uncertainty at targets that were all fitted under one problem."""
    if method != "default" or not any(problem.smoothing.borrow):
        return _of_problem(problem, points, coef, chosen, method, projector, dependent)
    own, pieces = _of_problem(problem, points, coef, chosen, "model", False), []
    powers = problem.basis.powers[chosen]
    for apart, targets, fit in less_borrowing(problem, points):
        found = _of_problem(apart, points[targets], fit.coef, chosen, method, projector, dependent)
        # Each has coefficients in units of its own radius.
        with np.errstate(invalid="ignore"):
            radii = np.nan_to_num(own.radius[targets] / found.radius, nan=1.0, posinf=1.0)
        units = (radii[:, None, : powers.shape[1]] ** powers).prod(axis=2)
        bias = coef[targets][:, chosen] - fit.coef[:, chosen] * units
        covariance = found.covariance * outer(units) + outer(bias)
        found.projections[..., -1] += np.nan_to_num(bias / units)
        pieces.append((targets, found._replace(covariance=covariance)))
    apart_found = _joined(pieces)
    return own._replace(covariance=apart_found.covariance, projections=apart_found.projections)


def _of_problem(
    problem: LocalProblem,
    points: Floats,
    coef: Floats,
    chosen: Ints,
    method: str,
    projector: Projector | bool,
    dependent: Dependent | None = None,
) -> TermUncertainty:
    influences, owners = Influences(problem, chosen), problem.basis.owner[chosen]
    robust = not method.startswith("model")
    effects: Any = 1.0
    freedom: Any = np.inf
    fit = plain = influences.summed(points, coef, robust, not dependent and projector)
    if dependent:
        working = working_variances(problem, chosen, points, bool(projector))
        effects = working.effects
        fit = unabsorbed(problem, fit, effects, chosen) if robust else fit
    limits, dispersion = problem.likelihood.limits[owners], problem.term.dispersion
    if method == "default" and dispersion and np.isinf(limits).all():
        family, few = plain.inverse.copy(), ~(plain.n_eff > AMPLE_ROWS)
        if few.any():
            family[few] = influences.summed(points[few], coef[few], False, False).covariance
        fit = fit._replace(covariance=steadied(problem, fit, family * dispersion, owners[0]))
    if dependent:
        fit, freedom = dependent.corrected(problem, points, fit, working, chosen, method == "hc3")
    if method in ("default", "model+bias"):
        allowed = fit._replace(n_eff=plain.n_eff)
        fit = with_allowance(problem, points, allowed, chosen, effects, freedom)._replace(
            n_eff=fit.n_eff
        )
    effects = np.broadcast_to(effects, (len(points), chosen.size))
    at_limit = abs(problem.likelihood.to_limit(coef[:, chosen], owners)) < AT_LIMIT
    for t, c in zip(*np.nonzero(at_limit & (problem.basis.parent[chosen] < 0)), strict=True):
        # At its limit a shape's Hessian is mostly its slope; the squared scores stand in for it.
        variance = fit.inverse[t, c, c] ** 2 / plain.covariance[t, c, c] * effects[t, c]
        fit.covariance[t, c, :] = fit.covariance[t, :, c] = 0.0
        fit.covariance[t, c, c] = variance
    return TermUncertainty(*fit[:4], fit.inverse, fit.covariance, fit.projections)


def _use_stand_in(
    problem: LocalProblem, points: Floats, chosen: Ints, joint: bool, found: TermUncertainty
) -> None:
    """Overwrite the location's uncertainty with that under its smooth stand-in."""
    count = int((chosen < problem.basis.owner.size).sum())
    if not count:
        return
    coef = solve_on_all_rows(problem, points).coef
    dependent = Dependent(problem) if problem.is_dependent else None
    own = _of_problem(problem, points, coef, chosen[:count], "model+bias", joint, dependent)
    found.covariance[:, :count], found.covariance[:, :, :count] = 0.0, 0.0
    found.covariance[:, :count, :count] = own.covariance
    found.projections[:, :count] = own.projections
