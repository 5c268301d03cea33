"""Puts one model to npuc and to Qualcomm's compiler."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.models.check import sqnr
from bench.npz import save_npz
from bench.qualcomm.corpus import MEASURED_ARCH, Subject
from bench.qualcomm.htp import Htp, Verdict
from bench.qualcomm.verdicts import Ruling
from tests.acceptance.command import call, printed_cut, run
from tests.acceptance.net import Arrays


def least_right_db(flavour: str) -> float:
    """Rounding leaves a small graph above this. A wrong result is usually near 0 dB."""
    return 35 if flavour in ("float", "u16") else 20


@dataclass(frozen=True)
class Lowering:
    subject: Subject
    broken_rules: set[str]
    emitted: bytes
    outputs: Arrays  # of the interpreter, if it was asked for
    is_cut: bool


class Npuc:
    """Lowers models. It interprets each emitted model once, however many archs it is emitted for."""

    def __init__(self, command: Path, disabled_passes: Sequence[str] = ()) -> None:
        self.command = command
        self.flags = [f"--disable-pass={name}" for name in disabled_passes]
        self.last: Lowering | None = None

    def cut_for(self, source: Path) -> list[str]:
        """The flags that npuc offers, if it refuses the whole model."""
        done = subprocess.run([self.command, "check", source], capture_output=True, text=True, check=False)
        return printed_cut(done.stderr) if done.returncode else []

    def lower(self, subject: Subject, arch: str, interpret: bool) -> Lowering:
        with tempfile.TemporaryDirectory() as folder:
            source, context, legal, inputs = (Path(folder, name) for name in ("a.onnx", "a.npuc", "b.onnx", "in.npz"))
            source.write_bytes(subject.model)
            cut = [] if subject.is_small else self.cut_for(source)
            options = "--target", arch, "-o", context, "--emit-onnx", legal, *cut, *self.flags
            summary = call(self.command, "compile", source, *options)
            rules, emitted = set(re.findall(r"runs on the CPU: \[([\w-]+)\]", summary)), legal.read_bytes()
            if not interpret:
                return Lowering(subject, rules, emitted, {}, bool(cut))
            last = self.last
            if last and last.subject is subject and (last.broken_rules, last.emitted) == (rules, emitted):
                return last
            save_npz(inputs, subject.feeds)
            precision = "fp16" if subject.flavour == "float" else "fp32"  # which leaves a quantized op exact
            outputs = run(self.command, context, inputs, "--threads", 1, "--precision", precision)
            self.last = Lowering(subject, rules, emitted, outputs, bool(cut))
            return self.last


def agreement_db(ours: Arrays, simulated: Arrays) -> float:
    """The worst output's SQNR. For integers and bools: 35 dB where 2% of the elements differ, and 20 dB at 11%."""
    figures = []
    for name, want in ours.items():
        got = simulated[name]
        if got.shape != want.shape or not np.isfinite(got).all() or not np.isfinite(want).all():
            return -np.inf
        if np.array_equal(want, got):
            figures.append(np.inf)
        elif want.dtype.kind == "f":
            figures.append(sqnr({name: want}, {name: got}) if want.any() else -np.inf)
        else:
            figures.append(1 - 20 * np.log10(np.mean(want != got)))
    return float(min(figures))


@dataclass(frozen=True)
class Trial:
    name: str
    flavour: str
    arch: str
    broken_rules: set[str]
    ruling: Ruling
    complaint: str
    accepted_before: bool | None  # None for a probe, which no user would bring
    accepted_after: bool  # whole, so without a cut
    before_db: float | None  # the simulator on the user's own file, against our interpreter
    after_db: float | None  # the same on the emitted ONNX
    steps: float | None  # the largest difference there, in steps of the output's encoding

    def __str__(self) -> str:
        figure = "" if self.after_db is None else f"{self.after_db:.0f} dB"
        return " ".join(
            [f"{self.name}/{self.flavour} on {self.arch}:", *sorted(self.broken_rules), figure, self.complaint]
        )


def ruling_on(legal: bool, accepted: bool, far_off: bool) -> Ruling:
    if not accepted:
        return Ruling.TOO_LENIENT if legal else Ruling.ILLEGAL
    if far_off:
        return Ruling.LEGAL_MISCOMPUTED if legal else Ruling.ILLEGAL_MISCOMPUTED
    return Ruling.LEGAL if legal else Ruling.TOO_STRICT


def hold_trial(npuc: Npuc, htp: Htp, subject: Subject, arch: str, simulate: bool) -> Trial:
    lowering = npuc.lower(subject, arch, simulate)
    feeds = subject.feeds if simulate else None
    after = htp.judge(lowering.emitted, arch, feeds)
    before = None
    if subject.name.startswith(("case/", "model/")) and arch == MEASURED_ARCH:
        before = htp.judge(subject.model, arch, feeds if subject.is_small else None)

    def decibels(verdict: Verdict | None) -> float | None:
        return None if verdict is None or verdict.outputs is None else agreement_db(lowering.outputs, verdict.outputs)

    after_db, steps = decibels(after), None
    if after.outputs is not None and subject.steps and after_db != -np.inf:
        differences = (np.abs(after.outputs[n] - lowering.outputs[n]).max() / step for n, step in subject.steps.items())
        steps = float(max(differences))
    # Through a whole network, differences of rounding grow as large as the quantization noise itself.
    is_far = after_db is None or (after_db < least_right_db(subject.flavour) and not subject.jumps)
    far_off = subject.is_small and simulate and is_far
    ruling = ruling_on(not lowering.broken_rules, after.accepted, far_off)
    return Trial(
        subject.name,
        subject.flavour,
        arch,
        lowering.broken_rules,
        ruling,
        after.complaint,
        None if before is None else before.accepted,
        after.accepted and not lowering.is_cut,
        decibels(before),
        after_db,
        steps,
    )
