"""Choosing the span, the columns' scales, the borrowing and the penalty by leave-one-out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from locallik_pm.base.status import OK
from locallik_pm.base.tasks import with_progress
from locallik_pm.fitting.leave_out import log_scores, pooled_score
from locallik_pm.fitting.shared import settle_shared
from locallik_pm.problems.problem import Problem, Statement
from locallik_pm.tuning.plan import FIRST_BORROW, FIRST_PENALTY, Plan

# The best score alone often picks a span that is far too small, so smoother wins a near tie.
NEAR_TIE = 1.0
RATIO = 0.68  # Between the spans of the first scan.
STRETCHES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, np.inf)
BORROWING = (0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0)
PENALTIES = tuple(10.0 ** np.arange(-5, 2.1, 1))
SLIGHT_LOSS = 0.1  # A walk along a ladder goes on through a dip this small.
ROOMY = 4  # Rows for each coefficient. Scales matter only if a window can leave most rows out.
# How far behind a span is hopeless. Narrow ones are dear on large data, where it gives up sooner.
HOPELESS, HOPELESS_IF_LARGE, LARGE = 60.0, 12.0, 3000


class Score(NamedTuple):
    """A candidate's merit. Fewer failed rows come first, so that none is ever overlooked."""

    fitted: int
    total: float

    def beats(self, other: "Score", margin: float) -> bool:
        """Tell whether this is better by more than the margin, which may be negative."""
        return (self.fitted, self.total) > (other.fitted, other.total + margin)


def choose_smoothing(statement: Statement, plan: Plan) -> Problem:
    """Return the problem with all that the plan leaves open chosen."""
    search = _Search(Problem(statement, (plan.first_candidate(),)))
    for _ in with_progress(search.steps(plan), None, "Choosing the smoothing"):
        pass
    return search.best


def _with_span(problem: Problem, span: float) -> Problem:
    return problem.with_term(smoothing=replace(problem.local[0].smoothing, span=span))


def _with_entry(
    field: str, position: int, factor: float = 1.0
) -> Callable[[Problem, float], Problem]:
    def change(problem: Problem, value: float) -> Problem:
        smoothing = problem.local[0].smoothing
        entries = list(getattr(smoothing, field))
        entries[position] = value * factor
        return problem.with_term(smoothing=replace(smoothing, **{field: tuple(entries)}))  # type: ignore[arg-type]

    return change


class _Search:
    """One choice at a time, with the others held. The methods yield after each candidate."""

    def __init__(self, problem: Problem) -> None:
        self.best = problem
        self._shared = problem.shared
        self._scores: dict[object, Score] = {}

    def score(self, problem: Problem) -> Score:
        key = problem.local
        if key not in self._scores:
            streamed = problem.statement.stream
            self._scores[key] = (
                Score(*pooled_score(problem.main)) if streamed else self._by_row(problem)
            )
        return self._scores[key]

    def _by_row(self, problem: Problem) -> Score:
        settled, fits = settle_shared(
            replace(problem, shared=self._shared), 1 if self._shared else 2
        )
        self._shared = settled.shared if settled.shared and settled.shared.status == OK else None
        scores, status = log_scores(settled.main.observations, fits)
        judged = (status == OK) & ~problem.geometry.isolated
        weight = problem.geometry.weights.relative[judged]
        return Score(weight.size, float(scores[judged] @ weight))

    def steps(self, plan: Plan) -> Iterator[None]:
        smoothing = self.best.local[0].smoothing
        roomy = self.best.geometry.weights.count > ROOMY * self.best.basis.owner.size
        ladders: list[tuple[Sequence[float], int, Callable[[Problem, float], Problem]]] = []
        if plan.penalty is None:
            ladders.append(
                (PENALTIES, PENALTIES.index(FIRST_PENALTY), lambda p, v: p.with_term(penalty=v))
            )
        for j in range(len(smoothing.borrow) if None in plan.borrow else 0):
            ladders.append((BORROWING, BORROWING.index(FIRST_BORROW), _with_entry("borrow", j)))
        for j in range(len(smoothing.scale) if plan.learn_scale and roomy else 0):
            ladders.append(
                (STRETCHES, STRETCHES.index(1.0), _with_entry("scale", j, smoothing.scale[j]))
            )
        rungs = [start for _, start, _ in ladders]
        for _ in range(2 if ladders else 0):
            if plan.automatic:
                yield from self.spans(plan.narrowest, final=False)
            before = list(rungs)
            for position, (values, _, change) in enumerate(ladders):
                rungs[position] = self.walk(values, rungs[position], change)
                yield
            if rungs == before:
                break
        if plan.automatic:
            yield from self.spans(plan.narrowest, final=True)

    def walk(
        self, values: Sequence[float], rung: int, change: Callable[[Problem, float], Problem]
    ) -> int:
        """Climb a ladder of values, smoothest last, and return the rung that it ends on."""

        def allowed(to: int) -> bool:
            scale = change(self.best, values[to]).local[0].smoothing.scale
            return not scale or bool(np.isfinite(scale).any())

        scores = {
            to: self.score(change(self.best, values[to]))
            for to in (rung, len(values) - 1)
            if allowed(to)
        }
        for step in (1, -1):
            at = rung
            while 0 <= at + step < len(values) and allowed(at + step):
                scores[at + step] = self.score(change(self.best, values[at + step]))
                if not scores[at + step].beats(scores[at], -SLIGHT_LOSS):
                    break
                at += step
        top = max(scores.values())
        rung = max(to for to, score in scores.items() if not top.beats(score, NEAR_TIE))
        self.best = change(self.best, values[rung])
        return rung

    def spans(self, narrowest: float, final: bool) -> Iterator[None]:
        """Scan down from the widest span, then, if `final`, look between the likely ones."""
        geometry, basis, local = self.best.geometry, self.best.basis, self.best.main
        count, regular = geometry.weights.count, local.prior or local.term.penalty
        fewest = np.diff(basis.starts).max() + 1 + (0 if regular else basis.owner.size)
        hopeless = HOPELESS if count <= LARGE else HOPELESS_IF_LARGE
        scores: dict[float, Score] = {}
        if final and not geometry.period.any():
            scores[np.inf] = self.score(_with_span(self.best, np.inf))
        span, behind = 1.0, 0
        while behind < 2 and (span == 1.0 or span > max(2 * fewest / count, narrowest)):
            scores[span] = self.score(_with_span(self.best, span))
            behind = behind + 1 if max(scores.values()).beats(scores[span], hopeless) else 0
            span = float(f"{span * RATIO:.3g}")
            yield

        def chosen(margin: float) -> float:
            top = max(scores.values())
            return max(span for span, score in scores.items() if not top.beats(score, margin))

        for margin, step in ((0.0, 1), (0.0, -1), (NEAR_TIE, 1)) if final else ():
            tried = sorted(scores)
            at = tried.index(chosen(margin))
            if 0 <= at + step < len(tried) and tried[max(at, at + step)] < np.inf:
                middle = float(f"{np.sqrt(tried[at] * tried[at + step]):.3g}")
                scores[middle] = self.score(_with_span(self.best, middle))
                yield
        self.best = _with_span(self.best, chosen(NEAR_TIE))
