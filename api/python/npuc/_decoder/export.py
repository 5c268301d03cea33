"""Writes a part of a quantized graph as Q/DQ ONNX, in the forms that are right and fast on HTP."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from onnx import TensorProto

from npuc._decoder.graph import HEADS_FIRST, Graph, Node
from npuc._decoder.parts import Part
from npuc._decoder.qdq import MIDDLE, UNIT, Builder, Encoding, Value
from npuc._decoder.quantize import HEADROOM, Quantized
from npuc._decoder.rounding import Rounded

HIDDEN_BY = 16  # A masked score is at least this far under the others.
SWAP_LAST = (0, 1, 3, 2)
ELEMENTWISE = {"add": "Add", "sub": "Sub", "mul": "Mul", "neg": "Neg"}


class Layout:
    """What the parts must agree on: the encodings, and the names of the tensors that pass between them."""

    def __init__(self, graph: Graph, quantized: Quantized, parts: list[Part], context: int, prefill: int) -> None:
        self.graph, self.quantized, self.context, self.prefill = graph, quantized, context, prefill
        self.part_of = {node: part for part in parts for node in part.nodes}
        self.cached = [node for node in graph.nodes if node.is_cached]
        self.passed = {
            node: f"passed_{index}"
            for index, node in enumerate(
                node
                for node, part in self.part_of.items()
                if any(self.part_of[reader] is not part for reader in graph.readers[node])
            )
        }

    def encoding(self, node: Node) -> Encoding:
        node = node.behind_views()
        return Encoding.up_to(self.quantized.peaks[node] * (1 if node.op in ("lookup", "constant") else HEADROOM))

    def is_passed_as_keys(self, node: Node) -> bool:
        """Then it passes transposed, so that no step has to transpose it."""
        reader = self.graph.readers[node][0]
        return node in self.passed and reader.op == "attention" and reader.inputs[1] is node

    def cache_of(self, attention: Node) -> dict[str, list[int]]:
        index, (_, heads, _, width) = self.cached.index(attention), attention.inputs[1].shape
        return {f"keys_{index}": [1, heads, width, self.context], f"values_{index}": [1, heads, self.context, width]}


class PartWriter:
    def __init__(self, layout: Layout, part: Part, builder: Builder) -> None:
        self.layout, self.part, self.onnx = layout, part, builder
        self.values: dict[Node, Value] = {}
        self.masks: dict[float, Value] = {}

    def value(self, node: Node) -> Value:
        if node not in self.values:
            outer, self.onnx.scope = self.onnx.scope, node.name
            is_ours = self.layout.part_of.get(node, self.part) is self.part
            self.values[node] = self.compute(node) if is_ours else self.receive(node)
            self.onnx.scope = outer
        return self.values[node]

    def receive(self, node: Node) -> Value:
        shape = [node.shape[axis] for axis in SWAP_LAST] if self.layout.is_passed_as_keys(node) else node.shape
        return self.onnx.stored_input(self.layout.passed[node], shape, self.layout.encoding(node))

    def compute(self, node: Node) -> Value:
        onnx, encoding, given = self.onnx, self.layout.encoding(node), node.attributes
        if node.op == "input" or node.is_embedding:
            name = "embeddings" if node.is_embedding else node.name
            return onnx.quantized(onnx.input(name, TensorProto.FLOAT, node.shape), encoding)
        if node.op == "constant":
            return onnx.table(node.read_weight(), encoding)
        if node.op == "lookup":
            positions = onnx.input("positions", TensorProto.INT32, node.inputs[0].shape)
            return onnx.op("Gather", encoding, onnx.table(node.read_weight(), encoding), positions)
        x, *others = map(self.value, node.inputs)
        match node.op:
            case "linear" | "conv":
                return self.product(node, x)
            case "norm":
                return self.norm(node, x)
            case "activation" if given["kind"] == "silu":
                return onnx.op("Mul", encoding, x, onnx.op("Sigmoid", UNIT, x))
            case "activation" if given["kind"] == "relu":
                return onnx.op("Relu", encoding, x)
            case "activation":
                return onnx.op("Gelu", encoding, x, approximate="none" if given["kind"] == "gelu" else "tanh")
            case "scale":
                return onnx.op("Mul", encoding, x, onnx.table([given["factor"]]))
            case "concat":
                return onnx.op("Concat", encoding, x, *others, axis=-1)
            case "rotary":
                return self.rotary(node, x, *others)
            case "attention":
                return self.attention(node, x, *others)
            case "reshape":
                return onnx.reshape(x, node.shape)
            case "transpose":
                return onnx.transpose(x, given["order"])
            case "slice":
                return onnx.slice(x, given["start"], given["start"] + node.shape[-1])
        return onnx.op(ELEMENTWISE[node.op], encoding, x, *others)

    def weight(self, rounded: Rounded) -> str:
        onnx, format, scales = self.onnx, rounded.format, rounded.scales.numpy()
        integers = onnx.weight(rounded.integers.numpy(), is_packed=format.bits == 4)
        if format.block:
            return onnx.plain("DequantizeLinear", integers, onnx.weight(scales), axis=1, block_size=format.block)
        return onnx.plain("DequantizeLinear", integers, onnx.weight(scales[:, 0]), axis=0)

    def product(self, node: Node, x: Value) -> Value:
        onnx, encoding, rounded = self.onnx, self.layout.encoding(node), self.layout.quantized.weights[node]
        operands, sum_encoding, added = [self.weight(rounded)], encoding, None
        if node.bias is not None:
            bias, steps = node.bias.numpy(), rounded.scales[:, 0].numpy() * np.float32(x.encoding.scale)
            # Qualcomm's integer kernel for blocks takes no bias.
            if rounded.format.block or np.abs(bias / steps).max() > 2**30:
                added = bias[:, None] if node.op == "conv" else bias
                sum_encoding = Encoding.up_to(encoding.scale * MIDDLE + float(np.abs(bias).max()))
            else:
                integers = onnx.constant(np.rint(bias / steps), np.int32)
                operands.append(onnx.plain("DequantizeLinear", integers, onnx.constant(steps), axis=0))
        if node.op == "conv":
            given = {"strides": [node.attributes["stride"]], "pads": [node.attributes["padding"]] * 2}
            result = onnx.op("Conv", sum_encoding, x, *operands, **given)
        else:
            rows = onnx.reshape(x, [-1, node.inputs[0].shape[-1]])
            result = onnx.reshape(onnx.op("Gemm", sum_encoding, rows, *operands, transB=1), node.shape)
        return result if added is None else onnx.op("Add", encoding, result, onnx.table(added))

    def norm(self, node: Node, x: Value) -> Value:
        onnx, encoding, epsilon = self.onnx, self.layout.encoding(node), node.attributes["epsilon"]
        scale = node.read_weight().numpy() if node.weight else np.ones(node.shape[-1])
        assert node.bias is None, "it was folded"
        kind = "RMSNormalization" if node.attributes["is_rms"] else "LayerNormalization"
        return onnx.op(kind, encoding, x, onnx.table(scale), axis=-1, epsilon=epsilon)

    def rotary(self, node: Node, x: Value, cosines: Value, sines: Value) -> Value:
        onnx, half = self.onnx, node.shape[-1] // 2
        turned = onnx.op("Concat", x.encoding, onnx.slice(x, half), onnx.slice(x, 0, half), axis=-1)
        terms = [
            onnx.op("Mul", Encoding.up_to(each.encoding.scale * table.encoding.scale * MIDDLE**2), each, table)
            for each, table in ((x, cosines), (turned, sines))
        ]
        return onnx.op("Add", self.layout.encoding(node), *terms)

    def mask(self, new_scores: Value, group: int) -> Value:
        """To add to the scores, which takes far fewer cycles than a Where. Its rows are the stacked queries.

        It must saturate them, yet HTP's Add loses an operand whose steps are much finer than the other's. So only
        layers whose scores have like ranges share a mask.
        """
        onnx, context = self.onnx, self.layout.context
        depth = 4.0 ** math.ceil(math.log(2 * MIDDLE * new_scores.encoding.scale, 4))
        if depth in self.masks:
            return self.masks[depth]
        onnx.scope, outer = "mask", onnx.scope
        encoding = Encoding(depth / 65535, 65535)

        def ints(*values: int) -> str:
            return onnx.constant(values, np.int64)

        # The causal part follows from the number of tokens alone, and folds into a constant.
        tokens = onnx.plain("Shape", new_scores, start=-1)
        keys = onnx.plain("Add", tokens, ints(context))
        hidden = onnx.plain("Expand", onnx.constant(-depth, np.float32), onnx.plain("Concat", tokens, keys, axis=0))
        hidden = onnx.plain("Trilu", hidden, onnx.constant(context + 1, np.int64))
        causal = onnx.op("Tile", encoding, hidden, ints(group, 1))
        # The input covers the new tokens too, since HTP miscomputes a Concat with a constant of width 1.
        given = onnx.stored_input("mask", [1, 1, 1, context + self.layout.prefill], Encoding(1 / 65535, 65535))
        given = onnx.op("Slice", given.encoding, given, ints(0), keys, ints(-1))
        self.masks[depth] = onnx.op("Add", encoding, onnx.op("Mul", encoding, given, onnx.table([depth])), causal)
        onnx.scope = outer
        return self.masks[depth]

    def by_token(self, node: Node) -> Value:
        """[1, tokens, heads, width], as the layers make it."""
        if node.op == "transpose" and node.attributes["order"] == HEADS_FIRST:
            return self.value(node.inputs[0])
        return self.onnx.transpose(self.value(node), HEADS_FIRST)

    def attention(self, node: Node, queries: Value, keys: Value, values: Value) -> Value:
        """The cache is only read. The new keys and values are scored apart from it, and leave as outputs."""
        onnx, layout, encoding = self.onnx, self.layout, self.layout.encoding(node)
        _, heads, _, width = node.inputs[1].shape
        scored = Encoding.up_to(layout.quantized.score_peaks[node] * HEADROOM + HIDDEN_BY)
        queries = onnx.reshape(queries, [1, heads, -1, width])
        if not layout.is_passed_as_keys(node.inputs[1]):
            keys = onnx.transpose(keys, SWAP_LAST)
        scores = onnx.op("MatMul", scored, queries, keys)
        if not node.is_cached:
            return onnx.reshape(onnx.op("MatMul", encoding, onnx.op("Softmax", UNIT, scores), values), node.shape)

        cache = []
        for (name, shape), source in zip(layout.cache_of(node).items(), node.inputs[1:], strict=True):
            new = self.by_token(source)
            cache.append(onnx.stored_input(name, shape, new.encoding))
            onnx.stored_output(f"new_{name}", new)
        mask = self.mask(scores, node.shape[1] // heads)
        scores = onnx.op("Concat", scored, onnx.op("MatMul", scored, queries, cache[0]), scores, axis=-1)
        shares = onnx.op("Softmax", UNIT, onnx.op("Add", scored, scores, mask))
        old = onnx.op("MatMul", values.encoding, onnx.slice(shares, 0, layout.context), cache[1])
        new = onnx.op("MatMul", values.encoding, onnx.slice(shares, layout.context), values)
        return onnx.reshape(onnx.op("Add", encoding, old, new), node.shape)

    def write(self) -> None:
        for node in self.part.nodes:
            value = self.value(node)
            if node is self.layout.graph.logits:
                self.onnx.stored_output("logits", value)
            elif node in self.layout.passed:
                passed = self.onnx.transpose(value, SWAP_LAST) if self.layout.is_passed_as_keys(node) else value
                self.onnx.stored_output(self.layout.passed[node], passed)


def export(layout: Layout, part: Part, folder: Path) -> Path:
    with open(folder / "weights", "wb") as weights:
        builder = Builder(weights)
        PartWriter(layout, part, builder).write()
    builder.save(folder / "part.onnx")
    return folder / "part.onnx"
