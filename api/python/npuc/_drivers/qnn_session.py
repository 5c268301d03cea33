"""Opens a device file on the NPU, through ONNX Runtime's QNN provider."""

from __future__ import annotations

import functools
import os
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as ort
import onnxruntime_qnn as qnn

PROVIDER = "QNNExecutionProvider"


@functools.cache
def npu_devices() -> list[Any]:
    if all(device.ep_name != PROVIDER for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(PROVIDER, qnn.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]


def open_on_cpu(path: str) -> Any:
    return ort.InferenceSession(path, providers=["CPUExecutionProvider"])


def open_on_npu(path: str, shares_weights: bool = False) -> Any:
    """Models that share one binary load its weights once."""
    options = ort.SessionOptions()
    if shares_weights:
        options.add_session_config_entry("ep.share_ep_contexts", "1")
    options.add_provider_for_devices(npu_devices(), {"backend_path": qnn.get_qnn_htp_path()})
    return ort.InferenceSession(path, options, enable_fallback=False)
