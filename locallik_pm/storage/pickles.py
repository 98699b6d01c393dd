"""Pickles: one versioned plain payload, which `locallik_pm.unpickle` opens."""

import pickle
from typing import Any

import cloudpickle

import locallik_pm
from locallik_pm.storage.payload import FORMAT, decode, encode


def _leaf(value: Any) -> Any:
    # Plain pickle refuses a lambda, and a graph that holds one.
    is_code = callable(value) or hasattr(value, "owner")
    return {"code": cloudpickle.dumps(value)} if is_code else {"object": value}


def reduced(kind: str, content: Any) -> tuple[Any, ...]:
    """Return what ``__reduce__`` should, for one of the kinds that `locallik_pm.unpickle` knows."""
    return locallik_pm.unpickle, (kind, FORMAT, encode(content, _leaf))


def opened(version: int, payload: Any) -> Any:
    """Return the content of a payload."""
    if version > FORMAT:
        raise ValueError(
            f"This pickle has format {version}, newer than {FORMAT}; upgrade locallik-pm"
        )
    return decode(payload, lambda kind, value: pickle.loads(value) if kind == "code" else value)
