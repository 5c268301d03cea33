"""The patterns that the canonicalizer is for, as people write them in PyTorch."""

import json

import npuc
import numpy as np
import torch
from torch import nn
from torchao.quantization.pt2e import MinMaxObserver, PerChannelMinMaxObserver
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import QuantizationAnnotation, QuantizationSpec, Quantizer


class Cloning(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1)

    def forward(self, x):
        return self.second(self.first(x).clone().detach().contiguous())


class BetweenViews(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 6)

    def forward(self, x):
        return self.linear(x.view(10, 8)).view(2, 5, 6)


class ScaleAndShift(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)
        for name, channels in (("a", 3), ("b", 3), ("c", 4), ("d", 4)):
            self.register_buffer(name, torch.rand(1, channels, 1, 1) + 0.5)

    def forward(self, x):
        return self.conv(x * self.a + self.b) * self.c + self.d


def batch_norm(channels):
    norm = nn.BatchNorm2d(channels)
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.2, 3)
    return norm


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), batch_norm(8), nn.ReLU())
        self.depthwise = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.ReLU6())
        self.pool, self.drop, self.head = nn.AdaptiveAvgPool2d(1), nn.Dropout(), nn.Linear(8, 5)

    def forward(self, image):
        x = self.stem(image)
        return self.head(self.drop(self.pool(x + self.depthwise(x)).flatten(1)))


IMAGE = (1, 3, 9, 8)

# The module, its input's shape, the pass that it is for, and the ops that remain but for views and conversions.
PATTERNS = {
    "conv1d": (
        lambda: nn.Sequential(nn.Conv1d(3, 4, 3, padding=1), nn.Conv1d(4, 2, 5, stride=2)),
        (1, 3, 20),
        "lift-1d",
        ["Conv2d", "Conv2d"],
    ),
    "dilated deconv": (
        lambda: nn.Sequential(nn.ConvTranspose2d(3, 4, 3, stride=2, padding=1, output_padding=1, dilation=2)),
        IMAGE,
        "dilate-kernel",
        ["TransposeConv2d"],
    ),
    "relu": (lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), IMAGE, "fuse-clamp", ["Conv2d"]),
    "hardtanh": (lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.Hardtanh(-0.3, 0.6)), IMAGE, "fuse-clamp", ["Conv2d"]),
    "clone": (Cloning, IMAGE, "remove-copies", ["Conv2d", "Conv2d"]),
    "linear between views": (BetweenViews, (2, 5, 8), "remove-linear-views", ["FullyConnected"]),
    "scale and shift": (ScaleAndShift, IMAGE, "fold-affine-before", ["Conv2d"]),
}


def make(factory, shape, count=8):
    torch.manual_seed(0)
    return factory().eval(), [torch.randn(shape) for _ in range(count)]


class PlainQuantizer(Quantizer):
    """Quantizes each op that has a weight: its input and output by tensor, and its weight by channel."""

    def __init__(self, activations, weights):
        super().__init__()
        self.activations, self.weights = activations, weights

    def annotate(self, model):
        activation = QuantizationSpec(
            self.activations[0], MinMaxObserver, *self.activations[1:], torch.per_tensor_affine
        )
        for node in model.graph.nodes:
            name = str(node.target)
            if name.startswith(("aten.conv", "aten.linear")):
                axis = 1 if "transpose" in name else 0
                weight = QuantizationSpec(
                    self.weights[0], PerChannelMinMaxObserver, *self.weights[1:], torch.per_channel_symmetric, axis
                )
                node.meta["quantization_annotation"] = QuantizationAnnotation(
                    {node.args[0]: activation, node.args[1]: weight}, activation, _annotated=True
                )
        return model

    def validate(self, model):
        pass


def pt2e(module, inputs, quantizer, **options):
    prepared = prepare_pt2e(torch.export.export(module, (inputs[0],)).module(), quantizer)
    for x in inputs:
        prepared(x)
    return convert_pt2e(prepared, **options)


def ops_of(compiled):
    (graph,) = json.loads(npuc.load(compiled).to_json())["graphs"]
    assert [partition["device"] for partition in graph["partitions"]] == ["npu"], str(compiled)
    return graph["partitions"][0]["ops"], graph["tensors"]


def both_outputs(module, compiled, inputs):
    session = npuc.load(compiled)
    name = session.get_inputs()[0].name
    with torch.no_grad():
        return np.stack([session.run(None, {name: x})[0] for x in inputs]), np.stack([module(x) for x in inputs])


def output_step(quantized):
    (last,) = quantized.graph.output_node().all_input_nodes
    while "dequantize_per_tensor" not in str(last.target):
        last = last.args[0]
    return last.args[1]
