"""How kernels are declared, compiled, cached and called."""

from vsched_kernels.compiler.jit import Entry, entry, every, inline, kernel, outline, switch
from vsched_kernels.compiler.layout import F32, I16, U16, Byte, Column, Grid, Id, Record, Struct, grown

__all__ = [
    "F32",
    "I16",
    "U16",
    "Byte",
    "Column",
    "Entry",
    "Grid",
    "Id",
    "Record",
    "Struct",
    "entry",
    "every",
    "grown",
    "inline",
    "kernel",
    "outline",
    "switch",
]
