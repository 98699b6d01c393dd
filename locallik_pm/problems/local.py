"""One local term as the engine takes it."""

from locallik_pm.problems.problem import Problem as LocalProblem

__all__ = ["LocalProblem"]
