"""From an additive model to its solution: local scoring and the search, then exact local fits."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from locallik_pm.additive.correlation import correlations_of
from locallik_pm.additive.design import Design
from locallik_pm.additive.detail import span_for_detail
from locallik_pm.additive.equations import Equations, smoother_of
from locallik_pm.additive.expansion import Expansion
from locallik_pm.additive.mesh import MOST, Mesh
from locallik_pm.additive.model import Additive, Place, Smooth
from locallik_pm.additive.noise import expected, working
from locallik_pm.additive.scoring import converged, first_guess, length_of, stepped, with_constants
from locallik_pm.additive.search import swept
from locallik_pm.additive.solution import Fitted
from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import NOT_CONVERGED, OK, UNBOUNDED
from locallik_pm.fitting.effects import with_neighbours
from locallik_pm.problems.dependence import Correlations
from locallik_pm.problems.problem import Problem
from locallik_pm.problems.terms import Local
from locallik_pm.tuning.completion import completed
from locallik_pm.tuning.guards import guard_for
from locallik_pm.tuning.plan import Plan
from locallik_pm.tuning.search import LARGE, with_span
from locallik_pm.tuning.windows import PILOT_SPAN, choose_smoothing, settled

ROUNDS, POLISHINGS = 8, 12  # Of the search, and of exact fits. Two or three of each are usual.
SAME_SPAN = 1.25  # A round that changes no span by more is the last.
# A step's squared length in standard errors, for each row, that ends: a pilot, which the search can
# start from; the exact fits; and a model that is all linear.
ROUGHLY, CLOSELY, EXACTLY = 1e-2, 1e-7, 1e-18
RENEWED = 1e-3  # After a shorter step, the system is not set up again.
NO_NOISE, NEGLIGIBLE = 1e-7, 1e-3  # A residual and a step, as shares of the location's range.
RESOLVED = 1.6  # Times the narrowest span of a mesh. Nearer to that, narrower may be better.
GREATEST_LEVERAGE = 0.9


@np.errstate(all="ignore")  # A step that overflows is refused, and a fit that does has a status.
def solve(model: Additive) -> Fitted:
    """Choose what is open, and fit."""
    if _is_one_term(model) and (fitted := _one_term(model)):
        return fitted
    if (fitted := piloted(model)).status != OK:
        return fitted
    if not fitted.terms and not _lacks_noise(fitted):
        here, length = converged(fitted.here, (), EXACTLY * model.weight.sum())
        fitted = Fitted(with_constants(here), (), {}, OK if length < 1 else NOT_CONVERGED)
        return replace(fitted, correlations=correlations_of(fitted))
    fitted = chosen(fitted)
    if _lacks_noise(fitted):
        return replace(fitted, status=UNBOUNDED)
    for _ in range(2 if model.statement.dependence else 0):
        fitted = replace(fitted, correlations=correlations_of(fitted))
        if not any(fitted.correlations.values()):
            break
        fitted = chosen(fitted)
    return _polished(_guarded(_shifted(fitted)))


def piloted(model: Additive) -> Fitted:
    """Return a rough fit, in a moderate window for each term that is open."""
    terms = tuple(
        _pilot(each.plan.first_candidate(), each.plan.automatic) for each in model.smooths
    )
    meshes = [Mesh.first(each).fine_for(t) for each, t in zip(model.smooths, terms, strict=True)]
    here, status = first_guess(Design(model, meshes))
    if not here.value > -np.inf:
        return Fitted(here, terms, {}, status or NOT_CONVERGED)
    here = converged(here, terms, ROUGHLY * model.weight.sum())[0]
    return Fitted(with_constants(here), terms, {})


def _pilot(term: Local, is_open: bool) -> Local:
    if not is_open:
        return term
    return with_span(term, np.inf, 0) if term.predictors[0] else with_span(term, PILOT_SPAN)


def chosen(fitted: Fitted) -> Fitted:
    """Choose the windows under the quadratic model, and move that, until neither changes."""
    here, terms, model = fitted.here, list(fitted.terms), fitted.design.model
    is_open = any(smooth.plan.automatic for smooth in model.smooths)
    # Correlated noise would pass for detail, and the first choice has already looked for it.
    unchecked = {
        k
        for k, each in enumerate(model.smooths)
        if each.plan.automatic and not any(fitted.correlations.values())
    }
    for done in range(ROUNDS if is_open else 0):
        # A scale is first chosen about a location that is still a pilot's.
        afresh = done < 1 + any(term.predictors[0] for term in terms)
        before, terms = terms, swept(here, terms, fitted.correlations, afresh)
        for k in sorted(unchecked) if done else ():
            if (span := span_for_detail(here, k)) and span < (terms[k].smoothing.span or 1.0):
                finer = replace(terms[k], degrees=model.smooths[k].plan.first_candidate().degrees)
                terms[k], unchecked = with_span(finer, span), unchecked - {k}
        meshes = [mesh.fine_for(term) for mesh, term in zip(here.design.meshes, terms, strict=True)]
        design, coef = here.design.refined(meshes, here.coef)
        is_settled = done and design is here.design and all(map(_is_like, before, terms))
        here = here if design is here.design else Expansion(design, coef)
        here = with_constants(converged(here, terms, ROUGHLY * model.weight.sum())[0])
        if is_settled:
            break
    return replace(fitted, here=here, terms=tuple(terms))


def _lacks_noise(fitted: Fitted) -> bool:
    """Tell whether the location passes through every row, so that a scale would collapse."""
    here, likelihood = fitted.here, fitted.design.model.likelihood
    if len(likelihood.blocks) == 1 or likelihood.family.support.discrete:
        return False
    residuals = abs(here.scores[0]) / here.steady[0, 0].mean()
    return bool((residuals <= NO_NOISE * np.ptp(here.eta[0])).all())


def _is_like(before: Local, after: Local) -> bool:
    # Among the simplest terms, a change moves the others little.
    spans = [min(term.smoothing.span or 1.0, 1.0) for term in (before, after)]
    return max(spans) < SAME_SPAN * min(spans)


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


def _design_effect(
    here: Expansion, influence: np.ndarray, correlations: Correlations
) -> np.ndarray:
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


def _polished(fitted: Fitted) -> Fitted:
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


def _is_one_term(model: Additive) -> bool:
    if len(model.smooths) != 1 or len(model.constants) != len(model.linear) - 1:
        return False
    [smooth] = model.smooths
    is_plain = smooth.place.by is None and smooth.geometry.size == model.observations.size
    return (
        is_plain and not smooth.predictor and model.linear[0].shape[1] == 1 and smooth.carrier == 0
    )


def _one_term(model: Additive) -> Fitted | None:
    """Return the plain model's solution. With nothing beside it, a term is judged exactly."""
    [smooth] = model.smooths
    statement = replace(model.statement, geometry=smooth.geometry)
    problem: Problem = completed(
        settled(choose_smoothing(statement, smooth.plan, surface_on_nodes)), smooth.plan
    )
    if problem.shared and problem.shared.status != OK:
        return None
    design = Design(model, [Mesh.first(smooth).fine_for(problem.local[0])])
    coef = first_guess(design)[0].coef
    coef[model.starts[model.constants]] = list(problem.fixed.values())
    fitted = Fitted(Expansion(design, coef), problem.local, dict(problem.correlations))
    [fits], coef = fitted.fits, coef.copy()
    coef[design.blocks[0]] = fits - design.meshes[0].shares @ fits
    coef[0] += design.meshes[0].shares @ fits
    fitted = fitted.moved(coef)
    return fitted if fitted.here.value > -np.inf else None


