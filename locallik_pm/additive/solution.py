"""An additive model at given coefficients, where the engine fits each local term exactly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from locallik_pm.additive.design import Design
from locallik_pm.additive.equations import Equations
from locallik_pm.additive.expansion import Expansion
from locallik_pm.additive.mesh import Mesh, richer
from locallik_pm.additive.model import Additive, Place, Places
from locallik_pm.base.arrays import Floats, Ints, Mask
from locallik_pm.base.status import OK, UNBOUNDED
from locallik_pm.engine.driver import Solution
from locallik_pm.engine.run import Job
from locallik_pm.fitting.fallback import Groups, solve_soundly
from locallik_pm.fitting.interpolate import at_many
from locallik_pm.problems.dependence import Correlation, Correlations
from locallik_pm.problems.local import Arranged, LocalProblem
from locallik_pm.problems.terms import Local


class Settled(NamedTuple):
    """All that is stored of a solution."""

    local: tuple[Local, ...]
    knots: tuple[tuple[Floats, ...], ...]
    coef: Floats
    shift: Floats | None
    status: int
    correlations: Mapping[int, Correlation]


class Values(NamedTuple):
    """A term or a predictor at some targets."""

    status: Ints
    values: Floats
    interpolated: Mask


@dataclass(frozen=True, eq=False)
class Fitted:
    """Each local term in its window, with the others as offsets at the values that `here` has."""

    here: Expansion
    terms: tuple[Local, ...]
    correlations: Correlations
    status: int = OK

    @staticmethod
    def of(model: Additive, settled: Settled) -> "Fitted":
        """Invert `settled`."""
        design = Design(model, list(map(Mesh, model.smooths, settled.knots)))
        here = Expansion(design, settled.coef, settled.shift)
        return Fitted(here, settled.local, settled.correlations, settled.status)

    @property
    def settled(self) -> Settled:
        """The choices and the coefficients."""
        here, knots = self.here, tuple(mesh.knots for mesh in self.design.meshes)
        return Settled(self.terms, knots, here.coef, here.shift, self.status, self.correlations)

    @property
    def design(self) -> Design:
        """The model on its meshes."""
        return self.here.design

    @cached_property
    def _parts(self) -> list[tuple[LocalProblem, float]]:
        eta = self.design.predictors(self.here.coef)
        return [self._part(k, eta) for k in range(len(self.terms))]

    @property
    def parts(self) -> list[LocalProblem]:
        """The problem of each local term."""
        return [part for part, _ in self._parts]

    def _part(self, k: int, eta: Floats) -> tuple[LocalProblem, float]:
        """Return a term's problem, and the level that its fit has beside the term itself."""
        here, model, mesh = self.here, self.design.model, self.design.meshes[k]
        j, place, given = mesh.smooth.predictor, mesh.smooth.place, model.statement.offsets
        coef = np.zeros(here.coef.size)
        coef[self.design.blocks[k]] = here.coef[self.design.blocks[k]]
        own = self.design.matrices[j] @ coef
        others = dict(enumerate(here.eta)) | {j: eta[j] - own}
        if here.shift is not None and j:
            others[0] = others[0] + here.shift
        # With the level left in the term, the engine's limits and guards mean what they say.
        level = 0.0 if place.by is not None else (others[j] - given.get(j, 0.0))[place.which].mean()
        others[j] = others[j] - level
        fixed = {
            c: others.pop(c)[0]
            for c in model.constants
            if c not in given and (c or here.shift is None)
        }
        offsets = {c: values[model.orders[k]] for c, values in others.items()}
        rows = Arranged(model.arranged[k], mesh.smooth.geometry, offsets)
        return LocalProblem(rows, self.terms[k], fixed, only_regressors=place.by is not None), level

    def solved(self, k: int, points: Floats) -> tuple[Solution, Groups]:
        """Fit a local term at some points."""
        part = self.parts[k]
        return solve_soundly(part, points, Job(chosen=part.levels))

    def _value(self, k: int, solved: Solution) -> Floats:
        part, level = self._parts[k]
        values, period = solved.coef[:, part.levels[-1]] - level, part.likelihood.blocks[0].period
        is_angle = period and part.term.predictors == (0,) and not part.only_regressors
        return values - period * np.round(values / period) if period and is_angle else values

    @cached_property
    def _at_nodes(self) -> list[tuple[Solution, Groups]]:
        return [self.solved(k, mesh.points) for k, mesh in enumerate(self.design.meshes)]

    @cached_property
    def fits(self) -> list[Floats]:
        """Each term's fit at its nodes, not yet centred. One that failed keeps its value."""
        pairs = enumerate(zip(self._at_nodes, self.design.blocks, strict=True))
        return [
            np.where(solved.status == OK, self._value(k, solved), self.here.coef[block])
            for k, ((solved, _), block) in pairs
        ]

    def smoother(self, k: int, points: Floats | None = None, rich: bool = False) -> Floats:
        """Return a term's smoother at its nodes or some points, in the engine's own windows."""
        mesh, information = self.design.meshes[k], self.here.at_nodes(k)
        solved, groups = self._at_nodes[k] if points is None else self.solved(k, points)
        points = mesh.points if points is None else points
        weights = self.design.model.observations.weights
        found = np.zeros((len(points), mesh.size))
        unit = self.design.model.weight[0] / weights.each[0]
        for own, targets in groups:
            scale = np.nan_to_num(solved.weight_scale[targets], nan=1.0) / unit
            term, ridge = richer(own.term) if rich else own.term, own.ridge[-1] / scale
            found[targets] = mesh.smoother(
                term, information, points[targets], ridge, solved.radius[targets]
            )
        return found

    def fallen_back(self, k: int, points: Floats) -> Ints:
        """Return the points at which a term's own window gave no sound fit."""
        groups = self.solved(k, points)[1]
        return np.concatenate(
            [np.empty(0, np.int64), *(t for own, t in groups if own is not self.parts[k])]
        )

    @cached_property
    def equations(self) -> Equations:
        """The system that the solution satisfies."""
        smoothers = [self.smoother(k) for k in range(len(self.terms))]
        return Equations(self.design, self.here.hessian, smoothers, final=True)

    @cached_property
    def _means(self) -> Floats:
        pairs = zip(self.design.meshes, self.fits, strict=True)
        return np.array([mesh.shares @ fits for mesh, fits in pairs])

    @cached_property
    def linear(self) -> Floats:
        """The linear coefficients. One that carries local terms' mean has just that."""
        coef = self.here.coef[: self.design.linear].copy()
        for column, terms in self.design.model.carried.items():
            coef[column] += self._means[terms].mean()
        return coef

    def term_at(self, k: int, points: Floats) -> Values:
        """Return a local term at some points, before any `by` multiplies it."""
        part = self.parts[k]
        solved, between = at_many(part, points, lambda at: self.solved(k, at)[0], part.levels)
        return Values(solved.status, self._value(k, solved) - self._means[k], between)

    def at(self, places: Places) -> Values:
        """Return the predictors at some targets, shaped (predictor, target)."""
        model, count = self.design.model, places.linear[0].shape[0]
        status, between = np.full(count, self.status), np.zeros(count, bool)
        if self.status != OK:
            eta = np.full((len(model.linear), count), np.nan)
            if self.status == UNBOUNDED:  # Rows without noise still have a location.
                eta[0] = self.design.at(places)[0] @ self.here.coef + places.offsets.get(0, 0.0)
            return Values(status, eta, between)
        linear = np.split(self.linear, model.starts[1:-1])
        eta = np.array([own @ coef for own, coef in zip(places.linear, linear, strict=True)])
        for j, offset in places.offsets.items():
            eta[j] += offset
        for k, place in enumerate(places.local):
            if len(place.points):
                own = self.term_at(k, place.points)
                eta[model.smooths[k].predictor, place.which] += _times(place, own.values)
                status[place.which] = np.where(
                    status[place.which] == OK, own.status, status[place.which]
                )
                between[place.which] |= own.interpolated
        return Values(status, model.within_limits(eta), between)

    def moved(self, coef: Floats) -> "Fitted":
        """Return the same terms at other coefficients."""
        return replace(self, here=replace(self.here, coef=coef))


def _times(place: Place, values: Floats) -> Floats:
    return values if place.by is None else values * place.by
