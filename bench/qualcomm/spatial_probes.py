"""Graphs on each side of the rules for spatial ops. A name starts with the rule or repair that it tries."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.qualcomm.parts import (
    FLOAT,
    IMAGE,
    QUANTIZED,
    ProbeSet,
    conv,
    integers,
    norm,
    uniform,
    weight,
    with_range,
)
from tests.acceptance.net import Net

SPATIAL_PROBES = ProbeSet()
vary = SPATIAL_PROBES.vary


def deconv(n: Net, **options: Any) -> str:
    return conv(n, transposed=True, **options)


vary("spatial-axes", conv, one={"rank": 1}, two={})
vary("conv3d-dilation", partial(conv, rank=3), strided={"strides": [2] * 3}, dilated={"dilations": [2] * 3})
vary(
    "conv3d-stride",
    lambda n, depth, pad: n.conv(n.input(1, 4, depth, 6, 6), 4, 4, 3, 3, 3, strides=[3, 1, 1], pads=[pad, 0, 0] * 2),
    one_step={"depth": 5, "pad": 0},
    padded={"depth": 1, "pad": 2},
    two_steps={"depth": 6, "pad": 0},
)
vary(
    "depthwise-dilation",
    partial(conv, group=4, dilations=[2, 2]),
    alone={},
    strided={"strides": [2, 2]},
    multiplied={"strides": [2, 3], "cout": 8},
    grouped={"strides": [2, 2], "cout": 8, "group": 2},
)
vary(
    "depthwise-stride",
    partial(conv, group=4),
    one_row={"rank": 1, "strides": [5]},
    narrow={"kernel": 2, "strides": [2, 2]},
    **{f"{h}x{w}": {"strides": [h, w]} for h, w in ((1, 2), (3, 3), (1, 3), (4, 4), (5, 5))},
)
vary("depthwise-stride", lambda n: n.conv(conv(n, rank=1), 4, 4, 3, group=4, strides=[4]), in_a_stack={})
vary("depthwise-taps", partial(conv, group=4, kernel=1), [*QUANTIZED, "u8asym"], one={})
vary(
    "depthwise-taps",
    lambda n: n.conv(n.input(1, 40, 8, 8), 40, 40, 1, 1, group=40),
    [*QUANTIZED, "u8asym"],
    many_channels={},
)
vary(
    "depthwise-taps",
    lambda n, dtype: with_range(n, n.raw("Conv", n.input(*IMAGE), weight(n, [4, 1, 1, 1], dtype).name, group=4), 0, 1),
    ["u16"],
    tight_int8={"dtype": np.int8},
    tight_int16={"dtype": np.int16},
)
vary("depthwise-taps", lambda n: norm(n, "BatchNormalization", (1, 40, 8, 8), 40), batch_norm={})
vary("conv-padding", conv, inside={"pads": [2] * 4}, past={"pads": [3] * 4}, pointwise={"kernel": 1, "pads": [2] * 4})
vary(
    "transposed-bias",
    lambda n: n.op("Add", n.deconv(n.input(*IMAGE), 4, 3, 2, 2, bias=False), n.operand(n.random(3, 1, 1))),
    [*FLOAT, *QUANTIZED, "u8asym"],
    added_later={},
)
vary("transposed-dilation", deconv, plain={}, dilated={"dilations": [2, 2]})
vary(
    "transposed-output-padding",
    partial(deconv, kernel=2, strides=[2, 2], output_padding=[1, 1]),
    inside={"pads": [0, 0, 1, 1]},
    past={},
)
vary(
    "transposed-groups",
    partial(deconv, strides=[2, 2]),
    [*FLOAT, *QUANTIZED, "u8asym"],
    two={"group": 2},
    depthwise={"group": 4},
)
vary("transposed-groups", partial(deconv, rank=3, kernel=2, group=2), volume={})
vary(
    "transposed-3d",
    partial(deconv, rank=3),
    ["float", "u8"],
    even={"strides": [1, 2, 2], "pads": [1, 1, 0, 0, 1, 2]},
    odd_width={"strides": [2, 2, 1]},
    uneven_pads={"pads": [0, 1, 1, 0, 1, 1]},
    all_differ={"strides": [1, 2, 3]},
)


def pool(
    n: Net, op_type: str, rank: int = 2, results: int = 1, kernel: int = 3, size: int = 8, **attributes: Any
) -> str:
    """On negative values, so that padding with zero would show."""
    x = uniform(n, [1, 4, *[size] * rank], -3, -1)
    outputs = n.raw_many(results, op_type, x, kernel_shape=[kernel] * rank, **attributes)
    return n.qdq(outputs[0]) if results == 1 else outputs[1]


for op_type in ("MaxPool", "AveragePool"):
    vary(
        f"pool-dilation.{op_type}",
        partial(pool, op_type=op_type),
        padded={"pads": [1] * 4},
        dilated={"dilations": [2, 2]},
    )
    vary(f"ceil-mode.{op_type}", partial(pool, op_type=op_type, strides=[2, 2]), floor={}, ceil={"ceil_mode": 1})
vary("ceil-mode.LpPool", partial(pool, op_type="LpPool", strides=[2, 2]), ceil={"ceil_mode": 1})
vary("pool-indices", partial(pool, op_type="MaxPool"), FLOAT, without={}, wanted={"results": 2})
PADDINGS: dict[str, dict[str, Any]] = {
    "line": {"rank": 1, "pads": [1, 1]},
    "volume": {"rank": 3, "pads": [1] * 6},
    "leading": {"pads": [1, 1, 0, 0]},
    "wide": {"pads": [2] * 4},
    "even_kernel": {"kernel": 2, "pads": [0, 0, 1, 1]},
    "stride3": {"strides": [3, 3], "pads": [1] * 4},
    "small_input": {"size": 2, "strides": [2, 2], "pads": [1] * 4},
}
vary("pool-padding.ignored", partial(pool, op_type="AveragePool"), **PADDINGS)
vary("pool-padding.counted", partial(pool, op_type="AveragePool", count_include_pad=1), **PADDINGS)
vary("pool-padding.LpPool", partial(pool, op_type="LpPool"), even_kernel=PADDINGS["even_kernel"])
vary("pool-power", partial(pool, op_type="LpPool"), **{f"p{p}": {"p": p} for p in (1, 2, 3)})
vary(
    "grid-sample-mode",
    lambda n, mode: n.op("GridSample", n.input(*IMAGE), uniform(n, [1, 5, 5, 2], -1.2, 1.2), mode=mode),
    **{mode: {"mode": mode} for mode in ("linear", "nearest", "cubic")},
)


def roi_align(n: Net, **attributes: Any) -> str:
    eighths = np.array(0.125, np.float32), np.array(0, n.flavour.activations or np.uint8)
    x, boxes = n.input(*IMAGE), n.qdq(n.plain_input(np.array([[1, 1, 4, 4], [1, 2, 9, 7]], np.float32)), eighths)
    return n.op("RoiAlign", x, boxes, integers(n, [2], 1), output_height=2, output_width=2, **attributes)


vary("roi-align-mode", roi_align, fixed={"sampling_ratio": 2}, adaptive={}, max={"sampling_ratio": 1, "mode": "max"})


def resize(n: Net, scales: Sequence[float] = (1, 1, 2, 2), coordinates: str = "half_pixel", **attributes: Any) -> str:
    x = n.input(*(1, 4, 6, 8, 4)[: len(scales)])
    return n.move("Resize", x, "", n.const(scales), coordinate_transformation_mode=coordinates, **attributes)


linear = partial(resize, mode="linear")
vary("resize-axes", linear, spatial={}, line={"scales": [1, 1, 2]}, channels={"scales": [1, 2, 1, 1]})
vary("resize-scale", linear, exact={"scales": [1, 1, 1.5, 1.25]}, inexact={"scales": [1, 1, 1.7, 1.7]})
vary(
    "resize-coordinates",
    linear,
    **{c: {"coordinates": c} for c in ("pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric")},
)
vary(
    "resize-filter", linear, antialias={"antialias": 1, "scales": [1, 1, 0.5, 0.5]}, volume={"scales": [1, 1, 2, 2, 2]}
)
vary("resize-filter", partial(resize, mode="cubic"), cubic={}, exclude_outside={"exclude_outside": 1})
for coordinates in ("asymmetric", "half_pixel", "align_corners"):
    for rounding in ("floor", "round_prefer_floor", "round_prefer_ceil"):
        nearest = partial(resize, coordinates=coordinates, nearest_mode=rounding)
        sides: dict[str, Any] = {"up": [1, 1, 2, 2], "down": [1, 1, 0.5, 0.5], "line": [1, 1, 2]}
        vary(
            f"resize-rounding.{coordinates}.{rounding}",
            nearest,
            ["float", "u8"],
            **{k: {"scales": v} for k, v in sides.items()},
        )
