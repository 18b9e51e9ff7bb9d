"""Einstein summation, composed of diagonals, sums and matrix products."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from glassgrad.tensors.core.conversion import float16
from glassgrad.tensors.core.promotion import promote
from glassgrad.tensors.core.tensor import Tensor, as_tensor
from glassgrad.tensors.functions import diagonals

# A letter, or for a dimension under "..." its place from the right: -1, -2 and so on.
type Label = str | int

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
_EQUATION = re.compile(rf"{_TERM}(,{_TERM})*(->{_TERM})?")


class Term(NamedTuple):
    tensor: Tensor
    labels: list[Label]


def _labels(term: str, hidden: int) -> list[Label]:
    before, dots, after = term.partition("...")
    return [*before, *range(-hidden if dots else 0, 0), *after]


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[Term], list[Label]]:
    text = "".join(equation.split())
    left, arrow, right = text.partition("->")
    if not _EQUATION.fullmatch(text) or left.count(",") + 1 != len(operands):
        raise ValueError(
            f'{equation!r} is not an equation such as "ij,jk->ik" for {len(operands)} operands.'
        )
    terms = []
    for term, operand in zip(left.split(","), operands, strict=True):
        labels = _labels(term, operand.ndim - len(term.replace("...", "")))
        if len(labels) != operand.ndim:
            raise ValueError(
                f"einsum's {term!r} does not match an operand of shape {operand.shape}."
            )
        terms.append(Term(operand, labels))
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        right = "..." + "".join(sorted(c for c in counts if isinstance(c, str) and counts[c] == 1))
    output = _labels(right, sum(isinstance(label, int) for label in counts))
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise ValueError(f"The letters of {right!r} must differ, and each must be in {left!r}.")
    return terms, output


def _sizes(terms: Sequence[Term]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for tensor, labels in terms:
        own: dict[Label, int] = {}
        for label, size in zip(labels, tensor.shape, strict=True):
            known = sizes.get(label, 1)
            if own.setdefault(label, size) != size or len({1, known, size}) > 2:
                name = label if isinstance(label, str) else "..."
                raise ValueError(f"einsum's {name!r} has both size {known} and size {size}.")
            sizes[label] = known if size == 1 else size
    return sizes


def _simplified(term: Term, sizes: dict[Label, int]) -> Term:
    """Each label once, and none whose dimension only broadcasts."""
    x, labels = term
    for label in dict.fromkeys(labels):
        while len(axes := [axis for axis, other in enumerate(labels) if other == label]) > 1:
            x = diagonals.diagonal(x, 0, *axes[:2])
            labels = [other for axis, other in enumerate(labels) if axis not in axes[:2]] + [label]
    kept = [label for label, size in zip(labels, x.shape, strict=True) if size == sizes[label]]
    return Term(x if kept == labels else x.reshape([sizes[label] for label in kept]), kept)


def _summed(term: Term, needed: Collection[Label]) -> Term:
    x, labels = term
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return Term(x.sum(axes), [label for label in labels if label in needed]) if axes else term


def _arranged(term: Term, order: Sequence[Label]) -> Tensor:
    return term.tensor.permute([term.labels.index(label) for label in order])


def _product(a: Term, b: Term, needed: set[Label], sizes: dict[Label, int]) -> Term:
    """Two terms as one, by a stack of matrix products."""
    a, b = _summed(a, {*needed, *b.labels}), _summed(b, {*needed, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]

    def matrices(term: Term, *groups: list[Label]) -> Tensor:
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return _arranged(term, list(itertools.chain(*groups))).reshape(shape)

    left, right = matrices(a, batch, rows, inner), matrices(b, batch, inner, columns)
    labels = batch + rows + columns
    product = left @ right if inner else left * right
    return Term(product.reshape([sizes[label] for label in labels]), labels)


def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply the operands, and sum over each letter that the result lacks.

    Without "->", the result has "..." and then the letters that occur once, in sorted order.

    >>> einsum("ij,j->i", [[1.0, 2.0], [3.0, 4.0]], [1.0, 10.0])
    tensor([21., 43.])
    """
    if not isinstance(equation, str) or not operands:
        raise TypeError('einsum takes an equation such as "ij,jk->ik", and then the operands.')
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    terms, output = _parse(equation, promote(*map(as_tensor, operands)))
    if terms[0].tensor.dtype is float16:
        return einsum(equation, *[term.tensor.float() for term in terms]).half()
    sizes = _sizes(terms)
    terms = [_simplified(term, sizes) for term in terms]

    def surviving(pair: tuple[int, int]) -> set[Label]:
        others = [term.labels for place, term in enumerate(terms) if place not in pair]
        return {*terms[pair[0]].labels, *terms[pair[1]].labels} & set(output).union(*others)

    while len(terms) > 1:
        # The pair with the smallest product goes first, which keeps intermediates small.
        first, second = min(
            itertools.combinations(range(len(terms)), 2),
            key=lambda pair: math.prod(sizes[label] for label in surviving(pair)),
        )
        terms[first] = _product(terms[first], terms[second], surviving((first, second)), sizes)
        del terms[second]
    return _arranged(_summed(terms[0], output), output)
