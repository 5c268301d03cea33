"""Names that a PyTorch user knows, in place of the exporter's "node_conv2d_3".

A float module and its PT2E form get the same names, by which `validate` pairs their tensors.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from onnxscript import ir
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind


def unique(name: str, taken: set[str], counts: Counter[str]) -> str:
    candidate = name
    while candidate in taken:
        counts[name] += 1
        candidate = f"{name}_{counts[name]}"
    taken.add(candidate)
    return candidate


def leaf_paths(result: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    children: Iterable[tuple[Any, Any]]
    if isinstance(result, Mapping):
        children = result.items()
    elif isinstance(result, tuple | list):
        children = zip(getattr(result, "_fields", range(len(result))), result, strict=True)
    elif hasattr(result, "__dataclass_fields__"):
        children = vars(result).items()
    else:
        yield result, path
        return
    for key, child in children:
        yield from leaf_paths(child, (*path, key))


def input_names(program: ExportedProgram) -> list[str]:
    """The name of the argument of forward, and then the keys within it. torch.export has lowered their case."""
    spec = program.call_spec.in_spec
    args, kwargs = spec.unflatten(list(range(spec.num_leaves)))
    signature = program.module_call_graph[0].signature
    declared = (signature and signature.forward_arg_names) or []
    paths = dict(leaf_paths({**dict(zip(declared, args, strict=False)), **kwargs}))
    given = [each for each in program.graph_signature.input_specs if each.kind == InputKind.USER_INPUT]
    taken: set[str] = set()
    counts: Counter[str] = Counter()
    names = []
    for index, each in enumerate(given):
        if isinstance(each.arg, ConstantArgument):
            continue
        # Where more than case differs, the program's own name is the one that its users know.
        wanted = "_".join(map(str, paths.get(index, ())))
        is_same = re.fullmatch(re.escape(wanted.lower()) + r"(_\d+)?", each.arg.name)
        names.append(unique(wanted if is_same else each.arg.name, taken, counts))
    return names


def output_names(program: ExportedProgram) -> list[str]:
    """ "output" for a tensor, "output_0" for one of a tuple, and the key for one of a dict."""
    outputs = program.graph_signature.user_outputs
    spec = program.call_spec.out_spec
    paths = dict(leaf_paths(spec.unflatten(list(range(spec.num_leaves)))))
    taken = set(input_names(program))
    counts: Counter[str] = Counter()
    names = []
    for index, output in enumerate(outputs):
        path = paths.get(index, (index,))
        if output is not None:
            parts = path if path and isinstance(path[0], str) else ("output", *path)
            names.append(unique("_".join(map(str, parts)), taken, counts))
    return names


def name_edges(graph: ir.Graph, inputs: list[str], outputs: list[str]) -> None:
    """The last outputs get the names. Whatever else had one of them gives it up."""
    wanted = {*inputs, *outputs}
    inner = [value for node in graph.all_nodes() for value in node.outputs]
    others = [*graph.initializers.values(), *inner]
    taken = wanted | {value.name or "" for value in others}
    for value in others:
        if value.name in wanted:
            value.name = unique(value.name, taken, Counter())
    own_outputs = list(graph.outputs)[len(graph.outputs) - len(outputs) :]
    for value, name in zip([*graph.inputs, *own_outputs], [*inputs, *outputs], strict=True):
        value.name = name


def module_path(node: ir.Node) -> str:
    # The modules from the outermost in, and then the name of PyTorch's own node.
    scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))[:-1]
    return scopes[-1] if scopes else ""


def wanted_name(node: ir.Node) -> str:
    """PT2E puts its nodes in no module, or in a neighbour's, so they are named after what they convert."""
    if node.metadata_props.get("npuc.pt2e"):
        source = next((value for value in node.inputs if value is not None), None)
        if source is not None and source.name:
            return f"{source.name.removesuffix('/QuantizeLinear')}/{node.op_type}"
        return f"quantizer/{node.op_type}"
    return "/".join(filter(None, [module_path(node), node.op_type]))


def name_after_modules(graph: ir.Graph) -> None:
    """Each node becomes "module.path/OpType", and its output takes the same name."""
    inner = (value for node in graph.all_nodes() if node.graph is not graph for value in node.outputs)
    taken = {value.name or "" for value in (*graph.inputs, *graph.outputs, *graph.initializers.values(), *inner)}
    counts: Counter[str] = Counter()
    for node in graph:
        node.name = unique(wanted_name(node), taken, counts)
        for index, value in enumerate(node.outputs):
            if value.name and not value.is_graph_output():
                value.name = unique(f"{node.name}:{index}", taken, counts) if index else node.name
