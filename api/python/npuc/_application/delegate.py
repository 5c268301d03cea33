"""`npuc.delegate`, in the order of its work."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import onnx
from onnx import helper

from npuc._application.application import Application, Parts
from npuc._application.builder import DEFAULT_GOAL_DB, SHORTFALL_DB, USELESS_DB, Builder
from npuc._application.calibrate import matches
from npuc._application.graph import Graph, declared_shape, port_of
from npuc._application.options import Settings, spelled
from npuc._application.plan import plan_regions
from npuc._application.samples import SampleReader, axes_named, other_lengths, unvaried_length, with_length
from npuc._application.source import read_source
from npuc._application.trace import Trace, Tracer
from npuc._application.work import count_work
from npuc._compile import compile
from npuc._data import Samples
from npuc._errors import Error
from npuc._options import Arrays
from npuc._progress import ProgressLine
from npuc._quantize import quantize


def try_out_options(settings: Settings) -> str:
    """On a model of one op, so that a wrong option is refused before the long work. Gives the target's name."""
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 2]) for name in "xy"]
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "options", ports[:1], ports[1:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    for_regions = ("layers", "encodings", "dump_ir", "tune", "strict", "progress", "trial_progress")
    if not settings.is_float:
        options = {name: value for name, value in settings.quantize.items() if name not in for_regions}
        quantize(model, np.array([[-1, 1]], np.float32), **options)
    return compile(model, **{name: value for name, value in settings.compile.items() if name not in for_regions}).target


def trace_samples(graph: Graph, samples: Sequence[Arrays], settings: Settings, line: ProgressLine) -> Trace:
    tracer = Tracer(graph, settings.threads)
    trace, progress = Trace(graph, tracer.types, len(samples)), settings.progress or line.counter("samples")
    for index, sample in enumerate(samples):
        try:
            trace.add(tracer.run(sample))
        except Error as error:
            raise Error(f"sample {index}: {error}") from error
        progress(index + 1, len(samples))
    for symbol, sizes in settings.dims.items():
        for size in sizes if len(sizes) > 1 else []:
            trace.asked.append(trace.runs)
            try:
                trace.add(tracer.run(with_length(samples[0], axes_named(graph, symbol), size)))
            except Error as error:
                raise Error(f"{spelled('dims')} gives {symbol!r} the size {size}, at which {error}") from error
    # Only a second length shows which axes follow the open one.
    axes = [] if trace.asked else unvaried_length(graph, samples)
    for size in other_lengths(samples[0][axes[0][0]].shape[axes[0][1]]) if axes else []:
        try:
            trace.add(tracer.run(with_length(samples[0], axes, size)))
            break
        except Error:
            continue
    trace.finish()
    return trace


def report_of(builder: Builder, target: str) -> dict[str, Any]:
    regions, settings, figure = (
        [builder.report_of(stage) for stage in builder.stages],
        builder.settings,
        builder.sqnr_db,
    )
    figures = [figure] if figure is not None else [each.sqnr_db for each in regions if each.sqnr_db is not None]
    least = DEFAULT_GOAL_DB - SHORTFALL_DB if settings.has_goal and settings.target_sqnr is None else USELESS_DB
    is_low = figure is not None and figure < least
    return {
        "target": target,
        "npu_share": min(sum(region.npu_share for region in regions), 1.0),
        "sqnr_db": figure,
        "meets_target": None if settings.target_sqnr is None else all(each >= settings.target_sqnr for each in figures),
        "samples": builder.trace.samples,
        "scored_samples": len(builder.scored),
        "warnings": [f"the worst output has only {figure:.1f} dB"] if is_low else [],
        "regions": [asdict(region) for region in regions],
    }


def make_application(model: Any, given: Samples, example_inputs: Any, options: Mapping[str, Any]) -> Application:
    settings = Settings(options)
    with ProgressLine("delegating", settings.progress):
        target = try_out_options(settings)
        graph, files = read_source(model, given.example_for(model, example_inputs), settings)
        for glob in settings.layers:
            if not any(matches(glob, node.name) for node in graph.nodes):
                raise Error(f"{spelled('layers')} {glob!r} matches no node")
        inputs = [port_of(value) for value in graph.inputs.values()]
        reader = SampleReader(inputs, settings.state, graph.model)
        samples = reader.read(given)
        with ProgressLine("tracing", settings.progress) as line:
            trace = trace_samples(graph, samples, settings, line)
        work = count_work(trace, samples, settings.threads)
        builder = Builder(trace, work, settings)
        builder.build(*plan_regions(trace, work, settings), samples)

    steps = [stage.step() for stage in builder.stages]
    manifest = {
        "name": graph.model.graph.name,
        "metadata": {entry.key: entry.value for entry in graph.model.metadata_props},
        "inputs": inputs,
        "outputs": [port_of(trace.declared(name, declared_shape(value))) for name, value in graph.outputs.items()],
        "steps": steps,
        "report": report_of(builder, target),
    }
    compiled = {stage.name: stage.compiled for stage in builder.stages if stage.compiled is not None}
    parts = Parts(
        json.loads(json.dumps(manifest)),
        {step["model"]: stage.plain.bytes for step, stage in zip(steps, builder.stages, strict=True) if step["model"]},
        {name: each.compilation for name, each in compiled.items()},
        {name: each.quantization_text for name, each in compiled.items()},
        [*files, *reader.files],
        settings.threads,
    )
    return Application(parts)
