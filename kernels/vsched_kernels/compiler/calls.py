"""How one kernel calls another: by name, so that each can be lowered without the others.

A kernel returns its result and an exception, or null, in registers. LLVM drops the exception, and the
callers' checks of it, from every kernel that cannot raise one.
"""

# mypy: allow-untyped-calls

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, ClassVar

from llvmlite import ir
from numba.core import callconv, cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate

from vsched_kernels.compiler.layout import numba_type


class Callee:
    """What a kernel can call."""

    symbol: str

    @property
    def signature(self) -> Any:
        raise NotImplementedError

    def emit_call(self, context: Any, builder: Any, args: Any) -> Any:
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"only compiled code can call {self.symbol}")

    @functools.cached_property
    def _numba_type_(self) -> Any:
        # Numba asks for this when it first compiles a caller, so a warm start registers nothing.
        signature = self.signature

        def generic(template: Any, args: Any, keywords: Any) -> Any:
            return signature if len(args) == len(signature.args) and not keywords else None

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return self.emit_call(context, builder, args)

        cpu_target.target_context.insert_func_defn([(generate, self.symbol, signature.args)])
        return types.Function(
            type(self.symbol, (AbstractTemplate,), {"key": self.symbol, "generic": generic})
        )


class Kernel(Callee):
    by_symbol: ClassVar[dict[str, "Kernel"]] = {}

    def __init__(self, function: Callable[..., Any], inlining: str = "", from_python: bool = False) -> None:
        self.py_func, self.inlining, self.from_python = function, inlining, from_python
        self.symbol = f"{function.__module__}.{function.__name__}"
        while self.symbol in Kernel.by_symbol:
            self.symbol += "_"
        Kernel.by_symbol[self.symbol] = self

    @functools.cached_property
    def signature(self) -> Any:
        *args, result = map(numba_type, self.py_func.__annotations__.values())
        return result(*args)

    def emit_call(self, context: Any, builder: Any, args: Any) -> Any:
        packed = context.get_arg_packer(self.signature.args).as_arguments(builder, args)
        returned = builder.call(self._declare(context, builder.module), packed)
        exception = builder.extract_value(returned, 1)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, exception)):
            builder.store(exception, context.call_conv._get_excinfo_argument(builder.function))
            builder.ret(callconv.RETCODE_USEREXC)
        return context.get_returned_value(
            builder, self.signature.return_type, builder.extract_value(returned, 0)
        )

    def define(self, context: Any, body: Any) -> None:
        """Define the kernel's symbol around `body`, which follows Numba's calling convention."""
        function = self._declare(context, body.module)
        if self.inlining:
            function.attributes.add(self.inlining)
        body.attributes.add("alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        pair = function.ftype.return_type
        slots = [cgutils.alloca_once_value(builder, kind(None)) for kind in pair.elements]
        builder.call(body, [*slots, *function.args])
        builder.ret(cgutils.make_anonymous_struct(builder, [builder.load(slot) for slot in slots], pair))

    def _declare(self, context: Any, module: Any) -> Any:
        result = context.call_conv.get_return_type(self.signature.return_type).pointee
        args = context.get_arg_packer(self.signature.args).argument_types
        kind = ir.FunctionType(ir.LiteralStructType([result, callconv.excinfo_ptr_t]), args)
        return cgutils.get_or_insert_function(module, kind, self.symbol)


class Switch(Callee):
    def __init__(self, default: Kernel, modules: Sequence[ModuleType]) -> None:
        self.default, self._modules = default, modules
        self.symbol = f"{default.symbol}.switch"

    @functools.cached_property
    def cases(self) -> dict[int, Kernel]:
        name = self.default.py_func.__name__
        cases = {
            index: own for index, module in enumerate(self._modules) if (own := getattr(module, name, None))
        }
        for case in cases.values():
            if case.signature != self.default.signature:
                raise TypeError(f"{case.symbol} does not follow the protocol")
        return cases

    @property
    def signature(self) -> Any:
        return self.default.signature.return_type(types.int64, *self.default.signature.args)

    def emit_call(self, context: Any, builder: Any, args: Any) -> Any:
        default, end = builder.append_basic_block(), builder.append_basic_block()
        branch = builder.switch(args[0], default)
        blocks = {default: self.default}
        for index, case in self.cases.items():
            block = builder.append_basic_block()
            branch.add_case(index, block)
            blocks[block] = case
        builder.position_at_end(end)
        result = builder.phi(context.get_value_type(self.signature.return_type))
        for block, case in blocks.items():
            builder.position_at_end(block)
            result.add_incoming(case.emit_call(context, builder, args[1:]), builder.block)
            builder.branch(end)
        builder.position_at_end(end)
        return result


class Broadcast(Switch):
    """Calls every case in turn."""

    @property
    def signature(self) -> Any:
        return self.default.signature

    def emit_call(self, context: Any, builder: Any, args: Any) -> Any:
        for case in self.cases.values():
            case.emit_call(context, builder, args)
        return context.get_dummy_value()
