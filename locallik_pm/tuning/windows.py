"""A window and a degree for each parameter.

The location is chosen first, with the other parameters constant. Each of those then gets a local
term only on clear evidence, and if any does, the location is chosen again beside them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK
from locallik_pm.engine.run import Job, solve
from locallik_pm.families.likelihood import Block, Likelihood
from locallik_pm.fitting.backfit import backfit, with_offsets
from locallik_pm.fitting.effects import design_effects
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.problem import Problem, Statement
from locallik_pm.problems.terms import Local, Shared
from locallik_pm.smoothing.geometry import Geometry, Smoothing
from locallik_pm.tuning.dependent import search
from locallik_pm.tuning.guards import constant_fit, guard_for
from locallik_pm.tuning.hints import may_vary
from locallik_pm.tuning.judge import Judge
from locallik_pm.tuning.plan import Plan
from locallik_pm.tuning.screening import screened
from locallik_pm.tuning.search import ROWS_FOR_SCALE, Search, with_span

# A scale or shape varies if that gains so much leave-one-out score, and so many standard errors:
# a gain that is owed to one wild row is about one.
LEAST_GAIN, CLEAR = 2.5, 1.3
ROWS_FOR_CURVE = 300  # With fewer, a locally quadratic log scale collapses onto a few of them.
ENTANGLED = 0.85  # A correlation between parameters at which backfitting would crawl.
PILOT_SPAN, PILOT_ROUNDS = 0.5, 5  # For shared values that the user named, before the search.
FEW_VALUES = 3  # A column with so few makes narrow windows rank deficient, but for a slight ridge.
SLIGHT_SHRINKAGE = 1e-4

# Chooses a problem's k-th term, and returns it with the predictors that it fitted at the rows.
type Shortcut = Callable[[Problem, int, Plan], tuple[Local, Floats] | None]


def choose_smoothing(
    statement: Statement,
    plan: Plan,
    quickly: Shortcut = lambda *_: None,
) -> Problem:
    """Return the problem with all that the plan leaves open chosen, ready for `backfit`.

    A term is searched for at each row unless it can be chosen `quickly`.
    """
    problem = Problem(statement, (plan.first_candidate(),))
    if not plan.is_open:
        return problem
    judged = statement if plan.plain else screened(statement, problem.part(0), plan.automatic)
    if plan.plain or not plan.automatic:
        pilot = backfit(Problem(judged, problem.local), PILOT_ROUNDS)
        return replace(_searched(pilot, 0, plan, follow=False), statement=statement)
    chosen = _own_windows(Problem(judged, problem.local), plan, quickly)
    if judged is statement:
        return chosen
    problem = backfit(replace(chosen, statement=statement, at_rows={}), 1)
    copies = statement.geometry.weights.count / judged.geometry.weights.count
    for k in range(len(problem.local)):
        problem = _guarded(problem, k, plan, copies)
    return problem


def settled(problem: Problem) -> Problem:
    """Return the problem after `backfit`, with wider windows of ours if its constants collapse.

    On rounded y, a narrow window can pass through so many rows that a robust scale falls to 0.
    """
    fitted = backfit(problem)
    while fitted.shared and fitted.shared.status != OK:
        if (local := tuple(map(_doubled, problem.local))) == problem.local:
            break
        fitted = backfit(problem := replace(problem, local=local, shared=None))
    return fitted


def _doubled(term: Local) -> Local:
    span = term.smoothing.span
    return with_span(term, min(2 * span, 1.0)) if term.guard and span and span < 1 else term


def _own_windows(joint: Problem, plan: Plan, quickly: Shortcut) -> Problem:
    problem, undecided = first_terms(joint, plan)
    highest = [term.degrees for term in problem.local]
    # What the user asked for beside the location needs values before that can be judged.
    piloted = bool(joint.shared_terms) or len(problem.local) > 1
    if piloted:
        problem = backfit(_with_pilots(problem, plan), PILOT_ROUNDS)
    else:
        problem = _with_constants(problem)
    for k, degrees in enumerate(highest):
        problem = _guarded(with_offsets(problem, range(k)), k, plan).with_term(k, degrees=degrees)
        given = None if piloted or plan.spans else quickly(problem, k, plan)
        problem = _searched(problem, k, plan, not piloted, given)
    for block in undecided:
        problem = _with_evident(problem, _term_for(joint, block, plan), plan, quickly)
    if not piloted and len(problem.local) == len(highest):
        return problem
    problem = backfit(problem, PILOT_ROUNDS) if piloted else problem
    if problem.shared and problem.shared.status != OK:
        return problem
    judge, term = Judge(problem.part(0), follow=False), problem.local[0]
    term = Search(judge, plan, replace(term, degrees=highest[0])).again()
    return replace(problem, local=(term, *problem.local[1:]))


def first_terms(joint: Problem, plan: Plan) -> tuple[Problem, list[Block]]:
    """Return the problem with the terms that must be local, and the parameters that may be."""
    first, *later = (b for b in joint.likelihood.blocks if b.predictors[0] in plan.degrees)
    if not plan.spans and _is_entangled(joint, first, later):
        return joint, []
    local = [first, *(block for block in later if _must_vary(block, plan))]
    problem = Problem(joint.statement, tuple(_term_for(joint, block, plan) for block in local))
    undecided = (b for b in later if b not in local and b.predictors[0] not in plan.spans)
    return problem, [b for b in undecided if not joint.likelihood.family.by_name[b.name].constant]


def _must_vary(block: Block, plan: Plan) -> bool:
    """Tell whether the user's own span, degree or borrowing rules a constant out."""
    j = block.predictors[0]
    apart = any(share is not None and share < 1 for share in plan.borrow)
    return plan.spans.get(j, np.inf) < np.inf or plan.degrees[j] > 0 or apart


