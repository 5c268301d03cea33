"""Loads a `transformers` model, and reads from it what the driver needs to know."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch.overrides import TorchFunctionMode

from npuc._errors import Error, UsageError
from npuc._paths import is_path, path_text

MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3", "gpt2", "whisper")
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.json", "tokenizer.model")


class InFloat32(TorchFunctionMode):
    """Runs a model whose weights have 16 bits in float32, with no second copy of them all."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ == "__get__":
            return torch.float32 if func.__self__.__name__ == "dtype" and is_half(args[0]) else func(*args)
        return func(*map(widened, args), **{name: widened(each) for name, each in (kwargs or {}).items()})


def widened(value: Any) -> Any:
    return value.float() if is_half(value) else value


def is_half(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in (torch.float16, torch.bfloat16)


@contextmanager
def quietly() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


@dataclass
class Checkpoint:
    name: str
    model: Any
    tokenizer: Any  # None if it has none, and then it takes token ids.

    @property
    def is_whisper(self) -> bool:
        return self.model.config.model_type == "whisper"

    @property
    def vocabulary(self) -> int:
        return self.model.config.vocab_size

    @property
    def longest_context(self) -> int:
        config = self.model.config
        return config.max_target_positions if self.is_whisper else config.max_position_embeddings

    def end_tokens(self) -> list[int]:
        given = self.model.generation_config.eos_token_id
        return [] if given is None else [given] if isinstance(given, int) else list(given)

    def feature_extractor(self) -> Any:
        """Every Whisper has this one, with its own number of bins."""
        return transformers.WhisperFeatureExtractor(feature_size=self.model.config.num_mel_bins)

    def audio_settings(self) -> dict[str, Any] | None:
        if not self.is_whisper:
            return None
        given, extractor = self.model.generation_config.to_dict(), self.feature_extractor()
        languages = (given.get("lang_to_id") or {}) if given.get("is_multilingual") else {}
        task = [given["task_to_id"]["transcribe"] if languages else None, given.get("no_timestamps_token_id")]

        def known(tokens: list[int] | None) -> list[int]:
            return [token for token in tokens or [] if token < self.vocabulary]

        return {
            "fft": extractor.n_fft,
            "hop": extractor.hop_length,
            "window": 2 * self.model.config.max_source_positions * extractor.hop_length,
            "start": given["decoder_start_token_id"],
            "languages": {name.strip("<|>"): token for name, token in languages.items()},
            "task": [token for token in task if token is not None],
            "suppressed": known(given.get("suppress_tokens")),
            "suppressed_first": known(given.get("begin_suppress_tokens")),
        }

    def files(self) -> dict[str, bytes]:
        """The tokenizer's, and Whisper's filters."""
        files = {}
        if self.is_whisper:
            files["mel_filters.bin"] = np.asarray(self.feature_extractor().mel_filters.T, "<f4").tobytes()
        if self.tokenizer is not None:
            with tempfile.TemporaryDirectory() as folder:
                self.tokenizer.save_pretrained(folder)
                files.update({file.name: file.read_bytes() for file in Path(folder).iterdir() if file.is_file()})
            if "tokenizer.json" not in files:
                raise Error(f"the tokenizer of {self.name!r} has no form that the tokenizers library reads")
        return files


def require_known(name: str, config: dict[str, Any]) -> None:
    if config.get("model_type") not in MODEL_TYPES:
        kind = config.get("model_type") or "unknown"
        raise Error(f"{name!r} is of the type {kind!r}; npuc.decoder takes {', '.join(MODEL_TYPES)}")
    if config.get("quantization_config"):
        raise Error(f"{name!r} is already quantized; give the float model")


def download(name: str, tokenizer: Any) -> Checkpoint:
    """No code from the checkpoint is run."""
    if not os.path.isdir(name) and (os.path.exists(name) or name.startswith(("/", "."))):
        raise Error(f"{name!r} is neither a folder nor a name on the Hugging Face hub")
    try:
        config, _ = transformers.PreTrainedConfig.get_config_dict(name)
        if not config:
            raise Error(f"{name!r} has no config.json")
        require_known(name, config)
        is_whisper = config["model_type"] == "whisper"
        kind = transformers.WhisperForConditionalGeneration if is_whisper else transformers.AutoModelForCausalLM
        model, found = kind.from_pretrained(name, dtype="auto", trust_remote_code=False, output_loading_info=True)
        if missing := sorted(found["missing_keys"]):  # The library would fill them with random numbers.
            raise Error(f"{name!r} lacks {len(missing)} of the model's weights, such as {missing[0]!r}")
        if tokenizer is None and (not os.path.isdir(name) or any(Path(name, f).exists() for f in TOKENIZER_FILES)):
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (Error, MemoryError):
        raise
    except Exception as error:  # The hub's client, safetensors and transformers share no narrower base.
        raise Error(f"cannot load {name!r}: {str(error).strip().splitlines()[0]}") from error
    return Checkpoint(name, model, tokenizer)


@contextmanager
def opened(model: Any, tokenizer: Any) -> Iterator[Checkpoint]:
    """A caller's own model is left as it was."""
    if tokenizer is not None and not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise UsageError(f"tokenizer takes a transformers tokenizer, not {type(tokenizer).__name__}")
    if is_path(model):
        yield download(path_text(model), tokenizer)
        return
    if not isinstance(model, transformers.PreTrainedModel):
        raise UsageError(f"the model is a hub name, a folder or a transformers model, not {type(model).__name__}")
    name = model.name_or_path or type(model).__name__
    require_known(name, model.config.to_dict())
    if not model.can_generate() or model.device.type != "cpu":
        raise UsageError(f"the model must be on the CPU and able to generate, and this {type(model).__name__} is not")
    modes = {module: module.training for module in model.modules()}
    try:
        yield Checkpoint(name, model.eval(), tokenizer)
    finally:
        for module, mode in modes.items():
            module.training = mode
