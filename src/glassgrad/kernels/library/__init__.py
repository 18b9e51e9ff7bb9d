"""The kernels. Each stands in for a NumPy definition, and returns None where it cannot."""
