"""Sending frozen dataclasses to workers."""

from dataclasses import fields
from typing import Any


class FromFields:
    """Leaves cached values, which can hold compiled code, out of a pickle."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
