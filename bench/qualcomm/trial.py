"""Puts one model to npuc and to Qualcomm's compiler."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.models.check import sqnr
from bench.qualcomm.corpus import Subject
from bench.qualcomm.htp import Htp, Verdict
from bench.qualcomm.verdicts import Ruling
from tests.acceptance.command import call, inspect, run
from tests.acceptance.net import Arrays

# Rounding leaves a small graph well above this, even at 8 bits. A wrong result is usually near 0 dB.
FAR_OFF_DB = 20


@dataclass(frozen=True)
class Lowering:
    broken_rules: set[str]
    emitted: bytes
    outputs: Arrays


def lower(npuc: Path, subject: Subject, arch: str) -> Lowering:
    with tempfile.TemporaryDirectory() as folder:
        source, context, emitted, inputs = (Path(folder, name) for name in ("a.onnx", "a.npuc", "b.onnx", "in.npz"))
        source.write_bytes(subject.model)
        np.savez(inputs, allow_pickle=False, **subject.feeds)
        call(npuc, "compile", source, "--target", arch, "-o", context, "--emit-onnx", emitted)
        on_cpu = [part for part in inspect(npuc, context)["partitions"] if part["device"] == "cpu"]
        reasons = " ".join(op["reason"] for part in on_cpu for op in part["ops"])
        rules = set(re.findall(r"\[([a-z][\w-]*)\]", reasons)) or ({"other"} if on_cpu else set())
        return Lowering(rules, emitted.read_bytes(), run(npuc, context, inputs, "--threads", 1))


def agreement_db(ours: Arrays, simulated: Arrays) -> float:
    """The worst output's SQNR. For integers and bools, a differing element counts as noise of the signal's size."""
    figures = []
    for name, want in ours.items():
        got = simulated[name]
        if got.shape != want.shape or not np.isfinite(got).all():
            return -np.inf
        if np.array_equal(want, got):
            figures.append(np.inf)
        elif want.dtype.kind == "f":
            figures.append(sqnr({name: want}, {name: got}) if want.any() else -np.inf)
        else:
            figures.append(FAR_OFF_DB + 10 * np.log10(0.1 / np.mean(want != got)))
    return float(min(figures))


@dataclass(frozen=True)
class Trial:
    name: str
    flavour: str
    arch: str
    broken_rules: set[str]
    ruling: Ruling
    complaint: str
    accepted_before: bool
    accepted_after: bool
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


def hold_trial(npuc: Path, htp: Htp, subject: Subject, arch: str, simulate: bool) -> Trial:
    lowering = lower(npuc, subject, arch)
    is_small = not subject.name.startswith("model/")
    feeds = subject.feeds if simulate else None
    before, after = (
        htp.judge(subject.model, arch, feeds if is_small else None),
        htp.judge(lowering.emitted, arch, feeds),
    )

    def decibels(verdict: Verdict) -> float | None:
        return None if verdict.outputs is None else agreement_db(lowering.outputs, verdict.outputs)

    after_db, steps = decibels(after), None
    if after.outputs is not None and subject.steps and after_db != -np.inf:
        differences = (np.abs(after.outputs[n] - lowering.outputs[n]).max() / step for n, step in subject.steps.items())
        steps = float(max(differences))
    # Through a whole network, differences of rounding grow as large as the quantization noise itself.
    far_off = is_small and simulate and (after_db is None or after_db < FAR_OFF_DB)
    ruling = ruling_on(not lowering.broken_rules, after.accepted, far_off)
    return Trial(
        subject.name,
        subject.flavour,
        arch,
        lowering.broken_rules,
        ruling,
        after.complaint,
        before.accepted,
        after.accepted,
        decibels(before),
        after_db,
        steps,
    )
