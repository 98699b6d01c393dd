"""A forest for each parameter, from the scores that the parameters before it leave.

The location comes first. A scale or shape then gets a forest of its own on clear evidence. Each
sees the others at every row as they are without that row.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK
from locallik_pm.fitting.constants import fit_constants
from locallik_pm.fitting.leave_out import fit_rows
from locallik_pm.problems.problem import Problem, Statement
from locallik_pm.problems.terms import Local
from locallik_pm.tuning.correlation import Residuals, correlations_in, scores_at, telling_blocks
from locallik_pm.tuning.growing import Grower
from locallik_pm.tuning.guards import constant_fit
from locallik_pm.tuning.leaves import Choice
from locallik_pm.tuning.plan import Plan
from locallik_pm.tuning.windows import first_terms, restricted


def choose_forests(statement: Statement, plan: Plan) -> Problem | None:
    """Return the problem with its forests, or None if even a constant has no fit."""
    joint = Problem(statement, (plan.first_candidate(),))
    everything = list(range(len(joint.likelihood.eta)))
    if (constants := constant_fit(joint.part(0), everything)).status != OK:
        return None
    (problem, undecided), grower = first_terms(joint, plan), Grower(statement.arranged)
    first, *required = problem.local
    problem = Problem(statement, (first,))
    if problem.constants:
        problem = replace(problem, shared=restricted(constants, problem.constants))
    problem = replace(problem, local=(Choice(problem.part(0), plan, grower).best(),))
    if not (problem.constants or statement.dependence):
        return problem
    problem = _with_correlations(settled(problem, _left_out(problem, 0)))
    optional = [
        replace(first, predictors=(*b.predictors,), degrees=(0,) * len(b.predictors))
        for b in undecided
    ]
    for term in [*required, *optional]:
        if not problem.shared or problem.shared.status != OK:
            break
        kept = [n for n, j in enumerate(problem.constants) if j not in term.predictors]
        trial = replace(
            problem,
            local=(*problem.local, term),
            shared=restricted(problem.shared, kept) if kept else None,
        )
        choice = Choice(trial.parts[-1], plan, grower, problem.at_rows[0][statement.geometry.order])
        if choice.is_clear(chosen := choice.best()) or term in required:
            trial = replace(trial, local=(*problem.local, chosen))
            problem = settled(
                trial, {**problem.at_rows, **_left_out(trial, len(problem.local))}, problem
            )
    return problem


def _left_out(problem: Problem, k: int) -> dict[int, Floats]:
    """Return a term's values at each row without that row; its constant where it has none."""
    part = problem.parts[k]
    eta, guard = fit_rows(part, leave_out=True).eta, part.term.guard
    centres = guard.centre if guard else np.zeros(len(part.term.predictors))
    return {
        j: problem.geometry.restore(
            np.nan_to_num(eta[j] - part.rows.offsets.get(j, 0.0), nan=centre)
        )
        for j, centre in zip(part.term.predictors, centres, strict=True)
    }


def at_rows_of(problem: Problem) -> Floats:
    """Return the rows' predictors, from the values that the problem keeps and its constants."""
    eta = np.zeros((len(problem.likelihood.eta), problem.geometry.size))
    for values in problem.at_rows, problem.fixed, problem.statement.offsets:
        for j, own in values.items():
            eta[j] += own
    return eta


def settled(
    problem: Problem, at_rows: Mapping[int, Floats], before: Problem | None = None
) -> Problem:
    """Return the problem with these values at the rows, and the constants that suit them.

    A ridge weighs against the rows' information, so the location's follows any change of scale.
    """
    before = replace(before or problem, at_rows=(before and before.at_rows) or at_rows)
    problem = replace(problem, at_rows=at_rows)
    given, rows = problem.statement.offsets, np.arange(problem.geometry.size)
    if problem.constants:
        offsets = given | {j: own + given.get(j, 0.0) for j, own in at_rows.items()}
        found = fit_constants(
            problem.observations, rows, problem.constants, offsets, problem.statement.prior
        )
        problem = replace(problem, shared=found)
        if found.status != OK:
            return problem
    own, observations = problem.local[0].predictors, problem.observations
    with np.errstate(all="ignore"):
        old, new = (
            observations.score_moments(at_rows_of(p), own, rows)[1].mean()
            for p in (before, problem)
        )
    ridge = problem.local[0].ridge * (new / old if 0 < new / old < np.inf else 1.0)
    problem, eta = problem.with_term(0, ridge=float(ridge)), at_rows_of(problem)
    local: list[Local] = [
        replace(t, dispersion=observations.dispersion(eta, t.predictors, rows))
        for t in problem.local
    ]
    return replace(problem, local=tuple(local))


def _with_correlations(problem: Problem) -> Problem:
    if not problem.statement.dependence or (problem.shared and problem.shared.status != OK):
        return problem
    part, eta = problem.parts[0], at_rows_of(problem)[:, problem.geometry.order]
    residuals = Residuals(part, scores_at(part, eta), np.ones(part.size, bool))
    return replace(
        problem, correlations=correlations_in(residuals, telling_blocks(problem.likelihood))
    )
