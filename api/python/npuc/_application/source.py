"""Reads the source model, and applies the options that pin its inputs or cut it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from npuc import _native
from npuc._application.graph import Graph, all_nodes, declared_shape
from npuc._application.options import Settings, spelled
from npuc._errors import Error, UsageError
from npuc._models import is_from_torch, serialized
from npuc._paths import is_path, path_text
from npuc._torch import from_torch

OLDEST_OPSET = 11  # From here on, Slice and Pad take operands rather than attributes.
MOST_BYTES = 2**31 - 2**26


def read_model(model: Any, example_inputs: Any) -> tuple[onnx.ModelProto, list[str]]:
    """A copy that may be changed, and the files that it came from."""
    files = [os.path.abspath(path_text(model))] if is_path(model) else []
    if is_from_torch(model):
        return from_torch(model, example_inputs), files
    if example_inputs is not None:
        raise UsageError("example_inputs is for a torch.nn.Module")
    if isinstance(model, onnx.ModelProto | bytes | bytearray | memoryview):
        data = serialized(model) if isinstance(model, onnx.ModelProto) else bytes(model)
        _native.SourceModel.read(data)  # For its messages.
        return onnx.load_from_string(data), files
    if not files:
        raise UsageError(
            f"delegate takes a path, bytes, an onnx.ModelProto or a PyTorch model, not {type(model).__name__}"
        )
    _native.SourceModel.read(files[0])  # It also holds external data to the model's folder.
    proto = onnx.load(files[0], format="protobuf", load_external_data=False)
    return proto, files + load_external_data(proto, os.path.dirname(files[0]))


def load_external_data(model: onnx.ModelProto, folder: str) -> list[str]:
    """onnx's own loader refuses links, which a Hugging Face cache is made of."""
    attributes = [attribute for proto in all_nodes(model.graph) for attribute in proto.attribute]
    tensors = [*model.graph.initializer, *(t for each in attributes for t in (each.t, *each.g.initializer))]
    files, total = set(), 0
    for tensor in tensors:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        place = {entry.key: entry.value for entry in tensor.external_data}
        location = os.path.normpath(place.get("location", ""))
        if os.path.isabs(location) or location.split(os.sep)[0] == os.pardir:
            raise Error(f"the data of {tensor.name!r} lies outside the model's folder")
        try:
            with open(path := os.path.join(folder, location), "rb") as file:
                file.seek(int(place.get("offset", 0)))
                tensor.raw_data = data = file.read(int(place.get("length", -1)))
        except (OSError, ValueError) as error:
            raise Error(f"cannot read the data of {tensor.name!r}: {error}") from error
        if (total := total + len(data)) > MOST_BYTES:
            raise Error("delegate takes a model of up to 2 GiB; compile a larger one in parts")
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        files.add(path)
    return sorted(files)


def normalized(model: onnx.ModelProto) -> onnx.ModelProto:
    """With no local functions, every node named as `compile` names it, and Constant nodes as initializers."""
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), OLDEST_OPSET)
    if opset < OLDEST_OPSET:
        try:
            model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
        except Exception as error:  # The converter's exceptions share no narrower base.
            raise Error(f"the model has opset {opset}, and cannot be converted to {OLDEST_OPSET}: {error}") from error
    taken: set[str] = set()
    for index, proto in enumerate(all_nodes(model.graph)):
        name = wanted = proto.name or f"{proto.op_type}_{index}"
        while name in taken:
            name = f"{wanted}_{len(taken)}" if name == wanted else name + "_"
        proto.name = name
        taken.add(name)
        if proto.op_type == "Constant" and not proto.domain and proto.attribute[0].name == "value":
            proto.attribute[0].t.name = proto.output[0]
    for index in reversed(range(len(model.graph.node))):
        proto = model.graph.node[index]
        if proto.op_type == "Constant" and not proto.domain and proto.attribute[0].name == "value":
            model.graph.initializer.append(proto.attribute[0].t)
            del model.graph.node[index]
    return model


