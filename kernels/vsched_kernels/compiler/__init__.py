"""How kernels are compiled. All use of Numba's extension points and private options lives here."""

from vsched_kernels.compiler.jit import Entry, entry, inline, kernel, outline, switch
from vsched_kernels.compiler.layout import F32, I16, Byte, Column, Grid, Id, Record, Struct, grown

__all__ = [
    "F32",
    "I16",
    "Byte",
    "Column",
    "Entry",
    "Grid",
    "Id",
    "Record",
    "Struct",
    "entry",
    "grown",
    "inline",
    "kernel",
    "outline",
    "switch",
]
