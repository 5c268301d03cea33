"""Holds npuc to ONNX Runtime on the graph of a seed, and shrinks a graph that fails."""

from contextlib import suppress
from dataclasses import replace
from json import loads

import npuc
import numpy as np
import onnx

from tests.acceptance.command import PLUMBING, require
from tests.acceptance.net import evaluate
from tests.random_graphs.oracle import Pieces, laid_out_as, named_as, steps_in

KERNELS = "reference", "portable", "avx2", "avx512", "avx512vnni", "avxvnni", "neon", "neondot"
SCHEMES = "8a8w", "16a8w", "16a16w", "16a16w", "8a4w", "16a4w", "16a4w-block"
REPAIR_SLACK = 0.03  # A repair may change values. The emitted ONNX has it too, and gets no slack.
QUANTIZER_SLACK = 0.01  # of the largest value anywhere in the graph


def sessions(context):
    """One for each kernel set that this CPU runs, with 1 to 3 threads."""
    for index, kernels in enumerate(KERNELS):
        with suppress(npuc.UsageError):
            yield kernels, npuc.load(context, kernels=kernels, threads=1 + index % 3)


def has_float_ops(session):
    graph = loads(session.to_json())["graphs"][0]
    ops = [op for partition in graph["partitions"] for op in partition["ops"] if op["type"] not in PLUMBING]
    return any(graph["tensors"][op["outputs"][0]]["dtype"].startswith("float") for op in ops)


def repairs_of(context):
    """Those that may change a value."""
    return [d for d in context.decisions if d.kind == "repair" and d.topic != "unsigned-activations"]


def require_same(what, actual, expected):
    for name, want in expected.items():
        require(np.array_equal(actual[name], want, equal_nan=True), f"{what}: {name} differs")


def check_model(model, feeds, options, legal_path):
    context = npuc.compile(model, **options)
    context.save(onnx=legal_path)
    legal = onnx.load(legal_path)
    onnx.checker.check_model(legal)
    plain = npuc.load(context.to_bytes(), kernels="reference")
    expected, encoded, is_exact = plain.tensors(feeds), steps_in(plain), not has_float_ops(plain)
    as_emitted, encoded_as_emitted = named_as(legal, expected, encoded)
    as_emitted = laid_out_as(legal, feeds, as_emitted)
    Pieces(legal, as_emitted, encoded_as_emitted).check("emitted ONNX", feeds, as_emitted)
    source_pieces = Pieces(model, expected, encoded)
    for kernels, session in sessions(context):
        tensors = session.tensors(feeds)
        if is_exact:
            require_same(kernels, tensors, expected)
        if kernels == "reference" or not is_exact:
            source_pieces.check(kernels, feeds, tensors, REPAIR_SLACK if repairs_of(context) else 0)
        names = [output.name for output in session.get_outputs()]
        require_same(f"{kernels}, fused", tensors, dict(zip(names, session.run(None, feeds), strict=True)))
    return context, expected


def require_near_float(model, feeds, tensors):
    everything = onnx.shape_inference.infer_shapes(model)
    everything.graph.output.extend(v for v in everything.graph.value_info if v.type.tensor_type.elem_type == 1)
    exact = evaluate(everything, feeds)
    allowed = QUANTIZER_SLACK * max(1, *(np.abs(values).max() for values in exact.values()))
    for output in model.graph.output:
        error = np.abs(tensors[output.name] - exact[output.name]).max()
        require(error <= allowed, f"quantizer: {output.name} is off by {error:.3g}, over {allowed:.3g}")


def check_quantizer(g, model, options, folder):
    """Its result is one more quantized form, and needs no repair. At 16 bits, it is close to float."""
    scheme, quantized = g.choice(*SCHEMES), folder / "quantized.onnx"
    settings = {"scheme": scheme, "ranges": "minmax" if scheme == "16a16w" else g.word("mse minmax percentile")}
    target = {"target": "v73" if options["target"] == "v68" and scheme not in SCHEMES[:2] else options["target"]}
    npuc.quantize(model, [g.net.feeds], threads=1, block_size=8, **settings, **target).save(quantized)
    context, tensors = check_model(onnx.load(quantized), g.net.feeds, target, folder / "quantized-legal.onnx")
    repairs = [str(decision) for decision in context.decisions if decision.kind == "repair"]
    require(not repairs, f"the quantizer's result needs a repair: {repairs}")
    if scheme == "16a16w" and not g.jumps:
        require_near_float(model, g.net.feeds, tensors)


def check(recipe, folder):
    """Gives the model's op types."""
    g, model = recipe.build()
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", **g.net.feeds)
    g.rng = np.random.default_rng([recipe.seed, 3])
    options = {"target": g.word("v68 v73 v73 v73 v81"), "keep_io_copies": g.chance(0.1)}
    check_model(model, g.net.feeds, options | {"verify": not g.jumps}, folder / "legal.onnx")
    op_types = {node.op_type for node in model.graph.node}
    if not any("Linear" in op_type or "Quantize" in op_type or op_type == "MatMulNBits" for op_type in op_types):
        check_quantizer(g, model, options, folder)
    return op_types


def fails(recipe, folder):
    try:
        check(recipe, folder)
    except Exception as error:  # ONNX Runtime's refusals have no common base.
        return f"{type(error).__name__}: {error}"
    return None


def shrunk(recipe, folder):
    """Leaves out steps for as long as it still fails. The folder is left with the smallest graph."""
    for step in reversed(recipe.steps):
        smaller = replace(recipe, steps=tuple(other for other in recipe.steps if other != step))
        if fails(smaller, folder):
            recipe = smaller
    return f"{recipe}: {fails(recipe, folder)}"
