"""A traced transformer, as a few kinds of op. It is rewritten and calibrated in this form, and then written as ONNX."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from torch import Tensor

TOKENS = -1  # In a shape: the number of tokens, which differs between prefill and decode.
VIEWS = ("reshape", "transpose", "slice")
HEADS_FIRST = [0, 2, 1, 3]  # The order that swaps the axes of tokens and heads.

Op = Literal[
    "input",
    "constant",
    "lookup",  # rows of the weight
    "linear",
    "conv",
    "norm",
    "activation",
    "add",
    "sub",
    "mul",
    "scale",
    "neg",
    "concat",
    "rotary",  # of a value, the cosines, and the sines with their first half negated
    "attention",  # of queries, keys and values, each [1, heads, tokens, width]
    "reshape",
    "transpose",
    "slice",
]


@dataclass(eq=False, repr=False)
class Node:
    op: Op
    name: str
    inputs: list[Node]
    shape: tuple[int, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    # Computed on demand from the checkpoint's own, so that only one weight at a time is held in float32.
    weight: Callable[[], Tensor] | None = None
    bias: Tensor | None = None

    def read_weight(self) -> Tensor:
        assert self.weight is not None
        return self.weight()

    def change_weight(self, change: Callable[[Tensor], Tensor]) -> None:
        old = self.weight
        assert old is not None
        self.weight = lambda: change(old())

    def behind_views(self) -> Node:
        return self.inputs[0].behind_views() if self.op in VIEWS else self

    @property
    def is_embedding(self) -> bool:
        return self.op == "lookup" and self.inputs[0].name == "tokens"

    @property
    def is_cached(self) -> bool:
        return self.op == "attention" and self.attributes["is_causal"]

    def __repr__(self) -> str:
        return f"{self.name} = {self.op}({', '.join(each.name for each in self.inputs)}): {list(self.shape)}"


def constant(name: str, values: Tensor) -> Node:
    return Node("constant", name, [], tuple(values.shape), weight=lambda: values)


class Graph:
    """The nodes that the logits need, each after its inputs."""

    def __init__(self, logits: Node) -> None:
        self.logits = logits
        self.sort()

    def sort(self) -> None:
        """Call it after inputs have changed."""
        self.nodes: list[Node] = []
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        seen, stack = {self.logits}, [(self.logits, iter(self.logits.inputs))]
        while stack:
            node, inputs = stack[-1]
            if unseen := next((each for each in inputs if each not in seen), None):
                seen.add(unseen)
                stack.append((unseen, iter(unseen.inputs)))
                continue
            self.nodes.append(stack.pop()[0])
            for each in node.inputs:
                self.readers[each].append(node)

    def of(self, *ops: Op) -> list[Node]:
        return [node for node in self.nodes if node.op in ops]

    def weighted(self) -> list[Node]:
        """Those whose weights a scheme sets."""
        return [node for node in self.nodes if node.op in ("linear", "conv") or node.is_embedding]

    def replace(self, old: Node, new: Node, readers: Iterable[Node] | None = None) -> None:
        """The readers of `old` read `new`, which may itself read `old`."""
        for reader in self.readers[old] if readers is None else readers:
            reader.inputs = [new if each is old else each for each in reader.inputs]
        self.sort()

    def residual_streams(self) -> list[list[Node]]:
        """Each chain of sums that norms read, in order. Whisper has two."""
        streams: dict[Node, list[Node]] = {}
        for node in self.of("add"):
            if any(reader.op == "norm" for reader in self.readers[node]):
                earlier = next((each for each in node.inputs if each in streams), None)
                streams[node] = [*(streams.pop(earlier) if earlier else []), node]
        return list(streams.values())
