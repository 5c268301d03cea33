"""ONNX Runtime on this host's CPU, with npuc's errors."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from npuc._errors import Error, require_extra

SILENT = 4  # A failure is an exception anyway.


class CpuSession:
    def __init__(
        self, model: bytes | str, threads: int = 0, *, is_optimized: bool = True, profile: str = "", saves_to: str = ""
    ) -> None:
        """`profile` is the stem of a profile's file. `saves_to` gets the model as ONNX Runtime runs it."""
        require_extra("onnxruntime", "an application", "onnxruntime")
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It would tell Microsoft of each model that it opens.
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = SILENT, threads
        options.enable_cpu_mem_arena = False  # Many sessions live side by side, and each arena would keep its peak.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not is_optimized:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        options.optimized_model_filepath = saves_to
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, profile
        try:
            self.session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base.
            raise Error(f"ONNX Runtime does not load the model: {error}") from error

    def run(self, output_names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[Any]:
        try:
            return list(self.session.run(output_names, feed))
        except Exception as error:
            raise Error(f"ONNX Runtime cannot run the model: {str(error).strip()}") from error
