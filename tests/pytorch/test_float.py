import os
import subprocess
import sys

import npuc
import numpy as np
import pytest
import torch
from torch import nn

from tests.acceptance.command import PLUMBING, run
from tests.pytorch.modules import IMAGE, PATTERNS, Block, both_outputs, make, ops_of


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_real_export_of_each_pattern(pattern):
    factory, shape, rewrite, remaining = PATTERNS[pattern]
    module, inputs = make(factory, shape)
    compiled = npuc.compile(module, inputs[0], strict=True)
    assert [op["type"] for op in ops_of(compiled)[0] if op["type"] not in PLUMBING] == remaining
    assert rewrite in [decision.topic for decision in compiled.decisions if decision.kind == "rewrite"]
    np.testing.assert_allclose(*both_outputs(module, compiled, inputs), atol=1e-5)


class Sequence(nn.Module):
    def __init__(self):
        super().__init__()
        self.attend = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.recur = nn.GRU(4, 4, batch_first=True)

    def forward(self, x):
        a, b = self.attend(x).chunk(2, dim=-1)
        y = self.recur(a * b.sigmoid())[0].transpose(1, 2)
        return nn.functional.interpolate(nn.functional.pad(y, (1, 2)), scale_factor=2)[..., 1:-1].unbind(1)[2]


def test_what_the_exporter_leaves_unoptimized_is_read():
    module, inputs = make(Sequence, (1, 6, 8), 2)
    np.testing.assert_allclose(*both_outputs(module, npuc.compile(module, inputs[0]), inputs), atol=1e-5)


def test_a_module_a_program_and_a_file_give_one_context(tmp_path, request):
    module, inputs = make(Block, IMAGE)
    program = torch.export.export(module, (inputs[0],))
    file = tmp_path / "block.pt2"
    torch.export.save(program, file)
    expected = npuc.compile(module, {"image": inputs[0].numpy()}).to_bytes()
    assert npuc.compile(program).to_bytes() == expected
    assert npuc.compile(file).to_bytes() == expected

    environment = os.environ | {"PYTHONPATH": str(request.getfixturevalue("npuc").parent / "python")}
    command = [sys.executable, "-m", "npuc", "compile", file, "-o"]
    done = subprocess.run([*command, tmp_path / "block.npuc"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "block.npuc").read_bytes() == expected
    before = file.read_bytes()
    assert subprocess.run([*command, file], env=environment, capture_output=True).returncode == 2
    assert file.read_bytes() == before


def test_reports_and_globs_use_module_paths():
    module, inputs = make(Block, IMAGE)
    model = npuc.from_torch(module, inputs[0])
    fold = next(decision for decision in npuc.check(model).decisions if decision.topic == "fold-affine-after")
    assert set(fold.sources) == {"stem.0/Conv", "stem.1/BatchNormalization"}
    ops, tensors = ops_of(npuc.compile(npuc.quantize(model, inputs, layers={"depthwise.*": "16a8w"})))
    widths = {op["type"]: tensors[op["outputs"][0]]["dtype"] for op in ops}
    assert (widths["DepthWiseConv2d"], widths["FullyConnected"]) == ("uint16", "uint8")


def test_a_module_in_training_is_exported_for_inference_and_left_as_it_was():
    module, inputs = make(Block, IMAGE)
    module.train().head.eval()
    compiled = npuc.compile(module, inputs[0])
    assert (module.stem.training, module.head.training) == (True, False)
    with pytest.raises(npuc.Error, match=r"'stem\.1' was exported in training mode"):
        npuc.compile(torch.export.export(module, (inputs[0],)))
    np.testing.assert_allclose(*both_outputs(module.eval(), compiled, inputs), atol=1e-5)


class Structured(nn.Module):
    def forward(self, x, gain):
        return {"scaled": x * gain, "parts": (x + 1, x - 1), "x": -x}


def test_inputs_and_outputs_have_the_modules_names():
    x, gain = torch.randn(2, 3), torch.randn(3)
    session = npuc.load(npuc.compile(Structured(), (x, gain)))
    assert [port.name for port in session.get_outputs()] == ["scaled", "parts_0", "parts_1", "x_1"]
    np.testing.assert_allclose(session.run(None, {"x": x, "gain": gain}), [x * gain, x + 1, x - 1, -x])


class Cased(nn.Module):
    def forward(self, K, k, *, Extra):
        return {"K": K - k, "k_1": K * Extra["Gain"]}


def test_names_keep_their_case():
    given = {"K": torch.randn(2), "k": torch.randn(2), "Extra": {"Gain": torch.randn(2)}}
    graph = npuc.from_torch(Cased(), given).graph
    assert [edge.name for edge in (*graph.input, *graph.output)] == ["K", "k", "Extra_Gain", "K_1", "k_1"]


class Running(nn.Module):
    def __init__(self, start):
        super().__init__()
        self.inner = nn.Linear(3, 3)
        self.inner.register_buffer("total", torch.full((3,), start))
        self.register_buffer("last", torch.zeros(3))
        self.register_buffer("unread", torch.zeros(3))

    def forward(self, x):
        y = self.inner(self.inner.total) + self.last
        self.inner.total.add_(x)
        self.last.copy_(x)
        self.unread.copy_(y)
        return y


@pytest.mark.parametrize("start", [0.0, 2.0])
def test_a_buffer_that_changes_is_state(npuc_command, tmp_path, start):
    module, frames = Running(start).requires_grad_(False), torch.randn(4, 3)
    npuc.compile(module, frames[0]).save(tmp_path / "model.npuc")
    np.savez(tmp_path / "frames.npz", x=frames)
    streamed = run(npuc_command, tmp_path / "model.npuc", tmp_path / "frames.npz")
    np.testing.assert_allclose(streamed["output"], torch.stack([module(x) for x in frames]), atol=1e-5)
    assert {"inner.total_out", "last_out"} <= set(streamed)


@pytest.fixture
def npuc_command(request):
    return request.getfixturevalue("npuc")


def test_a_dynamic_program_takes_its_shapes_from_the_caller():
    module, (x,) = make(Block, (2, 3, 9, 8), 1)
    program = torch.export.export(module, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    compiled = npuc.compile(program, input_shapes={"image": IMAGE})
    np.testing.assert_allclose(*both_outputs(module, compiled, [x[:1]]), atol=1e-5)


def test_a_data_loader_is_example_and_data():
    module, inputs = make(Block, IMAGE)
    loader = torch.utils.data.DataLoader([{"image": x[0]} for x in inputs], shuffle=True)
    report = npuc.validate(module, npuc.compile(npuc.quantize(module, loader, scheme="16a8w")), loader, min_sqnr=35)
    assert report.passed, str(report)


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_failures_are_errors(tmp_path):
    with pytest.raises(npuc.UsageError, match="needs example_inputs"):
        npuc.compile(Block())
    with pytest.raises(npuc.Error, match=r"cannot trace Branching.*data-dependent"):
        npuc.compile(Branching(), torch.ones(2))
    (tmp_path / "short.pt2").write_bytes(b"PK")
    torch.save(Block().state_dict(), tmp_path / "weights.pt2")
    for name in ("absent.pt2", "short.pt2", "weights.pt2"):
        with pytest.raises(npuc.Error, match=name):
            npuc.compile(tmp_path / name)
