"""Stand-ins for the classes that pickles of release 0.2.0 name, and that are no longer there.

They only receive what was pickled, which `locallik_pm.storage.format1` then reads.
"""

import sys
from types import ModuleType
from typing import Any


class _Record:
    """Takes the fields of a dataclass as attributes."""


class _Tuple:
    """Turns a named tuple into a plain one."""

    def __new__(cls, *values: Any) -> Any:
        return values


class _GlobalTest:
    def __new__(cls, *values: Any) -> Any:
        from locallik_pm.inference.global_test import GlobalTest

        return GlobalTest(*values)


STAND_INS: dict[str, dict[str, type]] = {
    "adaptive": {"Stretch": _Record},
    "diagnostics": {"GlobalTest": _GlobalTest},
    "estimate": {"Estimate": _Record},
    "problem": {"Observations": _Record, "Problem": _Record, "Shared": _Tuple},
    "reporting": {},
    "reporting.labels": {"Labels": _Record},
    "search": {"Open": _Tuple},
    "smoothing.space": {"Geometry": _Record, "Smoothing": _Record},
}


def register() -> None:
    """Put the stand-ins where pickle will look for them."""
    for name, classes in STAND_INS.items():
        module = sys.modules[f"locallik_pm.{name}"] = ModuleType(f"locallik_pm.{name}")
        vars(module).update(classes)
