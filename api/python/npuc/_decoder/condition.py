"""Rewrites that keep the float result, and follow from what a few samples show of the activations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from npuc._decoder.evaluate import Batch, Run, Values, scores_of, usual_most
from npuc._decoder.graph import TOKENS, Graph, Node, constant
from npuc._decoder.rewrite import change_outputs, rotate_streams, select_outputs

OUTLIERS = 64  # Channels. What is left still has an even number of blocks.


@dataclass
class Sizes:
    """Root mean squares of single tokens' vectors."""

    least_first: float
    most_first: float
    most_later: float


@dataclass
class Survey:
    sizes: dict[Node, Sizes] = field(default_factory=dict)  # of the sums, and of what they add
    channels: dict[Node, Tensor] = field(default_factory=dict)  # by linear layer: its inputs' root mean squares
    peaks: dict[Node, Tensor] = field(default_factory=dict)  # and their largest magnitudes, with first tokens'
    key_means: dict[Node, Tensor] = field(default_factory=dict)  # by attention, where they are worth taking out


def sizes_of(values: Values) -> Sizes:
    sizes = [each.square().mean(-1).sqrt() for each in values]
    first, later = torch.cat([each[:, 0] for each in sizes]), torch.cat([each[:, 1:].flatten() for each in sizes])
    return Sizes(float(first.min()), float(first.max()), usual_most(later if len(later) else first))


def later_rows(values: Values) -> Tensor:
    """Without the first tokens, if there are others."""
    rows = torch.cat([each[:, 1:].flatten(0, 1) for each in values])
    return rows if len(rows) else torch.cat([each[:, 0] for each in values])


def mean_worth_removing(queries: Values, keys: Values) -> Tensor | None:
    fine_enough = 128  # Scores up to this have steps of under 0.01.
    mean = later_rows([each.transpose(1, 2) for each in keys]).mean(0)[None, :, None]
    peak = float(scores_of(queries[0], keys[0]).abs().max())
    return mean if peak > max(fine_enough, 1.5 * float(scores_of(queries[0], keys[0] - mean).abs().max())) else None


def survey(graph: Graph, batches: Sequence[Batch], tick: Callable[[], object]) -> Survey:
    found, run = Survey(), Run(graph, batches)
    summed = {each for node in graph.residual_streams()[-1] for each in (node, *node.inputs)}
    for node in graph.nodes[:-1]:
        inputs = [run.values[each] for each in node.inputs]
        if node.op == "linear":
            found.channels[node] = later_rows(inputs[0]).square().mean(0).sqrt()
            found.peaks[node] = torch.stack([each.abs().amax((0, 1)) for each in inputs[0]]).amax(0)
            tick()
        if node.op == "attention" and (mean := mean_worth_removing(inputs[0], inputs[1])) is not None:
            found.key_means[node] = mean
        values = run.step(node)
        if node in summed:
            found.sizes[node] = sizes_of(values)
    return found


def centre_keys(graph: Graph, found: Survey) -> None:
    """A Softmax ignores what all keys have in common. With Qwen's biases, that is most of a score's range."""
    for node, mean in found.key_means.items():
        keys = node.inputs[1]
        node.inputs[1] = Node("sub", f"{node.name}/centred", [keys, constant(f"{node.name}/mean", mean)], keys.shape)
    graph.sort()


def balancing_factors(layer: Node, inputs: Tensor, shared: Callable[[Tensor], Tensor] = lambda each: each) -> Tensor:
    """Rounding costs least when each input is as large as its column of weights, as in SmoothQuant and AWQ."""
    limit = 8
    ratio = (shared(layer.read_weight().square().mean(0)) / shared(inputs.square())).pow(0.25)
    ratio = ratio.nan_to_num(1, 1, 1)
    return (ratio / ratio.median().clamp(min=1e-12)).clamp(1 / limit, limit)


