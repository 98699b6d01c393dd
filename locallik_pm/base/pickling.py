"""Pickles of frozen dataclasses that hold their fields alone."""

from dataclasses import fields
from typing import Any


class FromFields:
    """Leaves out cached values, and gives a field that a pickle lacks its default."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.init}

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        self.__init__(**{f.name: state[f.name] for f in fields(self) if f.init and f.name in state})
