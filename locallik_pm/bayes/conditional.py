"""The curve at new x, given a term that is already in the model.

It reads that term's own variables and none of the user's, so it is right whatever data or values
have been swapped since sampling.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from locallik_pm.base.arrays import Floats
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
    before, model = _find(given, state), pm.modelcontext(None)
    names = replace(
        names, labels=replace(names.labels, specification=before.names.labels.specification)
    )
    problem, count = before.spread.problem, len(names.points)
    spread = replace(before.spread, targets=np.r_[names.points, before.spread.targets])
    status, old = spread.status[:count], count + np.flatnonzero(spread.status[count:] == OK)
    if not old.size:
        raise ValueError(f"given names {given!r}, none of whose targets could be fitted")
    warn_of_failures(status)
    shared = pt.zeros(0)
    if around := spread.around_shared:
        values = model[before.names("shared")][None]
        shared = around.bent(values, values - around.centre)[0]
    shift, loadings, noise = _from_nodes(before.names, spread, spread.following(shared))
    coef = [
        model[before.names(f"{block.name}_coef")].reshape((old.size, -1))
        for block in problem.local_blocks
    ]
    seen = pt.concatenate(coef, axis=1) - spread.centre[old] - shift[old]
    size = row_sizes(np.concatenate(spread.loadings[old])[None])
    noise = noise.given(seen, np.concatenate(loadings[old])[None], size)
    good, pieces = np.flatnonzero(status == OK), []
    values = pt.full((count, problem.basis.owner.size), np.nan, dtype="float64")
    if good.size:
        centre = spread.centre[good] + shift[good]
        for part in parts_of(names, problem, good, {}):
            own, whole = (
                np.concatenate(a[good][:, part.entries])[None] for a in (loadings, spread.loadings)
            )
            value, noise = noise.variable(
                part.name, centre[:, part.entries], own, part.dims, row_sizes(whole)
            )
            pieces.append(value.reshape((good.size, -1)))
        values = pt.concatenate(pieces, axis=1)
        values = among_all(
            spread.around(good, problem.basis.owner).bent(values, values - centre), good, count
        )
    drift = Noise.unknown(np.empty((1, 0, 1)))
    for block, places in left_constant(names, problem):
        seen = model[before.names(f"{block.name}_coef")].reshape((-1, len(places))) - shared[places]
        drift = drift.given(seen, spread.drift[count:, places].reshape(1, -1, 1))
    known = [
        model[before.names(key)][old[0] - count]
        if before.names(key) in model
        else np.full(1, np.nan)
        for key in problem.likelihood.known
    ]
    new = replace(spread, targets=names.points, nodes=None)
    return add_results(
        names, new, values, add_constants(names, new, shared, drift), known, status != OK
    )


def _find(given: str, state: State) -> Added:
    model = pm.modelcontext(None)
    if not (isinstance(given, str) and given in model and hasattr(model[given].tag, "added")):
        terms = [
            potential.name for potential in model.potentials if hasattr(potential.tag, "added")
        ]
        raise ValueError(
            f"given must name a term that potential added, one of {terms}, not {given!r}"
        )
    added: Added = model[given].tag.added
    mine, theirs = (
        own.table.columns["y"][0].values
        for own in (state.specification, added.names.labels.specification)
    )
    if not np.array_equal(mine, theirs):
        raise ValueError(
            f"given names {given!r}, a term of other data; call conditional on its model"
        )
    if not added.is_joint:
        raise ValueError(
            f"given names {given!r}, whose draws are not smooth curves, as it has coef, a bounded "
            "prior or calibrate=False; put the new x among its own targets"
        )
    return added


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
