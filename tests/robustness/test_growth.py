"""Memory and files grow no faster than the job, and a file that changes later does no harm."""

import json
import os
import resource
import subprocess
import sys

import numpy as np
import pytest

from tests.acceptance.command import call
from tests.acceptance.net import evaluate
from tests.frontend.workbench import assert_close, parse, single


def quantized(bench, model, *flags):
    source, data, result = bench.path_of(model), bench.folder / "data.npz", bench.folder / "quantized.onnx"
    np.savez(data, **bench.feeds_for(model))
    call(bench.npuc, "quantize", source, "--calibration", data, "-o", result, "--rounding", "nearest", *flags)
    return result


def lstm(bench, steps):
    weights = {"w": bench.random(1, 1024, 8, scale=0.1), "r": bench.random(1, 1024, 256, scale=0.05)}
    return single("LSTM", {"x": bench.random(steps, 1, 8), **weights}, hidden_size=256)


def test_the_steps_of_an_lstm_pack_their_weight_once_and_the_limit_counts_it(bench):
    model, feeds = lstm(bench, 24)
    bench.compile(model)
    assert_close(bench.run(feeds, "--max-memory", "2M"), evaluate(model, feeds))
    words = ("run", bench.context, "--input", bench.folder / "inputs.npz", "-o", bench.folder / "no.npz")
    assert "the limit is 512.0 KiB" in bench.failure(*words, "--max-memory", "512K")


def peak_mib(*command):
    source = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss >> 10)"
    )
    return int(subprocess.check_output([sys.executable, "-S", "-c", source, *map(str, command)]))


def has_address_sanitizer(npuc):
    return b"__asan_init" in npuc.read_bytes()


def test_graphs_of_several_shapes_share_their_weights_while_they_compile(bench):
    if has_address_sanitizer(bench.npuc):
        pytest.skip("the sanitizer holds on to freed memory")
    path = bench.path_of(
        parse("(float[n,1024] x) => (float[n,1024] y) { y = MatMul(x, w) }", w=bench.random(1024, 1024))
    )
    one, many = (
        peak_mib(bench.npuc, "check", path, "--dim", f"n={sizes}") for sizes in ("1", "1,2,3,4,5,6,7,8,9,10,11,12")
    )
    assert many < one + 6 * 4


def test_four_bit_weights_take_half_a_byte(bench):
    model, feeds = single("MatMul", {"x": bench.random(1, 4, 256), "w": bench.random(256, 255)})
    path = quantized(bench, model, "--scheme", "16a4w-block")
    bench.compile(path)
    assert json.loads(call(bench.npuc, "inspect", bench.context, "--json"))["constant_bytes"] < 0.55 * 256 * 255
    assert_close(bench.run(feeds), evaluate(str(path), feeds), atol=0.01)


@pytest.mark.parametrize(
    ("shape", "weight", "attributes"),
    [
        ((1, 128, 20), (128, 1, 12), {"group": 128, "strides": [2], "pads": [5, 12]}),
        (
            (1, 128, 5, 6),
            (128, 3, 2, 3),
            {"group": 64, "strides": [2, 3], "dilations": [2, 1], "output_padding": [1, 0]},
        ),
    ],
)
def test_a_transposed_convolution_of_many_groups_stays_small(bench, shape, weight, attributes):
    model, _ = single("ConvTranspose", {"x": bench.random(*shape), "w": bench.random(*weight)}, **attributes)
    path = quantized(bench, model, "--scheme", "16a8w")
    assert path.stat().st_size < 16 << 10
    bench.compile(path, "--strict")
    feeds = dict(np.load(bench.folder / "data.npz"))
    assert_close(bench.run(feeds), evaluate(model, feeds), atol=0.2)


def test_the_context_of_a_wide_split_grows_with_its_width(bench):
    def context_bytes(count):
        parts, results = (", ".join(f"{stem}{i}" for i in range(count)) for stem in "pc")
        text = f"""(float[1,{2 * count},4,4] x) => (float[1,{2 * count},4,4] y) {{
            {parts} = Split <axis = 1, num_outputs = {count}> (x)
            {" ".join(f"c{i} = Conv(p{i}, w)" for i in range(count))}
            y = Concat <axis = 1> ({results}) }}"""
        bench.compile(quantized(bench, parse(text, w=bench.random(2, 2, 1, 1)), "--scheme", "8a8w"))
        return bench.context.stat().st_size

    assert context_bytes(160) < 5 * context_bytes(40)


def test_the_memory_limit_counts_the_quantizers_covariances(bench):
    """Each of these small layers has a covariance of 4 or 8 MiB."""
    if has_address_sanitizer(bench.npuc):
        pytest.skip("the sanitizer holds on to freed memory")
    layers = " ".join(f"t{i} = MatMul(x{i}, down)  r{i} = Relu(t{i})  x{i + 1} = MatMul(r{i}, up)" for i in range(30))
    weights = {"down": bench.random(1024, 8, scale=0.04), "up": bench.random(8, 1024, scale=0.4)}
    model = parse(f"(float[1,16,1024] x0) => (float[1,16,1024] x30) {{ {layers} }}", **weights)
    np.savez(bench.folder / "data.npz", **bench.feeds_for(model))
    words = "quantize", bench.path_of(model), "--calibration", bench.folder / "data.npz", "-o", os.devnull
    assert peak_mib(bench.npuc, *words, "--scheme", "16a8w", "--threads", 1, "--max-memory", "32M") < 100


def test_a_tied_embedding_is_stored_once(bench):
    text = "(int64[4] i) => (float[4,512] y) { e = Gather(w, i)  t = Tanh(e)  v = Transpose(w)  y = MatMul(t, v) }"
    table = bench.random(512, 64)
    bench.compile(parse(text, w=table))
    assert json.loads(call(bench.npuc, "inspect", bench.context, "--json"))["constant_bytes"] < 1.1 * table.nbytes


@pytest.mark.parametrize("length", [1, 7, 400, 512])
def test_an_stft_is_numpys(bench, length):
    x, window = bench.random(1, 1000, 1), bench.random(length)
    frames = np.lib.stride_tricks.sliding_window_view(x[0, :, 0], length)[::100]
    spectrum = np.fft.rfft(frames * window.astype(np.float64))
    model, feeds = single("STFT", {"x": x, "step": 100, "window": window})
    bench.compile(model)
    assert_close(bench.run(feeds), {"y0": np.stack([spectrum.real, spectrum.imag], -1)[None].astype(np.float32)})


def test_threads_that_cannot_start_are_an_error(bench):
    if has_address_sanitizer(bench.npuc):
        pytest.skip("the sanitizer needs more address space than the limit")
    model, feeds = single("Conv", {"x": bench.random(1, 16, 128, 128), "w": bench.random(16, 16, 3, 3)})
    bench.compile(model)
    np.savez(bench.folder / "x.npz", **feeds)
    command = [
        bench.npuc,
        "run",
        bench.context,
        "--input",
        bench.folder / "x.npz",
        "-o",
        os.devnull,
        "--threads",
        "1024",
    ]
    limit = lambda: resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))  # noqa: E731
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, preexec_fn=limit, check=False)
    assert (done.returncode, "cannot start 1024 threads" in done.stderr) == (1, True), done.stderr
