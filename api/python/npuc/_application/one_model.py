"""Joins an application's steps into one ONNX model, where no step needs a loop or a choice around the NPU."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from npuc import _native
from npuc._application.cpu import CpuSession
from npuc._application.graph import Port, sorted_nodes
from npuc._application.load import ONE_MODEL
from npuc._errors import Error
from npuc._folder import Manifest, NewFolder
from npuc._models import serialized


def declared(port: Port) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(port["type"]))
    return helper.make_tensor_value_info(port["name"], element, port["shape"])


def opset_of(model: onnx.ModelProto) -> int:
    return next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)


def cpu_part(
    manifest: Manifest, models: Sequence[onnx.ModelProto], devices: Sequence[onnx.ModelProto]
) -> onnx.ModelProto:
    """The CPU's steps as one model, whose inputs include the NPU's results. A copied node is there once."""
    whole = onnx.ModelProto(ir_version=max(model.ir_version for model in (*models, *devices)))
    whole.opset_import.extend((models or devices)[0].opset_import)
    graph = whole.graph
    graph.name = manifest["name"] or "graph"
    graph.node.extend({tuple(proto.output): proto for model in models for proto in model.graph.node}.values())
    graph.initializer.extend({each.name: each for model in models for each in model.graph.initializer}.values())
    shapes = {name: dims for step in manifest["steps"] for name, dims in step.get("shapes_written", {}).items()}
    graph.initializer.extend(numpy_helper.from_array(np.array(dims, np.int64), name) for name, dims in shapes.items())
    graph.input.extend(
        [*map(declared, manifest["inputs"]), *(value for each in devices for value in each.graph.output)]
    )
    exact = {value.name: value for each in devices for value in each.graph.output}  # The provider needs their shapes.
    graph.output.extend(exact.get(port["name"], declared(port)) for port in manifest["outputs"])
    return whole


def with_functions_inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime would do it after the contexts are placed, and the provider would then take the CPU's nodes."""
    with tempfile.TemporaryDirectory() as folder:
        CpuSession(serialized(model), 1, is_optimized=False, saves_to=f"{folder}/inlined.onnx")
        inlined = onnx.load(f"{folder}/inlined.onnx").graph
    for field in ("node", "initializer"):
        model.graph.ClearField(field)
        getattr(model.graph, field).extend(getattr(inlined, field))
    return model


def add_device_file(whole: onnx.ModelProto, device: onnx.ModelProto, prefix: str) -> None:
    """Only the names of its inputs and outputs mean the same outside it."""
    graph, ports = device.graph, {"", *(each.name for each in (*device.graph.input, *device.graph.output))}
    ports.update(name for proto in graph.node if proto.op_type == "EPContext" for name in (*proto.input, *proto.output))
    for named in (*graph.initializer, *graph.value_info):
        named.name = named.name if named.name in ports else prefix + named.name
    for proto in graph.node:
        proto.name = prefix + proto.name  # The provider finds a binary by this name, and gives each file the same.
        for names in (proto.input, proto.output):
            names[:] = [name if name in ports else prefix + name for name in names]
    whole.graph.node.extend(graph.node)
    whole.graph.initializer.extend(graph.initializer)
    outputs = {each.name for each in whole.graph.output}
    whole.graph.value_info.extend(each for each in (*graph.value_info, *graph.output) if each.name not in outputs)
    domains = {each.domain for each in whole.opset_import}
    whole.opset_import.extend(each for each in device.opset_import if each.domain and each.domain not in domains)


def merged(
    manifest: Manifest, models: Sequence[onnx.ModelProto], devices: Sequence[onnx.ModelProto]
) -> onnx.ModelProto:
    whole = cpu_part(manifest, models, devices)
    needed = {opset_of(each) for each in devices if any(not proto.domain for proto in each.graph.node)}
    if needed - {opset_of(whole)}:
        if len(needed) > 1 or opset_of(whole) > max(needed):
            raise Error("they have different opsets")
        try:
            whole = onnx.version_converter.convert_version(whole, max(needed))
        except Exception as error:  # The converter's exceptions share no narrower base.
            raise Error(f"the CPU's nodes cannot be converted to opset {max(needed)}: {error}") from error
        del whole.graph.value_info[:]
    whole = with_functions_inlined(whole) if models else whole
    del whole.graph.input[len(manifest["inputs"]) :]
    for index, device in enumerate(devices):
        add_device_file(whole, device, f"npu{index}/")
    nodes = [onnx.NodeProto.FromString(node.proto.SerializeToString()) for node in sorted_nodes(whole.graph.node)]
    del whole.graph.node[:]
    whole.graph.node.extend(nodes)
    stamps = {entry.key: entry.value for device in devices for entry in device.metadata_props}
    helper.set_model_props(whole, manifest["metadata"] | stamps)
    return whole


def merge_into_one_model(new: NewFolder, float_models: Mapping[str, bytes]) -> str:
    """Puts model.onnx in the place of the folder's device files. Otherwise gives the reason, and changes nothing."""
    manifest = new.manifest
    regions = [step for step in manifest["steps"] if "models" in step]
    if any(step["kind"] != "fixed" for step in regions):
        return "windows and buckets need a driver"
    if any(step["model"] is not None for step in regions):
        return "one model needs every shape of the inputs fixed"
    files = [new.path / step["models"][0] for step in regions]
    if set(new.path.iterdir()) != set(files) or any(port["type"] == "other" for port in manifest["outputs"]):
        return "it does not fit one file"
    try:
        models = [onnx.load_from_string(model) for model in float_models.values()]
        (new.path / ONE_MODEL).write_bytes(serialized(merged(manifest, models, [onnx.load(file) for file in files])))
        _native.Simulator(str((new.path / ONE_MODEL).absolute()), manifest["report"]["target"], 0)
    except Error as error:
        (new.path / ONE_MODEL).unlink(missing_ok=True)
        return f"its steps do not join into one model: {error}"
    for file in files:
        file.unlink()
    ports = {
        key: [port["name"] for port in manifest[side]] for key, side in (("reads", "inputs"), ("writes", "outputs"))
    }
    manifest["steps"] = [{"kind": "whole", "model": ONE_MODEL, **ports}]
    return ""
