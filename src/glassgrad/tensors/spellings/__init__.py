"""PyTorch's and NumPy's ways to write the functions: methods, operators and dtype names."""
