"""Language models and Whisper. build.py lists the steps; only those import PyTorch."""

from __future__ import annotations

from typing import Any, Unpack

from npuc._decoder.request import DecoderOptions, read_request
from npuc._decoder.result import Decoder
from npuc._errors import require_extra


def decoder(model: Any, samples: Any, **options: Unpack[DecoderOptions]) -> Decoder:
    """Quantizes a language model or Whisper, and gives it a prefill graph, a decode graph and a KV cache.

    The model is a name on the Hugging Face hub, a folder or a `transformers` model. The samples are texts or lists of
    token ids; for Whisper, arrays of 16 kHz audio. Needs npuc[transformers].
    """
    request = read_request(options)
    require_extra("transformers", "decoder", "torch", "transformers", "onnx")
    from npuc._decoder.build import build

    return build(model, samples, request)
