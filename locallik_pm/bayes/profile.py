"""The profile likelihood as a graph: each row once, at the smooth that suits the other variables.

Sampling it is the profile sampler of Lee, Kosorok and Fine (2005).
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from locallik_pm.additive.response import AdditiveResponse
from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.bayes.objective import log_prior
from locallik_pm.bayes.rows import known_of, moved, of_rows, taken
from locallik_pm.fitting.backfit import profile_of
from locallik_pm.fitting.profile import Profile, is_free
from locallik_pm.fitting.response import Changes, Response, at_rows, summed
from locallik_pm.graphs import algebra
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.portable import portable
from locallik_pm.problems.problem import Problem


class ProfileGraph:
    """The rows' log-likelihood, after `changes` that the smooth answers by its `response`.

    Attributes
    ----------
    effect : float
        The design effect, by which the log-likelihood of dependent rows is divided.
    answer : tensor, optional
        The change of the levels at the nodes, once the log-likelihood has been built.
    """

    def __init__(
        self,
        problem: Problem,
        data: Mapping[str, Tensor],
        response: Response | None,
        changes: Changes,
        effect: float = 1.0,
    ) -> None:
        self.problem, self.data, self.response, self.changes = problem, data, response, changes
        self.effect = effect
        self.answer: Tensor | None = None

    @cached_property
    def profile(self) -> Profile:
        """The rows that have a say, and their predictors."""
        return profile_of(self.problem)

    def _at_rows(self) -> tuple[Ints, Floats]:
        if isinstance(self.response, AdditiveResponse):
            return np.arange(self.response.eta.shape[1]), self.response.eta
        return self.profile.rows, self.profile.eta

    def log_likelihood(self, beside: Changes) -> Tensor:
        """Return the total, with further changes that the smooth has already answered."""
        problem, (rows, eta), observations = (
            self.problem,
            self._at_rows(),
            self.problem.observations,
        )
        if self.response:
            self.answer = _answer(self.response, self.changes, beside)
            smooth = at_rows(problem, self.response.nodes, self.answer, pt.dot)
            beside = summed(beside, self.changes, smooth)
        data = observations.data
        state = moved([*eta, *known_of(observations, self.data)], beside)
        if rows.size < observations.size:
            data, state = taken(data, rows), taken(state, rows)
        [each] = of_rows([problem.likelihood.logp], problem.likelihood, data, state)
        return (observations.weights.take(rows).effective / self.effect * each).sum()

    def of_shared(self, values: Tensor) -> Tensor:
        """Return the total and the prior at shared values, which are shaped (1, value)."""
        problem, profile = self.problem, self.profile
        assert problem.shared is not None
        centre, owners = problem.shared.values, np.array(problem.shared_owners)
        change = values[0] - centre
        # The last step of backfitting leaves a slight slope, which would move the maximum.
        tilt = profile.sums(centre).gradient * is_free(problem, centre)
        beside = {
            j: pt.dot(change, own if np.ptp(own, axis=1).any() else own[:, 0])
            for j, own in profile.slopes.items()
            if own.any()
        }
        prior = log_prior(problem.statement.prior, values, owners)
        return self.log_likelihood(beside) + prior - pt.dot(tilt / self.effect, change)


def _answer(response: Response, changes: Changes, beside: Changes) -> Tensor:
    """Return the change of the levels at the nodes, to second order.

    Without that, many uncertain effects would bias a mean of counts, or shrink a local scale.
    """
    problem, likelihood = response.problem, response.problem.likelihood
    levels, observations = response.levels(changes, pt.dot), problem.observations
    total = summed(changes, beside, at_rows(problem, response.nodes, levels, pt.dot))
    state, local = moved([*response.eta, *observations.known], total), list(response.influences)
    graphs = algebra.slopes(portable([likelihood.logp])[0], [likelihood.eta[j] for j in local])
    further = 0.0
    for j, score in zip(local, of_rows(graphs, likelihood, observations.data, state), strict=True):
        rest = (
            score - response.score(j) - sum(response.bend(j, p) * own for p, own in total.items())
        )
        further += pt.dot(
            response.influences[j],
            rest if response.fitted.all() else pt.where(response.fitted, rest, 0.0),
        )
    further = pt.reshape(further, (response.nodes.rows.size, problem.levels.size))
    # Far out, as under a prior, a score grows as an exponential where its root grows as a line.
    is_logarithm = likelihood.unit_free[problem.basis.owner[problem.levels]]
    return levels + pt.where(is_logarithm, pt.arcsinh(further), further)
