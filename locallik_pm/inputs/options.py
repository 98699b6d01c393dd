"""A model's arguments that have no rows, as the user gave them."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Options:
    """The fields are those of `LocalLikelihood`, and are checked where they are read."""

    family: Any = "normal"
    degree: Any = None
    span: Any = None
    neighbors: Any = None
    bandwidth: Any = None
    kernel: Any = "tricube"
    scale: Any = True
    shared: Any = None
    link: Any = None
    prior: Any = None
    period: Any = None
    borrow: Any = None
    distance: str = "euclidean"
    adaptive: bool = False
    penalty: Any = None
    exact: bool = False
    serial: bool | None = None
    formula: tuple[str, ...] | None = None
    named: dict[str, str] | None = None  # With a formula: the column that each argument named.

    def __post_init__(self) -> None:
        # The caller may change a container afterwards.
        for name, value in vars(self).items():
            if isinstance(value, dict | list | np.ndarray):
                object.__setattr__(self, name, copy.copy(value))
