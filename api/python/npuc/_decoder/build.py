"""The steps from a checkpoint to a Decoder: trace, rewrite, quantize, export, compile and measure."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any

import torch

from npuc import _native, _session
from npuc._compile import Compilation, compile
from npuc._decoder import rewrite, trace
from npuc._decoder.checkpoint import Checkpoint, InFloat32, opened, quietly
from npuc._decoder.condition import condition, survey
from npuc._decoder.evaluate import Batch, batch_of, logits_of
from npuc._decoder.export import Layout, export
from npuc._decoder.graph import Graph, Node
from npuc._decoder.parts import Part, split
from npuc._decoder.qdq import pack_nibbles
from npuc._decoder.quantize import quantize
from npuc._decoder.report import Figures
from npuc._decoder.request import WEIGHT_BITS, Request, has_16_bit_weights, option
from npuc._decoder.result import Decoder, Example
from npuc._decoder.rounding import Format
from npuc._decoder.samples import Samples, audio_samples, text_samples
from npuc._decoder.scores import score
from npuc._decoder.sensitivity import sensitivities, widen
from npuc._errors import Error, UsageError
from npuc._folder import Manifest
from npuc._progress import ProgressLine

DEFAULT_CONTEXT = 512
DEFAULT_PREFILL = 32
WHISPER_PROMPT = 4
MEAN_BITS = 4.9  # Of the weights in a 4-bit scheme, with their blocks' multipliers and the layers that keep 8.
SURVEY_TOKENS = 512
SENSITIVITY_TOKENS = 1024


@contextmanager
def torch_settings(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with torch.no_grad(), quietly():
            yield
    finally:
        torch.set_num_threads(before)


def first_tokens(windows: list[Batch], most: int) -> list[Batch]:
    """Whisper gets one clip."""
    if "features" in windows[0]:
        return windows[:1]
    length = min(windows[0]["tokens"].shape[1], 256)
    return [batch_of(each["tokens"][:, :length]) for each in windows[: -(-most // length)]]


class Build:
    def __init__(self, checkpoint: Checkpoint, request: Request, line: ProgressLine) -> None:
        self.checkpoint, self.request, self.line = checkpoint, request, line
        longest = checkpoint.longest_context
        self.context = request.context or min(DEFAULT_CONTEXT, longest)
        self.prefill = request.prefill or min(
            WHISPER_PROMPT if checkpoint.is_whisper else DEFAULT_PREFILL, self.context
        )
        if self.context > longest:
            raise UsageError(f"{option('context')} is {self.context}, and {checkpoint.name!r} has {longest} positions")
        if checkpoint.is_whisper and self.context <= WHISPER_PROMPT:
            raise UsageError(f"{option('context')} must be over {WHISPER_PROMPT}, the tokens of Whisper's prompt")
        if self.prefill > self.context:
            raise UsageError(f"{option('prefill')} is {self.prefill}, which is over the context of {self.context}")

    def ticker(self, noun: str, total: int) -> Callable[[], object]:
        tell, done = self.request.progress or self.line.counter(noun), count(1)
        return lambda: tell(min(next(done), total), total)

    def float_logits(self, batch: Batch) -> torch.Tensor:
        with InFloat32():
            return trace.call(self.checkpoint.model, batch)

    def read_samples(self, samples: Any) -> Samples:
        request = self.request
        if self.checkpoint.is_whisper:
            return audio_samples(self.checkpoint, samples, request.held_out, self.context)
        wanted = request.calibration_tokens or (8192 if WEIGHT_BITS[request.scheme] == 4 else 2048)
        return text_samples(self.checkpoint, samples, request.held_out, self.context, wanted)

    def traced(self, window: Batch) -> Graph:
        """Another release of transformers may compute something that the tracer misreads, so the graph is tested."""
        batch = batch_of(window["tokens"][:, :16], window.get("features"))
        with InFloat32():
            graph = trace.trace(self.checkpoint.model, self.context, batch.get("features"))
        rewrite.simplify(graph)
        ours, theirs = next(logits_of(graph, [batch])), self.float_logits(batch)
        if not theirs.isfinite().all():
            raise Error(f"{self.checkpoint.name!r} gives NaN or infinity on the samples")
        if not (ours - theirs).norm() <= 1e-3 * theirs.norm():
            raise Error(f"npuc cannot follow what {self.checkpoint.name!r} computes: its trace gives other logits")
        return graph

    def format_for(self, node: Node, scheme: str) -> Format:
        bits = WEIGHT_BITS[scheme]
        if node.is_embedding:
            return Format(4 if bits == 4 and node.shape[-1] % 2 == 0 else 8)
        if node.op == "conv":
            return Format(8)
        if node.attributes.get("needs_16_bits"):
            return Format(16 if has_16_bit_weights(self.request.target) else 8)
        block, inputs = self.request.block_size, node.inputs[0].shape[-1]
        return Format(bits, block if scheme.endswith("-block") and inputs % block == 0 and inputs > block else 0)

    def chosen_formats(self, nodes: list[Node]) -> dict[Node, Format]:
        chosen = {}
        for glob, scheme in self.request.layers.items():
            matches = [node for node in nodes if fnmatchcase(node.name, glob)]
            if not matches:
                raise UsageError(
                    f"{option('layers')}: {glob!r} matches no layer; one is {nodes[len(nodes) // 2].name!r}"
                )
            chosen.update({node: self.format_for(node, scheme) for node in matches})
        return chosen

    def compile_part(self, layout: Layout, part: Part) -> Compilation:
        dims = {} if part.is_encoder else {"tokens": [self.prefill, 1]}
        with tempfile.TemporaryDirectory(prefix="npuc-") as folder:
            path = export(layout, part, Path(folder))
            for node in part.nodes:
                layout.quantized.weights.pop(node, None)
            return compile(path, dims=dims, target=self.request.target, strict=self.request.strict)

    def manifest_for(self, layout: Layout, compilations: dict[str, Compilation], embedding: Format) -> Manifest:
        parts: dict[str, list[dict[str, Any]]] = {"encoder": [], "decoder": []}
        for name, compilation in compilations.items():
            inputs, outputs = _session.read_context(compilation).graphs()[0]
            kind = name.rstrip("0123456789")
            models = {"prefill": f"{name}.onnx", "decode": f"{name}.1.onnx"}
            ports = {"inputs": [port[0] for port in inputs], "outputs": [port[0] for port in outputs]}
            parts[kind].append({**(models if kind == "decoder" else {"model": f"{name}.onnx"}), **ports})
        return {
            "model": Path(self.checkpoint.name).name if Path(self.checkpoint.name).is_dir() else self.checkpoint.name,
            "target": next(iter(compilations.values())).target,
            "scheme": self.request.scheme,
            "context": self.context,
            "prefill": self.prefill,
            "vocabulary": self.checkpoint.vocabulary,
            "has_tokenizer": self.checkpoint.tokenizer is not None,
            "end_tokens": self.checkpoint.end_tokens(),
            "embedding_bits": embedding.bits,
            "logit_scale": layout.encoding(layout.graph.logits).scale,
            "audio": self.checkpoint.audio_settings(),
            **parts,
            "cache": {name: shape for node in layout.cached for name, shape in layout.cache_of(node).items()},
        }

    def cycles(self, compilations: dict[str, Compilation]) -> dict[str, Any]:
        decoders = [each for name, each in compilations.items() if name.startswith("decoder")]
        tick, cycles, uncosted = self.ticker("parts estimated", len(decoders)), 0, 0
        why_not = "" if self.request.estimate else "it was not asked for"
        for compilation in decoders:
            if why_not:
                break
            try:
                more_cycles, _, more_uncosted = _native.estimate_graph(compilation._native, 1)
                cycles, uncosted = cycles + more_cycles, uncosted + more_uncosted
            except Error as error:
                why_not = str(error)
            tick()
        return {"cycles_per_token": None if why_not else cycles, "uncosted_ops": uncosted, "why_no_cycles": why_not}

    def run(self, given: Any) -> Decoder:
        checkpoint, request = self.checkpoint, self.request
        files, samples = checkpoint.files(), self.read_samples(given)
        graph = self.traced(samples.windows[0])
        self.chosen_formats(graph.weighted())  # Refuses a wrong glob before the long work.
        surveyed = first_tokens(samples.windows, SURVEY_TOKENS) + samples.extremes
        condition(graph, survey(graph, surveyed, self.ticker("layers surveyed", len(graph.of("linear")))), self.context)

        weighted, layers = graph.weighted(), len(graph.of("linear"))
        formats = {node: self.format_for(node, request.scheme) for node in weighted}
        if WEIGHT_BITS[request.scheme] == 4:
            weighed = first_tokens(samples.windows, SENSITIVITY_TOKENS)
            harm = sensitivities(graph, weighed, self.ticker("layers weighed", layers))
            formats = widen(formats, harm, checkpoint.vocabulary, request.mean_bits or MEAN_BITS)
        formats.update(self.chosen_formats(weighted))
        batches = samples.extremes + samples.windows
        quantized = quantize(graph, batches, formats, self.ticker("layers quantized", layers))
        weight_bytes = sum(each.stored_bytes for each in quantized.weights.values())

        embedding = quantized.weights.pop(next(node for node in weighted if node.is_embedding))
        integers = embedding.integers.numpy()
        files["embedding.bin"] = (pack_nibbles(integers) if embedding.format.bits == 4 else integers).tobytes()
        files["embedding_scales.bin"] = embedding.scales.numpy().astype("<f4").tobytes()
        parts = split(graph, quantized.weights, request.max_part_bytes)
        layout = Layout(graph, quantized, parts, self.context, self.prefill)
        tick, compilations = self.ticker("parts compiled", len(parts)), {}
        for part in parts:
            compilations[part.name] = self.compile_part(layout, part)
            tick()

        first = samples.windows[0]
        example = Example(first["tokens"][0].tolist(), first["features"].numpy() if checkpoint.is_whisper else None)
        manifest = self.manifest_for(layout, compilations, embedding.format)
        decoder = Decoder(manifest, files, compilations, example, request.threads)
        fallbacks = [d for each in compilations.values() for d in each.decisions if d.kind == "fallback"]
        decoder.figures = Figures(
            calibration_tokens=sum(each["tokens"].numel() for each in samples.windows),
            sampled_tokens=samples.sampled_tokens,
            float_bytes=4 * sum(each.numel() for each in checkpoint.model.parameters()),
            weight_bytes=weight_bytes,
            widened=[n.name for n in weighted if n.op != "conv" and formats[n].bits > WEIGHT_BITS[request.scheme]],
            cpu_layers=sorted({source for decision in fallbacks for source in decision.sources[:1]}),
            **self.cycles(compilations),
            **score(decoder._driver, samples.held_out, self.float_logits),
        )
        return decoder


def build(model: Any, samples: Any, request: Request) -> Decoder:
    line = ProgressLine("making the decoder", request.progress)
    with line, torch_settings(request.threads), opened(model, request.tokenizer) as checkpoint:
        return Build(checkpoint, request, line).run(samples)
