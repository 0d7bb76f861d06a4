"""From LLVM modules to machine code in this process."""

import functools
import hashlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding as llvm
from numba import _dynfunc  # type: ignore[attr-defined]
from numba.core.registry import cpu_target


@functools.cache
def processor() -> str:
    """A name for the instructions that the code may use."""
    return hashlib.sha256(repr(_codegen().magic_tuple()).encode()).hexdigest()[:12]


def simplify(module: Any, symbol: str) -> bytes:
    """The bitcode of one kernel, rid of the bulk that Numba generates, which every entry would pay for."""
    module.verify()
    _hide_all_but(module, symbol)
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, _pass_builder())
    return bytes(module.as_bitcode())


def link(modules: Sequence[Any], symbol: str) -> Any:
    """Merge modules into one optimized module that exports one symbol."""
    module, *others = modules
    for other in others:
        module.link_in(other)
    _hide_all_but(module, symbol)
    builder = _pass_builder()
    builder.getModulePassManager().run(module, builder)
    return module


def emit(module: Any) -> bytes:
    return bytes(_codegen()._tm.emit_object(module))


def load(code: bytes, symbol: str, function: Callable[..., Any]) -> Any:
    """The symbol in an object file, as a builtin named after `function`."""
    engine = _codegen()._engine._ee
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(symbol)
    module = sys.modules[function.__module__]
    return _dynfunc.make_function(module, function.__name__, "", address, _dynfunc.Environment({}), ())


def _codegen() -> Any:
    return cpu_target.target_context.codegen()


def _hide_all_but(module: Any, symbol: str) -> None:
    # LLVM may drop an internal function, or change how it is called.
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"


def _pass_builder() -> Any:
    options = llvm.create_pipeline_tuning_options(2)
    options.loop_vectorization, options.slp_vectorization = True, False
    # Vector loops are still interleaved. Unrolling the rest slows compilation and bloats the code.
    options.loop_unrolling = False
    return llvm.create_pass_builder(_codegen()._tm, options)