def _is_entangled(joint: Problem, first: Block, later: list[Block]) -> bool:
    """Tell whether the parameters mean little apart, as natural ones do, and so share a window."""
    likelihood = joint.likelihood
    if not later or likelihood.links is None or likelihood.swap:
        return True
    if likelihood.family.recipe:
        return False
    found = constant_fit(joint.part(0), list(range(len(likelihood.eta))))
    errors = np.sqrt(np.diag(found.inverse))
    others = [j for block in later for j in block.predictors]
    correlation = (found.inverse / errors / errors[:, None])[np.ix_(first.predictors, others)]
    return not abs(correlation).max() < ENTANGLED


def own_degree(likelihood: Likelihood, block: Block, geometry: Geometry) -> int:
    """Return the highest default degree of a scale or shape that has a window of its own."""
    # A slope in a shape that may be infinite has no maximum; a matrix has too many.
    if block.vector or (likelihood.limits[block.predictors[0]] < np.inf and block.link != "logit"):
        return 0
    return 1 + (len(geometry.columns) == 1 and geometry.weights.count >= ROWS_FOR_CURVE)


def _term_for(joint: Problem, block: Block, plan: Plan) -> Local:
    """Return a parameter's own term, at the highest degree that it may have."""
    j = block.predictors[0]
    degree, is_later = plan.degrees[j], j != joint.local[0].predictors[0]
    if is_later and j in plan.open_degrees and j not in plan.spans:
        degree = own_degree(joint.likelihood, block, joint.geometry)
    predictors = tuple(block.predictors)
    term = replace(joint.local[0], predictors=predictors, degrees=(degree,) * len(predictors))
    return with_span(term, plan.spans.get(j, 1.0))


def _guarded(problem: Problem, k: int, plan: Plan, copies: float = 1.0) -> Problem:
    """Give a term a guard, unless its window is the user's. Mere `copies` make no error smaller."""
    if problem.local[k].predictors[0] in plan.spans:
        return problem
    part, free = problem.part(k), problem.constants
    if not k:
        # The location is judged against all the variation in y but that of shared coefficients.
        count, likelihood = len(problem.likelihood.eta), problem.likelihood
        held = [j for j in part.fixed if j not in plan.degrees and not likelihood.unit_free[j]]
        offsets = dict(problem.statement.arranged.offsets)
        offsets |= {j: np.full(part.size, part.fixed[j]) + offsets.get(j, 0.0) for j in held}
        offsets |= {j: own for j, own in part.rows.offsets.items() if j in part.term.predictors}
        part = replace(part, rows=replace(part.rows, offsets=offsets))
        free = [j for j in range(count) if j not in held]
    sparse = len(plan.powers) > 1 and min(plan.powers) < FEW_VALUES
    if guard := guard_for(part, free):
        guard = replace(guard, noisiest=tuple(error / copies**0.5 for error in guard.noisiest))
    return problem.with_term(k, guard=guard, shrinkage=SLIGHT_SHRINKAGE * sparse)


def pilot_of(term: Local, is_open: bool, is_later: bool) -> Local:
    """Return what stands in for a term until it is chosen. A later parameter is a constant."""
    if not is_open:
        return term
    return with_span(term, np.inf, 0) if is_later else with_span(term, PILOT_SPAN)


def _with_pilots(problem: Problem, plan: Plan) -> Problem:
    terms = enumerate(problem.local)
    pilots = (pilot_of(term, term.predictors[0] not in plan.spans, k > 0) for k, term in terms)
    return replace(problem, local=tuple(pilots))


def _with_constants(problem: Problem) -> Problem:
    """Start the constants at the fit that ignores x."""
    if not (which := problem.constants):
        return problem
    found = constant_fit(problem.part(0), list(range(len(problem.likelihood.eta))))
    return (
        replace(problem, shared=restricted(found, which))
        if found.status == OK
        else backfit(problem, 0)
    )


