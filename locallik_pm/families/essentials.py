"""The checks that a user's family gets by itself, so that a wrong one gives no quiet answer."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from locallik_pm.base.arrays import Floats, thinned
from locallik_pm.base.matrices import packed_index
from locallik_pm.families import functions
from locallik_pm.families.distribution import Distribution, distribution_of
from locallik_pm.families.family import Family
from locallik_pm.families.likelihood import Likelihood
from locallik_pm.families.support import Interval
from locallik_pm.graphs import algebra

TOLERANCE = 2e-3  # Of the mass: a slip in a formula is far more, and the rule's own error far less.
NODES, REACH = 6000, 20.0  # Of the rule; and its ends, in asinh of the data's interquartile ranges.
NEARBY = (0.0, 0.2)  # In moderate changes. A wrong normaliser can be right at one point.
EDGE, ABRUPT = 1e-6, 0.05  # A share of the quartiles' range, and a density there times that range.
NEGLIGIBLE = 1e-12  # A point of less mass may have derivatives that overflow.

_PASSED: WeakSet[Family] = WeakSet()


def check_essentials(
    likelihood: Likelihood, eta: Floats, unit: Floats, y: Floats, known: Sequence[Floats]
) -> None:
    """Raise unless a family is a distribution that can be fitted, near predictors that suit y."""
    family = likelihood.family
    if family.recipe or family.width or family in _PASSED:
        return
    _refuse_moving_atoms(likelihood)
    distribution, typical = (
        distribution_of(likelihood),
        np.argsort(thinned(y))[thinned(y).size // 2],
    )
    given = [thinned(column)[typical] if column.ndim else column for column in known]
    with np.errstate(all="ignore"):
        for moved in (eta + change * unit for change in NEARBY):
            if likelihood.valid(moved, given):
                _refuse_moving_edge(distribution, [*moved, *given], thinned(y))
                _refuse_wrong_mass(distribution, [*moved, *given], thinned(y))
                _refuse_corner(distribution, [*moved, *given], thinned(y))
    _PASSED.add(family)


def _names_in(likelihood: Likelihood, graphs: Sequence[Any]) -> str:
    """Return the estimated parameters that enter some graphs."""
    return ", ".join(
        block.name
        for block in likelihood.blocks
        if any(algebra.depends(g, [likelihood.eta[j] for j in block.predictors]) for g in graphs)
    )


def _refuse_moving_atoms(likelihood: Likelihood) -> None:
    places = [place for place, _ in functions.atoms(likelihood.family, likelihood.values)]
    if names := _names_in(likelihood, places):
        raise ValueError(
            f"The {likelihood.family.name} family has a mass at a point that moves with {names}, "
            "which a likelihood cannot estimate; pass that in known="
        )


def _refuse_moving_edge(distribution: Distribution, state: list[Any], y: Floats) -> None:
    """Raise where the density falls off a cliff that the estimate moves, as a uniform's does."""
    likelihood, discrete = distribution.likelihood, distribution.family.support.discrete
    width = np.ptp(np.quantile(y, [0.25, 0.75])) or 1.0
    for graph, end, side in zip(likelihood.ends, distribution.ends(state), (1, -1), strict=True):
        if np.isfinite(end) and (names := _names_in(likelihood, [graph])):
            density = np.exp(
                distribution.logpdf(state, [end + side * width * np.array([EDGE, ABRUPT])])
            )
            if discrete or density[0] > max(density[1] / 2, ABRUPT**2 / width):
                raise ValueError(
                    f"The {likelihood.family.name} family's density ends abruptly at a point that "
                    f"moves with {names}, so its likelihood has no smooth maximum; give it a link "
                    "of None, and pass it in known="
                )


def _refuse_wrong_mass(distribution: Distribution, state: list[Any], y: Floats) -> None:
    coarse, fine = (_rule(distribution, state, y, nodes)[1].sum() for nodes in (NODES, 3 * NODES))
    # Where the two rules disagree, they say nothing of the family.
    if abs(fine - 1) > TOLERANCE and abs(coarse - fine) < min(abs(fine - 1), fine) / 10:
        family = distribution.family
        place = ", ".join(
            f"{name} = {distribution.parameter(name, state)[0]:.4g}" for name in family.by_name
        )
        remedy = (
            "log_partition, log_base and support"
            if family.natural
            else (
                "that the log density has all its constants, and pass support= or atoms= if it has "
                f"other than {family.support}"
            )
        )
        raise ValueError(
            f"The {family.name} family is no distribution: at {place}, its mass is {fine:.4g} and "
            f"not 1. Check {remedy}; ll.check_family says more"
        )


def _refuse_corner(distribution: Distribution, state: list[Any], y: Floats) -> None:
    """Raise where the curvature falls short of the squared score, as it does beside a corner."""
    likelihood, count = distribution.likelihood, len(distribution.likelihood.eta)
    if likelihood.bounds or any(algebra.depends(end, likelihood.eta) for end in likelihood.ends):
        return
    points, masses = _rule(distribution, state, y, NODES)
    points, masses = points[masses > NEGLIGIBLE], masses[masses > NEGLIGIBLE]
    outputs = likelihood.rows.function(
        *state[:count], *likelihood.rows.prepare(points, *state[count:])
    )
    for block in likelihood.blocks if abs(masses.sum() - 1) < TOLERANCE else ():
        j = block.predictors[0]
        score, bend = outputs[1 + j], outputs[1 + count + packed_index(j, j)]
        if (score**2 / 2 + bend - TOLERANCE * abs(bend)) @ masses > 0:
            raise ValueError(
                f"The {likelihood.family.name} family's log density has a corner in {block.name}, "
                "so it has no curvature to fit by; pass that in known=, or for a median use the "
                "quantile family"
            )


def _rule(
    distribution: Distribution, state: list[Any], y: Floats, nodes: int
) -> tuple[Floats, Floats]:
    """Return points and their masses, by a midpoint rule that is finest where the data are."""
    support, (lower, upper) = distribution.family.support, distribution.ends(state)
    line = Interval() if support.discrete else Interval(lower, upper)
    places = line.to_line(y)
    low, middle, high = np.quantile(np.r_[places[np.isfinite(places)], 0.0], [0.25, 0.5, 0.75])
    steps = np.sinh(np.linspace(-REACH, REACH, 2 * nodes + 1))
    cuts = line.from_line(
        middle + max(high - low, support.discrete) * steps if high > low else middle + steps
    )
    if support.discrete:
        edges = np.unique(np.ceil(cuts.clip(lower, upper + 1)))
        points, widths = np.floor((edges[1:] + edges[:-1]) / 2), np.diff(edges)
    else:
        points, widths = cuts[1::2], np.diff(cuts[::2])
    atoms = distribution.atoms(state)
    widths = np.where(np.isin(points, atoms), 0.0, widths)
    masses = (
        np.exp(distribution.logpdf(state, [np.r_[points, atoms]]))
        * np.r_[widths, np.ones(atoms.size)]
    )
    return np.r_[points, atoms], np.where(np.isfinite(masses), masses, 0.0)
