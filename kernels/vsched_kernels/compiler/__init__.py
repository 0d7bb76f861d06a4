"""Declares, compiles, caches and calls kernels. docs/architecture.md describes their dialect of Python."""

from vsched_kernels.compiler.jit import (
    Entry,
    add_field,
    also_python,
    entry,
    every,
    inline,
    kernel,
    outline,
    switch,
)
from vsched_kernels.compiler.layout import F32, I16, U16, Byte, Column, Grid, Id, Record, Struct, grown, zeros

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
    "add_field",
    "also_python",
    "entry",
    "every",
    "grown",
    "inline",
    "kernel",
    "outline",
    "switch",
    "zeros",
]
