from __future__ import annotations

import contextlib
import logging
import os
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript import ir
from torch.export import ExportedProgram

from npuc._errors import Error, UsageError
from npuc._paths import is_path, path_text
from npuc._torch_names import input_names, name_after_modules, name_edges, output_names
from npuc._torch_pt2e import store_cast_constants, translations
from npuc._torch_state import link_state, return_updates

OPSET = 21  # The first with 16-bit and 4-bit Q/DQ.
MOST_CAUSE_LINES = 6


@contextlib.contextmanager
def failing_as(failure: str) -> Iterator[None]:
    """PyTorch wraps a cause in pages of advice. The chain stays on the Error, and its message has the first cause."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        lines = [line for line in str(cause).splitlines() if line.strip()][:MOST_CAUSE_LINES]
        raise Error(f"{failure}: {type(cause).__name__}: " + "\n".join(lines)) from error


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The exporter tells of its own deprecations, and of optional packages that no model here needs."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.filterwarnings("ignore", "Exporting a model while it is in training mode")
            yield
    finally:
        logger.setLevel(level)


@contextlib.contextmanager
def in_eval_mode(module: torch.nn.Module) -> Iterator[None]:
    # Not eval(), which a module from PT2E refuses.
    training = [each for each in module.modules() if each.training]
    for each in training:
        each.training = False
    try:
        yield
    finally:
        for each in training:
            each.training = True


def to_tensor(value: Any) -> Any:
    return torch.from_numpy(np.array(value)) if isinstance(value, np.ndarray | np.generic) else value


def trace(module: torch.nn.Module, example: Any) -> ExportedProgram:
    if example is None:
        raise UsageError("a torch.nn.Module needs example_inputs: a tensor, a tuple of arguments, or a dict by name")
    args: tuple[Any, ...] = ()
    kwargs = {}
    if isinstance(example, Mapping):
        kwargs = {name: to_tensor(value) for name, value in example.items()}
    else:
        args = tuple(map(to_tensor, example if isinstance(example, tuple | list) else [example]))
    if isinstance(module, torch.fx.GraphModule) and kwargs:
        args, kwargs = in_traced_form(module, kwargs)
    with failing_as(f"torch.export cannot trace {type(module).__name__}"), in_eval_mode(module):
        return torch.export.export(module, args, kwargs, strict=False)


def in_traced_form(module: torch.fx.GraphModule, kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A module that was exported before, as one from PT2E was, takes by position what it then took by position."""
    spec = getattr(module, "_in_spec", None)
    names = [node.name for node in module.graph.find_nodes(op="placeholder")]
    if spec is None or set(names) != set(kwargs):
        return (), kwargs
    args, kwargs = spec.unflatten([kwargs[name] for name in names])
    return args, kwargs


def read_pt2(path: str) -> ExportedProgram:
    if not os.path.isfile(path):
        raise Error(f"cannot read {path!r}: there is no such file")
    if not zipfile.is_zipfile(path):
        raise Error(f"{path!r} is not what torch.export.save writes, or is cut short")
    with failing_as(f"torch.export cannot load {path!r}"), open(path, "rb") as file:
        return torch.export.load(file)


def translate(program: ExportedProgram) -> torch.onnx.ONNXProgram:
    # Its optimizer would merge nodes of several modules, and npuc makes and reports the same rewrites.
    exported = torch.onnx.export(
        program,
        dynamo=True,
        opset_version=OPSET,
        optimize=False,
        verbose=False,
        custom_translation_table=translations(),
    )
    assert exported is not None
    return exported


def export(model: Any, example_inputs: Any) -> onnx.ModelProto:
    with quietly():
        if isinstance(model, torch.nn.Module):
            program = trace(model, example_inputs)
        elif not is_path(model) and not isinstance(model, ExportedProgram):
            raise UsageError(
                f"expected a torch.nn.Module, an ExportedProgram or a .pt2 file, not {type(model).__name__}"
            )
        elif example_inputs is not None:
            raise UsageError("example_inputs is for a torch.nn.Module; an exported program has its shapes already")
        else:
            program = read_pt2(path_text(model)) if is_path(model) else model
        refuse_training_mode(program)
        with failing_as("PyTorch's ONNX exporter refused the model"):
            exported, buffers = translate(program), []
            # Only the exporter's own form of the program says which buffers change.
            if exported.exported_program.graph_signature.buffers_to_mutate:
                decomposed = program.run_decompositions({})
                buffers = return_updates(decomposed)
                exported = translate(decomposed)
            name_edges(exported.model.graph, input_names(program), output_names(program))
            store_cast_constants(exported.model)
            name_after_modules(exported.model.graph)
            if buffers:
                link_state(exported.model, buffers)
            return ir.to_proto(exported.model)


def refuse_training_mode(program: ExportedProgram) -> None:
    """The exporter would keep a batch's own statistics and random dropout, which no deployed model wants."""
    for node in program.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        if schema is None or not ("dropout" in schema.name or "batch_norm" in schema.name):
            continue
        given = dict(zip((argument.name for argument in schema.arguments), node.args, strict=False)) | node.kwargs
        is_idle = given.get("p") == 0 or ("running_mean" in given and given["running_mean"] is None)
        if (given.get("train") or given.get("training")) and not is_idle:
            path, _ = list(node.meta.get("nn_module_stack", {}).values() or [("", "")])[-1]
            raise Error(f"{path or node.name!r} was exported in training mode; call eval() before torch.export.export")
