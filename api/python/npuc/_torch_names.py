"""Names that a PyTorch user knows, in place of the exporter's "node_conv2d_3".

A float module and its PT2E form get the same names, by which `validate` pairs their tensors.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from onnxscript import ir
from torch.export import ExportedProgram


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


def output_names(program: ExportedProgram) -> list[str]:
    """ "output" for a tensor, "output_0" for one of a tuple, and the key for one of a dict."""
    outputs = program.graph_signature.user_outputs
    spec = program.call_spec.out_spec
    paths = dict(leaf_paths(spec.unflatten(list(range(spec.num_leaves)))))
    taken = {str(name) for name in program.graph_signature.user_inputs}
    counts: Counter[str] = Counter()
    names = []
    for index, output in enumerate(outputs):
        path = paths.get(index, (index,))
        if output is not None:
            parts = path if path and isinstance(path[0], str) else ("output", *path)
            names.append(unique("_".join(map(str, parts)), taken, counts))
    return names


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
