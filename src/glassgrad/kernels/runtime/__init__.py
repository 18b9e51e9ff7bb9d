"""What kernels run on: threads, buffers and remembered tables."""
