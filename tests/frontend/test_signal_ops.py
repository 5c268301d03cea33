"""DFT and Col2Im."""

import numpy as np
import pytest

from tests.frontend.workbench import single


def in_parts(values):
    return np.stack([values.real, values.imag], -1).astype(np.float32)


@pytest.mark.parametrize(("points", "length"), [(12, 12), (7, 10), (9, 5), (1500, 2048)])
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
def test_dft_is_numpys(bench, kind, points, length):
    x = bench.random(2, points, 3, 1 if kind == "rfft" else 2)
    want = getattr(np.fft, kind)(x[..., 0] if kind == "rfft" else x[..., 0] + 1j * x[..., 1], length, axis=1)
    expected = {"y0": in_parts(want)[..., : 1 if kind == "irfft" else 2]}
    attributes = {"inverse": int(kind[0] == "i"), "onesided": int("r" in kind)}
    model, feeds = single("DFT", {"x": x, "length": length, "axis": 1}, **attributes)
    bench.matches(model, feeds, expected=expected, atol=1e-5 * np.abs(want).max())
    assert not bench.ops("cpu")
    assert bench.context.stat().st_size < 1 << 20


@pytest.mark.parametrize(
    ("image", "block", "blocks", "attributes"),
    [
        ([1, 44], [1, 16], 8, {"strides": [1, 4]}),
        ([20], [5], 6, {"strides": [3]}),
        ([7, 8], [3, 2], 12, {"strides": [2, 3], "dilations": [1, 2], "pads": [1, 2, 1, 0]}),
        ([3, 4, 5], [2, 2, 3], 18, {}),
    ],
)
def test_col2im(bench, image, block, blocks, attributes):
    x = bench.random(2, 2 * np.prod(block), blocks)
    bench.matches(*single("Col2Im", {"x": x, "image": image, "block": block}, **attributes))
    assert not bench.ops("cpu")
