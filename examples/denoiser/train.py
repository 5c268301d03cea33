"""Trains the demo's denoiser and writes its models and its audio beside this script.

16a8w.onnx is from ONNX Runtime's quantizer. Needs torch, onnx and onnxruntime, and about 90 seconds on one core.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from listen import SAMPLE_RATE
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config
from signals import noisy_and_clean
from torch import Tensor, nn

FOLDER = Path(__file__).parent
BANDS, WINDOW, HOP, WIDTH = 96, 96, 32, 40
CLIP = 2 * SAMPLE_RATE
STEPS, BATCH, TRAINING_CLIP = 4000, 16, 2048


class Denoiser(nn.Module):
    """Splits the audio into bands, estimates how much of each band is signal, and puts the rest back together."""

    def __init__(self) -> None:
        super().__init__()
        self.analysis = nn.Conv1d(1, BANDS, WINDOW, HOP, padding=HOP, bias=False)
        self.mask = nn.Sequential(
            nn.Conv1d(BANDS, WIDTH, 3, padding=1),
            nn.ReLU(),
            nn.Conv1d(WIDTH, WIDTH, 3, padding=3, dilation=3),
            nn.ReLU(),
            nn.ConvTranspose1d(WIDTH, BANDS, 3, padding=2, dilation=2),
        )
        self.level = nn.Conv1d(BANDS, BANDS, 9, padding=4, groups=BANDS)
        self.synthesis = nn.ConvTranspose1d(BANDS, 1, WINDOW, HOP, padding=HOP, bias=False)
        self.start_as_cosine_transform()

    @torch.no_grad()
    def start_as_cosine_transform(self) -> None:
        """A filter bank that already reconstructs its input leaves only the mask to learn."""
        time = (torch.arange(WINDOW) + 0.5) / WINDOW
        filters = torch.sin(torch.pi * time) * torch.cos(torch.pi * (torch.arange(BANDS)[:, None] + 0.5) * time)
        self.analysis.weight.copy_(filters[:, None] / 4)
        self.synthesis.weight.copy_(filters[:, None] * 16 * HOP / WINDOW**2)
        self.level.weight.fill_(1.0)
        nn.init.constant_(self.level.bias, -2.0)

    def forward(self, noisy: Tensor) -> Tensor:
        bands = self.analysis(noisy)
        magnitude = bands.abs()
        return self.synthesis(bands * torch.sigmoid(self.level(magnitude) + self.mask(magnitude)))


def train(rng: np.random.Generator) -> Denoiser:
    model = Denoiser()
    _, melodies = noisy_and_clean(rng, 4000, TRAINING_CLIP)
    banks = [model.analysis.weight, model.synthesis.weight]
    optimizer = torch.optim.Adam([{"params": banks}, {"params": [*model.mask.parameters(), *model.level.parameters()]}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [5e-4, 5e-3], total_steps=STEPS)
    for step in range(STEPS):
        clean = torch.from_numpy(melodies[rng.integers(len(melodies), size=BATCH)])
        noisy = clean + torch.empty(BATCH, 1, 1).uniform_(0.05, 0.15) * torch.randn_like(clean)
        error_db = 10 * torch.log10((model(noisy) - clean).square().mean())
        optimizer.zero_grad()
        error_db.backward()
        optimizer.step()
        schedule.step()
        if step % 500 == 0:
            print(f"step {step}: error {error_db.item():.1f} dB", flush=True)
    return model.eval()


class Clips(CalibrationDataReader):
    def __init__(self, clips: np.ndarray) -> None:
        self.rest = iter(clips)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"noisy": clip[None]} for clip in self.rest), None)


def main() -> None:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = train(rng)

    noisy, clean = noisy_and_clean(rng, 1, CLIP)
    np.save(FOLDER / "noisy.npy", noisy)
    np.save(FOLDER / "clean.npy", clean)
    np.save(FOLDER / "calibration.npy", noisy_and_clean(np.random.default_rng(1), 4, CLIP)[0].astype(np.float16))
    example, source = torch.from_numpy(noisy), FOLDER / "float.onnx"
    torch.onnx.export(
        model, (example,), source, input_names=["noisy"], output_names=["denoised"], opset_version=20, dynamo=False
    )
    calibration = Clips(noisy_and_clean(rng, 16, CLIP)[0])
    recipe = get_qnn_qdq_config(
        source, calibration, activation_type=QuantType.QUInt16, weight_type=QuantType.QInt8, per_channel=True
    )
    quantize(source, FOLDER / "16a8w.onnx", recipe)


if __name__ == "__main__":
    main()
