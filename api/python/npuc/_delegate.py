from __future__ import annotations

from typing import Any, Unpack

from npuc._application.application import Application
from npuc._application.options import DelegateOptions
from npuc._data import Data, open_samples
from npuc._errors import require_extra
from npuc._models import Model


def delegate(
    model: Model,
    samples: Data,
    *,
    example_inputs: Any = None,
    native_raw: bool = False,
    separate_streams: bool = False,
    **options: Unpack[DelegateOptions],
) -> Application:
    """Puts what fits of a whole model on the NPU, for inputs of any length, and leaves the rest to ONNX Runtime.

    It takes the options of `quantize` and `compile`. The scheme "fp16" quantizes nothing. Needs npuc[onnxruntime].
    """
    require_extra("onnxruntime", "delegate", "onnx", "onnxruntime")
    from npuc._application.delegate import make_application

    with open_samples(samples, is_read_again=False, native_raw=native_raw, separate_streams=separate_streams) as given:
        return make_application(model, given, example_inputs, options)
