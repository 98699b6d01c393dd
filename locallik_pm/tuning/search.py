"""Choosing one local term's span and degree, columns' scales, borrowing and penalty."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from scipy.special import softmax

from locallik_pm.base.tasks import with_progress
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Local
from locallik_pm.tuning.plan import FIRST_BORROW, FIRST_PENALTY, Plan
from locallik_pm.tuning.trial import NO_SCORE, Score

RATIO = 0.68  # Between the spans of a scan. The gaps beside the best are then halved.
# The best score alone is often far too rough. Candidates are weighted by exp(score) times a prior,
# exp(-DF_COST df) / df, and the choice has their mean log df, unless it is then POOR.
DF_COST, POOR = 0.25, 3.0
NEAR_TIE = 1.0  # On a ladder, smoother wins within this.
STRETCHES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, np.inf)
BORROWING = (0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0)
PENALTIES = tuple(10.0 ** np.arange(-5, 2.1, 1))
SLIGHT_LOSS = 0.1  # A walk along a ladder goes on through a dip this small.
ROOMY = 4  # Rows for each coefficient. Scales matter only if a window can leave most rows out.
# How far behind a span is hopeless. Narrow ones are dear on large data.
HOPELESS, HOPELESS_IF_LARGE, LARGE = 40.0, 12.0, 1500
FAR = 300.0  # A step of the scan that gains so much is followed by a double one.
LADDER_ROUNDS = 2
ROWS_FOR_SCALE, ROWS_FOR_SHAPE = 10, 50  # Effective ones, of which a window has twice as many.

type Ladder = tuple[Sequence[float], int, Callable[[Local, float], Local]]


class Scorer(Protocol):
    """What a search needs of a judge; see `locallik_pm.tuning.judge.Judge`."""

    problem: LocalProblem
    dispersion: float

    @property
    def unit(self) -> float:
        """The difference in score that counts as 1."""

    def __call__(self, term: Local) -> Score:
        """Return a candidate's score."""

    def expect(self, terms: Sequence[Local]) -> None:
        """Take note of the candidates that are likely to come next, in order."""


def with_span(term: Local, span: float, degree: int | None = None) -> Local:
    """Return the term with another span, and perhaps no degree over this one."""
    degrees = term.degrees if degree is None else tuple(min(d, degree) for d in term.degrees)
    return replace(term, degrees=degrees, smoothing=replace(term.smoothing, span=span))


def _with_entry(field: str, position: int, factor: float, term: Local, value: float) -> Local:
    entries = list(getattr(term.smoothing, field))
    entries[position] = value * factor
    changes: dict[str, Any] = {field: tuple(entries)}
    return replace(term, smoothing=replace(term.smoothing, **changes))


