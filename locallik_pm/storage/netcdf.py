"""A fit as one netCDF file: arrays as variables, and everything else as JSON in an attribute."""

import json
import os
import tempfile
from collections.abc import Mapping
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from locallik_pm.base.messages import require
from locallik_pm.base.status import OK
from locallik_pm.families.prior import describe_distribution, make_distribution
from locallik_pm.inputs.columns import zone_of
from locallik_pm.results.view import View
from locallik_pm.storage.format1 import FORMAT_1_RECORDS, migrate
from locallik_pm.storage.payload import FORMAT, RECORDS, decode, encode, fit_content, view_from

VERSION_KEY = "locallik_pm_format"
FORMATS = range(1, FORMAT + 1)  # After the first, each only adds to the one before.
SUPPLIED = ("family", "kernel", "link", "prior")
SAME_FIT = 1e-4  # A refit agrees to the solver's tolerance, and another function's is further off.


class _NeedsCodeError(TypeError):
    """A value is or holds a function."""


def _to_json(arrays: dict[str, Any], value: Any) -> Any:
    """Return JSON for a value that `encode` does not know, and move its arrays into `arrays`."""
    leaf = partial(_to_json, arrays)
    if isinstance(value, np.timedelta64 | timedelta):
        return {"duration": pd.Timedelta(value).isoformat()}
    if isinstance(value, pd.Timestamp):
        return (
            {"zoned": [value.isoformat(), zone_of(value)]}
            if value.tz
            else {"date": value.isoformat()}
        )
    if type(value) is date:
        return {"day": value.isoformat()}
    if isinstance(value, pd.Interval):
        return {"interval": [encode(v, leaf) for v in (value.left, value.right, value.closed)]}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        name = f"array{len(arrays)}"
        arrays[name] = (f"{name}_entry", value.ravel())
        return {"array": [name, value.shape]}
    if isinstance(value, set | np.ndarray | pd.Series | pd.Index):
        return encode(list(value), leaf)
    if described := describe_distribution(value):
        return {"distribution": described}
    raise _NeedsCodeError(f"Cannot store {value!r}; use text, numbers or dates as labels")


def _from_json(arrays: xr.Dataset, kind: str, content: Any) -> Any:
    def entries() -> Any:
        return decode({"tuple": content}, partial(_from_json, arrays))

    return {
        "duration": lambda: pd.Timedelta(content),
        "date": lambda: pd.Timestamp(content),
        "zoned": lambda: pd.Timestamp(content[0]).tz_convert(content[1]),
        "day": lambda: date.fromisoformat(content),
        "interval": lambda: pd.Interval(*entries()),
        "array": lambda: arrays[content[0]].values.reshape(content[1]),
        "shared": entries,  # Format 1's name for that tuple.
        "distribution": lambda: make_distribution(*content),
    }[kind]()


def write(view: View, path: str | os.PathLike[str]) -> None:
    """Write a fit. An existing file is replaced whole, or not at all."""
    require("h5netcdf", "netcdf")
    content: dict[str, Any] = fit_content(view) | {"needed": {}}
    for name in SUPPLIED:
        try:
            encode(content["options"][name], partial(_to_json, {}))
        except _NeedsCodeError:
            own = content["options"].pop(name)
            content["needed"][name] = getattr(own, "name", None) or getattr(own, "__name__", name)
    arrays: dict[str, Any] = {}
    text = json.dumps(encode(content, partial(_to_json, arrays)))
    attributes = {VERSION_KEY: FORMAT, "content": text}
    # Checksums turn a damaged number into an error.
    checked = {name: {"fletcher32": True} for name, (_, values) in arrays.items() if values.size}
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"path lies in {target.parent}, which does not exist; create it first"
        )
    # HDF5 can crash the process after a failed write, so it writes to memory alone.
    whole = xr.Dataset(arrays, attrs=attributes).to_netcdf(engine="h5netcdf", encoding=checked)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        draft.write_bytes(whole)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def read(path: str | os.PathLike[str], supplied: Mapping[str, Any]) -> View:
    """Read a fit, with the user's own functions where the file names them."""
    require("h5netcdf", "netcdf")
    source = Path(path).expanduser()
    with source.open("rb") as file:
        try:
            dataset = xr.load_dataset(file, engine="h5netcdf", phony_dims="sort")
            version = dataset.attrs.get(VERSION_KEY)
            if version in FORMATS:
                records = FORMAT_1_RECORDS if version == 1 else RECORDS
                plain = json.loads(dataset.attrs["content"])
                content = decode(plain, partial(_from_json, dataset), records)
        except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise ValueError(
                f"{source} is truncated, damaged, or not a netCDF file; save the fit again"
            ) from error
    if version is None:
        raise ValueError(f"{source} is not a saved fit; load reads only what Fit.save wrote")
    if version not in FORMATS:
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
    content["options"] |= {name: supplied[name] for name in content["needed"]}
    view = view_from(migrate(content) if version == 1 else content)
    if content["needed"]:
        _check_supplied(view, list(content["needed"]))
    return view


def _check_supplied(view: View, names: list[str]) -> None:
    """Refit one target, so that another function than the one saved cannot pass unnoticed."""
    saved = view.estimate
    some = np.flatnonzero((saved.status == OK) & ~saved.interpolated)[:1]
    again, before = view.model.estimate(saved.points[some]).coef, saved.coef[some]
    slack = SAME_FIT / 10 * abs(again).max(initial=0)
    if again.shape != before.shape or not np.allclose(again, before, SAME_FIT, slack):
        raise ValueError(
            f"The {' or '.join(names)} passed to load does not give the saved fit; pass the "
            "one that it was made with"
        )
