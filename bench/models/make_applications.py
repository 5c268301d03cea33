"""Builds four models as applications have them: several inputs, state, masks, camera frames, post-processing.

usage: python -m bench.models.make_applications OUT [NAME ...]
Each OUT/NAME holds float.onnx, 8a8w.onnx and 16a8w.onnx (from ONNX Runtime's QNN recipe, after its
preprocessing) and data.npz (samples in order, along a new first axis). Weights are seeded, not trained.
"""

from __future__ import annotations

import logging
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import skimage
import torch
import torchvision
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config, qnn_preprocess_model
from torch import Tensor, nn
from torch.nn import functional

from bench.npz import save_npz


@dataclass
class Job:
    model: nn.Module
    samples: list[tuple[Tensor, ...]]
    inputs: list[str]
    outputs: list[str]
    per_channel: bool


class Enhancer(nn.Module):
    """Takes 256 audio samples a hop. Its conv caches, GRU state and overlap-add tail are inputs and outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Conv1d(1, 32, 32, 16)), nn.PReLU(32))
        depthwise = nn.Conv1d(32, 32, 3, dilation=2, groups=32)
        self.block = nn.Sequential(depthwise, nn.BatchNorm1d(32), nn.ELU(), nn.Conv1d(32, 128, 1), nn.GLU(1))
        self.gru, self.norm = nn.GRU(64, 64, 2, batch_first=True), nn.LayerNorm(64)
        self.mask, self.voice = nn.Linear(64, 32), nn.Linear(64, 1)
        self.decode = nn.ConvTranspose1d(32, 1, 32, 16, bias=False)

    def forward(self, audio: Tensor, cache0: Tensor, cache1: Tensor, h: Tensor, tail: Tensor) -> tuple[Tensor, ...]:
        window = torch.cat([cache0, audio], -1)
        frames = self.encode(window)
        history = torch.cat([cache1, frames], -1)
        level = torch.log(frames.pow(2).mean(1, keepdim=True) + 1e-8)
        features, h = self.gru((self.block(history) + 0.1 * level).transpose(1, 2), h)
        features = self.norm(features)
        wave = self.decode(frames * torch.sigmoid(self.mask(features)).transpose(1, 2))
        out = wave[..., :256].clone()
        out[..., :16] += tail
        voice = torch.sigmoid(self.voice(features[:, -1]))
        return out, voice, window[..., -16:], history[..., -4:], h, wave[..., 256:]


def enhancer() -> Job:
    model, samples = Enhancer().eval(), []
    state = [torch.zeros(1, 1, 16), torch.zeros(1, 32, 4), torch.zeros(2, 1, 64), torch.zeros(1, 1, 16)]
    phase = 2 * np.pi * torch.arange(256 * 64) / 16000
    audio = 0.4 * torch.sin(220 * phase) * torch.sin(2 * phase) + 0.03 * torch.randn(len(phase))
    for hop in audio.view(64, 1, 1, 256):
        samples.append((hop, *state))
        state = [value.contiguous() for value in model(hop, *state)[2:]]
    names = ["cache0", "cache1", "h", "tail"]
    return Job(model, samples, ["audio", *names], ["out", "voice", *(f"{name}_out" for name in names)], False)


class Tagger(nn.Module):
    """Two attention layers, one with an additive mask and one with a boolean mask."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions, self.norm = nn.Embedding(8000, 128), nn.Embedding(64, 128), nn.LayerNorm(128)
        self.layers = nn.ModuleList(self.layer() for _ in range(2))
        self.head = nn.Linear(128, 5)

    @staticmethod
    def layer() -> nn.ModuleList:
        mlp = nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128))
        return nn.ModuleList([nn.Linear(128, 384), nn.Linear(128, 128), nn.LayerNorm(128), mlp, nn.LayerNorm(128)])

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        batch, length = ids.shape
        x = self.norm(self.tokens(ids) + self.positions((mask.cumsum(1) - 1).clamp(min=0)))
        keys = mask[:, None, None, :]
        masks = (1.0 - keys.float()) * torch.finfo(torch.float32).min, keys.bool()
        for (qkv, project, first_norm, mlp, second_norm), visible in zip(self.layers, masks, strict=True):
            q, k, v = qkv(x).view(batch, length, 3, 4, 32).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(q, k, v, visible)
            x = first_norm(x + project(attended.transpose(1, 2).reshape(batch, length, 128)))
            x = second_norm(x + mlp(x))
        weights = mask[..., None].float()
        return self.head(x), functional.normalize((x * weights).sum(1) / weights.sum(1).clamp(min=1e-9), dim=-1)


