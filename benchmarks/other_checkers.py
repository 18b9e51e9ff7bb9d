"""The checker's specimens, given to other libraries' checkers with their default settings.

    pip install torch jax autograd
    python -m benchmarks.other_checkers

Those checkers take one input, in float64: a random one for a bug, and the awkward one for an
awkward function. `gradcheck` gets the same input. `benchmarks.checker` runs the search.
"""

import inspect
import warnings
from collections import Counter

import autograd.extend
import autograd.test_util
import jax
import jax.test_util
import numpy as np
import torch
from torch.autograd.gradcheck import GradcheckError

from glassgrad.testing import gradcheck
from tests.testing.specimens import AWKWARD, BUGS, as_function

jax.config.update("jax_enable_x64", True)


def torch_op(f, vjp, slope=None):
    class Op(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *xs):
            ctx.save_for_backward(*xs)
            return torch.tensor(f(*[x.detach().numpy() for x in xs]))

        @staticmethod
        def backward(ctx, g):
            if slope:
                return g * slope(*ctx.saved_tensors)
            arrays = [x.detach().numpy() for x in (g, *ctx.saved_tensors)]
            return tuple(torch.tensor(grad) for grad in vjp(*arrays))

    return Op.apply


def jax_op(f, vjp, slope=None):
    op = jax.custom_vjp(lambda *xs: jax.numpy.asarray(f(*map(np.asarray, xs))))

    def backward(xs, g):
        return (g * slope(*xs),) if slope else vjp(*map(np.asarray, (g, *xs)))

    op.defvjp(lambda *xs: (op(*xs), xs), backward)
    return op


def hips_op(f, vjp, slope=None):
    op = autograd.extend.primitive(f)

    def rule(at, out, xs, options):
        return lambda g: g * slope(*xs) if slope else vjp(np.asarray(g), *xs)[at]

    autograd.extend.defvjp_argnum(op, rule)
    return op


def with_torch(op, xs, order):
    xs = [torch.tensor(x, requires_grad=True) for x in xs]
    torch.autograd.gradcheck(op, xs)
    if order == 2:
        torch.autograd.gradgradcheck(op, xs)


def with_jax(op, xs, order):
    jax.test_util.check_grads(op, xs, order, modes=["rev"])


def with_hips(op, xs, order):
    for at in range(len(xs)):
        autograd.test_util.check_grads(op, at, modes=["rev"], order=order)(*xs)


def with_glassgrad(op, xs, order):
    gradcheck(op, xs, order=order)


def glassgrad_op(f, vjp, slope=None):
    return as_function(f, vjp, slope).apply


LIBRARIES = {
    "PyTorch": (torch_op, with_torch),
    "JAX": (jax_op, with_jax),
    "HIPS autograd": (hips_op, with_hips),
    "glassgrad gradcheck": (glassgrad_op, with_glassgrad),
}


def objects(specimen, make, check):
    """Whether the checker raises. Arguments that are not float arrays are closed over."""
    rng = np.random.default_rng(0)
    count = max(1, len(inspect.signature(specimen.vjp).parameters) - 1)
    args = specimen.sample(rng) if specimen.sample else list(rng.normal(size=(count, 3, 4)))
    xs = tuple(x for x in args if isinstance(x, np.ndarray) and x.dtype.kind == "f")
    rest = args[len(xs) :]

    def f(*xs):
        return np.array(specimen.f(*xs, *rest), np.float64)

    def vjp(g, *xs):
        grads = specimen.vjp(g, *xs, *rest)
        grads = grads if isinstance(grads, tuple) else (grads,)
        return tuple(np.array(grad, np.float64) for grad in grads)

    slope = specimen.second and make(
        lambda x: specimen.vjp(1.0, x), lambda g, x: (g * specimen.second(x),)
    )
    np.random.seed(0)  # noqa: NPY002 (HIPS autograd draws from it)
    torch.manual_seed(0)
    try:
        check(make(f, vjp, slope), xs, 2 if slope else 1)
    except AssertionError, GradcheckError:
        return True
    return False


def table(title, specimens):
    totals = Counter(specimen.kind for specimen in specimens)
    columns = [
        Counter(specimen.kind for specimen in specimens if objects(specimen, *library))
        for library in LIBRARIES.values()
    ]
    print(f"\n| {title} | of | {' | '.join(LIBRARIES)} |\n{'|---' * (2 + len(columns))}|")
    for kind, total in totals.items():
        print(f"| {kind} | {total} | {' | '.join(str(column[kind]) for column in columns)} |")
    print(f"| all | {totals.total()} | {' | '.join(str(column.total()) for column in columns)} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table("Bugs caught", BUGS)
    table("False alarms", AWKWARD)
