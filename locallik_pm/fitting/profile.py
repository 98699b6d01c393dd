"""The profile likelihood of the shared values (Severini and Staniswalis, 1994).

For given values, the local terms are their local likelihood estimates, which to first order move
linearly with the values. The profile likelihood counts each row once, at those estimates.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.arrays import Floats, Ints, Mask, in_pieces, thinned
from locallik_pm.engine.start import starting_point
from locallik_pm.fitting.leave_out import fit_rows
from locallik_pm.problems.problem import Problem

# On a logarithm's scale: a finite difference, and a standard error so wide that the likelihood is
# not quadratic over it.
NUDGE, VAGUE = 0.05, 0.7
AT_BOUND = 1e-6
PROPORTIONAL = 1e-9  # Rounding, in the ratio of two scores.

type Slopes = dict[int, Floats]  # By predictor, its derivatives, shaped (shared value, row).


class Sums(NamedTuple):
    """A log-likelihood's gradient, negated Hessian and squared scores."""

    gradient: Floats
    hessian: Floats
    squares: Floats


@dataclass(frozen=True, eq=False)
class Profile:
    """The likelihood of some `rows`, at predictors `eta` that move by `slopes`."""

    problem: Problem
    rows: Ints
    eta: Floats
    slopes: Slopes

    def moved(self, change: Floats) -> "Profile":
        """Return it around other values."""
        eta = [
            row + change @ self.slopes[j] if j in self.slopes else row
            for j, row in enumerate(self.eta)
        ]
        return replace(self, eta=np.array(eta))

    def scores(self) -> Floats:
        """Return each row's weighted score in each value, shaped (value, row)."""
        observations, which = self.problem.observations, list(self.slopes)
        score = observations.evaluate(self.eta[:, self.rows], self.rows)[1:]
        total = sum(self.slopes[j][:, self.rows] * score[j] for j in which)
        return total * observations.weights.take(self.rows).effective

    def sums(self, values: Floats | None = None) -> Sums:
        """Return the derivatives; with the `values` that it is around, those of the prior too."""
        problem, which, count = self.problem, list(self.slopes), len(self.problem.shared_terms)
        weights = problem.observations.weights.take(self.rows)
        weight, gradient = weights.effective, np.zeros(count)
        hessian, squares = np.zeros((2, count, count))
        for piece in in_pieces(self.rows.size, len(which)):
            rows = self.rows[piece]
            design = np.array([self.slopes[j][:, rows] for j in which])
            score, information = problem.observations.derivatives(self.eta[:, rows], which, rows)
            scores = np.einsum("avr,ar->vr", design, score) * weight[piece]
            weighted = np.einsum("abr,bvr->avr", information * weight[piece], design)
            gradient += scores.sum(axis=1)
            hessian += np.tensordot(design, weighted, ([0, 2], [0, 2]))
            squares += scores / weights.copies[piece] @ scores.T
        if values is None or not (prior := problem.statement.prior):
            return Sums(gradient, hessian, squares)
        _, slope, bend = prior.rows(values, np.array(problem.shared_owners, float))
        return Sums(gradient + slope, hessian - np.diag(bend), squares - np.diag(bend))


def bounds_of(problem: Problem) -> tuple[Floats, Floats]:
    """Return the least and greatest of each shared value."""
    owners, prior = problem.shared_owners, problem.statement.prior
    lower, upper = prior.bounds(owners) if prior else np.array([[-np.inf], [np.inf]])
    likelihood = problem.likelihood
    return np.maximum(lower, likelihood.floors[owners]), np.minimum(
        upper, likelihood.limits[owners]
    )


def is_free(problem: Problem, values: Floats) -> Mask:
    """Tell which shared values are not at a bound."""
    lower, upper = bounds_of(problem)
    return np.minimum(values - lower, upper - values) > AT_BOUND


def is_logarithm(problem: Problem) -> Mask:
    """Tell which shared values are pure numbers, as a log scale is and a coefficient is not."""
    owners = problem.shared_owners
    return problem.likelihood.unit_free[owners] & np.isin(owners, problem.constants)


def nudges(problem: Problem) -> Floats:
    """Return a small change in each shared value; 0 for one that is too vague to follow."""
    assert problem.shared is not None
    errors = np.nan_to_num(np.sqrt(np.diag(problem.shared.inverse)))
    return np.where(is_logarithm(problem), np.minimum(errors, NUDGE) * (errors < VAGUE), errors)


def nudged(problem: Problem, position: int, change: float) -> Problem:
    """Return the problem with one shared value moved."""
    assert problem.shared is not None
    values = problem.shared.values + change * (np.arange(problem.shared.values.size) == position)
    return replace(problem, shared=problem.shared._replace(values=values))


def direct_slopes(problem: Problem) -> Slopes:
    """Return how the predictors move with the values, were the local terms held."""
    count, observations = len(problem.shared_terms), problem.observations
    added = problem.shared_part(np.eye(count)[..., None], observations.regressors)
    return {j: np.broadcast_to(own, (count, observations.size)) for j, own in added.items()}


def whole_slopes(problem: Problem) -> Slopes:
    """Return how the predictors move with the values, and with the local terms' answer to them."""

    def at_rows(problem: Problem, k: int) -> Floats:
        # A row that changed its fallback would spoil a finite difference.
        part = problem.part(k).roughly() if problem.local[k].guard else problem.part(k)
        return fit_rows(part.with_term(guard=None), leave_out=False).eta

    direct = direct_slopes(problem)
    none = np.zeros((len(problem.shared_terms), problem.observations.size))
    slopes = direct | {j: direct.get(j, none).copy() for j in problem.degrees}
    for k, term in enumerate(problem.local):
        changes = felt_nudges(problem, k)
        here = at_rows(problem, k) if changes else none
        for position, change in changes.items():
            moves = np.nan_to_num(at_rows(nudged(problem, position, change), k) - here)
            for j in term.predictors:
                slopes[j][position] = problem.geometry.restore(moves[j]) / change
    return slopes


def felt_nudges(problem: Problem, k: int) -> dict[int, float]:
    """Return the `nudges` that would move the k-th term, by position."""
    each = enumerate(nudges(problem))
    return {p: change for p, change in each if change and not is_blind_to(problem, k, p)}


def is_blind_to(problem: Problem, k: int, position: int) -> bool:
    """Tell whether a shared value only scales a term's scores, as a normal's scale does."""
    part, term = problem.part(k), problem.local[k]
    if position >= len(problem.constants) or part.prior or term.penalty or term.ridge:
        return False
    rows, (start, unit) = thinned(np.arange(part.size)), starting_point(part)
    # The levels must differ from row to row, as the factor may depend on them.
    probes = start + NUDGE * unit * np.sin(np.arange(rows.size))[:, None]
    eta = part.predictors(probes[:, part.basis.owner[part.levels]], rows)
    before = part.observations.derivatives(eta, term.predictors, rows)[0]
    eta[problem.constants[position]] += NUDGE
    after = part.observations.derivatives(eta, term.predictors, rows)[0]
    with np.errstate(all="ignore"):
        factor = np.vdot(after, before) / np.vdot(before, before)
        return bool(np.allclose(after, factor * before, PROPORTIONAL, 0))
