"""The pandas indexes by which arguments' rows are paired."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Digest:
    """What is stored of an index: enough to tell whether another is the same."""

    size: int
    labels: str

    def __len__(self) -> int:
        return self.size

    def equals(self, other: Any) -> bool:
        """Compare with an index, as ``pandas.Index.equals`` does."""
        return self == digest_of(other)


def digest_of(index: Any) -> Digest | None:
    """Return a hash of the labels that does not depend on the type that holds them."""
    if index is None or isinstance(index, Digest):
        return index
    levels = (_canonical(index.get_level_values(k)) for k in range(index.nlevels))
    return Digest(len(index), hashlib.sha256(b"".join(levels)).hexdigest())


def _canonical(level: pd.Index) -> bytes:
    if level.dtype.kind not in "Mm":
        level = pd.Index(np.asarray(level)).infer_objects()
    if level.dtype.kind in "Mm":
        return level.as_unit("us").astype("int64").to_numpy().tobytes()
    if level.dtype.kind in "biuf":
        return level.to_numpy(float).tobytes()
    return repr(list(map(str, level))).encode()


def common_index(indexes: Mapping[str, Any]) -> Any:
    """Return the index that the arguments share, or raise if two differ."""
    present = {name: index for name, index in indexes.items() if index is not None}
    first = next(iter(present), "")
    for name, index in present.items():
        if len(index) == len(present[first]) and not present[first].equals(index):
            raise ValueError(
                f"{first} and {name} have different indexes, so their rows cannot be paired; "
                "align them, or pass .to_numpy() to pair them by position"
            )
    return present.get(first)
