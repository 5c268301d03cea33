"""Holds each tensor of a run to ONNX Runtime, one op at a time.

A quantized network amplifies one differing step until its outputs cannot be compared. So the model is cut at every
tensor that npuc computed, and each piece starts from npuc's own values. That leaves a tolerance of one step.
"""

import re
from collections import Counter
from itertools import permutations
from json import loads

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tests.acceptance.command import require
from tests.acceptance.net import session_for
from tests.random_graphs.recipe import declared

FLOAT_TOLERANCE = 1e-4  # of the largest value that a piece reads or writes
GIVEN = "/given"
MADE_UP_NAME = re.compile("/|_quantized")  # by an export, and so by the next export for something else
disputes: Counter[str] = Counter()  # the ops on which ONNX's own reference sided with npuc against ONNX Runtime


def steps_in(session):
    """For each source tensor that the context holds quantized, its scale."""
    tensors = loads(session.to_json())["graphs"][0]["tensors"].values()
    return {
        origin["name"]: max(scale or 0 for scale in tensor["encoding"]["scale"])
        for tensor in tensors
        if tensor["encoding"] and not tensor["constant"]
        for origin in tensor["origins"]
    }


def with_outputs(model, names):
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    ports = {output.name for output in model.graph.output}
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names if name not in ports)
    return probe


def named_as(model, tensors, encoded):
    """Both by their names in npuc's ONNX, which may give that of a real tensor to its stored integers."""
    tensors = {name: values for name, values in tensors.items() if not MADE_UP_NAME.search(name)}
    encoded = dict(encoded)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear" and node.output[0] not in tensors:
            stored, real = node.input[0], node.output[0]
            if stored in encoded and stored in tensors and tensors[stored].dtype.kind == "f":
                scale, zero = (numpy_helper.to_array(constants[name]) for name in node.input[1:])
                if not np.isclose(scale.max(), encoded[stored], atol=0):
                    continue  # The integers are read at another scale than they were written at.
                # The run gives the float tensor if it holds that too, and that has not saturated.
                limits = np.iinfo(zero.dtype)
                ends = [(end - int(zero.flat[0])) * scale.max() for end in (limits.min, limits.max)]
                values = tensors[stored] if scale.ndim else np.asarray(np.clip(tensors[stored], *ends), np.float32)
                tensors[real], encoded[real] = values, encoded[stored]
    return tensors, encoded


def laid_out_as(model, feeds, tensors):
    """npuc's ONNX keeps a tensor's name when it reshapes or transposes it. The model's own run shows how."""
    ports = {output.name for output in model.graph.output}
    inner = [name for node in model.graph.node for name in node.output if name in tensors and name not in ports]
    probe = with_outputs(model, inner)

    def nearest(values, like):
        like = np.clip(like.squeeze().astype(float), values.min(), values.max())
        orders = permutations(range(like.ndim))
        layouts = (values.reshape(like.transpose(order).shape).transpose(np.argsort(order)) for order in orders)
        return min(layouts, key=lambda layout: np.abs(layout - like).sum())

    own = zip(inner, session_for(probe).run(inner, feeds) if inner else [], strict=True)
    return tensors | {name: nearest(tensors[name], like).reshape(like.shape) for name, like in own}


def source_types(model, tensors):
    """A run gives int32 where the model has int64, and float32 where it has float16."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    codes = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    types = {name: helper.tensor_dtype_to_np_dtype(codes[name]) for name in tensors if codes.get(name)}
    if any(node.domain for node in graph.node):  # Only ONNX Runtime can infer through its own ops.
        inner = [name for node in graph.node for name in node.output if name in tensors]
        names = {"tensor(int64)": np.int64, "tensor(float16)": np.float16}
        outputs = session_for(with_outputs(model, inner)).get_outputs()
        types |= {output.name: names[output.type] for output in outputs if output.type in names}
    return types


class ConvTranspose(OpRun):
    """In place of the reference's, which fails on groups."""

    def _run(self, *operands, **_):
        feeds = dict(zip(self.onnx_node.input, operands, strict=True))
        inputs, output = [declared(*feed) for feed in feeds.items()], self.onnx_node.output[0]
        graph = helper.make_graph([self.onnx_node], "op", inputs, [helper.make_empty_tensor_value_info(output)])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        return tuple(session_for(model).run(None, feeds))


