"""Workloads in JAX, with the whole step jitted, its state donated, and `scan` for recurrences.

Each loss takes the parameters by glassgrad's names, a batch, its labels, and a key for dropout.
"""

import jax
import jax.numpy as jnp
import numpy as np


def _dense(p, name, x):
    return x @ p[f"{name}.weight"] + p[f"{name}.bias"]


def _cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def xor(p, x, labels, key):
    return _cross_entropy(_dense(p, 2, jnp.tanh(_dense(p, 0, x))), labels)


def mlp(p, x, labels, key):
    x = jax.nn.relu(_dense(p, 0, x))
    x = x if key is None else x * jax.random.bernoulli(key, 0.5, x.shape) * 2
    return _cross_entropy(_dense(p, 5, jax.nn.relu(_dense(p, 3, x))), labels)


def tabular(p, x, labels, key):
    x = jnp.tanh(_dense(p, 2, jax.nn.sigmoid(_dense(p, 0, x))))
    return _cross_entropy(_dense(p, 4, x), labels)


def cell(p, x, labels, key):
    def advance(state, from_x):
        admit, keep, new, show = jnp.split(from_x + _dense(p, "of_h", state[0]), 4, 1)
        c = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(new)
        return (jax.nn.sigmoid(show) * jnp.tanh(c), c), None

    start = jnp.zeros((len(x), len(p["of_h.weight"])))
    (h, _), _ = jax.lax.scan(advance, (start, start), _dense(p, "of_x", x.swapaxes(0, 1)))
    return _cross_entropy(_dense(p, "head", h), labels)


def lstm(p, *rest):
    parts = [(side, kind) for side in "xh" for kind in ("weight", "bias")]
    names = {
        f"of_{side}.{kind}": f"lstm.{kind}_{side.replace('x', 'i')}h_l0" for side, kind in parts
    }
    return cell(p | {name: p[own] for name, own in names.items()}, *rest)


def pinn(p, x, labels, key):
    def u(x):
        for layer in 0, 2, 4:
            x = jnp.tanh(_dense(p, layer, x))
        return _dense(p, 6, x)

    bend = jax.grad(lambda x: jax.grad(lambda x: u(x).sum())(x).sum())(x)
    return jnp.square(bend + jnp.sin(x)).mean() + u(x).mean() ** 2


def step(name, weights, x, labels):
    """As `cases.step`. The weights are transposed, so that JAX multiplies them as they lie."""
    loss_of, x, labels = globals()[name], jnp.array(x), jnp.array(labels)
    params = {path: jnp.array(weight.T) for path, weight in weights.items()}

    def advance(state, x, labels):
        params, m, v, t, key = state
        key, now = jax.random.split(key) if name == "mlp" else (key, None)
        grads = jax.grad(loss_of)(params, x, labels, now)
        m = jax.tree.map(lambda a, g: 0.9 * a + 0.1 * g, m, grads)
        v = jax.tree.map(lambda a, g: 0.999 * a + 0.001 * g * g, v, grads)

        def moved(p, a, b):
            return p - 1e-3 * (a / (1 - 0.9**t)) / (jnp.sqrt(b / (1 - 0.999**t)) + 1e-8)

        return jax.tree.map(moved, params, m, v), m, v, t + 1, key

    loss, grads = jax.value_and_grad(loss_of)(params, x, labels, None)
    jitted = jax.jit(advance, donate_argnums=0)
    moments = (jax.tree.map(jnp.zeros_like, params) for _ in range(2))
    state = [(params, *moments, jnp.float32(1), jax.random.key(0))]

    def run():
        state[0] = jitted(state[0], x, labels)
        next(iter(state[0][0].values())).block_until_ready()

    joined = np.concatenate([np.array(grads[path]).T for path in weights], axis=None)
    return run, [np.array(loss), joined]
