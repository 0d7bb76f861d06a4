"""Records and structs: memory that Python owns and kernels read and write in place.

A kernel receives a `Struct` as one pointer, however many columns hang off it. A tuple of arrays would be
copied at every call, and a structref would be reference-counted at every field access.
"""

import ctypes
import functools
import math
import mmap
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, Generic, TypeVar, get_args, get_origin, overload

import numpy as np

T = TypeVar("T")
A = TypeVar("A", bound=np.ndarray[Any, Any])

# The types of fields and items, beside `int`, which has 64 bits, `float` and `bool`. An Id is a 32-bit row
# number or tag.
Id = Annotated[int, np.int32]
I16 = Annotated[int, np.int16]
Byte = Annotated[int, np.uint8]
U16 = Annotated[int, np.uint16]
F32 = Annotated[Any, np.float32]

# A field takes this many words of a struct's header, which is the most that a converter gives.
_FIELD_WORDS = 3

_CACHE_LINE = 64
_SMALLEST_MAPPED = 1 << 20
_NO_BYTES = ctypes.c_char * 0

# Takes a value, and returns the words that stand for it in compiled code.
Converter = Callable[[Any], tuple[int, ...]]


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
        cls.dtype = np.dtype(
            [(name, dtype_of(kind)) for name, kind in cls.__annotations__.items()], align=True
        )


class Struct:
    """A bundle of integers, columns, grids and other structs, declared by annotations.

    Kernels may assign the integers. Only Python may assign the rest, and only between kernel calls.
    """

    # By name: the field's offset in the header, and its type. The header is the array of words that kernels
    # get a pointer to. It holds each integer, and the address and shape of each array or struct.
    _fields: ClassVar[dict[str, tuple[int, Any]]]
    _converters: ClassVar[dict[str, Converter]]  # by name

    def __init_subclass__(cls) -> None:
        cls._fields, cls._converters = {}, {}
        for index, (name, kind) in enumerate(cls.__annotations__.items()):
            cls._declare(name, index, kind)

    @classmethod
    def _declare(cls, name: str, index: int, kind: Any) -> None:
        offset = index * _FIELD_WORDS
        cls._fields[name] = offset, kind
        cls._converters[name] = converter(f"{cls.__name__}.{name}", kind)
        if kind is int:  # kernels change it, so it is read from the header
            setattr(cls, name, property(lambda self: self._header[offset]))

    def __init__(self) -> None:
        last_offset = max(offset for offset, _ in self._fields.values())
        header = np.zeros(last_offset + _FIELD_WORDS, np.int64)
        vars(self).update(_header=header.data, _address=_address_of(header))
        for name, (_, kind) in self._fields.items():
            if layout := _array_layout(kind):
                # The header says as much already: no items, at no address.
                vars(self)[name] = np.empty((0,) * layout[1], layout[0])
            elif kind is not int:
                setattr(self, name, kind())

    def _set(self, name: str, value: Any) -> None:
        """Write a field to the header, and keep a reference to an array or a struct to keep it alive."""
        own = vars(self)
        header = own["_header"]
        offset, kind = self._fields[name]
        if kind is int:
            header[offset] = int(value)
            return
        for at, word in enumerate(self._converters[name](value), offset):
            header[at] = word
        own[name] = value

    # Hidden from type checkers, which would otherwise accept any misspelt field.
    locals().update(__setattr__=_set)


def declare_field(owner: type[Struct], position: int, kind: type[Struct]) -> str:
    """Add a field at a position after those that a struct's class declares, and return its name."""
    name = f"added_{position}"
    if name in owner._fields:
        raise TypeError(f"{owner.__name__} already has an added field at position {position}")
    owner._declare(name, len(owner.__annotations__) + position, kind)
    return name


def zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
    """Return an array of zeros that starts on a cache line, so that no vector of a row straddles two.

    A large one gets pages of its own. Unlike memory that `calloc` reuses, they cost nothing until touched.
    """
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST_MAPPED:
        memory = np.zeros(size + _CACHE_LINE, np.uint8)
        return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)
    try:
        return np.ndarray(shape, dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes") from error


def grown(array: A, *shape: int, fill: int = 0) -> A:
    """Return the array itself if it has at least this shape, or else a larger copy, padded with `fill`.

    A dimension that grows at least doubles, so the result may be larger than was asked for.
    """
    if all(map(operator.ge, array.shape, shape)):
        return array
    size = [
        have if have >= want else max(want, 2 * have) for have, want in zip(array.shape, shape, strict=True)
    ]
    larger = zeros(size, array.dtype)
    if fill:
        larger[:] = fill
    if array.size:
        larger[tuple(map(slice, array.shape))] = array
    return larger  # type: ignore[no-any-return]


def converter(subject: str, kind: Any) -> Converter:
    """Return a function that gives a value of this type as compiled code gets it.

    That is an integer, an address, or an address and a shape. The function raises TypeError, naming the
    `subject`, for a value that compiled code would misread, since that trusts the annotation.
    """
    dtype, ndim = _array_layout(kind) or (None, 0)

    def of_array(value: Any) -> tuple[int, ...]:
        has_type = isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == ndim
        if not has_type or not value.flags.carray:
            raise TypeError(f"{subject} must be a contiguous, writable {kind}")
        return _address_of(value), *value.shape

    def of_struct(value: Any) -> tuple[int, ...]:
        if not isinstance(value, kind):
            raise TypeError(f"{subject} must be a {kind.__name__}")
        return (value._address,)

    if ndim:
        return of_array
    return of_struct if is_a(kind, Struct) else lambda value: (int(value),)


def _address_of(array: Any) -> int:
    """Return where a writable array's items are. This takes a fifth of the time of `array.ctypes.data`."""
    return ctypes.addressof(_NO_BYTES.from_buffer(array))


def word_count(kind: Any) -> int:
    """Return how many integers a `converter` gives for a value of this type."""
    return 1 + dimensions(kind) if _array_layout(kind) else 1


@functools.cache
def _array_layout(kind: Any) -> tuple[np.dtype[Any], int] | None:
    """Return the dtype and the number of dimensions of a Column or a Grid, or None for any other type."""
    return (dtype_of(get_args(kind)[0]), dimensions(kind)) if get_origin(kind) in (Column, Grid) else None


def dimensions(kind: Any) -> int:
    """Return 2 for a Grid and 1 for a Column."""
    return 2 if get_origin(kind) is Grid else 1


def dtype_of(kind: Any) -> np.dtype[Any]:
    """Return NumPy's type for the annotation of a field or an item."""
    if get_origin(kind) is Annotated:
        kind = get_args(kind)[1]
    if is_a(kind, Record):
        kind = kind.dtype
    return np.dtype(np.int64 if kind is int else kind)


def is_a(kind: Any, base: type) -> bool:
    """Return whether an annotation is a subclass of `base`."""
    return isinstance(kind, type) and issubclass(kind, base)
