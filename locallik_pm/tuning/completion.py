"""The correlations that no search has found, as where the window was the user's."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

from locallik_pm.base.status import OK
from locallik_pm.engine.run import window_size
from locallik_pm.families.likelihood import Block
from locallik_pm.fitting.backfit import backfit
from locallik_pm.problems.dependence import Correlation, Correlations
from locallik_pm.problems.problem import Problem
from locallik_pm.tuning.correlation import (
    correlations_in,
    residuals_of,
    telling_blocks,
    with_implied,
)
from locallik_pm.tuning.plan import Plan
from locallik_pm.tuning.windows import choose_smoothing

WIDE_ROWS, WIDE_SHARE = 200, 0.25  # A window of either size cannot hide a correlation.


class _Deferred(Mapping[int, Correlation]):
    """Correlations that are found when first read: an estimate in a given window needs none."""

    def __init__(self, find: Callable[[], Correlations]) -> None:
        self._find = find

    @cached_property
    def _found(self) -> Correlations:
        return self._find()

    def __getitem__(self, predictor: int) -> Correlation:
        return self._found[predictor]

    def __iter__(self) -> Iterator[int]:
        return iter(self._found)

    def __reduce__(self) -> tuple[type, tuple[Correlations]]:
        return dict, (self._found,)

    def __len__(self) -> int:
        return len(self._found)


def completed(problem: Problem, plan: Plan) -> Problem:
    """Return a settled problem with all its correlations, and shared values that allow for them."""
    blocks = telling_blocks(problem.likelihood)
    blocks = [block for block in blocks if block.predictors[0] not in problem.correlations]
    if not (problem.statement.dependence and blocks) or (
        problem.shared and problem.shared.status != OK
    ):
        return problem
    problem = replace(problem, correlations=_Deferred(partial(_missing, problem, plan, blocks)))
    is_dependent = problem.shared and (
        problem.parts[0].is_grouped or any(problem.correlations.values())
    )
    return backfit(problem, 1) if is_dependent else problem


def _missing(problem: Problem, plan: Plan, blocks: list[Block]) -> Correlations:
    found, doubtful, shown = problem.correlations, [], []
    for block in blocks:
        j = block.predictors[0]
        part = next((p for p in problem.parts if j in p.term.predictors), problem.parts[0])
        found = correlations_in(residuals_of(replace(part, correlations=found)), [block])
        targets = part.geometry.targets(part.geometry.points[[part.size // 2]], part.smoothing)
        is_wide = window_size(part, targets) >= min(WIDE_ROWS, WIDE_SHARE * part.size)
        # The user's window may leave a signal in the residuals, or absorb the noise.
        if j in part.term.predictors and (found[j].share or not is_wide):
            doubtful.append(j)
            shown += [block] * bool(is_wide)
    dependence = problem.statement.dependence
    if not doubtful or dependence is None or dependence.times is None:
        return found
    automatic = replace(plan, span=None, neighbors=None, bandwidth=None, spans={}, adaptive=False)
    degrees = {j: 2 * (j in problem.likelihood.blocks[0].predictors) for j in plan.degrees}
    automatic = replace(automatic, degrees=degrees, open_degrees=frozenset(degrees))
    chosen = dict(choose_smoothing(problem.statement, automatic).correlations)
    # Once the noise is known to be correlated, a wide window shows more of its memory.
    for j in (j for block in shown for j in block.predictors):
        if chosen.get(j, Correlation()).share:
            chosen[j] = found[j]
    return with_implied(problem.likelihood, {**found, **chosen})
