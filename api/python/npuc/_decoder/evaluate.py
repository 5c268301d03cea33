"""Runs a graph in float32, one node at a time on all samples. So it holds one weight, and only the live activations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from npuc._decoder.graph import Graph, Node

Batch: TypeAlias = dict[str, Tensor]  # The inputs, by name. Sequences of one length may share a batch.
Values: TypeAlias = list[Tensor]  # One for each batch.

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "relu": functional.relu,
}


def batch_of(tokens: Tensor, features: Tensor | None = None) -> Batch:
    batch = {"tokens": tokens, "positions": torch.arange(tokens.shape[1])[None]}
    return batch if features is None else {**batch, "features": features}


def scores_of(queries: Tensor, keys: Tensor) -> Tensor:
    """[batch, key heads, queries of each, tokens, keys]"""
    return queries.unflatten(1, (keys.shape[1], -1)) @ keys.transpose(2, 3)[:, :, None]


def usual_most(sizes: Tensor) -> float:
    """The largest of some tokens' sizes, unless a rare one is far past the rest.

    Now and then a later token becomes as huge as a first one. It must saturate rather than take all the steps.
    """
    common = sizes.kthvalue(max(1, int(0.995 * len(sizes)))).values
    return float(sizes[sizes <= 8 * common].max() if common > 0 else sizes.max())


def apply(node: Node, inputs: Sequence[Tensor], weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x, given = inputs[0], node.attributes
    match node.op, weight:
        case "lookup", Tensor() as table:
            return table[x]
        case "linear", Tensor() as matrix:
            return functional.linear(x, matrix, bias)
        case "conv", Tensor() as kernel:
            return functional.conv1d(x, kernel, bias, given["stride"], given["padding"])
        case "norm", _ if given["is_rms"]:
            return functional.rms_norm(x, x.shape[-1:], weight, given["epsilon"])
        case "norm", _:
            return functional.layer_norm(x, x.shape[-1:], weight, bias, given["epsilon"])
        case "activation", _:
            return ACTIVATIONS[given["kind"]](x)
        case "add" | "sub" | "mul", _:
            return getattr(torch, node.op)(x, inputs[1])
        case "scale", _:
            return x * given["factor"]
        case "neg", _:
            return -x
        case "concat", _:
            return torch.cat(list(inputs), -1)
        case "rotary", _:
            return x * inputs[1] + x.roll(x.shape[-1] // 2, -1) * inputs[2]
        case "attention", _:
            return functional.scaled_dot_product_attention(
                x, inputs[1], inputs[2], is_causal=given["is_causal"], scale=1, enable_gqa=True
            )
        case "reshape", _:
            return x.reshape(len(x), *node.shape[1:])
        case "transpose", _:
            return x.permute(given["order"])
        case "slice", _:
            return x[..., given["start"] : given["start"] + node.shape[-1]]
    raise AssertionError(node)


class Run:
    """The live values of one pass over the nodes."""

    def __init__(self, graph: Graph, batches: Sequence[Batch]) -> None:
        self.batches = batches
        self.values: dict[Node, Values] = {}
        self._reads_left = Counter({node: len(readers) for node, readers in graph.readers.items()})

    def results(self, node: Node, weight: Tensor | None = None, bias: Tensor | None = None) -> Iterator[Tensor]:
        """With the node's own weight and bias, unless a weight is given."""
        if weight is None:
            weight, bias = node.weight() if node.weight else None, node.bias
        for index, batch in enumerate(self.batches):
            if node.inputs:
                yield apply(node, [self.values[each][index] for each in node.inputs], weight, bias)
            else:
                yield batch[node.name] if weight is None else weight

    def step(self, node: Node, weight: Tensor | None = None, bias: Tensor | None = None) -> Values:
        values = self.values[node] = list(self.results(node, weight, bias))
        for each in node.inputs:
            self._reads_left[each] -= 1
            if not self._reads_left[each]:
                del self.values[each]
        return values


def logits_of(graph: Graph, batches: Sequence[Batch]) -> Iterator[Tensor]:
    """One batch's at a time, since they are large."""
    run = Run(graph, batches)
    for node in graph.nodes[:-1]:
        run.step(node)
    return run.results(graph.logits)