def tagger() -> Job:
    masks = [(torch.arange(32) < length).long()[None] for length in (9, 32, 17, 5, 24, 12, 30, 20)]
    samples = [(torch.randint(1, 8000, (1, 32)) * mask, mask) for mask in masks]
    return Job(Tagger().eval(), samples, ["input_ids", "attention_mask"], ["token_logits", "embedding"], False)


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
        self.mean, self.deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 1, 3, 1, 1)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.net((frames.permute(0, 3, 1, 2).float() / 255 - self.mean) / self.deviation)["out"]
        return logits, logits.argmax(1).to(torch.uint8)


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        found = self.net([frames[i].permute(2, 0, 1).float() / 255 for i in range(len(frames))])[0]
        return found["boxes"], found["scores"], found["labels"]


def camera_job(model: nn.Module, size: int, outputs: list[str]) -> Job:
    """Feeds uint8 NHWC photographs, and gives the batch norms their statistics."""
    photos = [getattr(skimage.data, name)() for name in ("astronaut", "coffee", "chelsea", "rocket")]
    frames = torch.from_numpy(np.stack([skimage.transform.resize(photo, (size, size)) * 255 for photo in photos]))
    frames = frames.to(torch.uint8)
    for norm in (module for module in model.eval().modules() if isinstance(module, nn.BatchNorm2d)):
        norm.train().momentum = 1.0
    model(frames)
    return Job(model.eval(), [(frame[None],) for frame in frames], ["frame"], outputs, True)


JOBS = {
    "enhancer": enhancer,
    "tagger": tagger,
    "segmenter": lambda: camera_job(Segmenter(), 256, ["logits", "mask"]),
    "detector": lambda: camera_job(Detector(), 320, ["boxes", "scores", "labels"]),
}


class Feeds(CalibrationDataReader):
    def __init__(self, feeds: list[dict[str, np.ndarray]]) -> None:
        self.rest = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.rest, None)


def make(job: Job, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    feeds = [{name: value.numpy() for name, value in zip(job.inputs, sample, strict=True)} for sample in job.samples]
    stacked = {name: np.stack([feed[name] for feed in feeds]) for name in job.inputs}
    save_npz(folder / "data.npz", stacked)
    source, prepared = folder / "float.onnx", folder / "prepared.onnx"
    names = {"input_names": job.inputs, "output_names": job.outputs}
    torch.onnx.export(job.model, job.samples[1], source, opset_version=17, dynamo=False, **names)
    if qnn_preprocess_model(source, prepared, fuse_layernorm=True):
        source = prepared
    weights = {"weight_type": QuantType.QInt8 if job.per_channel else QuantType.QUInt8, "per_channel": job.per_channel}
    for scheme, activations in (("8a8w", QuantType.QUInt8), ("16a8w", QuantType.QUInt16)):
        recipe = get_qnn_qdq_config(source, Feeds(feeds), activation_type=activations, **weights)
        quantize(source, folder / f"{scheme}.onnx", recipe)
    prepared.unlink(missing_ok=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_grad_enabled(False)
    for name in sys.argv[2:] or JOBS:
        torch.manual_seed(0)
        make(JOBS[name](), Path(sys.argv[1]) / name)
        print(name, flush=True)
