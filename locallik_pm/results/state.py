"""A model's arguments, and what has been worked out from them so far."""

from functools import cached_property

from locallik_pm.fitting.assessment import Assessment
from locallik_pm.fitting.shared import with_shared
from locallik_pm.inputs.specification import Specification
from locallik_pm.inputs.streams import in_memory
from locallik_pm.problems.problem import Choices, Problem
from locallik_pm.tuning.adaptive import adapt
from locallik_pm.tuning.search import choose_smoothing


class State:
    """Puts off each search until a result needs it, unless its `choices` were made before."""

    def __init__(self, specification: Specification, choices: Choices | None = None) -> None:
        self.specification, self.choices = specification, choices
        self._computed: State | None = None

    @cached_property
    def problem(self) -> Problem:
        """The problem, with everything chosen."""
        statement, plan = self.specification.statement, self.specification.plan
        if self.choices is None:
            problem = choose_smoothing(statement, plan)
            self.choices = with_shared(adapt(problem) if plan.adaptive else problem).choices
        return Problem(statement, *self.choices)

    @cached_property
    def assessment(self) -> Assessment:
        """The fits at the rows."""
        return Assessment(self.problem)

    def in_memory(self, reason: str) -> "State":
        """Return the same model with its rows in memory, for a result that needs each of them."""
        if self.specification.statement.stream and not self._computed:
            self._computed = State(in_memory(self.specification, reason), self.problem.choices)
        return self._computed or self
