"""The functions on tensors. They check arguments, choose dtypes and call ops."""
