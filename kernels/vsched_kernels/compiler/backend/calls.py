"""How one kernel calls another: by name, so that each can be lowered without the others.

A kernel returns its result and an exception, or null, in registers. LLVM drops the exception, and the
callers' checks of it, from every kernel that cannot raise one.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

import functools
import itertools
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import callconv, cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate
from numba.extending import typeof_impl

from vsched_kernels.compiler.backend import instructions
from vsched_kernels.compiler.backend.structs import WORD, from_words, numba_type
from vsched_kernels.compiler.callees import Broadcast, Callee, Intrinsic, Kernel, Switch
from vsched_kernels.compiler.layout import word_count


@functools.cache
def signature(callee: Kernel | Switch) -> Any:
    if isinstance(callee, Kernel):
        *args, result = map(numba_type, callee.py_func.__annotations__.values())
        return result(*args)
    hook = signature(callee.default)
    for case in callee.cases.values():
        if signature(case) != hook:
            raise TypeError(f"{case.symbol} does not follow the protocol")
    return hook if isinstance(callee, Broadcast) else hook.return_type(types.int64, *hook.args)


def define(kernel: Kernel, context: Any, body: Any) -> None:
    """Define the kernel's symbol around `body`, which follows Numba's calling convention."""
    function = _declare(kernel, context, body.module)
    if kernel.inlining:
        function.attributes.add(kernel.inlining)
    body.attributes.add("alwaysinline")
    builder = ir.IRBuilder(function.append_basic_block())
    pair = function.ftype.return_type
    slots = [cgutils.alloca_once_value(builder, kind(None)) for kind in pair.elements]
    builder.call(body, [*slots, *function.args])
    builder.ret(cgutils.make_anonymous_struct(builder, [builder.load(slot) for slot in slots], pair))


def c_function(kernel: Kernel, symbol: str) -> Any:
    """A module with the C function that `Entry` calls.

    That takes a place for an exception and then the words of each argument, and returns an int, a
    bool or None as one word.
    """
    context, module = cpu_target.target_context, ir.Module()
    module.triple, module.data_layout = llvm.get_process_triple(), str(context.target_data)
    *kinds, result = kernel.py_func.__annotations__.values()
    parameters = [callconv.excinfo_ptr_t.as_pointer(), *[WORD] * sum(map(word_count, kinds))]
    function = ir.Function(module, ir.FunctionType(WORD, parameters), symbol)
    builder, words = ir.IRBuilder(function.append_basic_block()), iter(function.args[1:])
    args = [
        from_words(context, builder, kind, list(itertools.islice(words, word_count(kind)))) for kind in kinds
    ]
    value, exception = _invoke(kernel, context, builder, args)
    builder.store(exception, function.args[0])
    builder.ret(builder.zext(value, WORD) if result else WORD(0))
    return module


@typeof_impl.register(Callee)
def _typeof(callee: Kernel | Switch | Intrinsic, _: Any) -> Any:
    if isinstance(callee, Intrinsic):
        return cpu_target.typing_context.resolve_value_type(getattr(instructions, callee.symbol))
    return _function_type(callee)


@functools.cache
def _function_type(callee: Kernel | Switch) -> Any:
    own = signature(callee)
    emit: Any = (
        _call if isinstance(callee, Kernel) else _call_all if isinstance(callee, Broadcast) else _switch
    )

    def generic(template: Any, args: Any, keywords: Any) -> Any:
        return own if len(args) == len(own.args) and not keywords else None

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return emit(callee, context, builder, args)

    cpu_target.target_context.insert_func_defn([(generate, callee.symbol, own.args)])
    return types.Function(
        type(callee.symbol, (AbstractTemplate,), {"key": callee.symbol, "generic": generic})
    )


def _call(kernel: Kernel, context: Any, builder: Any, args: Any) -> Any:
    value, exception = _invoke(kernel, context, builder, args)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, exception)):
        builder.store(exception, context.call_conv._get_excinfo_argument(builder.function))
        builder.ret(callconv.RETCODE_USEREXC)
    return value


def _call_all(broadcast: Broadcast, context: Any, builder: Any, args: Any) -> Any:
    for case in broadcast.cases.values():
        _call(case, context, builder, args)
    return context.get_dummy_value()


def _switch(switch: Switch, context: Any, builder: Any, args: Any) -> Any:
    default, end = builder.append_basic_block(), builder.append_basic_block()
    branch = builder.switch(args[0], default)
    blocks = {default: switch.default}
    for index, case in switch.cases.items():
        block = builder.append_basic_block()
        branch.add_case(index, block)
        blocks[block] = case
    builder.position_at_end(end)
    result = builder.phi(context.get_value_type(signature(switch).return_type))
    for block, case in blocks.items():
        builder.position_at_end(block)
        result.add_incoming(_call(case, context, builder, args[1:]), builder.block)
        builder.branch(end)
    builder.position_at_end(end)
    return result


def _invoke(kernel: Kernel, context: Any, builder: Any, args: Any) -> tuple[Any, Any]:
    """The kernel's result and its exception."""
    own = signature(kernel)
    packed = context.get_arg_packer(own.args).as_arguments(builder, args)
    returned = builder.call(_declare(kernel, context, builder.module), packed)
    value = context.get_returned_value(builder, own.return_type, builder.extract_value(returned, 0))
    return value, builder.extract_value(returned, 1)


def _declare(kernel: Kernel, context: Any, module: Any) -> Any:
    own = signature(kernel)
    result = context.call_conv.get_return_type(own.return_type).pointee
    args = context.get_arg_packer(own.args).argument_types
    kind = ir.FunctionType(ir.LiteralStructType([result, callconv.excinfo_ptr_t]), args)
    return cgutils.get_or_insert_function(module, kind, kernel.symbol)
