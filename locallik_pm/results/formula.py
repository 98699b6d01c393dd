"""The state of a model that came from a formula."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from locallik_pm.additive.problem import AdditiveAssessment, AdditiveProblem
from locallik_pm.additive.solution import Fitted
from locallik_pm.additive.solve import solve
from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.fitting.assessment import Assessment
from locallik_pm.fitting.estimate import Estimate
from locallik_pm.inference.gaussian import Gaussian
from locallik_pm.inputs.columns import Column
from locallik_pm.inputs.formulas.specification import FormulaSpecification
from locallik_pm.problems.problem import Problem
from locallik_pm.results.state import State, check_family


class FormulaState(State):
    """Its `choices` are a `locallik_pm.additive.solution.Settled`."""

    specification: FormulaSpecification

    @cached_property
    def problem(self) -> AdditiveProblem:
        """The problem, with its solution."""
        own = self.specification
        constants = (own.plan.first_candidate(),)
        if self.choices is None:
            check_family(Problem(own.statement, constants))
        fitted = Fitted.of(own.additive, self.choices) if self.choices else solve(own.additive)
        self.choices = fitted.settled
        return AdditiveProblem(
            own.statement,
            constants,
            correlations=fitted.correlations,
            fitted=fitted,
            locate=own.locate,
        )

    @cached_property
    def assessment(self) -> Assessment:
        """The fits at the rows."""
        return AdditiveAssessment(self.problem)

    def read_targets(self, at: Any) -> tuple[Sequence[Column], Any, dict[str, Any]]:
        """Return the targets, their index, and any conditions that came with them."""
        return self.specification.read_targets(at)

    def estimate(self, points: Floats) -> Estimate:
        """Fit at the points."""
        return self.problem.estimate(points)

    def gaussian(self, estimate: Estimate, chosen: Ints, method: str, joint: bool) -> Gaussian:
        """Return the normal approximation around a fit."""
        return self.problem.gaussian(estimate, chosen, method, joint)

    @cached_property
    def means(self) -> dict[int, float]:
        """Room for the exact mean over the rows of each local term, as it is needed."""
        return {}


def is_formula(state: State) -> bool:
    """Tell whether a model came from a formula."""
    return isinstance(state, FormulaState)


def as_formula(state: State, what: str) -> FormulaState:
    """Return the state, or raise if `what` has no formula to work on."""
    if not isinstance(state, FormulaState):
        raise TypeError(f"{what} needs a model from LocalLikelihood.from_formula")
    return state


def require_one_window(state: State, what: str) -> None:
    """Raise if the model came from a formula."""
    if is_formula(state):
        raise TypeError(
            f"{what} needs one window, but a formula has one for each term; use summary(), "
            "coefficients(), or band on a term, with minus= for a change"
        )
