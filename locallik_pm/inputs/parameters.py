"""The options that name parameters: the family, and its links, degrees and priors."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from locallik_pm.base.messages import choose, whole_number
from locallik_pm.families import catalogue
from locallik_pm.families.family import Family
from locallik_pm.families.likelihood import MAX_PREDICTORS, Likelihood, likelihood_for
from locallik_pm.families.links import LINKS, Link, as_link
from locallik_pm.families.prior import Prior, check_distribution, prior_for
from locallik_pm.inputs.columns import Column


def family_name(given: Any) -> str:
    """Return the name of a family, spelt as the catalogue spells it."""
    if isinstance(given, Family):
        return given.name
    if not isinstance(given, str):
        raise TypeError(
            f"family must be a name or a Family, not {given!r}; "
            "wrap a PyMC distribution with ll.Family.from_pymc"
        )
    return choose("normal" if given.lower() == "gaussian" else given, catalogue.NAMES, "family")


def read_family(given: Any, y: Sequence[Column]) -> Family:
    """Return the family, of the size that y needs."""
    name = family_name(given)
    if isinstance(given, Family) and not (given.recipe and name in catalogue.SIZED):
        return given
    if name not in catalogue.SIZED:
        return catalogue.built_in(name)
    if name == "ordinal":
        return catalogue.built_in(name, *_levels_of(y[0]))
    size, unit = (
        (len(y[0].coding.levels), "labels") if name == "categorical" else (len(y), "columns")
    )
    needed = size - 1 if name == "categorical" else size * (size + 3) // 2
    if size < 2 or needed > MAX_PREDICTORS:
        raise ValueError(
            f"y has {size} {unit}, but the {name} family needs at least 2, and may have at most "
            f"{MAX_PREDICTORS} polynomials ({needed} here)"
        )
    return catalogue.built_in(name, size)


def _levels_of(y: Column) -> tuple[int, int]:
    """Return the number of an ordinal y's levels, and the code of the lowest."""
    if y.coding.kind == "label" and not y.coding.ordered:
        raise ValueError(
            "y has labels in no order, but the ordinal family needs one; give whole numbers, or an "
            "ordered pandas Categorical or a Polars Enum"
        )
    lowest, highest = (
        (0, len(y.coding.levels) - 1)
        if y.coding.levels
        else np.floor([y.values.min(), y.values.max()])
    )
    if not 3 <= highest - lowest + 1 <= MAX_PREDICTORS + 1:
        raise ValueError(
            f"y spans {highest - lowest + 1:g} levels, but the ordinal family needs 3 to "
            f"{MAX_PREDICTORS + 1}; for 2 use bernoulli, and for spaced values ordered categories"
        )
    return int(highest - lowest + 1), int(lowest)


def _by_parameter(
    given: Mapping[Any, Any], argument: str, family: Family, free: Collection[str]
) -> dict[str, Any]:
    named = {choose(key, family.by_name, f"parameter in {argument}"): v for key, v in given.items()}
    if extra := [name for name in named if name not in free]:
        raise ValueError(
            f"{argument} names {extra[0]}, which is known or shared; leave it out of one of them"
        )
    return named


def read_likelihood(
    family: Family, link: Any, known: Collection[str], bounds: Collection[str]
) -> Likelihood:
    """Return the likelihood with these links."""
    given = tuple(name for name in family.by_name if name in known)
    free = [parameter for parameter in family.parameters if parameter.name not in known]
    if not free:
        raise ValueError("known holds every parameter, so nothing is left to fit; leave one out")
    if isinstance(link, str) and link.lower() == "natural":
        if given not in [form.known for form in family.natural]:
            needs = " or ".join(str(list(form.known)) for form in family.natural)
            raise ValueError(
                f'link="natural" needs an exponential family. The {family.name} family is '
                + (
                    f"one when known holds exactly {needs}"
                    if needs
                    else "not one; use its default links"
                )
            )
        return likelihood_for(family, None, given, tuple(bounds))
    if link is not None and not isinstance(link, Mapping):
        if isinstance(link, str):
            choose(link, ["natural", *LINKS], "link")
        link = {free[0].name: link}
    chosen = _by_parameter(link or {}, "link", family, [parameter.name for parameter in free])
    links: list[Link] = []
    for parameter in free:
        if parameter.name in chosen and parameter.size:
            raise ValueError(f"link cannot be set for {parameter.name}, a vector; leave it out")
        wanted = chosen.get(parameter.name)
        links.append(as_link(parameter.link if wanted is None else wanted))
    return likelihood_for(family, tuple(links), given, tuple(bounds))


