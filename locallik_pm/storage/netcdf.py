"""A fit as one netCDF file: arrays as variables, and everything else as JSON in an attribute."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from locallik_pm.base.messages import require
from locallik_pm.base.status import OK
from locallik_pm.families.family import Family
from locallik_pm.families.prior import describe_distribution, make_distribution
from locallik_pm.fitting.estimate import Estimate, estimate
from locallik_pm.inputs.columns import Coding, Column
from locallik_pm.inputs.specification import Specification, specify
from locallik_pm.inputs.table import Table
from locallik_pm.inputs.targets import Conditions
from locallik_pm.problems.problem import Shared
from locallik_pm.results.view import View
from locallik_pm.smoothing.geometry import Smoothing
from locallik_pm.tuning.adaptive import Stretch

FORMAT, VERSION_KEY = 1, "locallik_pm_format"
RECORDS: dict[str, Any] = {
    kind.__name__: kind for kind in (Coding, Column, Conditions, Smoothing, Stretch, Table)
}
SUPPLIED = ("family", "kernel", "link", "prior")


class Stored(NamedTuple):
    """What a file holds."""

    specification: Specification
    choices: Mapping[str, Any]
    targets: Sequence[Column]
    arrays: Mapping[str, Any]
    conditions: Conditions


class _NeedsCodeError(TypeError):
    """A value is or holds a function."""


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """Return JSON for a value, and move its arrays into `arrays`."""
    if isinstance(value, np.timedelta64 | timedelta):
        return {"duration": pd.Timedelta(value).isoformat()}
    if isinstance(value, pd.Timestamp):
        return {"date": value.isoformat()}
    if isinstance(value, pd.Interval):
        return {
            "interval": [_encode(part, arrays) for part in (value.left, value.right, value.closed)]
        }
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        name = f"array{len(arrays)}"
        arrays[name] = (f"{name}_entry", value.ravel())
        return {"array": [name, value.shape]}
    if isinstance(value, Shared):
        return {"shared": [_encode(entry, arrays) for entry in value]}
    if type(value) in RECORDS.values():
        return {
            "record": [
                type(value).__name__,
                {f.name: _encode(getattr(value, f.name), arrays) for f in fields(value) if f.repr},
            ]
        }
    if isinstance(value, Mapping):
        return {"dict": {str(key): _encode(entry, arrays) for key, entry in value.items()}}
    if isinstance(value, list | tuple | set | np.ndarray | pd.Series | pd.Index):
        return {
            "tuple" if isinstance(value, tuple) else "list": [
                _encode(entry, arrays) for entry in value
            ]
        }
    if isinstance(value, Family) and value.recipe:
        return value.name
    if described := describe_distribution(value):
        return {"distribution": described}
    raise _NeedsCodeError(f"Cannot store {value!r}; use text, numbers or dates as labels")


def _decode(value: Any, arrays: xr.Dataset) -> Any:
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()

    def each(entries: Any) -> Any:
        return (
            {k: _decode(v, arrays) for k, v in entries.items()}
            if isinstance(entries, dict)
            else [_decode(v, arrays) for v in entries]
        )

    return {
        "duration": pd.Timedelta,
        "date": pd.Timestamp,
        "interval": lambda c: pd.Interval(*each(c)),
        "array": lambda c: arrays[c[0]].values.reshape(c[1]),
        "shared": lambda c: Shared(*each(c)),
        "record": lambda c: RECORDS[c[0]](**each(c[1])),
        "dict": each,
        "list": each,
        "tuple": lambda c: tuple(each(c)),
        "distribution": lambda c: make_distribution(*c),
    }[kind](content)


def write(view: View, path: str | os.PathLike[str]) -> None:
    """Write a fit. An existing file is replaced whole, or not at all."""
    require("h5netcdf", "netcdf")
    specification, fitted = view.labels.specification, view.estimate
    options, needed = dict(specification.options), {}
    for name in SUPPLIED:
        try:
            _encode(options[name], {})
        except _NeedsCodeError:
            own = options.pop(name)
            needed[name] = getattr(own, "name", None) or getattr(own, "__name__", name)
    choices = fitted.problem.choices
    choices["smoothing"] = replace(choices["smoothing"], kernel=None)
    content = {
        "table": specification.table,
        "options": options,
        "needed": needed,
        "choices": choices,
        "targets": view.labels.columns,
        "arrays": fitted.arrays,
        "conditions": view.conditions,
    }
    arrays: dict[str, Any] = {}
    attributes = {VERSION_KEY: FORMAT, "content": json.dumps(_encode(content, arrays))}
    # Checksums turn a damaged number into an error.
    checked = {name: {"fletcher32": True} for name, (_, values) in arrays.items() if values.size}
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"path lies in {target.parent}, which does not exist; create it first"
        )
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        xr.Dataset(arrays, attrs=attributes).to_netcdf(draft, engine="h5netcdf", encoding=checked)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def read(path: str | os.PathLike[str], supplied: Mapping[str, Any]) -> Stored:
    """Read a fit, with the user's own functions where the file names them."""
    require("h5netcdf", "netcdf")
    source = Path(path).expanduser()
    with source.open("rb") as file:
        try:
            dataset = xr.load_dataset(file, engine="h5netcdf", phony_dims="sort")
            version = dataset.attrs.get(VERSION_KEY)
            content = (
                _decode(json.loads(dataset.attrs["content"]), dataset) if version == FORMAT else {}
            )
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise ValueError(
                f"{source} is truncated, damaged, or not a netCDF file; save the fit again"
            ) from error
    if version is None:
        raise ValueError(f"{source} is not a saved fit; load reads only what Fit.save wrote")
    if version != FORMAT:
        raise ValueError(
            f"{source} has format {version}, newer than this release's {FORMAT}; upgrade "
            "locallik-pm"
        )
    for name, value in supplied.items():
        if name in content["needed"] and value is None:
            raise ValueError(
                f"{source} was fitted with your own {name}, {content['needed'][name]!r}, "
                f"which a file cannot hold; pass it as load(path, {name}=...)"
            )
        if name not in content["needed"] and value is not None:
            raise ValueError(f"{source} holds its own {name}; leave {name}= out")
    options = content["options"] | {name: supplied[name] for name in content["needed"]}
    specification = specify(content["table"], options)
    choices = content["choices"]
    choices["smoothing"] = replace(
        choices["smoothing"], kernel=specification.problem.smoothing.kernel
    )
    stored = Stored(
        specification, choices, content["targets"], content["arrays"], content["conditions"]
    )
    if content["needed"]:
        _check_supplied(stored, list(content["needed"]))
    return stored


def _check_supplied(stored: Stored, names: list[str]) -> None:
    """Refit one target, so that another function than the one saved cannot pass unnoticed."""
    problem = replace(stored.specification.problem, **stored.choices)
    saved = Estimate(problem, **stored.arrays)
    some = np.flatnonzero((saved.status == OK) & ~saved.interpolated)[:1]
    again = estimate(problem, saved.points[some]).coef
    if again.shape != saved.coef[some].shape or not np.allclose(
        again, saved.coef[some], rtol=1e-4, atol=1e-5 * abs(again).max(initial=0)
    ):
        raise ValueError(
            f"The {' or '.join(names)} passed to load does not give the saved fit; pass the "
            "one that it was made with"
        )
