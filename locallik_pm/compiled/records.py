"""Passing named tuples to compiled functions by reference.

Numba passes a tuple as all of its scalars, hundreds for ours. That made each call slow, and
tripled the time to compile.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """The Numba type of a pointer to a named tuple, whose fields read as the tuple's do."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"Reference({record})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """Keep symbol names short."""
        return f"Reference_{self.record.instance_class.__name__}", ()

    def field(self, name: str) -> tuple[int, Any]:
        """Return a field's position and type. A tuple inside is a reference too."""
        position = self.record.fields.index(name)
        kind = self.record[position]
        return position, Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(Reference)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.record).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        return kind.field(name)[1] if name in kind.record.fields else None


@lower_getattr_generic(Reference)
def _read(context: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    position, field = kind.field(name)
    address = cgutils.gep_inbounds(builder, pointer, 0, position)
    return address if isinstance(field, Reference) else builder.load(address)


@intrinsic
def refer(context: Any, record: Any) -> Any:
    """Return a reference to an argument, valid until the calling function returns.

    Use it only in functions that count no references: see `locallik_pm.compiled.jit`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Reference(record)(record), generate
