"""On v68, which has no fp16 to rewrite them in, some forms stay on the CPU only because the device file pins them."""

import npuc
import numpy as np
import pytest

from bench.qualcomm import verdicts
from bench.qualcomm.corpus import ARCHS, SMALL_GRAPHS, SOCS
from bench.qualcomm.trial import agreement_db, least_right_db
from bench.qualcomm.verdicts import Ruling
from tests.acceptance.net import FLAVOURS, build

# One flavour of each quantized graph.
MISCOMPUTED = {
    name: flavour
    for (name, flavour), rulings in verdicts.read().items()
    if flavour != "float" and rulings[ARCHS.index("v68")] is Ruling.ILLEGAL_MISCOMPUTED
}


def beside_an_op_on_the_npu(n, graph):
    """Without one, there would be no device file."""
    encoding = n.const(2**-5), n.const(128, np.uint8)

    def quantized(name):
        return n.raw("DequantizeLinear", n.raw("QuantizeLinear", name, *encoding), *encoding)

    return [graph(n), quantized(n.raw("Abs", quantized(n.plain_input(n.random(4, 8)))))]


@pytest.mark.parametrize(("name", "flavour"), MISCOMPUTED.items())
def test_the_device_file_is_right_with_no_check(tmp_path, name, flavour):
    net, model = build(lambda n: beside_an_op_on_the_npu(n, SMALL_GRAPHS[name].graph), FLAVOURS[flavour], seed=0)
    compilation = npuc.compile(model, target=SOCS["v68"])
    written = compilation.save_for_device(tmp_path / "device.onnx", check=False)
    host = npuc.load(compilation, threads=1)
    want, got = ({"y": each.run(None, net.feeds)[0]} for each in (host, npuc.load(written)))
    assert agreement_db(want, got) >= least_right_db(flavour)
