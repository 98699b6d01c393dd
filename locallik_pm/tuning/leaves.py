"""One forest's node size, ridge and degree, by the scores of rows that its trees never saw."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from locallik_pm.base.arrays import Floats
from locallik_pm.base.status import OK
from locallik_pm.fitting.leave_out import out_of_bag
from locallik_pm.problems.dependence import error_of_total
from locallik_pm.problems.local import LocalProblem
from locallik_pm.problems.terms import Local
from locallik_pm.smoothing.forest import Forest
from locallik_pm.smoothing.geometry import Smoothing
from locallik_pm.tuning.growing import LARGE, Grower, slopes_of, standardised
from locallik_pm.tuning.guards import at_constants, guard_for
from locallik_pm.tuning.plan import Plan
from locallik_pm.tuning.windows import CLEAR, LEAST_GAIN

# For the location and for a scale: the rows in a node where the search begins, and the most
# that it may have on large data. A window's cost is paid at every row, so fewer rows may have more.
FIRST_SIZES, LARGEST = (4, 32), (16, 256)
FIRST_RIDGE, RIDGE_STEP, MOST_STEPS = 4.0, 4.0, 7
LEAP = 3  # Doublings of the size that are tried at once.
FEWEST_JUDGED, JUDGED_SHARE, MOST_JUDGED = 600, 0.15, 3000  # Rows that score the candidates.
ALL_ROWS = 1500  # Up to so many, one polynomial for all of them is a candidate.
SLIGHT = 0.3  # A gain in score that is worth no further step.
LEAST_USE = 0.02  # Of the usual share of the splits: a column with fewer keeps this much slope.


class Choice:
    """Grows a term's forest once, and scores each candidate on it.

    A later parameter has the `location` at the rows, and may split along its trend.
    """

    def __init__(
        self, problem: LocalProblem, plan: Plan, grower: Grower, location: Floats | None = None
    ) -> None:
        self.plan, self.is_later = plan, location is not None
        own, size = list(problem.term.predictors), problem.size
        guard = guard_for(problem, [])
        if guard and problem.has_chances:  # A pure window is sound, as the ridge keeps it finite.
            guard = replace(guard, noisiest=(np.inf,) * len(own))
        self.problem = problem.with_term(guard=guard, shrinkage=0.0)
        count = int(np.clip(JUDGED_SHARE * size, FEWEST_JUDGED, MOST_JUDGED))
        self.rows = grower.order[np.linspace(0, size - 1, min(count, size)).astype(int)]
        self.weights = problem.geometry.weights.effective[self.rows]
        centres = dict(zip(own, guard.centre, strict=True)) if guard else {}
        eta = at_constants(problem, {**problem.fixed, **centres})
        outputs = np.nan_to_num(problem.observations.evaluate(eta), posinf=0.0, neginf=0.0)
        self.constant, scores = outputs[0, self.rows], outputs[1:][own]
        if self.is_later:  # A scale's scores have too long a tail to split on.
            scores = scipy.stats.rankdata(scores, axis=1)
        direction = np.zeros(len(problem.geometry.columns))
        if location is not None:
            direction = (
                slopes_of(standardised(problem.geometry), location) / problem.geometry.spread
            )
        self.forest = grower.grow(scores, direction, self.is_later)
        self.largest = problem.geometry.weights.count
        if size > ALL_ROWS:
            self.largest = LARGEST[self.is_later] * max(LARGE // size, 1)
        self.smallest, self._scores = grower.smallest(self.is_later), dict[Local, Floats]()
        self._unit = 1.0

    def _each(self, term: Local) -> Floats:
        """Return what each judged row gains on the constant."""
        if term not in self._scores:
            problem = replace(self.problem, term=term)
            fits = out_of_bag(problem, self.rows)
            with np.errstate(all="ignore"):
                gains = problem.observations.evaluate(fits.eta, self.rows)[0] - self.constant
            if not self._scores and not self.is_later:
                # The scale is still that of all the variation in y, which would belittle a gain.
                eta = np.zeros((len(fits.eta), problem.size))
                eta[:, self.rows] = fits.eta
                self._unit = problem.observations.dispersion(
                    eta, term.predictors, self.rows[fits.status == OK]
                )
            # A row beyond the support costs as much as the worst of the others.
            worst = gains.min(where=np.isfinite(gains), initial=0.0)
            self._scores[term] = (
                np.where((fits.status == OK) & np.isfinite(gains), gains, worst) * self.weights
            )
        return self._scores[term]

    def _beats(self, term: Local, other: Local) -> bool:
        return bool(self._each(term).sum() > self._each(other).sum() + SLIGHT * self._unit)

    def _walk(self, term: Local, step: Callable[[Local, int], Local]) -> Local:
        """Step one way for as long as that gains, or else the other."""
        for side in (1, -1):
            start = term
            for _ in range(MOST_STEPS):
                if not self._beats(moved := step(term, side), term):
                    break
                term = moved
            if term is not start:
                break
        return term

    def _sized(self, term: Local, side: float) -> Local:
        size = int(
            np.clip((term.smoothing.neighbors or 1) * 2.0**side, self.smallest, self.largest)
        )
        return replace(term, smoothing=replace(term.smoothing, neighbors=size))

    def _tuned(self, term: Local) -> Local:
        if any(term.degrees):
            term = self._walk(term, lambda t, side: replace(t, ridge=t.ridge * RIDGE_STEP**-side))
        return term

    def best(self) -> Local:
        """Return the chosen term."""
        problem, plan, term = self.problem, self.plan, self.problem.term
        is_open = plan.open_degrees >= set(term.predictors)
        has_lines = np.ptp(problem.geometry.limits, axis=0).any()
        smoothing = Smoothing(
            plan.kernel,
            None,
            plan.neighbors or FIRST_SIZES[self.is_later],
            None,
            _scales(problem, self.forest),
            (0.0,) * len(plan.borrow),
            forest=self.forest,
        )
        degrees = (
            (int(has_lines and not self.is_later),) * len(term.degrees) if is_open else term.degrees
        )
        term = replace(term, smoothing=smoothing, degrees=degrees, ridge=FIRST_RIDGE)
        term = self._tuned(term)
        if not plan.neighbors:
            sized = self._walk(self._sized(term, 0), self._sized)
            # Nodes that are smaller than a cluster of rows all give the same window.
            if self._beats(leap := self._sized(sized, LEAP), sized):
                sized = self._walk(leap, self._sized)
            term = term if sized == term else self._tuned(sized)
        is_steady = np.isfinite(problem.likelihood.limits[list(term.predictors)]).any()
        if is_open and has_lines and not is_steady:
            richer = replace(
                term,
                degrees=tuple(d + 1 for d in term.degrees),
                ridge=term.ridge * (RIDGE_STEP**2 if self.is_later else 1),
            )
            richer = self._tuned(richer) if self.is_later or self._beats(richer, term) else term
            if self._beats(richer, term):
                term = richer if plan.neighbors else self._walk(richer, self._sized)
        if problem.size <= ALL_ROWS and not (plan.neighbors or self.is_later):
            whole = replace(term, smoothing=replace(term.smoothing, neighbors=self.largest))
            whole = max(whole, replace(whole, ridge=FIRST_RIDGE), key=lambda t: self._each(t).sum())
            term = self._tuned(whole) if self._beats(whole, term) else term
        return term

    def is_clear(self, term: Local) -> bool:
        """Tell whether a term clearly beats a constant."""
        gains, dependence = self._each(term), self.problem.rows.dependence
        units = (
            None
            if dependence is None or dependence.groups is None
            else dependence.groups[self.rows]
        )
        return float(gains.sum()) > max(
            LEAST_GAIN,
            CLEAR * error_of_total(gains, self.problem.geometry.weights.copies[self.rows], units),
        )


def _scales(problem: LocalProblem, forest: Forest) -> tuple[float, ...]:
    """Return each column's unit. The less the trees split on it, the more its slope is shrunk."""
    geometry, split = problem.geometry, forest.column >= 0
    trees = problem.with_smoothing(forest=forest).space.trees
    count = len(geometry.columns)
    use = np.bincount(forest.column[split], trees.mass[split], count)[:count]
    use = (use / (use.mean() or 1.0)).clip(LEAST_USE)
    return tuple((geometry.spread / np.sqrt(use)).tolist())