def surface_on_nodes(problem: Problem, k: int, plan: Plan) -> tuple[Local, Floats] | None:
    """Return the k-th term of a large plain surface, chosen on nodes; and its fit at the rows.

    It is None for any other problem, and where the surface has detail finer than the nodes.
    """
    statement, geometry, likelihood = problem.statement, problem.geometry, problem.likelihood
    term, family = problem.local[k], likelihood.family
    is_surface = 1 < len(geometry.columns) <= len(MOST) and not len(geometry.codes)
    is_regular = likelihood.links and not (likelihood.blocks[0].vector or family.rugged)
    is_plain = not (statement.prior or statement.dependence or len(statement.rows.held.regressors))
    is_alone = len(term.predictors) == 1 and len(plan.degrees) == len(likelihood.eta)
    if not (is_surface and is_regular and is_plain and is_alone) or geometry.size <= LARGE:
        return None
    [j], place = term.predictors, Place(slice(None), geometry.restore(geometry.columns).T, None)
    others = {own: values for own, values in problem.at_rows.items() if own != j}
    smooth = Smooth(j, place, geometry, replace(plan, degrees={j: term.degrees[0]}), carrier=j)
    ones = [sparse.csr_array(np.ones((geometry.size, 1)))] * len(likelihood.eta)
    if (fitted := piloted(Additive(statement.shifted(others), ones, [smooth]))).status != OK:
        return None
    [found], [mesh] = (fitted := chosen(fitted)).terms, fitted.design.meshes
    if not (found.smoothing.span or 0.0) > RESOLVED * mesh.narrowest:
        return None
    return replace(term, degrees=found.degrees, smoothing=found.smoothing), fitted.here.eta
