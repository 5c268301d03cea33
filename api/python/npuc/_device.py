"""Hands the legal ONNX model to Qualcomm's compiler, which the onnxruntime-qnn wheel holds."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from npuc import _native
from npuc._errors import Error, UsageError, require_extra

# QNN's number for each SoC among the targets: the provider's `soc_model`.
SOC_MODELS = {
    **{"SM8350": 30, "SA8295": 39, "QCM6490": 93},
    **{"SM8450": 36, "SM8475": 42, "SXR2230P": 53},
    **{"SM8550": 43, "SA8255": 52, "QCS9100": 77, "SSG2115P": 46, "SSG2125P": 58, "SXR1230P": 45},
    **{"SM7675": 70, "SM8635": 68, "SM8650": 57, "SM8750": 69, "SXR2330P": 75},
    **{"SM8850": 87, "SM8845": 97, "SA8797": 72, "SAR2230P": 95, "SW6100": 96},
}
MOST_COMPLAINTS = 6


@dataclass(frozen=True)
class DeviceModel:
    """An EPContext model that was written."""

    path: str
    soc: str
    contexts: int  # Qualcomm's context binaries in it: one for each part that runs on the NPU
    cpu_nodes: list[str]  # the nodes between them, which ONNX Runtime runs on the device's CPU

    def __str__(self) -> str:
        contexts = f"{self.contexts} HTP context{'' if self.contexts == 1 else 's'}"
        nodes = _native.printable(", ".join(self.cpu_nodes))
        return f"{self.path}: {contexts} for {self.soc}; on the CPU: {nodes or 'nothing'}"


def soc_model(target: str) -> int:
    if target in SOC_MODELS:
        return SOC_MODELS[target]
    archs = {name: arch for name, arch, _ in _native.targets()}
    socs = ", ".join(soc for soc in SOC_MODELS if archs[soc] == archs[target])
    raise UsageError(f"a device binary is for one SoC, not for {target}; compile with one of these as target: {socs}")


def complaints(log: str) -> str:
    lines = [re.sub(r"\x1b\[[0-9;]*m|^.*?\[[EW]:onnxruntime:[^\]]*\]", "", line).strip() for line in log.splitlines()]
    telling = [line for line in lines if re.search("error|fail|unsupported|not support|incorrect", line, re.I)]
    return "".join(f"\n  {line}" for line in list(dict.fromkeys(telling or filter(None, lines)))[:MOST_COMPLAINTS])


def run_compiler(legal: Path, output: Path, soc: str, allow_cpu: bool) -> str:
    """In a process of its own, because it writes to the terminal, ignores Ctrl-C and can crash. Gives its log."""
    worker = Path(__file__).with_name("_qnn_worker.py")
    command = [sys.executable, "-P", str(worker), str(legal), str(output), str(soc_model(soc)), str(int(allow_cpu))]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", check=False)
    if done.returncode != 0:
        outcome = f"crashed ({signal.strsignal(-done.returncode)}) on" if done.returncode < 0 else "refused"
        raise Error(f"Qualcomm's compiler {outcome} the model for {soc}:{complaints(done.stdout)}")
    return done.stdout


def compile_in(folder: Path, compilation: _native.Compilation, path: str) -> DeviceModel:
    import onnx

    soc = compilation.model().target()
    legal, output = folder / "legal.onnx", folder / "device.onnx"
    compilation.save("", str(legal), "")
    # Where npuc promised that all runs on the NPU, a node that does not is a failure.
    log = run_compiler(legal, output, soc, any(kind == "fallback" for kind, *_ in compilation.decisions()))
    nodes = onnx.load(output).graph.node if output.exists() else []
    cpu_nodes = [node.name for node in nodes if node.op_type != "EPContext"]
    if len(cpu_nodes) == len(nodes):
        raise Error(f"Qualcomm's compiler put no part of the model on the NPU of {soc}{complaints(log)}")
    os.replace(output, os.path.realpath(path))
    return DeviceModel(path, soc, len(nodes) - len(cpu_nodes), cpu_nodes)


def write_device_model(compilation: _native.Compilation, path: str) -> DeviceModel:
    soc_model(compilation.model().target())
    if not path or (os.path.exists(path) and not os.path.isfile(path)):
        raise UsageError(f"save_for_device needs the path of a file to write, not {path!r}")
    require_extra("qnn", "a device binary", "onnxruntime_qnn", "onnxruntime", "onnx")
    try:
        with tempfile.TemporaryDirectory(prefix=".npuc-", dir=os.path.dirname(os.path.realpath(path))) as folder:
            return compile_in(Path(folder), compilation, path)
    except OSError as error:
        raise Error(f"cannot write {path!r}: {error.strerror}") from error
