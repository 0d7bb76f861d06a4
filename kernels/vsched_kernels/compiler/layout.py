"""Records and structs: memory that Python owns and kernels read and write in place.

A kernel receives a `Struct` as one pointer, however many columns hang off it. A tuple of arrays would be
copied at every call, and a structref would be reference-counted at every field access.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

import functools
import operator
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Generic, TypeVar, get_args, get_origin, overload

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, register_model, unbox
from numba.np.numpy_support import from_dtype

T = TypeVar("T")
A = TypeVar("A", bound=np.ndarray[Any, Any])

Id = Annotated[int, np.int32]
I16 = Annotated[int, np.int16]
Byte = Annotated[int, np.uint8]
U16 = Annotated[int, np.uint16]

_WORD = ir.IntType(64)
# A field takes three words of a struct's header: a value or an address, then an array's dimensions.
_FIELD_WORDS = 3


class Column(np.ndarray[Any, Any], Generic[T]):
    """Annotates a contiguous one-dimensional array of T. Never instantiated."""

    __class_getitem__ = vars(Generic)["__class_getitem__"]

    @overload  # type: ignore[override]
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> "Column[T]": ...
    @overload
    def __getitem__(self, index: str | np.ndarray[Any, Any]) -> np.ndarray[Any, Any]: ...
    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Iterator[T]:  # type: ignore[override]
        raise NotImplementedError


class Grid(np.ndarray[Any, Any], Generic[T]):
    """Annotates a contiguous two-dimensional array of T. Never instantiated."""

    __class_getitem__ = vars(Generic)["__class_getitem__"]

    @overload  # type: ignore[override]
    def __getitem__(self, index: int) -> Column[T]: ...
    @overload
    def __getitem__(self, index: tuple[int, int]) -> T: ...
    @overload
    def __getitem__(self, index: Any) -> Any: ...
    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError


class Record:
    """Declares one row of a table by its annotated fields. Kernels get rows by reference."""

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        cls.dtype = np.dtype([(name, _dtype(kind)) for name, kind in cls.__annotations__.items()], align=True)


class Struct:
    """A bundle of integers, columns, grids and other structs, declared by annotations.

    Kernels may assign the integers. Only Python may assign the rest, and only between kernel calls.
    """

    _fields: ClassVar[dict[str, tuple[int, Any]]]

    def __init_subclass__(cls) -> None:
        cls._fields = {
            name: (index * _FIELD_WORDS, kind)
            for index, (name, kind) in enumerate(cls.__annotations__.items())
        }
        cls._numba_type_ = _StructType(cls)  # type: ignore[attr-defined]

    def __init__(self) -> None:
        header = np.zeros(len(self._fields) * _FIELD_WORDS, np.int64)
        vars(self).update(_header=header, _address=header.ctypes.data)
        for name, (_, kind) in self._fields.items():
            if layout := _array_layout(kind):
                # The header says as much already: no items, at no address.
                vars(self)[name] = np.empty((0,) * layout[1], layout[0])
            elif kind is not int:
                setattr(self, name, kind())

    def _get(self, name: str) -> int:
        if name not in self._fields:
            raise AttributeError(name)
        return int(vars(self)["_header"][self._fields[name][0]])

    def _set(self, name: str, value: Any) -> None:
        header, (offset, kind) = vars(self)["_header"], self._fields[name]
        if kind is int:
            header[offset] = value
            return
        check(type(self).__name__, name, value, kind)
        if isinstance(value, np.ndarray):
            header[offset : offset + 1 + value.ndim] = value.ctypes.data, *value.shape
        else:
            header[offset] = vars(value)["_address"]
        vars(self)[name] = value

    # Hidden from type checkers, which would otherwise accept any misspelt field.
    locals().update(__getattr__=_get, __setattr__=_set)


def grown(array: A, *shape: int, fill: int = 0) -> A:
    """The array itself if it has at least this shape, or else a larger copy, padded with `fill`."""
    if all(map(operator.ge, array.shape, shape)):
        return array
    size = [
        have if have >= want else max(want, 2 * have) for have, want in zip(array.shape, shape, strict=True)
    ]
    larger: Any = np.full(size, fill, array.dtype) if fill else np.zeros(size, array.dtype)
    if array.size:
        larger[tuple(map(slice, array.shape))] = array
    return larger  # type: ignore[no-any-return]


def check(owner: str, name: str, value: Any, kind: Any) -> None:
    """Reject an array or struct that compiled code, which trusts the annotation, would misread."""
    if expected := _array_layout(kind):
        if (
            not isinstance(value, np.ndarray)
            or (value.dtype, value.ndim, value.flags.c_contiguous) != expected
        ):
            raise TypeError(f"{owner}.{name} must be a contiguous {kind}")
    elif _is(kind, Struct) and not isinstance(value, kind):
        raise TypeError(f"{owner}.{name} must be a {kind.__name__}")


@functools.cache
def _array_layout(kind: Any) -> tuple[np.dtype[Any], int, bool] | None:
    return (
        (_dtype(get_args(kind)[0]), _dimensions(kind), True) if get_origin(kind) in (Column, Grid) else None
    )


def _dimensions(kind: Any) -> int:
    return 2 if get_origin(kind) is Grid else 1


def _dtype(kind: Any) -> np.dtype[Any]:
    if get_origin(kind) is Annotated:
        kind = get_args(kind)[1]
    return np.dtype(np.int64 if kind is int else getattr(kind, "dtype", kind) if _is(kind, Record) else kind)


def _is(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


@functools.cache
def numba_type(kind: Any) -> Any:
    """The Numba type that an annotation stands for."""
    if kind is None:
        return types.none
    if kind is range:
        return types.range_state64_type
    if _is(kind, Struct):
        return kind._numba_type_
    if get_origin(kind) is tuple:
        return types.BaseTuple.from_types([numba_type(item) for item in get_args(kind)])
    if get_origin(kind) in (Column, Grid):
        return types.Array(numba_type(get_args(kind)[0]), _dimensions(kind), "C")
    return from_dtype(_dtype(kind))


class _StructType(types.Type):
    def __init__(self, struct: type[Struct]) -> None:
        self.struct = struct
        super().__init__(f"Struct[{struct.__module__}.{struct.__name__}]")


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: _StructType) -> None:
        super().__init__(manager, struct, _WORD.as_pointer())


@infer_getattr
class _StructFields(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:  # type: ignore[override]
        field = struct.struct._fields.get(name)
        return field and numba_type(field[1])


@lower_getattr_generic(_StructType)
def _load_field(context: Any, builder: Any, struct: _StructType, header: Any, name: str) -> Any:
    offset, kind = struct.struct._fields[name]
    if kind is int:
        return builder.load(builder.gep(header, [_WORD(offset)], inbounds=True))

    def constant(index: int) -> Any:
        # Addresses never change during a call. Saying so lets LLVM lift these loads out of loops.
        word = builder.load(builder.gep(header, [_WORD(offset + index)], inbounds=True))
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    if _is(kind, Struct):
        return builder.inttoptr(constant(0), _WORD.as_pointer())
    model = context.data_model_manager[numba_type(kind)]
    array = model.get_value_type()(None)
    stride = _WORD(_dtype(get_args(kind)[0]).itemsize)
    data = builder.inttoptr(constant(0), array.type.elements[model.get_field_position("data")])
    array = builder.insert_value(array, data, model.get_field_position("data"))
    array = builder.insert_value(array, stride, model.get_field_position("itemsize"))
    items = _WORD(1)
    for axis in reversed(range(_dimensions(kind))):
        length = constant(1 + axis)
        array = builder.insert_value(array, length, [model.get_field_position("shape"), axis])
        array = builder.insert_value(array, stride, [model.get_field_position("strides"), axis])
        stride, items = builder.mul(stride, length), builder.mul(items, length)
    return builder.insert_value(array, items, model.get_field_position("nitems"))


@lower_setattr_generic(_StructType)
def _store_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    offset, kind = signature.args[0].struct._fields[name]
    if kind is not int:
        raise TypeError(f"a kernel cannot assign {name}: it is not an integer")
    value = context.cast(builder, args[1], signature.args[1], types.int64)
    builder.store(value, builder.gep(args[0], [_WORD(offset)], inbounds=True))


@unbox(_StructType)
def _unbox_struct(struct: _StructType, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "_address")
    header = c.builder.inttoptr(c.pyapi.long_as_longlong(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(header)
