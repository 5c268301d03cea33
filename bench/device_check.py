"""Writes device files with the check on, and judges them on input that the check has not seen.

usage: python -m bench.device_check --random FIRST_SEED COUNT
       python -m bench.device_check MODEL.onnx...
Exits with 1 if a file is wrong or refused, or if a model needed a mend.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import npuc

from bench.qualcomm.corpus import Subject, random_graph
from bench.qualcomm.trial import agreement_db, least_right_db


def simulated_db(written: npuc.DeviceModel, compilation: npuc.Compilation, subject: Subject) -> float:
    """Against the compilation as it was before any mend."""
    host = npuc.load(compilation, threads=1, precision="fp16")
    names = [port.name for port in host.get_outputs()]
    feeds = {port.name: subject.feeds[port.name] for port in host.get_inputs()}
    want, got = (dict(zip(names, each.run(names, feeds), strict=True)) for each in (host, npuc.load(written)))
    return agreement_db(want, got)


def judge_random(seed: int, soc: str, path: Path) -> tuple[str, str]:
    subject = random_graph(seed)
    compilation = npuc.compile(subject.model, target=soc)
    try:
        written = compilation.save_for_device(path)
    except npuc.Error as error:
        if "nothing to compile" in str(error):
            return "with no work for the NPU", ""
        raise
    told = "; ".join(map(str, written.mends))
    decibels = simulated_db(written, compilation, subject)
    if decibels >= least_right_db(subject.flavour):
        return "mended" if written.mends else "right", told
    # Either the check's own input has missed a fault, or the graph amplifies rounding.
    again = compilation.save_for_device(path, [subject.feeds])
    missed = {str(mend.sources) for mend in again.mends} - {str(mend.sources) for mend in written.mends}
    return "wrong" if missed else "amplifies rounding", f"{decibels:.0f} dB; " + "; ".join(map(str, again.mends))


def judge_model(model: Path, soc: str, path: Path, seconds: float) -> tuple[str, str]:
    data = next(filter(Path.exists, map(model.with_name, ("inputs.npz", "data.npz"))), None)
    written = npuc.compile(model, target=soc).save_for_device(path, data, check_seconds=seconds)
    told = "; ".join([*str(written).splitlines()[1:], *map(str, written.mends)])
    return "needed a mend" if written.mends else "right", told


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, help="each is checked on the inputs.npz or data.npz beside it")
    parser.add_argument("--random", type=int, nargs=2, metavar=("FIRST", "COUNT"), default=(0, 0))
    parser.add_argument("--soc", default="SM8550")
    parser.add_argument("--check-seconds", type=float, default=300)
    args = parser.parse_args()
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "device.onnx")
        for subject in (*range(args.random[0], sum(args.random)), *args.models):
            began = time.monotonic()
            try:
                if isinstance(subject, int):
                    outcome, told = judge_random(subject, args.soc, path)
                else:
                    outcome, told = judge_model(subject, args.soc, path, args.check_seconds)
            except npuc.Error as error:
                outcome, told = "refused", str(error)
            outcomes[outcome] += 1
            if told:
                print(f"{subject}: {outcome} in {time.monotonic() - began:.0f} s: {told}", flush=True)
    print(*(f"{count} {outcome}" for outcome, count in outcomes.most_common()), sep=", ")
    return 1 if outcomes.keys() & {"wrong", "refused", "needed a mend"} else 0


if __name__ == "__main__":
    raise SystemExit(main())
