"""The curve at new x, given a term that is already in the model.

It reads that term's own variables and none of the user's, so it is right whatever data or values
have been swapped since sampling.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats, Ints
from locallik_pm.base.status import OK, warn_of_failures
from locallik_pm.bayes.names import Names
from locallik_pm.bayes.noise import Noise
from locallik_pm.bayes.potential import Added, open_names
from locallik_pm.bayes.spread import Spread
from locallik_pm.bayes.term import among_all, parts_of
from locallik_pm.bayes.variables import add_constants, add_results, left_constant
from locallik_pm.fitting.nodes import carry_to
from locallik_pm.graphs.ops import Tensor
from locallik_pm.inference.gaussian import row_sizes
from locallik_pm.results.state import State


def add_conditional(state: State, name: str, at: Any, given: str) -> dict[str, Tensor]:
    """Do the work of `LocalLikelihood.conditional`."""
    names = open_names(state, name, at, "conditional")
    before, added, model = *_find(given, state), pm.modelcontext(None)
    names, problem, count = names.of(before.labels.specification), added.problem, len(names.points)
    both = replace(added, targets=np.r_[names.points, added.targets])
    good, old = np.flatnonzero(both.status[:count] == OK), np.flatnonzero(both.status[count:] == OK)
    if not old.size:
        raise ValueError(f"given names {given!r}, none of whose targets could be fitted")
    warn_of_failures(both.status[:count])
    shared = pt.zeros(0)
    if around := both.around_shared:
        values = model[before("shared")][None]
        shared = around.bent(values, values - around.centre)[0]
    coef = pt.full((count, problem.basis.owner.size), np.nan, dtype="float64")
    if good.size:
        coef = among_all(_add_coef(names, before, both, shared, good, count + old), good, count)
    drift = Noise.unknown(np.empty((1, 0, 1)))
    for block, places in left_constant(names, problem):
        seen = model[before(f"{block.name}_coef")].reshape((-1, len(places))) - shared[places]
        drift = drift.given(seen, both.drift[count:, places].reshape(1, -1, 1))
    by_row = np.full(1, np.nan)
    known = [
        model[v][old[0]] if v in model else by_row for v in map(before, problem.likelihood.known)
    ]
    new = replace(both, targets=names.points, nodes=None)
    constants = add_constants(names, new, shared, drift)
    return add_results(names, new, coef, constants, known, both.status[:count] != OK)


def _add_coef(
    names: Names, before: Names, both: Spread, shared: Tensor, new: Ints, old: Ints
) -> Tensor:
    """Add the coefficients at the `new` targets, given the nodes and those at the `old` ones."""
    problem, model, pieces = both.problem, pm.modelcontext(None), []
    shift, loadings, noise = _from_nodes(before, both, both.following(shared))
    coef = [model[before(f"{b.name}_coef")].reshape((old.size, -1)) for b in problem.local_blocks]

    def at(targets: Ints, entries: Any = slice(None)) -> tuple[Floats, Floats]:
        own, whole = (
            np.concatenate(a[targets][:, entries])[None] for a in (loadings, both.loadings)
        )
        return own, row_sizes(whole)

    noise = noise.given(pt.concatenate(coef, axis=1) - both.centre[old] - shift[old], *at(old))
    centre = both.centre[new] + shift[new]
    for part in parts_of(names, problem, new, {}):
        own, size = at(new, part.entries)
        value, noise = noise.variable(part.name, centre[:, part.entries], own, part.dims, size)
        pieces.append(value.reshape((new.size, -1)))
    values = pt.concatenate(pieces, axis=1)
    return both.around(new, problem.basis.owner).bent(values, values - centre)


def added_by(given: str, state: State) -> Any:
    """Return what a term of this model left on its Potential."""
    model = pm.modelcontext(None)
    if not (isinstance(given, str) and given in model and hasattr(model[given].tag, "added")):
        terms = [
            potential.name for potential in model.potentials if hasattr(potential.tag, "added")
        ]
        raise ValueError(
            f"given must name a term that potential added, one of {terms}, not {given!r}"
        )
    added = model[given].tag.added
    mine, theirs = (
        own.table.columns["y"][0].values
        for own in (state.specification, added.names.labels.specification)
    )
    formulas = (
        own.options.formula for own in (state.specification, added.names.labels.specification)
    )
    if not np.array_equal(mine, theirs) or len(set(formulas)) > 1:
        raise ValueError(
            f"given names {given!r}, a term of other data; call conditional on its model"
        )
    return added


def _find(given: str, state: State) -> tuple[Names, Spread]:
    added: Added = added_by(given, state)
    if not added.is_joint:
        raise ValueError(
            f"given names {given!r}, whose draws are not smooth curves, as it has coef, a bounded "
            "prior or calibrate=False; put the new x among its own targets"
        )
    return added.names, added.spread


def _from_nodes(names: Names, spread: Spread, shift: Tensor) -> tuple[Tensor, Floats, Noise]:
    """Return the targets' shift and loadings, and the noise, once the nodes are seen."""
    problem, count = spread.problem, len(spread.targets)
    noise, loadings = Noise.unknown(spread.loadings[:1]), spread.loadings[:count]
    if not spread.nodes:
        return shift, loadings, noise
    at_nodes = spread.at_nodes(spread.loadings)
    seen = (
        pm.modelcontext(None)[names("nodes")]
        - spread.at_nodes(spread.centre)
        - shift[count:, problem.levels]
    )
    if spread.inflation is None:
        return shift, loadings, noise.given(seen, np.concatenate(at_nodes)[None])
    # The nodes hold noise and an answer to the user's variables, so the two are carried together.
    carry = carry_to(problem, spread.nodes, spread.targets)
    return (
        shift[:count] + pt.tensordot(carry, seen),
        loadings - np.tensordot(carry, at_nodes),
        noise,
    )
