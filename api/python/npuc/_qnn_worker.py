"""usage: _qnn_worker.py LEGAL.onnx OUTPUT.onnx SOC_MODEL ALLOW_CPU

Writes an EPContext model through the documented interface of ONNX Runtime's QNN execution provider.
"""

import sys

import onnxruntime as ort
import onnxruntime_qnn as qnn

PROVIDER = "QNNExecutionProvider"


def write_context(legal: str, output: str, soc_model: str, allow_cpu: str) -> None:
    ort.register_execution_provider_library(PROVIDER, qnn.get_library_path())
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "0" if allow_cpu == "1" else "1")
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_embed_mode", "1")
    options.add_session_config_entry("ep.context_file_path", output)
    provider_options = {
        "backend_path": qnn.get_qnn_htp_path(),
        "soc_model": soc_model,
        "enable_htp_fp16_precision": "1",
        "offload_graph_io_quantization": "0",
    }
    devices = [device for device in ort.get_ep_devices() if device.ep_name == PROVIDER]
    options.add_provider_for_devices(devices, provider_options)
    ort.InferenceSession(legal, options, enable_fallback=False)


if __name__ == "__main__":
    try:
        write_context(*sys.argv[1:])
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        sys.exit(f"error: {error}")
