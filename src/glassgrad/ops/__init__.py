"""The primitives, each beside its derivative. They work on arrays and on tensors alike."""
