"""Lets Qualcomm's HTP compiler and simulator judge what npuc calls legal. docs/qualcomm.md has the method.

Exits with 1 if the compiler refuses or miscomputes a graph that npuc calls legal, or if npuc fails on one.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import onnxruntime as ort

from bench.qualcomm import verdicts
from bench.qualcomm.corpus import (
    ARCHS,
    MEASURED_ARCH,
    SCHEMES,
    SMALL_GRAPHS,
    Subject,
    random_graph,
    small_graph,
    whole_model,
)
from bench.qualcomm.htp import Htp, wheel_versions
from bench.qualcomm.report import report
from bench.qualcomm.trial import Npuc, Trial, hold_trial
from bench.qualcomm.verdicts import Ruling
from tests.acceptance.command import DEFAULT_NPUC, ROOT, Failure


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/judge.sh", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs such as 'op/Conv.*/u8' or 'model/*/8a8w'")
    parser.add_argument("--models", type=Path, action="append", default=[], help="a folder that bench/models wrote")
    parser.add_argument("--random", type=int, nargs=2, metavar=("FIRST", "COUNT"), help="random graphs instead")
    parser.add_argument("--arch", choices=ARCHS, action="append", help="by default, all of them")
    parser.add_argument("--simulate-models", action="store_true", help=f"run them too, on {MEASURED_ARCH}")
    parser.add_argument("--record", action="store_true", help=f"update {verdicts.PATH.relative_to(ROOT)}")
    parser.add_argument("--disable-pass", action="append", default=[], help="to see whether a workaround is needed")
    parser.add_argument("--verbose", action="store_true", help="print every verdict")
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "qualcomm", help="keeps the compiler's answers")
    return parser.parse_args()


def subjects(patterns: list[str], model_folders: list[Path]) -> Iterator[Subject]:
    def wanted(name: str, flavour: str) -> bool:
        return any(fnmatch(f"{name}/{flavour}", pattern) for pattern in patterns)

    for name, probe in SMALL_GRAPHS.items():
        yield from (small_graph(name, flavour) for flavour in probe.flavours if wanted(name, flavour))
    for folder in (child for parent in model_folders for child in sorted(parent.iterdir())):
        yield from (
            whole_model(folder, scheme)
            for scheme in SCHEMES
            if wanted(f"model/{folder.name}", scheme) and (folder / f"{scheme}.onnx").exists()
        )


def record(trials: list[Trial]) -> None:
    known = verdicts.read() if verdicts.PATH.exists() else {}
    for trial in trials:
        rulings = known.setdefault((trial.name, trial.flavour), [Ruling.NOT_JUDGED] * len(ARCHS))
        rulings[ARCHS.index(trial.arch)] = trial.ruling
    graphs = [(name, flavour) for name, probe in SMALL_GRAPHS.items() for flavour in probe.flavours]
    verdicts.write({graph: known[graph] for graph in graphs if graph in known}, wheel_versions())


def main() -> int:
    args = parse_arguments()
    ort.set_default_logger_severity(4)
    npuc, htp = Npuc(args.npuc, args.disable_pass), Htp(args.cache, 1200 if args.models else 30)
    trials, failures = [], 0
    chosen = (
        map(random_graph, range(args.random[0], sum(args.random)))
        if args.random
        else subjects(args.patterns, args.models)
    )
    for subject in chosen:
        is_model = not subject.is_small
        for arch in args.arch or ARCHS:
            simulate = not is_model or (args.simulate_models and arch == MEASURED_ARCH)
            try:
                trial = hold_trial(npuc, htp, subject, arch, simulate)
            except Failure as failure:
                print(f"? {subject.name}/{subject.flavour} on {arch}: {failure}", file=sys.stderr)
                failures += 1
                continue
            trials.append(trial)
            is_fault = trial.ruling in (Ruling.TOO_LENIENT, Ruling.LEGAL_MISCOMPUTED)
            failures += is_fault
            if is_model or args.verbose or is_fault:
                print(trial.ruling, trial, file=sys.stderr)
    if not trials:
        sys.exit("nothing was judged")
    print(report(trials))
    if args.record:
        record(trials)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
