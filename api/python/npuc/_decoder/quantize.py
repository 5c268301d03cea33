"""Rounds the weights layer by layer, each on what the rounded layers before it give, and finds the ranges."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch import Tensor

from npuc._decoder.evaluate import Batch, Run, Values, scores_of, usual_most
from npuc._decoder.graph import TOKENS, VIEWS, Graph, Node
from npuc._decoder.rounding import Feedback, Format, Rounded, round_to_nearest, round_with_feedback
from npuc._errors import Error

HEADROOM = 2  # New text may exceed the samples' peaks. Of 16 bits, one can be spared for that.
DAMPING = 0.01  # The share of a typical input's energy that every input is taken to have at least.
SHRINKAGE = 1.5  # With few tokens most correlations are chance, and are discounted by this for each input per token.
WIDEST_RUN = 2048  # With no 4-bit weights, errors are fed back within runs of inputs, so the time stays linear.


@dataclass
class Quantized:
    weights: dict[Node, Rounded] = field(default_factory=dict)
    peaks: dict[Node, float] = field(default_factory=dict)
    score_peaks: dict[Node, float] = field(default_factory=dict)  # by attention


def rows_of(values: Values) -> Tensor:
    return torch.cat([each.flatten(0, -2) for each in values])


def gram(rows: Tensor) -> Tensor:
    """NumPy computes only half of this symmetric product."""
    array = rows.numpy()
    return torch.from_numpy(array.T @ array)


def damped(hessian: Tensor, tokens: int) -> Tensor:
    diagonal = hessian.diagonal()
    floor = DAMPING * diagonal.median() + 1e-5 * diagonal.mean() + 1e-20
    diagonal.mul_(1 + 1e-3 + SHRINKAGE * len(hessian) / tokens).add_(floor)
    return hessian


def peak_of(node: Node, values: Iterable[Tensor]) -> float:
    peak = float(torch.stack([torch.stack(each.aminmax()).abs().max() for each in values]).max())
    if not peak < torch.inf:
        raise Error(f"{node.name!r} gives {peak} on the samples")
    return peak


class Inputs:
    """What the layers that read one tensor need to know of it."""

    def __init__(self, rounded: Values, exact: Values | None) -> None:
        self.rows = rows_of(rounded)
        self.drift = None if exact is None else rows_of(exact).sub_(self.rows).T @ self.rows
        runs = self.rows.split(WIDEST_RUN if exact is None else self.rows.shape[1], 1)
        self.hessians = [damped(gram(run), len(run)) for run in runs]
        self.feedbacks: dict[Format, list[Feedback]] = {}

    def round(self, weight: Tensor, format: Format, missing: Tensor | None) -> Rounded:
        """Aims at the float model's result, and so undoes earlier layers' errors as far as it can, as Qronos does.

        `missing` is what the residual stream lacks, for a layer that adds to it.
        """
        if format not in self.feedbacks:
            self.feedbacks[format] = [Feedback(hessian, format) for hessian in self.hessians]
        if self.drift is not None:
            owed = weight @ self.drift
            owed = owed if missing is None else owed.addmm_(missing.T, self.rows)
            weight = self.feedbacks[format][0].solve(owed).add_(weight)
        return round_with_feedback(weight, self.feedbacks[format])


class Quantizer:
    def __init__(self, graph: Graph, batches: Sequence[Batch], formats: Mapping[Node, Format]) -> None:
        self.graph, self.formats = graph, formats
        self.run = Run(graph, batches)
        # At 8 bits the errors are too small to be worth a second run.
        self.exact = Run(graph, batches) if any(each.bits == 4 for each in formats.values()) else None
        self.inputs: dict[Node, Inputs] = {}
        self.result = Quantized()

    def missing_from_stream(self, layer: Node) -> Tensor | None:
        node, missing = layer, None
        while self.exact and [reader.op for reader in self.graph.readers[node]] == ["add"]:
            node = self.graph.readers[node][0]
            for known in (each for each in node.inputs if each in self.run.values and each.shape == layer.shape):
                error = rows_of(self.exact.values[known]).sub_(rows_of(self.run.values[known]))
                missing = error if missing is None else missing + error
        return missing

    def round(self, node: Node, weight: Tensor) -> Rounded:
        source = node.inputs[0]
        if node.op != "linear":
            rounded = round_to_nearest(weight, self.formats[node])
        else:
            if source not in self.inputs:
                exact = self.exact.values[source] if self.exact else None
                self.inputs[source] = Inputs(self.run.values[source], exact)
            rounded = self.inputs[source].round(weight, self.formats[node], self.missing_from_stream(node))
            if self.graph.readers[source][-1] is node:
                del self.inputs[source]
        self.result.weights[node] = rounded
        return rounded

    def step(self, node: Node) -> None:
        if node.op == "attention":
            scores = map(scores_of, *(self.run.values[each] for each in node.inputs[:2]))
            self.result.score_peaks[node] = peak_of(node, scores)
        weight = node.weight() if node.weight else None
        used = self.round(node, weight).real() if weight is not None and node in self.formats else weight
        if node is self.graph.logits:  # They are costly, and a few batches show their range.
            self.result.peaks[node] = peak_of(node, islice(self.run.results(node, used, node.bias), 4))
            return
        if self.exact:
            self.exact.step(node, weight, node.bias)
        values = self.run.step(node, used, node.bias)
        if used is not None and node.op == "lookup":  # A table is covered whole.
            values = [used]
        if node.op not in VIEWS:
            self.result.peaks[node] = peak_of(node, values)
        if node.op in ("linear", "activation", "mul", "add") and node.shape[1] == TOKENS:
            self.saturate_rare_tokens(node)

    def saturate_rare_tokens(self, node: Node) -> None:
        """In both runs, so that no later layer is fitted to them."""
        sizes = [each.abs().flatten(2).amax(2) for each in self.run.values[node]]
        first, later = max(float(each[:, 0].max()) for each in sizes), torch.cat([s[:, 1:].flatten() for s in sizes])
        if len(later) and 0 < (peak := max(first, usual_most(later))) < self.result.peaks[node] / HEADROOM:
            self.result.peaks[node] = peak
            for run in filter(None, (self.run, self.exact)):
                run.values[node] = [each.clamp(-HEADROOM * peak, HEADROOM * peak) for each in run.values[node]]


def quantize(
    graph: Graph, batches: Sequence[Batch], formats: Mapping[Node, Format], tick: Callable[[], object]
) -> Quantized:
    quantizer = Quantizer(graph, batches, formats)
    for node in graph.nodes:
        quantizer.step(node)
        if node.op == "linear":
            tick()
    return quantizer.result
