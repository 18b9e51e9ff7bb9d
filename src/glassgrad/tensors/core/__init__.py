"""`Tensor`, its memory and its views. Nothing here knows of the functions on tensors."""
