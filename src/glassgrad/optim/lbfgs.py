"""L-BFGS, which estimates curvature from the latest steps and their changes of gradient."""

from collections.abc import Callable, Sequence
from typing import Any

from glassgrad.engine import enable_grad, no_grad
from glassgrad.optim.optimizer import Optimizer, Parameters
from glassgrad.tensors import Tensor
from glassgrad.tensors.functions.creation import zeros_like
from glassgrad.tensors.functions.shaping import cat


def _direction(g: Tensor, history: Sequence[Sequence[Tensor]]) -> Tensor:
    """Minus the estimated inverse Hessian times g, by Nocedal's two loops."""
    d, shares = -g, []
    for step, change in reversed(history):
        shares.append(step.dot(d) / step.dot(change))
        d = d - shares[-1] * change
    for step, change in history[-1:]:
        d = d * (step.dot(change) / change.dot(change))
    for step, change in history:
        d = d + (shares.pop() - change.dot(d) / step.dot(change)) * step
    return d


class LBFGS(Optimizer):
    """Up to `max_iter` quasi-Newton steps of length `lr` for each call of `step(closure)`.

    The closure clears the gradients, computes the loss, calls `backward()` and returns the loss.
    """

    def __init__(
        self,
        params: Parameters,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        *,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: None = None,
    ) -> None:
        if line_search_fn is not None:
            raise ValueError("LBFGS has no line search. Leave line_search_fn out, and lower lr.")
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        limits = {
            "max_eval": max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
        }
        super().__init__(
            params, {"lr": lr, "max_iter": max_iter, "history_size": history_size, **limits}
        )

    def _evaluate(self, closure: Callable[[], Any], params: list[Tensor]) -> tuple[Any, Tensor]:
        with enable_grad():
            loss = closure()
        g = cat([(zeros_like(p) if p.grad is None else p.grad).flatten() for p in params])
        if not g.isfinite().all():
            raise FloatingPointError("LBFGS has met a gradient that is not finite. Lower lr.")
        return loss, g

    @no_grad
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Returns the loss from before the first of its steps."""
        if closure is None or len(self.param_groups) > 1:
            raise TypeError("LBFGS needs one group of parameters, and step(closure).")
        (group,) = self.param_groups
        params, least = group["params"], group["tolerance_change"]
        state = self.state[params[0]]
        first, g = loss, _ = self._evaluate(closure, params)
        for taken in range(1, group["max_iter"] + 1):
            if g.abs().max() <= group["tolerance_grad"]:
                break
            history, length = state.get("history", []), group["lr"]
            if "latest" not in state:
                length *= min(1.0, 1 / g.abs().sum().item())
            elif (step := state["latest"][0]).dot(change := g - state["latest"][1]) > 1e-10:
                history = [*history, (step, change)][-group["history_size"] :]
            d = _direction(g, history)
            state.update(history=history, latest=(step := length * d, g))
            if g.dot(d) > -least:
                break
            for p, part in zip(params, step.split([p.numel() for p in params]), strict=True):
                p.add_(part.view_as(p))
            if taken == group["max_iter"]:
                break
            before, (loss, g) = float(loss), self._evaluate(closure, params)
            stalled = step.abs().max() <= least or abs(float(loss) - before) < least
            if stalled or taken + 1 >= group["max_eval"]:
                break
        return first
