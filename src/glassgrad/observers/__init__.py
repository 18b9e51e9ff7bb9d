"""What wraps the engine's backward pass. Each file has one observer."""
