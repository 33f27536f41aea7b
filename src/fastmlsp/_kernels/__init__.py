"""Numba functions: arrays and scalars in, arrays out."""
