"""From an additive model to its solution: local scoring and the search, then exact local fits."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from locallik_pm.additive.correlation import correlations_of
from locallik_pm.additive.design import Design
from locallik_pm.additive.detail import span_for_detail
from locallik_pm.additive.expansion import Expansion
from locallik_pm.additive.mesh import MOST, Mesh
from locallik_pm.additive.model import Additive, Place, Smooth
from locallik_pm.additive.polish import polish
from locallik_pm.additive.scoring import converged, first_guess, with_constants
from locallik_pm.additive.search import swept
from locallik_pm.additive.solution import Fitted
from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import NOT_CONVERGED, OK, UNBOUNDED
from locallik_pm.problems.problem import Problem
from locallik_pm.problems.terms import Local
from locallik_pm.tuning.completion import completed
from locallik_pm.tuning.plan import Plan
from locallik_pm.tuning.search import LARGE, with_span
from locallik_pm.tuning.windows import choose_smoothing, pilot_of, settled

ROUNDS = 8  # Of the search. Two or three are usual.
SAME_SPAN = 1.25  # A round that changes no span by more is the last.
# A step's squared length in standard errors, for each row, that ends: a pilot, which the search can
# start from; and a model that is all linear.
ROUGHLY, EXACTLY = 1e-2, 1e-18
NO_NOISE = 1e-7  # A residual, as a share of the location's range.
RESOLVED = 1.6  # Times the narrowest span of a mesh. Nearer to that, narrower may be better.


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
    return polish(fitted)


def piloted(model: Additive) -> Fitted:
    """Return a rough fit, in a moderate window for each term that is open."""
    terms = tuple(
        pilot_of(each.plan.first_candidate(), each.plan.automatic, bool(each.predictor))
        for each in model.smooths
    )
    meshes = [Mesh.first(each).fine_for(t) for each, t in zip(model.smooths, terms, strict=True)]
    here, status = first_guess(Design(model, meshes))
    if not here.value > -np.inf:
        return Fitted(here, terms, {}, status or NOT_CONVERGED)
    here = converged(here, terms, ROUGHLY * model.weight.sum())[0]
    return Fitted(with_constants(here), terms, {})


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
