"""Quantizes stock models with npuc, AIMET and ONNX Runtime, and prints a table of each on unseen samples.

usage: python -m bench.quantize.peers DIR [NAME ...]
DIR has the files that bench/quantize/stock_models.py lists. It needs aimet-onnx and scikit-image.
Exits with 1 if npuc at 16a8w is more than 0.5 dB behind a peer.
"""

from __future__ import annotations

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import aimet_onnx
import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

from bench.models.check import sqnr
from bench.npz import save_npz
from bench.quantize.pretrained import quantize_with_onnx_runtime
from bench.quantize.stock_models import JOBS, Job
from tests.acceptance.command import DEFAULT_NPUC, call, run
from tests.acceptance.net import Arrays, session_for

MOST_BEHIND_DB = 0.5
PEERS_OPSET = 21  # The first with 16-bit Q and DQ.


def stream(session: ort.InferenceSession, job: Job, samples: list[Arrays]) -> tuple[list[Arrays], np.ndarray]:
    """The samples with the state that the session fed back, and the output for each."""
    fed, results = [], []
    state: Arrays = {}
    names = {output.name.removesuffix("_updated"): output.name for output in session.get_outputs()}  # By AIMET.
    for sample in samples:
        fed.append(sample | state)
        result, *states = session.run([names[name] for name in (job.output, *job.state)], fed[-1])
        state = dict(zip(job.state.values(), states, strict=True))
        results.append(result)
    return fed, np.stack(results)


def with_npuc(npuc: Path, source: Path, job: Job, scheme: str, scratch: Path) -> np.ndarray:
    seen, unseen, context = scratch / "seen.npz", scratch / "unseen.npz", scratch / "model.npuc"
    for path, samples in ((seen, job.seen), (unseen, job.unseen)):
        save_npz(path, {name: np.stack([sample[name] for sample in samples]) for name in samples[0]})
    state = [word for pair in job.state.items() for word in ("--state", "=".join(pair))]
    call(npuc, "compile", source, "--calibration", seen, "--scheme", scheme, *state, "-o", context, timeout=3600)
    return run(npuc, context, unseen, *state, "--precision", "fp16")[job.output]


def with_aimet(source: Path, job: Job, samples: list[Arrays]) -> np.ndarray:
    simulation = aimet_onnx.QuantizationSimModel(
        onnx.load(source), param_type=aimet_onnx.int8, activation_type=aimet_onnx.int16, config_file="htp_v73"
    )
    simulation.compute_encodings(iter(samples))
    return stream(simulation.session, job, job.unseen)[1]


def with_onnx_runtime(source: Path, job: Job, samples: list[Arrays]) -> np.ndarray:
    quantized = source.with_suffix(".quantized.onnx")
    quantize_with_onnx_runtime(source, quantized, samples, "16a8w")
    return stream(session_for(str(quantized)), job, job.unseen)[1]


def prepare_for_peers(source: Path, sample: Arrays, target: Path) -> None:
    model = onnx.load(source)
    for name, array in sample.items():
        make_input_shape_fixed(model.graph, name, array.shape)
    model = onnx.version_converter.convert_version(model, PEERS_OPSET)
    model.ir_version = max(model.ir_version, 10)
    onnx.save(model, target)


def figures_for(npuc: Path, source: Path, job: Job, scratch: Path) -> list[float | None]:
    """npuc with auto and at 16a8w, and then each peer, or None if it fails."""
    reference = session_for(str(source))
    expected = stream(reference, job, job.unseen)[1]

    def figure(actual: np.ndarray) -> float:
        return sqnr({job.output: expected}, {job.output: actual.reshape(expected.shape)})

    figures: list[float | None] = [figure(with_npuc(npuc, source, job, each, scratch)) for each in ("auto", "16a8w")]
    prepared, with_state = scratch / "prepared.onnx", stream(reference, job, job.seen)[0]
    prepare_for_peers(source, job.seen[0], prepared)
    for peer in (with_aimet, with_onnx_runtime):
        try:
            found = figure(peer(prepared, job, with_state))
            figures.append(found if np.isfinite(found) else None)
        except Exception as error:
            print(f"{peer.__name__} fails on {source.name}: {str(error)[:200]}", file=sys.stderr)
            figures.append(None)
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Model | npuc, auto | npuc, 16a8w | AIMET, 16a8w | ONNX Runtime, 16a8w |\n|---|--:|--:|--:|--:|")
    is_behind = False
    for name in args.names:
        job = JOBS[name](args.folder)
        with tempfile.TemporaryDirectory() as scratch:
            figures = figures_for(args.npuc, args.folder / job.file, job, Path(scratch))
        print(f"| {name} |", *("fails |" if each is None else f"{each:.1f} |" for each in figures), flush=True)
        ours, *theirs = (-np.inf if each is None else each for each in figures[1:])
        is_behind = is_behind or ours < max(theirs) - MOST_BEHIND_DB
    return int(is_behind)


if __name__ == "__main__":
    sys.exit(main())
