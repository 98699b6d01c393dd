"""Numba decorators, and calls to a C function by its address."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from locallik_pm.compiled.pipelines import Announced, ToFragment

# A row function works on one buffer: a slot of STRIDE numbers for each input, then each output.
# CHUNK rows stay in the first-level cache, and the padding keeps slots off the same cache lines.
CHUNK, STRIDE = 256, 264
ROW_SIGNATURE = types.void(types.int64, types.CPointer(types.float64))

# Neither set assumes finite numbers: NaN and infinity tell the line search to step back.
EXACT = {"contract"}
REORDERED = {"contract", "reassoc", "nsz"}


def edition_of(package: Path) -> str:
    """Return a name for the present text of every module that compiled code can draw on.

    Those are the modules that use this one's decorators, wherever they are, and `base`.
    """
    sources = {path: path.read_bytes() for path in sorted(package.rglob("*.py"))}
    drawn_on = (
        text
        for path, text in sources.items()
        if b"locallik_pm.compiled" in text or path.parent.name in ("base", "compiled")
    )
    return hashlib.sha256(b"".join(drawn_on)).hexdigest()[:8]


EDITION = edition_of(Path(__file__).parents[1])


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        # Numba's cache goes by this name, and would not notice a change in a function's callees.
        function.__qualname__ = f"{function.__name__}_{EDITION}"
        common = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        try:
            return numba.njit(**{"cache": True, **common})(function)
        except RuntimeError:  # Numba found no folder that it can write to.
            return numba.njit(**common)(function)

    return compile_lazily


compiled = _compiler(fastmath=EXACT)
# The rest allocate nothing. Without reference counts, a slice costs no atomic operation.
entry = _compiler(fastmath=EXACT, _nrt=False)
solver = _compiler(fastmath=EXACT, _nrt=False, pipeline_class=Announced)
# Only compiled code calls these.
_private = partial(_compiler, _nrt=False, no_cpython_wrapper=True)
_fragment = partial(_private, pipeline_class=ToFragment, cache=False)
inner = _fragment(fastmath=EXACT)
summing = _fragment(fastmath=REORDERED)
inlined = _private(fastmath=EXACT, forceinline=True)


@intrinsic
def call_rows(context: Any, address: Any, size: Any, buffer: Any) -> Any:
    """Call the row function at `address` on the first `size` rows of `buffer`.

    An integer has the same type for every family, so the caller compiles once.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[2])(context, builder, arguments[2]).data
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64), data.type])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1], data])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, buffer), generate


@intrinsic(prefer_literal=True)
def address_of(context: Any, symbol: Any) -> Any:
    """Return the address of a row function that was registered under a name.

    The name is resolved when the code is loaded, so the caller can be cached on disk.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [])
        function = cgutils.get_or_insert_function(builder.module, kind, symbol.literal_value)
        return builder.ptrtoint(function, ir.IntType(64))

    return types.int64(symbol), generate


@intrinsic
def polynomial(context: Any, series: Any, x: Any) -> Any:
    """Evaluate the polynomial whose coefficients are the tuple `series`, constant first.

    Estrin's scheme is written out in full: a loop would keep the caller's from vectorising.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms, power = cgutils.unpack_tuple(builder, arguments[0]), arguments[1]
        while len(terms) > 1:
            products = [builder.fmul(term, power, flags=[*EXACT]) for term in terms[1::2]]
            sums = [builder.fadd(*pair, flags=[*EXACT]) for pair in zip(terms[::2], products)]  # noqa: B905
            terms, power = sums + terms[2 * len(sums) :], builder.fmul(power, power)
        return terms[0]

    return types.float64(series, types.float64), generate


@intrinsic
def select(context: Any, condition: Any, a: Any, b: Any) -> Any:
    """Return a if the condition holds, else b. Many branches would be slow to compile."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    kind = (
        types.boolean
        if isinstance(a, types.Boolean) and isinstance(b, types.Boolean)
        else types.float64
    )
    return kind(types.boolean, kind, kind), generate


@intrinsic
def scratch(context: Any) -> Any:
    """Return room on the stack for CHUNK numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, ir.DoubleType(), CHUNK)

    return types.CPointer(types.float64)(), generate
