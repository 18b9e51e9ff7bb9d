"""Write an op with a bug, let the checker find it, and mend it."""

import matplotlib.pyplot as plt
from common import save

import glassgrad as gg
from glassgrad.testing import GradientError, check_gradients, gradcheck, tensors


class Softsign(gg.autograd.Function):
    """x / (1 + |x|), an activation that runs from -1 to 1."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x / (1 + x.abs())

    @staticmethod
    def backward(ctx, g):
        (x,) = ctx.saved_tensors
        return g / (1 + 2 * x + x * x)  # The bug: (1 + |x|)² multiplied out, without the bars.


class Mended(Softsign):
    @staticmethod
    def backward(ctx, g):
        (x,) = ctx.saved_tensors
        return g / (1 + x.abs()) ** 2


# gg.rand is never negative, so the usual spot check misses the bug.
gradcheck(Softsign.apply, (gg.rand(10).double().requires_grad_(),))
print("The buggy op passes a check on ten random numbers.\n")

# The checker hunts for an input that fails, and then makes it as simple as it can.
try:
    check_gradients(Softsign.apply, tensors(), seed=0)
except GradientError as error:
    print(f"The checker objects:\n{error}\n")

print("The mended op passes:", check_gradients(Mended.apply, tensors(), seed=0))

figure, panel = plt.subplots(figsize=(5, 3))
for op, label, style in (Softsign, "with the bug", "C3"), (Mended, "mended", "C0--"):
    x = gg.linspace(-3, 3, 300).requires_grad_()
    op.apply(x).sum().backward()
    panel.plot(x.numpy(), x.grad.numpy(), style, label=label)
panel.set(xlabel="x", ylabel="gradient", ylim=(0, 3))
panel.legend()
save(figure, "buggy_op.png")
