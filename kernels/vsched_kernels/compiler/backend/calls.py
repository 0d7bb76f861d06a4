"""Generates the calls from one kernel to another. They go by name, so each can be lowered without the others.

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
from vsched_kernels.compiler.backend.structs import WORD, from_words, load_field, numba_type
from vsched_kernels.compiler.callees import Broadcast, Callee, FieldGetter, Intrinsic, Kernel, Switch
from vsched_kernels.compiler.layout import word_count


@functools.cache
def signature(callee: Kernel | Switch | FieldGetter) -> Any:
    """Return Numba's signature for a callee. Raise TypeError if a case of a switch differs from its hook."""
    if isinstance(callee, FieldGetter):
        _, kind = callee.owner._fields[callee.name]
        return numba_type(kind)(numba_type(callee.owner))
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
    """Return a module with the C function that `Entry` calls.

    That function takes a place for an exception and then the words of each argument. It returns an int, a
    bool or None as one word.
    """
    context = cpu_target.target_context
    module = ir.Module()
    module.triple = llvm.get_process_triple()
    module.data_layout = str(context.target_data)
    *kinds, result = kernel.py_func.__annotations__.values()
    parameters = [callconv.excinfo_ptr_t.as_pointer(), *[WORD] * sum(map(word_count, kinds))]
    function = ir.Function(module, ir.FunctionType(WORD, parameters), symbol)
    builder = ir.IRBuilder(function.append_basic_block())
    words = iter(function.args[1:])
    args = [
        from_words(context, builder, kind, list(itertools.islice(words, word_count(kind)))) for kind in kinds
    ]
    value, exception = _invoke(kernel, context, builder, args)
    builder.store(exception, function.args[0])
    builder.ret(builder.zext(value, WORD) if result else WORD(0))
    return module


@typeof_impl.register(Callee)
def _typeof(callee: Kernel | Switch | FieldGetter | Intrinsic, _: Any) -> Any:
    """Tell Numba the type of a callee that a kernel refers to."""
    if isinstance(callee, Intrinsic):
        return cpu_target.typing_context.resolve_value_type(getattr(instructions, callee.symbol))
    return _function_type(callee)


@functools.cache
def _function_type(callee: Kernel | Switch | FieldGetter) -> Any:
    """Return a callee's type for Numba, and register the code that a call of it becomes."""
    own = signature(callee)

    def generic(template: Any, args: Any, keywords: Any) -> Any:
        return own if len(args) == len(own.args) and not keywords else None

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if isinstance(callee, FieldGetter):
            return load_field(context, builder, numba_type(callee.owner), args[0], callee.name)
        if isinstance(callee, Kernel):
            return _call(callee, context, builder, args)
        if isinstance(callee, Broadcast):
            return _call_all(callee, context, builder, args)
        return _switch(callee, context, builder, args)

    cpu_target.target_context.insert_func_defn([(generate, callee.symbol, own.args)])
    return types.Function(
        type(callee.symbol, (AbstractTemplate,), {"key": callee.symbol, "generic": generic})
    )


def _call(kernel: Kernel, context: Any, builder: Any, args: Any) -> Any:
    """Generate a call of a kernel, after which the caller passes any exception on."""
    value, exception = _invoke(kernel, context, builder, args)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, exception)):
        builder.store(exception, context.call_conv._get_excinfo_argument(builder.function))
        builder.ret(callconv.RETCODE_USEREXC)
    return value


def _call_all(broadcast: Broadcast, context: Any, builder: Any, args: Any) -> Any:
    """Generate a call of each case."""
    for case in broadcast.cases.values():
        _call(case, context, builder, args)
    return context.get_dummy_value()


def _switch(switch: Switch, context: Any, builder: Any, args: Any) -> Any:
    """Generate a jump, by the first argument, to a call of one case or of the default."""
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
    """Generate a bare call of a kernel, and return its result and its exception."""
    own = signature(kernel)
    packed = context.get_arg_packer(own.args).as_arguments(builder, args)
    returned = builder.call(_declare(kernel, context, builder.module), packed)
    value = context.get_returned_value(builder, own.return_type, builder.extract_value(returned, 0))
    return value, builder.extract_value(returned, 1)


def _declare(kernel: Kernel, context: Any, module: Any) -> Any:
    """Return a kernel's function in a module, declaring it there if that has not been done."""
    own = signature(kernel)
    result = context.call_conv.get_return_type(own.return_type).pointee
    args = context.get_arg_packer(own.args).argument_types
    kind = ir.FunctionType(ir.LiteralStructType([result, callconv.excinfo_ptr_t]), args)
    return cgutils.get_or_insert_function(module, kind, kernel.symbol)
