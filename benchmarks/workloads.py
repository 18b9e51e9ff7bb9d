"""The benchmark networks. Each is written once, and is given either library's `nn`."""

import random
import sys
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple


def xor(nn):
    return nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2))


def mlp(nn):
    return nn.Sequential(
        *(nn.Linear(784, 256), nn.ReLU(), nn.Dropout(0.5)),
        *(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)),
    )


def lenet(nn):
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


def convnet(nn):
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.PReLU(), nn.MaxPool2d(2), nn.Dropout(0.2)),
        *(nn.Flatten(), nn.Linear(3136, 128), nn.LeakyReLU(), nn.Dropout(0.5), nn.Linear(128, 10)),
    )


def vgg(nn):
    layers = []
    for before, width in (3, 32), (32, 64), (64, 128):
        for channels in before, width:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(2048, 10))


class Workload(NamedTuple):
    build: Callable  # from either library's `nn` to the network
    shape: tuple[int, ...]  # of a batch
    classes: int = 10
    labels: tuple[int, ...] = ()  # the shape of one example's labels
    reads_tokens: bool = False  # whether the batch holds classes, not floats
    loss: Callable = lambda lib, model, x, labels: lib.nn.functional.cross_entropy(model(x), labels)


def _module(nn, forward, **parts):
    """`forward(lib, self, x)` as a module with these parts."""
    lib = sys.modules[nn.__name__.partition(".")[0]]
    model = type("Network", (nn.Module,), {"forward": lambda self, x: forward(lib, self, x)})()
    for name, part in parts.items():
        setattr(model, name, part)
    return model


# The rest take their sizes from `size(least, most, multiple=1)`.


def tabular(size):
    features, first, second = size(50, 300), size(200, 500), size(200, 500)

    def build(nn):
        return nn.Sequential(
            *(nn.Linear(features, first), nn.Sigmoid(), nn.Linear(first, second), nn.Tanh()),
            nn.Linear(second, 10),
        )

    return Workload(build, (size(300, 700), features))


def strided(size):
    width, side = size(24, 56, 8), size(56, 100)

    def build(nn):
        layers, widths = [], [3, width, 2 * width, 4 * width]
        for (before, after), taps in zip(pairwise(widths), (7, 3, 3), strict=True):
            layers += [nn.Conv2d(before, after, taps, 2, taps // 2), nn.BatchNorm2d(after)]
            layers.append(nn.ReLU())
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(after, 10))

    return Workload(build, (size(12, 24), 3, side, side))


def autoencoder(size):
    width, side = size(16, 48, 8), size(24, 48, 8)

    def build(nn):
        layers, steps = [], [*pairwise([3, width, 2 * width, 4 * width])]
        for before, after in steps:
            layers += [nn.Conv2d(before, after, 4, 2, 1), nn.ReLU()]
        for after, before in steps[::-1]:
            layers += [nn.ConvTranspose2d(before, after, 4, 2, 1), nn.ReLU()]
        return nn.Sequential(*layers[:-1])

    def loss(lib, model, x, _):
        return lib.nn.functional.mse_loss(model(x), x)

    return Workload(build, (size(32, 80), 3, side, side), loss=loss)


def unet(size):
    width, side, classes = size(16, 40, 8), size(48, 80, 4), size(2, 8)

    def forward(lib, self, x):
        near = self.down(x)
        return self.head(self.out(lib.cat([near, self.up(self.bottom(self.pool(near)))], 1)))

    def build(nn):
        def twice(before, after):
            layers = [(nn.Conv2d(n, after, 3, padding=1), nn.ReLU()) for n in (before, after)]
            return nn.Sequential(*layers[0], *layers[1])

        parts = {"down": twice(3, width), "bottom": twice(width, 2 * width)}
        parts |= {"pool": nn.MaxPool2d(2), "up": nn.ConvTranspose2d(2 * width, width, 2, 2)}
        parts |= {"out": twice(2 * width, width), "head": nn.Conv2d(width, classes, 1)}
        return _module(nn, forward, **parts)

    return Workload(build, (size(6, 12), 3, side, side), classes, (side, side))


def _loss_at_each_step(lib, model, x, labels):
    return lib.nn.functional.cross_entropy(model(x).flatten(0, 1), labels.flatten())


def gpt(size):
    heads, length, letters = 4, size(48, 100), size(50, 100)
    width = size(80, 128, 2 * heads)

    def block(lib, self, x):
        parts = self.qkv(self.before(x)).split(width, 2)
        q, k, v = (part.view(len(x), length, heads, -1).transpose(1, 2) for part in parts)
        mixed = lib.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).contiguous().view(x.shape))
        return x + self.dense(x)

    def forward(lib, self, x):
        return self.head(self.blocks(self.letters(x) + self.places(lib.arange(length))))

    def build(nn):
        def new_block():
            dense = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            parts = {"before": nn.LayerNorm(width), "qkv": nn.Linear(width, 3 * width)}
            parts |= {"out": nn.Linear(width, width)}
            return _module(nn, block, **parts, dense=nn.Sequential(nn.LayerNorm(width), *dense))

        parts = {"letters": nn.Embedding(letters, width), "places": nn.Embedding(length, width)}
        parts |= {"blocks": nn.Sequential(*[new_block() for _ in range(3)])}
        head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, letters))
        return _module(nn, forward, **parts, head=head)

    shape = round(1000 / length), length
    return Workload(build, shape, letters, (length,), True, _loss_at_each_step)


