"""The workloads for libraries that do not follow PyTorch's interface."""

import itertools

import numpy as np

from benchmarks.cases import values


def _weights(shapes):
    both = [shape for weight in shapes for shape in (weight, weight[:1])]
    return [values(shape, seed) for seed, shape in enumerate(both)]


def mygrad(name, x, labels):
    """`convnet` forward and backward, without the dropout and optimiser that MyGrad lacks."""
    import mygrad as mg
    from mygrad.nnet import conv_nd, leaky_relu, max_pool, relu, softmax_crossentropy

    assert name == "convnet"
    start = _weights([(32, 1, 3, 3), (64, 32, 3, 3), (128, 3136), (10, 128)])
    params = [mg.tensor(p) for p in (*start[:4], np.float32([0.25]), *start[4:])]
    w1, b1, w2, b2, slope, w3, b3, w4, b4 = params

    def run():
        h = conv_nd(x, w1, stride=1, padding=1) + b1.reshape(-1, 1, 1)
        h = conv_nd(max_pool(relu(h), (2, 2), 2), w2, stride=1, padding=1) + b2.reshape(-1, 1, 1)
        h = max_pool(relu(h) - slope * relu(-h), (2, 2), 2).reshape(len(x), -1)
        h = leaky_relu(h @ w3.T + b3, np.float32(0.01))
        loss = softmax_crossentropy(h @ w4.T + b4, labels)
        loss.backward()
        return loss

    return run, [run().data, np.concatenate([p.grad for p in params], axis=None)]


def onnxruntime(x):
    """ResNet-18 with all of ONNX Runtime's graph optimisations, which fold batch norm away."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants, seeds = [], [], itertools.count()

    def constant(array):
        constants.append(numpy_helper.from_array(array, f"constant {len(constants)}"))
        return constants[-1].name

    def node(kind, *inputs, **settings):
        nodes.append(helper.make_node(kind, inputs, [f"node {len(nodes)}"], **settings))
        return nodes[-1].output[0]

    def weight(*shape):
        return constant(values(shape, next(seeds)))

    def conv(x, before, after, size, stride=1):
        filters = weight(after, before, size, size)
        out = node("Conv", x, filters, strides=[stride] * 2, pads=[size // 2] * 4)
        fresh = [constant(np.full(after, value, np.float32)) for value in (1, 0, 0, 1)]
        return node("BatchNormalization", out, *fresh)

    h = node("Relu", conv("x", 3, 64, 7, 2))
    h = node("MaxPool", h, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for before, width in itertools.pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
        stride = width // before
        change = conv(node("Relu", conv(h, before, width, 3, stride)), width, width, 3)
        h = node("Relu", node("Add", change, conv(h, before, width, 1, 2) if stride > 1 else h))
    h = node("Flatten", node("GlobalAveragePool", h))
    out = node("Gemm", h, weight(1000, 512), weight(1000), transB=1)

    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in [("x", x.shape), (out, (len(x), 1000))]
    ]
    model = helper.make_model_gen_version(
        helper.make_graph(nodes, "resnet18", *ends, constants),
        opset_imports=[helper.make_opsetid("", 17)],
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run():
        return session.run(None, {"x": x})

    return run, run()
