"""Qualcomm's HTP compiler and simulator, through npuc's own executor."""

from __future__ import annotations

import hashlib
import pickle
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import npuc
from npuc._errors import Crashed, Refused, TimedOut

from bench.qualcomm.corpus import SOCS
from tests.acceptance.net import Arrays

MOST_MEMORY = 6 << 30  # On some graphs the compiler takes more until the machine has none.


@dataclass
class Verdict:
    accepted: bool  # the whole model compiled, with no node left to the CPU
    complaint: str = ""
    outputs: Arrays | None = None  # from the simulator, if it was asked for and ran


def wheel_versions() -> dict[str, str]:
    return {name: version(name) for name in ("onnxruntime-qnn", "onnxruntime")}


def ask(model: Path, soc: str, feeds: Arrays | None, seconds: float) -> Verdict:
    try:
        session = npuc.load_unchanged(model, soc, max_seconds=seconds, max_memory=MOST_MEMORY, keep_worker=True)
    except (Refused, Crashed, TimedOut) as failure:
        return Verdict(False, str(failure).replace(str(model), model.name))
    if feeds is None:
        return Verdict(True)
    names = [output.name for output in session.get_outputs()]
    try:
        results = session.run(names, {port.name: feeds[port.name] for port in session.get_inputs()})
    except (Refused, Crashed, TimedOut) as failure:
        return Verdict(True, str(failure))
    return Verdict(True, outputs=dict(zip(names, results, strict=True)))


class Htp:
    """Gives verdicts, and remembers them in `cache` by the hash of the question."""

    def __init__(self, cache: Path, seconds: float) -> None:
        self.cache = cache / "-".join(wheel_versions().values())
        self.cache.mkdir(parents=True, exist_ok=True)
        self.seconds = seconds

    def judge(self, model: bytes, arch: str, feeds: Arrays | None = None) -> Verdict:
        """Compiles a serialized ONNX model for `arch`, and with `feeds` also simulates it."""
        question = hashlib.sha256(model + SOCS[arch].encode())
        for name, values in (feeds or {}).items():
            question.update(name.encode() + values.tobytes())
        remembered = self.cache / question.hexdigest()
        if remembered.exists():
            return Verdict(**pickle.loads(remembered.read_bytes()))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            path.write_bytes(model)
            verdict = ask(path, SOCS[arch], feeds, self.seconds)
        remembered.write_bytes(pickle.dumps(vars(verdict)))
        return verdict
