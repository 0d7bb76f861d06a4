"""The kinds of thing that a kernel can call. These classes only declare them; `backend` generates code."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, ClassVar


class Callee:
    """Something that compiled code can call."""

    symbol: str  # its name in LLVM's modules

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"only compiled code can call {self.symbol}")


class Kernel(Callee):
    """A Python function that is compiled for the types in its annotations."""

    by_symbol: ClassVar[dict[str, "Kernel"]] = {}  # every kernel, so that the linker can follow calls

    def __init__(self, function: Callable[..., Any], inlining: str = "") -> None:
        if len(function.__annotations__) != function.__code__.co_argcount + 1:
            raise TypeError(f"kernel {function.__name__} needs a type for each parameter and for its result")
        self.py_func = function
        self.inlining = inlining  # an LLVM attribute, or empty to let LLVM decide
        self.symbol = f"{function.__module__}.{function.__name__}"
        while self.symbol in Kernel.by_symbol:
            self.symbol += "_"
        Kernel.by_symbol[self.symbol] = self


class SharedKernel(Kernel):
    """A kernel that Python can also call, in which case it runs as the plain function."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)


class Switch(Callee):
    """Calls one module's kernel of a given name, chosen by the module's index at run time."""

    def __init__(self, default: Kernel, modules: Sequence[ModuleType]) -> None:
        self.default = default
        self._modules = modules
        self.symbol = f"{default.symbol}.switch"

    @functools.cached_property
    def cases(self) -> dict[int, Kernel]:
        """The kernels by the index of their module, for the modules that have one."""
        name = self.default.py_func.__name__
        return {
            index: getattr(module, name)
            for index, module in enumerate(self._modules)
            if hasattr(module, name)
        }


class Broadcast(Switch):
    """Calls every case in turn."""


class FieldGetter(Callee):
    """Reads a field that was added to a struct after its class was declared. Python can call it too."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner = owner  # a subclass of Struct
        self.name = name
        self.symbol = f"{owner.__module__}.{owner.__name__}.{name}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(args[0], self.name)


class Intrinsic(Callee):
    """Instructions that the function of this name in `backend.instructions` writes out."""

    def __init__(self, name: str) -> None:
        self.symbol = name
