"""Teaches Numba the types that `layout` declares, and how to read and write a struct's fields."""

# mypy: allow-untyped-calls, allow-untyped-decorators

import functools
from collections.abc import Sequence
from typing import Any, get_args, get_origin

from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import register_model
from numba.np.numpy_support import from_dtype

from vsched_kernels.compiler.layout import Column, Grid, Struct, dimensions, dtype_of, is_a, word_count

WORD = ir.IntType(64)


@functools.cache
def numba_type(kind: Any) -> Any:
    """Return the Numba type that an annotation stands for."""
    if kind is None:
        return types.none
    if kind is range:
        return types.range_state64_type
    if is_a(kind, Struct):
        return _StructType(kind)
    if get_origin(kind) is tuple:
        return types.BaseTuple.from_types([numba_type(item) for item in get_args(kind)])
    if get_origin(kind) in (Column, Grid):
        return types.Array(numba_type(get_args(kind)[0]), dimensions(kind), "C")
    return from_dtype(dtype_of(kind))


def from_words(context: Any, builder: Any, kind: Any, words: Sequence[Any]) -> Any:
    """Generate the value for which a `layout.converter` gave these words."""
    if kind is int:
        return words[0]
    if is_a(kind, Struct):
        return builder.inttoptr(words[0], WORD.as_pointer())
    model = context.data_model_manager[numba_type(kind)]
    array = model.get_value_type()(None)
    stride = WORD(dtype_of(get_args(kind)[0]).itemsize)
    data = builder.inttoptr(words[0], array.type.elements[model.get_field_position("data")])
    array = builder.insert_value(array, data, model.get_field_position("data"))
    array = builder.insert_value(array, stride, model.get_field_position("itemsize"))
    items = WORD(1)
    for axis in reversed(range(dimensions(kind))):
        length = words[1 + axis]
        array = builder.insert_value(array, length, [model.get_field_position("shape"), axis])
        array = builder.insert_value(array, stride, [model.get_field_position("strides"), axis])
        stride = builder.mul(stride, length)
        items = builder.mul(items, length)
    return builder.insert_value(array, items, model.get_field_position("nitems"))


class _StructType(types.Type):
    """Numba's type for a subclass of `Struct`."""

    def __init__(self, struct: type[Struct]) -> None:
        self.struct = struct
        super().__init__(f"Struct[{struct.__module__}.{struct.__name__}]")


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    """Says that a struct is passed as a pointer to its header."""

    def __init__(self, manager: Any, struct: _StructType) -> None:
        super().__init__(manager, struct, WORD.as_pointer())


@infer_getattr
class _StructFields(AttributeTemplate):
    """Gives Numba the type of each field."""

    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:  # type: ignore[override]
        field = struct.struct._fields.get(name)
        return field and numba_type(field[1])


def load_field(context: Any, builder: Any, struct: _StructType, header: Any, name: str) -> Any:
    """Generate a read of a struct's field."""
    offset, kind = struct.struct._fields[name]
    if kind is int:
        return builder.load(builder.gep(header, [WORD(offset)], inbounds=True))

    def constant(index: int) -> Any:
        # Addresses never change during a call. Saying so lets LLVM lift these loads out of loops.
        word = builder.load(builder.gep(header, [WORD(offset + index)], inbounds=True))
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    return from_words(context, builder, kind, [constant(index) for index in range(word_count(kind))])


lower_getattr_generic(_StructType)(load_field)


@lower_setattr_generic(_StructType)
def _store_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    """Generate a write to a struct's field, which must be an integer."""
    offset, kind = signature.args[0].struct._fields[name]
    if kind is not int:
        raise TypeError(f"a kernel cannot assign {name}: it is not an integer")
    value = context.cast(builder, args[1], signature.args[1], types.int64)
    builder.store(value, builder.gep(args[0], [WORD(offset)], inbounds=True))
