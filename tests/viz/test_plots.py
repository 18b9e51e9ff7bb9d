import io

import numpy as np
import pytest
from matplotlib import pyplot

import glassgrad as gg
from glassgrad import nn
from tests.viz.reading import AWKWARD_NAMES, classify, mlp


@pytest.fixture(autouse=True)
def _headless():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def cnn():
    features = nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.5)
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(36, 2))


def images(figure):
    return [image.get_array() for axes in figure.axes for image in axes.images]


def test_gradient_flow_plots_each_norm_on_a_log_scale():
    model = mlp()
    classify(model, 8, 20)
    (axes,) = gg.viz.plot_gradient_flow(model).axes
    expected = [np.linalg.norm(model[index].weight.grad.numpy()) for index in (0, 2)]
    assert axes.lines[0].get_ydata() == pytest.approx(expected, rel=1e-5)
    assert [label.get_text() for label in axes.get_xticklabels()] == ["0", "2"]
    assert axes.get_yscale() == "log"


def test_gradient_flow_marks_what_a_log_scale_cannot_show():
    model = mlp()
    classify(model, 8, 20)
    model[0].weight.grad, model[0].bias.grad, model[2].bias.grad = None, 0, np.nan
    marks = [text.get_text() for text in gg.viz.plot_gradient_flow(model).axes[0].texts]
    assert marks == ["weight: no gradient, bias: zero", "bias: NaN or infinite"]


def test_gradient_flow_writes_names_as_typed():
    model = nn.Module()
    model.layers = {name: nn.Linear(1, 1) for name in AWKWARD_NAMES}
    sum(layer(gg.ones(1, 1)) for layer in model.layers.values()).backward()
    svg = io.StringIO()
    with pyplot.rc_context({"svg.fonttype": "none"}):
        gg.viz.plot_gradient_flow(model).savefig(svg, format="svg")
    assert "layers.$x$ ${story}" in svg.getvalue()


@pytest.mark.parametrize(("channels", "tiles"), [(1, 5), (3, 5), (2, 10), (20, 40)])
def test_filters_are_shown_one_tile_each(channels, tiles):
    layer = nn.Conv2d(channels, 5, (3, 2))
    shown = images(gg.viz.plot_filters(layer))
    assert len(shown) == tiles
    if channels == 3:
        assert shown[1].shape == (3, 2, 3)
    else:
        np.testing.assert_array_equal(shown[1], layer.weight.numpy()[1, 0])


def test_feature_maps_follow_one_image_to_the_flattening():
    model, image = cnn(), gg.randn(1, 8, 8)
    figure = gg.viz.plot_feature_maps(model, image, channels=2)
    rows = [axes.get_ylabel().splitlines()[0] for axes in figure.axes if axes.get_ylabel()]
    assert rows == ["input", "0 Conv2d", "1 ReLU", "2 MaxPool2d", "4 Flatten"]
    pooled = model[:3](image[None]).numpy()[0]
    np.testing.assert_allclose(images(figure)[-3:-1], pooled[:2], rtol=1e-5)
    np.testing.assert_allclose(images(figure)[-1], pooled.reshape(1, -1), rtol=1e-5)


def test_feature_maps_leave_the_model_as_it_was_even_after_an_error():
    model = cnn()
    model[1].eval()
    modes = [layer.training for layer in model.modules()]
    with pytest.raises(ValueError, match="features"):
        gg.viz.plot_feature_maps(model, np.zeros((20, 20)))
    assert [layer.training for layer in model.modules()] == modes
    assert not any(layer._hooks for layer in model.modules())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gg.viz.plot_gradient_flow(mlp()), "after backward"),
        (lambda: gg.viz.plot_filters(nn.Linear(2, 2)), "needs a Conv2d"),
        (lambda: gg.viz.plot_filters(cnn()), "one layer"),
        (lambda: gg.viz.plot_feature_maps(cnn(), gg.randn(2, 1, 8, 8)), "one image"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("backend", "still_open"), [("inline", False), ("agg", True)])
def test_a_figure_that_a_notebook_shows_is_not_left_for_it_to_show_again(
    monkeypatch, backend, still_open
):
    figure = gg.viz.plot_filters(nn.Conv2d(1, 2, 3))
    monkeypatch.setattr(pyplot, "get_backend", lambda: backend)
    assert figure._repr_mimebundle_(include=None, exclude=None) is None
    assert pyplot.fignum_exists(figure.number) == still_open
