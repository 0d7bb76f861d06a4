"""All use of Numba's extension points and private options. Only compiling imports it."""
