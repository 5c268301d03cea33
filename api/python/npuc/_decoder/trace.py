"""Records what a `transformers` model computes, by running its own forward().

Attention comes through the library's attention interface, which hands over the new keys and values; the cache is ours.
Layers with weights are recorded whole and not run, and the tensor ops between them are seen by a TorchFunctionMode.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
import transformers
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers.pytorch_utils import Conv1D

from npuc._decoder.evaluate import ACTIVATIONS, Batch
from npuc._decoder.graph import TOKENS, Graph, Node, Op, constant
from npuc._errors import Error

INTERFACE = "npuc"
COPIES = ("contiguous", "to", "float", "type", "type_as", "dropout", "clone")
RESHAPES = ("view", "reshape", "unsqueeze", "squeeze", "flatten")


def record_attention(module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: Any, **given: Any) -> Any:
    return module.npuc_tracer.attend(module, query, key, value, given), None


transformers.AttentionInterface.register(INTERFACE, record_attention)


def in_float(parameter: Tensor) -> Tensor:
    return parameter.detach().float()


def activation_kind(module: nn.Module) -> str | None:
    """By what it computes, since the library has several classes for each."""
    if type(module).__module__ not in ("transformers.activations", "torch.nn.modules.activation"):
        return None
    probe = torch.linspace(-4, 4, 33)
    found = module(probe.clone())
    return next((kind for kind, known in ACTIVATIONS.items() if torch.allclose(found, known(probe), atol=1e-5)), None)


class Tracer(TorchFunctionMode):
    def __init__(self, model: nn.Module, tokens: int, context: int) -> None:
        super().__init__()
        self.model, self.tokens, self.context = model, tokens, context
        self.seen: dict[int, tuple[Tensor, Node | str]] = {}  # A string names the op that we lack.
        self.scopes = [""]
        self.names: Counter[str] = Counter()

    def node_of(self, tensor: Tensor) -> Node:
        if id(tensor) not in self.seen:
            return constant(self.new_name("constant"), in_float(tensor).reshape(1, *tensor.shape[-2:]))
        found = self.seen[id(tensor)][1]
        if isinstance(found, str):
            raise NotImplementedError(found)
        return found

    def new_name(self, op: str) -> str:
        name = self.scopes[-1] if op in ("linear", "conv", "norm") else f"{self.scopes[-1]}/{op}"
        self.names[name] += 1
        return name if self.names[name] == 1 else f"{name}_{self.names[name]}"

    def record(self, result: Tensor, op: Op, inputs: list[Tensor], **attributes: Any) -> Node:
        shape = tuple(size if size % self.tokens else TOKENS for size in result.shape)
        node = Node(op, self.new_name(op), [self.node_of(each) for each in inputs], shape, attributes)
        self.seen[id(result)] = result, node
        return node

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        operands = [each for arg in args for each in (arg if isinstance(arg, list | tuple) else [arg])]
        results = [each for each in (result if isinstance(result, tuple) else [result]) if isinstance(each, Tensor)]
        if results and any(id(each) in self.seen for each in operands):
            try:
                self.record_call(func.__name__, args, kwargs or {}, results)
            except NotImplementedError as lack:  # It matters only if the logits depend on it.
                self.seen.update({id(each): (each, str(lack)) for each in results})
        return result

    def record_call(self, name: str, args: Any, kwargs: dict[str, Any], results: list[Tensor]) -> None:
        x, result = args[0], results[0]
        if name in COPIES or (name in (*RESHAPES, "__getitem__") and result.shape == x.shape):
            self.seen[id(result)] = result, self.node_of(x)
        elif name in RESHAPES:
            self.record(result, "reshape", [x])
        elif name == "permute":
            self.record(result, "transpose", [x], order=list(args[1:]))
        elif name == "transpose":
            order = list(range(x.dim()))
            order[args[1]], order[args[2]] = order[args[2]], order[args[1]]
            self.record(result, "transpose", [x], order=order)
        elif name in ("split", "__getitem__") and result.stride() == x.stride() and result.shape[:-1] == x.shape[:-1]:
            for part in results:
                self.record(part, "slice", [x], start=part.storage_offset() - x.storage_offset())
        elif name == "cat" and result.shape[:-1] == x[0].shape[:-1]:
            self.record(result, "concat", list(x))
        elif name == "mul" and isinstance(args[1], float | int):
            self.record(result, "scale", [x], factor=args[1])
        elif name in ("add", "mul", "neg") and not kwargs and all(isinstance(each, Tensor) for each in args):
            self.record(result, name, list(args))  # type: ignore[arg-type]
        elif name == "gelu" and not kwargs:
            self.record(result, "activation", [x], kind="gelu")
        else:
            raise NotImplementedError(f"{name} in {self.scopes[-1] or 'the model'}")

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, given: dict[str, Any]) -> Tensor:
        if (given.get("sliding_window") or math.inf) < self.context:
            raise NotImplementedError(f"a sliding window of {given['sliding_window']}, which is under the context")
        scaled = query * (given.get("scaling") or query.shape[-1] ** -0.5)
        result = torch.zeros(query.shape)
        self.record(result, "attention", [scaled, key, value], is_causal=bool(module.is_causal))
        return result.transpose(1, 2)

    def lookup(self, index: Tensor, table: Callable[[], Tensor], width: int) -> Tensor:
        if id(index) not in self.seen:
            return table()[index]
        result = torch.zeros(*index.shape, width)
        node = self.record(result, "lookup", [index])
        node.weight = table if node.is_embedding else lambda: table()[: self.context]
        return result

    def embed(self, module: nn.Embedding, index: Tensor, *_: Any, position_ids: Any = None, **__: Any) -> Tensor:
        table = partial(in_float, module.weight)
        return self.lookup(index if position_ids is None else position_ids, table, module.embedding_dim)

    def rotary_tables(self, forward: Any, x: Tensor, position_ids: Tensor) -> tuple[Tensor, ...]:
        tables = forward(torch.zeros(1), torch.arange(self.context)[None])
        return tuple(self.lookup(position_ids, table[0].clone, table.shape[-1]) for table in tables)

    def weighted(self, module: Any, op: Op, shape: Any, x: Tensor, **attributes: Any) -> Tensor:
        result = torch.zeros(shape)
        node = self.record(result, op, [x], **attributes)
        node.weight = partial(in_float, module.weight.T if isinstance(module, Conv1D) else module.weight)
        node.bias = in_float(module.bias) if getattr(module, "bias", None) is not None else None
        return result

    def convolve(self, module: Any, x: Tensor) -> Tensor:
        stride, padding = module.stride[0], module.padding[0]
        length = (x.shape[2] + 2 * padding - module.kernel_size[0]) // stride + 1
        return self.weighted(module, "conv", (1, module.out_channels, length), x, stride=stride, padding=padding)

    def activate(self, kind: str, x: Tensor) -> Tensor:
        result = torch.zeros(x.shape)
        self.record(result, "activation", [x], kind=kind)
        return result

    def stand_in(self, module: Any) -> Callable[..., Any]:
        """What runs in place of the module's forward()."""
        kind = type(module).__name__
        if isinstance(module, nn.Linear | Conv1D):
            width = module.weight.shape[1 if isinstance(module, Conv1D) else 0]
            return lambda x: self.weighted(module, "linear", (*x.shape[:-1], width), x)
        if isinstance(module, nn.LayerNorm) or kind.endswith("RMSNorm"):
            is_rms = not isinstance(module, nn.LayerNorm)
            epsilon = module.variance_epsilon if is_rms else module.eps
            return lambda x: self.weighted(module, "norm", x.shape, x, is_rms=is_rms, epsilon=epsilon)
        if isinstance(module, nn.Conv1d):
            return partial(self.convolve, module)
        if isinstance(module, nn.Embedding):
            return partial(self.embed, module)
        if kind.endswith("RotaryEmbedding"):
            return partial(self.rotary_tables, module.forward)
        if activation := activation_kind(module):
            return partial(self.activate, activation)
        return module.forward

    def in_scope(self, name: str, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.scopes.append(name)
        try:
            return forward(*args, **kwargs)
        finally:
            self.scopes.pop()

    @contextmanager
    def attached(self) -> Iterator[None]:
        model: Any = self.model
        with ExitStack() as undo:
            undo.callback(model.set_attn_implementation, model.config._attn_implementation)
            model.set_attn_implementation(INTERFACE)
            for name, module in model.named_modules():
                added = {"forward": partial(self.in_scope, name, self.stand_in(module)), "npuc_tracer": self}
                undo.enter_context(patch.dict(vars(module), added))
            with self:
                yield


def call(model: Any, batch: Batch) -> Tensor:
    """The model's own logits."""
    if "features" not in batch:
        return model(input_ids=batch["tokens"], position_ids=batch["positions"], use_cache=False).logits
    given = {"decoder_input_ids": batch["tokens"], "decoder_position_ids": batch["positions"]}
    return model(input_features=batch["features"], use_cache=False, **given).logits


def distinct_length(model: Any) -> int:
    """A prime that divides none of the model's sizes, so that an axis of tokens is known by its size."""
    sizes = {size for parameter in model.parameters() for size in parameter.shape}
    return next(n for n in range(7, 1000) if all(n % d for d in range(2, n)) and all(size % n for size in sizes))


def trace(model: Any, context: int, features: Tensor | None) -> Graph:
    tokens = distinct_length(model)
    tracer = Tracer(model, tokens, context)
    batch = {"tokens": torch.zeros(1, tokens, dtype=torch.int64), "positions": torch.arange(tokens)[None]}
    if features is not None:
        batch["features"] = features
    for name, tensor in batch.items():
        tracer.record(tensor, "input", []).name = name
    try:
        with tracer.attached():
            return Graph(tracer.node_of(call(model, batch)))
    except NotImplementedError as lack:
        raise Error(f"this {type(model).__name__} uses {lack}; npuc.decoder does not take that") from None
