"""From Python functions to LLVM modules, by the few Numba passes that kernels need."""

# mypy: allow-untyped-calls

import contextlib
import functools
import marshal
from collections.abc import Iterator
from typing import Any

from llvmlite import binding as llvm
from numba.core import (
    bytecode,
    callwrapper,
    compiler,
    funcdesc,
    lowering,
    typed_passes,
    types,
    untyped_passes,
)
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.np import arrayobj

from vsched_kernels.collector import collector_paused
from vsched_kernels.compiler import cache, machine
from vsched_kernels.compiler.calls import Kernel
from vsched_kernels.compiler.fingerprints import fingerprint

# Numba's other passes serve closures, `with`, array expressions and reference counts.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.InlineOverloads,
)
# Kept apart from Numba's own, which other code in the process may have compiled with reference counts.
_subroutines: dict[Any, Any] = {}


def call_tree(root: Kernel) -> list[Any]:
    """An LLVM module for a kernel and for each that it reaches, callers first."""
    kernels, modules, stored = [root], [], {}
    with collector_paused():
        for kernel in kernels:
            key = fingerprint(kernel)
            bitcode = _stored().get(key) or _bitcode(kernel)
            if key:
                stored[key] = bitcode
            modules.append(llvm.parse_bitcode(bitcode))
            for function in modules[-1].functions:
                callee = Kernel.by_symbol.get(function.name)
                if callee and callee not in kernels:
                    kernels.append(callee)
    cache.write(f"{root.symbol}-{machine.processor()}.lowered", marshal.dumps(stored))
    return modules


@functools.cache
def _stored() -> dict[bytes | None, bytes]:
    """The bitcode of kernels in recent builds, by fingerprint."""
    files = cache.read_all_builds(f"*-{machine.processor()}.lowered")
    return {key: bitcode for file in files for key, bitcode in marshal.loads(file).items()}


@contextlib.contextmanager
def _without_wraparound() -> Iterator[None]:
    """No kernel counts from the end. This spares a test at every index, and bounds checks then catch NONE."""
    wrapping = arrayobj.fix_integer_index
    arrayobj.fix_integer_index = lambda context, builder, idxty, idx, size: context.cast(
        builder, idx, idxty, types.intp
    )
    try:
        yield
    finally:
        arrayobj.fix_integer_index = wrapping


@functools.cache
def _bitcode(kernel: Kernel) -> bytes:
    flags: Any = compiler.Flags()
    flags.error_model, flags.nrt = "numpy", False
    contexts = cpu_target.typing_context, cpu_target.target_context
    signature = kernel.signature
    state = compiler.CompilerBase(*contexts, None, signature.args, signature.return_type, flags, {}).state
    state.targetctx.cached_internal_func = _subroutines
    state.func_id = bytecode.FunctionIdentity.from_function(kernel.py_func)
    state.bc = bytecode.ByteCode(state.func_id)
    passes = PassManager(kernel.symbol)
    for step in _PASSES:
        passes.add_pass(step)
    passes.finalize()
    with ConfigStack().enter(flags), _without_wraparound():
        passes.run(state)
        module = _lower(kernel, state)
    return machine.simplify(module, kernel.symbol)


def _lower(kernel: Kernel, state: Any) -> Any:
    context = state.targetctx
    library = context.codegen().create_library(kernel.symbol)
    description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
        state.func_ir, state.typemap, state.return_type, state.calltypes, context.mangler, False, False, ()
    )
    with context.push_code_library(library):
        lower = lowering.Lower(context, library, description, state.func_ir, state.metadata)
        lower.lower_normal_function(description)
        if kernel.from_python:
            _Wrapper(context, lower.module, lower.function, description, None, None, release_gil=True).build()
        else:
            kernel.define(context, lower.function)
    module = llvm.parse_assembly(str(lower.module))
    if kernel.from_python:
        module.get_function(description.llvm_cpython_wrapper_name).name = kernel.symbol
    # Numba compiles some builtins, such as `max`, as functions of their own.
    for helper in dict.fromkeys(library._linking_libraries):
        module.link_in(helper._get_module_for_linking(), preserve=True)
    return module


class _Wrapper(callwrapper.PyCallWrapper):
    def get_env(self, api: Any, builder: Any) -> None:
        """Entries return only numbers, so they need no Python objects to box them with."""
