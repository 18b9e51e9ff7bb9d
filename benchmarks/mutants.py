"""Break each built-in derivative rule in turn, and see whether the derivative tests notice.

    python -m benchmarks.mutants [RULE ...]

Each rule gets wrong results (scaled by 1.0001, negated, zero), a wrong derivative of its own,
and every change of one operator or number in its source. A mutant is killed if the checker
or the comparison with PyTorch fails on a table row that runs the rule, with the suite's settings.
A survivor is then run
beside the original on those rows, to tell whether it changes a gradient at all.
"""

import ast
import copy
import gc
import inspect
import sys
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from hypothesis import Phase, given, settings

import glassgrad as gg
import tests.conftest  # noqa: F401 (loads the suite's settings)
from glassgrad.engine import Op
from glassgrad.ops.variants import JointOp
from glassgrad.testing import checks
from tests.ops.test_table import test_value_and_two_derivatives_are_those_of_pytorch as compare
from tests.table import TABLE
from tests.table.row import as_tensors
from tests.testing.test_table import ROWS, check_row

SWAPS = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult},
    **{ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd, ast.USub: ast.UAdd},
    **{ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt},
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq},
}
# The right value, with twice the right derivative: only a second derivative can tell.
steep = Op("steep", lambda x: x, x=lambda g: 2 * g)
DISTORTIONS = {
    "times 1.0001": lambda grad: grad * 1.0001,
    "negated": lambda grad: -grad,
    "zero": lambda grad: grad * 0,
    "its derivative doubled": steep,
}


def rules():
    """Each rule's name, the object that holds its function, and the attribute."""
    for op in [item for item in gc.get_objects() if issubclass(type(item), Op)]:
        if op is steep:
            continue
        if isinstance(op, JointOp):
            yield op.name, op, "rule"
        elif type(op).vjp is not Op.vjp and type(op).__module__.startswith("glassgrad.ops"):
            yield op.name, op, "vjp"
        for position, rule in op.rules.items():
            yield f"{op.name}.{op.arguments[position]}", rule, "function"


@contextmanager
def replaced(holder, attribute, function):
    original = getattr(holder, attribute)
    setattr(holder, attribute, function)
    try:
        yield
    finally:
        setattr(holder, attribute, original)


def distorted(function, distortion):
    def mutant(*args):
        grads = function(*args)
        if isinstance(grads, tuple | list):
            return [grad if grad is None else distortion(grad) for grad in grads]
        return distortion(grads)

    return mutant


def definition(function):
    """The syntax tree of a function or lambda. Of several on a line, the one whose code it runs."""
    code = function.__code__
    line, _, column, _ = max(place for place in code.co_positions() if None not in place)
    found = [
        node
        for node in ast.walk(ast.parse(Path(code.co_filename).read_text("utf-8")))
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        and (node.lineno, node.col_offset) <= (line, column)
        and (line, column) <= (node.end_lineno, node.end_col_offset)
        and node.lineno <= code.co_firstlineno + len(getattr(node, "decorator_list", ()))
    ]
    return found[-1]


def edited(function):
    """The function with one operator or number changed, in every way."""
    function = inspect.unwrap(function)
    if not inspect.isfunction(function):
        return
    tree = definition(function)
    scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    for place in range(len(list(ast.walk(tree)))):
        mutant = copy.deepcopy(tree)
        node = list(ast.walk(mutant))[place]
        before = ast.unparse(node)
        if type(getattr(node, "op", None)) in SWAPS:
            node.op = SWAPS[type(node.op)]()
        elif isinstance(node, ast.Compare) and type(node.ops[0]) in SWAPS:
            node.ops[0] = SWAPS[type(node.ops[0])]()
        elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
            node.value += 1
        else:
            continue
        source, names = ast.unparse(mutant), dict(scope)
        lambda_ = isinstance(mutant, ast.Lambda)
        exec("from __future__ import annotations\n" + "mutant = " * lambda_ + source, names)
        yield f"{before} -> {ast.unparse(node)}", names["mutant" if lambda_ else mutant.name]


