"""Compiled stand-ins for NumPy definitions. `dispatch` chooses between the two."""
