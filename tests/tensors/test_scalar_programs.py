"""Programs on single numbers, in the style that micrograd teaches."""

import random

import pytest

import glassgrad as gg


def Value(number):
    return gg.Tensor(number, requires_grad=True)


def expression(a, b, relu):
    """The worked example of micrograd's README."""
    c = a + b
    d = a * b + b**3
    c += c + 1
    c += 1 + c + (-a)
    d += d * 2 + relu(b + a)
    d += 3 * d + relu(b - a)
    e = c - d
    f = e**2
    g = f / 2.0
    g += 10.0 / f
    return g


def test_worked_example_gives_the_slopes_of_plain_python():
    a, b = Value(-4.0), Value(2.0)
    g = expression(a, b, gg.Tensor.relu)
    g.backward()

    def plain(da, db):
        return expression(-4 + da, 2 + db, lambda x: max(x, 0))

    assert f"{g.data:.4f}" == f"{plain(0, 0):.4f}" == "24.7041"
    assert f"{a.grad:.4f}" == "138.8338"
    assert a.grad.item() == pytest.approx((plain(1e-6, 0) - plain(-1e-6, 0)) / 2e-6, rel=1e-6)
    assert b.grad.item() == pytest.approx((plain(0, 1e-6) - plain(0, -1e-6)) / 2e-6, rel=1e-6)


class Neuron:
    def __init__(self, inputs, rng):
        self.weights = [Value(rng.uniform(-1, 1)) for _ in range(inputs)]
        self.bias = Value(0)

    def __call__(self, xs):
        return sum((w * x for w, x in zip(self.weights, xs, strict=True)), self.bias).tanh()


class MLP:
    def __init__(self, *sizes):
        rng = random.Random(1)
        self.layers = [
            [Neuron(sizes[at], rng) for _ in range(size)] for at, size in enumerate(sizes[1:])
        ]

    def __call__(self, xs):
        for layer in self.layers:
            xs = [neuron(xs) for neuron in layer]
        return xs[0]

    def parameters(self):
        return [p for layer in self.layers for n in layer for p in [*n.weights, n.bias]]


def test_network_of_single_numbers_learns_xor():
    model, examples = MLP(2, 4, 1), {(-1, -1): -1, (-1, 1): 1, (1, -1): 1, (1, 1): -1}
    for _ in range(100):
        loss = sum((model(xs) - y) ** 2 for xs, y in examples.items())
        for p in model.parameters():
            p.grad = 0
        loss.backward()
        for p in model.parameters():
            p.data -= 0.1 * p.grad
    assert loss.data < 0.05
    assert sum((y > 0) == (model(xs).data > 0) for xs, y in examples.items()) / 4 == 1


def test_scalars_go_where_python_numbers_do():
    a, b = Value(2), Value(-3.5)
    assert (max(a, b), min([a, b]), sorted([a, b])[0]) == (a, b, b)
    assert (float(b), int(b), round(b), round(b / 3, 2), abs(b).item()) == (
        -3.5,
        -3,
        -4,
        -1.17,
        3.5,
    )
    assert (f"{a}", f"{b:6.2f}", "%.1f" % a) == ("2.0", " -3.50", "2.0")  # noqa: UP031
    assert len({a, b, a}) == 2
