"""Runs the stages on the samples in float, and then measures what an error in a region does to the outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from npuc._application.cpu import CpuSession
from npuc._application.exact import SELECTORS, reads_values
from npuc._application.graph import RANDOM_OPS, Node, all_nodes
from npuc._application.trace import Trace
from npuc._drivers.run_application import Values
from npuc._models import serialized

RunStage = Callable[[Values], Values]

PROBE_DB = 40
MOST_COMPARISONS = 10**8
SELECTING = {*SELECTORS, "TopK"}


class PlainStage:
    """Source nodes in ONNX Runtime."""

    def __init__(self, model: onnx.ModelProto, threads: int, is_repeatable: bool) -> None:
        """A repeatable one draws the same random numbers in every run."""
        self.reads, self.writes = [each.name for each in model.graph.input], [each.name for each in model.graph.output]
        self.bytes, self.threads, self.seeded = serialized(model), threads, b""
        if is_repeatable and any(proto.op_type in RANDOM_OPS for proto in all_nodes(model.graph)):
            seeded = onnx.load_from_string(self.bytes)
            for index, proto in enumerate(all_nodes(seeded.graph)):
                if proto.op_type in RANDOM_OPS and all(each.name != "seed" for each in proto.attribute):
                    proto.attribute.append(helper.make_attribute("seed", float(index)))
            self.seeded = serialized(seeded)
        self.session = CpuSession(self.bytes, threads)

    def __call__(self, values: Values) -> Values:
        session = CpuSession(self.seeded, self.threads) if self.seeded else self.session
        return dict(
            zip(self.writes, session.run(self.writes, {name: values[name] for name in self.reads}), strict=True)
        )


def worst_sqnr(names: Iterable[str], exact: Sequence[Values], found: Sequence[Values]) -> float | None:
    figures = []
    for name in names:
        pairs = [(a[name], b[name]) for a, b in zip(exact, found, strict=True) if a[name].shape == b[name].shape]
        signal = sum(float(np.square(a, dtype=np.float64).sum()) for a, _ in pairs)
        noise = sum(float(np.square(np.subtract(a, b, dtype=np.float64)).sum()) for a, b in pairs)
        if 0 < signal < math.inf:
            figures.append(10 * math.log10(signal / max(noise, signal * 1e-20)) if math.isfinite(noise) else -999.0)
    return min(figures, default=None)


def nearest_rows(rows: Any, others: Any) -> Any:
    return others[[int(np.square(others - row).sum(axis=1).argmin()) for row in rows]]


def matched_sqnr(names: Iterable[str], exact: Sequence[Values], found: Sequence[Values]) -> float | None:
    """For what a selection gives, in any number and order: each row is compared with the nearest, both ways."""
    figures = []
    for name in names:
        wanted, given = [], []
        for pair in zip(exact, found, strict=True):
            a, b = (np.asarray(values[name], np.float64) for values in pair)
            if a.size == 0 and b.size == 0:
                continue
            axis = next((axis for axis, sizes in enumerate(zip(a.shape, b.shape, strict=False)) if sizes != (1, 1)), 0)
            if a.size == 0 or b.size == 0 or a.ndim == 0 or a.shape[axis + 1 :] != b.shape[axis + 1 :]:
                return None
            a, b = (each.reshape(each.shape[axis], -1) for each in (a, b))
            if len(a) * b.size > MOST_COMPARISONS:
                return None
            wanted.append({name: np.concatenate([a, nearest_rows(b, a)])})
            given.append({name: np.concatenate([nearest_rows(a, b), b])})
        figures.append(worst_sqnr([name], wanted, given))
    return min((figure for figure in figures if figure is not None), default=None)


def descendants(trace: Trace, nodes: Iterable[Node]) -> tuple[set[str], set[str]]:
    """The tensors that their values reach; and those of them that are selected, whose rows may come in any order."""
    reached = {name for node in nodes if reads_values(node) for name in node.outputs}
    selected: set[str] = set()
    for node in trace.graph.nodes:
        if reads_values(node) and not reached.isdisjoint(node.reads):
            reached.update(node.outputs)
            selects = any(proto.op_type in SELECTING for proto in all_nodes(onnx.GraphProto(node=[node.proto])))
            if selects or not selected.isdisjoint(node.reads):
                selected.update(node.outputs)
    return reached, selected


class Rehearsal:
    def __init__(self, stages: Sequence[RunStage], samples: Sequence[Values]) -> None:
        self.stages = stages
        self.samples = [dict(sample) for sample in samples]  # Each gets every tensor that passes between stages.
        for values in self.samples:
            for stage in stages:
                values |= stage(values)

    def with_stages(self, changed: Mapping[int, RunStage], samples: Sequence[Values]) -> list[Values]:
        results = [dict(values) for values in samples]
        for values in results:
            for index in range(min(changed), len(self.stages)):
                values |= changed.get(index, self.stages[index])(values)
        return results

    def gain_db(self, index: int, written: Sequence[str], outputs: Sequence[str], samples: Sequence[Values]) -> float:
        """How much worse the outputs are than a stage's results, when those have a little white noise."""
        random = np.random.default_rng(0)

        def with_noise(array: Any) -> Any:
            level = np.sqrt(np.square(array, dtype=np.float64).mean()) * 10 ** (-PROBE_DB / 20)
            return np.asarray(array + level * random.standard_normal(array.shape), array.dtype)

        noisy = self.with_stages({index: lambda values: {name: with_noise(values[name]) for name in written}}, samples)
        figure = worst_sqnr(outputs, samples, noisy)
        return 0 if figure is None else PROBE_DB - figure
