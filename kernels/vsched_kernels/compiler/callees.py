"""What a kernel can call. These only declare; `backend` gives them types and code."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, ClassVar


class Callee:
    symbol: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"only compiled code can call {self.symbol}")


class Kernel(Callee):
    by_symbol: ClassVar[dict[str, "Kernel"]] = {}

    def __init__(self, function: Callable[..., Any], inlining: str = "") -> None:
        self.py_func, self.inlining = function, inlining
        self.symbol = f"{function.__module__}.{function.__name__}"
        while self.symbol in Kernel.by_symbol:
            self.symbol += "_"
        Kernel.by_symbol[self.symbol] = self


class Switch(Callee):
    def __init__(self, default: Kernel, modules: Sequence[ModuleType]) -> None:
        self.default, self._modules = default, modules
        self.symbol = f"{default.symbol}.switch"

    @functools.cached_property
    def cases(self) -> dict[int, Kernel]:
        name = self.default.py_func.__name__
        return {
            index: own for index, module in enumerate(self._modules) if (own := getattr(module, name, None))
        }


class Broadcast(Switch):
    """Calls every case in turn."""


class Intrinsic(Callee):
    """Instructions that `backend.instructions` writes out under this name."""

    def __init__(self, name: str) -> None:
        self.symbol = name
