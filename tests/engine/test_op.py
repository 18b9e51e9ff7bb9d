"""Slips in declaring or calling an op are refused, where they would give wrong gradients."""

import pytest

import glassgrad as gg
from glassgrad.engine import SETTING, Op
from glassgrad.ops.elementwise import elementwise


@pytest.mark.parametrize("declare", [Op, elementwise])
def test_rules_out_of_order_are_refused(declare):
    with pytest.raises(TypeError, match="must come in that order"):
        declare("less", lambda x, y: x - y, y=lambda g: -g, x=lambda g: g)


def test_a_formula_may_have_its_own_names_for_the_arguments():
    less = elementwise("less", lambda a, b: a - b, x=lambda g: g, y=lambda g: -g)
    x = gg.tensor(3.0, requires_grad=True)
    less(5.0, x).backward()
    assert x.grad == -1


def test_an_argument_that_is_left_out_is_not_replaced_by_the_result():
    scale = Op("scale", lambda x, by=2: x * by, x=lambda g, by: g * by, by=SETTING)
    with pytest.raises(TypeError, match=r"scale must be given all of \('x', 'by'\)"):
        scale(gg.tensor(3.0, requires_grad=True))


def test_a_rule_that_reads_an_unknown_name_is_told_the_known_ones():
    with pytest.raises(TypeError, match=r"'out', 'shape', 'g'\], but not \['grad'\]"):
        Op("minus", lambda x: -x, x=lambda grad: -grad)
