"""SplitMix64 (Steele, Lea and Flood, 2014): random bits as a function of a counter.

Any part of its stream can be made on its own, so threads and vector lanes share the work and
still give the bits that NumPy gives.
"""

from typing import Any


def splitmix(counter: Any, seed: Any) -> Any:
    """Both are unsigned 64-bit integers: in arrays, or in the lanes of a vector."""
    z = counter * 0x9E3779B97F4A7C15 + seed
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31
