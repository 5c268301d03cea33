"""Convolutions, pools and resampling."""

import numpy as np

from tests.random_graphs.graph import need


def window(g, sizes):
    kernel = g.integers(1, g.choice(3, 3, 5), len(sizes))
    dilations = g.integers(1, 3, len(sizes)) if g.chance(0.3) else [1] * len(sizes)
    pads = [g.integer(0, size - 1) for size in kernel * 2] if g.chance(0.7) else [0] * 2 * len(sizes)
    return kernel, {"strides": g.integers(1, g.choice(1, 3), len(sizes)), "dilations": dilations, "pads": pads}


def sliding_window(g, sizes):
    """One that fits. ONNX Runtime pads by its own rule where a kernel is dilated or shorter than its stride."""
    kernel, attributes = window(g, sizes)
    ends = zip(attributes["pads"], attributes["pads"][len(sizes) :], strict=False)
    lengths = zip(sizes, ends, kernel, attributes["dilations"], strict=True)
    need(all(size + sum(pads) > (k - 1) * d for size, pads, k, d in lengths))
    if set(attributes["dilations"]) == {1} and max(attributes["strides"]) <= min(kernel) and g.chance(0.2):
        attributes = {"strides": attributes["strides"], "auto_pad": g.word("SAME_UPPER SAME_LOWER")}
    return kernel, attributes


def groups_for(g, channels):
    return g.choice(1, channels, g.choice(*(group for group in range(1, channels + 1) if channels % group == 0)))


def conv(g, x, shape):
    need(3 <= len(shape) <= 5 and shape[1] <= 70)
    kernel, attributes = sliding_window(g, shape[2:])
    group = groups_for(g, shape[1])
    outputs = group * g.choice(1, 1, 2, 3, 17 if group == 1 else 1)
    if g.chance(0.05):
        return g.op("Conv", x, g.net.input(outputs, shape[1] // group, *kernel), group=group, **attributes)
    weight = g.weight(outputs, shape[1] // group, *kernel)
    return g.op("Conv", x, weight.name, *g.bias(outputs, x, weight), group=group, **attributes)


def deconv(g, x, shape):
    need(3 <= len(shape) <= 5 and shape[1] <= 33 and np.prod(shape) < 3000)
    kernel, attributes = window(g, shape[2:])
    attributes["output_padding"] = [g.integer(0, stride - 1) for stride in attributes["strides"]]
    if g.chance(0.15) and max(attributes["strides"]) <= min(kernel):
        del attributes["pads"], attributes["output_padding"]
        attributes["auto_pad"] = g.word("SAME_UPPER SAME_LOWER VALID")
    group, per_group = groups_for(g, shape[1]), g.integer(1, 3)
    weight = g.weight(shape[1], per_group, *kernel, axis=1)
    return g.op("ConvTranspose", x, weight.name, *g.bias(group * per_group, x, weight), group=group, **attributes)


def pool(g, x, shape):
    need(3 <= len(shape) <= 5)
    if g.chance(0.2):
        return g.op(g.word("GlobalAveragePool GlobalAveragePool GlobalMaxPool GlobalLpPool"), x)
    kernel, attributes = sliding_window(g, shape[2:])
    is_padded = "auto_pad" in attributes or any(attributes["pads"])
    need(not is_padded or set(attributes.get("dilations", [1])) == {1})  # or a window might hold padding alone
    # ONNX's shape inference and ONNX Runtime disagree on a last window that starts past the input.
    overlaps = max(attributes["strides"]) <= min(kernel) and not is_padded
    attributes |= {"kernel_shape": kernel, "ceil_mode": int(overlaps and g.chance())}
    if g.chance(0.1):
        return g.op("LpPool", x, p=g.integer(1, 3), **attributes)
    if g.chance():
        return g.move("MaxPool", x, **attributes)
    return g.op("AveragePool", x, count_include_pad=int(not attributes["ceil_mode"] and g.chance()), **attributes)


def resize(g, x, shape):
    """Scales are dyadic, so that no coordinate is a rounding error away from a tie."""
    need(3 <= len(shape) <= 5)
    mode = g.word("nearest linear linear cubic")
    coordinates = g.word("half_pixel asymmetric pytorch_half_pixel align_corners half_pixel_symmetric")
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        need(coordinates != "align_corners")
        attributes["nearest_mode"] = g.word("round_prefer_floor round_prefer_ceil floor ceil")
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": g.choice(-0.5, -0.75), "exclude_outside": g.integer(0, 1)}
    if mode != "nearest" and (coordinates == "align_corners" or g.chance(0.4)):
        sizes = g.net.ints(*shape[:2], *g.integers(2, 9, len(shape) - 2))
        return g.move("Resize", x, "", "", sizes, antialias=int(len(shape) == 4 and g.chance(0.2)), **attributes)
    scales = [1, 1, *(g.choice(1, 2, 2, 4, 0.5 if size % 2 == 0 and size > 2 else 1) for size in shape[2:])]
    if len(shape) == 4 and g.chance(0.15):
        scales = [1, *scales[2:], 1]
    return g.move("Resize", x, "", g.net.const(scales), **attributes)


def sample(g, x, shape):
    need(len(shape) == 4)
    net = g.net
    if g.chance(0.3):
        corners = np.sort(g.rng.uniform(0.1, min(shape[2:]) - 0.1, (2, 2, 2)), axis=1).reshape(2, 4)
        attributes = {"output_height": 2, "output_width": g.integer(1, 3), "sampling_ratio": g.integer(0, 2)}
        attributes["coordinate_transformation_mode"] = g.word("half_pixel output_half_pixel")
        return g.op("RoiAlign", x, net.const(corners), g.indices([0, shape[0] - 1]), **attributes)
    g.jumps, corners = True, g.integer(0, 1)
    grid = net.const(g.rng.uniform(-1.3, 1.3, (shape[0], 3, 2, 2)))
    if g.chance(0.3):
        grid = net.raw("AffineGrid", g.floats(shape[0], 2, 3), net.ints(*shape[:2], 3, 2), align_corners=corners)
    modes = {"mode": g.word("linear nearest cubic"), "padding_mode": g.word("zeros border reflection")}
    return g.op("GridSample", x, grid, align_corners=corners, **modes)


def spectrogram(g, x, shape):
    need(len(shape) == 2 and shape[1] >= 6)
    net, length = g.net, g.integer(2, 6)
    size = net.const(length, np.int64)
    taper = net.raw(g.word("HannWindow HammingWindow BlackmanWindow"), size, periodic=g.integer(0, 1))
    signal = g.move("Unsqueeze", x, net.ints(2))
    return g.op("STFT", signal, net.const(g.integer(1, 3), np.int64), taper, size, onesided=g.integer(0, 1))


WEIGHTS = {conv: 16, deconv: 10, pool: 6, resize: 4, sample: 2, spectrogram: 2}
