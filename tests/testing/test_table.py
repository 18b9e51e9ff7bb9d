"""Every row of the table of ops has right first and second derivatives."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad.testing import arrays, check_gradients
from tests.table import TABLE
from tests.table.row import Row


def unpooled(lib, g):
    """Pooling's gradient: its own derivatives are pooling's second and third."""
    x = lib.tensor(np.cos(np.arange(9.0)).reshape(1, 1, 3, 3))
    return lib.autograd.vjp(lambda x: lib.nn.functional.max_pool2d(x, 2, 1), x, g, True)[1]


# Corners that the table's own rows seldom reach, or where PyTorch is no guide.
CORNERS = [
    Row(
        "pow at 0",
        lambda lib, x, y: x**y,
        st.tuples(*[st.sampled_from([0.0, 1.0, 2.0, 3.0]).map(np.array)] * 2),
        np.power,
    ),
    Row("max_pool2d's gradient", unpooled, st.tuples(arrays((1, 1, 2, 2))), None),
    Row("cast", lambda lib, x: x.float(), st.tuples(arrays()), np.float32),
    Row(
        "batch_norm by its running mean",
        lambda lib, x, mean: lib.nn.functional.batch_norm(x, mean, lib.ones(3).double() * 4, eps=0),
        st.tuples(arrays((2, 3)), arrays(3)),
        lambda x, mean: (x - mean) / 2,
    ),
]
ROWS = [*TABLE, *CORNERS]
# These are dozens of ops that have rows of their own, and an example takes about a second.
LONG = {
    "RNN", "GRU", "LSTM", "MultiheadAttention",
    "TransformerEncoderLayer", "TransformerDecoderLayer",
}  # fmt: skip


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
    check_row(row, max_examples=settings.default.max_examples // (4 if row.name in LONG else 1))


@pytest.mark.parametrize("name", ["conv2d", "max_pool2d", "avg_pool2d", "gelu", "plain_nll_loss"])
def test_rules_that_only_higher_derivatives_run_are_right(name):
    check_row(next(row for row in TABLE if row.name == name), order=3, max_examples=8)
