"""Drives ONNX Runtime, its QNN provider and PyTorch's exporter for npuc, through their documented options.

usage: python -c SOURCE MEMORY_BYTES SCRATCH_FOLDER, with the sockets of worker_process.cpp as 3 and 4.
A request is a line of JSON and then its arrays' bytes, and so is a reply. The first process only supervises the second:
when npuc is gone, it stops the work and removes the folder.
"""

from __future__ import annotations

import csv
import json
import math
import os
import re
import resource
import select
import shutil
import signal
import socket
import sys
import time
from io import BufferedRWPair
from pathlib import Path
from typing import Any

REQUESTS, LIFELINE = 3, 4
PROVIDER = "QNNExecutionProvider"
LOG = Path("log.txt")
MOST_COMPLAINTS = 4
ESTIMATES = {
    "cycles": "Simulated (Accelerator exec cycles)",
    "spilled_bytes": "Intermediate Spill",
    "uncosted_ops": "Missing Ops (Number of Ops with no Costs associated)",
}

Message = dict[str, Any]


def complaints(error: Exception) -> str:
    """The reason for a refusal is in the log, among much else. The exception only says that there was one."""
    log = re.sub(r"^.*?\[[EW]:onnxruntime:[^\]]*\]|\x1b\[[0-9;]*m", "", LOG.read_text(errors="replace"), flags=re.M)
    telling = [line.strip() for line in log.splitlines() if re.search("error|fail|support|incorrect", line, re.I)]
    return " | ".join(list(dict.fromkeys([*telling, str(error)]))[:MOST_COMPLAINTS])


def require_room(path: str) -> None:
    """The provider does not notice a full disk, and leaves a short file."""
    with open(path, "ab", buffering=0) as file:
        size = file.tell()
        os.posix_fallocate(file.fileno(), size, 1 << 16)
        file.truncate(size)


class Server:
    def __init__(self, stream: BufferedRWPair) -> None:
        self.stream = stream
        self.session: Any = None
        self.qnn: Any = None

    def start(self, request: Message) -> tuple[Message, list[Any]]:
        import onnxruntime as ort

        if request["qnn"]:
            import onnxruntime_qnn

            self.qnn = onnxruntime_qnn
            ort.register_execution_provider_library(PROVIDER, self.qnn.get_library_path())
        return {"version": f"{self.qnn.__version__ if self.qnn else ''} {ort.__version__}"}, []

    def new_session(self, request: Message) -> Any:
        import onnxruntime as ort

        self.session = None
        options = ort.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 2, 1
        for key, value in request["config"].items():
            options.add_session_config_entry(key, value)
        if request["provider"]:
            devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]
            settings = {"backend_path": self.qnn.get_qnn_htp_path(), **request["provider"]}
            options.add_provider_for_devices(devices, settings)
        return ort.InferenceSession(request["model"], options, enable_fallback=False)

    def open(self, request: Message) -> tuple[Message, list[Any]]:
        self.session = self.new_session(request)
        return {}, []

    def compile(self, request: Message) -> tuple[Message, list[Any]]:
        try:
            self.new_session(request)
        finally:
            require_room(request["binary"])
        return {}, []

    def estimate(self, request: Message) -> tuple[Message, list[Any]]:
        profile = Path(request["provider"]["profiling_file_path"])
        profile.write_text("")
        self.new_session(request)
        rows = [row for row in csv.reader(profile.read_text().splitlines()) if len(row) > 6]
        found = {key: [int(row[2]) for row in rows if row[6] == event] for key, event in ESTIMATES.items()}
        return {key: sum(values) for key, values in found.items() if values}, []

    def run(self, request: Message) -> tuple[Message, list[Any]]:
        import numpy as np

        feed = {}
        for name, dtype, shape in request["inputs"]:
            data = self.stream.read(math.prod(shape) * np.dtype(dtype).itemsize)
            feed[name] = np.frombuffer(data, dtype).reshape(shape)
        results = self.session.run(request["outputs"], feed)
        return {"outputs": [[result.dtype.name, result.shape] for result in results]}, results

    def export(self, request: Message) -> tuple[Message, list[Any]]:
        path = os.fsdecode(self.stream.read(request["path_bytes"]))
        import npuc
        import onnx

        try:
            onnx.save_model(npuc.from_torch(path), "model.onnx", save_as_external_data=True)
        except npuc.Error as error:
            return {"refusal": str(error).encode(errors="backslashreplace").decode()}, []
        return {}, []

    def answer(self, request: Message) -> tuple[Message, list[Any]]:
        LOG.write_text("")
        hard = resource.getrlimit(resource.RLIMIT_CPU)[1]
        soft = math.ceil(time.process_time() + request["seconds"])
        resource.setrlimit(resource.RLIMIT_CPU, (soft if hard == resource.RLIM_INFINITY else min(soft, hard), hard))
        try:
            reply: tuple[Message, list[Any]] = getattr(self, request["do"])(request)
        except ImportError as error:
            return {"missing": error.name or str(error)}, []
        except OSError as error:
            return {"no_room": error.strerror}, []
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            return {"refusal": complaints(error)}, []
        return reply

    def serve(self) -> None:
        for line in self.stream:
            began = time.process_time()
            reply, arrays = self.answer(json.loads(line))
            self.stream.write(json.dumps({**reply, "seconds": time.process_time() - began}).encode() + b"\n")
            for array in arrays:
                self.stream.write(array.tobytes())
            self.stream.flush()


def work(memory: int) -> None:
    os.close(LIFELINE)
    # Turns off ONNX Runtime's telemetry, which would report each model that it opens to Microsoft.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1", TMPDIR=os.getcwd())
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (memory if hard == resource.RLIM_INFINITY else min(memory, hard), hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    Server(socket.socket(fileno=REQUESTS).makefile("rwb")).serve()


def supervise(child: int, has_ended: int, folder: str) -> None:
    os.close(REQUESTS)
    try:
        if has_ended in select.select([LIFELINE, has_ended], [], [])[0]:
            os.write(LIFELINE, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            os.read(LIFELINE, 1)
        else:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # npuc handles these; the worker ends when npuc does.
        signal.signal(stop, signal.SIG_IGN)
    os.chdir(sys.argv[2])  # NPUC_PYTHON may be a wrapper that starts elsewhere.
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        supervise(pid, reading, sys.argv[2])
    else:
        work(int(sys.argv[1]))
