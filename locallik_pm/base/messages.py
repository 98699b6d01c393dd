"""The wording of errors about users' arguments."""

import difflib
import importlib
from collections.abc import Iterable
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np

from locallik_pm.base.arrays import Ints, Mask

SHOWN_ROWS = 5


def refuse_rows(bad: Mask, name: str, what: str, remedy: str, rows: Ints | None = None) -> None:
    """Raise if any row is bad: ``y has 2 negative values (rows 14, 87), but ...``.

    `what` holds ``{s}`` where a plural ends. `rows` gives each row's position in the user's data.
    """
    if not np.any(bad):
        return
    found = np.flatnonzero(bad)
    if rows is not None and np.ndim(bad):
        found = rows[found]
    plural = "s" if found.size > 1 else ""
    listed = ", ".join(map(str, found[:SHOWN_ROWS])) + (", ..." if found.size > SHOWN_ROWS else "")
    raise ValueError(
        f"{name} has {found.size} {what.format(s=plural)} (row{plural} {listed}){remedy}"
    )


def choose(given: object, valid: Iterable[str], what: str) -> str:
    """Return the valid name that `given` spells, or raise and offer the nearest."""
    names = list(valid)
    if given in names:
        return str(given)
    spelt = {plainly(name): name for name in names}
    if isinstance(given, str) and plainly(given) in spelt:
        return spelt[plainly(given)]
    near = difflib.get_close_matches(plainly(str(given)), spelt, n=1, cutoff=0.5)
    hint = f" Did you mean {spelt[near[0]]!r}?" if near else ""
    raise ValueError(f"Unknown {what} {given!r}.{hint} Choose from: {', '.join(names)}")


def plainly(name: str) -> str:
    """Return a name without its case or punctuation."""
    return "".join(filter(str.isalnum, name.lower()))


def whole_number(value: Any, name: str, least: int) -> int:
    """Return `value` as an int, or raise unless it is whole and at least `least`."""
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def probability(value: Any, name: str) -> float:
    """Return `value` as a float, or raise unless it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.95, not {value!r}")
    return float(value)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}. "
            f'Install it with: pip install "locallik-pm[{extra}]"'
        ) from error
