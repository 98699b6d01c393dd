"""The fitted distribution of y, from arrays of predictors and known parameters."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import compress
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.special import logit

from locallik_pm.base.arrays import Floats
from locallik_pm.families import functions
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.families.support import Interval
from locallik_pm.graphs import algebra
from locallik_pm.graphs.evaluate import ArrayFunction
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.portable import on_tensors

# For counts, a little slack in the log odds lets ppf(cdf(y)) be y despite rounding.
SLACK, ROUNDING = 1e-10, 4e-16
# A quantile is first sought at a logistic's, of so many deviations a log odds, within this width.
GUESS_SLOPE, FURTHEST_GUESS, GUESS_WIDTH = 0.55, 4, 0.4
ODDS_TOLERANCE, GREATEST_ODDS = 1e-9, 1e4
NARROWEST = 1e-12  # A bracket's width, relative to its centre, that rounding keeps.


class Distribution:
    """A family's functions, each built from its graph when first needed.

    Every method takes `state`: the predictors, then the known parameters, as arrays that
    broadcast with each other and with any further argument.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.family = likelihood, likelihood.family
        self._slopes: dict[tuple[str, int], ArrayFunction] = {}

    @cached_property
    def _reported(self) -> dict[str, ArrayFunction]:
        graphs = self.likelihood.reported
        return {name: self.likelihood.function([graph]) for name, graph in graphs.items()}

    @cached_property
    def _natural(self) -> ArrayFunction:
        likelihood = self.likelihood
        if likelihood.form is None:
            raise ValueError(
                f"The {self.family.name} family is not an exponential family, so it has no "
                "natural parameters; see params and eta"
            )
        return likelihood.function(
            likelihood.form.forward(*likelihood.values) if likelihood.links else likelihood.eta
        )

    @cached_property
    def _logpdf(self) -> ArrayFunction:
        likelihood = self.likelihood
        density = functions.logpdf(self.family, likelihood.y, likelihood.values)
        return likelihood.function([density], *functions.flat([likelihood.y]))

    @cached_property
    def _tails(self) -> ArrayFunction:
        self.require_order("distribution function")
        y = self.likelihood.y
        return self.likelihood.function(functions.tails(self.family, y, self.likelihood.values), y)

    @cached_property
    def _moments(self) -> ArrayFunction:
        if self.family.moments is None:
            self.require_order("mean or variance")
        return self.likelihood.function(functions.moments(self.family, self.likelihood.values))

    @cached_property
    def _has_mean(self) -> ArrayFunction | None:
        heavy, likelihood = self.family.heavy, self.likelihood
        return likelihood.function([heavy.is_finite(1, *likelihood.values)]) if heavy else None

    @cached_property
    def _moment_inputs(self) -> list[list[bool]]:
        inputs = [*self.likelihood.eta, *self.likelihood.given]
        graphs = functions.moments(self.family, self.likelihood.values)
        cells = [[pt.as_tensor(cell) for cell in functions.flat([graph])] for graph in graphs]
        return [[any(algebra.depends(c, [v]) for c in own) for v in inputs] for own in cells]

    @cached_property
    def _rough_moments(self) -> ArrayFunction:
        return self.likelihood.function(
            functions.moments(self.family, self.likelihood.values, True)
        )

    @cached_property
    def _ppf(self) -> ArrayFunction | None:
        q, formula = pt.dscalar(), self.family.ppf
        return (
            self.likelihood.function([formula(q, *self.likelihood.values)], q) if formula else None
        )

    @cached_property
    def _from_uniform(self) -> ArrayFunction:
        likelihood, uniform = self.likelihood, pt.dscalar()
        return likelihood.function(
            [functions.draw(self.family, uniform, likelihood.values)], uniform
        )

    def require_order(self, what: str) -> None:
        """Raise if y is a label or a vector."""
        if not self.family.ordered:
            raise ValueError(
                f"The {self.family.name} family's values have no order, so it has no {what}; "
                "use params or pdf"
            )

    def parameter(self, name: str, state: Sequence[Any]) -> Floats:
        """Return a parameter, with a leading axis for its entries."""
        return self._reported[name](*state)

    def natural(self, state: Sequence[Any]) -> Floats:
        """Return the natural parameters, along a leading axis."""
        return self._natural(*state)

    def logpdf(self, state: Sequence[Any], y: Sequence[Any]) -> Floats:
        """Return the log density of y, which is given as a list of its components."""
        return _blank(self._logpdf(*state, *y)[0], *state, *y)

    def tails(self, state: Sequence[Any], y: Any) -> Floats:
        """Return log P(Y <= y) and log P(Y > y), along a leading axis."""
        return _blank(self._tails(*state, y), *state, y)

    def moments(self, state: Sequence[Any]) -> list[Floats]:
        """Return the mean and the variance, each with a leading axis for y's components."""
        if self._has_mean and not (has_mean := self._has_mean(*state)).any():
            return [_blank(np.full(has_mean.shape, np.inf), *state)] * 2  # No integral to compile.
        # A mean that does not need the scale stands where the data have no noise, and so no scale.
        pairs = zip(np.split(self._moments(*state), 2), self._moment_inputs, strict=True)
        return [_blank(values, *compress(state, used)) for values, used in pairs]

    def slope(self, name: str, state: Sequence[Any], rates: Sequence[Any]) -> Floats:
        """Return a derivative of a parameter along x, from the predictors' Taylor coefficients."""
        likelihood, order = self.likelihood, len(rates)
        if (name, order) not in self._slopes:
            t, terms = pt.dscalar(), [algebra.scalars(len(likelihood.eta)) for _ in rates]
            path = [
                eta
                + sum(term[j] * t ** (k + 1) if k else term[j] * t for k, term in enumerate(terms))
                for j, eta in enumerate(likelihood.eta)
            ]
            cells = algebra.substitute(
                functions.flat([likelihood.reported[name]]), likelihood.eta, path
            )
            for _ in rates:
                cells = algebra.simplify([algebra.slopes(cell, [t])[0] for cell in cells])
            self._slopes[name, order] = likelihood.function(cells, t, *functions.flat(terms))
        return self._slopes[name, order](*state, 0.0, *(row for rate in rates for row in rate))

    @cached_property
    def _landmarks(self) -> ArrayFunction:
        atoms = self.family.atoms(*self.likelihood.values) if self.family.atoms else ()
        return self.likelihood.function([*self.likelihood.ends, *atoms])

    def ends(self, state: Sequence[Any]) -> Floats:
        """Return the least and greatest possible y, along a leading axis."""
        return self._landmarks(*state)[:2]

    def atoms(self, state: Sequence[Any]) -> Floats:
        """Return the values of y that have a mass beside the density, along a leading axis."""
        return self._landmarks(*state)[2:]

    def ppf(self, state: Sequence[Any], q: Any) -> Floats:
        """Return the least y whose distribution function reaches q."""
        self.require_order("quantiles")
        inner = np.where((q > 0) & (q < 1), q, 0.5)
        found = self._ppf(*state, inner)[0] if self._ppf else self._invert(state, inner)
        lower, upper = self.ends(state)
        return _blank(np.where(q <= 0, lower, np.where(q >= 1, upper, found)), *state, q)

    def ppf_near(
        self, state: Sequence[Any], q: Any, side: int
    ) -> tuple[Floats, Callable[..., Floats]]:
        """Return the quantiles, and a function of a state nearby that moves as they tend to.

        A quantile moves by the probability that passes it, over the density there. That needs no
        search, and shows the trend of a count's quantile towards its next jump: up if `side` is 1,
        down if -1, and between the two if 0.
        """
        found, is_discrete = self.ppf(state, q), self.family.support.discrete

        def below(state: Sequence[Any]) -> Floats:
            own = np.exp(self.logpdf(state, [found])) * (1 - side) / 2 if is_discrete else 0.0
            return np.exp(self.tails(state, found)[0]) - own

        here = cache(lambda: (below(state), np.exp(self.logpdf(state, [found]))))

        def near(state: Sequence[Any]) -> Floats:
            (share, density), (lower, upper) = here(), self.ends(state)
            moved = found - (below(state) - share) / density
            return np.where(q <= 0, lower, np.where(q >= 1, upper, moved))

        return found, near

    def _invert(self, state: Sequence[Any], q: Floats) -> Floats:
        support = self.family.support
        line = support if isinstance(support, Interval) else Interval()
        with np.errstate(all="ignore"):
            mean, variance = self._rough_moments(*state)
            centre = line.to_line(mean)
            width = abs(line.to_line(mean + np.sqrt(variance)) - centre)
            centre = np.where(np.isfinite(centre), centre, 0.0)
            width = np.maximum(np.where(np.isfinite(width), width, 1.0), support.discrete)
            centre = centre + width * np.clip(
                GUESS_SLOPE * logit(q), -FURTHEST_GUESS, FURTHEST_GUESS
            )
        return invert(self.tails, support, state, q, centre, GUESS_WIDTH * width, self.atoms(state))

    def pymc(self, state: Sequence[Any]) -> Any:
        """Return the unnamed PyMC distribution."""
        import pymc as pm

        if self.family.pymc is None:
            return self._custom(state)
        values = []
        for parameter in self.family.parameters:
            cells = np.moveaxis(self.parameter(parameter.name, state), 0, -1)
            side = round(cells.shape[-1] ** (1 / max(len(parameter.dims), 1)))
            values.append(cells.reshape(cells.shape[:-1] + (side,) * len(parameter.dims)))
        return self.family.pymc(pm, *values)

    def _custom(self, state: Sequence[Any]) -> Any:
        import pymc as pm

        likelihood = self.likelihood

        def logp(y: Tensor, *state: Tensor) -> Tensor:
            density = functions.logpdf(self.family, likelihood.y, likelihood.values)
            inputs = [likelihood.y, *likelihood.eta, *likelihood.given]
            return on_tensors([density], inputs, [y, *state])[0]

        def random(*state: Floats, rng: np.random.Generator, size: Any) -> Floats:
            return self.draw([np.broadcast_to(s, size) for s in state] if size else state, rng)

        dtype = "int64" if self.family.support.discrete else "float64"
        return pm.CustomDist.dist(
            *np.broadcast_arrays(*state), logp=logp, random=random, dtype=dtype
        )

    def draw(self, state: Sequence[Any], rng: np.random.Generator) -> Floats:
        """Draw one y for each entry of the state. A vector y has its components last."""
        arrays = np.broadcast_arrays(*state)
        present = np.isfinite(arrays).all(axis=0)
        state, width = [array[present] for array in arrays], self.family.width
        drawn = np.full(present.shape + ((width,) if width else ()), np.nan)
        if not present.any():
            return drawn
        family = self.family
        if family.random:
            drawn[present] = family.random(
                rng, *(self.parameter(n, state)[0] for n in family.by_name)
            )
        elif family.pymc and family.recipe and not family.ppf:
            import pymc as pm

            drawn[present] = pm.draw(self.pymc(state), random_seed=rng, mode="FAST_COMPILE")
        elif family.ppf or family.support.discrete or family.atoms or family.ends:
            drawn[present] = self.ppf(state, rng.random(present.sum()))
        else:
            drawn[present] = self._from_uniform(*state, rng.random(present.sum()))[0]
        return drawn


