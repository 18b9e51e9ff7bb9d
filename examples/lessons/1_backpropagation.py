"""Backpropagation by hand: the chain rule in NumPy gives the gradients that the engine gives."""

import common  # noqa: F401
import numpy as np

import glassgrad as gg

x, y = np.array([[0.5, -1.0]]), np.array([[1.0]])
W1, b1 = np.array([[0.4, -0.6], [0.8, 0.2]]), np.array([0.1, -0.3])
W2, b2 = np.array([[0.7], [-0.5]]), np.array([0.2])


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


# Forward, keeping each layer's output.
h = sigmoid(x @ W1 + b1)
p = sigmoid(h @ W2 + b2)

# Backward, for the loss sum((p - y)²). A delta is the gradient before a layer's sigmoid, whose
# slope is s(1 - s). The weights that carried h forward carry the delta back, transposed.
delta2 = 2 * (p - y) * p * (1 - p)
delta1 = delta2 @ W2.T * h * (1 - h)
by_hand = {"W1": x.T @ delta1, "b1": delta1.sum(0), "W2": h.T @ delta2, "b2": delta2.sum(0)}

# The same forward pass on tensors. The engine works out the rest.
values = {"W1": W1, "b1": b1, "W2": W2, "b2": b2}
t = {name: gg.Tensor(value, requires_grad=True, name=name) for name, value in values.items()}
with gg.capture():
    hidden = (gg.Tensor(x, name="x") @ t["W1"] + t["b1"]).sigmoid()
    output = (hidden @ t["W2"] + t["b2"]).sigmoid()
    loss = ((output - gg.Tensor(y, name="y")) ** 2).sum()
    hidden.name, output.name, loss.name = "h", "p", "loss"
    loss.backward()

for name, gradient in by_hand.items():
    print(f"{name}: by hand {gradient.ravel().round(5)}")
    print(f"    engine  {t[name].grad.numpy().ravel().round(5)}")
gap = max(np.abs(t[name].grad.numpy() - gradient).max() for name, gradient in by_hand.items())
print(f"Largest difference: {gap:.1e}")

drawing = gg.draw(loss)
print("Picture:", drawing.save("backpropagation.svg"))
print("Step through it in a browser:", drawing.save("backpropagation.html"))
