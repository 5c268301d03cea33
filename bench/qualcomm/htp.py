"""Qualcomm's HTP compiler and simulator, driven through the `onnxruntime-qnn` wheel's documented interface.

Each model goes to a worker process, because the compiler prints to the terminal and can crash or hang.
"""

from __future__ import annotations

import hashlib
import json
import multiprocessing
import os
import pickle
import re
import resource
import tempfile
from dataclasses import dataclass, field
from importlib.metadata import version
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]

PROVIDER = "QNNExecutionProvider"
# The provider's `soc_model` for one SoC of each arch: SM8350, SM8450, SM8550 and SM8850.
SOC_MODELS = {"v68": 30, "v69": 36, "v73": 43, "v81": 87}
MOST_MEMORY = 6 << 30  # On some graphs the compiler takes more until the machine has none.


@dataclass
class Verdict:
    accepted: bool  # the whole model compiled, with no node left to the CPU
    complaint: str = ""
    outputs: Arrays | None = None  # from the simulator, if it was asked for and ran
    ops: list[str] = field(default_factory=list)  # the QNN op types that the provider built


def wheel_versions() -> dict[str, str]:
    return {name: version(name) for name in ("onnxruntime-qnn", "onnxruntime")}


def first_complaints(log: str) -> str:
    lines = (re.sub(r"^.*?\[[EW]:onnxruntime:[^\]]*\]|\x1b\[[0-9;]*m", "", line).strip() for line in log.splitlines())
    telling = [line for line in lines if re.search(r"error|fail|unsupported|not support|incorrect", line, re.I)]
    return " | ".join(list(dict.fromkeys(telling))[:4])[:800]


def judge_here(model: bytes, arch: str, feeds: Arrays | None, folder: Path) -> Verdict:
    import onnxruntime as ort
    import onnxruntime_qnn as qnn

    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 2, 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    provider_options = {
        "backend_path": qnn.get_qnn_htp_path(),
        "soc_model": str(SOC_MODELS[arch]),
        "enable_htp_fp16_precision": "1",
        "offload_graph_io_quantization": "0",
        "dump_json_qnn_graph": "1",
        "json_qnn_graph_dir": str(folder),
    }
    options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == PROVIDER], provider_options)
    try:
        session = ort.InferenceSession(model, options, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        return Verdict(False, str(error))
    graphs = [json.loads(path.read_text()).get("graph", {}) for path in folder.glob("*.json")]
    verdict = Verdict(True, ops=[node["type"] for graph in graphs for node in graph.get("nodes", {}).values()])
    if feeds is not None:
        names = [output.name for output in session.get_outputs()]
        try:
            verdict.outputs = dict(zip(names, session.run(names, feeds), strict=True))
        except Exception as error:
            verdict.complaint = str(error)
    return verdict


def serve(requests: Connection, log: Path) -> None:
    sink = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(sink, stream)
    import onnxruntime as ort
    import onnxruntime_qnn as qnn

    ort.register_execution_provider_library(PROVIDER, qnn.get_library_path())
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    requests.send("ready")
    while True:
        model, arch, feeds = requests.recv()
        with tempfile.TemporaryDirectory() as folder:
            requests.send(judge_here(model, arch, feeds, Path(folder)))


class Htp:
    """Gives verdicts, and remembers them in `cache` by the hash of the question."""

    def __init__(self, cache: Path, timeout_seconds: float = 1200) -> None:
        self.cache = cache / "-".join(wheel_versions().values())
        self.cache.mkdir(parents=True, exist_ok=True)
        self.timeout_seconds = timeout_seconds
        self.log = tempfile.NamedTemporaryFile()  # noqa: SIM115 - lives as long as this object
        self.worker: tuple[BaseProcess, Connection] | None = None

    def judge(self, model: bytes, arch: str, feeds: Arrays | None = None) -> Verdict:
        """Compiles a serialized ONNX model for `arch`, and with `feeds` also simulates it."""
        question = hashlib.sha256(model + arch.encode())
        for name, values in (feeds or {}).items():
            question.update(name.encode() + values.tobytes())
        remembered = self.cache / question.hexdigest()
        if remembered.exists():
            return Verdict(**pickle.loads(remembered.read_bytes()))
        verdict = self._ask(model, arch, feeds)
        remembered.write_bytes(pickle.dumps(vars(verdict)))
        return verdict

    def _connection(self) -> Connection:
        if self.worker is None:
            ours, theirs = multiprocessing.Pipe()
            context = multiprocessing.get_context("forkserver")  # so that a crash does not cost the imports again
            context.set_forkserver_preload([__name__, "onnxruntime"])
            process = context.Process(target=serve, args=(theirs, Path(self.log.name)), daemon=True)
            process.start()
            theirs.close()
            try:
                ours.recv()
            except EOFError:
                raise RuntimeError(f"onnxruntime-qnn did not start:\n{Path(self.log.name).read_text()}") from None
            self.worker = process, ours
        return self.worker[1]

    def _stop_worker(self) -> None:
        if self.worker is not None:
            self.worker[0].kill()
            self.worker[0].join()
            self.worker = None

    def _ask(self, model: bytes, arch: str, feeds: Arrays | None) -> Verdict:
        connection = self._connection()
        self.log.truncate(0)
        connection.send((model, arch, feeds))
        if not connection.poll(self.timeout_seconds):
            self._stop_worker()
            return Verdict(False, f"no answer in {self.timeout_seconds:.0f} s")
        try:
            verdict: Verdict = connection.recv()
        except EOFError:
            self._stop_worker()
            if feeds is None:
                return Verdict(False, "the compiler crashed")
            verdict = self._ask(model, arch, None)
            verdict.complaint = verdict.complaint or "the simulator crashed"
            return verdict
        if verdict.complaint:
            verdict.complaint = first_complaints(Path(self.log.name).read_text(errors="replace")) or verdict.complaint
        return verdict
