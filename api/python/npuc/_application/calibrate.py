"""Quantizes and compiles one region, on what reaches it."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from npuc._application.confirm import at_length, length_in
from npuc._application.graph import Node
from npuc._application.options import Settings
from npuc._application.plan import Plan
from npuc._application.region import Region
from npuc._application.samples import evenly
from npuc._application.steps import Step
from npuc._compile import Compilation, compile
from npuc._drivers.run_application import Values, fitting_lengths, pieces
from npuc._models import serialized
from npuc._quantize import quantize
from npuc._reports import Decision

WORK_TO_CALIBRATE = 5e10  # Multiply-adds of one pass over a region's samples.
WORK_OF_A_PIECE = 2e10
FEWEST_PIECES = 10
KEEP_WEIGHTS = ("Cast", "Dropout", "Identity", "Reshape", "Transpose", "Where")


@dataclass
class Compiled:
    compilation: Compilation
    scheme: str
    quantization_text: str = ""
    sqnr_db: float | None = None  # The quantizer's figure.
    quantizer_decisions: Sequence[Decision] = ()

    @property
    def decisions(self) -> list[Decision]:
        return [*self.quantizer_decisions, *self.compilation.decisions]


def is_weighted_mean(region: Region, node: Node) -> bool:
    """A product with a Softmax's result."""
    producers = region.trace.graph.ancestors(node.reads, lambda each: each.op in ("Softmax", *KEEP_WEIGHTS))
    return node.op in ("MatMul", "Einsum") and any(each.op == "Softmax" for each in producers)


def ranges_grow_with_length(region: Region) -> bool:
    """Those of a sum over time or of a position do. Those of attention and of a mean do not."""
    return not all(
        effect.is_local or effect.averaged or node.op in ("Softmax", "Trilu") or is_weighted_mean(region, node)
        for node, effect in region.effects.items()
    )


def in_stretches(plan: Plan, samples: Sequence[Values], work_of_all: float) -> list[Values]:
    """The search for precisions runs a piece a hundred times, so a costly sample is cut to fit a smaller bucket."""
    region, sizes = plan.region, plan.sizes.sizes
    affordable = WORK_OF_A_PIECE * sum(length_in(plan, values) for values in samples) / max(work_of_all, 1)
    size = max((size for size in sizes if size <= affordable), default=sizes[0])
    if region.kind != "buckets" or size == sizes[-1] or ranges_grow_with_length(region):
        return list(samples)
    step, stretches = max(size // region.unit, 1) * region.unit, []
    for values in samples:
        starts = range(0, length_in(plan, values) - size + 1, step)
        stretches += [at_length(plan, values, size, start) for start in starts] or [values]
    return stretches


def calibration_pieces(plan: Plan, step: Step, samples: Sequence[Values], work_of_all: float) -> list[Values]:
    """The windows or padded inputs themselves. The loudest is among them, and one that is half padding."""

    def pieces_of(values: Values) -> list[Values]:
        lengths = fitting_lengths(step, values)
        return [] if lengths is None else [feed for _, feed in pieces(step, values, lengths)]

    region = plan.region
    if region.kind == "fixed":
        return [feed for values in samples for feed in pieces_of(values)]
    found = [feed for values in in_stretches(plan, samples, work_of_all) for feed in pieces_of(values)]
    longest = max(samples, key=lambda values: length_in(plan, values))
    found = found or pieces_of(at_length(plan, longest, plan.sizes.sizes[-1]))
    peaks = [float(np.abs(feed[next(iter(region.assumed.inputs))], dtype=np.float64).max()) for feed in found]
    loudest = found.pop(int(np.argmax(peaks)))
    half = pieces_of(at_length(plan, longest, region.next_length(plan.sizes.sizes[0] // 2)))
    count = max(FEWEST_PIECES, int(WORK_TO_CALIBRATE / max(work_of_all, 1) * len(peaks)))
    return [loudest, *half, *evenly(found, count)]


def matches(glob: str, name: str) -> bool:
    """As the quantizer matches. A recurrent layer has two parts."""
    return any(glob == name + part or fnmatch.fnmatchcase(name + part, glob) for part in ("", ":products", ":rest"))


def with_all_names(plan: Plan) -> onnx.ModelProto:
    """The quantizer refuses encodings for a name that the model lacks. Those of other regions are there, unused."""
    model, graph = onnx.ModelProto(), plan.region.trace.graph
    model.CopyFrom(plan.padded.model)
    present = {each.name for each in (*model.graph.input, *model.graph.initializer)}
    present.update(name for proto in model.graph.node for name in proto.output)
    absent = [name for name in (*graph.inputs, *graph.initializers, *graph.producer) if name not in present]
    model.graph.initializer.extend(numpy_helper.from_array(np.zeros((), np.float32), name) for name in absent)
    return model


def is_quantized_already(plan: Plan) -> bool:
    return any(node.op in ("QuantizeLinear", "DequantizeLinear") or "QLinear" in node.op for node in plan.region.nodes)


def needs_quantizing(plan: Plan, settings: Settings) -> bool:
    return not settings.is_float and not is_quantized_already(plan)


def compile_region(
    plan: Plan, name: str, data: Sequence[Values], settings: Settings, own: Mapping[str, Any]
) -> Compiled:
    """`own` has the region's own options for the quantizer."""

    def dumping(options: dict[str, Any], *folders: str) -> dict[str, Any]:
        return options | ({"dump_ir": os.path.join(options["dump_ir"], name, *folders)} if "dump_ir" in options else {})

    model, dims = plan.padded.model, plan.padded.dims
    if not needs_quantizing(plan, settings):
        scheme = "as given" if is_quantized_already(plan) else "fp16"
        return Compiled(compile(serialized(model), dims=dims, **dumping(settings.compile)), scheme)
    options: dict[str, Any] = dumping(settings.quantize, "quantize") | {**own, "dims": dims}
    names = [node.name for node in plan.region.effects]
    options["layers"] = {glob: s for glob, s in settings.layers.items() if any(matches(glob, each) for each in names)}
    if plan.region.kind != "fixed" or settings.state:
        options["find_state"] = False  # The pieces do not follow one another, or they hold their state already.
    quantized = quantize(serialized(with_all_names(plan) if "encodings" in options else model), list(data), **options)
    compilation = compile(quantized, **dumping(settings.compile))
    scheme = options.get("scheme", "auto")
    return Compiled(compilation, scheme, quantized.to_text(), quantized.sqnr_db, quantized.decisions)
