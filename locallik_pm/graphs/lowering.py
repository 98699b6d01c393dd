"""A graph of scalars as a C function that loops over rows."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import binding

from locallik_pm.base.arrays import Floats
from locallik_pm.compiled.jit import CHUNK, ROW_SIGNATURE, STRIDE, call_rows, entry
from locallik_pm.compiled.vectors import copy
from locallik_pm.graphs import backend
from locallik_pm.graphs.ops import Tensor
from locallik_pm.graphs.source import write_source

_COMPILED: dict[str, Any] = {}
_LOCK = threading.RLock()


class RowFunction:
    """A compiled function from input slots to output slots. Equal graphs share one compilation."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.inputs, self.outputs = len(inputs), len(outputs)
        source, borrowed = write_source(inputs, outputs)
        self.symbol = backend.fingerprint(source)
        with _LOCK:
            if self.symbol not in _COMPILED:
                _COMPILED[self.symbol] = backend.compile_source(source, ROW_SIGNATURE, borrowed)
                binding.add_symbol(self.symbol, _COMPILED[self.symbol].address)
        self.address: int = _COMPILED[self.symbol].address

    def __call__(self, *columns: Any) -> Floats:
        """Evaluate on arrays that broadcast. The result has one leading entry per output."""
        shape = np.broadcast_shapes(*map(np.shape, columns))
        table = np.empty((self.inputs, *shape))
        for slot, column in enumerate(columns):
            table[slot] = column
        result = np.empty((self.outputs, *shape))
        flat = table.reshape(self.inputs, -1), result.reshape(self.outputs, -1)
        _run(self.address, *flat, np.empty((self.inputs + self.outputs, STRIDE)))
        return result


@entry
def _run(address: int, table: Floats, result: Floats, work: Floats) -> None:
    for start in range(0, table.shape[1], CHUNK):
        size = min(CHUNK, table.shape[1] - start)
        for slot in range(len(table)):
            copy(table[slot, start:], work[slot], size)
        call_rows(address, size, work)
        for slot in range(len(result)):
            copy(work[len(table) + slot], result[slot, start:], size)