def read_degrees(
    likelihood: Likelihood, degree: Any, shared: list[str], constant: bool
) -> dict[int, int]:
    """Return the degree of each predictor that is not shared. With `constant`, x has no numbers."""
    family, names = likelihood.family, [block.name for block in likelihood.blocks]
    common = _by_parameter(dict.fromkeys(shared), "shared", family, names)
    local = [name for name in names if name not in common]
    if not local:
        raise ValueError(
            "shared holds every parameter; for a global fit use bandwidth=np.inf and degree=0"
        )
    if common and likelihood.links is None:
        raise ValueError(
            'shared cannot be combined with link="natural", whose polynomials mix the parameters'
        )
    if isinstance(degree, Mapping):
        given = _by_parameter(degree, "degree", family, local)
    else:
        given = {} if degree is None else dict.fromkeys(local, degree)
    degrees: dict[int, int] = {}
    for block in likelihood.blocks:
        value = whole_number(given.get(block.name, 0 if constant else block.degree), "degree", 0)
        if constant and value:
            raise ValueError("degree must be 0 when x holds only categories")
        if block.name in local:
            degrees |= dict.fromkeys(block.predictors, value)
    return degrees


def split_shared(shared: Any, family: Family, regressors: list[str]) -> tuple[list[str], list[int]]:
    """Return the parameters that `shared` names, and the positions of the regressors."""
    listed = [shared] if isinstance(shared, str) else list(shared or ())
    what = "parameter or regressor in shared" if regressors else "parameter in shared"
    named = [choose(name, dict.fromkeys([*regressors, *family.by_name]), what) for name in listed]
    own = [name for name in named if name in family.by_name]
    return own, sorted({regressors.index(name) for name in named if name not in own})


def read_spans(
    likelihood: Likelihood, span: Any, local: Collection[int], check: Any
) -> dict[int, float]:
    """Return the spans that a dict gives, by each parameter's first predictor."""
    if not isinstance(span, Mapping):
        return {}
    if likelihood.links is None:
        raise ValueError(
            'span cannot be a dict with link="natural", whose polynomials mix the parameters; '
            "give one span"
        )
    first = {b.name: b.predictors[0] for b in likelihood.blocks if b.predictors[0] in local}
    given = _by_parameter(span, "span", likelihood.family, first)
    return {
        first[name]: check(value, f"span[{name!r}]")
        for name, value in given.items()
        if value is not None
    }


def open_degrees(likelihood: Likelihood, degree: Any) -> frozenset[int]:
    """Return the predictors whose degree the user left to us."""
    if not isinstance(degree, Mapping):
        return frozenset(range(len(likelihood.eta)) if degree is None else ())
    given = {choose(name, likelihood.family.by_name, "parameter") for name in degree}
    return frozenset(j for b in likelihood.blocks if b.name not in given for j in b.predictors)


def read_prior(likelihood: Likelihood, prior: Any) -> Prior | None:
    """Return the prior, or None if there is none."""
    names = [block.name for block in likelihood.blocks]
    if isinstance(prior, Mapping):
        given = _by_parameter(prior, "prior", likelihood.family, names)
    else:
        given = dict.fromkeys(names, prior)
    present = {
        name: distribution for name, distribution in given.items() if distribution is not None
    }
    for name, distribution in present.items():
        check_distribution(
            distribution, f"prior[{name!r}]" if isinstance(prior, Mapping) else "prior"
        )
    if not present:
        return None
    return prior_for(
        tuple(present.get(block.name) for block in likelihood.blocks for _ in block.predictors)
    )


def read_penalty(family: Family, penalty: Any) -> float | None:
    """Return the strength of the family's ridge penalty; None to choose it."""
    if penalty is None:
        return None if family.penalty else 0.0
    if not family.penalty:
        raise ValueError(
            f"penalty applies to the log_spline family, not to {family.name}; see prior"
        )
    if np.ndim(penalty) or isinstance(penalty, str) or not 0 < penalty < np.inf:
        raise ValueError(f"penalty must be a positive number, not {penalty!r}")
    return float(penalty)
