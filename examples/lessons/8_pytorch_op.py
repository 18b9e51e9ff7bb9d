"""Find a bug in a PyTorch op that PyTorch's own gradcheck passes. This lesson needs PyTorch."""

import matplotlib.pyplot as plt
import torch
from common import save

from glassgrad.testing import GradientError, check_gradients


class Largest(torch.autograd.Function):
    """The largest element."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x == x.max())
        return x.max()

    @staticmethod
    def backward(ctx, g):
        (winners,) = ctx.saved_tensors
        return g * winners  # The bug: in a tie, each winner gets the whole gradient.


class Mended(Largest):
    @staticmethod
    def backward(ctx, g):
        (winners,) = ctx.saved_tensors
        return g * winners / winners.sum()


# Random numbers never tie. The outputs of a ReLU, or a picture's background, do all the time.
torch.manual_seed(0)
for _ in range(100):
    torch.autograd.gradcheck(Largest.apply, torch.randn(5, dtype=torch.double, requires_grad=True))
print("PyTorch's gradcheck passes the buggy op on 100 random inputs.\n")

try:
    check_gradients(Largest, seed=0)
except GradientError as error:
    print(f"The checker objects:\n{error}\n")

print("The mended op passes:", check_gradients(Mended, seed=0))

# Raising all the elements by 1 raises the largest by 1, so the gradients must add up to 1.
figure, panel = plt.subplots(figsize=(5, 3))
for op, label, style in (Largest, "with the bug", "C3o-"), (Mended, "mended", "C0o--"):
    ties = [torch.zeros(count, requires_grad=True) for count in range(1, 7)]
    totals = [torch.autograd.grad(op.apply(x), x)[0].sum().item() for x in ties]
    panel.plot(range(1, 7), totals, style, label=label)
panel.set(xlabel="elements that tie", ylabel="sum of the gradients")
panel.legend()
save(figure, "pytorch_op.png")
