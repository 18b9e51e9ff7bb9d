import numpy as np
import pytest

import glassgrad as gg
from glassgrad.viz import rules
from glassgrad.viz.record import Record
from tests.viz.reading import leaf


def test_each_of_two_rules_on_one_line_is_quoted():
    node = (leaf(1.0) * leaf(2.0))._node
    assert [rules.rule_of(node, position) for position in (0, 1)] == [
        ("g * y", [1]),
        ("g * x", [0]),
    ]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x + y,
        lambda x, y: x - y,
        lambda x, y: x / y,
        lambda x, y: y**x,
        lambda x, y: x**3,
        lambda x, y: x.tanh(),
        lambda x, y: x.relu(),
        lambda x, y: x.abs(),
        gg.maximum,
    ],
)
def test_the_incoming_gradient_times_the_slope_is_what_the_engine_sent(function):
    out = function(leaf([-1.5, 0.5, 2.0]), leaf([2.0, 3.0, 0.25]))
    incoming = np.float32([2, -3, 5])
    out.backward(incoming)
    record, node = Record([out]), out._node
    for position, parent, sent in record.shares(node):
        slope = rules.slope(node, (position, parent), rules.operands(record, node))
        np.testing.assert_allclose(incoming * slope, sent, rtol=1e-5)


def test_an_op_that_mixes_elements_has_no_slope():
    out = leaf(np.eye(2)) @ leaf(np.eye(2))
    node = out._node
    assert rules.slope(node, node.parents[0], rules.operands(Record([out]), node)) is None
