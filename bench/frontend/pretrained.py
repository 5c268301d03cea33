"""Downloads pretrained networks from Hugging Face, compiles them with --strict, and holds them against ONNX Runtime.

usage: python -m bench.frontend.pretrained DIR [NAME ...]
DIR keeps the exported models between runs. It needs torch, transformers, timm and scikit-image.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import skimage
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType

from bench.models.check import sqnr
from bench.models.make import quantize_for_htp
from bench.npz import save_npz
from tests.acceptance.command import DEFAULT_NPUC, Failure, call, inspect, require, run
from tests.acceptance.net import Arrays, evaluate

LEAST_DB = 60
PHOTOGRAPHS = "astronaut", "chelsea", "coffee", "rocket"
SAMPLE_RATE = 16000


@dataclass
class Job:
    source: Path
    feeds: Arrays
    expected: Arrays
    flags: list[str] = field(default_factory=list)


def photographs() -> np.ndarray:
    """NCHW, normalized as for ImageNet."""
    images = np.stack([skimage.transform.resize(getattr(skimage.data, name)(), (224, 224)) for name in PHOTOGRAPHS])
    images = (images - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2), np.float32)


def voice(seconds: int) -> np.ndarray:
    """A gliding tone with harmonics, in syllables."""
    time = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    phase = 2 * np.pi * (140 * time + 10 * np.sin(2 * time))
    tone = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 12))
    noise = np.random.default_rng(0).normal(0, 0.01, len(time))
    return (0.2 * tone * np.sin(8 * time) ** 2 + noise).astype(np.float32)


def export(path: Path, load: Callable[[], torch.nn.Module], example: np.ndarray) -> None:
    if not path.exists():
        partial = path.with_suffix(".partial")
        inputs = (torch.from_numpy(example),)
        torch.onnx.export(load().eval(), inputs, partial, input_names=["input"], opset_version=17, dynamo=False)
        partial.rename(path)


def exported(path: Path, load: Callable[[], torch.nn.Module], example: np.ndarray) -> Job:
    export(path, load, example)
    return Job(path, {"input": example}, evaluate(str(path), {"input": example}))


def whisper(path: Path) -> Job:
    name = "openai/whisper-tiny"
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extract(voice(10), sampling_rate=SAMPLE_RATE, return_tensors="np").input_features
    return exported(path, lambda: transformers.WhisperModel.from_pretrained(name).encoder, features)


def wav2vec2(path: Path) -> Job:
    name = "facebook/wav2vec2-base-960h"
    return exported(path, lambda: transformers.Wav2Vec2Model.from_pretrained(name), voice(2)[None])


def vit(path: Path) -> Job:
    name = "google/vit-base-patch16-224"
    return exported(path, lambda: transformers.ViTForImageClassification.from_pretrained(name), photographs()[:1])


def minilm(_: Path) -> Job:
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    tokenize = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokens = tokenize("A compiler lowers a model.", padding="max_length", max_length=32, return_tensors="np")
    feeds = {name: values.astype(np.int64) for name, values in tokens.items()}
    return Job(Path(source), feeds, evaluate(source, feeds), ["--dim", "batch_size=1", "--dim", "sequence_length=32"])


def piper(_: Path) -> Job:
    """The vocoder. What comes before it draws noise and predicts its own length, so one run gives both of its ends."""
    source = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    model = onnx.load(source)
    latent = next(node for node in model.graph.node if node.name == "/dec/conv_pre/Conv").input[0]
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(latent))
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    scales = np.array([0.667, 1, 0.8], np.float32)
    expected = evaluate(model, {"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": scales})
    feeds = {latent: expected.pop(latent)}
    shape = ",".join(map(str, feeds[latent].shape))
    return Job(Path(source), feeds, expected, ["--from", latent, "--input-shape", f"{latent}={shape}"])


def compile_and_run(npuc: Path, job: Job, scratch: Path) -> Arrays:
    context, inputs = scratch / "model.npuc", scratch / "inputs.npz"
    save_npz(inputs, job.feeds)
    call(npuc, "compile", job.source, "-o", context, "--strict", *job.flags)
    require(len(inspect(npuc, context)["partitions"]) == 1, "more than one partition")
    return run(npuc, context, inputs)


def check_float(npuc: Path, job: Job, scratch: Path) -> str:
    quality = sqnr(job.expected, compile_and_run(npuc, job, scratch))
    require(quality >= LEAST_DB, f"{quality:.1f} dB")
    return f"{quality:.1f} dB"


def check_resnet18(npuc: Path, path: Path, scratch: Path) -> str:
    """Quantized by ONNX Runtime, it gives the same top class as there."""
    images, quantized = photographs(), scratch / "8a8w.onnx"
    export(path, lambda: timm.create_model("resnet18.a1_in1k", pretrained=True), images[:1])
    quantize_for_htp(path, quantized, images, QuantType.QUInt8)
    theirs = [
        int(logits.argmax()) for image in images for logits in evaluate(str(quantized), {"input": image[None]}).values()
    ]
    (logits,) = compile_and_run(npuc, Job(quantized, {"input": images[:, None]}, {}), scratch).values()
    ours = logits.argmax(-1).ravel().tolist()
    require(ours == theirs, f"the top classes are {ours}, not {theirs}")
    return ", ".join(f"{name} is class {top}" for name, top in zip(PHOTOGRAPHS, ours, strict=True))


FLOAT_MODELS = {job.__name__: job for job in (whisper, wav2vec2, vit, minilm, piper)}


def check(npuc: Path, name: str, folder: Path) -> str:
    path = folder / f"{name}.onnx"
    with tempfile.TemporaryDirectory() as scratch:
        if name == "resnet18":
            return check_resnet18(npuc, path, Path(scratch))
        return check_float(npuc, FLOAT_MODELS[name](path), Path(scratch))


def main() -> int:
    known = [*FLOAT_MODELS, "resnet18"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"there is no model {unknown.pop()}")
    args.folder.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    failed = 0
    for name in args.names:
        try:
            print(f"ok   {name}: {check(args.npuc, name, args.folder)}", flush=True)
        except Failure as error:
            print(f"FAIL {name}: {error}", flush=True)
            failed += 1
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
