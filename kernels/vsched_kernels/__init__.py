"""Compiled kernels: arrays in, arrays out. Nothing here imports `vsched`."""
