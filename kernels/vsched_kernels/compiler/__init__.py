"""How kernels are compiled. All use of Numba's extension points and private options lives here."""

from vsched_kernels.compiler.jit import Entry, entry, every, inline, kernel, outline, switch
from vsched_kernels.compiler.layout import I16, U16, Byte, Column, Grid, Id, Record, Struct, grown

__all__ = [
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
