"""Rows for matrix products and einsum."""

import numpy as np
from hypothesis import strategies as st

from tests.table.inputs import moderate
from tests.table.row import Row

SIDES = st.sampled_from([1, 2, 3, 2, 3, 0])
BATCHES = st.sampled_from([(), (2,), (1,), (3, 1), (3, 2)])


@st.composite
def operands(draw, *terms):
    """An array for each term, such as "ij". A letter keeps its size, and "." is some batch."""
    sides = {letter: (draw(SIDES),) for letter in sorted(set("".join(terms)))}
    shapes = [
        sum((draw(BATCHES) if letter == "." else sides[letter] for letter in term), ())
        for term in terms
    ]
    return tuple(draw(moderate(shape)) for shape in shapes)


@st.composite
def equations(draw):
    terms = draw(st.lists(st.text("ijkB", max_size=3), min_size=1, max_size=3))
    dots = draw(st.sampled_from(["", "."]))
    result = "".join(draw(st.permutations(sorted(set("".join(terms))))))
    result = dots + result[: draw(st.integers(0, 3))]
    terms = [draw(st.sampled_from([dots + term, term + dots, term])) for term in terms]
    equation = ",".join(terms) + draw(st.sampled_from([f"->{result}", ""]))
    return equation.replace(".", "..."), *draw(operands(*terms))


def product(name, arguments, expected):
    return Row(name, lambda lib, *values: getattr(lib, name)(*values), arguments, expected)


MATMULS = [(".ij", ".jk"), (".ij", "jk"), ("j", ".jk"), (".ij", "j"), ("j", "j")]

ROWS = [
    product("matmul", st.one_of([operands(*terms) for terms in MATMULS]), np.matmul),
    product("mm", operands("ij", "jk"), np.matmul),
    product("bmm", operands("bij", "bjk"), np.matmul),
    product("mv", operands("ij", "j"), np.dot),
    product("dot", operands("i", "i"), np.dot),
    product("outer", operands("i", "j"), np.outer),
    product("einsum", equations(), np.einsum),
]
