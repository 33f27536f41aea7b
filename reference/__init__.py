"""Plain NumPy versions of the library's algorithms, for the tests and the benchmarks."""
