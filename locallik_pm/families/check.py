"""Checks that a family is a distribution, and that its parts agree with each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Floats
from locallik_pm.base.messages import choose
from locallik_pm.families import catalogue, functions
from locallik_pm.families.distribution import distribution_of
from locallik_pm.families.family import Family
from locallik_pm.families.likelihood import Likelihood, likelihood_for
from locallik_pm.families.support import Interval

TOLERANCE, POINTS = 1e-5, 3
NODES, GRID_NODES = 40_000, 160_000  # Of the rule over y; and over a vector y.
REACH = {"vector": 5.0, "line": 22.0, "part": 5.2}  # Its ends, in asinh of the support's own scale.
NEGLIGIBLE, STEP = 1e-16, 1e-4  # A share of the greatest mass; the step of a finite difference.
# What the rule's own error allows between a declared part and the same from the density.
SLOPES, TAILS, MOMENTS, ROUNDING = 1e-3, 1e-4, 1e-2, 1e-7
SIGNED_SHARE = 0.3  # Of a shape that has limits on both sides: further out, its tails are too long.
CLEARANCE = 0.8  # Above the floor of a log shape, near which a Box-Cox t is less exact.
FAR_END = 10.0  # Beyond an end that the parameters put so far out, the rule may as well go on.
SIZES = {"categorical": (3,), "ordinal": (4,), "multivariate_normal": (2,)}


def check_family(family: Family | str, known: Mapping[str, float] | None = None) -> None:
    """Check a family at a few values of its parameters, and raise if anything is wrong.

    It checks that the density is finite on the support and has mass 1 there, that E[T] = ∇A
    (for any family, that the score has mean 0), that the compiled derivatives match finite
    differences, and that any declared tails, moments and natural form match the density.

    Parameters
    ----------
    family : Family or str
    known : dict, optional
        Values for the parameters that must be known. By default, a plausible value of each.

    Raises
    ------
    ValueError
        Naming everything that failed.

    Examples
    --------
    >>> import pymc as pm
    >>> import locallik_pm as ll
    >>> gumbel = ll.Family.from_pymc(pm.Gumbel, links={"mu": "identity", "beta": "log"})
    >>> ll.check_family(gumbel)  # Silent if all is well.
    """
    if isinstance(family, str):
        name = choose(family, catalogue.NAMES, "family")
        family = catalogue.built_in(name, *SIZES.get(name, ()))
    given = {
        p.name: p.default or (7.0 if p.values.discrete else p.values.inner_point)
        for p in family.parameters
        if not p.link
    }
    given |= {
        choose(name, given, "parameter in known"): value for name, value in (known or {}).items()
    }
    links = tuple(parameter.link for parameter in family.parameters if parameter.link)
    likelihood = likelihood_for(family, links, tuple(given), ())
    values = list(given.values())

    problems: dict[str, str] = {}
    with np.errstate(all="ignore"):
        for eta in _valid_points(likelihood, values):
            place = ", ".join(
                f"{name} = {np.round(likelihood.function([graph])(*eta, *values), 3).tolist()}"
                for name, graph in likelihood.reported.items()
            )
            found = _examine(likelihood, eta, values, *_rule(likelihood, [*eta, *values]))
            problems = {kind: f"{text} (at {place})" for kind, text in found.items()} | problems
    if problems:
        raise ValueError(
            "\n- ".join([f"The {family.name} family failed its checks:", *problems.values()])
        )


def _rule(likelihood: Likelihood, state: list[float]) -> tuple[Sequence[Floats], Floats]:
    """Return nodes and log weights of a plain fine rule, unlike the one that fitting uses."""
    family, distribution = likelihood.family, distribution_of(likelihood)
    lower, upper = distribution.ends(state)
    if family.recipe and family.ends:
        lower, upper = (end if abs(end) < FAR_END else end * np.inf for end in (lower, upper))
    if family.support.discrete:
        lower = lower if lower > -np.inf else min(upper, NODES / 2) - NODES
        y = np.arange(lower, min(upper, lower + NODES) + 1.0)
        return [y], np.zeros(y.size)
    support, width, atoms = Interval(lower, upper), family.width or 1, distribution.atoms(state)
    steps = round(GRID_NODES ** (1 / width)) if width > 1 else NODES
    kind = "line" if (support.lower, support.upper) == (-np.inf, np.inf) else "part"
    reach = REACH["vector" if width > 1 else kind]
    edges = support.from_line(np.sinh(np.linspace(-1, 1, 2 * steps + 1) * reach))
    y, weight = edges[1::2], np.diff(edges[::2])
    inside = (weight > 0) & (y > support.lower) & (y < support.upper) & ~np.isin(y, atoms)
    y, weight = np.r_[y[inside], atoms], np.r_[weight[inside], np.ones(atoms.size)]
    grids = [np.meshgrid(*[array[y.argsort()]] * width) for array in (y, weight)]
    return [grid.ravel() for grid in grids[0]], np.log(grids[1]).sum(axis=0).ravel()


def _valid_points(likelihood: Likelihood, known: list[float]) -> Floats:
    count = len(likelihood.eta)
    tries = (
        np.random.default_rng(0).uniform(-1, 1, (300, count)) * np.geomspace(0.5, 10, 300)[:, None]
    )
    tries[:100] = abs(tries[:100])  # Larger shapes have lighter tails, which a fixed rule can hold.
    y = [likelihood.family.support.inner_point] * (likelihood.family.width or 1)
    tries[:, np.isfinite(likelihood.floors) & (likelihood.floors < 0)] *= SIGNED_SHARE
    inside = (likelihood.floors + CLEARANCE * (likelihood.floors > 0) < tries) & (
        tries < likelihood.limits
    )
    valid = likelihood.valid(tries.T, known) & inside.all(axis=1)
    finite = valid & np.isfinite(likelihood.log_likelihood(*tries.T, *y, *known)[0])
    if not valid.any():
        raise ValueError(
            f"The {likelihood.family.name} family has no valid parameters near 0; check valid"
        )
    # Where the family says what is valid, take it at its word.
    declared = likelihood.conditions and likelihood.family.natural
    return tries[valid if declared or not finite.any() else finite][:POINTS]


def _examine(
    likelihood: Likelihood,
    eta: Floats,
    known: list[float],
    ys: Sequence[Floats],
    log_weight: Floats,
) -> dict[str, str]:
    family, count = likelihood.family, eta.size
    suspects = (
        "log_partition, log_base and support"
        if family.natural
        else "the log density and the support"
    )
    density = likelihood.log_likelihood(*eta, *ys, *known)[0]
    if family.ends:  # Rounding can put a node just beyond an end that moves.
        density = np.fmax(density, -np.inf)
    moderate = np.all([(abs(y) < 30) & ((abs(y) > 1e-3) | (y == 0)) for y in ys], axis=0)
    if (bad := moderate & ~(density < np.inf)).any() or not np.isfinite(density).any():
        where = ys[0][bad.argmax()]
        return {
            "support": (
                f"the log density is not finite at y = {where:.4g}, inside the support of "
                f"{family.support}; check valid, {suspects}"
            )
        }
    mass = np.nan_to_num(np.exp(density + log_weight))
    problems = {}
    if not abs(mass.sum() - 1) < TOLERANCE * (100 if family.width else 1):
        problems["mass"] = (
            f"it is not normalised: its mass over the support is {mass.sum():.6g}, not 1; "
            f"check {suspects}"
        )
    ys = [y[mass > NEGLIGIBLE * mass.max()] for y in ys]
    mass = mass[mass > NEGLIGIBLE * mass.max()] / mass.sum()

    def outputs(at: Floats, which: Any = slice(None)) -> Floats:
        return likelihood.rows.function(
            *at, *likelihood.rows.prepare(*(y[which] for y in ys), *known)
        )

    score = outputs(eta)[1 : 1 + count].reshape(count, -1)
    if not (abs(score @ mass) <= 100 * TOLERANCE * np.sqrt(score**2 @ mass)).all():
        law = (
            "E[T] differs from the gradient of the log-partition function"
            if family.natural
            else "the score does not have mean 0"
        )
        problems["mean"] = (
            f"{law}, by {np.round(score @ mass, 5).tolist()} on the link scale; check {suspects}"
        )

    some = np.searchsorted(mass.cumsum(), [0.1, 0.4, 0.6, 0.9])
    here, ahead, behind = (
        outputs(eta, some),
        *(np.array([outputs(eta + h * e, some) for e in np.eye(count)]) for h in (STEP, -STEP)),
    )
    numeric = (ahead - behind) / (2 * STEP)
    expected = np.array(
        [*numeric[:, 0], *(numeric[a, 1 + b] for a in range(count) for b in range(a + 1))]
    )
    if not np.allclose(here[1:], expected, SLOPES, SLOPES / 10):
        problems["slope"] = (
            "its derivatives differ from finite differences; the log density must be "
            "smooth in its parameters"
        )
    return problems | _declared_parts(likelihood, eta, known, ys, mass, some)


def _declared_parts(
    likelihood: Likelihood,
    eta: Floats,
    known: list[float],
    ys: Sequence[Floats],
    mass: Floats,
    some: Any,
) -> dict[str, str]:
    family, values, problems = likelihood.family, likelihood.values, {}
    if family.tails:
        tails = likelihood.function(functions.tails(family, likelihood.y, values), likelihood.y)
        whole = np.isin(ys[0][some], distribution_of(likelihood).atoms([*eta, *known]))
        below = mass.cumsum()[some] - mass[some] * ~(whole | family.support.discrete) / 2
        if not np.allclose(
            np.exp(tails(*eta, *known, ys[0][some])), [below, 1 - below], atol=TAILS
        ):
            problems["tails"] = "its tails differ from the integral of its density"
    if family.moments and not family.parameters[0].period:
        mean, variance = np.split(likelihood.function(family.moments(*values))(*eta, *known), 2)
        numeric = np.array(ys) @ mass, (np.array(ys) - mean[:, None]) ** 2 @ mass
        if np.isfinite(variance).all() and not np.allclose(
            [mean, variance], numeric, MOMENTS, MOMENTS / 10
        ):
            problems["moments"] = "its mean or variance differs from that of its density"
    for form in family.natural:
        # With η·T taken away, what is left must change with η by the same amount for every y.
        statistics = [statistic(likelihood.y) for statistic in form.statistics.values()]
        natural = form.forward(*values)
        back = form.back(
            *natural, *(values[list(family.by_name).index(name)] for name in form.known)
        )
        rest = family.logp(likelihood.y, *back) - sum(
            a * b for a, b in zip(natural, statistics, strict=True)
        )
        gap = family.logp(likelihood.y, *back) - family.logp(likelihood.y, *values)
        function = likelihood.function([rest, gap], *functions.flat([likelihood.y]))
        moved = eta * [
            1.0 if block.name in form.known else 0.99
            for block in likelihood.blocks
            for _ in block.predictors
        ]
        here, there = (function(*at, *known, *(y[some] for y in ys)) for at in (eta, moved))
        if np.ptp(here[0] - there[0]) > ROUNDING or abs(here[1]).max() > ROUNDING:
            problems["natural"] = "its statistics and natural parameters do not give its density"
    return problems
