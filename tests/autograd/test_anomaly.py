import pytest

import glassgrad as gg
from glassgrad.autograd import detect_anomaly, set_detect_anomaly


def test_a_nan_going_forward_names_the_op_and_the_line():
    x = gg.tensor([-1.0])
    message = r"log made a NaN going forward, at\n.*test_anomaly.py:\d+: x.log\(\).exp"
    with pytest.raises(RuntimeError, match=message), detect_anomaly():
        x.log().exp()
    assert x.log().isnan().all()


def test_a_nan_going_backward_names_the_line_of_the_forward_op():
    x = gg.tensor(0.0, requires_grad=True)
    with detect_anomaly():
        root = x.sqrt()
        with pytest.raises(RuntimeError, match=r"(?s)sqrt made a NaN going backward.*root = x"):
            (root * root).backward()


def test_a_nan_in_the_data_is_not_blamed_on_an_op():
    with pytest.raises(RuntimeError, match="check the data"), detect_anomaly():
        gg.tensor([gg.nan]) * 2


def test_it_can_be_switched_on_for_good_and_off_for_a_block():
    set_detect_anomaly(True)
    try:
        with set_detect_anomaly(False):
            gg.tensor(-1.0).sqrt()
        with pytest.raises(RuntimeError, match="sqrt"):
            gg.tensor(-1.0).sqrt()
    finally:
        set_detect_anomaly(False)


def test_a_line_in_a_notebook_is_not_named_by_its_made_up_file():
    cell = compile("\ngg.tensor(-1.0).sqrt()", "/tmp/ipykernel_71/4084234422.py", "exec")
    with pytest.raises(RuntimeError, match=r"at\s+notebook cell, line 2$"), detect_anomaly():
        exec(cell, {"gg": gg})
