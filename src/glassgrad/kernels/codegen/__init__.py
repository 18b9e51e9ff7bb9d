"""Making machine code. Only this package uses the internals of Numba and llvmlite."""
