"""Times the interpreter against OpenVINO and ONNX Runtime on one thread, and prints the table of docs/speed.md.

usage: python -m bench.host.peers MODELS [PATTERN ...] [--seconds N] [--kernels SET]
MODELS is a folder that bench.models.make wrote; patterns are globs over NAME/SCHEME.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from bench.host.core import Runner, least_seconds, peak_rates
from tests.acceptance.command import DEFAULT_NPUC, call
from tests.acceptance.net import Arrays

SCHEMES = ("float", "8a8w", "16a8w")
# OpenVINO's time over ours: the least for any one model, and for the geometric mean. It has no 16-bit integer kernels.
GOALS = {"float": (0.95, 1.2), "8a8w": (0.95, 2.0)}


def openvino(model: Path, feeds: Arrays) -> Runner | None:
    # Its telemetry starts when its model converter is imported. None makes both imports fail, which it allows for.
    sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    options = {
        "INFERENCE_PRECISION_HINT": "f32",  # It would take bfloat16 where the CPU has that.
        "INFERENCE_NUM_THREADS": 1,
        "NUM_STREAMS": 1,
        "ENABLE_CPU_PINNING": False,
    }
    try:
        request = ov.Core().compile_model(model, "CPU", options).create_infer_request()
    except RuntimeError as error:
        print(f"OpenVINO cannot compile {model}: {' '.join(str(error).split())[-160:]}", file=sys.stderr)
        return None
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)


def onnx_runtime(model: Path, feeds: Arrays) -> Runner:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


@dataclass(frozen=True)
class Figures:
    ms: float
    share_of_peak: float | None
    over_ours: dict[str, float]  # The time of each peer that ran.

    def cells(self, scheme: str) -> list[str]:
        share = f"{self.share_of_peak:.0%}" if self.share_of_peak else ""
        ratios = (f"{self.over_ours[peer]:.2f}" if peer in self.over_ours else "fails" for peer in peers_of(scheme))
        return [f"{self.ms:.2f}", share, *ratios]


def peers_of(scheme: str) -> dict[str, Callable[[Path, Arrays], Runner | None]]:
    return {"OpenVINO": openvino, "ORT": onnx_runtime} if scheme in GOALS else {"ORT": onnx_runtime}


def measure(folder: Path, scheme: str, peak: float, args: argparse.Namespace) -> Figures:
    import npuc

    source, feeds = folder / f"{scheme}.onnx", dict(np.load(folder / "inputs.npz"))
    with tempfile.TemporaryDirectory() as scratch:
        context = Path(scratch) / "model.npuc"
        call(args.npuc, "compile", source, "-o", context)
        profile = json.loads(call(args.npuc, "bench", context, "--runs", 1, "--profile", "--json"))["profile"]
        session = npuc.load(context, threads=1, kernels=args.kernels)
        runners = {name: run for name, prepare in peers_of(scheme).items() if (run := prepare(source, feeds))}
        seconds = least_seconds({"npuc": lambda: session.run(None, feeds), **runners}, args.seconds)
    ours = seconds.pop("npuc")
    share = sum(op["multiply_adds"] for op in profile) / ours / peak if peak else None
    return Figures(1e3 * ours, share, {name: theirs / ours for name, theirs in seconds.items()})


def ratios_to(peer: str, models: dict[str, Figures]) -> dict[str, float]:
    return {name: figures.over_ours[peer] for name, figures in models.items() if peer in figures.over_ours}


def print_table(results: dict[str, dict[str, Figures]]) -> None:
    names = sorted({name for models in results.values() for name in models})
    rows = [[first] for first in ("Model", "---", *names, "**Geometric mean**")]
    for scheme, models in results.items():
        header = [f"{scheme}, ms", "Of peak", *peers_of(scheme)]
        all_ratios = (ratios_to(peer, models).values() for peer in peers_of(scheme))
        means = [f"**{geometric_mean(ratios):.2f}**" if ratios else "" for ratios in all_ratios]
        body = [models[name].cells(scheme) if name in models else [""] * len(header) for name in names]
        for row, cells in zip(rows, [header, ["--:"] * len(header), *body, ["", "", *means]], strict=True):
            row += cells
    for row in rows:
        print("| " + " | ".join(row) + " |")


def misses(results: dict[str, dict[str, Figures]], has_all_models: bool) -> list[str]:
    found = []
    for scheme, (floor, goal) in GOALS.items():
        ratios = ratios_to("OpenVINO", results.get(scheme, {}))
        found += [f"{name}/{scheme} is {ratio:.2f}, under {floor}" for name, ratio in ratios.items() if ratio < floor]
        if has_all_models and (mean := geometric_mean(ratios.values())) < goal:
            found.append(f"the mean of {scheme} is {mean:.2f}, under {goal}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--seconds", type=float, default=5, help="of CPU time, for each file")
    parser.add_argument("--kernels", default="auto")
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    args = parser.parse_args()
    peaks = peak_rates()
    print("Peak, in 10^9 multiply-adds a second:", ", ".join(f"{name} {peaks[name] / 1e9:.0f}" for name in SCHEMES))
    results: dict[str, dict[str, Figures]] = {}
    for scheme in SCHEMES:
        for folder in sorted(path.parent for path in args.models.glob("*/inputs.npz")):
            if any(fnmatch(f"{folder.name}/{scheme}", pattern) for pattern in args.patterns):
                figures = results.setdefault(scheme, {})[folder.name] = measure(folder, scheme, peaks[scheme], args)
                print(f"{folder.name}/{scheme}:", *figures.cells(scheme), file=sys.stderr, flush=True)
    if not results:
        parser.error(f"no model in {args.models} matches")
    print_table(results)
    missed = misses(results, args.patterns == ["*"])
    for miss in missed:
        print("FAIL", miss)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
