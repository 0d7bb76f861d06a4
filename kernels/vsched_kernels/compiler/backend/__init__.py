"""All code that imports Numba, with its extension points and private options. Only compiling needs it."""
