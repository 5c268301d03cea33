"""Small applications with seeded weights, whose lengths are open."""

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

END = 2**63 - 1
LAYERS = "conv conv strided up residual gate pad trim pool repeat shuffle norm same"


class Net:
    """net.Relu(x) adds a node. An operand that is no name becomes a constant."""

    def __init__(self, seed=0, opset=17):
        self.random, self.opset = np.random.default_rng(seed), opset
        self.nodes, self.inputs, self.constants = [], [], []

    def input(self, name, shape, element=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{id(self)}_{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, *shape, fan_in=1):
        return self.random.standard_normal(shape) / np.sqrt(fan_in)

    def __getattr__(self, op):
        def add(*operands, outputs=1, name=None, **attributes):
            names = [each if isinstance(each, str) else self.constant(each) for each in operands]
            name = name or f"{op}_{id(self) % 997}_{len(self.nodes)}"
            results = [f"{name}:{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(op, names, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def conv(self, x, before, after, kernel=3, **attributes):
        group = attributes.get("group", 1)
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [kernel // 2] * 2)
        weight = self.weight(after, before // group, kernel, fan_in=before // group * kernel)
        return self.Conv(x, weight, self.weight(after), **attributes)

    def linear(self, x, before, after, **attributes):
        return self.Add(self.MatMul(x, self.weight(before, after, fan_in=before), **attributes), self.weight(after))

    def size(self, x, axis):
        return self.Gather(self.Shape(x), [axis])

    def attention(self, x, width, heads=2):
        """Of [1, length, width], with the shape arithmetic that PyTorch exports."""
        split = self.Concat(self.size(x, 0), [-1], [heads], [width // heads], axis=0)
        q, k, v = (self.Reshape(self.linear(x, width, width), split) for _ in range(3))
        scores = self.MatMul(self.Transpose(q, perm=[0, 2, 1, 3]), self.Transpose(k, perm=[0, 2, 3, 1]))
        mixed = self.MatMul(self.Softmax(self.Mul(scores, 0.3), axis=-1), self.Transpose(v, perm=[0, 2, 1, 3]))
        joined = self.Reshape(
            self.Transpose(mixed, perm=[0, 2, 1, 3]), self.Concat([1], self.size(q, 1), [width], axis=0)
        )
        return self.LayerNormalization(self.Add(x, joined), 1 + self.weight(width) / 9, self.weight(width))

    def graph(self, **outputs):
        """Each is a tensor, or that and its type."""
        declared = []
        for name, value in outputs.items():
            tensor, element = value if isinstance(value, tuple) else (value, TensorProto.FLOAT)
            for node in self.nodes:
                for names in (node.input, node.output):
                    names[:] = [name if each == tensor else each for each in names]
            declared.append(helper.make_tensor_value_info(name, element, None))
        return helper.make_graph(self.nodes, "net", self.inputs, declared, self.constants)

    def model(self, **outputs):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self.graph(**outputs), opset_imports=opsets, ir_version=9)


def signal(length, channels=4, seed=0, batch=1):
    return {"x": np.random.default_rng([seed, length]).standard_normal((batch, channels, length)).astype(np.float32)}


def source_session(model):
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return ort.InferenceSession(model.SerializeToString(), options)


def sqnr(expected, found):
    assert found.shape == expected.shape
    return 10 * np.log10(np.square(expected).sum() / max(np.square(expected - found).sum(), 1e-30))


def random_layer(net, x, channels):
    """Gives the result and its channels."""

    def pick(*choices):
        return choices[net.random.integers(len(choices))]

    kernel, dilation, wide = pick(1, 2, 3, 4, 5, 7), pick(1, 1, 2, 3), pick(2, 4, 6)
    span = dilation * (kernel - 1)
    pads = [int(each) for each in net.random.integers(0, span + 1, 2)]
    match pick(*LAYERS.split()):
        case "conv":
            return net.LeakyRelu(net.conv(x, channels, wide, kernel, dilations=[dilation], pads=pads)), wide
        case "strided":
            return net.conv(x, channels, wide, kernel, dilations=[dilation], pads=pads, strides=[pick(2, 3)]), wide
        case "up":
            stride = pick(2, 3, 4)
            weight = net.weight(channels, wide, kernel + stride - 1, fan_in=channels * kernel)
            trimmed = [min(each, kernel - 1) for each in pads]
            more = [pick(0, 1)]
            return net.ConvTranspose(
                x, weight, net.weight(wide), strides=[stride], pads=trimmed, output_padding=more
            ), wide
        case "residual":
            inner = net.conv(
                net.Relu(x), channels, channels, kernel, dilations=[dilation], pads=[pads[0], span - pads[0]]
            )
            return net.Add(x, inner), channels
        case "gate":
            a, b = net.Split(net.conv(x, channels, 2 * wide, 3), axis=1, outputs=2)
            return net.Mul(net.Tanh(a), net.Sigmoid(b)), wide
        case "pad":
            padded = net.Pad(x, [0, 0, pads[0], 0, 0, pads[1]], pick(0.0, 0.0, -1.5))
            return net.conv(padded, channels, channels, kernel, pads=[0, 0], group=channels), channels
        case "trim":
            return net.Slice(x, [pick(0, 1, 3)], [pick(END, -1, -2)], [2], [pick(1, 1, 2)]), channels
        case "pool":
            shape = {"kernel_shape": [3], "strides": [pick(1, 2)], "pads": [pick(0, 1), pick(0, 1)]}
            return net.MaxPool(net.Relu(x), **shape) if pick(0, 1) else net.AveragePool(
                x, count_include_pad=1, **shape
            ), channels
        case "repeat":
            modes = pick({}, {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"})
            return net.Resize(x, "", [1.0, 1.0, pick(2.0, 3.0)], mode="nearest", **modes), channels
        case "shuffle":
            halves = net.Transpose(net.Reshape(x, [1, channels // 2, 2, -1]), perm=[0, 1, 3, 2])
            return net.conv(net.Reshape(halves, [1, channels // 2, -1]), channels // 2, wide), wide
        case "norm":
            normal = net.LayerNormalization(net.Transpose(x, perm=[0, 2, 1]), net.weight(channels), epsilon=0.1)
            return net.Transpose(net.linear(normal, channels, wide), perm=[0, 2, 1]), wide
    return net.conv(x, channels, wide, kernel, auto_pad=pick("SAME_UPPER", "SAME_LOWER")), wide


def random_stack(seed):
    net = Net(seed)
    x, channels = net.conv(net.input("x", [1, 4, "time"]), 4, 4), 4
    for _ in range(net.random.integers(1, 6)):
        x, channels = random_layer(net, x, channels)
    return net.model(y=net.conv(x, channels, 2))


def vocoder(batch=1):
    net = Net()
    x = net.LeakyRelu(net.conv(net.input("x", [batch, 4, "time"]), 4, 8, 5, name="first"))
    x = net.ConvTranspose(x, net.weight(8, 8, 4, fan_in=16), net.weight(8), strides=[2], pads=[1, 1], name="up")
    return net.model(y=net.conv(net.LeakyRelu(x), 8, 2, name="last"))


def voice():
    """Tokens get durations, are repeated by them, get noise, and go through a vocoder."""
    net = Net()
    tokens, noise = net.input("x", [1, 4, "tokens"]), net.input("noise", [1])
    hidden = net.Tanh(net.conv(tokens, 4, 4, name="encoder"))
    durations = net.Ceil(net.Mul(net.Sigmoid(net.conv(hidden, 4, 1, name="duration")), 4.0))
    ends = net.CumSum(net.Reshape(durations, [-1]), 0)
    frames = net.Unsqueeze(net.Range(0.0, net.ReduceMax(ends, keepdims=0), 1.0), [1])
    passed = net.Cast(net.GreaterOrEqual(frames, ends), to=TensorProto.INT64)
    x = net.Gather(hidden, net.ReduceSum(passed, [1], keepdims=0), axis=2)
    x = net.Add(x, net.Mul(net.RandomNormalLike(x), noise))
    x = net.conv(x, 4, 16, 5, name="first")
    x = net.LeakyRelu(net.Add(x, net.ConstantOfShape(net.Shape(x))))
    x = net.ConvTranspose(x, net.weight(16, 8, 4, fan_in=32), net.weight(8), strides=[2], pads=[1, 1])
    return net.model(audio=net.conv(net.LeakyRelu(x), 8, 1))


def recognizer():
    """As wav2vec2: a convolution, a norm over all time, more convolutions, and attention with no mask."""
    net = Net()
    x = net.conv(net.input("x", [1, 4, "time"]), 4, 8, 2, pads=[0, 0], name="first")
    x = net.Relu(net.InstanceNormalization(x, 1 + net.weight(8) / 9, net.weight(8) / 9, name="norm"))
    x = net.Relu(net.conv(x, 8, 48, 5, strides=[2], pads=[0, 0], name="second"))
    x = net.Transpose(net.conv(x, 48, 16, 3, strides=[2], name="third"), perm=[0, 2, 1])
    return net.model(logits=net.linear(net.attention(net.attention(x, 16), 16), 16, 5))


def transformer():
    net = Net()
    x = net.linear(net.Transpose(net.input("x", [1, 4, "time"]), perm=[0, 2, 1]), 4, 8)
    return net.model(y=net.attention(x, 8))


def detector(batch=1):
    """Its shapes are fixed up to NonMaxSuppression."""
    net = Net()
    features = net.Relu(net.conv(net.input("x", [batch, 4, 32]), 4, 16, name="backbone"))
    scores = net.Sigmoid(net.conv(features, 16, 1, name="scores_head"))
    sizes = net.Exp(net.Mul(net.Transpose(net.conv(features, 16, 2, name="boxes_head"), perm=[0, 2, 1]), 0.1))
    count = net.Squeeze(net.size(features, 2))
    corners = net.Expand(net.Unsqueeze(net.Cast(net.Range(0, count, 1), to=TensorProto.FLOAT), [1]), net.Shape(sizes))
    boxes = net.Concat(corners, net.Add(corners, sizes), axis=2)
    kept = net.Gather(net.NonMaxSuppression(boxes, scores, [8], [0.5], [0.3]), 2, axis=1)
    mean = net.ReduceMean(net.Gather(scores, kept, axis=2), axes=[2])
    return net.model(boxes=net.Gather(boxes, kept, axis=1), mean=mean)
