"""Chooses the weights that keep 8 bits in a 4-bit scheme: those whose rounding raises the loss most for their size."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from npuc._decoder.evaluate import Batch, Run, Values
from npuc._decoder.graph import Graph, Node
from npuc._decoder.quantize import damped, gram, rows_of
from npuc._decoder.rounding import Format


def size_of(node: Node, vocabulary: int) -> int:
    """The number of weights of a linear layer or of the embedding."""
    return node.shape[-1] * (vocabulary if node.is_embedding else node.inputs[0].shape[-1])


def noise_of(node: Node, inputs: Values, weight: Tensor) -> Tensor:
    """The variance that rounding adds to each output, up to a factor that all layers share."""
    if node.is_embedding:
        return weight[torch.cat([each.flatten() for each in inputs])].square().mean()
    rows = rows_of(inputs).detach()
    pivots = torch.linalg.cholesky(damped(gram(rows), len(rows))).diagonal().square()
    return weight.square().mean(1) * pivots.sum() / len(rows)


def sampled_loss_gradient(logits: Tensor, generator: torch.Generator) -> Tensor:
    """For labels that the model itself draws. Its square is then the curvature of the divergence from the model."""
    gradient = logits.detach().softmax(-1)
    draws = torch.rand(*logits.shape[:-1], 1, generator=generator)
    labels = torch.searchsorted(gradient.cumsum(-1), draws).clamp(max=logits.shape[-1] - 1)
    return gradient.scatter_add_(-1, labels, -torch.ones_like(draws))


def sensitivities(graph: Graph, batches: Sequence[Batch], tick: Callable[[], object]) -> dict[Node, float]:
    """Backpropagates through one residual block at a time, from the activations that were kept between them."""
    ends = {node for sums in graph.residual_streams() for node in sums}
    run = Run(graph, batches)
    blocks: list[tuple[dict[Node, Values], list[Node]]] = [({}, [])]
    for node in graph.nodes:
        blocks[-1][1].append(node)
        if node is not graph.logits:
            run.step(node)
        if node in ends:
            blocks.append((dict(run.values), []))

    found: dict[Node, float] = {}
    gradients: dict[Node, Values] = {}
    generator = torch.Generator().manual_seed(0)
    for kept, nodes in reversed(blocks):
        values = {node: [x.detach().requires_grad_(x.is_floating_point()) for x in kept[node]] for node in kept}
        run.values, noises = values, {}
        with torch.enable_grad():
            for node in nodes:
                weight = node.weight() if node.weight else None
                values[node] = list(run.results(node, weight, node.bias))
                if weight is not None and (node.op == "linear" or node.is_embedding):
                    noises[node] = noise_of(node, values[node.inputs[0]], weight)
                    for each in values[node]:
                        each.requires_grad_().retain_grad()
        if graph.logits in nodes:
            gradients[graph.logits] = [sampled_loss_gradient(each, generator) for each in values[graph.logits]]
        pairs = [pair for node in gradients for pair in zip(values[node], gradients[node], strict=True)]
        torch.autograd.backward(*zip(*[pair for pair in pairs if pair[0].requires_grad], strict=True))
        gradients = {node: [x.grad for x in values[node]] for node in kept if values[node][0].grad is not None}
        for node, noise in noises.items():
            found[node] = float(sum((each.grad.square().sum((0, 1)) * noise).sum() for each in values[node]))
            tick()
    return found


def widen(
    formats: Mapping[Node, Format], harm: Mapping[Node, float], vocabulary: int, mean_bits: float
) -> dict[Node, Format]:
    """Gives 8 bits to the most harmed weights, while the mean number of bits stays within the limit."""
    sizes = {node: size_of(node, vocabulary) for node in harm}
    spare = math.fsum(size * (mean_bits - formats[node].stored_bits) for node, size in sizes.items())
    result = dict(formats)
    for node in sorted(harm, key=lambda node: -harm[node] / sizes[node]):
        if 0 < (cost := sizes[node] * (8 - formats[node].stored_bits)) <= spare:
            result[node], spare = Format(8), spare - cost
    return result
