"""Random graphs, with shared nodes, from every row of the table of ops."""

import numpy as np
import pytest
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad.testing import check_gradients
from tests.table import TABLE

SIZE = 3
# Each row is in one group, and each graph is drawn from the rows of a group.
GROUPS = [TABLE[start :: len(TABLE) // 6] for start in range(len(TABLE) // 6)]


def mixed_into(array, node, rng):
    """The array, plus a random linear map of the node."""
    return array + (gg.tensor(rng.normal(size=(*array.shape, SIZE))) * node).sum(-1)


def graph(x, steps, seed):
    """Each step runs a row on arguments made from earlier nodes, and adds a node.

    Nodes are shifted to be 0 where x is, so that every row gets arguments that it accepts.
    """
    rng, nodes = np.random.default_rng(seed), [x]
    for row, example in steps:
        arguments = [
            mixed_into(value, nodes[rng.integers(len(nodes))], rng)
            if isinstance(value, np.ndarray) and value.dtype.kind == "f"
            else as_constant(value)
            for value in example
        ]
        out = row.call(gg, *arguments) - constant_result(row, example)
        mixing = gg.tensor(rng.normal(size=(out.numel(), SIZE)))
        nodes.append(out.reshape(1, out.numel()).matmul(mixing).reshape(SIZE).tanh())
    return sum(nodes[1:])


def as_constant(value):
    return gg.tensor(value) if isinstance(value, np.ndarray) else value


def constant_result(row, example):
    return row.call(gg, *map(as_constant, example)).numpy()


def is_tame(step):
    """Finite, and nowhere near a pole: one such step would leave the whole graph undecided."""
    return (abs(constant_result(*step)) < 1e4).all()


@pytest.mark.parametrize("rows", GROUPS, ids=lambda rows: rows[0].name)
def test_a_random_graph_has_the_right_derivatives(rows):
    steps = [st.tuples(st.just(row), row.arguments).filter(is_tame) for row in rows]
    graphs = st.builds(
        lambda steps, seed: lambda x: graph(x, steps, seed),
        st.tuples(*steps).flatmap(st.permutations),
        st.integers(0, 2**16),
    )
    check_gradients(lambda run, x: run(x), graphs, st.just(np.zeros(SIZE)), max_examples=4)
