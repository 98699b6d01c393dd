"""The migration from what release 0.2.0 wrote: netCDF format 1, and pickles of its own classes."""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from locallik_pm.inputs.indexes import digest_of
from locallik_pm.inputs.options import Options
from locallik_pm.inputs.specification import specify
from locallik_pm.smoothing.geometry import Smoothing
from locallik_pm.storage.payload import RECORDS
from locallik_pm.tuning.adaptive import Stretch


def _stretch(anchors: Any, **rest: Any) -> Stretch:
    return Stretch(anchors, **rest)


FORMAT_1_RECORDS = RECORDS | {"Stretch": _stretch}


def estimate_arrays(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arrays of an estimate under their present names."""
    kept = {name: arrays[name] for name in ("points", "status", "coef", "interpolated")}
    return kept | {"radius": arrays["radius"][:, None], "n_eff": arrays["rows"][:, None]}


def migrate(old: Mapping[str, Any]) -> dict[str, Any]:
    """Return the content of a model or a fit, whose one window becomes one local term."""
    content = {name: value for name, value in old.items() if value} | {"index": None}
    if "arrays" in old:
        content["arrays"] = estimate_arrays(old["arrays"])
    if choices := old["choices"]:
        term = specify(old["table"], Options(**old["options"])).plan.first_candidate()
        term = replace(term, smoothing=choices["smoothing"], penalty=choices["penalty"], powers=())
        shared = choices["shared"]
        content["choices"] = (term,), shared and (*shared, np.zeros(len(shared[1]))), ()
    return content


def _pickled_content(table: Any, options: Any, choices: Any, stream: Any = ()) -> dict[str, Any]:
    """Return a model's content from the records that `locallik_pm.retired` stands in for."""
    if choices:
        fields = vars(choices["smoothing"])
        stretch = fields["stretch"] and _stretch(**vars(fields["stretch"]))
        choices = choices | {"smoothing": Smoothing(**fields | {"stretch": stretch})}
    table = replace(table, index=digest_of(table.index))
    return migrate({"table": table, "options": options, "choices": choices, "stream": stream})


def pickled_model(table: Any, rest: bytes) -> dict[str, Any]:
    """Return the content of a pickled model."""
    options, choices, *stream = pickle.loads(rest)
    return _pickled_content(table, options, choices, stream)


def pickled_density(specification: Any, problem: Any) -> dict[str, Any]:
    """Return the content of a pickled density, with its cells if it had made them."""
    options = specification.options | {"family": "poisson"}
    content = _pickled_content(specification.table, options, problem and vars(problem))
    if problem:
        rows = problem.observations
        cells = rows.order.argsort()[specification.table.columns["x"][0].values.size :]
        content["cells"] = rows.geometry.columns[:, cells], rows.offsets[0][cells]
    return content
