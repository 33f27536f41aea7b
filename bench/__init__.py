"""Benchmarks: each case times fastmlsp, its NumPy reference and the peers on one input."""
