"""Builds twelve real architectures with seeded random weights, as users export and quantize them.

usage: python -m bench.models.make OUT [NAME ...]
Each OUT/NAME holds float.onnx, 8a8w.onnx and 16a8w.onnx (Q/DQ, from ONNX Runtime's QNN recipe),
calibration.npz (samples stacked along the first axis) and inputs.npz.
"""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config
from torch import Tensor, nn
from torch.nn import functional

SAMPLES = 8


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128)) -> None:
        super().__init__()
        self.down = nn.ModuleList(self.block(a, b) for a, b in zip((3, *widths), widths, strict=False))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.merge = nn.ModuleList(self.block(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 4, 1)

    @staticmethod
    def block(cin: int, cout: int) -> nn.Module:
        stages = [(nn.Conv2d(c, cout, 3, padding=1), nn.BatchNorm2d(cout), nn.ReLU()) for c in (cin, cout)]
        return nn.Sequential(*stages[0], *stages[1])

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)


class WaveNet(nn.Module):
    def __init__(self, width: int = 64, layers: int = 10) -> None:
        super().__init__()
        self.stem = nn.Conv1d(1, width, 1)
        self.dilated = nn.ModuleList(nn.Conv1d(width, 2 * width, 2, dilation=2**i) for i in range(layers))
        self.mix = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(layers))
        self.head = nn.Sequential(nn.ReLU(), nn.Conv1d(width, width, 1), nn.ReLU(), nn.Conv1d(width, 32, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for dilated, mix in zip(self.dilated, self.mix, strict=True):
            signal, gate = dilated(functional.pad(x, (dilated.dilation[0], 0))).chunk(2, 1)
            x = x + mix(torch.tanh(signal) * torch.sigmoid(gate))
        return self.head(x)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Lambda(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def matchboxnet() -> nn.Module:
    def separable(cin: int, cout: int, kernel: int, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
        depthwise = nn.Conv1d(cin, cin, kernel, stride, dilation * (kernel // 2), dilation, cin, bias=False)
        return [depthwise, nn.Conv1d(cin, cout, 1, bias=False), nn.BatchNorm1d(cout), nn.ReLU()]

    blocks = [Residual(*separable(128, 128, k), *separable(128, 128, k)) for k in (13, 15, 17)]
    head = [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(128, 35)]
    return nn.Sequential(*separable(64, 128, 11, 2), *blocks, *separable(128, 128, 29, dilation=2), *head)


def hifigan() -> nn.Module:
    def residual(width: int, kernel: int, dilation: int) -> nn.Module:
        conv = nn.Conv1d(width, width, kernel, padding=dilation * (kernel // 2), dilation=dilation)
        return Residual(nn.LeakyReLU(0.1), conv)

    layers: list[nn.Module] = [nn.Conv1d(80, 256, 7, padding=3)]
    for width, rate in ((128, 8), (64, 8), (32, 4)):
        layers += [nn.LeakyReLU(0.1), nn.ConvTranspose1d(2 * width, width, 2 * rate, rate, rate // 2)]
        layers += [residual(width, kernel, dilation) for kernel, dilation in ((3, 1), (5, 2), (7, 3), (7, 12))]
    return nn.Sequential(*layers, nn.LeakyReLU(0.1), nn.Conv1d(32, 1, 7, padding=3), nn.Tanh())


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = (f(x).view(batch, length, self.heads, -1).transpose(1, 2) for f in (self.q, self.k, self.v))
        weights = torch.softmax(q @ k.transpose(2, 3) * (width // self.heads) ** -0.5, -1)
        return self.out((weights @ v).transpose(1, 2).reshape(batch, length, width))


def encoder(width: int, heads: int, layers: int, length: int) -> list[nn.Module]:
    position = torch.randn(length, width) * 0.1
    stack: list[nn.Module] = [Lambda(lambda x: x.flatten(2).transpose(1, 2) + position)]
    for _ in range(layers):
        stack.append(Residual(nn.LayerNorm(width), Attention(width, heads)))
        stack.append(Residual(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)))
    return [*stack, nn.LayerNorm(width)]


def whisper_encoder() -> nn.Module:
    stem = [nn.Conv1d(80, 384, 3, padding=1), nn.GELU(), nn.Conv1d(384, 384, 3, 2, 1), nn.GELU()]
    return nn.Sequential(*stem, *encoder(384, 6, 4, 500))


def vit_tiny() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 192, 16, 16), *encoder(192, 3, 12, 196), Lambda(lambda x: x[:, 0]), nn.Linear(192, 1000)
    )


VISION = ("resnet18", "resnet50", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "shufflenet_v2_x1_0")
MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    **{name: (getattr(torchvision.models, name), (3, 224, 224)) for name in VISION},
    "unet": (UNet, (3, 256, 256)),
    "wavenet": (WaveNet, (1, 4096)),
    "matchboxnet": (matchboxnet, (64, 1024)),
    "hifigan": (hifigan, (80, 64)),
    "whisper_encoder": (whisper_encoder, (80, 1000)),
    "vit_tiny": (vit_tiny, (3, 224, 224)),
}


def settle(model: nn.Module, batch: Tensor) -> None:
    """Gives batch norms the statistics of `batch`, so that activations keep the range a trained model has."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.5, 1.0)
            nn.init.uniform_(module.bias, 0.5, 1.0)
    with torch.no_grad():
        model.train()(batch)
    model.eval()


class Samples(CalibrationDataReader):
    def __init__(self, batch: np.ndarray) -> None:
        self.rest = iter(batch)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"input": sample[None]} for sample in self.rest), None)


def quantize_for_htp(source: Path, target: Path, batch: np.ndarray, activations: QuantType) -> None:
    recipe = {"activation_type": activations, "weight_type": QuantType.QInt8, "per_channel": True}
    quantize(source, target, get_qnn_qdq_config(source, Samples(batch), **recipe))


def make(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    construct, shape = MODELS[name]
    model, batch = construct(), torch.randn(SAMPLES + 1, *shape)
    settle(model, batch[1:])
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "inputs.npz", input=batch[:1].numpy())
    np.savez(folder / "calibration.npz", input=batch[1:].numpy())
    names = {"input_names": ["input"], "output_names": ["output"]}
    torch.onnx.export(model, (batch[:1],), folder / "float.onnx", opset_version=20, dynamo=False, **names)
    for scheme, activations in (("8a8w", QuantType.QUInt8), ("16a8w", QuantType.QUInt16)):
        quantize_for_htp(folder / "float.onnx", folder / f"{scheme}.onnx", batch[1:].numpy(), activations)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for name in sys.argv[2:] or MODELS:
        make(name, Path(sys.argv[1]) / name)
        print(name, flush=True)
