"""Builds the graph of a seed, holds npuc to ONNX Runtime on it, and shrinks a graph that fails."""

from contextlib import suppress
from dataclasses import dataclass, replace
from json import loads

import numpy as np
import onnx

from tests.acceptance.command import PLUMBING, Failure, call, inspect, require, run
from tests.acceptance.net import FLAVOURS, build, evaluate
from tests.random_graphs.graph import Growing, NotApplicable
from tests.random_graphs.steps import STEPS


@dataclass(frozen=True)
class Recipe:
    seed: int
    flavour: str
    steps: tuple[int, ...]  # Each seeds one step, so any of them can be left out.

    @staticmethod
    def of(seed):
        rng = np.random.default_rng(seed)
        return Recipe(seed, str(rng.choice(["float", *FLAVOURS])), tuple(range(rng.integers(2, 12))))

    def grow(self, net):
        g = Growing(net, skips_pairs=self.seed % 4 == 0)
        g.rng = np.random.default_rng([self.seed, 1])
        rank = g.choice(1, 2, 3, 3, 3, 4, 4, 4, 5)
        g.add(net.input(*[g.choice(1, 1, 2), g.choice(1, 3, 4, 6, 17), *g.integers(1, 7, 3)][:rank]))
        outputs = []
        for step in self.steps:
            g.rng = np.random.default_rng([self.seed, 2, step])
            x = g.pick()
            with suppress(NotApplicable):
                g.add(g.choice(*STEPS)(g, x, g.shapes[x]))
            if g.chance(0.15):
                outputs.append(g.tensors[-1])
        return [*(name for name in dict.fromkeys(outputs) if name != g.tensors[0]), net.op("Neg", g.tensors[-1])]


def compare(what, actual, expected, allowed):
    for name, want in expected.items():
        require(actual[name].shape == want.shape, f"{what}: {name} is {actual[name].shape}, not {want.shape}")
        error = np.abs(actual[name].astype(np.float64) - want).max()
        require(error <= allowed[name], f"{what}: {name} is off by {error:.3g}, over {allowed[name]:.3g}")


def tolerances(net, expected, in_float):
    """One op may be a step off, and later ops spread that, as they spread the noise of quantizing itself."""
    allowed = {}
    for (name, want), exact in zip(expected.items(), in_float.values(), strict=True):
        step = float(net.encodings[name][0]) if name in net.encodings else 0
        allowed[name] = 1e-4 * max(1, np.abs(exact).max()) + 2 * step + 2 * np.abs(want - exact).max()
    return allowed


def has_float_ops(npuc, context):
    graph = inspect(npuc, context)
    ops = [op for partition in graph["partitions"] for op in partition["ops"] if op["type"] not in PLUMBING]
    return any(graph["tensors"][op["outputs"][0]]["dtype"] == "float32" for op in ops)


def check_quantizer(npuc, folder, feeds, expected):
    """At 16 bits and on its own calibration sample, the result is close to float, and needs no repair."""
    quantized = folder / "quantized.onnx"
    recipe = "--calibration", folder / "inputs.npz", "--scheme", "16a16w", "--threads", 1
    call(npuc, "quantize", folder / "model.onnx", *recipe, "-o", quantized)
    decisions = loads(call(npuc, "check", quantized, "--json"))["decisions"]
    require(all(decision["kind"] != "repair" for decision in decisions), "the quantizer's result needs a repair")
    allowed = {name: 0.03 * max(1, np.abs(want).max()) for name, want in expected.items()}
    compare("quantized", evaluate(str(quantized), feeds), expected, allowed)


def check(npuc, recipe, folder):
    net, model = build(recipe.grow, FLAVOURS[recipe.flavour], recipe.seed)
    source, context, legal, inputs = (
        folder / name for name in ("model.onnx", "model.npuc", "legal.onnx", "inputs.npz")
    )
    onnx.save(model, source)
    np.savez(inputs, **net.feeds)
    expected = evaluate(model, net.feeds)
    is_float = recipe.flavour == "float"
    in_float = expected if is_float else evaluate(build(recipe.grow, FLAVOURS["float"], recipe.seed)[1], net.feeds)
    allowed = tolerances(net, expected, in_float)

    call(npuc, "compile", source, "-o", context, "--emit-onnx", legal, "--verify")
    actual = run(npuc, context, inputs, "--threads", 2)
    compare("run", actual, expected, allowed)
    compare("emitted ONNX", evaluate(str(legal), net.feeds), expected, allowed)
    plain = run(npuc, context, inputs, "--kernels", "reference", "--threads", 1)
    compare("reference kernels", plain, actual, allowed if has_float_ops(npuc, context) else dict.fromkeys(allowed, 0))
    if is_float:
        check_quantizer(npuc, folder, net.feeds, expected)


def fails(npuc, recipe, folder):
    try:
        check(npuc, recipe, folder)
    except Failure as failure:
        return str(failure)
    return None


def shrunk(npuc, recipe, folder):
    """Leaves out steps for as long as it still fails. The folder is left with the smallest graph."""
    for step in reversed(recipe.steps):
        smaller = replace(recipe, steps=tuple(other for other in recipe.steps if other != step))
        if fails(npuc, smaller, folder):
            recipe = smaller
    return f"{recipe}: {fails(npuc, recipe, folder)}"
