"""Random graphs, with shared nodes, from every row of the table of ops."""

import numpy as np
import pytest
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad.testing import check_gradients
from tests.table import TABLE

SIZE = 3
# Each row is in one group, and each graph is drawn from the rows of a group.
GROUPS = [TABLE[start :: len(TABLE) // 5] for start in range(len(TABLE) // 5)]


def step(row, example, earlier, rng):
    """A function that makes a new node by running `row` on arguments made of earlier nodes.

    Every node is 0 at the graph's input, so the row gets arguments near those it was drawn with.
    None if the result there is not finite and moderate: that would leave the graph undecided.
    """
    fixed, links = list(example), {}
    for at, value in enumerate(example):
        if isinstance(value, np.ndarray):
            if value.dtype.kind == "f":
                # Off the ties, where the chain rule may join valid slopes into an invalid one.
                value = np.asarray(0.9 * value + rng.uniform(0.01, 0.09, value.shape))
                links[at] = rng.integers(earlier), gg.tensor(rng.normal(size=(*value.shape, SIZE)))
            fixed[at] = gg.tensor(value)
    center = row.call(gg, *fixed)
    mixing = gg.tensor(rng.normal(size=(center.numel(), SIZE)) / (1 + center.numel()))

    def node(nodes):
        arguments = list(fixed)
        for at, (source, weights) in links.items():
            arguments[at] = fixed[at] + weights @ nodes[source]
        return (row.call(gg, *arguments) - center).reshape(len(mixing)) @ mixing

    return node if (center.abs() < 1e4).all() else None


def graph(rows_and_examples, seed):
    rng, steps = np.random.default_rng(seed), []
    for row, example in rows_and_examples:
        steps += filter(None, [step(row, example, len(steps) + 1, rng)])

    def run(x):
        nodes = [x]
        for node in steps:
            nodes.append(node(nodes))
        return sum(nodes)

    return run


@pytest.mark.parametrize("rows", GROUPS, ids=lambda rows: rows[0].name)
@pytest.mark.slow
def test_a_random_graph_has_the_right_derivatives(rows):
    drawn = st.tuples(*[st.tuples(st.just(row), row.arguments) for row in rows])
    graphs = st.builds(graph, drawn.flatmap(st.permutations), st.integers(0, 2**16))
    check_gradients(lambda run, x: run(x), graphs, st.just(np.zeros(SIZE)), max_examples=4)
