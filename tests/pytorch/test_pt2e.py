import npuc
import numpy as np
import pytest
import torch

from tests.acceptance.command import WEIGHTED
from tests.pytorch.modules import IMAGE, PATTERNS, Block, PlainQuantizer, both_outputs, make, ops_of, output_step, pt2e

UINT8, INT8 = (torch.uint8, 0, 255), (torch.int8, -127, 127)


def weighted_bits(compiled):
    ops, tensors = ops_of(compiled)
    weighted = [op for op in ops if op["type"] in WEIGHTED]
    return {tuple(tensors[name]["encoding"]["bits"] for name in op["inputs"][:2]) for op in weighted}


def assert_steps_apart(quantized, compiled, inputs, steps):
    np.testing.assert_allclose(*both_outputs(quantized, compiled, inputs), atol=(steps + 0.01) * output_step(quantized))


@pytest.mark.parametrize("pattern", [name for name in PATTERNS if name != "scale and shift"])
def test_a_quantized_export_of_each_pattern(pattern):
    module, inputs = make(*PATTERNS[pattern][:2])
    quantized = pt2e(module, inputs, PlainQuantizer(UINT8, INT8))
    compiled = npuc.compile(quantized, inputs[0], strict=True)
    assert weighted_bits(compiled) == {(8, 8)}
    assert_steps_apart(quantized, compiled, inputs, 1)


@pytest.mark.parametrize(
    ("activations", "weights", "fold", "bits"),
    [
        ((torch.int8, -128, 127), INT8, True, (8, 8)),
        ((torch.uint8, 0, 127), INT8, True, (8, 8)),
        ((torch.int32, 0, 65535), INT8, True, (16, 8)),
        ((torch.int32, 0, 65535), (torch.int8, -7, 7), True, (16, 4)),
        (UINT8, INT8, False, (8, 8)),
    ],
    ids=["int8", "7 bits", "16 bits in int32", "4 bits in int8", "float weights"],
)
def test_the_range_decides_the_width_and_the_clamp(activations, weights, fold, bits):
    module, inputs = make(lambda: torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3)), IMAGE)
    quantized = pt2e(module, inputs, PlainQuantizer(activations, weights), fold_quantize=fold)
    compiled = npuc.compile(quantized, inputs[0], strict=True)
    assert weighted_bits(compiled) == {bits}
    # Beyond the calibrated range too. At 16 bits, a tie at the input and the rounded bias are each worth a step.
    assert_steps_apart(quantized, compiled, [*inputs, inputs[0] * 5], 1 if bits[0] == 8 else 2)


def test_a_saved_program_validates_against_its_float_module(tmp_path):
    module, inputs = make(Block, IMAGE)
    quantized = pt2e(module, inputs, PlainQuantizer(UINT8, INT8))
    torch.export.save(torch.export.export(quantized, (inputs[0],)), tmp_path / "block.pt2")
    data = [{"image": x} for x in inputs]
    report = npuc.validate(module, tmp_path / "block.pt2", data, min_sqnr=30)
    assert report.passed, str(report)
    assert {blame.cause for blame in report.blame} <= {"rounding", "coarse weights"}, str(report)
    assert npuc.validate(module, quantized, data).outputs == report.outputs


def test_blame_names_the_module_that_pt2e_broke():
    module, inputs = make(Block, IMAGE)
    quantized = pt2e(module, inputs, PlainQuantizer(UINT8, INT8))
    (conv,) = (node for node in quantized.graph.nodes if "conv" in str(node.target) and node.args[-1] == 8)
    (quantize,) = conv.users
    for node in (quantize, *quantize.users):
        node.update_arg(1, node.args[1] / 10)
    quantized.recompile()
    worst = npuc.validate(module, quantized, inputs).blame[0]
    assert worst.cause == "range too narrow"
    assert "depthwise.0/Conv" in worst.sources


@pytest.mark.parametrize(("scheme", "bits"), [("8a8w", (8, 8)), ("16a8w", (16, 8)), ("16a4w", (16, 4))])
def test_executorchs_qualcomm_quantizer(monkeypatch, scheme, bits):
    monkeypatch.setenv("QNN_SDK_ROOT", "")  # Or it downloads Qualcomm's SDK, which quantizing does not need.
    qualcomm = pytest.importorskip("executorch.backends.qualcomm.quantizer.quantizer")
    quantizer = qualcomm.QnnQuantizer()
    quantizer.set_default_quant_config(
        qualcomm.QuantDtype[f"use_{scheme}"], is_conv_per_channel=True, is_linear_per_channel=True
    )
    module, inputs = make(Block, IMAGE)
    quantized = pt2e(module, inputs, quantizer)
    compiled = npuc.compile(quantized, inputs[0], strict=True, target="SM8650")
    assert weighted_bits(compiled) == {bits}
    assert_steps_apart(quantized, compiled, inputs, 1 if bits[0] == 8 else 4)


class NarrowRange(torch.nn.Module):
    def forward(self, x):
        ops, how = torch.ops.quantized_decomposed, (0.1, -3, 0, 127, torch.int8)
        return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *how), *how)


def test_a_zero_point_outside_the_range_does_not_wrap():
    x = torch.tensor([-1.0, 0.5, 2.0, 20.0])
    (found,) = npuc.load(npuc.compile(NarrowRange(), x)).run(None, {"x": x})
    np.testing.assert_allclose(found, NarrowRange()(x), atol=1e-6)
