"""Quantizes pretrained networks with npuc and with ONNX Runtime, and prints a table of both on unseen real inputs.

usage: python -m bench.quantize.pretrained DIR [NAME ...]
DIR keeps the models between runs. It needs torch, transformers, timm and scikit-image.
"""

from __future__ import annotations

import argparse
import inspect
import json
import logging
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import skimage
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config, qnn_preprocess_model
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

from bench.frontend.pretrained import export
from bench.models.check import sqnr
from bench.models.make_applications import Feeds
from bench.npz import save_npz
from tests.acceptance.command import DEFAULT_NPUC, call, run
from tests.acceptance.net import Arrays, session_for

SCHEMES = {"8a8w": QuantType.QUInt8, "16a8w": QuantType.QUInt16}
SEEN = "astronaut", "coffee", "hubble_deep_field", "camera", "brick", "immunohistochemistry", "grass", "coins"
UNSEEN = "chelsea", "rocket", "retina", "gravel"
TOKENS = 32

Data = tuple[list[Arrays], list[Arrays]]  # To calibrate with, and to measure on.


def crops(names: tuple[str, ...], each: int) -> list[Arrays]:
    rng, samples = np.random.default_rng(0), []
    for name in names:
        photo = getattr(skimage.data, name)()
        photo = skimage.color.gray2rgb(photo) if photo.ndim == 2 else photo
        for _ in range(each):
            side = int(min(photo.shape[:2]) * rng.uniform(0.6, 1))
            top, left = (rng.integers(size - side + 1) for size in photo.shape[:2])
            image = skimage.transform.resize(photo[top : top + side, left : left + side], (224, 224))
            image = (image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
            samples.append({"input": np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32)})
    return samples


def image_model(load: Callable[[], torch.nn.Module], path: Path) -> Data:
    data = crops(SEEN, 3), crops(UNSEEN, 2)
    export(path, load, data[0][0]["input"])
    return data


def sentences(*modules: object) -> list[str]:
    """From the documentation of Python's own library."""
    texts = [
        inspect.getdoc(member) or ""
        for module in modules
        for _, member in inspect.getmembers(module, inspect.isfunction)
    ]
    return sorted({" ".join(text.split("\n\n")[0].split()) for text in texts if len(text) > 30})


def tokenized(name: str, inputs: list[str]) -> Data:
    tokenize = transformers.AutoTokenizer.from_pretrained(name)

    def encoded(text: str) -> Arrays:
        tokens = tokenize(text, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="np")
        return {key: tokens[key].astype(np.int64) for key in inputs}

    seen, unseen = sentences(inspect)[:48], sentences(re, json, logging)[:16]
    return list(map(encoded, seen)), list(map(encoded, unseen))


def minilm(path: Path) -> Data:
    if not path.exists():
        model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        make_dim_param_fixed(model.graph, "batch_size", 1)
        make_dim_param_fixed(model.graph, "sequence_length", TOKENS)
        onnx.save(onnx.version_converter.convert_version(model, 17), path)  # Per-channel scales need opset 13.
    return tokenized("sentence-transformers/all-MiniLM-L6-v2", ["input_ids", "attention_mask", "token_type_ids"])


def distilbert(path: Path) -> Data:
    name, inputs = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", ["input_ids", "attention_mask"]
    data = tokenized(name, inputs)
    if not path.exists():
        model = transformers.AutoModelForSequenceClassification.from_pretrained(name, attn_implementation="eager")
        example = tuple(torch.from_numpy(data[0][0][key]) for key in inputs)
        torch.onnx.export(model.eval(), example, path, input_names=inputs, opset_version=20, dynamo=False)
    return data


def from_timm(name: str) -> Callable[[Path], Data]:
    return partial(image_model, lambda: timm.create_model(name, pretrained=True))


MODELS: dict[str, Callable[[Path], Data]] = {
    "resnet18": from_timm("resnet18.a1_in1k"),
    "resnet50": from_timm("resnet50.a1_in1k"),
    "dinov2": partial(image_model, lambda: transformers.AutoModel.from_pretrained("facebook/dinov2-small")),
    "minilm": minilm,
    "distilbert": distilbert,
}


def quantize_with_onnx_runtime(source: Path, target: Path, samples: list[Arrays], scheme: str) -> None:
    prepared = target.with_suffix(".prepared")
    source = prepared if qnn_preprocess_model(source, prepared, fuse_layernorm=True) else source
    weights = {"weight_type": QuantType.QInt8, "per_channel": True}
    quantize(source, target, get_qnn_qdq_config(source, Feeds(samples), activation_type=SCHEMES[scheme], **weights))
    prepared.unlink(missing_ok=True)


def first_output(model: Path, samples: list[Arrays]) -> Arrays:
    session = session_for(str(model))
    return {"first": np.stack([session.run(None, feeds)[0] for feeds in samples])}


def in_fp16(npuc: Path, model: Path, samples: list[Arrays]) -> Arrays:
    """The first output from npuc's interpreter, which holds float ops as HTP does."""
    context, inputs = model.with_suffix(".npuc"), model.with_suffix(".npz")
    save_npz(inputs, {key: np.stack([feeds[key] for feeds in samples]) for key in samples[0]})
    call(npuc, "compile", model, "-o", context)
    return {"first": next(iter(run(npuc, context, inputs, "--precision", "fp16").values()))}


def row_for(npuc: Path, name: str, folder: Path, flags: list[str]) -> str:
    source, calibration = folder / f"{name}.onnx", folder / f"{name}.npz"
    seen, unseen = MODELS[name](source)
    save_npz(calibration, {key: np.stack([feeds[key] for feeds in seen]) for key in seen[0]})
    expected, automatic = first_output(source, unseen), folder / f"{name}.auto.onnx"
    recipe = "quantize", source, "--calibration", calibration, *flags
    work = json.loads(call(npuc, *recipe, "-o", automatic, "--json", timeout=3600))["multiply_adds"]
    share = (work.get("8a8w", 0) + work.get("16a8w", 0)) / sum(work.values())
    cells = [f"{sqnr(expected, in_fp16(npuc, automatic, unseen)):.1f}", f"{share:.0%}"]
    for scheme in SCHEMES:
        theirs, ours = folder / f"{name}.{scheme}.theirs.onnx", folder / f"{name}.{scheme}.ours.onnx"
        if not theirs.exists():
            quantize_with_onnx_runtime(source, theirs, seen, scheme)
        call(npuc, *recipe, "--scheme", scheme, "-o", ours, timeout=3600)
        cells += [f"{sqnr(expected, each):.1f}" for each in (in_fp16(npuc, ours, unseen), first_output(theirs, unseen))]
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    parser.add_argument("--flags", default="", help="more flags for npuc quantize, as --flags='--ranges minmax'")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    logging.disable(logging.WARNING)
    columns = [
        "auto",
        "On 8-bit weights",
        *(f"{scheme}, {by}" for scheme in SCHEMES for by in ("npuc", "ONNX Runtime")),
    ]
    print(f"| Model | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in args.names:
        print(row_for(args.npuc, name, args.folder, args.flags.split()), flush=True)


if __name__ == "__main__":
    main()