def balance_values(layer: Node, attention: Node, inputs: Tensor) -> None:
    _, heads, _, width = attention.inputs[2].shape
    factors = balancing_factors(layer, inputs, lambda each: each.reshape(heads, -1, width).mean(1, keepdim=True))
    change_outputs(attention.inputs[2].behind_views(), factors.flatten())
    columns = factors.expand(-1, attention.shape[1] // heads, -1).flatten()
    layer.change_weight(lambda weight: weight / columns)


def balance_hidden(layer: Node, makers: list[Node], inputs: Tensor, peaks: Tensor) -> bool:
    """Also sorts the hidden channels, so that a block of weights meets inputs of like size.

    If a few channels are huge for some token, they come last, and this gives True.
    """
    if len(makers) == 2:
        factors = balancing_factors(layer, inputs)
        change_outputs(makers[1], factors)
        layer.change_weight(lambda weight: weight / factors)
    else:  # No factor passes through a Gelu. So a channel may be huge in its weights, as in GPT-2.
        factors = layer.read_weight().norm(dim=0)
    inputs, peaks = inputs * factors, peaks * factors
    has_outliers = len(peaks) > OUTLIERS and bool(peaks.max() > 16 * inputs.norm())
    if has_outliers:
        inputs = inputs.index_fill(0, peaks.topk(OUTLIERS).indices, torch.inf)
    order = inputs.argsort(stable=True)
    layer.change_weight(lambda weight: weight[:, order])
    for maker in makers:
        select_outputs(maker, order)
    return has_outliers


def balance_channels(found: Survey) -> list[Node]:
    """For the layers that write to the residual stream, whose inputs no rotation reaches. Gives those with outliers."""
    with_outliers = []
    for layer, inputs in found.channels.items():
        makers = []
        match layer.inputs[0].behind_views():
            case Node(op="attention") as attention if attention.inputs[2].behind_views().op == "linear":
                balance_values(layer, attention, inputs)
            case Node(op="mul", inputs=[Node(op="activation", inputs=[Node(op="linear") as gate]), up]):
                makers = [gate, up] if up.op == "linear" else []
            case Node(op="activation", inputs=[Node(op="linear") as hidden]):
                makers = [hidden]
        if makers and balance_hidden(layer, makers, inputs, found.peaks[layer]):
            with_outliers.append(layer)
    return with_outliers


def split_off_outliers(graph: Graph, layer: Node) -> None:
    """The last channels get a small layer of their own, whose weights can have 16 bits.

    One layer writes the first token's huge values and a later one cancels them. Its logits are what is left, and
    rounding those few weights to 8 bits would drown that.
    """
    x, usual = layer.inputs[0], layer.inputs[0].shape[-1] - OUTLIERS
    last = Node("slice", f"{layer.name}/last", [x], (*x.shape[:-1], OUTLIERS), {"start": usual})
    side = Node("linear", f"{layer.name}/outliers", [last], layer.shape, {"needs_16_bits": True}, layer.weight)
    side.change_weight(lambda weight: weight[:, usual:])
    layer.inputs = [Node("slice", f"{layer.name}/first", [x], (*x.shape[:-1], usual), {"start": 0})]
    layer.change_weight(lambda weight: weight[:, :usual])
    graph.replace(layer, Node("add", f"{layer.name}/whole", [side, layer], layer.shape))


class FirstTokenGains:
    """Scales down the first token's residual stream, which is hundreds of times the others' in most language models.

    Only norms read the stream, and they ignore a token's scale. So the result stays, and one range fits all tokens.
    """

    def __init__(self, graph: Graph, context: int) -> None:
        self.graph, self.context = graph, context
        self.positions = next(node for node in graph.of("input") if node.name == "positions")
        self.lookups: dict[float, Node] = {}

    def times(self, node: Node, gain: float) -> Node:
        if gain == 1:
            return node
        if gain not in self.lookups:
            table = torch.ones(self.context, 1)
            table[0] = gain
            name = f"first_token_gain_{len(self.lookups)}"
            self.lookups[gain] = Node("lookup", name, [self.positions], (1, TOKENS, 1), weight=table.clone)
        return Node("mul", f"{node.name}/gain", [node, self.lookups[gain]], (1, TOKENS, node.shape[-1]))

    def scaled_branch(self, layer: Node, gain: float) -> Node:
        """The gain goes as early as it can, since the huge values arise in the branch."""
        if gain == 1 or layer.op != "linear":
            return self.times(layer, gain)
        reader = layer.inputs[0] if layer.inputs[0].op == "mul" else layer
        reader.inputs = [*reader.inputs[:-1], self.times(reader.inputs[-1], gain)]
        if layer.bias is None:
            return layer
        bias, layer.bias = constant(f"{layer.name}/bias", layer.bias[None, None]), None
        return Node("add", f"{layer.name}/biased", [layer, self.times(bias, gain)], layer.shape)

    def apply(self, found: Survey) -> None:
        sums, gain = self.graph.residual_streams()[-1], 1.0
        epsilon = max(norm.attributes["epsilon"] for norm in self.graph.of("norm"))
        for index, node in enumerate(sums):
            stream, branch = sorted(node.inputs, key=lambda each: each.op == "linear")
            sizes = found.sizes[node]
            excess = max(found.sizes[each].most_first for each in (node, stream, branch)) / max(sizes.most_later, 1e-30)
            # The first token stays the largest, which leaves room for others that become like it.
            wanted = gain if 0.5 <= gain * excess <= 4 else 2.0 ** -math.ceil(math.log2(max(excess / 2, 1)))
            while wanted < 1 and (wanted * sizes.least_first) ** 2 < 1000 * epsilon:  # Or epsilon would show.
                wanted *= 2
            if branch.op == "linear" or index:
                node.inputs = [self.times(stream, wanted / gain), self.scaled_branch(branch, wanted)]
                gain = wanted
        self.graph.sort()


def condition(graph: Graph, found: Survey, context: int) -> None:
    with_outliers = balance_channels(found)
    rotate_streams(graph)  # It changes nothing that the survey found, so that was spared its cost.
    centre_keys(graph, found)
    FirstTokenGains(graph, context).apply(found)
    for layer in with_outliers:
        split_off_outliers(graph, layer)
