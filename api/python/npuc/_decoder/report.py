"""What was measured of a decoder, and its wording."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from npuc import _native
from npuc._folder import Manifest


@dataclass(frozen=True)
class Figures:
    calibration_tokens: int
    sampled_tokens: int  # of those, how many the model wrote itself
    held_out_tokens: int  # the next four are on these, and None if there are none
    float_perplexity: float | None
    perplexity: float | None
    top1_agreement: float | None
    kl_divergence: float | None  # from the float model, in nats for a token
    float_bytes: int  # of the weights, in float32
    weight_bytes: int
    widened: list[str]  # the layers that have more bits than the scheme's
    cpu_layers: list[str]
    cycles_per_token: int | None  # Qualcomm's estimate for one step of decode
    uncosted_ops: int  # that the estimate leaves out
    why_no_cycles: str

    @staticmethod
    def from_dict(fields: dict[str, Any]) -> Figures:
        return Figures(**fields)


def mebibytes(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe(manifest: Manifest, figures: Figures) -> str:
    sampled = f", of which the model wrote {figures.sampled_tokens:,}" if figures.sampled_tokens else ""
    lines = [
        f"{_native.printable(manifest['model'])} at {manifest['scheme']} for {manifest['target']}: "
        f"context length {manifest['context']}, prefill {manifest['prefill']}",
        f"Calibrated on {counted(figures.calibration_tokens, 'token')}{sampled}",
        f"{'':<18}{'float':>14}{'quantized':>14}",
    ]
    if figures.perplexity is not None and figures.float_perplexity is not None:
        change = figures.perplexity / figures.float_perplexity - 1
        lines += [
            f"{'Perplexity':<18}{figures.float_perplexity:>14.3f}{figures.perplexity:>14.3f}"
            f"  {change:+.2%}, on {counted(figures.held_out_tokens, 'held-out token')}",
            f"{'Top-1 agreement':<32}{figures.top1_agreement:>14.1%}",
            f"{'KL divergence':<32}{figures.kl_divergence:>14.4f}",
        ]
    wide = f"  {counted(len(figures.widened), 'layer')} with more bits" if figures.widened else ""
    lines.append(f"{'Weights':<18}{mebibytes(figures.float_bytes):>14}{mebibytes(figures.weight_bytes):>14}{wide}")
    if figures.cycles_per_token is None:
        lines.append(f"There is no estimate of the cycles: {figures.why_no_cycles}")
    else:
        uncosted = f", without {counted(figures.uncosted_ops, 'op')}" if figures.uncosted_ops else ""
        cycles = f"{figures.cycles_per_token / 1e6:.2f} M"
        lines.append(f"{'Cycles per token':<32}{cycles:>14}  Qualcomm's estimate{uncosted}, not a device's time")
    if figures.perplexity is None:
        lines.append("Accuracy was not measured: there was no sample to hold out")
    parts = counted(len(manifest["encoder"]) + len(manifest["decoder"]), "part")
    on_cpu = f", and {counted(len(figures.cpu_layers), 'op')} that the NPU lacks" if figures.cpu_layers else ""
    lines.append(f"{parts} for the NPU; on the CPU: the embedding lookup{on_cpu}")
    return "\n".join(lines) + "\n"
