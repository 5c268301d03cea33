"""The quantizer holds a model's weights once, and keeps the rest within the limit."""

import numpy as np
import onnx
import pytest

from tests.robustness.test_growth import has_address_sanitizer, peak_mib


def chain_of(layers, width):
    def build(net):
        x = net.input(1, 4, width)
        for _ in range(layers):
            x = net.op("Tanh", net.op("MatMul", x, net.const(net.random(width, width) / np.sqrt(width))))
        return x

    return build


def test_weights_that_are_packed_in_each_run_give_the_same_model(bench):
    b = bench(chain_of(12, 256), count=4, flags=("--rounding", "nearest"))
    assert b.quantize("--max-memory", "1M").path.read_bytes() == b.quantize().path.read_bytes()


def test_external_weights_and_their_covariances_take_under_twice_their_size(bench, npuc):
    if has_address_sanitizer(npuc):
        pytest.skip("the sanitizer holds on to freed memory")

    def peak_for(layers):
        b = bench(chain_of(layers, 512), count=2)
        onnx.save(onnx.load(b.source), b.source, save_as_external_data=True, location=f"{layers}.data")
        flags = "--scheme", "16a8w", "--max-memory", "16M", "--threads", 1, "-o", b.folder / "quantized.onnx"
        return peak_mib(npuc, "quantize", b.source, "--calibration", b.data, *flags)

    assert peak_for(64) < peak_for(1) + 2 * 64


def test_covariances_shrink_to_fit_the_limit_and_still_help(bench):
    mixing = np.random.default_rng(0).standard_normal((16, 512))
    b = bench(
        chain_of(1, 512),
        lambda name, shape: np.random.default_rng(shape[0]).standard_normal((*shape[:-1], 16)) @ mixing,
        count=64,
        flags=("--max-memory", "1536K"),
    )
    wide = "--scheme", "16a8w"
    assert b.quality(b.quantize(*wide)) > b.quality(b.quantize(*wide, "--rounding", "nearest")) + 3


def test_external_weights_that_are_written_before_they_are_read_are_refused(bench):
    npuc = pytest.importorskip("npuc")
    b = bench(chain_of(2, 1024), count=1)
    model = onnx.load(b.source)
    cut = model.graph.node[1].output[0]
    onnx.save(model, b.source, save_as_external_data=True, location="w.data")
    compilation = npuc.compile(b.source, cut_to=[cut])
    (b.folder / "w.data").write_bytes(bytes(8 << 20))

    with pytest.raises(npuc.Error, match="has been written since the model was loaded"):
        compilation.save(b.folder / "m.npuc", rest=b.folder / "rest.onnx")
