"""The models to judge."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.qualcomm.encoding_probes import ENCODING_PROBES
from bench.qualcomm.op_probes import OP_PROBES
from bench.qualcomm.parts import Probe
from bench.qualcomm.spatial_probes import SPATIAL_PROBES
from bench.qualcomm.tensor_probes import TENSOR_PROBES
from tests.acceptance.cases import CASES
from tests.acceptance.net import FLAVOURS, Arrays, build
from tests.delegate.faults import FAULT_PROBES
from tests.random_graphs.recipe import Recipe

SOCS = {"v68": "SM8350", "v73": "SM8550", "v81": "SM8850"}  # what each arch is compiled for
ARCHS = tuple(SOCS)
MEASURED_ARCH = "v73"  # where differences are reported
SMALL_GRAPHS = {
    f"{group}/{name}": probe
    for group, probes in {
        "op": OP_PROBES,
        "rule": ENCODING_PROBES | SPATIAL_PROBES | TENSOR_PROBES,
        "fault": FAULT_PROBES,
        "case": {name: Probe(case.graph, case.flavours) for name, case in CASES.items()},
    }.items()
    for name, probe in probes.items()
}
SCHEMES = ("float", "8a8w", "16a8w")


@dataclass(frozen=True)
class Subject:
    name: str
    flavour: str
    model: bytes
    feeds: Arrays
    steps: dict[str, float] = field(default_factory=dict)  # the scale of each quantized output, where it is known
    jumps: bool = False  # A comparison or a rounding in it can turn a small difference into a large one.

    @property
    def is_small(self) -> bool:
        return not self.name.startswith("model/")


def small_graph(name: str, flavour: str) -> Subject:
    net, model = build(SMALL_GRAPHS[name].graph, FLAVOURS[flavour], seed=0)
    steps = {output: float(net.encodings[output][0]) for output in net.outputs if output in net.encodings}
    return Subject(name, flavour, model.SerializeToString(), net.feeds, steps)


def random_graph(seed: int) -> Subject:
    recipe = Recipe.of(seed)
    grown, model = recipe.build()
    return Subject(f"random/{seed}", recipe.form, model.SerializeToString(), grown.net.feeds, jumps=grown.jumps)


def whole_model(folder: Path, scheme: str) -> Subject:
    """From a folder that bench.models.make or bench.models.make_applications wrote."""
    if (folder / "inputs.npz").exists():
        feeds = dict(np.load(folder / "inputs.npz"))
    else:
        feeds = {name: samples[1] for name, samples in np.load(folder / "data.npz").items()}
    return Subject(f"model/{folder.name}", scheme, (folder / f"{scheme}.onnx").read_bytes(), feeds)