class Pieces:
    """`encoded` names the tensors that the run holds quantized. Those are cut only after their Q/DQ pair."""

    def __init__(self, model, tensors, encoded):
        graph = model.graph
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.producers = {name: node for node in graph.node for name in node.output}
        outputs = {output.name for output in graph.output}
        self.cuts = {}  # for each cut: the tensor of the run that gives its value, and its step
        for name, node in self.producers.items():
            if node.op_type == "DequantizeLinear" and (source := self.source_of(node, tensors, encoded)):
                self.cuts[name] = source, float(np.abs(self.array(node.input[1])).max())
            elif name in tensors and (name not in encoded or name in outputs):
                self.cuts[name] = name, encoded.get(name, 0)

        self.types = source_types(model, tensors)
        self.model = onnx.ModelProto()
        self.model.CopyFrom(model)
        graph = self.model.graph
        for node in graph.node:
            node.input[:] = [name + GIVEN if name in self.cuts else name for name in node.input]
        graph.input.extend(declared(name + GIVEN, self.value_of(name, tensors)) for name in self.cuts)
        del graph.output[:]
        graph.output.extend(declared(name, self.value_of(name, tensors)) for name in self.cuts)
        self.session = session_for(self.model) if self.cuts else None

    def array(self, name):
        return numpy_helper.to_array(self.constants[name])

    def source_of(self, dequantize, tensors, encoded):
        quantize = self.producers.get(dequantize.input[0])
        if dequantize.input[1] not in self.constants:
            return None
        step = np.abs(self.array(dequantize.input[1])).max()
        if dequantize.output[0] in tensors and np.isclose(encoded.get(dequantize.output[0], step), step, atol=0):
            return dequantize.output[0]
        is_pair = quantize and quantize.op_type == "QuantizeLinear" and quantize.input[1:] == dequantize.input[1:]
        is_plain = is_pair and not self.constants[quantize.input[1]].dims
        return quantize.input[0] if is_plain and quantize.input[0] in tensors else None

    def value_of(self, name, tensors):
        source, step = self.cuts[name]
        if source == name:
            return tensors[name].astype(self.types.get(name, tensors[name].dtype))
        zero = self.array(self.producers[name].input[2])
        limits, scale = np.iinfo(zero.dtype), np.float32(step)
        steps = np.clip(np.rint(tensors[source] / scale), limits.min - int(zero), limits.max - int(zero))
        return np.asarray(steps * scale, np.float32)

    def largest_operands(self, given):
        """For each tensor, the largest value that its piece reads."""
        largest = {name: float(np.abs(values.astype(float)).max(initial=0)) for name, values in given.items()}
        for node in self.model.graph.node:
            read = max((largest.get(name, 0) for name in node.input), default=0)
            largest |= dict.fromkeys(node.output, read if np.isfinite(read) else 0)
        return largest

    def check(self, what, feeds, tensors, slack=0.0):
        """`slack` allows more, as a share of the largest value."""
        if not self.cuts:
            return
        actual = {name: self.value_of(name, tensors) for name in self.cuts}
        read = {value.name for value in self.model.graph.input}
        given = {n: v for n, v in feeds.items() if n in read} | {n + GIVEN: v for n, v in actual.items()}
        largest = self.largest_operands(given)

        def fault(name, want):
            got = actual[name]
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                return f"is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
            if got.dtype.kind != "f":
                return None if np.array_equal(got, want) else "differs"
            size = max(1, largest[name], np.abs(want[np.isfinite(want)]).max(initial=0))
            allowed = 1.001 * self.cuts[name][1] + (max(FLOAT_TOLERANCE, 2 * np.finfo(got.dtype).eps) + slack) * size
            if np.allclose(got, want, rtol=0, atol=allowed, equal_nan=True):
                return None
            return f"is off by {np.abs(got - want).max():.3g}, over {allowed:.3g}"

        for name, want in zip(self.cuts, self.session.run(None, given), strict=True):
            if message := fault(name, want):
                piece = self.piece_of(name)
                second_opinion = self.by_the_reference(piece, name, given)
                ops = " ".join(node.op_type for node in piece if not node.op_type.endswith("uantizeLinear"))
                require(
                    second_opinion is not None and not fault(name, second_opinion), f"{what}: {name} ({ops}) {message}"
                )
                disputes[ops or "Q/DQ"] += 1

    def piece_of(self, name):
        piece, wanted = [], {name}
        for node in reversed(self.model.graph.node):
            if wanted.intersection(node.output):
                piece.insert(0, node)
                wanted |= set(node.input) - {""}
        return piece

    def by_the_reference(self, piece, name, given):
        graph = self.model.graph
        output = [helper.make_empty_tensor_value_info(name)]
        part = helper.make_graph(piece, "piece", graph.input, output, graph.initializer)
        try:
            with np.errstate(all="ignore"):
                model = helper.make_model(part, opset_imports=self.model.opset_import)
                return np.asarray(ReferenceEvaluator(model, new_ops=[ConvTranspose]).run(None, given)[0])
        except Exception:  # It lacks some ops, and fails on some attributes.
            return None
