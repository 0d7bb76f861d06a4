"""Turns Python functions into LLVM modules, by the few of Numba's passes that kernels need."""

# mypy: allow-untyped-calls

import contextlib
import functools
import marshal
from collections.abc import Iterator
from typing import Any

from llvmlite import binding as llvm
from numba.core import bytecode, compiler, config, funcdesc, lowering, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.np import arrayobj

from vsched_kernels.compiler import cache, machine, processors
from vsched_kernels.compiler.backend import calls
from vsched_kernels.compiler.backend.fingerprints import fingerprint
from vsched_kernels.compiler.callees import Kernel
from vsched_kernels.gc_pause import collector_paused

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


def call_tree(root: Kernel, symbol: str) -> list[Any]:
    """Return the LLVM modules of a C function `symbol` that calls a kernel, and of all that this calls."""
    kernels = [root]  # it grows as their calls are found
    stored = {}
    with collector_paused(), global_compiler_lock:
        modules = [llvm.parse_assembly(str(calls.c_function(root, symbol)))]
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
    cache.write(f"{root.symbol}-{processors.native_digest()}.lowered", marshal.dumps(stored))
    return modules


@functools.cache
def _stored() -> dict[bytes | None, bytes]:
    """Return the bitcode of the kernels of recent builds, by fingerprint."""
    files = cache.read_all_builds(f"*-{processors.native_digest()}.lowered")
    return {key: bitcode for file in files for key, bitcode in marshal.loads(file).items()}


@contextlib.contextmanager
def _own_settings() -> Iterator[None]:
    """Within the block, Numba compiles with vsched's settings, and a negative index does not wrap around.

    That spares a test at every index, and lets bounds checks catch a NONE that is used as one.
    """
    settings: Any = config
    before = arrayobj.fix_integer_index, settings.BOUNDSCHECK, settings.DISABLE_JIT
    arrayobj.fix_integer_index = lambda context, builder, idxty, idx, size: context.cast(
        builder, idx, idxty, types.intp
    )
    # Numba's other sources of settings would go unnoticed by the cache, and kernels cannot run uncompiled.
    settings.BOUNDSCHECK = cache.BOUNDS_CHECKED
    settings.DISABLE_JIT = False
    try:
        yield
    finally:
        arrayobj.fix_integer_index, settings.BOUNDSCHECK, settings.DISABLE_JIT = before


@functools.cache
def _bitcode(kernel: Kernel) -> bytes:
    """Infer a kernel's types, lower it, and return its simplified bitcode."""
    flags: Any = compiler.Flags()
    flags.error_model = "numpy"  # dividing by 0 does not raise
    flags.nrt = False  # no allocation, and no reference counts
    contexts = cpu_target.typing_context, cpu_target.target_context
    signature = calls.signature(kernel)
    state = compiler.CompilerBase(*contexts, None, signature.args, signature.return_type, flags, {}).state
    state.targetctx.cached_internal_func = _subroutines
    state.func_id = bytecode.FunctionIdentity.from_function(kernel.py_func)
    state.bc = bytecode.ByteCode(state.func_id)
    passes = PassManager(kernel.symbol)
    for step in _PASSES:
        passes.add_pass(step)
    passes.finalize()
    with ConfigStack().enter(flags), _own_settings():
        passes.run(state)
        module = _lower(kernel, state)
    return machine.simplify(module, kernel.symbol)


def _lower(kernel: Kernel, state: Any) -> Any:
    """Return the LLVM module of a kernel whose types are known, with the helpers of Numba's that it calls."""
    context = state.targetctx
    library = context.codegen().create_library(kernel.symbol)
    description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
        state.func_ir, state.typemap, state.return_type, state.calltypes, context.mangler, False, False, ()
    )
    with context.push_code_library(library):
        lower = lowering.Lower(context, library, description, state.func_ir, state.metadata)
        lower.lower_normal_function(description)
        calls.define(kernel, context, lower.function)
    module = llvm.parse_assembly(str(lower.module))
    # Numba compiles some builtins, such as `max`, as functions of their own.
    for helper in dict.fromkeys(library._linking_libraries):
        module.link_in(helper._get_module_for_linking(), preserve=True)
    return module