def invert(
    tails: Any,
    support: Any,
    state: Sequence[Any],
    q: Floats,
    centre: Floats,
    width: Floats,
    atoms: Floats,
) -> Floats:
    """Solve for the quantiles of `tails`, from a bracket on the support's unbounded scale."""
    from scipy.optimize import elementwise

    line = support if isinstance(support, Interval) else Interval()
    slack = (SLACK + ROUNDING / (1 - q)) * support.discrete
    odds = logit(q) - np.minimum(slack, 1.0)

    def gap(t: Floats, odds: Floats, *state: Floats) -> Floats:
        below, above = tails(state, line.from_line(t))
        return np.clip(below - above, -GREATEST_ODDS, GREATEST_ODDS) - odds

    with np.errstate(all="ignore"):
        at_atom: Any = np.nan
        for atom in atoms:  # The distribution function jumps there, so there is no root.
            below, within = (
                np.exp(tails(state, y)[0]) for y in (np.nextafter(atom, -np.inf), atom)
            )
            at_atom = np.where((below < q) & (q <= within), atom, at_atom)
        odds = np.where(np.isnan(at_atom), odds, np.nan)
        width = np.maximum(width, NARROWEST * abs(centre))
        bracket = elementwise.bracket_root(gap, centre - width, centre + width, args=(odds, *state))
        tolerances = {"xatol": 0.5, "fatol": 0.0} if support.discrete else {"fatol": ODDS_TOLERANCE}
        root = elementwise.find_root(
            gap, bracket.bracket, args=(odds, *state), tolerances=tolerances
        )
        found = np.floor(root.bracket[1]) if support.discrete else line.from_line(root.x)
    return np.where(root.success, found, at_atom)


def _blank(values: Floats, *inputs: Any) -> Floats:
    """Put NaN wherever an input is NaN: a comparison in the graph can hide it."""
    for array in inputs:
        if (missing := np.isnan(array)).any():
            values = np.where(missing, np.nan, values)
    return values


distribution_of = lru_cache(maxsize=256)(Distribution)
