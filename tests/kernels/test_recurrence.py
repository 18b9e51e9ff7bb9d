import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glassgrad.ops import recurrence as ops
from tests.kernels.compare import arrays, assert_same, dtypes, runs, widths

CELLS = {"lstm": ops.LSTM, "gru": ops.GRU, **ops.PLAIN}


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
@runs("recurrence.sweep", "recurrence.sweep_back", share=1)
@given(st.data(), st.integers(1, 5), widths, widths, dtypes)
def test_a_sweep_and_its_way_back(both_ways, cell, data, steps, batch, size, dtype):
    def drawn(*shape):
        return data.draw(arrays(shape, dtype, special=False))

    wide = cell.gates * size
    from_x, weight = drawn(steps, batch, wide), drawn(wide, size) / np.sqrt(size, dtype=dtype)
    bias, start = drawn(wide) if steps % 2 else None, drawn(cell.states, batch, size)
    defined, compiled = both_ways(lambda: ops._sweep(from_x, weight, bias, start, cell))
    (states, from_h), g = defined, drawn(*defined[0].shape)
    back = both_ways(lambda: ops._sweep_back(from_x, from_h, states, g, weight, cell))
    for pair in zip(defined + back[0], compiled + back[1], strict=True):
        assert_same(*pair)