def restricted(shared: Shared, kept: list[int]) -> Shared:
    """Return some of the shared values."""
    cells = np.ix_(kept, kept)
    return Shared(
        OK, shared.values[kept], shared.inverse[cells], shared.covariance[cells], shared.skew[kept]
    )


def _searched(
    problem: Problem, k: int, plan: Plan, follow: bool, given: tuple[Local, Floats] | None = None
) -> Problem:
    """Return the problem with one term chosen, and its constants as the search left them."""
    if problem.shared and problem.shared.status != OK:
        problem = backfit(problem, 0)
    judge = Judge(problem.part(k), follow)
    if given and judge.confirms(given[0], given[1][:, problem.geometry.order]):
        term = replace(given[0], dispersion=judge.dispersion if given[0].guard else None)
    elif given:  # Its columns' scales are kept, as they are the dearest to choose at the rows.
        first = replace(given[0], degrees=problem.local[k].degrees)
        term = search(judge, plan, first, ladders=False)
    else:
        term = search(judge, plan, problem.local[k])
    problem = replace(problem, correlations=judge.problem.correlations)
    if follow and judge.constants and problem.shared:
        problem = replace(problem, shared=judge.constants._replace(coupled=True))
    return problem.with_term(k, **vars(term))


def _with_evident(problem: Problem, term: Local, plan: Plan, quickly: Shortcut) -> Problem:
    """Return the problem with a constant parameter made local, if the rows clearly ask for it."""
    k, size = len(problem.local), problem.observations.size
    if not problem.shared or problem.shared.status != OK:
        return problem
    kept = [
        n
        for n, shared in enumerate(problem.shared_terms)
        if shared.predictor not in term.predictors
    ]
    at_rows = {j: np.full(size, problem.fixed[j]) for j in term.predictors} | dict(problem.at_rows)
    shared = restricted(problem.shared, kept) if kept else None
    trial = with_offsets(
        replace(problem, local=(*problem.local, term), shared=shared, at_rows=at_rows),
        range(k),
    )
    trial = _guarded(trial, k, plan)
    if trial.local[k].guard is None:
        return problem
    judge = Judge(trial.part(k), follow=False)
    pooled = replace(term.smoothing, span=np.inf, borrow=(1.0,) * len(plan.borrow))
    values = {j: problem.fixed[j] for j in term.predictors}
    if events := problem.observations.rare_events:  # The zeros tell little of a scale or shape.
        plan = replace(plan, narrowest=max(plan.narrowest, 2 * ROWS_FOR_SCALE / events))
    if plan.narrowest >= 1 or not may_vary(judge.problem, values):
        return replace(problem, drifts={**problem.drifts, **_drift(judge.problem, pooled)})
    constant = replace(trial.local[k], degrees=(0,) * len(term.predictors), smoothing=pooled)
    judge(constant)
    if given := quickly(trial, k, replace(plan, learn_scale=False)):
        judge(chosen := given[0])
    else:
        chosen = search(judge, plan, trial.local[k], ladders=False)
    gain, error = judge.gain_over_first(constant)
    problem, trial = (replace(p, correlations=judge.problem.correlations) for p in (problem, trial))
    is_constant = not any(chosen.degrees) and chosen.smoothing == pooled
    if gain < max(LEAST_GAIN * judge.effect, CLEAR * error) or is_constant:
        return replace(problem, drifts={**problem.drifts, **_drift(judge.problem, pooled)})
    if plan.learn_scale or None in plan.borrow:
        given = quickly(trial, k, plan)
        chosen = given[0] if given else Search(judge, plan, trial.local[k]).run()
    return with_offsets(trial.with_term(k, **vars(chosen)), [k])


def _drift(problem: LocalProblem, everywhere: Smoothing) -> dict[int, Floats]:
    """Return the slopes of a scale that stays constant, less what chance would give.

    A trend too weak to be sure of is still a bias, which bands allow for.
    """
    geometry, [j, *others] = problem.geometry, problem.term.predictors
    if others or geometry.sphere or geometry.period.any() or problem.likelihood.limits[j] < np.inf:
        return {}
    line = problem.with_term(degrees=(1,), smoothing=everywhere, guard=None)
    slopes = np.flatnonzero(line.basis.parent >= 0)
    found = solve(line, geometry.points[:1], Job(chosen=slopes, covariance="robust"))
    coef, drift = found.coef[0, slopes], np.zeros(len(geometry.columns))
    chance = np.diag(found.covariance[0]) * design_effects(line)[1]
    beyond_chance = np.sign(coef) * np.sqrt(np.fmax(coef**2 - chance, 0))
    drift[line.basis.axis[slopes]] = np.nan_to_num(beyond_chance)
    return {j: drift / found.radius[0]} if drift.any() else {}