def lstm(size):
    features, units = size(10, 50), size(48, 99)

    def forward(lib, self, x):
        return self.head(self.lstm(x)[0][:, -1])

    def build(nn):
        layer = nn.LSTM(features, units, batch_first=True)
        return _module(nn, forward, lstm=layer, head=nn.Linear(units, 10))

    return Workload(build, (size(24, 64), 40, features))


def cell(size):
    """An LSTM written by hand, as a loop."""
    features, units = size(10, 50), size(48, 99)

    def forward(lib, self, x):
        h = c = lib.zeros(len(x), units, dtype=x.dtype)
        for t in range(x.shape[1]):
            admit, keep, new, show = (self.of_x(x[:, t]) + self.of_h(h)).chunk(4, 1)
            c = keep.sigmoid() * c + admit.sigmoid() * new.tanh()
            h = show.sigmoid() * c.tanh()
        return self.head(h)

    def build(nn):
        parts = {"of_x": nn.Linear(features, 4 * units), "of_h": nn.Linear(units, 4 * units)}
        return _module(nn, forward, **parts, head=nn.Linear(units, 10))

    return Workload(build, (size(24, 64), 40, features))


def pinn(size):
    """A network that learns to solve u'' = -sin(x)."""
    width = size(20, 50)

    def build(nn):
        hidden = [layer for n in (1, width, width) for layer in (nn.Linear(n, width), nn.Tanh())]
        return nn.Sequential(*hidden, nn.Linear(width, 1))

    def loss(lib, model, x, _):
        u = model(x := x.detach().requires_grad_())
        (slope,) = lib.autograd.grad(u.sum(), x, create_graph=True)
        (bend,) = lib.autograd.grad(slope.sum(), x, create_graph=True)
        return (bend + x.sin()).square().mean() + u.mean().square()

    return Workload(build, (size(64, 200), 1), loss=loss)


def _at_any_batch(build, usual, *example, classes=10):
    return lambda size: Workload(build, (size(usual * 3 // 4, usual * 5 // 4), *example), classes)


WORKLOADS = {
    "xor": _at_any_batch(xor, 4, 2, classes=2),
    "mlp": _at_any_batch(mlp, 128, 784),
    "lenet": _at_any_batch(lenet, 64, 1, 28, 28),
    "convnet": _at_any_batch(convnet, 64, 1, 28, 28),
    "vgg": _at_any_batch(vgg, 64, 3, 32, 32),
} | {each.__name__: each for each in (tabular, strided, autoencoder, unet, gpt, lstm, cell, pinn)}


def draw(name, seed=None):
    """A workload at sizes drawn from `seed`, or with none at the middle of each range."""
    rng = random.Random(f"{name} {seed}")

    def size(least, most, multiple=1):
        choices = range(least, most + 1, multiple)
        return choices[len(choices) // 2] if seed is None else rng.choice(choices)

    return WORKLOADS[name](size)
