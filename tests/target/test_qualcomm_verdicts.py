"""Holds npuc's rules to what Qualcomm's compiler said of each graph. After a change, run scripts/judge.sh --record."""

import subprocess

import pytest

from bench.qualcomm import verdicts
from bench.qualcomm.corpus import ARCHS, SMALL_GRAPHS, small_graph
from bench.qualcomm.verdicts import Ruling

RECORDED = verdicts.read()


def is_all_npu(npuc, model, arch):
    done = subprocess.run(
        [npuc, "check", model, "--target", arch, "--strict"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 or "CPU" in done.stderr, done.stderr
    return done.returncode == 0


def test_every_graph_has_a_verdict():
    assert RECORDED.keys() == {(name, flavour) for name, probe in SMALL_GRAPHS.items() for flavour in probe.flavours}


@pytest.mark.parametrize("fault", [Ruling.TOO_LENIENT, Ruling.LEGAL_MISCOMPUTED])
def test_the_compiler_took_and_computed_all_that_npuc_calls_legal(fault):
    assert [graph for graph, rulings in RECORDED.items() if fault in rulings] == []


@pytest.mark.parametrize("arch", ["v73", "v81"])
def test_what_npuc_keeps_on_the_cpu_is_refused_or_right_as_plain_onnx(arch):
    at = ARCHS.index(arch)
    assert [graph for graph, rulings in RECORDED.items() if rulings[at] is Ruling.ILLEGAL_MISCOMPUTED] == []


def telling_archs(rulings):
    """One arch for each of npuc's answers. Where all agree, a legal graph is hardest on the oldest and an illegal one
    on the newest."""
    judged = {arch: ruling for arch, ruling in zip(ARCHS, rulings, strict=True) if ruling is not Ruling.NOT_JUDGED}
    legal = [arch for arch, ruling in judged.items() if ruling.npuc_calls_it_legal]
    illegal = [arch for arch in judged if arch not in legal]
    return dict.fromkeys(legal[:1], True) | dict.fromkeys(illegal[-1:], False)


# The acceptance tests already say which of their own cases are on the NPU.
@pytest.mark.parametrize("name", [name for name in SMALL_GRAPHS if not name.startswith("case/")])
def test_npuc_decides_as_it_did_when_the_compiler_judged(npuc, tmp_path, name):
    model = tmp_path / "model.onnx"
    for flavour in SMALL_GRAPHS[name].flavours:
        model.write_bytes(small_graph(name, flavour).model)
        recorded = telling_archs(RECORDED[name, flavour])
        assert {arch: is_all_npu(npuc, model, arch) for arch in recorded} == recorded, flavour
