"""A model's arguments, and what has been worked out from them so far."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from locallik_pm.additive.solve import surface_on_nodes
from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.engine.start import starting_point
from locallik_pm.families.essentials import check_essentials
from locallik_pm.fitting.assessment import Assessment
from locallik_pm.fitting.backfit import backfit
from locallik_pm.fitting.estimate import Estimate, estimate
from locallik_pm.inference.gaussian import Gaussian
from locallik_pm.inference.noise_alone import for_noise_alone
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.specification import Specification
from locallik_pm.inputs.streams import in_memory
from locallik_pm.inputs.targets import read_targets
from locallik_pm.problems.problem import Problem
from locallik_pm.tuning.adaptive import adapt
from locallik_pm.tuning.completion import completed
from locallik_pm.tuning.forest import choose_forests
from locallik_pm.tuning.windows import choose_smoothing, settled


def check_family(problem: Problem) -> None:
    """Run the essential checks on a family of the user's own."""
    if not problem.likelihood.family.recipe:
        rows, start = problem.observations, starting_point(problem.part(0))
        check_essentials(problem.likelihood, *start, rows.data[0], rows.known)


class State:
    """Puts off each search until a result needs it, unless its `choices` were made before."""

    def __init__(self, specification: Specification, choices: Any = None) -> None:
        self.specification, self.choices = specification, choices
        self._computed: State | None = None

    @cached_property
    def problem(self) -> Problem:
        """The problem, with everything chosen."""
        statement, plan = self.specification.statement, self.specification.plan
        if self.choices is None:
            check_family(Problem(statement, (plan.first_candidate(),)))
            if plan.forest and (problem := choose_forests(statement, plan)):
                self.choices = for_noise_alone(problem).choices
            else:
                problem = choose_smoothing(statement, plan, surface_on_nodes)
                problem = settled(adapt(problem) if plan.adaptive else problem)
                self.choices = completed(problem, plan).choices
        return Problem(statement, *self.choices)

    @cached_property
    def assessment(self) -> Assessment:
        """The fits at the rows."""
        return Assessment(self.problem)

    def read_targets(self, at: Any) -> tuple[Sequence[Column], Any, dict[str, Any]]:
        """Return the targets, their index, and any conditions that came with them."""
        return *read_targets(self.specification, at), {}

    def estimate(self, points: Floats) -> Estimate:
        """Fit at the points."""
        return estimate(self.problem, points)

    def gaussian(self, estimate: Estimate, chosen: Ints, method: str, joint: bool) -> Gaussian:
        """Return the normal approximation around a fit."""
        return Gaussian.around(estimate, chosen, method, joint)

    def with_degree(self, predictor: int, degree: int) -> "State":
        """Return the model with a parameter's degree raised, in the window that was chosen."""
        problem = self.problem
        own = next(b.predictors for b in problem.likelihood.blocks if predictor in b.predictors)
        if not (old := problem.term_of(predictor)):
            old = replace(
                problem.local[0], predictors=tuple(own), degrees=(0,) * len(own), guard=None
            )
        degrees = zip(old.predictors, old.degrees, strict=True)
        term = replace(old, degrees=tuple(degree if j in own else d for j, d in degrees))
        local = [term if t is old else t for t in problem.local] + [term] * (
            old not in problem.local
        )
        raised = Problem(problem.statement, tuple(local), correlations=problem.correlations)
        return State(self.specification, backfit(raised).choices)

    def in_memory(self, reason: str) -> "State":
        """Return the same model with its rows in memory, for a result that needs each of them."""
        if self.specification.statement.stream and not self._computed:
            self._computed = State(in_memory(self.specification, reason), self.problem.choices)
        return self._computed or self
