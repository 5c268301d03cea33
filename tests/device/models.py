"""Graphs that Qualcomm's simulator gets wrong once a workaround is disabled."""

from dataclasses import dataclass, field

import npuc
import numpy as np
import onnx

from tests.python.models import parse, random

SOC = "SM8550"


def sqnr(want, got):
    want, got = np.asarray(want, np.float64), np.asarray(got, np.float64)
    return 10 * np.log10(np.sum(want**2) / max(np.sum((want - got) ** 2), 1e-30))


def ints(*values):
    return np.array(values, np.int64)


@dataclass
class Fault:
    model: onnx.ModelProto
    data: list
    culprit: str
    scheme: str | None = "16a8w"
    also_disabled: list = field(default_factory=list)

    def compile(self, workaround, **options):
        disabled = [workaround, *self.also_disabled]
        model = self.model
        if self.scheme:
            model = npuc.quantize(model, self.data, scheme=self.scheme, target=SOC, disabled_passes=disabled)
        return npuc.compile(model, target=SOC, disabled_passes=disabled, **options)


def samples(*shape, scale=1):
    return [{"x": scale * random(*shape, seed=seed)} for seed in range(3)]


def gate():
    model = parse(
        "(float[1,1,16,384] x) => (float[1,1,16,192] y) { a, b = Split<axis=3, num_outputs=2>(x) "
        "t = Tanh(a)  s = Sigmoid(b)  g = Mul(t, s)  m = MatMul(g, w)  y = Relu(m) }",
        w=random(192, 192) / 14,
    )
    return Fault(model, samples(1, 1, 16, 384, scale=3), "to_g")


def padded_relu():
    model = parse(
        "(float[1,3,6,10] x) => (float[1,4,6,10] y) { r = Relu(x)  p = Pad(r, pads, value)  y = Conv(p, w) }",
        pads=ints(0, 0, 1, 1, 0, 0, 1, 1),
        value=np.float32(-3),
        w=random(4, 3, 3, 3),
    )
    return Fault(model, samples(1, 3, 6, 10), "to_p")


def dead_channel():
    weight = random(32, 32, 1) * 0.3
    weight[5] *= 1e-5
    model = parse(
        "(float[1,32,32] x) => (float[1,32,32] y) { t = Tanh(x)  c = Conv(t, w, b)  y = Abs(c) }",
        w=weight,
        b=np.zeros(32, np.float32),
    )
    return Fault(model, samples(1, 32, 32), "to_c")


def integer_mod():
    model = parse(
        "(int64[1,6] x) => (int64[1,6] y) { a = Add(x, one)  m = Mod(a, classes)  y = Mul(m, classes) }",
        one=np.int64(1),
        classes=np.int64(80),
    )
    return Fault(model, [{"x": ints(78, 2046, 2116, 4098, 12344, 23998)[None]}], "to_m", None)


def large_divisor():
    model = parse(
        "(float[1,2,16,64] x, float[1,2,1,64] total) => (float[1,2,16,64] y) { "
        "a = Abs(x)  q = Div(a, total)  y = Neg(q) }"
    )
    total = np.linspace(8000, 60000, 128, dtype=np.float32).reshape(1, 2, 1, 64)
    return Fault(model, [{"x": 3000 * random(1, 2, 16, 64), "total": total}], "to_q", None)


FAULTS = {
    "fence-gate": gate,
    "convert-before-pad": padded_relu,
    "raise-weight-scale": dead_channel,
    "integer-mod": integer_mod,
    "scale-large-divisor": large_divisor,
}
