"""Every row of the table of ops has right first and second derivatives."""

import numpy as np
import pytest
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad.testing import arrays, check_gradients
from tests.table import TABLE
from tests.table.row import Row

# Corners that the table's own rows seldom reach, or where PyTorch is no guide.
CORNERS = [
    Row(
        "pow at 0",
        lambda lib, x, y: x**y,
        st.tuples(*[st.sampled_from([0.0, 1.0, 2.0, 3.0]).map(np.array)] * 2),
        np.power,
    ),
    Row("cast", lambda lib, x: x.float(), st.tuples(arrays()), np.float32),
]
ROWS = [*TABLE, *CORNERS]


def check_row(row, **options):
    """Float arrays at the top of a row's arguments are differentiated, and no others."""

    def prepared(value):
        if isinstance(value, np.ndarray):
            return value if value.dtype.kind == "f" else gg.tensor(value)
        return value

    def call(*arguments):
        return row.call(gg, *arguments)

    call.__name__ = row.name
    return check_gradients(call, row.arguments.map(lambda a: tuple(map(prepared, a))), **options)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_derivatives_are_right(row):
    check_row(row)