def gradients(row, examples):
    """First and second derivatives of a row on its examples."""
    found = []
    for example in examples:
        arguments = as_tensors(gg, example)
        xs = [x for x in arguments if getattr(x, "requires_grad", False)]
        outputs = [row.call(gg, *arguments)]
        for _ in range(2):
            seeds = [np.cos(np.arange(y.numel())).reshape(y.shape) for y in outputs]
            gs = [gg.tensor(seed, requires_grad=True) for seed in seeds]
            outputs = gg.autograd.functional.vjp_or_zeros(outputs, xs, gs, True)
            found += [y.numpy() for y in outputs]
            xs = xs + gs
    return found


@cache
def examples_of(row, count):
    examples = []
    settings(max_examples=count)(given(row.arguments)(lambda example: examples.append(example)))()
    return examples


def rows_by_rule(found):
    """For each rule, up to five rows that run it: first those that bear its op's name."""
    users, running = defaultdict(Counter), [None]

    def counting(key, function):
        return lambda *args: (users[key].update([running[0]]), function(*args))[1]

    originals = [getattr(holder, attribute) for _, holder, attribute in found]
    for key, (_, holder, attribute) in enumerate(found):
        setattr(holder, attribute, counting(key, originals[key]))
    for at, row in enumerate(ROWS):
        running[0] = at
        gradients(row, examples_of(row, 25)[::3])
    for (_, holder, attribute), original in zip(found, originals, strict=True):
        setattr(holder, attribute, original)

    def nearest(key):
        op = found[key][0].partition(".")[0]
        return sorted((ROWS[at] for at in users[key]), key=lambda row: op not in row.name)[:5]

    return [nearest(key) for key in range(len(found))]


def by_checker(row):
    check_row(row, phases=[Phase.generate])


def by_pytorch(row):
    """The suite's own test, on its own examples. It pins the choices that are free at a kink."""
    if row in TABLE:
        compare(torch=torch, row=row)


def fails(test, row):
    try:
        test(row)
    except Exception:
        return True
    return False


fails_unmutated = cache(fails)


def killer(rows, mutation):
    for test in (by_checker, by_pytorch):
        for row in rows:
            with mutation():
                failed = fails(test, row)
            if failed and not fails_unmutated(test, row):
                return f"killed {test.__name__.replace('_', ' ')}"
    return None


@cache
def unmutated(row):
    return gradients(row, examples_of(row, 100))


def changes_a_result(rows, mutation):
    for row in rows:
        examples, before = examples_of(row, 100), unmutated(row)
        with mutation(), suppress(Exception):
            pairs = zip(before, gradients(row, examples), strict=True)
            if all(np.allclose(*pair, 1e-7, 1e-12, equal_nan=True) for pair in pairs):
                continue
        return True
    return False


def main():
    compare._hypothesis_internal_use_settings = settings(phases=[Phase.generate])  # no shrinking
    checks.diagnose = lambda *finding: AssertionError()  # the verdict is all that is wanted
    found, tally = list(rules()), Counter()
    found = [rule for rule in found if rule[0] in sys.argv[1:] or not sys.argv[1:]]
    edits = [list(edited(getattr(holder, attribute))) for _, holder, attribute in found]
    for (name, holder, attribute), rows, own in zip(found, rows_by_rule(found), edits, strict=True):
        if not rows:
            print(f"{name}: no row runs it", flush=True)
            tally["rules not run"] += 1
            continue
        function = getattr(holder, attribute)
        mutants = [(title, distorted(function, how)) for title, how in DISTORTIONS.items()]
        for title, mutant in [*mutants, *own]:
            mutation = partial(replaced, holder, attribute, mutant)
            verdict = killer(rows, mutation)
            if verdict is None:
                changes = changes_a_result(rows, mutation)
                verdict = "survived, and changes a result" if changes else "changes no result"
                print(f"{name}: {title}: {verdict} ({len(rows)} rows)", flush=True)
            tally[verdict] += 1
        print(f"{name}: done", dict(tally), file=sys.stderr)
    print(f"{len(found)} rules:", dict(tally))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main()