class Search:
    """One choice at a time, with the others held. The steps yield after each candidate."""

    def __init__(self, judge: Scorer, plan: Plan, term: Local) -> None:
        self.judge, self.plan, self.best = judge, plan, term
        self.degrees = term.degrees  # The highest.
        self.is_large = judge.problem.geometry.weights.count > LARGE
        self.hopeless = HOPELESS_IF_LARGE if self.is_large else HOPELESS
        # Hopeless spans in a row that end a scan. A scale seldom hides detail behind a dip.
        self.patience = 1 if self.is_large and 0 not in term.predictors else 2
        problem = judge.problem
        self.wants_trend = (
            problem.is_dependent and any(term.degrees) and not problem.geometry.period.any()
        )
        self.ceiling = np.inf
        self.span_is_open = plan.automatic and term.predictors[0] not in plan.spans

    def run(self, ladders: bool = True, widest: float = np.inf) -> Local:
        """Make the open choices, among spans up to the `widest`, and return the term."""
        for _ in with_progress(self._steps(widest, ladders), None, "Choosing the smoothing"):
            pass
        return replace(self.best, dispersion=self.judge.dispersion if self.best.guard else None)

    def again(self) -> Local:
        """Choose the span once more, near the one that the term has."""
        self.patience, widest = 1, (self.best.smoothing.span or 1.0) / RATIO**2
        if self.is_large and widest < 1 / RATIO:  # The first scan ruled out the simple terms.
            self.hopeless, widest = POOR, min(widest, 1.0)
        return self.run(False, widest)

    def _size(self, term: Local) -> Any:
        return np.diff(replace(self.judge.problem, term=term).basis.starts)

    def _ladders(self) -> list[Ladder]:
        plan, ladders = self.plan, list[Ladder]()
        if plan.penalty is None:
            ladders.append(
                (PENALTIES, PENALTIES.index(FIRST_PENALTY), lambda t, v: replace(t, penalty=v))
            )
        for j in range(len(plan.borrow) if None in plan.borrow else 0):
            ladders.append(
                (BORROWING, BORROWING.index(FIRST_BORROW), partial(_with_entry, "borrow", j, 1.0))
            )
        roomy = self.judge.problem.geometry.weights.count > ROOMY * self._size(self.best).sum()
        for j, scale in enumerate(
            plan.scale if plan.learn_scale and self.span_is_open and roomy else ()
        ):
            ladders.append(
                (STRETCHES, STRETCHES.index(1.0), partial(_with_entry, "scale", j, scale))
            )
        return ladders

    def _steps(self, widest: float, walk: bool) -> Iterator[None]:
        ladders = self._ladders() if walk else []
        rungs = [start for _, start, _ in ladders]
        for _ in range(LADDER_ROUNDS if ladders else 0):
            if self.span_is_open:
                yield from self._spans(1.0, final=False)
            before = list(rungs)
            for position, (values, _, change) in enumerate(ladders):
                rungs[position] = self._walk(values, rungs[position], change)
                yield
            if rungs == before:
                break
        if self.span_is_open:
            yield from self._spans(widest, final=True)

    def _walk(
        self, values: Sequence[float], rung: int, change: Callable[[Local, float], Local]
    ) -> int:
        """Climb a ladder of values, smoothest last, and return the rung that it ends on."""

        def allowed(to: int) -> bool:
            return bool(np.isfinite(change(self.best, values[to]).smoothing.scale).any())

        ends = list(filter(allowed, (rung, len(values) - 1)))
        beside = (to for to in (rung + 1, rung - 1) if 0 <= to < len(values) and allowed(to))
        self.judge.expect([change(self.best, values[to]) for to in (*ends, *beside)])
        scores = {to: self.judge(change(self.best, values[to])) for to in ends}
        for step in (1, -1):
            at = rung
            while 0 <= at + step < len(values) and allowed(at + step):
                scores[at + step] = self.judge(change(self.best, values[at + step]))
                if not scores[at + step].beats(scores[at], -SLIGHT_LOSS):
                    break
                at += step
        top, tie = max(scores.values()), NEAR_TIE * self.judge.unit
        rung = max(to for to, score in scores.items() if not top.beats(score, tie))
        self.best = change(self.best, values[rung])
        return rung

    def _simple_terms(self, term: Local) -> list[Local]:
        """Return the candidates that come before a span of 1 at the whole degree."""
        geometry, top = self.judge.problem.geometry, max(term.degrees)
        is_open = self.plan.open_degrees >= set(term.predictors)
        shapes = [(np.inf, degree) for degree in range(0 if is_open else top, top + 1)]
        if is_open and top > 1:
            shapes.insert(2, (1.0, 1))
        if geometry.period.any():  # A polynomial does not join up round a cycle.
            shapes = [(span, degree) for span, degree in shapes if span == 1 or not degree]
        return [with_span(term, *shape) for shape in shapes]

    def _spans(self, widest: float, final: bool) -> Iterator[None]:
        """Scan down from the widest span, then, if `final`, look between the likely ones."""
        term, problem = replace(self.best, degrees=self.degrees), self.judge.problem
        count, sizes = problem.geometry.weights.count, self._size(term)
        fewest = sizes.max() + 1 + (0 if problem.prior or term.penalty else sizes.sum())
        scores: dict[Local, Score] = {}
        widest = min(widest, self.ceiling)
        simples = self._simple_terms(term) if widest > 1 else []
        simples[1:] = (each for each in simples[1:] if 2 * self._size(each).sum() <= count)
        if term.predictors[0] not in problem.likelihood.blocks[0].predictors:
            is_shape = problem.likelihood.limits[term.predictors[0]] < np.inf
            fewest = max(fewest, ROWS_FOR_SHAPE if is_shape else ROWS_FOR_SCALE)
        spans = _descent(min(widest, 1.0), max(2 * fewest / count, self.plan.narrowest))
        scan = [with_span(term, span) for span in spans or [min(widest, 1.0)] * (not simples)]
        self.judge.expect([*simples, *scan])
        for simple in simples:
            scores[simple] = self.judge(simple)
            yield
        yield from self._scan(scan, scores)
        self.ceiling = self._ceiling(scores, scan)
        while final and (middles := self._beside_best(term, scores)):
            self.judge.expect(middles)
            for middle in middles:
                scores[middle] = self.judge(middle)
                yield
        self.best = self._averaged(term, scores)

    def _beside_best(self, term: Local, scores: dict[Local, Score]) -> list[Local]:
        """Return the middles of the gaps beside the best span, that are over half a step wide."""
        tried = sorted(t.smoothing.span or 0.0 for t in scores if t.degrees == term.degrees)
        best = max(scores, key=partial(self._merit, scores)).smoothing.span
        gaps = (
            (a, b) for a, b in pairwise(tried) if best in (a, b) and a / RATIO**0.75 < b < np.inf
        )
        return [with_span(term, _rounded(np.sqrt(a * b))) for a, b in gaps]

    def _scan(self, scan: list[Local], scores: dict[Local, Score]) -> Iterator[None]:
        """Score ever narrower candidates, until they are hopeless."""
        behind, position = 0, 0
        while position < len(scan) and behind < self.patience:
            if (top := max(scores.values(), default=NO_SCORE)).total == np.inf:
                return
            score = scores[scan[position]] = self.judge(scan[position])
            behind = behind + 1 if self._is_hopeless(score, max(top, score)) else 0
            may_leap = 0 < position < len(scan) - 2
            position += 1 + (may_leap and self._is_far_behind(top, score))
            yield

    def _is_hopeless(self, score: Score, top: Score) -> bool:
        """Tell whether narrower spans are not worth trying."""
        return top.beats(score, self.hopeless * self.judge.unit)

    def _is_far_behind(self, score: Score, top: Score) -> bool:
        """Tell whether, on many rows, the best span is still several steps narrower."""
        return self.is_large and top.total > score.total + FAR * self.judge.unit > -np.inf

    def _ceiling(self, scores: dict[Local, Score], scan: list[Local]) -> float:
        """Return the span at which later scans may begin, as all wider ones were far behind."""
        ceiling, top = self.ceiling, max(scores.values())
        for term in filter(scores.__contains__, scan):
            if not self._is_far_behind(scores[term], top):
                break
            ceiling = term.smoothing.span or ceiling
        return ceiling

    def _merit(self, scores: dict[Local, Score], term: Local) -> float:
        fitted, total, df = scores[term]
        # Dependent rows can seldom rule a constant out, and to choose it would hide a trend.
        is_flat = 0 in term.predictors and term.smoothing.span == np.inf and not any(term.degrees)
        if fitted < max(scores.values()).fitted or (is_flat and self.wants_trend):
            return -np.inf
        return total / self.judge.unit - self.cost(df)

    def cost(self, df: float) -> float:
        """Return the negated log prior of a candidate with so many degrees of freedom."""
        return DF_COST * df + np.log(df)

    def _averaged(self, term: Local, scores: dict[Local, Score]) -> Local:
        """Return the term whose log df is the candidates' weighted mean."""
        # Where every row falls back, a narrower span changes nothing, and is no further candidate.
        distinct = {score: candidate for candidate, score in reversed(scores.items())}
        terms = sorted(distinct.values(), key=lambda t: scores[t].df)
        merit = np.array([self._merit(scores, t) for t in terms])
        best = terms[merit.argmax()]
        if not np.isfinite(merit.max()):
            return best
        terms = [t for t, own in zip(terms, merit, strict=True) if own > -np.inf]
        merit, size = merit[merit > -np.inf], np.log([scores[t].df for t in terms])
        spans = np.log([(t.degrees == term.degrees and t.smoothing.span) or np.inf for t in terms])
        scanned = np.isfinite(spans)
        # A span stands for the stretch of spans around it, in halves of the scan's step.
        share = np.ones(len(terms))
        if scanned.sum() > 1:
            share[scanned] = abs(np.gradient(spans[scanned]) / np.log(RATIO) * 2)
        mean = softmax(merit + np.log(share + np.finfo(float).tiny)) @ size
        if np.interp(mean, size, merit) < merit.max() - POOR:
            return best
        if scanned.any() and mean > size[scanned][0]:
            return with_span(term, _rounded(np.exp(np.interp(mean, size[scanned], spans[scanned]))))
        widest = size[scanned][0] if scanned.any() else np.inf
        return terms[np.where(size <= widest, merit, -np.inf).argmax()]


def _descent(span: float, least: float) -> list[float]:
    spans = []
    while span > least:
        spans.append(span)
        span = _rounded(span * RATIO)
    return spans


def _rounded(span: float) -> float:
    return float(f"{span:.3g}")
