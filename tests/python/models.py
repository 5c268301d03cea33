"""Small models and data for the tests of the Python package."""

import numpy as np
import onnx

from tests.acceptance.command import ROOT

DENOISER = ROOT / "examples" / "denoiser"


def parse(graph, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    for node in model.graph.node:
        node.name = f"to_{node.output[0]}"
    return model


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def classifier():
    return parse(
        "(float[1,16] x) => (float[1,5] logits) { h = MatMul(x, w1)  r = Relu(h)  logits = MatMul(r, w2) }",
        w1=random(16, 32, seed=1),
        w2=random(32, 5, seed=2),
    )


def samples(count=12):
    return [{"x": random(1, 16, seed=100 + index)} for index in range(count)]


def slow(layers):
    """Takes tens of milliseconds a layer on the reference kernels."""
    body = " ".join(f"m{i} = MatMul(x{i}, w)  x{i + 1} = Tanh(m{i})" for i in range(layers))
    return parse(f"(float[2048,256] x0) => (float[2048,256] x{layers}) {{ {body} }}", w=random(256, 256) / 16)
