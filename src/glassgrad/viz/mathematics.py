"""Each rule as its mathematics. L is the loss, and g the gradient of the op's result, `out`."""

# The typographic signs here are meant.
# ruff: noqa: RUF001, RUF002

import ast
import re

_LEAK = "g where x > 0, else g · slope"
_AT = "g at the places that were read, and 0 elsewhere"
_SAME = "g, in the input's shape"
_STANDARDISED = {
    "argument 0": "(h − mean(h) − z · mean(h · z)) / σ, where z = (x − μ) / σ and h = g · weight",
    "argument 1": "Σ g · z",
    "argument 2": "Σ g",
}

# By op, one formula or one for each argument. A rule of plain arithmetic is read from its source.
FORMULAS: dict[str, str | dict[str, str]] = {
    "relu": "g where x > 0, else 0",
    "relu6": "g where 0 < x < 6, else 0",
    "leaky_relu": _LEAK,
    "prelu": {"x": _LEAK, "slope": "Σ g · min(x, 0)"},
    "elu": "g where x > 0, else g · α · exp(x)",
    "gelu": "g · (Φ(x) + x · φ(x))",
    "silu": "g · σ(x) · (1 + x · (1 − σ(x)))",
    "abs": "g · sign(x)",
    "pow": {"x": "g · y · x^(y − 1)", "y": "g · out · log(x)"},
    "pow_by_number": "g · n · x^(n − 1), for the exponent n",
    "maximum": "g where it was the larger, else 0",
    "minimum": "g where it was the smaller, else 0",
    "clamp": {"x": "g where low ≤ x ≤ high, else 0"},
    "where": {
        "x": "g where the condition holds, else 0",
        "y": "0 where the condition holds, else g",
    },
    "dropout": "g / (1 − p) where it was kept, else 0",
    "sum": "g, for every term",
    "mean": "g / n, for each of the n terms",
    "var": "g · 2 · (x − mean(x)) / divisor",
    "amax": "g for the largest element, else 0",
    "amin": "g for the smallest element, else 0",
    "softmax": "out · (g − Σ g · out)",
    "masked_softmax": {"x": "out · (g − Σ g · out) · scale", "bias": "out · (g − Σ g · out)"},
    "log_softmax": "g − exp(out) · Σ g",
    "logsumexp": "g · softmax(x)",
    "cross_entropy": "g · (softmax(logits) − onehot(label)) / N",
    "nll_loss": "−g · onehot(label) / N",
    "matmul": {"x": "g yᵀ", "y": "xᵀ g"},
    "linear": {"x": "g weight", "weight": "gᵀ x", "bias": "Σₙ g[n]"},
    "conv2d": {
        "x": (
            "Σ g[n, f, i, j] · weight[f, c, u, v], over each filter f and each window (i, j) "
            "whose tap (u, v) is this pixel"
        ),
        "weight": "Σ g[n, f, i, j] · x[n, c, i + u, j + v], over each example n and window (i, j)",
        "bias": "Σ g[n, f, i, j], over n, i and j",
    },
    "conv_transpose2d": {
        "y": "conv2d(g, weight)",
        "weight": "Σ y · g, over each example and each pixel's stamp",
    },
    "max_pool2d": "Σ g, over the windows that the pixel won",
    "avg_pool2d": "Σ g / (the window's size), over the windows that hold the pixel",
    "standardize": _STANDARDISED,
    "layer_norm": _STANDARDISED,
    "reshape": _SAME,
    "permute": "g, with its dimensions put back",
    "broadcast": "Σ g, over the copies",
    "cat": "its own part of g",
    "index": _AT,
    "slice": _AT,
}

_ARITHMETIC = ast.Expression, ast.BinOp, ast.UnaryOp, ast.Constant, ast.Load, ast.operator, ast.USub
_FUNCTIONS = re.compile(r"\b(?:np\.|math\.)?(exp|sqrt|sinh?|cosh?|sigmoid)\(")


def _typeset(source: str) -> str | None:
    """
    >>> _typeset("g * (1 - out * out)"), _typeset("keep(g, mask)")
    ('g · (1 − out²)', None)
    """
    try:
        tree = ast.parse(_FUNCTIONS.sub("(", source).replace("math.pi", "pi"), mode="eval")
    except SyntaxError:
        return None
    if not all(isinstance(part, (*_ARITHMETIC, ast.Name)) for part in ast.walk(tree)):
        return None
    text = _FUNCTIONS.sub(r"\1(", source).replace("math.pi", "π").replace(" ** ", "^")
    text = re.sub(r"(?<!/ )\b(\w+) \* \1\b(?!\()", r"\1²", text)
    return text.replace("*", "·").replace("-", "−")


def mathematics(op: str, argument: str, source: str) -> str:
    formula = FORMULAS.get(op)
    formula = formula.get(argument) if isinstance(formula, dict) else formula
    if op in ("standardize", "layer_norm"):
        argument = ["x", "weight", "bias"][int(argument[-1])]
    name = argument if argument.isidentifier() else "input"
    return f"∂L/∂{name} = {formula or _typeset(source) or f'g · ∂out/∂{name}'}"
