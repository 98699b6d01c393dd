"""Every use of PyTensor's Numba and JAX backends, whose functions are not a public API."""

import hashlib
import math
import os
from functools import cache
from typing import Any

import numba
import numpy as np
from pytensor.link.numba import cache as disk

from locallik_pm.compiled import elementary, jit, quadrature, special, tweedie, vectors

NAMESPACE = {
    "__name__": __name__,
    "math": math,
    "np": np,
    "inf": np.inf,
    "nan": np.nan,
    "elementary": elementary,
    "jit": jit,
    "quadrature": quadrature,
    "special": special,
    "tweedie": tweedie,
    "vectors": vectors,
}


def fingerprint(source: str) -> str:
    """Return a name that changes with the source, and with any function that it may call."""
    return "locallik_" + hashlib.sha256((jit.EDITION + source).encode()).hexdigest()[:32]


def compile_source(source: str, signature: Any = None, borrowed: Any = None) -> Any:
    """Compile the function ``generated`` in `source`, to C if it has a signature.

    The result is cached on disk, unless it calls functions `borrowed` from PyTensor.
    """
    cached = not borrowed and os.access(disk.NUMBA_CACHE_PATH, os.W_OK)
    function = disk.compile_numba_function_src(
        source, "generated", NAMESPACE | (borrowed or {}), cache_key=fingerprint(source)
    )
    cached = cached and disk.config.numba__cache
    flags = {"cache": cached, "error_model": "numpy", "fastmath": jit.EXACT}
    return (numba.cfunc(signature, **flags) if signature else numba.njit(**flags))(function)


@cache
def scalar_function(op: Any) -> tuple[Any, str]:
    """Return a `NumbaOp` as a Numba function of scalars, and its cache key."""
    names = [f"x{i}" for i in range(op.nin)]
    result = ", ".join(f"out[{i}]" for i in range(op.nout)) if op.nout > 1 else "out"
    source = (
        f"def generated({', '.join(names)}):\n    out = {op.source(names)}\n    return {result}"
    )
    return compile_source(source), fingerprint(source)


def borrow(node: Any) -> Any:
    """Return PyTensor's own Numba function for an elementwise node."""
    from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key
    from pytensor.scalar import get_scalar_type

    op = node.op.scalar_op
    scalars = [get_scalar_type(value.dtype)() for value in node.inputs]
    return numba_funcify_and_cache_key(op, node=op.make_node(*scalars))[0]


@cache
def teach_pytensor(kind: type) -> None:
    """Let PyMC compile a kind of operation. The dispatcher is slow to import, so this waits."""
    from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

    register_funcify_and_cache_key(kind)(lambda op, **_: scalar_function(op))


@cache
def teach_jax(kind: type, translate: Any) -> None:
    """Let PyMC's JAX samplers run a kind of operation, as the function that `translate` gives."""
    from pytensor.link.jax.dispatch import jax_funcify

    jax_funcify.register(kind)(lambda op, **_: translate(op))
