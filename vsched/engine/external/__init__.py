"""Runs the plugins and extenders that are outside the kernels."""
