"""Conditional distributions by local likelihood, as a modelling layer for PyMC."""

import importlib
from typing import TYPE_CHECKING, Any

from locallik_pm import retired

if TYPE_CHECKING:
    from locallik_pm.base.settings import options
    from locallik_pm.base.status import FitWarning
    from locallik_pm.density import LocalDensity
    from locallik_pm.families.check import check_family
    from locallik_pm.families.exponential import ExponentialFamily
    from locallik_pm.families.family import Family
    from locallik_pm.families.links import Link
    from locallik_pm.families.support import Integers, Interval
    from locallik_pm.fit import Fit
    from locallik_pm.inputs.table import Between
    from locallik_pm.model import LocalLikelihood, load
    from locallik_pm.results.predictive import Predictive
    from locallik_pm.selection import Selection, select

__version__ = "0.3.0"
__all__ = [
    "Between",
    "ExponentialFamily",
    "Family",
    "Fit",
    "FitWarning",
    "Integers",
    "Interval",
    "Link",
    "LocalDensity",
    "LocalLikelihood",
    "Predictive",
    "Selection",
    "check_family",
    "load",
    "options",
    "select",
]

# Each name is imported on first use: PyTensor and Numba take a second or two to load.
_HOMES = {
    "Between": "inputs.table",
    "ExponentialFamily": "families.exponential",
    "Family": "families.family",
    "Fit": "fit",
    "FitWarning": "base.status",
    "Integers": "families.support",
    "Interval": "families.support",
    "Link": "families.links",
    "LocalDensity": "density",
    "LocalLikelihood": "model",
    "Predictive": "results.predictive",
    "Selection": "selection",
    "check_family": "families.check",
    "load": "model",
    "options": "base.settings",
    "select": "selection",
}

retired.register()


def unpickle(kind: str, version: int, payload: Any) -> Any:
    """Open a pickle. Every one names this function, and nothing else in the package."""
    from locallik_pm.storage.pickles import opened

    home = {"density": "density", "estimator": "sklearn"}.get(kind, "model")
    return importlib.import_module(f"{__name__}.{home}").from_content(opened(version, payload))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