def require_known(keyword: str, names: Iterable[str], known: Iterable[str], what: str) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            raise Error(f"{spelled(keyword)}: the model has no {what} {name!r}{_native.did_you_mean(name, known)}")


def cut(model: onnx.ModelProto, starts: Sequence[str], ends: Sequence[str]) -> None:
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {each.name: each for each in (*inferred.value_info, *inferred.input, *inferred.output)}
    tensors = [name for proto in model.graph.node for name in proto.output] + [each.name for each in model.graph.input]
    require_known("cut_from", starts, tensors, "tensor")
    require_known("cut_to", ends, tensors, "tensor")
    if untyped := [name for name in starts if name not in types]:
        raise Error(f"{spelled('cut_from')}: the type of {untyped[0]!r} cannot be inferred")
    if ends:
        del model.graph.output[:]
        model.graph.output.extend(types.get(name, onnx.ValueInfoProto(name=name)) for name in dict.fromkeys(ends))
    inputs = {each.name: each for each in (*model.graph.input, *(types[name] for name in starts))}
    for proto in model.graph.node:
        proto.output[:] = [f"{name}/cut" if name in starts else name for name in proto.output]
    graph = Graph(model)
    kept = [value for name, value in inputs.items() if name in graph.readers or name in graph.outputs]
    del model.graph.input[:]
    model.graph.input.extend(kept)


def pin_shapes(inputs: Mapping[str, onnx.ValueInfoProto], settings: Settings) -> None:
    require_known("input_shapes", settings.input_shapes, inputs, "input")
    symbols = [dim for value in inputs.values() for dim in declared_shape(value) or [] if isinstance(dim, str)]
    require_known("dims", settings.dims, symbols, "open dimension")
    sizes = {name: values[0] for name, values in settings.dims.items() if len(values) == 1}
    for name, shape in settings.input_shapes.items():
        declared = declared_shape(inputs[name]) or [None] * len(shape)
        pairs = list(zip(declared, shape, strict=False))
        if len(declared) != len(shape) or any(isinstance(old, int) and old != new for old, new in pairs):
            raise Error(f"{spelled('input_shapes')} gives {name!r} the shape {list(shape)}, and it has {declared}")
        sizes |= {old: new for old, new in pairs if isinstance(old, str)}
        inputs[name].CopyFrom(helper.make_tensor_value_info(name, inputs[name].type.tensor_type.elem_type, shape))
    for value in inputs.values():
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]


def pin_value(model: onnx.ModelProto, value: onnx.ValueInfoProto, given: Any) -> None:
    elements = np.asarray(given, helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)).ravel()
    declared = declared_shape(value)
    shape = [-1] if declared is None else [size if isinstance(size, int) else -1 for size in declared]
    try:
        array = np.full([abs(size) for size in shape], elements[0]) if elements.size == 1 else elements.reshape(shape)
    except (ValueError, IndexError) as error:
        raise Error(
            f"{spelled('input_values')} gives {value.name!r} {elements.size} numbers, and its shape is {declared}"
        ) from error
    model.graph.initializer.append(numpy_helper.from_array(array, value.name))
    model.graph.input.remove(value)


def read_source(model: Any, example_inputs: Any, settings: Settings) -> tuple[Graph, list[str]]:
    """The graph, and the files that it came from."""
    proto, files = read_model(model, example_inputs)
    proto = normalized(proto)
    if settings.cut_from or settings.cut_to:
        cut(proto, settings.cut_from, settings.cut_to)
    constants = {tensor.name for tensor in proto.graph.initializer}
    inputs = {value.name: value for value in proto.graph.input if value.name not in constants}
    for value in inputs.values():
        if value.type.tensor_type.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise Error(f"the input {value.name!r} is not a tensor of numbers")
    pin_shapes(inputs, settings)
    require_known("input_values", settings.input_values, inputs, "input")
    for name, given in settings.input_values.items():
        pin_value(proto, inputs[name], given)
    graph = Graph(proto)
    require_known("state", settings.state, graph.outputs, "output")
    require_known("state", settings.state.values(), graph.inputs, "input")
    return graph, files
