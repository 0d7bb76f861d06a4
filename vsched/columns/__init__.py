"""The tables that kernels read, and the interning of strings, rows and selectors into them."""
