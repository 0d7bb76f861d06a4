"""The scheduler itself, as kernels that read and change one `State` in place. Nothing here imports `vsched`.

Kernels are written in a small dialect of Python and compiled to machine code. docs/architecture.md describes
the dialect, and follows one pod through these folders.
"""
